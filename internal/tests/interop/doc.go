// Package interop holds the tests that tenure's recipes mix with those of
// Curator, kazoo, zk.Lock and its own releases, on a real ZooKeeper.
//
// Each pairing that mixes is tried in both orders of arrival, and then with many contenders
// while the test checks that no holds overlap. For the likeliest wrong pairings, the tests
// confirm that holds do overlap. Priorities and transfers are tried beside LeaderSelector,
// zk.Lock and each release, in scripted cases and in a crowd.
//
// Curator, kazoo and a release's library run as the programs in testdata. Each reads
// commands from its standard input, one a line, and answers each when it is done:
//
//	CALL VERB ARG...
//	CALL ok TEXT
//	CALL error TEXT
//
// Commands run concurrently, and CALL pairs an answer with its command. A peer
// exits at the end of its input.
package interop
