// Package crash keeps what is needed to close the ZooKeeper session of a process that has
// died, so that its locks need not wait for the session to expire.
//
// Closing a live session would give two holders, so whoever names a session as dead must
// have proof. A [File] has it from a file lock. The command's guard has it from watching
// the processes, and passes it on in [Hooks]. Either way, a witness must then show that the
// session's ID has not been given to another.
package crash

import "context"

// Hooks let the command take part in tenure.Connect. They travel in its context, which
// keeps session passwords out of the public API.
type Hooks struct {
	Dead Remains       // for Connect to close, or zero
	Save func(Remains) // as for NewRecorder; may be nil
}

type hooksKey struct{}

// WithHooks returns a context that carries h.
func WithHooks(ctx context.Context, h Hooks) context.Context {
	return context.WithValue(ctx, hooksKey{}, h)
}

// HooksFrom returns the hooks that ctx carries, which are zero if there are none.
func HooksFrom(ctx context.Context) Hooks {
	h, _ := ctx.Value(hooksKey{}).(Hooks)
	return h
}
