package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tenure-go/tenure"
)

const (
	digestVar = "TENURE_DIGEST"

	maxFileSize = 4 << 20 // well above a bundle of every public authority
)

// digestOptions also keeps strangers from changing the nodes that we make, or
// credentials would protect nothing on a path that does not exist yet.
func (inv *invocation) digestOptions() ([]tenure.Option, error) {
	source, text := digestVar, os.Getenv(digestVar)
	if inv.digestFile != "" {
		source = "--digest-file"
		var err error
		if text, err = readText(source, inv.digestFile); err != nil {
			return nil, err
		}
	} else if text == "" {
		return nil, nil
	}
	user, password, err := parseDigest(text)
	if err != nil {
		return nil, fmt.Errorf("%s: want one line of user:password, but %w", source, err)
	}
	return []tenure.Option{
		tenure.WithDigestAuth(user, password),
		tenure.WithACL(tenure.ACL{Scheme: "auth", Perms: tenure.PermAll}, tenure.ACL{Scheme: "world", ID: "anyone", Perms: tenure.PermRead}),
	}, nil
}

// parseDigest refuses whatever is doubtful, since a server accepts any password
// and a misread one would show only later. Its errors quote nothing.
func parseDigest(text string) (user, password string, err error) {
	line := strings.TrimSpace(text)
	user, password, found := strings.Cut(line, ":")
	switch {
	case line == "":
		err = errors.New("it is empty")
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

func (inv *invocation) wantsTLS() bool { return inv.tls || inv.tlsCA != "" || inv.tlsCert != "" }

func (inv *invocation) tlsOptions() ([]tenure.Option, error) {
	if !inv.wantsTLS() {
		return nil, nil
	}
	cfg := new(tls.Config)
	if inv.tlsCA != "" {
		authorities, err := readText("--tls-ca", inv.tlsCA)
		if err != nil {
			return nil, err
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, errors.New("--tls-ca: the file has no certificate in PEM form")
		}
	}
	if inv.tlsCert != "" {
		cert, err := readText("--tls-cert", inv.tlsCert)
		key := cert
		if err == nil && inv.tlsKey != "" {
			key, err = readText("--tls-key", inv.tlsKey)
		}
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	return []tenure.Option{tenure.WithTLS(cfg)}, nil
}

// readText reads the file that a flag names. Its errors leave out the name, in
// case the secret itself was given in its place.
func readText(flag, name string) (string, error) {
	var data []byte
	f, err := os.Open(name)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, maxFileSize+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if len(data) > maxFileSize {
		err = fmt.Errorf("it is over %d MiB", maxFileSize>>20)
	}
	if err != nil {
		return "", fmt.Errorf("%s: cannot read the file: %w", flag, err)
	}
	return decode(data), nil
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
