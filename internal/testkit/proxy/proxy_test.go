package proxy_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tenure-go/tenure/internal/testkit/memnet"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scene is a server with a client behind a proxy, and a witness that is not.
type scene struct {
	*proxy.Proxy
	through         zkclient.Target
	client, witness *zkclient.Raw
}

func inBubble(t *testing.T, test func(*testing.T, scene)) {
	synctest.Test(t, func(t *testing.T) {
		server := zkserver.New(zkserver.Config{})
		defer server.Close()
		p := proxy.New(server.Dial)
		defer p.Close()
		through := zkclient.Target{Dial: p.Dial}
		test(t, scene{p, through, through.Open(t), zkclient.Target{Dial: server.Dial}.Open(t)})
	})
}

// wantNode checks what the witness sees once all is at rest.
func (s scene) wantNode(t *testing.T, path string, want wire.Code) {
	t.Helper()
	synctest.Wait()
	s.witness.Must(t, want, zkclient.Exists(path))
}

func (s scene) wantReceive(t *testing.T, want error) {
	t.Helper()
	if _, err := s.client.Receive(); !errors.Is(err, want) {
		t.Fatalf("the client got %v, want %v", err, want)
	}
}

func TestCutClosesAndRefusesUntilHealed(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		s.Cut()
		s.wantReceive(t, io.EOF)
		if _, err := s.through.TryHandshake(t, s.client.Resume()); !errors.Is(err, proxy.ErrCut) {
			t.Errorf("got %v, want a refusal", err)
		}
		s.Heal()
		s.through.Handshake(t, s.client.Resume()).Must(t, wire.OK, zkclient.Exists("/"))
	})
}

func TestBlackholeHoldsBackOnlyItsDirection(t *testing.T) {
	for dir, meanwhile := range map[proxy.Direction]wire.Code{
		proxy.ToServer: wire.NoNode, proxy.ToClient: wire.OK, proxy.BothWays: wire.NoNode,
	} {
		inBubble(t, func(t *testing.T, s scene) {
			s.Blackhole(dir)
			suite.Must(t, s.client.Send(zkclient.Create("/n", 0)))
			s.wantReceive(t, os.ErrDeadlineExceeded)
			s.wantNode(t, "/n", meanwhile)
			s.Heal()
			s.wantReceive(t, nil)
		})
	}
}

func TestBlackholeHidesTheServersClose(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		s.Blackhole(proxy.BothWays)
		time.Sleep(2 * s.client.Timeout)
		s.wantReceive(t, os.ErrDeadlineExceeded)
		s.Heal()
		s.wantReceive(t, io.EOF)
	})
}

func TestHandshakeAbandonedInABlackholeNeverArrives(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		s.Blackhole(proxy.BothWays)
		if _, err := s.through.TryHandshake(t, s.client.Resume()); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("got %v, want a timeout", err)
		}
		synctest.Wait()
		s.Heal()
		synctest.Wait()
		s.client.Must(t, wire.OK, zkclient.Exists("/")) // it would have lost its session to the other
	})
}

func TestCutAtLosesTheReplyButNotTheWork(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		cut := s.CutAt(proxy.Nth(2, proxy.Reply(wire.OpCreate)))
		s.client.Must(t, wire.OK, zkclient.Create("/first", 0))
		s.client.Must(t, wire.OK, zkclient.Exists("/first"))
		suite.Must(t, s.client.Send(zkclient.Create("/second", 0)))
		<-cut
		s.wantReceive(t, io.EOF)
		s.wantNode(t, "/second", wire.OK)
	})
}

func TestHoldUpKeepsBackAFrameAndThoseBehindIt(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		held, release := s.HoldUp(proxy.Request(wire.OpCreate))
		suite.Must(t, s.client.Send(zkclient.Create("/held", 0)))
		suite.Must(t, s.client.Send(zkclient.Create("/held/behind", 0)))
		<-held
		s.wantNode(t, "/held", wire.NoNode)
		release()
		s.wantNode(t, "/held/behind", wire.OK)
	})
}

func TestVerdictsLoseTheFrame(t *testing.T) {
	for verdict, want := range map[proxy.Verdict]struct{ receive, redial error }{
		proxy.Drop:       {os.ErrDeadlineExceeded, nil},
		proxy.Disconnect: {io.EOF, nil},
		proxy.Cut:        {io.EOF, proxy.ErrCut},
	} {
		inBubble(t, func(t *testing.T, s scene) {
			remove := s.AddHook(func(context.Context, proxy.Frame) proxy.Verdict { return verdict })
			suite.Must(t, s.client.Send(zkclient.Create("/n", 0)))
			s.wantReceive(t, want.receive)
			s.wantNode(t, "/n", wire.NoNode)
			remove()
			if _, err := s.through.TryHandshake(t, s.client.Resume()); !errors.Is(err, want.redial) {
				t.Errorf("verdict %d: dialling again gave %v, want %v", verdict, err, want.redial)
			}
		})
	}
}

func TestFramesAreDescribedHoweverTheyAreSplit(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		s.client.Must(t, wire.NoNode, zkclient.Watch("/big"))
		r := s.Record()
		big := zkclient.Create("/big", 0)
		big.Data = make([]byte, 500_000)
		s.client.Must(t, wire.OK, wire.Request{Op: wire.OpMulti, Ops: []wire.Request{big}})
		s.client.Must(t, wire.OK, wire.Request{Op: wire.OpPing})
		r.Stop()
		s.client.Must(t, wire.OK, zkclient.Exists("/"))

		for name, tc := range map[string]struct {
			frames []proxy.Frame
			op     wire.Op
		}{
			"requests":     {r.Requests(), wire.OpMulti},
			"replies":      {r.Frames(proxy.Frame.IsReply), wire.OpMulti},
			"watch events": {r.Frames(proxy.Frame.IsWatchEvent), 0},
		} {
			if len(tc.frames) != 1 || tc.frames[0].Op != tc.op || tc.frames[0].Path != "/big" {
				t.Errorf("%d %s, want one with opcode %d on /big", len(tc.frames), name, tc.op)
			}
		}
	})
}

func TestDelayKeepsPipelining(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		s.SetDelay(10 * time.Millisecond)
		r, start := s.Record(), time.Now()
		for range 3 {
			suite.Must(t, s.client.Send(zkclient.Exists("/")))
			time.Sleep(time.Millisecond)
		}
		for range 3 {
			s.wantReceive(t, nil)
		}
		s.client.Must(t, wire.OK, zkclient.Exists("/"))
		if took, trips := time.Since(start), r.RoundTrips(); took != 22*time.Millisecond || trips != 2 {
			t.Errorf("took %v and %d round trips, want 22ms and 2", took, trips)
		}
	})
}

func TestDelayHoldsBackOnlyItsDirection(t *testing.T) {
	for dir, meanwhile := range map[proxy.Direction]wire.Code{proxy.ToServer: wire.NoNode, proxy.ToClient: wire.OK} {
		inBubble(t, func(t *testing.T, s scene) {
			s.Delay(dir, time.Second)
			start := time.Now()
			suite.Must(t, s.client.Send(zkclient.Create("/n", 0)))
			s.wantNode(t, "/n", meanwhile)
			s.wantReceive(t, nil)
			if took := time.Since(start); took != time.Second {
				t.Errorf("direction %d: a round trip took %v, want 1s", dir, took)
			}
		})
	}
}

func TestFullSpeedDeliversWhatIsOnItsWay(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		s.Delay(proxy.ToServer, time.Hour)
		s.Throttle(proxy.ToClient, 1)
		start := time.Now()
		suite.Must(t, s.client.Send(zkclient.Exists("/")))
		time.Sleep(time.Second)
		s.FullSpeed()
		s.wantReceive(t, nil)
		if took := time.Since(start); took != time.Second {
			t.Errorf("the reply came after %v, want 1s", took)
		}
	})
}

func TestThrottleTricklesInsideOneFrame(t *testing.T) {
	for _, hooked := range []bool{false, true} {
		inBubble(t, func(t *testing.T, s scene) {
			if hooked {
				s.Record()
			}
			const rate = 10_000
			s.Throttle(proxy.ToClient, rate)
			big := zkclient.Create("/big", 0)
			big.Data = make([]byte, 10*rate)
			s.witness.Must(t, wire.OK, big)
			suite.Must(t, s.client.Send(wire.Request{Op: wire.OpGetData, Path: "/big"}))
			wantSecondsWorth := func() {
				t.Helper()
				start := time.Now()
				_, err := io.ReadFull(s.client, make([]byte, rate))
				if took := time.Since(start); err != nil || took < 990*time.Millisecond || took > time.Second {
					t.Fatalf("reading %d bytes took %v with error %v, want 1s", rate, took, err)
				}
			}
			wantSecondsWorth()
			wantSecondsWorth()
			s.Blackhole(proxy.ToClient)
			time.Sleep(5 * time.Second)
			s.Heal()
			wantSecondsWorth()
		})
	}
}

func TestThrottleQueuesFramesBehindEachOther(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		s.Throttle(proxy.ToServer, 100_000)
		start := time.Now()
		for range 10 {
			suite.Must(t, s.client.Send(wire.Request{Op: wire.OpSetData, Path: "/", Data: make([]byte, 50_000), Version: wire.AnyVersion}))
		}
		for range 10 {
			s.wantReceive(t, nil)
		}
		if took := time.Since(start).Truncate(10 * time.Millisecond); took != 5*time.Second {
			t.Errorf("took %v, want 5s", took)
		}
	})
}

func TestOtherProtocolsPassUnseen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := memnet.Pipe()
		p := proxy.New(func(context.Context, string, string) (net.Conn, error) { return near, nil })
		defer p.Close()
		p.AddHook(func(context.Context, proxy.Frame) proxy.Verdict { return proxy.Cut })
		client, err := p.Dial(t.Context(), "tcp", "")
		suite.Must(t, err)
		const page = "HTTP/1.1 400 Bad Request\r\n\r\n"
		_, err = io.WriteString(far, page)
		suite.Must(t, errors.Join(err, far.Close()))
		if got, err := io.ReadAll(client); string(got) != page || err != nil {
			t.Errorf("read %q, %v", got, err)
		}
	})
}

func TestExpireLeavesACutInPlace(t *testing.T) {
	inBubble(t, func(t *testing.T, s scene) {
		s.client.Must(t, wire.OK, zkclient.Create("/e", wire.FlagEphemeral))
		s.Cut()
		suite.Must(t, s.Expire(t.Context(), "server"))
		s.wantNode(t, "/e", wire.NoNode)
		if _, err := s.through.TryHandshake(t, s.client.Resume()); !errors.Is(err, proxy.ErrCut) {
			t.Errorf("got %v, want a refusal", err)
		}
	})
}

func TestExpireEndsARealSession(t *testing.T) {
	addr := suite.Cluster(t, zkreal.Config{}).Addr()
	p := proxy.New(nil)
	defer p.Close()
	through, witness := zkclient.Target{Addr: addr, Dial: p.Dial}, zkclient.Target{Addr: addr}.Open(t)
	for range 10 {
		client := through.Open(t)
		client.Must(t, wire.OK, zkclient.Create("/e", wire.FlagEphemeral))
		suite.Must(t, p.Expire(t.Context(), addr))
		witness.Must(t, wire.NoNode, zkclient.Exists("/e"))
		if again := through.Handshake(t, client.Resume()); again.Session != 0 {
			t.Fatalf("resumed %+v", again.Welcome)
		}
	}
}

// overSockets returns a client of an in-process server, behind a listening proxy.
func overSockets(t testing.TB, delay time.Duration) *zkclient.Raw {
	server, p := zkserver.New(zkserver.Config{}), proxy.New(nil)
	t.Cleanup(server.Close)
	t.Cleanup(p.Close)
	addr, err := server.Listen()
	suite.Must(t, err)
	addr, err = p.Listen(addr)
	suite.Must(t, err)
	p.SetDelay(delay)
	return zkclient.Target{Addr: addr}.Open(t)
}

// How far over the delay a trip runs depends on the machine: see the benchmark.
func TestDelayOverSocketsIsNeverShort(t *testing.T) {
	const delay = 2 * time.Millisecond
	client := overSockets(t, delay)
	var trips []time.Duration
	for range 50 {
		start := time.Now()
		client.Must(t, wire.OK, zkclient.Exists("/"))
		trips = append(trips, time.Since(start))
	}
	if fastest := slices.Min(trips); fastest < delay {
		t.Errorf("a round trip took %v", fastest)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for _, delay := range []time.Duration{0, time.Millisecond, 2 * time.Millisecond, 10 * time.Millisecond} {
		b.Run(delay.String(), func(b *testing.B) {
			client := overSockets(b, delay)
			for b.Loop() {
				client.Must(b, wire.OK, zkclient.Exists("/"))
			}
		})
	}
}
