package bench

import (
	"context"
	"fmt"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

func TestMain(m *testing.M) {
	work.ChildMain()
	suite.Main(m)
}

func BenchmarkAcquire(b *testing.B)      { measure(b, work.Acquire) }
func BenchmarkHandoff8(b *testing.B)     { measure(b, work.Handoff8) }
func BenchmarkHandoff64(b *testing.B)    { measure(b, work.Handoff64) }
func BenchmarkShared64(b *testing.B)     { measure(b, work.Shared64) }
func BenchmarkResign(b *testing.B)       { measure(b, work.Resign) }
func BenchmarkReconnect(b *testing.B)    { measure(b, work.Reconnect) }
func BenchmarkTransfer(b *testing.B)     { measure(b, work.Transfer) }
func BenchmarkWatch(b *testing.B)        { measure(b, work.Watch) }
func BenchmarkNewKey(b *testing.B)       { measure(b, work.NewKey) }
func BenchmarkDeepKey(b *testing.B)      { measure(b, work.DeepKey) }
func BenchmarkChurn(b *testing.B)        { measure(b, work.Churn) }
func BenchmarkSemaphore(b *testing.B)    { measure(b, work.Semaphore) }
func BenchmarkMutexes32(b *testing.B)    { measure(b, work.Mutexes32) }
func BenchmarkSemaphore32(b *testing.B)  { measure(b, work.Semaphore32) }
func BenchmarkSemaphore200(b *testing.B) { measure(b, work.Semaphore200) }
func BenchmarkMultiLock(b *testing.B)    { measure(b, work.MultiLock) }
func BenchmarkQueued2000(b *testing.B)   { measure(b, work.Queued2000) }
func BenchmarkWriters2000(b *testing.B)  { measure(b, work.Writers2000) }
func BenchmarkDrain1000(b *testing.B)    { measure(b, work.Drain1000) }
func BenchmarkDrain10000(b *testing.B)   { measure(b, work.Drain10000) }
func BenchmarkCrashElect(b *testing.B)   { measure(b, work.CrashElect) }
func BenchmarkCrashLock(b *testing.B)    { measure(b, work.CrashLock) }
func BenchmarkRestart(b *testing.B)      { measure(b, work.Restart) }
func BenchmarkGroup100(b *testing.B)     { measure(b, work.Group100) }
func BenchmarkGroup1000(b *testing.B)    { measure(b, work.Group1000) }
func BenchmarkWaiters100(b *testing.B)   { measure(b, work.Waiters100) }
func BenchmarkWaiters1000(b *testing.B)  { measure(b, work.Waiters1000) }
func BenchmarkWaiters10000(b *testing.B) { measure(b, work.Waiters10000) }
func BenchmarkHoldErr(b *testing.B)      { measure(b, work.HoldErr) }
func BenchmarkHeld(b *testing.B)         { measure(b, work.Held) }
func BenchmarkIdle(b *testing.B)         { measure(b, work.Idle) }
func BenchmarkShards(b *testing.B)       { measure(b, work.Shards) }
func BenchmarkElections(b *testing.B)    { measure(b, work.Elections) }
func BenchmarkMove(b *testing.B)         { measure(b, work.Move) }
func BenchmarkKill(b *testing.B)         { measure(b, work.Kill) }
func BenchmarkKillOldest(b *testing.B)   { measure(b, work.KillOldest) }
func BenchmarkSettle1000(b *testing.B)   { measure(b, work.Settle1000) }
func BenchmarkSettle10000(b *testing.B)  { measure(b, work.Settle10000) }
func BenchmarkJoin1000(b *testing.B)     { measure(b, work.Join1000) }
func BenchmarkJoin10000(b *testing.B)    { measure(b, work.Join10000) }

// measure runs a row on a warm server of its own. An iteration is a whole trial,
// since a contest needs time to fill and to drain, but the figures are those of
// one operation in its timed part.
func measure(b *testing.B, row work.Row) {
	zkreal.Require(b)
	stage, err := work.Start(b.Context(), 1)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(stage.Close)
	pprof.Do(b.Context(), pprof.Labels("phase", "warmup"), func(ctx context.Context) { err = stage.WarmUp(ctx, 4*time.Second) })
	if err != nil {
		b.Fatal(err)
	}
	for _, delay := range work.Delays {
		for _, client := range row.Clients {
			if !client.InProcess() {
				continue
			}
			b.Run(fmt.Sprintf("rtt=%dms/client=%s", delay.Milliseconds(), client), func(b *testing.B) {
				var total work.Sample
				for b.Loop() {
					s, err := stage.Run(b.Context(), work.Trial{Row: row, Client: client, Delay: delay, Length: 500 * time.Millisecond})
					if err != nil {
						b.Fatal(err)
					}
					total.Add(s)
				}
				report(b, row, total)
			})
		}
	}
}

func report(b *testing.B, row work.Row, s work.Sample) {
	ops, spent := float64(s.Ops), s.Elapsed
	if row.Figure == work.Latency {
		spent = 0 // the time between operations is not theirs
		for _, latency := range s.Latencies {
			spent += latency
		}
	}
	b.ReportAllocs()
	b.ReportMetric(float64(spent)/ops, "ns/op")
	b.ReportMetric(float64(s.Percentile(50)), "p50-ns/op")
	b.ReportMetric(float64(s.Percentile(99)), "p99-ns/op")
	b.ReportMetric(float64(s.Bytes)/ops, "B/op")
	b.ReportMetric(float64(s.Allocs)/ops, "allocs/op")
	if row.Figure == work.Rate {
		b.ReportMetric(s.Value(work.Rate), "grants/s")
	}
	if row.Figure == work.Traffic {
		b.ReportMetric(s.Value(work.Traffic), "reply-B/op")
	}
	for unit, n := range s.Counts {
		b.ReportMetric(n, unit)
	}
}
