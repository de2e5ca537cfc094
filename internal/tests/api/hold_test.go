package api

import (
	"context"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestTokenRisesWhenThePathIsRemade(t *testing.T) {
	onBoth(t, func(f *fixture) {
		lock := f.mutex(tenure.PersistentParents())
		first := f.acquire(f.ctx, lock)
		_, stat := f.Admin.Get(first.Node())
		equal(f, "the token", first.Token(), stat.Czxid)
		f.ok(first.Release())
		f.Admin.Delete(f.Path)
		f.rises(first, f.acquire(f.ctx, lock))
	})
}

func TestHoldFromFindsTheInnermostHold(t *testing.T) {
	onBoth(t, func(f *fixture) {
		_, found := tenure.HoldFrom(f.ctx)
		equal(f, "whether a plain context has a hold", found, false)
		a, b := f.pair(f.session())
		inner := f.acquire(f.acquire(f.ctx, a).Context(), b)
		equal(f, "whether it is the inner hold", f.holdIn(inner.Context()) == inner, true)
	})
}

// It is not parallel, since AllocsPerRun counts every goroutine's allocations.
func TestErrAllocatesNothing(t *testing.T) {
	f := newFixture(t, suite.InProcess(t, zkserver.Config{}))
	h := f.acquire(f.ctx, f.mutex())
	var err error
	equal(f, "allocations while live", testing.AllocsPerRun(10_000, func() { err = h.Err() }), 0)
	f.ok(err)
	f.ok(h.Release())
	equal(f, "allocations once ended", testing.AllocsPerRun(10_000, func() { err = h.Err() }), 0)
	f.is(err, tenure.ErrReleased)
}

func TestProclaimChangesOnlyTheID(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		lock := s.Mutex(f.Path, tenure.WithID("a"))
		h := f.acquire(f.ctx, lock)
		waiter := f.queue(f.ctx, lock)
		f.ok(h.Proclaim(f.ctx, "b"))
		f.lineIs(lock, "b* a")
		f.waits(s, waiter)
		f.is(h.Proclaim(f.ctx, "__REVOKE__"), tenure.ErrInvalidOption)
		f.ok(h.Release())
		f.is(h.Proclaim(f.ctx, "c"), tenure.ErrReleased)
	})
}

// With its watch events dropped, a session knows no more than a paused process.
func TestServerRefusesAHolderThatHasNotHeardOfItsEviction(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, data := f.session(), f.Path+"-data"
		f.Proxy(s).AddHook(func(_ context.Context, fr proxy.Frame) proxy.Verdict {
			if fr.IsWatchEvent() {
				return proxy.Drop
			}
			return proxy.Pass
		})
		for _, call := range []func(*tenure.Hold) error{
			func(h *tenure.Hold) error { return h.Verify(f.ctx) },
			func(h *tenure.Hold) error { return h.Proclaim(f.ctx, "b") },
			func(h *tenure.Hold) error { return h.Txn(f.ctx, tenure.OpCreate(data, nil)) },
		} {
			for part := range 2 {
				h := f.acquire(f.ctx, tenure.MultiLock(f.pair(s)))
				f.ok(h.Verify(f.ctx))
				f.Admin.Delete(h.Parts()[part].Node())
				f.is(call(h), tenure.ErrEvicted)
				f.is(h.Err(), tenure.ErrEvicted)
				f.is(h.Release(), tenure.ErrEvicted)
			}
		}
		equal(f, "whether the data was written", f.Admin.Exists(data), false)
	})
}

// holds checks a node's data and version.
func (f *fixture) holds(s *tenure.Session, path, data string, version int32) {
	f.Helper()
	gotData, gotVersion, err := s.Get(f.ctx, path)
	f.ok(err)
	equal(f, "the data", string(gotData), data)
	equal(f, "the version", gotVersion, version)
}

func TestTxnAppliesItsOpsInOrder(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path+"-data"
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		data := []byte("a")
		create := tenure.OpCreate(p, data)
		data[0] = 'z' // an Op has its own copy
		f.ok(h.Txn(f.ctx, create, tenure.OpCreate(p+"/x", nil), tenure.OpCreate(p+"/y", nil)))
		f.holds(s, p, "a", 0)
		f.ok(h.Txn(f.ctx, tenure.OpSet(p, []byte("b"), 0), tenure.OpSet(p, []byte("c"), -1), tenure.OpDelete(p+"/x", 0), tenure.OpDelete(p+"/y", -1)))
		f.ok(h.Txn(f.ctx))
		f.ok(s.Close())
		f.holds(f.session(), p, "c", 2)
		equal(f, "the children left", len(f.Admin.Children(p)), 0)
	})
}

func TestFailedTxnChangesNothingAndNamesItsOp(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path+"-data"
		f.Admin.Create(p+"/x", "")
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		for _, c := range []struct {
			op   tenure.Op
			want error
			text string
		}{
			{tenure.OpCreate(p+"/x", nil), tenure.ErrNodeExists, `create "` + p + `/x"`},
			{tenure.OpCreate(p+"/no/y", nil), tenure.ErrNoNode, "/no/y"},
			{tenure.OpSet(p+"/no", nil, -1), tenure.ErrNoNode, `set "` + p + `/no"`},
			{tenure.OpSet(p+"/x", nil, 7), tenure.ErrBadVersion, "/x"},
			{tenure.OpDelete(p+"/x", 7), tenure.ErrBadVersion, `delete "` + p + `/x"`},
			{tenure.OpDelete(p, -1), nil, "has children"},
			{tenure.OpDelete("x", -1), tenure.ErrInvalidPath, "must start with /"},
			{tenure.Op{}, tenure.ErrInvalidOption, "op 1"},
		} {
			err := h.Txn(f.ctx, tenure.OpSet(p, []byte("changed"), -1), c.op)
			f.says(err, c.text)
			if c.want != nil {
				f.is(err, c.want)
			}
		}
		f.holds(s, p, "", 0)
		f.ok(h.Release())
	})
}

// isTxn tells a guarded write from a lease's beat.
func isTxn(fr proxy.Frame) bool {
	return fr.Op == wire.OpMulti && len(fr.Steps) > 1 && fr.Steps[1].Op == wire.OpSetData
}

func txnReply(fr proxy.Frame) bool { return fr.IsReply() && isTxn(fr) }

func TestTxnWithoutAnAnswerHasAnUnknownOutcomeAndIsNotRepeated(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path+"-data"
		f.Admin.Create(p, "")
		h := f.acquire(f.ctx, s.Mutex(f.Path, tenure.TolerateReconnects()))
		set := tenure.OpSet(p, []byte("x"), -1)

		f.Proxy(s).CutAt(txnReply)
		f.is(h.Txn(f.ctx, set), tenure.ErrUnknownOutcome)
		f.heal(s)
		f.holds(s, p, "x", 1)

		ctx, end := f.scope()
		held, resume := f.Proxy(s).HoldUp(txnReply)
		txn := f.start(func() error { return h.Txn(ctx, set) })
		suite.Receive(f, "the reply", held)
		end()
		f.is(txn(), tenure.ErrUnknownOutcome, context.Canceled)
		resume()
		f.holds(s, p, "x", 2)

		held, _ = f.Proxy(s).HoldUp(txnReply)
		txn = f.start(func() error { return h.Txn(f.ctx, set) })
		suite.Receive(f, "the reply", held)
		f.ok(s.Close())
		f.is(txn(), tenure.ErrUnknownOutcome)
	})
}

func TestProclaimIsRepeatedIfItsAnswerIsLost(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, s.Mutex(f.Path, tenure.TolerateReconnects()))
		cut := f.Proxy(s).CutAt(func(fr proxy.Frame) bool { return fr.IsRequest() && isTxn(fr) })
		proclaim := f.start(func() error { return h.Proclaim(f.ctx, "b") })
		suite.Receive(f, "the cut", cut)
		f.Heal(s)
		f.ok(proclaim())
		f.lineIs(s.Mutex(f.Path), "b*")
	})
}
