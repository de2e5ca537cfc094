package api

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

var watchCount = regexp.MustCompile(`zk_watch_count\s+(\d+)`)

// watchesOnServer needs a server of the test's own.
func (f *fixture) watchesOnServer() int {
	if f.Server != nil {
		return f.Server.Watches()
	}
	report, err := f.Cluster.Servers[0].Command("mntr")
	f.ok(err)
	count, err := strconv.Atoi(watchCount.FindStringSubmatch(report)[1])
	f.ok(err)
	return count
}

func TestNoWatchOutlivesItsStreamOrWait(t *testing.T) {
	t.Parallel()
	suite.BothPrivate(t, zkserver.Config{}, func(t *testing.T, env *suite.Env) {
		f := newFixture(t, env)
		s, p := f.session(), f.Path
		f.Admin.Create(p+"/data", "")
		f.Admin.Create(p+"/group/a", "")
		f.Admin.Create(p+"/empty", "")
		f.contender(p+"/line", "-lock-")
		f.contender(p+"/line", "-lock-")
		f.contender(p+"/semaphore/leases", "-lease-")
		kept, err := s.Watch(f.ctx, p)
		f.ok(err)
		f.expect(kept, tenure.DataChanged)
		h := f.acquire(f.ctx, s.Mutex(p+"/held"))

		ctx, end := f.scope()
		for _, path := range []string{p + "/data", p + "/missing"} {
			f.ok(errOf(s.Watch(ctx, path)))
		}
		for _, path := range []string{p + "/group", p + "/line", p + "/empty", p + "/missing-too"} {
			f.ok(errOf(s.Group(path).Observe(ctx)))
			f.ok(errOf(s.Election(path).Observe(ctx)))
		}
		f.ok(errOf(s.Group(p+"/group", tenure.WithID("a")).Join(ctx, nil))) // which waits for that ID
		f.queue(ctx, s.Mutex(p+"/line"))
		f.queue(ctx, s.Semaphore(p+"/semaphore", 1))
		waiting := f.start(func() error { return h.AwaitWaiter(ctx) })
		suite.Eventually(f, "the watches to be set", func() bool { return f.watchesOnServer() > 10 })
		end()
		f.is(waiting(), context.Canceled)

		suite.Eventually(f, "only the hold's watch and the last stream's to be left", func() bool { return f.watchesOnServer() == 2 })
		f.Admin.Set(p, "changed")
		equal(f, "the value", string(f.expect(kept, tenure.DataChanged).Value.Data), "changed")
	})
}

func TestAClaimDoesNotWaitBehindBulkReads(t *testing.T) {
	suite.Long(t)
	onBoth(t, func(f *fixture) {
		const members = 200
		leader, s, group := f.session(), f.session(), f.Path+"-group"
		for i := range members {
			f.Admin.Create(fmt.Sprint(group, "/", i), strings.Repeat("d", 32<<10))
		}
		_, h := f.win(f.ctx, leader.Election(f.Path))
		next := f.queue(f.ctx, s.Election(f.Path))
		f.Proxy(s).SetDelay(10 * time.Millisecond)
		isMemberReply := func(fr proxy.Frame) bool { return fr.IsReply() && strings.HasPrefix(fr.Path, group+"/") }
		// read counts the members that are read while a claim's call runs.
		read := func(call func()) int {
			replies := f.Proxy(s).Record()
			defer replies.Stop()
			call()
			return len(replies.Frames(isMemberReply))
		}

		sent := f.Proxy(s).Record()
		observing := f.start(func() error { return errOf(s.Group(group).Observe(f.ctx)) })
		listing := f.start(func() error { return errOf(s.Group(group).Members(f.ctx)) })
		suite.Eventually(f, "the reads to start", func() bool { return len(sent.Frames(isMemberReply)) > 0 })
		if n := read(func() { f.ok(f.acquire(f.ctx, s.Mutex(f.Path+"-free")).Verify(f.ctx)) }); n > members/2 {
			f.Errorf("%d members were read before a free lock was taken and verified", n)
		}
		f.ok(observing())
		f.ok(listing())

		f.cut(s)
		f.ok(h.Release())
		f.heal(s)
		if n := read(func() { f.ok(errOf(next.Await(f.ctx))) }); n > members/2 {
			f.Errorf("%d members were read before the next candidate led", n)
		}
	})
}

func TestAuditsOfManyIdlePathsTakeTurns(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		const paths = 1500
		step, s := f.inSteps(), f.session()
		var ops []tenure.Op
		for i := range paths {
			ops = append(ops, put(fmt.Sprint(f.Path, "/", i), ""))
		}
		writer := f.session(tenure.WithSessionTimeout(realTimeout)) // a brief one might not outlast the write
		f.ok(writer.Txn(step(), ops...))
		for i := range paths {
			f.ok(errOf(s.Watch(f.ctx, fmt.Sprint(f.Path, "/", i))))
		}
		f.Proxy(s).SetDelay(60 * time.Millisecond)

		start, sent := time.Now(), f.Proxy(s).Record()
		var beats []proxy.Frame
		auditing := step()
		for checked := map[string]bool{}; len(checked) < paths; time.Sleep(f.timeout / 8) {
			f.ok(auditing.Err())
			beats = sent.Frames(proxy.Request(wire.OpMulti))
			for _, beat := range beats {
				for _, step := range beat.Steps {
					checked[step.Path] = true
				}
			}
		}
		if took := time.Since(start); len(beats) > 2+int(12*took/f.timeout) {
			f.Errorf("%d beats in %v, want about six in each %v", len(beats), took, f.timeout)
		}
	})
}
