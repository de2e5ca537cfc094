package supervise

import "time"

// A Guard does nothing on Windows, where the kernel ends the child's job when we die.
type Guard struct{}

func (*Guard) SetWill(Will) {}
func (*Guard) BeginWait()   {}
func (*Guard) Close()       {}

// ServeIfGuard does nothing on Windows.
func ServeIfGuard(func(Will)) {}

// An instant is a time for a guard to act, and so is not needed.
type instant struct{}

func now() instant                        { return instant{} }
func (instant) add(time.Duration) instant { return instant{} }
