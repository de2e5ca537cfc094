package cli

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxDigest = 16 << 10 // the library's limit

type login struct{ user, password string }

// parseDigest reads user:password from the named source. It refuses whatever is doubtful,
// since a server accepts any password and a misread one would show only later. Its errors
// quote nothing of text.
func parseDigest(source, text string) (login, error) {
	line := strings.TrimSpace(text)
	user, password, found := strings.Cut(line, ":")
	var fault string
	switch {
	case line == "":
		fault = "it is empty"
	case len(line) > maxDigest:
		fault = fmt.Sprintf("it is over %d bytes", maxDigest)
	case strings.ContainsAny(line, "\r\n"):
		fault = "it has several lines"
	case !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl):
		fault = "it is not plain UTF-8 text"
	case !found:
		fault = "it has no colon"
	case user == "" || password == "":
		fault = "the user or the password is empty"
	case user != strings.TrimSpace(user) || password != strings.TrimSpace(password):
		fault = "it has a space beside the colon"
	case strings.ContainsAny(user[:1], `"'`):
		fault = "it is in quotes"
	default:
		return login{user, password}, nil
	}
	return login{}, fmt.Errorf("%s: want one line of user:password, but %s", source, fault)
}

// parseDigestFile honours a byte order mark, as Windows editors and PowerShell write it.
func parseDigestFile(flag, data string) (login, error) {
	text, _, err := transform.String(encoding.BOMOverride(transform.Nop), data)
	// The decoder gives U+FFFD for what it cannot read, which would pass for part of a password.
	if err != nil || !utf8.ValidString(data) && strings.ContainsRune(text, utf8.RuneError) {
		return login{}, fmt.Errorf("%s: the file is neither UTF-8 nor UTF-16 with a byte order mark", flag)
	}
	return parseDigest(flag, text)
}
