package tenure

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tenure-go/tenure/internal/zkpath"
)

// EscapeKey turns any string into one element of a path, as for a lock on each URL or
// file name. Different keys give different elements, and no element is a name that a
// recipe uses. The result is a stored format, and will not change.
//
// Most keys stay as they are. A slash, a percent sign, a character that ZooKeeper
// refuses and a byte that is not UTF-8 become %XX, for each of their bytes. So does the
// first byte of ".", "..", "locks", "leases" and "zookeeper", and of a key that starts
// with "_" or contains "lock__". The empty key becomes "%".
func EscapeKey(key string) string {
	if key == "" {
		return "%"
	}
	reserved := key[0] == '_' || strings.Contains(key, "lock__")
	switch key {
	case ".", "..", "locks", "leases", "zookeeper":
		reserved = true
	}
	var b strings.Builder
	for i := 0; i < len(key); {
		r, size := utf8.DecodeRuneInString(key[i:]) // a bad byte gives U+FFFD, which ZooKeeper refuses
		if char := key[i : i+size]; r == '/' || r == '%' || zkpath.Refused(r) || i == 0 && reserved {
			for _, c := range []byte(char) {
				fmt.Fprintf(&b, "%%%02X", c)
			}
		} else {
			b.WriteString(char)
		}
		i += size
	}
	return b.String()
}
