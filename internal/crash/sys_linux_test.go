package crash

import (
	"syscall"
	"testing"
)

func TestFileSystemWhoseSnapshotsPassForTheOriginalIsNotTrusted(t *testing.T) {
	for magic, want := range map[uint32]bool{0xef53: true, 0xca451a4e: false} { // ext4 and bcachefs
		var system syscall.Statfs_t
		setMagic(&system.Type, magic)
		if isLocal(&system) != want {
			t.Errorf("whether %#x is trusted: want %v", magic, want)
		}
	}
}

// setMagic is needed because the field's type depends on the processor.
func setMagic[T int32 | uint32 | int64](field *T, magic uint32) { *field = T(magic) }
