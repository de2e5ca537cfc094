package zkpath

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// ErrLongChroot says that a chroot is over MaxLen.
var ErrLongChroot = errors.New("the chroot is too long")

// pasted matches the start of what people paste after a chroot: a separator or a quote, an
// invisible last character, or a comment, a flag, a server or a setting. ZooKeeper allows nearly
// any character in a path, so that would silently become part of the chroot, and this process would
// take different locks from its peers. It leaves alone whatever could well be a name, such as "svc:8080".
var pasted = regexp.MustCompile(`[;；，、?|<>\\"\x60“”]|\p{Cf}$|[\s\pZ](#|--?\pL|\S+:\d)|[\s\pZ&][\w.-]+=`)

// checkChroot returns an error if chroot is invalid, or seems to have other text pasted after it.
// That text may be another client's settings, passwords included, so the error quotes only its
// first two characters. The caller has removed any slash at the end.
func checkChroot(chroot string) error {
	if chroot == "" {
		return nil
	}
	if len(chroot) > MaxLen {
		return fmt.Errorf("%w: it has %d bytes; the limit is %d", ErrLongChroot, len(chroot), MaxLen)
	}
	if tail := cmp.Or(pasted.FindString(chroot), secondServer(chroot)); tail != "" {
		return fmt.Errorf("the chroot is followed by other text, from %.2q on; want host:port,host:port/chroot, with commas between servers and nothing after the chroot", tail)
	}
	if err := Check(chroot); err != nil {
		return fmt.Errorf("the chroot is invalid: %w", err)
	}
	return nil
}

// secondServer returns " b/app" for "/app b/app". The repeated chroot shows that b is a server,
// unlike the second word of "/my app/locks", for which it returns "".
func secondServer(chroot string) string {
	words := strings.Fields(chroot)
	first := strings.TrimSuffix(words[0], "/")
	if len(words) > 1 && first != "" && strings.HasSuffix(chroot, first) {
		return chroot[len(words[0]):]
	}
	return ""
}

// JavaChroot returns the chroot that the Java client reads from a connect string
// with a comma after its first slash, such as "a/app,b/app". Java takes all from
// that slash on. For any other string it returns "", as there is no disagreement.
func JavaChroot(servers string) string {
	_, rest, _ := strings.Cut(servers, "/")
	if !strings.Contains(rest, ",") || strings.Contains(servers, "://") { // Java reads no scheme
		return ""
	}
	return "/" + strings.TrimSpace(rest)
}
