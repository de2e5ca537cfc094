package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../../.."

// imports are in scope in a snippet that is no whole file.
var imports = []string{
	"context", "crypto/tls", "crypto/x509", "database/sql", "errors", "expvar", "fmt", "log", "log/slog", "net", "net/http",
	"os", "os/signal", "strconv", "sync", "syscall", "testing", "testing/synctest", "time",
	"golang.org/x/sync/errgroup", "github.com/tenure-go/tenure", "github.com/tenure-go/tenure/shard",
	"github.com/tenure-go/tenure/zktest",
}

// givens stand for the reader's own code.
const givens = `
var (
	ctx context.Context
	s   *tenure.Session
	t   *testing.T
	db  *sql.DB

	lead, work func(context.Context) error
	serve      func(context.Context, int) error
)
`

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	link    = regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)
)

func pages(t *testing.T) map[string]string {
	top, _ := filepath.Glob(root + "/*.md")
	docs, _ := filepath.Glob(root + "/docs/*.md")
	texts := make(map[string]string)
	for _, name := range append(top, docs...) {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[name] = string(text)
	}
	return texts
}

func TestSnippetsCompile(t *testing.T) {
	compile, found := compiler(t), 0
	for name, text := range pages(t) {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			found++
			if err := compile(name, 1+strings.Count(text[:at[2]], "\n"), text[at[2]:at[3]]); err != nil {
				t.Error(err)
			}
		}
	}
	if found == 0 {
		t.Error("found no snippet")
	}
	if compile("wrong.md", 1, "return s.NoSuchMethod()\n") == nil {
		t.Error("a wrong snippet compiled")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for name, text := range pages(t) {
		for _, m := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(name), m[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

// compiler returns a function that type-checks a whole file, some declarations,
// or the body of a function that returns an error.
func compiler(t *testing.T) func(page string, line int, snippet string) error {
	list := exec.Command("go", append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, imports...)...)
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	exports := make(map[string]string)
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	fset := token.NewFileSet()
	packages := importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	head := "package snippet\nimport (\"" + strings.Join(imports, "\"; \"") + "\")\n" + givens

	return func(page string, line int, snippet string) error {
		src, whole := fmt.Sprintf("//line %s:%d\n%s", page, line, snippet), strings.HasPrefix(snippet, "package ")
		switch {
		case whole:
		case strings.HasPrefix(snippet, "func ") || strings.HasPrefix(snippet, "type "):
			src = head + src
		default:
			src = head + "func _() error {\n" + src + "return nil\n}"
		}
		file, err := parser.ParseFile(fset, page, src, 0)
		if err != nil {
			return err
		}
		var errs []error
		cfg := types.Config{Importer: packages, Error: func(err error) {
			var e types.Error
			if whole || !errors.As(err, &e) || !strings.HasSuffix(e.Msg, "imported and not used") {
				errs = append(errs, err)
			}
		}}
		_, _ = cfg.Check("snippet", fset, []*ast.File{file}, nil) // Error has seen them all
		return errors.Join(errs...)
	}
}
