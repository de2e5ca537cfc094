package zktree

import "strings"

func hasNUL(path string) bool { return strings.IndexByte(path, 0) >= 0 }

// splittable is all that a server asks of a path before it looks for the
// parent, so a malformed path under a missing parent gives "no node".
func splittable(path string) bool { return strings.Contains(path, "/") && !hasNUL(path) }

// split returns the parent and the last name of a splittable path.
func split(path string) (dir, name string) {
	i := strings.LastIndexByte(path, '/')
	if i == 0 {
		return "/", path[1:]
	}
	return path[:i], path[i+1:]
}

// reserved reports whether path is one of the server's own, which stay.
func reserved(path string) bool {
	return path == "/" || path == "/zookeeper" || path == "/zookeeper/config" || path == "/zookeeper/quota"
}

func validPath(path string) bool {
	if path == "/" {
		return true
	}
	rest, ok := strings.CutPrefix(path, "/")
	if !ok || strings.ContainsFunc(rest, forbidden) {
		return false
	}
	for name := range strings.SplitSeq(rest, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return true
}

// forbidden covers everything past U+FFFF, which Java sees as surrogates, and
// invalid UTF-8, which both languages read as U+FFFD.
func forbidden(r rune) bool {
	return r <= 0x1f || 0x7f <= r && r <= 0x9f || 0xd800 <= r && r <= 0xf8ff || r >= 0xfff0
}
