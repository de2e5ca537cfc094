package pipeline

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/wire"
)

// bench names each request by its path, and keeps what has become of them.
type bench struct {
	Pipeline
	finished []string
}

func (b *bench) add(ln Lane, name string, count, size int) {
	for range count {
		b.Add(ln, wire.Request{Op: wire.OpGetData, Path: name, Data: make([]byte, size)}, func(r *wire.Reply) {
			b.finished = append(b.finished, fmt.Sprint(name, " ", r.Code))
		})
	}
}

// send returns what goes out now, as "2 a, 1 b".
func (b *bench) send() string {
	var runs []string
	batch := b.Dispatch(0, 0)
	for start, i := 0, 1; i <= len(batch); i++ {
		if i == len(batch) || batch[i].Path != batch[start].Path {
			runs, start = append(runs, fmt.Sprint(i-start, " ", batch[start].Path)), i
		}
	}
	return strings.Join(runs, ", ")
}

func (b *bench) answer(reply wire.Reply, overtook int) {
	b.Receive(&reply, overtook)
	for r := b.Next(); r != nil; r = b.Next() {
		if r.Code() == wire.Throttled {
			b.Postpone(r)
		} else {
			r.Finish()
		}
	}
}

func TestWhatGoesOut(t *testing.T) {
	for _, c := range []struct {
		name string
		do   func(*bench)
		want string
	}{
		{"the most urgent first", func(b *bench) { b.add(Watches, "w", 1, 0); b.add(Claims, "c", 1, 0); b.add(Beats, "b", 1, 0) }, "1 b, 1 c, 1 w"},
		{"at most 128 of a lane", func(b *bench) { b.add(Claims, "c", 500, 0) }, "128 c"},
		{"and about 32 KiB", func(b *bench) { b.add(Claims, "c", 500, 10<<10) }, "4 c"},
		{"a request of any size", func(b *bench) { b.add(Calls, "c", 2, 1<<20) }, "1 c"},
		{"an answer makes room for one", func(b *bench) { b.add(Claims, "c", 500, 0); b.send(); b.answer(wire.Reply{}, 0) }, "1 c"},
		{"deletes and beats pass a backlog", func(b *bench) {
			b.add(Claims, "c", 500, 0)
			b.send()
			b.add(Deletes, "d", 500, 0)
			b.add(Beats, "b", 1, 0)
		}, "1 b, 127 d"},
		{"observers and claims do not hold each other up", func(b *bench) { b.add(Watches, "w", 500, 0); b.add(Claims, "c", 500, 0) }, "128 c, 128 w"},
		{"reads of unknown size go eight at a time", func(b *bench) { b.ExpectBulk(Watches); b.add(Watches, "w", 500, 0) }, "8 w"},
		{"a large reply slows the next reads", func(b *bench) {
			b.add(Calls, "c", 1, 0)
			b.send()
			b.answer(wire.Reply{Data: make([]byte, 16<<10)}, 0)
			b.add(Calls, "c", 500, 0)
		}, "2 c"},
		{"a throttled request waits", func(b *bench) { b.add(Calls, "c", 1, 0); b.send(); b.answer(wire.Reply{Code: wire.Throttled}, 0) }, ""},
		{"and goes again at the back", func(b *bench) {
			b.add(Calls, "first", 1, 0)
			b.send()
			b.answer(wire.Reply{Code: wire.Throttled}, 0)
			b.add(Calls, "second", 1, 0)
			b.Retry()
		}, "1 second, 1 first"},
	} {
		var b bench
		c.do(&b)
		if got := b.send(); got != c.want {
			t.Errorf("%s: sent %q, want %q", c.name, got, c.want)
		}
	}
}

func TestEachRequestIsAnsweredOnceAndInOrder(t *testing.T) {
	var b bench
	for _, name := range []string{"a", "b", "c", "d"} {
		b.add(Claims, name, 1, 0)
	}
	b.send()
	b.add(Claims, "e", 1, 0)
	b.answer(wire.Reply{Code: wire.NoAuth}, 1)
	b.answer(wire.Reply{}, 0)
	b.Fail(wire.TooLarge, wire.ConnectionLoss, wire.NotSent)
	want := "a ok; b not authorized; c reply too large; d connection lost; e not connected"
	if got := strings.Join(b.finished, "; "); got != want || len(b.InFlight()) > 0 || b.send() != "" {
		t.Errorf("got %q, want %q and nothing left", got, want)
	}
}

func TestWhichRequestIsBlamedForASecondBreak(t *testing.T) {
	const timeout = 800
	for _, c := range []struct {
		name            string
		size, receiving int
		waited, apart   time.Duration
		second          string
		want            bool
	}{
		{"a large request", LargeFrame, 0, 100, 1000, "/a", true},
		{"a large reply", 0, LargeFrame, 100, 1000, "/a", true},
		{"not a small one", 1000, 0, 100, 1000, "/a", false},
		{"nor one that was just sent", LargeFrame, 0, 99, 1000, "/a", false},
		{"nor after a long time", LargeFrame, 0, 100, 4*timeout + 1, "/a", false},
		{"nor another request", LargeFrame, 0, 100, 1000, "/b", false},
	} {
		var b bench
		breaks := func(path string, at time.Duration) bool {
			b.add(Calls, path, 1, c.size)
			b.Dispatch(at, 0)
			b.Receiving(c.receiving)
			defer b.Fail(wire.ConnectionLoss, wire.ConnectionLoss, wire.NotSent)
			return b.ChokedTwice(at+c.waited, timeout)
		}
		if first, second := breaks("/a", 0), breaks(c.second, c.apart); first || second != c.want {
			t.Errorf("%s: blamed %t and then %t", c.name, first, second)
		}
	}
}
