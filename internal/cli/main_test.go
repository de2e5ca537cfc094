package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

// The demo needs the in-process server and the fault proxy. The rest of the test
// kit, above all the launcher of Java servers, must stay out of what users install.
func TestCommandLinksOnlyTheDemosPartOfTheTestKit(t *testing.T) {
	var linked []string
	for _, dep := range suite.Dependencies(t) {
		if _, name, found := strings.Cut(dep, "/internal/testkit/"); found {
			linked = append(linked, name)
		}
	}
	slices.Sort(linked)
	if want := []string{"memnet", "proxy", "serverwire", "zkserver", "zktree"}; !slices.Equal(linked, want) {
		t.Errorf("of the test kit the command links %q, want %q", linked, want)
	}
}
