// Package digestmd5 is the client's half of the SASL mechanism DIGEST-MD5 (RFC 2831), as
// ZooKeeper uses it: to authenticate both ends, with no security layer.
//
// Its errors quote nothing that either end has sent.
package digestmd5

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// MaxUser keeps a response within the 4,096 bytes that a server reads.
	MaxUser = 1 << 10

	// zooKeeperURI is what every server expects, whatever its own name.
	zooKeeperURI = "zookeeper/zk-sasl-md5"
)

// An Exchange authenticates one connection. It opens with an empty token.
type Exchange struct {
	user, password string
	uri, cnonce    string
	serverProof    string // what the server must answer; empty until we have responded
}

// New returns an Exchange for credentials in UTF-8.
func New(user, password string) *Exchange {
	return &Exchange{user: user, password: password, uri: zooKeeperURI, cnonce: rand.Text()}
}

// Next returns our answer to the server's token, or nil once the server has shown that it
// knows the password too. A nil token is a refusal.
func (x *Exchange) Next(token []byte) ([]byte, error) {
	switch {
	case token == nil && x.serverProof == "":
		return nil, errors.New("it does not offer DIGEST-MD5, for which it needs a DigestLoginModule and, after ZooKeeper 3.9.5, fips-mode=false in zoo.cfg")
	case token == nil:
		return nil, errors.New("the user or the password is wrong")
	}
	directives, err := parse(string(token))
	if err != nil {
		return nil, fmt.Errorf("the server's DIGEST-MD5 token %w", err)
	}
	if x.serverProof == "" {
		return x.respond(directives)
	}
	if subtle.ConstantTimeCompare([]byte(directives["rspauth"]), []byte(x.serverProof)) != 1 {
		return nil, errors.New("the server did not prove that it knows the password")
	}
	return nil, nil
}

func (x *Exchange) respond(challenge map[string]string) ([]byte, error) {
	realm, nonce := challenge["realm"], challenge["nonce"]
	qop, hasQOP := challenge["qop"]
	switch {
	case nonce == "" || !strings.EqualFold(challenge["algorithm"], "md5-sess") || !strings.EqualFold(challenge["charset"], "utf-8"):
		return nil, errors.New("the server's DIGEST-MD5 challenge lacks a nonce, the algorithm md5-sess or the charset utf-8")
	case hasQOP && !slices.Contains(strings.Split(strings.ReplaceAll(qop, " ", ""), ","), "auth"):
		return nil, errors.New("the server wants a DIGEST-MD5 security layer, which ZooKeeper's protocol does not have")
	}
	secret := md5.Sum([]byte(narrow(x.user) + ":" + narrow(realm) + ":" + narrow(x.password)))
	proof := func(method string) string {
		return hash(hash(string(secret[:]), nonce, x.cnonce), nonce, "00000001", x.cnonce, "auth", hash(method, x.uri))
	}
	x.serverProof = proof("")
	return fmt.Appendf(nil, "charset=utf-8,username=%s,realm=%s,nonce=%s,nc=00000001,cnonce=%s,digest-uri=%s,response=%s,qop=auth",
		quote(x.user), quote(realm), quote(nonce), quote(x.cnonce), quote(x.uri), proof("AUTHENTICATE")), nil
}

func hash(parts ...string) string {
	return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":"))))
}

// narrow returns s in ISO 8859-1 if all of it fits, as the RFC demands before hashing.
func narrow(s string) string {
	var latin []byte
	for _, r := range s {
		if r > 0xff {
			return s
		}
		latin = append(latin, byte(r))
	}
	return string(latin)
}
