package cli

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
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

// parseAuthorities reads a bundle of certificates. One that Go cannot parse gives a
// warning and not an error, since a system's bundle may hold some.
func parseAuthorities(texts []string) (*x509.CertPool, error) {
	blocks, err := pemBlocks(texts[0])
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	pool := x509.NewCertPool()
	for i, block := range blocks {
		if !strings.HasSuffix(block.Type, "CERTIFICATE") {
			continue
		}
		if cert, err := x509.ParseCertificate(block.Bytes); err != nil || block.Type != "CERTIFICATE" {
			say("--tls-ca: ignoring PEM block %d, which is not a plain X.509 certificate", i+1)
		} else {
			pool.AddCert(cert)
		}
	}
	if pool.Equal(x509.NewCertPool()) {
		return nil, errors.New("--tls-ca: the file has no certificate in PEM form")
	}
	return pool, nil
}

// parseKeyPair takes the certificate from the first text, and the key from the last.
func parseKeyPair(texts []string) ([]tls.Certificate, error) {
	const flags = "--tls-cert and --tls-key"
	plain, encrypted := make([][]byte, len(texts)), false
	for i, text := range texts {
		blocks, err := pemBlocks(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flags, err)
		}
		encrypted = false // only the key's file counts
		for _, block := range blocks {
			plain[i] = append(plain[i], pem.EncodeToMemory(block)...)
			encrypted = encrypted || block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED")
		}
	}
	pair, err := tls.X509KeyPair(plain[0], plain[len(plain)-1])
	switch {
	case err == nil:
		return []tls.Certificate{pair}, nil
	case encrypted:
		return nil, fmt.Errorf("%s: the key is encrypted; decrypt it with 'openssl pkey -in FILE -out plain.key', and give that as --tls-key", flags)
	}
	return nil, fmt.Errorf("%s: %w", flags, err)
}

var (
	// PEM is ASCII, so this undoes UTF-16 and byte order marks wherever they are in
	// a bundle. It also separates files that were joined with no newline between them.
	pemCleaner = strings.NewReplacer("\x00", "", "\ufeff", "\n", "\xff\xfe", "\n", "\xfe\xff", "\n", "----------BEGIN", "-----\n-----BEGIN")
	lineStart  = regexp.MustCompile(`[\r\n]\s*|^\s+`)
	// A line that starts with # has been commented out on purpose.
	pemBoundary = regexp.MustCompile(`(?m)^[^#\n]*-----(BEGIN|END) `)
)

// pemBlocks returns every block or an error. Package pem by itself skips a block
// that is damaged or does not start its line.
func pemBlocks(text string) (blocks []*pem.Block, err error) {
	text = lineStart.ReplaceAllString(pemCleaner.Replace(text), "\n")
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	if len(pemBoundary.FindAllStringIndex(text, -1)) != 2*len(blocks) {
		return nil, errors.New("a PEM block is damaged or cut short")
	}
	return blocks, nil
}
