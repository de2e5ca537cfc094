package sim

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
)

// TestTracesStayTheSame shows that a change has only moved code. The first run records a digest
// of each history's trace in the file that TENURE_SIM_TRACES names, and later runs compare with it.
func TestTracesStayTheSame(t *testing.T) {
	file := os.Getenv("TENURE_SIM_TRACES")
	if file == "" {
		t.Skip("TENURE_SIM_TRACES names no file")
	}
	var digests []string
	note := func(kind string, seed uint64, w *world) {
		digests = append(digests, fmt.Sprintf("%s %d: %x", kind, seed, sha256.Sum256([]byte(strings.Join(w.trace, "\n")))))
	}
	for seed := range setting(t, "TENURE_SIM", 3000) {
		note("history", seed, play(seed, &tally{}, true))
		if seed%1000 == 0 {
			note("crowd", seed, playCrowd(seed, true))
		}
	}

	recorded, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		recorded = []byte(strings.Join(digests, "\n"))
		err = os.WriteFile(file, recorded, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Split(string(recorded), "\n")
	if len(want) < len(digests) {
		t.Fatalf("%s has %d traces, and this run has %d", file, len(want), len(digests))
	}
	for i, got := range digests {
		if got != want[i] {
			t.Fatalf("got %s, recorded %s", got, want[i])
		}
	}
}
