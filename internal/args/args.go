// Package args checks the paths and IDs that callers give to packages tenure and shard.
package args

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// Package tenure exports and explains these errors.
var (
	ErrInvalidPath   = errors.New("tenure: invalid path")
	ErrInvalidOption = errors.New("tenure: invalid option")
)

// Invalid returns the error for an option or an argument that makes no sense.
func Invalid(why string) error { return fmt.Errorf("%w: %s", ErrInvalidOption, why) }

// CheckPath says why path is no place for a lock or for data.
func CheckPath(path string) error {
	if len(path) > zkpath.MaxLen {
		return fmt.Errorf("%w: the path %.40q... has %d bytes; the limit is %d", core.ErrTooLarge, path, len(path), zkpath.MaxLen)
	}
	if err := zkpath.Check(path); err != nil {
		return fmt.Errorf("%w %q: %w", ErrInvalidPath, path, err)
	}
	return nil
}

// CheckID says why id cannot be the data of a contender's node, which may have limit bytes.
func CheckID(id string, limit int) error {
	if len(id) > limit {
		return fmt.Errorf("%w: the ID has %d bytes; the limit is %d", core.ErrTooLarge, len(id), limit)
	}
	if id == seqnode.RevokeData {
		return Invalid(fmt.Sprintf("the ID %q is reserved for revocation", id))
	}
	return nil
}

// DefaultID returns "hostname:pid", which is the ID of a caller that gives none.
var DefaultID = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d", cmp.Or(host, "localhost"), os.Getpid())
})
