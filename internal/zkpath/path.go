// Package zkpath checks what people type: node paths and connect strings.
package zkpath

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxLen is the longest path, and the longest chroot, in bytes.
const MaxLen = 4 << 10

// Check says why a server would refuse path, or why it is no place for a lock
// or for data: the root, and ZooKeeper's own subtree.
func Check(path string) error {
	switch {
	case path == "":
		return errors.New("it is empty")
	case path[0] != '/':
		return errors.New("it must start with /")
	case path == "/":
		return errors.New("it must name a node below the root")
	case strings.HasSuffix(path, "/"):
		return errors.New("it must not end with /")
	case strings.HasPrefix(path+"/", "/zookeeper/"):
		return errors.New("/zookeeper is reserved for the server")
	case !utf8.ValidString(path):
		return errors.New("it is not valid UTF-8")
	}
	for name := range strings.SplitSeq(path[1:], "/") {
		switch name {
		case "":
			return errors.New("it has an empty name (//)")
		case ".", "..":
			return fmt.Errorf("it has the relative name %q", name)
		}
	}
	for _, r := range path {
		if Refused(r) {
			return fmt.Errorf("ZooKeeper does not allow the character %U", r)
		}
	}
	return nil
}

// Refused reports whether a server refuses r in a path. A server is stricter than
// go-zookeeper/zk: it sees a character past U+FFFF as two surrogates, and refuses those.
func Refused(r rune) bool {
	return r < 0x20 || 0x7f <= r && r <= 0x9f || 0xd800 <= r && r <= 0xf8ff || r >= 0xfff0
}

// Split returns a node's parent and its name.
func Split(path string) (parent, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}
