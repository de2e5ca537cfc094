package kerberos

import (
	"cmp"
	"context"
	"crypto/fips140"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/oiweiwei/gokrb5.fork/v9/credentials"
	"github.com/oiweiwei/gokrb5.fork/v9/crypto"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/nametype"
	"github.com/oiweiwei/gokrb5.fork/v9/types"

	"github.com/tenure-go/tenure"
)

// defaultCache returns the name of the cache that klist shows. It reads krb5.conf exactly as
// klist does, since another cache may hold another principal's tickets.
func defaultCache(conf *krb5Conf) (string, error) {
	name := os.Getenv("KRB5CCNAME")
	if name != "" {
		return name, nil
	}
	pattern, found := conf.literal("default_ccache_name", "libdefaults")
	if !found {
		pattern = "/tmp/krb5cc_%{uid}"
	}
	uid, euid := strconv.Itoa(os.Getuid()), strconv.Itoa(os.Geteuid())
	tokens := []string{"%{uid}", uid, "%{USERID}", uid, "%{euid}", euid, "%{TEMP}", os.TempDir(), "%{null}", ""}
	if strings.Contains(pattern, "%{username}") {
		account, err := user.LookupId(euid)
		if err == nil {
			tokens = append(tokens, "%{username}", account.Username)
		}
	}
	name = strings.NewReplacer(tokens...).Replace(pattern)
	if strings.Contains(name, "%{") {
		return "", fmt.Errorf("cannot expand the ticket cache %q that krb5.conf names; set KRB5CCNAME", pattern)
	}
	return name, nil
}

// cacheLogin takes its tickets from the cache that it names.
type cacheLogin string

func newCacheLogin(name string, conf *krb5Conf) (_ cacheLogin, err error) {
	if name == "" {
		name, err = defaultCache(conf)
	}
	if err == nil {
		_, err = cacheLogin(name).read()
	}
	return cacheLogin(name), err
}

func (c cacheLogin) tgt(ctx context.Context, k *kdc, last *ticket) (*ticket, error) {
	t, err := c.read()
	switch {
	case last.valid() && (err != nil || last.end.After(t.end)):
		t = last // we have renewed it, or the file is being rewritten
	case err != nil:
		return nil, fmt.Errorf("%w: %w", tenure.ErrNoAuth, err)
	case !t.valid():
		return nil, fmt.Errorf("%w: the ticket of %s in the cache has expired; run kinit", tenure.ErrNoAuth, t.client)
	}
	if !t.fresh() && t.renewUntil.After(t.end) {
		// If the KDC refuses, the ticket is still good until its end.
		renewed, err := k.renew(ctx, t)
		if !errors.Is(err, tenure.ErrNoAuth) {
			return renewed, err
		}
	}
	return t, nil
}

// read returns the cache's ticket-granting ticket, which may have expired.
func (c cacheLogin) read() (_ *ticket, err error) {
	what := fmt.Sprintf("the ticket cache %q", string(c))
	defer survive(&err, what)
	name, isFile := c.file()
	if !isFile {
		return nil, fmt.Errorf("%s is not a file; set KRB5CCNAME=FILE:/some/path and run kinit again", what)
	}
	data, err := readFile(name, what)
	if err != nil {
		return nil, fmt.Errorf("%w; run kinit, with KRB5CCNAME naming a file", err)
	}
	var cache credentials.CCache
	if !looksLikeCache(data) || cache.Unmarshal(slices.Clip(data)) != nil {
		return nil, fmt.Errorf("%s is damaged, or is no ticket cache", what)
	}
	who := principal{cache.GetClientPrincipalName().PrincipalNameString(), cache.GetClientRealm()}
	entry, found := cache.GetEntry(types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+who.realm))
	if !found {
		return nil, fmt.Errorf("%s has no ticket-granting ticket; run kinit", what)
	}
	// This key goes into no GSSAPI token, so any type will do that the library can use.
	usable, needed := keyTypes()
	_, unknown := crypto.GetEtype(entry.Key.KeyType)
	if unknown != nil || fips140.Enforced() && !slices.Contains(usable, entry.Key.KeyType) {
		return nil, fmt.Errorf("the ticket in %s has no %s; put such a type first in default_tkt_enctypes, and run kinit again", what, needed)
	}
	t := &ticket{key: entry.Key, client: who, start: entry.StartTime, end: entry.EndTime, renewUntil: entry.RenewTill}
	if t.Unmarshal(entry.Ticket) != nil {
		return nil, fmt.Errorf("%s is damaged", what)
	}
	return t, nil
}

// file returns the file that has the cache's tickets now, or false if it is of a type that has none.
func (c cacheLogin) file() (name string, ok bool) {
	kind, rest, _ := strings.Cut(string(c), ":")
	switch {
	case slices.Contains([]string{"KEYRING", "KCM", "API", "MEMORY", "MSLSA"}, kind):
		return "", false
	case kind != "DIR":
		return string(c), true
	case strings.HasPrefix(rest, ":"):
		return rest[1:], true
	}
	// A folder of caches says which of them is in use. Until it does, that is the one named tkt.
	primary, _ := readFile(filepath.Join(rest, "primary"), "")
	return filepath.Join(rest, cmp.Or(strings.TrimSpace(string(primary)), "tkt")), true
}

// looksLikeCache keeps other files from the library, which takes their lengths on trust.
func looksLikeCache(data []byte) bool {
	if len(data) < 6 || data[0] != 5 {
		return false
	}
	// A keytab starts as a cache of version 1 or 2 does. But it goes on with the length of an
	// entry, where the cache has a small number: the type of a name, or how many parts it has.
	return data[1] > 2 || binary.NativeEndian.Uint32(data[2:]) < 16
}
