// Package scenario holds only tests: the faults that users of lock and election
// libraries report, each staged for every recipe, on the in-process server and
// on a real ZooKeeper.
//
// Whatever else a test expects, a witness checks these throughout:
//
//   - Exclusive: no writer holds beside anyone, a semaphore never has more
//     holders than permits, and a MultiLock holds all its parts or none. A paused
//     process and an evicted node are excused.
//   - Live: once faults stop, someone holds within two session timeouts, and
//     everyone who waits gets a turn.
//   - Clean: at rest a claim has its nodes and no more, and an ended one none,
//     while its session is still open.
//   - Fenced: tokens rise strictly from one exclusive node to the next.
//   - No goroutine outlives its session's Close.
//
// The tests of ailing links also check Steady.
//
// A bound that is given in session timeouts is checked exactly on a synctest
// clock, and with some slack on the real server.
//
// Tests that load the machine run alone, first. The rest mostly wait, and run
// together.
package scenario
