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
	"a:2181,b:2181":              "a:2181,b:2181",
	"a:2181, b:2181":             "a:2181,b:2181",
	"a:2181,b:2181,":             "a:2181,b:2181",
	"a:2181,b:2181\n":            "a:2181,b:2181",
	"\ufeffa,b,a:02181\r\n":      "a:2181,b:2181",
	"a":                          "a:2181",
	"10.0.0.1":                   "10.0.0.1:2181",
	"[::1]":                      "[::1]:2181",
	"::1":                        "[::1]:2181",
	"[fe80::1%eth0]:7":           "[fe80::1%eth0]:7",
	"zk_0.zk-hs.svc.:65535":      "zk_0.zk-hs.svc.:65535",
	"a/":                         "a:2181",
	"a:2181,b:2181/app":          "a:2181,b:2181/app",
	"a,b/app/":                   "a:2181,b:2181/app",
	"zk://a:2181,b:2181/app":     "a:2181,b:2181/app",
	"a:2181/app,b:2181/app":      "a:2181,b:2181/app",
	"a/svc:8080":                 "a:2181/svc:8080",
	"a:2181,b/svc:8080/locks":    "a:2181,b:2181/svc:8080/locks",
	"a/10.0.0.1:2181":            "a:2181/10.0.0.1:2181",
	"a/team#2/the joneses'":      "a:2181/team#2/the joneses'",
	"a/site www.example.com":     "a:2181/site www.example.com",
	"a/my app":                   "a:2181/my app",
	"a/my app/my locks":          "a:2181/my app/my locks",
	"a/my app/app":               "a:2181/my app/app",
	"a/r&d/c#/env=prod/team:42":  "a:2181/r&d/c#/env=prod/team:42",
	"a/bob's app (old) - v1.2.3": "a:2181/bob's app (old) - v1.2.3",
	"a/ops@example.com":          "a:2181/ops@example.com",
	"::1/订单/a b":                 "[::1]:2181/订单/a b",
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
	"::1:21810":     "[::1]:21810",

	"a/app;b/app":                            `from ";" on`,
	"a/app;":                                 `from ";" on`,
	"a,b/app;serviceDiscoveryMode=zooKeeper": `from ";" on`,
	"a,b/;principal=hive/_HOST@EXAMPLE.COM":  `from ";" on`,
	"a/app，b/app":                            `from "，" on`,
	"a/app b/app":                            `from " b" on`,
	"a/app/ b/app/ c/app/":                   `from " b" on`,
	"a/app\u00a0b/app":                       `from "\u00a0b" on`,
	"a/app\nb/app":                           `from "\nb" on`,
	"a/app b:2181":                           `from " b" on`,
	"a/app zk://b/app":                       `from " z" on`,
	"a/app?timeout=5":                        `from "?" on`,
	"a/app # production":                     `from " #" on`,
	"a/app timeout=5":                        `from " t" on`,
	"a/app&timeout=5":                        `from "&t" on`,
	"a/app --topic x":                        `from " -" on`,
	"a/app|b/app":                            `from "|" on`,
	`a/app \`:                                `from "\\" on`,
	`a/app"`:                                 `from "\"" on`,
	"a/app`":                                 "from \"`\" on",
	"a/app\u200b":                            `from "\u200b" on`,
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
	for _, typed := range []string{"zk://app:hunter2@a:2181", "app:hunter2@a", "app:hunter2,x@a", "app:hunter2/x@a", "a/app;password=hunter2", "a/app?password=hunter2", "a/app&password=hunter2", "a/app --password hunter2", "http://a/app;password=hunter2"} {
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
