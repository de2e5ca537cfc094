package cli

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/tenure-go/tenure"
)

// A change is a line of watch --json. Scripts rely on these names.
type change struct {
	Time   time.Time `json:"time"`
	Path   string    `json:"path"`
	Leader *entry    `json:"leader"`
}

func runWatch(inv *invocation) error {
	// The library's warnings are shown, since they tell the user when the last line may be stale.
	return inv.withSession(slog.LevelWarn, func(ctx context.Context, s *tenure.Session) error {
		if inv.recursive {
			return inv.watchTree(ctx, s)
		}
		events, err := s.Election(inv.path).Observe(ctx)
		if err != nil {
			return err
		}
		for ev := range events {
			if ev.Kind == tenure.Ended {
				return ev.Err
			}
			if err := inv.showChange(ev); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

func (inv *invocation) showChange(ev tenure.Event) error {
	c, text := change{Time: ev.Time.UTC().Truncate(time.Millisecond), Path: ev.Path}, "no leader"
	if p := ev.Leader; p.Node != "" {
		c.Leader, text = new(newEntry(ev.Path, p)), fmt.Sprintf("%s leads with token %d", label(p.ID), p.Token)
	}
	if inv.json {
		return showJSON(c)
	}
	if inv.recursive {
		text = label(ev.Path) + "  " + text
	}
	return show(ev.Time.Format(time.RFC3339) + "  " + text + "\n")
}
