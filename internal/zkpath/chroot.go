package zkpath

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A chrootError is an error to which ParseServers must not add a quotation of its input.
// The chroot may be very long, or may end in another client's settings, passwords included.
type chrootError struct{ error }

// ErrLongChroot says that a chroot is over MaxLen.
var ErrLongChroot = errors.New("the chroot is too long")

// tails describe what people paste after a chroot. ZooKeeper allows nearly any
// character in a path, so a tail would silently become part of the chroot, and
// this process would take different locks from its peers. They leave alone whatever
// could well be a name, such as "svc:8080".
var tails = []struct {
	pattern *regexp.Regexp
	what    string
}{
	{regexp.MustCompile("[;；，、?|<>\\\\\"`“”]"), `a semicolon, or by one of ， 、 ? | < > \ "`},
	{regexp.MustCompile(`[\s\pZ](#|--?\pL|\S+:\d)|[\s\pZ&][\w.-]+=`), "a comment, a flag, a key=value setting or another server"},
	{regexp.MustCompile(`\p{Cf}$`), "an invisible character"},
}

// checkChroot returns an error if chroot is invalid, or seems to have other text pasted
// after it. The caller has removed any slash at its end.
func checkChroot(chroot string) error {
	if len(chroot) > MaxLen {
		return chrootError{fmt.Errorf("%w: it has %d bytes; the limit is %d", ErrLongChroot, len(chroot), MaxLen)}
	}
	if what := findTail(chroot); what != "" {
		return chrootError{fmt.Errorf("the chroot is followed by %s; want host:port,host:port/chroot, with commas between servers and nothing after the chroot", what)}
	}
	if err := Check(chroot); err != nil {
		return fmt.Errorf("chroot %.*q: %w", maxQuoted, chroot, err)
	}
	return nil
}

// findTail describes what was pasted after chroot, or returns "" if nothing was.
func findTail(chroot string) (what string) {
	for _, tail := range tails {
		if tail.pattern.MatchString(chroot) {
			return tail.what
		}
	}
	// In "/app b/app" the repeated chroot shows that b is a server, unlike the
	// second word of "/my app/locks".
	words := strings.Fields(chroot)
	first := strings.TrimSuffix(words[0], "/")
	if len(words) > 1 && first != "" && strings.HasSuffix(chroot, first) {
		return "a space and another server"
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
