package tenure

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tenure-go/tenure/internal/stream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// history returns what a claim might emit. Each event's Leader.Token is its index.
func history(rng *rand.Rand, length int) (events []Event) {
	emit := func(kind Kind, h *Hold) {
		events = append(events, Event{Kind: kind, Hold: h, Leader: Participant{Token: int64(len(events))}})
	}
	var live *Hold
	state, revoked := Reconnected, false
	flapping := rng.Float64()
	for len(events) < length {
		switch {
		case rng.Float64() < flapping:
			if state == Reconnected {
				state = Suspended
			} else if state == Suspended && rng.IntN(3) == 0 {
				state = Lost
			} else {
				state = Reconnected
			}
			emit(state, nil)
		case rng.IntN(4) == 0:
			emit(Queued, nil)
		case live == nil:
			live, revoked = new(Hold), false
			emit(Granted, live)
		case !revoked && rng.IntN(2) == 0:
			revoked = true
			emit(RevokeRequested, live)
		default:
			emit(Ended, live)
			live = nil
		}
	}
	return events
}

// checkDelivery says how got falls short of what a reader of sent is promised.
func checkDelivery(sent, got []Event, dropped int64) error {
	delivered := make([]bool, len(sent))
	next := 0
	for _, ev := range got {
		i := int(ev.Leader.Token)
		if i != next+ev.Missed {
			return fmt.Errorf("event %d came when %d was next, with Missed %d", i, next, ev.Missed)
		}
		delivered[i], next = true, i+1
	}
	if int(dropped) != len(sent)-len(got) {
		return fmt.Errorf("%d of %d were delivered, and %d counted as dropped", len(got), len(sent), dropped)
	}

	granted := map[*Hold]bool{}
	latest := map[Kind]int{}
	for i, ev := range sent {
		if ev.Kind == Granted {
			granted[ev.Hold] = delivered[i]
		}
		if ev.Hold != nil && granted[ev.Hold] != delivered[i] {
			return fmt.Errorf("event %d, %v, did not share the fate of its Granted", i, ev.Kind)
		}
		latest[max(ev.Kind, Lost)] = i // the session's kinds are one state
	}
	for _, kind := range []Kind{Lost, Queued, Granted} {
		if i, ok := latest[kind]; ok && !delivered[i] {
			return fmt.Errorf("event %d, the latest %v, was dropped", i, sent[i].Kind)
		}
	}
	return nil
}

func TestStreamKeepsItsPromisesToAnyReader(t *testing.T) {
	t.Parallel()
	var allDropped int64
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		sent := history(rng, 1+rng.IntN(300))
		all := newStreamHub()
		st := all.Open()

		// The reader runs beside the writer, but takes only the events it is allowed.
		allowed, result := make(chan struct{}, len(sent)), make(chan []Event)
		go func() {
			var got []Event
			<-allowed
			for ev := range st.Channel() {
				got = append(got, ev)
				<-allowed
			}
			result <- got
		}()
		pace := rng.Float64()
		for _, ev := range sent {
			st.Push(ev)
			if rng.Float64() < pace*pace {
				allowed <- struct{}{}
				runtime.Gosched()
			}
		}
		st.Close()
		close(allowed)
		if err := checkDelivery(sent, <-result, all.Dropped()); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		allDropped += all.Dropped()
	}
	if allDropped == 0 {
		t.Error("no stream overflowed")
	}
}

func TestLateReaderCatchesUpWithNoFurtherEvent(t *testing.T) {
	t.Parallel()
	for _, length := range []int{64, 500} {
		synctest.Test(t, func(t *testing.T) {
			all := newStreamHub()
			st := all.Open()
			defer st.Close()
			events, sent := st.Channel(), history(rand.New(rand.NewPCG(1, 0)), length)
			for _, ev := range sent {
				st.Push(ev)
			}
			time.Sleep(time.Minute)

			got := []Event{<-events}
			for int(got[len(got)-1].Leader.Token) < length-1 {
				select {
				case ev := <-events:
					got = append(got, ev)
				case <-time.After(50 * time.Millisecond):
					t.Fatalf("the stream stalled after %d events", len(got))
				}
			}
			if err := checkDelivery(sent, got, all.Dropped()); err != nil {
				t.Error(err)
			}
			if len(got) > 64 || length == 64 && !slices.Equal(got, sent) {
				t.Errorf("%d of %d events were kept", len(got), length)
			}
		})
	}
}

func TestBusyStreamsDelayNoOtherReader(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		all := newStreamHub()
		overfill := func() <-chan Event {
			st := all.Open()
			t.Cleanup(st.Close)
			events := st.Channel()
			for range stream.Room + 1 {
				st.Push(Event{Kind: Queued})
			}
			return events
		}
		for range 2 { // the timer starts afresh once it has had nothing to do
			events := overfill()
			for range stream.Room + 1 {
				<-events
			}
			time.Sleep(time.Second)
		}
		events := overfill()
		<-events
		for range 100 {
			overfill()
			time.Sleep(time.Millisecond / 2)
		}
		if len(events) != stream.Room {
			t.Error("the backlog did not move on within 50 ms")
		}
	})
}

// It is not parallel, since it counts the allocations of the whole process.
func TestUnreadStreamsAllocateNothingAtRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newStreamHub()
		sent := history(rand.New(rand.NewPCG(1, 0)), 2*stream.Room)
		for range 1000 {
			st := all.Open()
			defer st.Close()
			st.Channel()
			for _, ev := range sent {
				st.Push(ev)
			}
		}
		// The runtime may allocate a little for the timer's goroutine.
		if n := testing.AllocsPerRun(5, func() { time.Sleep(time.Second) }); n > 10 {
			t.Errorf("1,000 unread streams allocate %.0f times a second", n)
		}
	})
}
