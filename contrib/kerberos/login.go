package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/oiweiwei/gokrb5.fork/v9/keytab"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

// A login is where our ticket-granting tickets come from.
type login interface {
	// tgt returns a valid one, given the last that it returned, or nil at first.
	tgt(ctx context.Context, k *kdc, last *ticket) (*ticket, error)
}

func newLogin(cfg Config, conf *krb5Conf) (login, error) {
	read := func() ([]byte, error) { return readFile(cfg.Keytab, "the keytab") }
	switch hasKeytab := cfg.Keytab != "" || cfg.KeytabFunc != nil; {
	case cfg.Keytab != "" && cfg.KeytabFunc != nil, hasKeytab && cfg.Cache != "":
		return nil, errors.New("set only one of Keytab, KeytabFunc and Cache")
	case !hasKeytab && cfg.Principal != "":
		return nil, errors.New("a Principal needs a keytab")
	case !hasKeytab:
		return newCacheLogin(cfg.Cache, conf)
	case cfg.KeytabFunc != nil:
		read = func() ([]byte, error) { return cfg.KeytabFunc(), nil }
	}
	l := &keytabLogin{read: read, who: parsePrincipal(cfg.Principal), defaultRealm: conf.libDefault("default_realm")}
	return l, l.load()
}

// keytabLogin logs in with the keys of a keytab. If the keytab turns bad, it keeps its last keys.
type keytabLogin struct {
	read func() ([]byte, error)
	who  principal // may be incomplete until load has succeeded once
	keys []types.EncryptionKey

	defaultRealm string // chooses among principals that differ only in their realms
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
	who, err := l.choose(table.Entries)
	if err != nil {
		return err
	}
	usable, what := keyTypes()
	entries := slices.DeleteFunc(table.Entries, func(e keytab.Entry) bool {
		return ownerOf(e) != who || !slices.Contains(usable, e.Key.KeyType)
	})
	if len(entries) == 0 {
		return fmt.Errorf("the keytab has no %s for %q", what, who)
	}
	newest := slices.MaxFunc(entries, func(a, b keytab.Entry) int { return cmp.Compare(a.KVNO, b.KVNO) }).KVNO
	l.who, l.keys = who, nil
	for _, e := range entries {
		if e.KVNO == newest {
			l.keys = append(l.keys, e.Key)
		}
	}
	return nil
}

// choose returns the one principal of a keytab that was asked for.
func (l *keytabLogin) choose(entries []keytab.Entry) (principal, error) {
	var all, matching []principal
	for _, e := range entries {
		p := ownerOf(e)
		all = appendNew(all, p)
		if cmp.Or(l.who.name, p.name) == p.name && cmp.Or(l.who.realm, p.realm) == p.realm {
			matching = appendNew(matching, p)
		}
	}
	local := principal{l.who.name, l.defaultRealm}
	switch {
	case len(matching) == 1:
		return matching[0], nil
	case slices.Contains(matching, local):
		return local, nil
	}
	return principal{}, fmt.Errorf("the principal must name one of those in the keytab, which has %q", all)
}

func ownerOf(e keytab.Entry) principal {
	return principal{strings.Join(e.Principal.Components, "/"), e.Principal.Realm}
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

// readFile reads a file that Kerberos's tools might name as FILE:path. It must be a regular
// one, since a second read of a pipe would never end. An error says only what, so that a
// keytab which was given in place of its name stays secret.
func readFile(name, what string) (data []byte, err error) {
	name = strings.TrimPrefix(name, "FILE:")
	info, err := os.Stat(name)
	if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", what)
	}
	data, err = os.ReadFile(name)
	if err == nil {
		return data, nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return nil, fmt.Errorf("cannot read %s: %w", what, err)
}
