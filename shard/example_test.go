package shard_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/tenure-go/tenure/shard"
	"github.com/tenure-go/tenure/zktest"
)

// A lone member owns every shard. Others that run the same code would each take a share.
func ExampleSet_Run() {
	var t exampleT
	defer t.stop()
	s := zktest.NewServer(&t).Connect(&t) // stands for tenure.Connect
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	const count = 3
	serving := make(chan int)
	go func() {
		for range count {
			fmt.Println("serving shard", <-serving)
		}
		stop()
	}()

	err := shard.New(s, "/mailer", count).Run(ctx, func(ctx context.Context, n int) error {
		serving <- n
		<-ctx.Done() // this process owns shard n until then
		return nil
	})
	fmt.Println(err)
	// Unordered output:
	// serving shard 0
	// serving shard 1
	// serving shard 2
	// context canceled
}

// A router keeps a table of who owns each shard, without being a member.
func ExampleSet_Observe() {
	var t exampleT
	defer t.stop()
	zk := zktest.NewServer(&t)
	ctx := context.Background()

	for _, addr := range []string{"mail1:25", "mail2:25"} {
		// A real member also reads its Events, and serves the shards that it is granted.
		member, err := shard.New(zk.Connect(&t), "/mailer", 4, shard.WithID(addr), shard.WithSettle(0)).Join(ctx)
		if err != nil {
			log.Fatal(err)
		}
		defer member.Close()
	}

	changes, err := shard.New(zk.Connect(&t), "/mailer", 4).Observe(ctx)
	if err != nil {
		log.Fatal(err)
	}
	routes := make([]string, 4)
	for ev := range changes {
		if ev.Err != nil {
			log.Fatal(ev.Err)
		}
		routes[ev.Shard] = ev.Leader.ID // empty while the shard has no owner

		// A real router goes on. This one stops once the shares are even.
		if all := slices.Sorted(slices.Values(routes)); all[0] != "" && all[1] != all[2] {
			fmt.Println(all)
			break
		}
	}
	// Output: [mail1:25 mail1:25 mail2:25 mail2:25]
}

// exampleT stands for the *testing.T that a test would give to zktest.
type exampleT struct{ cleanups []func() }

func (t *exampleT) Helper()                           {}
func (t *exampleT) Cleanup(f func())                  { t.cleanups = append(t.cleanups, f) }
func (t *exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Skipf(format string, args ...any)  { t.Fatalf(format, args...) }

func (t *exampleT) stop() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
