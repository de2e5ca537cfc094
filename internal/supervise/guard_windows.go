package supervise

import "time"

// A Guard does nothing on Windows, which has no process groups to kill or to wait for.
type Guard struct{}

type guardProcess struct{}

func (*Guard) SetWill(Will)                        {}
func (*Guard) BeginWait()                          {}
func (*Guard) Close()                              {}
func (*Guard) beginChild() (*guardProcess, error)  { return new(guardProcess), nil }
func (*Guard) endChild(*guardProcess) (fired bool) { return false }
func (*guardProcess) arm(*child, time.Duration)    {}

// ServeIfGuard does nothing on Windows.
func ServeIfGuard(func(Will)) {}
