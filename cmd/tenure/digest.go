package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tenure-go/tenure"
)

const (
	digestVar = "TENURE_DIGEST"

	maxDigest = 16 << 10 // the library's limit
)

// digestOptions also keeps strangers from changing the nodes that we make, or
// credentials would protect nothing on a path that does not exist yet.
func (inv *invocation) digestOptions() ([]tenure.Option, error) {
	var current func() login
	var err error
	if inv.digestFile != "" {
		file := credentialFile{"--digest-file", inv.digestFile}
		current, err = renewing(func(texts []string) (login, error) { return parseLogin(file.flag, decode([]byte(texts[0]))) }, file)
	} else if text := os.Getenv(digestVar); text != "" {
		var fixed login
		fixed, err = parseLogin(digestVar, text)
		current = func() login { return fixed }
	}
	if current == nil || err != nil {
		return nil, err
	}
	return []tenure.Option{
		tenure.WithDigestAuthFunc(func() (user, password string) {
			l := current()
			return l.user, l.password
		}),
		tenure.WithACL(tenure.ACL{Scheme: "auth", Perms: tenure.PermAll}, tenure.ACL{Scheme: "world", ID: "anyone", Perms: tenure.PermRead}),
	}, nil
}

type login struct{ user, password string }

func parseLogin(source, text string) (login, error) {
	user, password, err := parseDigest(text)
	if err != nil {
		return login{}, fmt.Errorf("%s: want one line of user:password, but %w", source, err)
	}
	return login{user, password}, nil
}

// parseDigest refuses whatever is doubtful, since a server accepts any password
// and a misread one would show only later. Its errors quote nothing.
func parseDigest(text string) (user, password string, err error) {
	line := strings.TrimSpace(text)
	user, password, found := strings.Cut(line, ":")
	switch {
	case line == "":
		err = errors.New("it is empty")
	case len(line) > maxDigest:
		err = fmt.Errorf("it is over %d bytes", maxDigest)
	case strings.ContainsAny(line, "\r\n"):
		err = errors.New("it has several lines")
	case !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl):
		err = errors.New("it is not plain UTF-8 text")
	case !found:
		err = errors.New("it has no colon")
	case user == "" || password == "":
		err = errors.New("the user or the password is empty")
	case user != strings.TrimSpace(user) || password != strings.TrimSpace(password):
		err = errors.New("it has a space beside the colon")
	case strings.ContainsAny(user[:1], `"'`):
		err = errors.New("it is in quotes")
	}
	return user, password, err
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
