package driver

import (
	"io"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestRequestsRepliesAndWatchEventsKeepTheirOrder(t *testing.T) {
	for _, code := range []wire.Code{wire.OK, wire.NoNode, wire.QuotaExceeded} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(t)
			conn := b.up()
			b.Send(core.Send{Link: 1, Requests: everyCall})
			var stream []byte
			for i, want := range everyCall {
				xid, got := b.request(conn) // all go out before any is answered
				got.ACL = nil
				for j := range got.Ops {
					got.Ops[j].ACL = nil
				}
				if !reflect.DeepEqual(got, *want) {
					t.Errorf("request %d: got %+v, want %+v", i, got, *want)
				}
				stream = slices.Concat(stream, answer(wire.Header{Xid: xid, Zxid: int64(100 + i), Code: code}, want), serverwire.WatchEventFrame(wire.WatchEvent{Change: wire.Deleted, Path: "/n"}))
			}
			b.write(conn, stream)

			for i, req := range everyCall {
				want := wire.Reply{Code: code, Zxid: int64(100 + i)}
				switch op := req.Op; {
				case code != wire.OK && op == wire.OpMulti:
					want.Failed = 2
				case code != wire.OK:
				case op == wire.OpCreate, op == wire.OpCreateContainer:
					want.Path = result.Path
				case op == wire.OpMulti:
					want.Paths = []string{"", result.Path, "", ""} // only the second step is a create
					want.Stats = []wire.Stat{2: result.Stat, 3: {}}
				case op == wire.OpChildren:
					want.Children, want.Stat = result.Children, result.Stat
				case op == wire.OpGetData:
					want.Data, want.Stat = result.Data, result.Stat
				case op == wire.OpExists, op == wire.OpSetData:
					want.Stat = result.Stat
				}
				if got := posted[*core.Reply](b).Reply; !reflect.DeepEqual(got, want) {
					t.Errorf("reply %d: got %+v, want %+v", i, got, want)
				}
				posted[core.WatchEvent](b)
			}
		})
	}
}

func TestNothingOvertakesAReplyThatIsSlowToBePosted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBenchWith(t, func(cfg *Config) {
			post := cfg.Post
			cfg.Post = func(in core.Input) {
				if _, ok := in.(*core.Reply); ok {
					time.Sleep(time.Millisecond)
				}
				post(in)
			}
		})
		conn := b.up()
		b.Send(core.Send{Link: 1, Requests: everyCall[:2]})
		first, _ := b.request(conn)
		second, _ := b.request(conn)
		b.write(conn, answer(wire.Header{Xid: first}, everyCall[0]))
		b.write(conn, serverwire.WatchEventFrame(wire.WatchEvent{Change: wire.Deleted, Path: "/n"}))
		b.write(conn, answer(wire.Header{Xid: second}, everyCall[1]))
		b.check(conn.Close())

		posted[*core.Reply](b)
		posted[core.WatchEvent](b)
		posted[*core.Reply](b)
		posted[core.LinkDown](b)
	})
}

func TestNextLinkResumesTheSessionAndCarriesNoOldRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		conn := b.up()
		b.Send(core.Send{Link: 1, Requests: everyCall[:2]})
		xid, _ := b.request(conn)
		b.request(conn)
		b.write(conn, answer(wire.Header{Xid: xid, Zxid: 42}, everyCall[0]))
		posted[*core.Reply](b)
		b.check(conn.Close())
		posted[core.LinkDown](b)

		b.Dial(core.Dial{Link: 2})
		conn, hello := b.greet(7)
		if hello.Session != 7 || hello.LastZxid != 42 || string(hello.Password) != "0123456789abcdef" {
			t.Errorf("the second handshake: %+v", hello)
		}
		posted[core.LinkUp](b)
		b.Send(core.Send{Link: 1, Requests: everyCall})
		if _, req := b.request(conn); req.Op != wire.OpPing {
			t.Errorf("the new link carried %+v", req)
		}
	})
}

func TestAnotherSessionIDIsAnExpiryAndAFreshDialForgetsAll(t *testing.T) {
	for _, granted := range []int64{0, 8} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(t)
			conn := b.up()
			b.Send(core.Send{Link: 1, Requests: everyCall[:1]})
			xid, _ := b.request(conn)
			b.write(conn, answer(wire.Header{Xid: xid, Zxid: 42}, everyCall[0]))
			posted[*core.Reply](b)
			b.Dial(core.Dial{Link: 2})
			posted[core.LinkDown](b)
			b.greet(granted)
			posted[core.Expired](b)

			b.Dial(core.Dial{Link: 3, Fresh: true})
			if _, hello := b.greet(9); hello.Session != 0 || hello.LastZxid != 0 {
				t.Errorf("the fresh handshake: %+v", hello)
			}
		})
	}
}

func TestPongCarriesItsPingsTimeAndSilenceEndsTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := newBench(t), time.Now()
		conn := b.up()
		xid, ping := b.request(conn)
		sent := time.Since(start)
		time.Sleep(time.Second)
		b.write(conn, answer(wire.Header{Xid: xid}, &ping))
		if got := posted[core.Pong](b).Sent; got != sent {
			t.Errorf("the pong says %v, want %v", got, sent)
		}

		start = time.Now()
		posted[core.LinkDown](b)
		if silence := time.Since(start); silence != timeout*2/3 {
			t.Errorf("the link went down after %v", silence)
		}
	})
}

func TestMuteServerLeavesTimeForTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := newBench(t, "a:1", "b:1"), time.Now()
		<-b.conns
		<-b.conns
		b.up()
		if took := time.Since(start); took > timeout*2/3 {
			t.Errorf("the third server was reached after %v", took)
		}
	})
}

// FuzzLink answers a request of each kind with arbitrary bytes. A hang, at the
// close too, shows as the bubble's deadlock or as a timeout.
func FuzzLink(f *testing.F) {
	for _, code := range []wire.Code{wire.OK, wire.NoNode, wire.SessionExpired} {
		var stream []byte
		for i, req := range everyCall {
			f.Add(uint8(i), answer(wire.Header{Xid: 1, Code: code}, req))
			stream = slices.Concat(stream, answer(wire.Header{Xid: int32(1 + i), Code: code}, req), serverwire.WatchEventFrame(wire.WatchEvent{Path: "/n"}))
		}
		f.Add(uint8(0), stream)
	}
	header := answer(wire.Header{Xid: 1}, &wire.Request{})[4:]
	for _, length := range []string{"\x00\x00\x00\x04", "\x00\xff\x00\x00", "\x7f\xff\xff\xff", "\xff\xff\xff\xff", "HTTP"} {
		f.Add(uint8(1), append([]byte(length), header...))
		f.Add(uint8(1), slices.Concat([]byte{0, 0, 0, 20}, header, []byte(length)))
	}
	f.Add(uint8(0), answer(wire.Header{Xid: wire.XidPing}, &wire.Request{}))

	f.Fuzz(func(t *testing.T, skip uint8, stream []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		synctest.Test(t, func(t *testing.T) {
			b, requests := newBench(t), everyCall[int(skip)%len(everyCall):]
			conn := b.up()
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			b.Send(core.Send{Link: 1, Requests: requests})
			synctest.Wait()
			go func() { _, _ = conn.Write(stream) }()

			for replies := 0; ; {
				switch (<-b.posts).(type) {
				case core.LinkDown: // at the latest from the silence that follows
					return
				case *core.Reply:
					replies++
					if replies > len(requests) {
						t.Fatal("more replies than requests")
					}
				}
			}
		})
		runtime.ReadMemStats(&after)
		const buffers = 4 << 20 // the driver's, mostly
		if got := after.TotalAlloc - before.TotalAlloc; got > buffers+100*uint64(len(stream)) {
			t.Errorf("%d bytes from the server cost %d", len(stream), got)
		}
	})
}

// FuzzHandshake answers the handshake with arbitrary bytes.
func FuzzHandshake(f *testing.F) {
	f.Add(wire.Welcome{Timeout: time.Second, Session: 1, Password: make([]byte, 16)}.Frame())
	f.Add(wire.Welcome{Timeout: time.Millisecond, Session: -1}.Frame())
	f.Add(wire.Welcome{Timeout: (1<<31 - 1) * time.Millisecond, Session: 1, Password: make([]byte, 200)}.Frame())
	f.Add(wire.Welcome{Timeout: -time.Second, Session: 1}.Frame())
	f.Add(wire.Welcome{}.Frame())
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))

	f.Fuzz(func(t *testing.T, stream []byte) {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(t)
			conn := <-b.conns
			b.read(conn)
			go func() { _, _ = conn.Write(stream) }()
			select {
			case <-b.conns: // it has moved on
			case in := <-b.posts:
				if up, ok := in.(core.LinkUp); !ok || up.Session == 0 || up.Timeout <= 0 {
					t.Fatalf("got %+v", in)
				}
				for down := false; !down; {
					_, down = (<-b.posts).(core.LinkDown)
				}
			}
		})
	})
}
