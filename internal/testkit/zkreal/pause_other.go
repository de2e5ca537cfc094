//go:build !unix

package zkreal

import (
	"errors"
	"fmt"
)

func (*process) setPaused(bool) error {
	return fmt.Errorf("pausing a process: %w", errors.ErrUnsupported)
}
