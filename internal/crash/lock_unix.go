//go:build linux || darwin

package crash

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// openLocal opens a file that is fit to be a session file. Like every file that Go opens,
// it is closed on exec, so no child keeps the lock after this process has died.
func openLocal(path string) (*os.File, identity, error) {
	// The last two flags keep a path that names a device from having any effect.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o600)
	if err != nil {
		return nil, identity{}, errors.Unwrap(err) // the caller names the path
	}
	id, err := identify(int(file.Fd()))
	if err != nil {
		_ = file.Close()
		return nil, identity{}, err
	}
	return file, id, nil
}

func identify(fd int) (identity, error) {
	var file syscall.Stat_t
	var system syscall.Statfs_t
	switch err := errors.Join(syscall.Fstat(fd, &file), syscall.Fstatfs(fd, &system)); {
	case err != nil:
		return identity{}, err
	case file.Mode&syscall.S_IFMT != syscall.S_IFREG:
		return identity{}, errors.New("it is not a regular file")
	case !isLocal(&system):
		// A file server can take a lock back from a process that is still running.
		return identity{}, fmt.Errorf("%w: its file system is not known to be local and to tell a file from its snapshots", ErrNoProof)
	case int(file.Uid) != os.Geteuid():
		return identity{}, errors.New("it belongs to another user, who could read the session's password")
	}
	boot, err := bootID()
	if err != nil {
		return identity{}, fmt.Errorf("%w: cannot tell this boot from another: %w", ErrNoProof, err)
	}
	return identity{Boot: boot, Device: uint64(file.Dev), Inode: file.Ino}, nil //nolint:unconvert // Dev's type varies
}

// tryLock uses flock. A lock from fcntl would not exclude a second Session in this
// process, and would be lost as soon as any code here opened and closed the file.
func tryLock(file *os.File) error {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errLocked
	}
	return err
}

// unlock frees the lock even while a child that is between fork and exec shares the file.
func unlock(file *os.File) { _ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }
