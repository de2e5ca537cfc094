package api

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
)

func TestLeaderGoesToTheBackOfTheLine(t *testing.T) {
	for name, endTerm := range map[string]func(*fixture, *tenure.Session, *tenure.Hold){
		"resigned": func(*fixture, *tenure.Session, *tenure.Hold) {},
		"lost":     func(f *fixture, s *tenure.Session, _ *tenure.Hold) { f.Expire(s) },
		"evicted":  func(f *fixture, _ *tenure.Session, h *tenure.Hold) { f.Admin.Delete(h.Node()) },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				s, other := f.session(), f.election(tenure.WithID("b"))
				a, first := f.win(f.ctx, s.Election(f.Path, tenure.WithID("a")))
				b := f.queue(f.ctx, other)
				endTerm(f, s, first)
				_ = first.Release()
				second := f.granted(b)
				f.rises(first, second)
				f.awaitLine(other, 2)
				f.lineIs(other, "b* a")

				f.ok(second.Release())
				third, err := a.Await(f.ctx)
				f.ok(err)
				f.rises(second, third)
			})
		})
	}
}

func TestSingleTermDoesNotRequeue(t *testing.T) {
	onBoth(t, func(f *fixture) {
		e := f.election(tenure.SingleTerm())
		claim, h := f.win(f.ctx, e)
		f.ok(h.Release())
		f.expect(claim.Events(), tenure.Ended, closed)
		f.ok(claim.Err())

		f.ok(e.Run(f.ctx, noWork))
		f.is(e.Run(f.ctx, func(context.Context) error { return errWork }), errWork)
		f.is(e.Run(f.ctx, func(ctx context.Context) error { return f.evictSelf(ctx) }), tenure.ErrInterrupted, tenure.ErrEvicted)
		f.lineIs(e, "")
	})
}

// evictSelf deletes the node of the hold in ctx, and waits for the hold to end.
func (f *fixture) evictSelf(ctx context.Context) error {
	f.Admin.Delete(f.holdIn(ctx).Node())
	<-ctx.Done()
	return ctx.Err()
}

func (f *fixture) holdIn(ctx context.Context) *tenure.Hold {
	f.Helper()
	h, ok := tenure.HoldFrom(ctx)
	equal(f, "whether the context has a hold", ok, true)
	return h
}

func TestRunRequeuesOnNilAndLeavesOnAnError(t *testing.T) {
	onBoth(t, func(f *fixture) {
		e := f.election()
		var terms []*tenure.Hold
		err := e.Run(f.ctx, func(ctx context.Context) error {
			terms = append(terms, f.holdIn(ctx))
			if len(terms) < 3 {
				return nil
			}
			return errWork
		})
		equal(f, "Run's error", err, errWork)
		f.rises(terms[0], terms[1])
		f.rises(terms[1], terms[2])
		f.lineIs(e, "")
	})
}

func TestRunCarriesOnAfterAnEndedTermAndLogsItsError(t *testing.T) {
	onBoth(t, func(f *fixture) {
		log := new(logBook)
		s := f.session(log.option())
		ctx, end := f.scope()
		terms := 0
		err := s.Election(f.Path).Run(ctx, func(ctx context.Context) error {
			err := f.evictSelf(ctx)
			terms++
			switch terms {
			case 1:
				return fmt.Errorf("query: %w", err)
			case 2:
				return context.Cause(ctx)
			case 3:
				return errWork
			}
			end()
			return nil
		})
		equal(f, "Run's error", err, context.Canceled)
		equal(f, "terms", terms, 4)
		log.await(f, errWork.Error())
		equal(f, "errors logged", log.count("a leader failed"), 1)
	})
}

func TestRunReturnsErrClosedOnShutdown(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		var shutdown func() error
		f.is(s.Election(f.Path).Run(f.ctx, func(ctx context.Context) error {
			shutdown = f.start(func() error { return s.Shutdown(f.ctx) })
			<-ctx.Done()
			return ctx.Err()
		}), tenure.ErrClosed)
		f.ok(shutdown())
	})
}

func TestRunNeverCallsLeadTwiceAtOnce(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		var starts []time.Time
		f.is(s.Election(f.Path).Run(f.ctx, func(context.Context) error {
			starts = append(starts, time.Now())
			if len(starts) == 2 {
				return errWork
			}
			f.Expire(s)
			time.Sleep(10 * bubbleTimeout)
			return nil
		}), errWork)
		if gap := starts[1].Sub(starts[0]); gap < 10*bubbleTimeout {
			f.Errorf("the second term began after %v", gap)
		}
	})
}

func TestRunBacksOffOnlyWhileTermsEndAtOnce(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const brief = 15
		var rests []time.Duration // before each term
		last := time.Now()
		f.is(f.election().Run(f.ctx, func(context.Context) error {
			rests = append(rests, time.Since(last))
			switch len(rests) {
			case brief + 1:
				time.Sleep(time.Second)
			case brief + 2:
				return errWork
			}
			last = time.Now()
			return nil
		}), errWork)
		if rests[1] != 0 || rests[3] <= rests[2] || rests[brief] < 500*time.Millisecond || rests[brief] > time.Second || rests[brief+1] != 0 {
			f.Errorf("want rests that grow from nothing to a second, and none after a real term; got %v", rests)
		}
	})
}

func TestPanicInRunOrDoReleases(t *testing.T) {
	onBoth(t, func(f *fixture) {
		e := f.election()
		for _, call := range []func(context.Context, func(context.Context) error) error{e.Run, f.mutex().Do} {
			func() {
				defer func() { equal[any](f, "the panic", recover(), errWork) }()
				_ = call(f.ctx, func(context.Context) error { panic(errWork) })
			}()
			f.lineIs(e, "")
		}
	})
}

func TestLeaderAndParticipantsDescribeTheLine(t *testing.T) {
	onBoth(t, func(f *fixture) {
		e := f.election()
		f.is(errOf(e.Leader(f.ctx)), tenure.ErrNoLeader)
		f.lineIs(e, "")
		f.Admin.Create(f.Path+"/config", "")
		f.is(errOf(e.Leader(f.ctx)), tenure.ErrNoLeader)

		_, h := f.win(f.ctx, f.election())
		f.queue(f.ctx, f.election(tenure.WithID("b")))
		host, err := os.Hostname()
		f.ok(err)
		_, stat := f.Admin.Get(h.Node())
		want := tenure.Participant{
			ID: fmt.Sprintf("%s:%d", host, os.Getpid()), Node: h.Node(), Token: h.Token(), Holding: true, Joined: time.UnixMilli(stat.Ctime),
		}
		leader, err := e.Leader(f.ctx)
		f.ok(err)
		equal(f, "the leader", leader, want)
		equal(f, "the first participant", f.line(e)[0], want)
		f.lineIs(e, want.ID+"* b")
	})
}

func TestObserverFollowsTheLeaderAndItsID(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		e := s.Election(f.Path)
		ctx, end := f.scope()
		changes, err := e.Observe(ctx)
		f.ok(err)
		next := func() tenure.Participant { return f.expect(changes, tenure.LeaderChanged).Leader }
		equal(f, "the leader of no election", next(), tenure.Participant{})

		_, a := f.win(f.ctx, f.election(tenure.WithID("a"), tenure.SingleTerm()))
		equal(f, "the first leader", next(), f.line(e)[0])
		b := f.queue(f.ctx, f.election(tenure.WithID("b")))
		f.ok(a.Proclaim(f.ctx, "a2"))
		equal(f, "the new ID", next().ID, "a2")

		late, err := e.Observe(f.ctx)
		f.ok(err)
		equal(f, "a late observer's first leader", f.expect(late, tenure.LeaderChanged).Leader.ID, "a2")

		f.cut(s)
		f.ok(a.Release())
		f.Heal(s)
		equal(f, "the leader after a break", next().ID, "b")
		f.ok(b.Close())
		equal(f, "the leader after the last has left", next(), tenure.Participant{})
		end()
		f.expect(changes, closed)
	})
}

func TestObserverEndsWithTheSession(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		changes, err := s.Election(f.Path).Observe(f.ctx)
		f.ok(err)
		f.ok(s.Close())
		f.expect(changes, tenure.LeaderChanged, closed)
	})
}

func TestLatchNodeIsNeverRewritten(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		e := s.Election(f.Path, tenure.LatchLayout(), tenure.WithID("a"))
		_, h := f.win(f.ctx, e)
		f.is(h.Proclaim(f.ctx, "b"), tenure.ErrInvalidOption)
		f.is(s.Revoke(f.ctx, h.Node()), tenure.ErrInvalidOption)
		f.lineIs(e, "a*")
		f.ok(s.Evict(f.ctx, h.Node()))
		f.ends(h, tenure.ErrEvicted)
	})
}
