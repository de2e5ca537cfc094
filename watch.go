package tenure

import (
	"context"

	"github.com/tenure-go/tenure/internal/core"
)

// A Value is a node's data, and the version that [OpSet] and [OpDelete] can ask for.
type Value struct {
	Data    []byte
	Version int32
}

// Watch follows the data of the node at path, which need not exist. The stream gives
// [DataChanged] events, starting with the present value, and is closed when ctx ends or
// the session is closed.
//
// It may skip a value, but never goes back to an older one, unless the servers are wiped
// or restored. It is silent during a suspension, and catches up afterwards. If the node
// can no longer be read, the last event is [Ended].
func (s *Session) Watch(ctx context.Context, path string) (<-chan Event, error) {
	requireContext(ctx)
	s.requireMade()
	if err := checkPath(path); err != nil {
		return nil, err
	}
	return s.observe(ctx, path, core.Data)
}
