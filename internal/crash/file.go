package crash

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

const (
	// A process that has been killed keeps its lock until the kernel has freed its memory,
	// so a restart may have to wait a little.
	lockWait = 500 * time.Millisecond
	lockPoll = 2 * time.Millisecond

	maxRecord = 1 << 20
)

// ErrNoProof says that a lock on the file could not prove that a process is dead.
var ErrNoProof = errors.New("its lock cannot be trusted")

var errLocked = errors.New("it is locked by another Session, in this process or a running one; each needs its own file")

// A File is a session file whose lock this process holds. It is written in place and never
// removed, because its lock belongs to the inode. It is never synced, because a record
// means nothing after a reboot.
type File struct {
	Dead    Remains // the session that the file's last user left open, or zero
	Ignored error   // why what the file held was of no use, or nil

	file *os.File
	own  record
	size int // of what the file holds
}

// Open locks the file at path, which it creates if need be, and reads it. The old record
// stays until Save or Clear is called.
func Open(ctx context.Context, path string, servers []string) (*File, error) {
	file, id, err := openLocal(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, own: record{Version: version, identity: id, Servers: slices.Compact(slices.Sorted(slices.Values(servers)))}}
	err = f.lock(ctx)
	if err == nil {
		err = f.load()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) lock(ctx context.Context) error {
	start := time.Now()
	for {
		err := tryLock(f.file)
		if !errors.Is(err, errLocked) || ctx.Err() != nil || time.Since(start) > lockWait {
			return err
		}
		time.Sleep(lockPoll)
	}
}

func (f *File) load() error {
	data, err := io.ReadAll(io.LimitReader(f.file, maxRecord))
	if err != nil {
		return err
	}
	if len(data) == maxRecord || !isRecord(data) {
		return errors.New("it holds something other than a session; choose another path, or delete the file")
	}
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	f.size = len(data)
	if len(data) > 0 {
		f.Dead, f.Ignored = f.own.predecessor(data, time.Since(info.ModTime()))
	}
	if err := f.file.Chmod(0o600); err != nil {
		return fmt.Errorf("cannot make it private: %w", err)
	}
	return nil
}

// Save records a session in place of the last. It pads the record with spaces so that one write
// replaces all of the old one, and a crash leaves one or the other.
func (f *File) Save(remains Remains) error {
	r := f.own
	r.Session, r.Password, r.Witness = remains.Session.Session, remains.Session.Password, &remains.Witness
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	f.size = max(f.size, len(data)+1)
	line := append(data, bytes.Repeat([]byte(" "), f.size-len(data)-1)...)
	_, err = f.file.WriteAt(append(line, '\n'), 0)
	return err
}

// Clear leaves no session to close.
func (f *File) Clear() error { return f.file.Truncate(0) }

// Close gives up the lock, and so allows the next process to close the recorded session.
func (f *File) Close() {
	unlock(f.file)
	_ = f.file.Close() // a local file system has reported any error at the write
}
