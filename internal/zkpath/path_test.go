package zkpath_test

import (
	"path"
	"strings"
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

func TestMain(m *testing.M) { suite.Main(m) }

// verdicts maps a path to what its error must say, or to nothing if it is good.
var verdicts = map[string]string{
	"/a": "", "/locks/订单": "", "/locks/a b": "", "/a/...": "", "/.a": "", "/zookeepers": "", "/a/zookeeper": "",

	"": "empty", "locks/a": "start with /", "/": "root", "/locks/a/": "end with /", "/locks//a": "empty name",
	"/a/../b": `".."`, "/a/.": `"."`, "/zookeeper": "reserved", "/zookeeper/x": "reserved",
	"/a\x00": "U+0000", "/a\n": "U+000A", "/🔒": "U+1F512", "/\xff": "UTF-8",
}

func TestCheckNamesTheCause(t *testing.T) {
	for p, want := range verdicts {
		if err := zkpath.Check(p); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", p, err, want)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for p := range verdicts {
		f.Add(p)
	}
	f.Fuzz(func(t *testing.T, p string) {
		if zkpath.Check(p) != nil {
			return
		}
		parent, name := zkpath.Split(p)
		if path.Clean(p) != p || parent+"/"+name != p || name != path.Base(p) || parent != "" && zkpath.Check(parent) != nil {
			t.Errorf("took %q, with the parent %q and the name %q", p, parent, name)
		}
	})
}

// FuzzNameAgainstZooKeeper has a real server judge a name: it must take exactly
// those that Check does. The seeds stand on both sides of each refused range.
func FuzzNameAgainstZooKeeper(f *testing.F) {
	for _, edge := range []rune{1, 0x20, 0x7f, 0xa0, 0xd7ff, 0xe001, 0xf900, 0xfff0, 0x10000, 0x10ffff} {
		f.Add(string(edge - 1))
		f.Add(string(edge))
	}
	for _, name := range []string{"", ".", "..", "...", "订单", "a b", "\xff", "\xed\xa0\x80", "\xc0\xaf", `\`} {
		f.Add(name)
	}
	suite.Shared(f) // starts the server now, since the fuzzer allows an input only 10 s
	f.Fuzz(func(t *testing.T, name string) {
		env := suite.Shared(t)
		conn := zkclient.Target{Addr: env.Addr()}.Open(t)
		p := env.Path + "/" + strings.ReplaceAll(name[:min(len(name), zkpath.MaxLen)], "/", "")
		conn.Must(t, wire.OK, zkclient.Create(env.Path, 0))
		answer, err := conn.Do(zkclient.Create(p, 0))
		if err != nil {
			t.Fatal(err)
		}
		if err := zkpath.Check(p); (err == nil) != (answer.Code == wire.OK) {
			t.Errorf("%q: we say %v, and the server %v", p, err, answer.Code)
		}
	})
}
