package zkpath_test

import (
	"net"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/tenure-go/tenure/internal/zkpath"
)

// accepted maps what people type to its plain form.
var accepted = map[string]string{
	"a:2181,b:2181":          "a:2181,b:2181",
	"a:2181, b:2181":         "a:2181,b:2181",
	"a:2181,b:2181,":         "a:2181,b:2181",
	"a:2181,b:2181\n":        "a:2181,b:2181",
	"\ufeffa,b,a:02181\r\n":  "a:2181,b:2181",
	"a":                      "a:2181",
	"10.0.0.1":               "10.0.0.1:2181",
	"[::1]":                  "[::1]:2181",
	"::1":                    "[::1]:2181",
	"[fe80::1%eth0]:7":       "[fe80::1%eth0]:7",
	"zk_0.zk-hs.svc.:65535":  "zk_0.zk-hs.svc.:65535",
	"a/":                     "a:2181",
	"a:2181,b:2181/app":      "a:2181,b:2181/app",
	"a,b/app/":               "a:2181,b:2181/app",
	"zk://a:2181,b:2181/app": "a:2181,b:2181/app",
	"a:2181/app,b:2181/app":  "a:2181,b:2181/app",
	"::1/订单/a b":             "[::1]:2181/订单/a b",
}

// refused maps a mistake to what its error must say.
var refused = map[string]string{
	"":              "empty",
	" ,\n":          "empty",
	"a:x":           `"x"`,
	"a:99999":       `"99999"`,
	"a:0":           `"0"`,
	"a:":            `port ""`,
	":2181":         `":2181"`,
	"/app":          `"/app"`,
	"http://a:2181": `"http://"`,
	"a:2181 b:2181": "commas",
	"a;b":           `"a;b"`,
	"a\x1b[2J":      `"a\x1b[2J"`,
	"a/x,b/y":       `two different chroots, "/x" and "/y"`,
	"a/x//y":        "empty name",
	"a/zookeeper":   "reserved",
}

func plain(e zkpath.Ensemble) string { return strings.Join(e.Servers, ",") + e.Chroot }

func TestConnectStringsWorkAsPeopleTypeThem(t *testing.T) {
	for typed, want := range accepted {
		if got, err := zkpath.ParseServers(typed); err != nil || plain(got) != want {
			t.Errorf("%q: got %q, %v; want %q", typed, plain(got), err, want)
		}
	}
}

func TestBadConnectStringsErrorQuotesTheBadPart(t *testing.T) {
	for typed, want := range refused {
		if _, err := zkpath.ParseServers(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %s", typed, err, want)
		}
	}
	if _, err := zkpath.ParseServers("a/" + strings.Repeat("x", zkpath.MaxLen)); err == nil {
		t.Error("took a chroot over the limit")
	}
}

func TestPasswordInAConnectStringIsNeverQuoted(t *testing.T) {
	for _, typed := range []string{"zk://app:hunter2@a:2181", "app:hunter2@a", "app:hunter2,x@a", "app:hunter2/x@a"} {
		if _, err := zkpath.ParseServers(typed); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", typed, err)
		}
	}
}

func FuzzParseServers(f *testing.F) {
	for _, seeds := range []map[string]string{accepted, refused} {
		for typed := range seeds {
			f.Add(typed)
		}
	}
	f.Fuzz(func(t *testing.T, typed string) {
		e, err := zkpath.ParseServers(typed)
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Errorf("the error has a control character: %q", err)
			}
			return
		}
		for _, server := range e.Servers {
			if _, _, err := net.SplitHostPort(server); err != nil {
				t.Error(err)
			}
		}
		if e.Chroot != "" && zkpath.Check(e.Chroot) != nil {
			t.Errorf("the chroot is %q", e.Chroot)
		}
		// The slash keeps any space at the end of the chroot.
		if again, err := zkpath.ParseServers("zk://" + strings.Join(e.Servers, ",zk://") + e.Chroot + "/"); err != nil || !reflect.DeepEqual(again, e) {
			t.Errorf("%+v became %+v, %v", e, again, err)
		}
	})
}
