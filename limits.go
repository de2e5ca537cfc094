package tenure

import (
	"context"
	"fmt"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// A server drops the connection on a request over about 1 MiB and keeps the
// session, so a retry would never end. These limits keep every request smaller.
const (
	maxID         = 64 << 10
	maxMemberData = 64 << 10
	maxACL        = 16 << 10
)

func checkPath(path string) error {
	if len(path) > zkpath.MaxLen {
		return fmt.Errorf("%w: the path %.40q... has %d bytes; the limit is %d", ErrTooLarge, path, len(path), zkpath.MaxLen)
	}
	if err := zkpath.Check(path); err != nil {
		return fmt.Errorf("%w %q: %w", ErrInvalidPath, path, err)
	}
	return nil
}

func checkID(id string) error {
	if len(id) > maxID {
		return fmt.Errorf("%w: the ID has %d bytes; the limit is %d", ErrTooLarge, len(id), maxID)
	}
	if id == seqnode.RevokeData {
		return fmt.Errorf("%w: the ID %q is reserved for revocation", ErrInvalidOption, id)
	}
	return nil
}

// checkMemberData also checks ctx, so that nothing is published for a call that fails.
func checkMemberData(ctx context.Context, data []byte) error {
	if requireContext(ctx); len(data) > maxMemberData {
		return fmt.Errorf("%w: the member's data has %d bytes; the limit is %d", ErrTooLarge, len(data), maxMemberData)
	}
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	return nil
}
