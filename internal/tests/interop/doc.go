// Package interop holds the tests that tenure's recipes mix with those of
// Curator, kazoo, zk.Lock and its own releases, on a real ZooKeeper.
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
