package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// show writes a command's result.
func show(text string) error {
	_, err := os.Stdout.WriteString(text)
	return err
}

// say writes a message of one line to stderr. The library's errors already start with
// "tenure: ", which is not repeated.
func say(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	fmt.Fprintln(os.Stderr, "tenure:", printable(strings.TrimPrefix(text, "tenure: ")))
}

// printable escapes, in Go's syntax, all that could act on a terminal or be invisible
// there: controls, format characters such as bidi overrides, and invalid UTF-8.
func printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if char := s[:size]; strconv.IsPrint(r) && utf8.ValidString(char) {
			b.WriteString(char)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(char), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// label quotes an ID unless it is one plain word, so that no two IDs look the same.
func label(id string) string {
	if quoted := strconv.Quote(id); id == "" || strings.Contains(id, " ") || quoted[1:len(quoted)-1] != id {
		return quoted
	}
	return id
}

// showJSON writes v on one line. It also escapes what encoding/json would leave
// raw: DEL, the C1 controls and format characters.
func showJSON[T []entry | change](v T) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	var b strings.Builder
	for _, r := range string(data) {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return show(b.String() + "\n")
}

// logWriter writes log records to stderr in printable form. Each Write is one record.
type logWriter struct{}

func (logWriter) Write(record []byte) (int, error) {
	_, err := fmt.Fprintln(os.Stderr, printable(strings.TrimSuffix(string(record), "\n")))
	return len(record), err
}
