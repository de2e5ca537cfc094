package crash

import (
	"os"
	"strings"
	"syscall"
)

// bootID is the same in every container on a machine.
func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

// isLocal lists what is known to be safe, since Linux has no flag for a remote file system. It leaves
// out bcachefs, where a file's copy in a snapshot has the same device and inode but a lock of its own.
func isLocal(system *syscall.Statfs_t) bool {
	switch uint32(system.Type) {
	case 0xef53, // ext2, ext3 and ext4
		0x58465342, // XFS
		0x9123683e, // Btrfs
		0x2fc12fc1, // ZFS
		0xf2f52010, // F2FS
		0x01021994, // tmpfs
		0x858458f6, // ramfs
		0x794c7630: // overlayfs
		return true
	}
	return false
}
