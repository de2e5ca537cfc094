package cli

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/crash"
	"github.com/tenure-go/tenure/internal/private"
	"github.com/tenure-go/tenure/internal/supervise"
)

// leavingWills returns an option for connect, under which the guard hears of each ZooKeeper
// session, and of a witness for it, before that session has a node.
func (c *contender) leavingWills() tenure.Option {
	return private.WithRecorder[tenure.Option](func(remains crash.Remains) {
		c.Guard.SetWill(supervise.Will{Args: os.Args[1:], Env: os.Environ(), Files: c.files.all(), Remains: remains})
	})
}

// executeWill runs in the guard, and closes the session of a tenure that was killed. It
// connects from the same arguments and environment, and so with the same authentication.
// It has nobody to report to, and if it fails the session still expires.
func executeWill(will supervise.Will) {
	for _, pair := range will.Env {
		name, value, _ := strings.Cut(pair, "=")
		_ = os.Setenv(name, value)
	}
	cmd, err := findCommand(will.Args[0])
	if err != nil {
		return
	}
	inv, err := parse(cmd, will.Args[1:])
	if err != nil {
		return
	}
	inv.files.texts = will.Files
	s, err := inv.connect(context.Background(), slog.LevelError, private.WithDead[tenure.Option](will.Remains))
	if err == nil {
		_ = s.Close()
	}
}
