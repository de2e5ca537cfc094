// Package crash keeps what is needed to close the ZooKeeper session of a process that has
// died, so that its locks need not wait for the session to expire.
//
// Closing a live session would give two holders, so whoever names a session as dead must
// have proof. A [File] has it from a file lock. The command's guard has it from watching
// the processes, and says so with an option. Either way, a witness must then show that the
// session's ID has not been given to another.
package crash
