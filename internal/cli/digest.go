package cli

import (
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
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

// decode honours a byte order mark, as Windows editors and PowerShell write it.
func decode(data []byte) string {
	const mark = '\ufeff'
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && len(data)%2 == 0 && order.Uint16(data) == mark {
			var units []uint16
			for i := 2; i < len(data); i += 2 {
				units = append(units, order.Uint16(data[i:]))
			}
			return string(utf16.Decode(units))
		}
	}
	return strings.TrimPrefix(string(data), string(mark))
}
