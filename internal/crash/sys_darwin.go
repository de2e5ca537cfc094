package crash

import "syscall"

const mntLocal = 0x1000 // MNT_LOCAL in sys/mount.h

func bootID() (string, error) { return syscall.Sysctl("kern.bootsessionuuid") }

func isLocal(system *syscall.Statfs_t) bool { return system.Flags&mntLocal != 0 }
