package zktree_test

import (
	"crypto/fips140"
	"os"
	"os/exec"
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/zktree"
)

// Go reads the setting only when a process starts, so the test runs itself again.
func TestDigestWorksWhereSHA1IsForbidden(t *testing.T) {
	if fips140.Enforced() {
		if got := zktree.Digest("super:test").Name; got != "super:D/InIHSb7yEEbrWz8b9l71RjZJU=" {
			t.Errorf("got %q", got)
		}
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "GODEBUG=fips140=only")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
