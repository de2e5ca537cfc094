package api

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/zkpath"
)

const kazooID = "f8fad5bd9cb469fa16570867728950e" // lacks its first digit

// escapedKeys is a stored format. A release that changes one of these locks a different
// path from the last release.
var escapedKeys = map[string]string{
	"order-42": "order-42", "a b:c@d.e_f+g": "a b:c@d.e_f+g", "订单é": "订单é", "...": "...", "lock": "lock", "Locks": "Locks",
	"": "%", "%": "%25", "%25": "%2525", "/": "%2F", "https://a/b?c": "https:%2F%2Fa%2Fb?c",
	".": "%2E", "..": "%2E.", "locks": "%6Cocks", "leases": "%6Ceases", "zookeeper": "%7Aookeeper",
	"\x00\n\x1f\x7f": "%00%0A%1F%7F", "\u009f\u00a0": "%C2%9F\u00a0", "\ud7ff\ue000": "\ud7ff%EE%80%80", "\uf8ff\uf900": "%EF%A3%BF\uf900",
	"\uffef\ufff0": "\uffef%EF%BF%B0", "\ufffd": "%EF%BF%BD", "🔒": "%F0%9F%94%92", "a\xff\xc3": "a%FF%C3", "élock__": "%C3%A9lock__",
	"__REVOKE__":                          "%5F_REVOKE__",
	otherStem + "-lock-0000000001":        "%5Fc_00000000-0000-4000-8000-000000000000-lock-0000000001",
	"0" + kazooID + "__lock__0000000002":  "%30" + kazooID + "__lock__0000000002",
	"0" + kazooID + "__rlock__0000000003": "%30" + kazooID + "__rlock__0000000003",
}

func TestEscapedKeysAreGolden(t *testing.T) {
	for key, want := range escapedKeys {
		if got := tenure.EscapeKey(key); got != want {
			t.Errorf("EscapeKey(%q) = %q, want %q", key, got, want)
		}
	}
}

func FuzzEscapeKey(f *testing.F) {
	for key := range escapedKeys {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		name := tenure.EscapeKey(key)
		// An escaping that can be undone is one-to-one. The empty key's "%" is no valid escape.
		if back, err := url.PathUnescape(name); key != "" && (err != nil || back != key) {
			t.Errorf("%q became %q, which reads back as %q, %v", key, name, back, err)
		}
		if err := zkpath.Check("/" + name); err != nil || strings.Contains(name, "/") {
			t.Errorf("%q became %q, which is not one element of a path: %v", key, name, err)
		}
		if _, contender := seqnode.Parse(name); contender || "/"+name == seqnode.GateDir || "/"+name == seqnode.PermitDir {
			t.Errorf("%q became %q, which a recipe uses", key, name)
		}
	})
}

func TestEscapedKeysNameSeparateLocksAndDisturbNoRecipe(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		for key := range escapedKeys {
			f.ok(errOf(s.Mutex(f.Path + "/" + tenure.EscapeKey(key)).TryAcquire(f.ctx)))
		}
		equal(f, "the names on the server", f.Admin.Children(f.Path), slices.Sorted(maps.Values(escapedKeys)))
		for _, parent := range []*tenure.Lock{s.Mutex(f.Path), s.Semaphore(f.Path, 1)} {
			h, err := parent.TryAcquire(f.ctx)
			f.ok(err)
			f.ok(h.Release())
		}
	})
}
