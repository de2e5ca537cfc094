package cli

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tenure-go/tenure"
)

func (inv *invocation) wantsTLS() bool { return inv.tls || inv.tlsCA != "" || inv.tlsCert != "" }

func (inv *invocation) tlsOptions() ([]tenure.Option, error) {
	if !inv.wantsTLS() {
		return nil, nil
	}
	// Without --tls-ca the pool is nil, which stands for the system's authorities.
	authorities, err := renewing(&inv.files, parseAuthorities, credentialFile{"--tls-ca", inv.tlsCA})
	if err != nil {
		return nil, err
	}
	certificates, err := renewing(&inv.files, parseKeyPair, credentialFile{"--tls-cert", inv.tlsCert}, credentialFile{"--tls-key", inv.tlsKey})
	if err != nil {
		return nil, err
	}
	return []tenure.Option{tenure.WithTLSFunc(func() *tls.Config {
		return &tls.Config{RootCAs: authorities(), Certificates: certificates()}
	})}, nil
}

// parseAuthorities reads a bundle of certificates. One that Go cannot use gives a warning and
// not an error, since a system's bundle may hold some. The pool would skip it in silence, so
// the blocks go in one at a time.
func parseAuthorities(texts []string) (*x509.CertPool, error) {
	const begin = "\n-----BEGIN "
	pool := x509.NewCertPool()
	for i, block := range strings.Split(plainPEM(texts[0]), begin)[1:] {
		added := pool.AppendCertsFromPEM([]byte(begin + block))
		if !added && strings.Contains(block, "CERTIFICATE-----") {
			say("--tls-ca: ignoring PEM block %d, which is damaged or is not a plain X.509 certificate", i+1)
		}
	}
	if pool.Equal(x509.NewCertPool()) {
		return nil, errors.New("--tls-ca: the file has no certificate in PEM form")
	}
	return pool, nil
}

// parseKeyPair takes the certificate from the first text, and the key from the last.
func parseKeyPair(texts []string) ([]tls.Certificate, error) {
	cert, key := plainPEM(texts[0]), plainPEM(texts[len(texts)-1])
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err == nil {
		return []tls.Certificate{pair}, nil
	}
	if strings.Contains(key, "ENCRYPTED") {
		err = errors.New("the key is encrypted; decrypt it with 'openssl pkey -in FILE -out plain.key', and give that as --tls-key")
	}
	return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
}

var (
	joints    = strings.NewReplacer("\x00", "", "\ufeff", "\n", "\xff\xfe", "\n", "\xfe\xff", "\n", "----------BEGIN", "-----\n-----BEGIN")
	lineStart = regexp.MustCompile(`[\r\n]\s*|^\s*`)
)

// plainPEM puts each block at the start of a line, since Go skips any other. People join a bundle
// from files that are indented, lack a last newline or have different encodings, so no one decoder
// fits it. But PEM is ASCII, and dropping zeros and byte order marks decodes every part.
func plainPEM(text string) string { return lineStart.ReplaceAllString(joints.Replace(text), "\n") }
