package zktree

import (
	"crypto/fips140"
	"crypto/sha1"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/tenure-go/tenure/internal/wire"
)

const (
	permRead int32 = 1 << iota
	permWrite
	permCreate
	permDelete
	permAdmin
	permAll = permRead | permWrite | permCreate | permDelete | permAdmin
)

var (
	anyone      = ID{Scheme: "world", Name: "anyone"}
	openACL     = []wire.ACL{{Perms: permAll, Scheme: anyone.Scheme, ID: anyone.Name}}
	readOnlyACL = []wire.ACL{{Perms: permRead, Scheme: anyone.Scheme, ID: anyone.Name}}
)

// OpenACL returns the access list that lets anyone do anything.
func OpenACL() []wire.ACL { return slices.Clone(openACL) }

// ID is an identity that an access list can name.
type ID struct{ Scheme, Name string }

// Digest returns the identity that the credentials "user:password" prove. No
// password is wrong: another one just proves another identity.
func Digest(credentials string) ID {
	user, _, _ := strings.Cut(credentials, ":")
	// This hash stands for a real server's, which no setting of the client's process forbids.
	var sum [sha1.Size]byte
	fips140.WithoutEnforcement(func() { sum = sha1.Sum([]byte(credentials)) })
	return ID{Scheme: "digest", Name: user + ":" + base64.StdEncoding.EncodeToString(sum[:])}
}

// may reports whether acl gives c any of perms.
func (c Caller) may(perms int32, acl []wire.ACL) bool {
	return slices.ContainsFunc(acl, func(a wire.ACL) bool {
		id := ID{a.Scheme, a.ID}
		return a.Perms&perms != 0 && (id == anyone || slices.Contains(c.Auth, id))
	})
}

// resolve returns the list to store for the one that c asked for, where the
// scheme "auth" stands for c's own identities, and whether that one is valid.
func (c Caller) resolve(asked []wire.ACL) ([]wire.ACL, bool) {
	if slices.Equal(asked, openACL) {
		return openACL, true
	}
	var acl []wire.ACL
	for i, a := range asked {
		switch {
		case slices.Contains(asked[:i], a):
		case ID{a.Scheme, a.ID} == anyone, a.Scheme == "digest" && validDigest(a.ID):
			acl = append(acl, a)
		case a.Scheme == "auth" && len(c.Auth) > 0:
			for _, id := range c.Auth {
				acl = append(acl, wire.ACL{Perms: a.Perms, Scheme: id.Scheme, ID: id.Name})
			}
		default:
			return nil, false
		}
	}
	return acl, len(acl) > 0
}

func validDigest(name string) bool { return strings.Count(strings.TrimRight(name, ":"), ":") == 1 }

// getACL shows the hashes only to a node's administrators.
func (t *Tree) getACL(c Caller, path string) wire.Reply {
	n, code := t.lookUp(c, path, permRead|permAdmin)
	if code != wire.OK {
		return wire.Reply{Code: code}
	}
	acl := slices.Clone(n.acl)
	if !c.may(permAdmin, n.acl) {
		for i, a := range acl {
			if a.Scheme == "digest" {
				user, _, _ := strings.Cut(a.ID, ":")
				acl[i].ID = user + ":x"
			}
		}
	}
	return wire.Reply{Stat: n.stat(), ACL: acl}
}
