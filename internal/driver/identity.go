package driver

import (
	"crypto/tls"
	"crypto/x509"
	"strings"

	"github.com/tenure-go/tenure/internal/wire"
)

// identities are who one connection is to the server. Before the server logs a new
// node it replaces each "auth" entry of the node's ACL by an entry for each of them,
// so they count toward the size of a transaction.
type identities []int // the length of each one's scheme and name

func (ids *identities) addDigest(digest string) {
	const longestHash = 88 // 512 bits in base64; the server chooses the algorithm
	user, _, _ := strings.Cut(digest, ":")
	*ids = append(*ids, len("digest")+len(user)+1+longestHash)
}

// watchTLS has ids learn of the certificate that a connection with cfg presents.
func (ids *identities) watchTLS(cfg *tls.Config) {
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

func (ids *identities) addCertificate(cert *tls.Certificate) {
	if cert == nil || len(cert.Certificate) == 0 {
		return
	}
	if leaf, err := x509.ParseCertificate(cert.Certificate[0]); err == nil {
		// The server spells the subject out, at worst in hex and with dotted numbers.
		*ids = append(*ids, len("x509")+3*len(leaf.RawSubject))
	}
}

// storedSize returns a bound on the length of acl as the server stores it.
func (ids identities) storedSize(acl []wire.ACL) int {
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
