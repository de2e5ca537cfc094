//go:build !linux && !darwin

package crash

import (
	"errors"
	"fmt"
	"os"
)

// On other systems the standard library has no way to identify the boot. On Windows it
// also has no way to keep a file private.
var errUnsupported = fmt.Errorf("%w: session files work only on Linux and macOS", errors.ErrUnsupported)

func openLocal(string) (*os.File, identity, error) { return nil, identity{}, errUnsupported }
func tryLock(*os.File) error                       { return errUnsupported }
func unlock(*os.File)                              {}
