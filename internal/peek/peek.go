// Package peek lets the command see a node's Stat, which the public API leaves out. The request
// for it travels in the context of a call.
package peek

import (
	"context"

	"github.com/tenure-go/tenure/internal/wire"
)

type statKey struct{}

// WithStat returns a context under which Session.Get also fills in stat.
func WithStat(ctx context.Context, stat *wire.Stat) context.Context {
	return context.WithValue(ctx, statKey{}, stat)
}

// Offer hands stat to whoever has asked for it in ctx.
func Offer(ctx context.Context, stat wire.Stat) {
	wanted, ok := ctx.Value(statKey{}).(*wire.Stat)
	if ok {
		*wanted = stat
	}
}
