package api

import (
	"context"
	"fmt"
	"testing"

	"github.com/tenure-go/tenure"
)

// Programs compare these types and use them as keys, so this must keep compiling.
var (
	_ map[tenure.Event]bool
	_ map[tenure.Participant]bool
	_ map[tenure.Stats]bool
)

// allPanic checks that each call panics on its own goroutine, and says why.
func (f *fixture) allPanic(why string, calls map[string]func()) {
	f.Helper()
	for name, call := range calls {
		f.says(f.start(func() (err error) {
			defer func() { err = fmt.Errorf("%s panicked with: %v", name, recover()) }()
			call()
			return nil
		})(), "tenure: "+why)
	}
}

func sessionCalls(ctx context.Context, s *tenure.Session, node string) map[string]func() {
	return map[string]func(){
		"Subscribe": func() { s.Subscribe(ctx) },
		"Shutdown":  func() { _ = s.Shutdown(ctx) },
		"Get":       func() { _, _, _ = s.Get(ctx, node) },
		"Children":  func() { _, _ = s.Children(ctx, node) },
		"Revoke":    func() { _ = s.Revoke(ctx, node) },
		"Evict":     func() { _ = s.Evict(ctx, node) },
		"Txn":       func() { _ = s.Txn(ctx) },
		"Watch":     func() { _, _ = s.Watch(ctx, node) },
	}
}

func lockCalls(ctx context.Context, l *tenure.Lock) map[string]func() {
	return map[string]func(){
		"Join":         func() { _, _ = l.Join(ctx) },
		"Acquire":      func() { _, _ = l.Acquire(ctx) },
		"TryAcquire":   func() { _, _ = l.TryAcquire(ctx) },
		"Do":           func() { _ = l.Do(ctx, noWork) },
		"Participants": func() { _, _ = l.Participants(ctx) },
		"MultiLock":    func() { _, _ = tenure.MultiLock(l).Acquire(ctx) },
	}
}

func electionCalls(ctx context.Context, e *tenure.Election) map[string]func() {
	return map[string]func(){
		"Join":         func() { _, _ = e.Join(ctx) },
		"Run":          func() { _ = e.Run(ctx, noWork) },
		"Leader":       func() { _, _ = e.Leader(ctx) },
		"Participants": func() { _, _ = e.Participants(ctx) },
		"Observe":      func() { _, _ = e.Observe(ctx) },
		"Transfer":     func() { _ = e.Transfer(ctx, "id") },
	}
}

func groupCalls(ctx context.Context, g *tenure.Group) map[string]func() {
	return map[string]func(){
		"Join":    func() { _, _ = g.Join(ctx, nil) },
		"Members": func() { _, _ = g.Members(ctx) },
		"Observe": func() { _, _ = g.Observe(ctx) },
	}
}

func holdCalls(ctx context.Context, h *tenure.Hold) map[string]func() {
	return map[string]func(){
		"Txn":      func() { _ = h.Txn(ctx) },
		"Verify":   func() { _ = h.Verify(ctx) },
		"Proclaim": func() { _ = h.Proclaim(ctx, "id") },
	}
}

func TestNilContextPanicsInTheCallerAndHarmsNothing(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var none context.Context
		s := f.session()
		claim, h := f.win(f.ctx, s.Mutex(f.Path))
		member, err := s.Group(f.Path+"-group").Join(f.ctx, nil)
		f.ok(err)
		for _, calls := range []map[string]func(){
			sessionCalls(none, s, h.Node()), holdCalls(none, h), electionCalls(none, s.Election(f.Path)),
			lockCalls(none, s.Mutex(f.Path)), lockCalls(none, s.Semaphore(f.Path, 1)), groupCalls(none, s.Group(f.Path)),
			{
				"Connect": func() { _, _ = tenure.Connect(none, f.Addr(), noDial(f.T)) },
				"Await":   func() { _, _ = claim.Await(none) },
				"Update":  func() { _ = member.Update(none, nil) },
			},
		} {
			f.allPanic("nil Context", calls)
		}
		f.ok(h.Verify(f.ctx))
		equal(f, "the length of the line", len(f.line(s.Mutex(f.Path))), 1)
	})
}

func TestZeroValuePanicsInTheCaller(t *testing.T) {
	inBubble(t, func(f *fixture) {
		node := f.acquire(f.ctx, f.mutex()).Node()
		s, rw, c, h := new(tenure.Session), new(tenure.RWMutex), new(tenure.Claim), new(tenure.Hold)
		for _, calls := range []map[string]func(){
			sessionCalls(f.ctx, s, node), lockCalls(f.ctx, s.Mutex(f.Path)), electionCalls(f.ctx, s.Election(f.Path)),
			groupCalls(f.ctx, s.Group(f.Path)), {"Close": func() { _ = s.Close() }, "CheckHealth": func() { _ = s.CheckHealth() }},
		} {
			f.allPanic("a Session must come from Connect", calls)
		}
		for _, calls := range []map[string]func(){
			lockCalls(f.ctx, new(tenure.Lock)), lockCalls(f.ctx, rw.Reader()), lockCalls(f.ctx, rw.Writer()),
			electionCalls(f.ctx, new(tenure.Election)), groupCalls(f.ctx, new(tenure.Group)),
		} {
			f.allPanic("a Lock, RWMutex, Election, Group or Once must come from a Session", calls)
		}
		f.allPanic("a Claim must come from Join", map[string]func(){
			"Events": func() { c.Events() },
			"Await":  func() { _, _ = c.Await(f.ctx) },
			"Close":  func() { _ = c.Close() },
			"Done":   func() { c.Done() },
		})
		m := new(tenure.Membership)
		f.allPanic("a Membership must come from", map[string]func(){
			"Update": func() { _ = m.Update(f.ctx, nil) },
			"Events": func() { m.Events() },
			"Close":  func() { _ = m.Close() },
			"Done":   func() { m.Done() },
		})
		equal(f, "the members of a zero Event", tenure.Event{}.Members(), nil)
		for _, calls := range []map[string]func(){holdCalls(f.ctx, h), {
			"Context": func() { h.Context() },
			"Node":    func() { h.Node() },
			"Err":     func() { _ = h.Err() },
			"Revoked": func() { h.Revoked() },
			"Release": func() { _ = h.Release() },
		}} {
			f.allPanic("a Hold must come from a grant", calls)
		}
	})
}
