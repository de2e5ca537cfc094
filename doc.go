// Package tenure does leader election and distributed locking on Apache
// ZooKeeper.
//
// It promises that a holder's context ends before anyone else is granted, and
// that somebody holds once faults stop. It cannot stop a paused process from
// waking up and acting, or an operator from deleting a holder's node. For those,
// fence writes with [Hold.Token], or make them with [Hold.Txn].
//
// # Four nouns
//
// A [Session] is a connection to an ensemble. It reconnects by itself, outlives
// ZooKeeper's sessions, and is safe to share: one for each process is enough.
//
//	s, err := tenure.Connect(ctx, "zk1:2181,zk2:2181,zk3:2181/billing")
//	if err != nil {
//		return err
//	}
//	defer s.Close()
//
// A [Lock] or an [Election] describes what to contend for. Making one does no
// I/O, and there is nothing to close. Most programs need one call on it:
//
//	err = s.Election("/scheduler").Run(ctx, schedule) // once for each term
//	err = s.Mutex("/orders/42").Do(ctx, ship)         // once, under the lock
//
// A [Claim] is a place in line, scoped by a context. Join gives one to a program
// that wants to watch what happens, as a stream of [Event] values.
//
// A [Hold] is one grant: a lock held, or a term of leadership. Do its work under
// [Hold.Context], which is cancelled as soon as exclusion is in doubt, and call
// [Hold.Release] when that work has stopped. A successor waits for the release.
//
// # The lease
//
// Being connected does not show that a session is alive, since a server that is
// cut from its quorum goes on answering pings. So a hold rests on a lease that
// only a committed write renews, and that runs for at most half the session
// timeout. When the lease lapses or the connection breaks, the context ends with
// the cause [ErrSuspended]. Safety never depends on reading a stream.
//
// Nodes are laid out as Apache Curator lays them out, so Go and Java processes
// can contend on one path. Package zktest tests failover without a JVM.
package tenure
