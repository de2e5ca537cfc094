package driver

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/tenure-go/tenure/internal/wire"
)

// Identities are who one connection is to the server. Before the server logs a new
// node it replaces each "auth" entry of the node's ACL by an entry for each of them,
// so they count toward the size of a transaction. Only their sizes matter, so each
// element is a bound on the length of one identity's scheme and name.
type Identities []int

// watchTLS adds the identity of any certificate that a connection with cfg may present.
// If a callback chooses the certificate, that happens during the TLS handshake.
func (ids *Identities) watchTLS(cfg *tls.Config) {
	get := cfg.GetClientCertificate
	if get == nil {
		for i := range cfg.Certificates {
			ids.addCertificate(&cfg.Certificates[i])
		}
		return
	}
	cfg.GetClientCertificate = func(info *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		cert, err := get(info)
		ids.addCertificate(cert)
		return cert, err
	}
}

func (ids *Identities) addCertificate(cert *tls.Certificate) {
	if cert == nil || len(cert.Certificate) == 0 {
		return
	}
	if leaf, err := x509.ParseCertificate(cert.Certificate[0]); err == nil {
		// The server spells the subject out, at worst in hex and with dotted numbers.
		*ids = append(*ids, len("x509")+3*len(leaf.RawSubject))
	}
}

// storedSize returns a bound on the length of acl as the server stores it.
func (ids Identities) storedSize(acl []wire.ACL) int {
	size := wire.ACLSize(acl)
	for _, a := range acl {
		if a.Scheme == "auth" {
			for _, length := range ids {
				size += wire.ACLSize([]wire.ACL{{}}) + length
			}
		}
	}
	return size
}
