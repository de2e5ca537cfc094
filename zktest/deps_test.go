package zktest_test

import (
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// Programs and examples import zktest too, and should not get our test tools with it.
func TestLinksNoTestTools(t *testing.T) {
	for _, dep := range suite.Dependencies(t) {
		if dep == "testing" || dep == "flag" || dep == "go.uber.org/goleak" {
			t.Errorf("zktest links %s", dep)
		}
	}
}
