package kerberos

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/oiweiwei/gokrb5.fork/v9/credentials"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/nametype"
	"github.com/oiweiwei/gokrb5.fork/v9/keytab"
	"github.com/oiweiwei/gokrb5.fork/v9/types"

	"github.com/tenure-go/tenure"
)

// A login is where our ticket-granting tickets come from.
type login interface {
	// tgt returns a valid one, given the last that it returned, or nil at first.
	tgt(ctx context.Context, k *kdc, last *ticket) (*ticket, error)
}

func newLogin(cfg Config) (login, error) {
	read := func() ([]byte, error) { return readFile(cfg.Keytab, "the keytab") }
	switch hasKeytab := cfg.Keytab != "" || cfg.KeytabFunc != nil; {
	case cfg.Keytab != "" && cfg.KeytabFunc != nil, hasKeytab && cfg.Cache != "":
		return nil, errors.New("set only one of Keytab, KeytabFunc and Cache")
	case !hasKeytab && cfg.Principal != "":
		return nil, errors.New("a Principal needs a keytab")
	case !hasKeytab:
		cache := cacheLogin(cmp.Or(cfg.Cache, os.Getenv("KRB5CCNAME"), "/tmp/krb5cc_"+strconv.Itoa(os.Getuid())))
		_, err := cache.read()
		return cache, err
	case cfg.KeytabFunc != nil:
		read = func() ([]byte, error) { return cfg.KeytabFunc(), nil }
	}
	l := &keytabLogin{read: read, who: parsePrincipal(cfg.Principal)}
	return l, l.load()
}

// keytabLogin logs in with the keys of a keytab. If the keytab turns bad, it keeps its last keys.
type keytabLogin struct {
	read func() ([]byte, error)
	who  principal // may be incomplete until load has succeeded once
	keys []types.EncryptionKey
}

func (l *keytabLogin) tgt(ctx context.Context, k *kdc, last *ticket) (*ticket, error) {
	if last.fresh() {
		return last, nil
	}
	loadErr := l.load()
	t, err := k.logIn(ctx, l.who, l.keys)
	if err != nil && loadErr != nil {
		err = fmt.Errorf("%w; it used old keys, because: %w", err, loadErr)
	}
	return t, err
}

// load takes the principal's newest AES keys from the keytab.
func (l *keytabLogin) load() (err error) {
	defer survive(&err, "the keytab")
	data, err := l.read()
	if err != nil {
		return err
	}
	var table keytab.Keytab
	if table.Unmarshal(data) != nil { // its error may quote the keys
		return errors.New("the keytab is damaged, or is no keytab")
	}
	var all, matching []principal
	var entries []keytab.Entry
	for _, e := range table.Entries {
		p := principal{strings.Join(e.Principal.Components, "/"), e.Principal.Realm}
		all = appendNew(all, p)
		if cmp.Or(l.who.name, p.name) == p.name && cmp.Or(l.who.realm, p.realm) == p.realm {
			if matching = appendNew(matching, p); slices.Contains(aesTypes, e.Key.KeyType) {
				entries = append(entries, e)
			}
		}
	}
	switch {
	case len(matching) != 1:
		return fmt.Errorf("the principal must name one of those in the keytab, which has %q", all)
	case len(entries) == 0:
		return fmt.Errorf("the keytab has no AES key for %q", matching[0])
	}
	newest := slices.MaxFunc(entries, func(a, b keytab.Entry) int { return cmp.Compare(a.KVNO, b.KVNO) }).KVNO
	l.who, l.keys = matching[0], nil
	for _, e := range entries {
		if e.KVNO == newest {
			l.keys = append(l.keys, e.Key)
		}
	}
	return nil
}

// appendNew appends those of more that list does not have.
func appendNew[T comparable](list []T, more ...T) []T {
	for _, v := range more {
		if !slices.Contains(list, v) {
			list = append(list, v)
		}
	}
	return list
}

// cacheLogin takes its tickets from the cache that it names.
type cacheLogin string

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
		if renewed, err := k.renew(ctx, t); !errors.Is(err, tenure.ErrNoAuth) {
			return renewed, err
		}
	}
	return t, nil
}

// read returns the cache's ticket-granting ticket, which may have expired.
func (c cacheLogin) read() (_ *ticket, err error) {
	what := fmt.Sprintf("the ticket cache %q", string(c))
	defer survive(&err, what)
	if kind, _, _ := strings.Cut(string(c), ":"); slices.Contains([]string{"KEYRING", "KCM", "DIR", "API", "MEMORY", "MSLSA"}, kind) {
		return nil, fmt.Errorf("%s is not a file; set KRB5CCNAME=FILE:/some/path and run kinit again", what)
	}
	data, err := readFile(string(c), what)
	if err != nil {
		return nil, fmt.Errorf("%w; run kinit, with KRB5CCNAME naming a file", err)
	}
	var cache credentials.CCache
	// A keytab starts as a cache of version 2 does, and its lengths would be taken on trust.
	if !bytes.HasPrefix(data, []byte{5, 4}) && !bytes.HasPrefix(data, []byte{5, 3}) || cache.Unmarshal(slices.Clip(data)) != nil {
		return nil, fmt.Errorf("%s is damaged, or is no ticket cache", what)
	}
	who := principal{cache.GetClientPrincipalName().PrincipalNameString(), cache.GetClientRealm()}
	entry, found := cache.GetEntry(types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+who.realm))
	if !found {
		return nil, fmt.Errorf("%s has no ticket-granting ticket; run kinit", what)
	}
	t := &ticket{key: entry.Key, client: who, start: entry.StartTime, end: entry.EndTime, renewUntil: entry.RenewTill}
	if t.Unmarshal(entry.Ticket) != nil {
		return nil, fmt.Errorf("%s is damaged", what)
	}
	return t, nil
}

// readFile reads a file that Kerberos's tools might name as FILE:path. It must be a regular
// one, since a second read of a pipe would never end. An error says only what, so that a
// keytab which was given in place of its name stays secret.
func readFile(name, what string) (data []byte, err error) {
	name = strings.TrimPrefix(name, "FILE:")
	info, err := os.Stat(name)
	if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", what)
	}
	if data, err = os.ReadFile(name); err == nil {
		return data, nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return nil, fmt.Errorf("cannot read %s: %w", what, err)
}
