package supervise

import "github.com/tenure-go/tenure/internal/crash"

// A Will is what a guard needs in order to close our ZooKeeper session after we have died.
// It holds credentials, so it reaches the guard through a pipe, which no process list shows.
type Will struct {
	Args, Env []string          // ours, from which the guard connects as we did
	Files     map[string]string // the text of each credential file by its flag, since a pipe cannot be read twice
	Remains   crash.Remains
}
