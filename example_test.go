//nolint:errcheck // Release only says whether exclusion lasted, which these have no use for.
package tenure_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure"
)

// Five candidates take turns. Each leads briefly, resigns by returning nil, and
// goes to the back of the line.
func ExampleElection_Run() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	var terms atomic.Int32
	var wg sync.WaitGroup
	for i, name := range []string{"a", "b", "c", "d", "e"} {
		election := zk.connect().Election("/leader", tenure.WithID(name))
		wg.Go(func() {
			err := election.Run(ctx, func(ctx context.Context) error {
				awaitCandidates(ctx, election, 5)
				fmt.Println(name, "leads")
				if terms.Add(1) == 7 {
					stop()
				}
				return nil
			})
			if !errors.Is(err, context.Canceled) {
				log.Fatal(err)
			}
		})
		awaitCandidates(ctx, election, i+1)
	}
	wg.Wait()
	// Output:
	// a leads
	// b leads
	// c leads
	// d leads
	// e leads
	// a leads
	// b leads
}

// A claim's events fit in a select loop beside the program's other channels.
func ExampleElection_Join() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	claim, err := zk.connect().Election("/leader").Join(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer claim.Close()
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()

	var term *tenure.Hold
	for reports := 0; ; {
		select {
		case ev, open := <-claim.Events():
			switch {
			case !open && ctx.Err() == nil:
				log.Fatal(claim.Err())
			case ev.Kind == tenure.Granted:
				fmt.Println("elected")
				term = ev.Hold
			case ev.Kind == tenure.Ended:
				ev.Hold.Release() // our work has stopped, so a successor may start
			}
		case <-ticker.C:
			if term != nil && term.Err() == nil {
				fmt.Println("sending a report")
				reports++
				if reports == 2 {
					stop()
				}
			}
		case <-ctx.Done():
			if term != nil {
				term.Release()
			}
			fmt.Println("stopped")
			return
		}
	}
	// Output:
	// elected
	// sending a report
	// sending a report
	// stopped
}

// The session is killed inside a critical section. The work learns of it through
// its context, and the caller through ErrInterrupted.
func ExampleLock_Do() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx := context.Background()
	s := zk.connect()
	events := s.Subscribe(ctx)
	<-events // Connected

	err := s.Mutex("/migration").Do(ctx, func(ctx context.Context) error {
		fmt.Println("migrating")
		zk.Expire(s)
		select {
		case <-time.After(time.Hour):
			fmt.Println("committing")
			return nil
		case <-ctx.Done():
			fmt.Println("rolling back:", context.Cause(ctx))
			return ctx.Err()
		}
	})
	fmt.Println("interrupted:", errors.Is(err, tenure.ErrInterrupted))
	for range 3 {
		fmt.Println((<-events).Kind)
	}
	// Output:
	// migrating
	// rolling back: tenure: session suspended
	// interrupted: true
	// Suspended
	// Lost
	// Reconnected
}

// A hot standby tries the lock for two seconds on a schedule, keeps it while its
// job is healthy, and releases it when the job fails.
func ExampleWithMaxWait() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx := context.Background()
	primary, err := zk.connect().Mutex("/job").Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}

	standby := zk.connect().Mutex("/job", tenure.WithMaxWait(2*time.Second))
	for range time.Tick(100 * time.Millisecond) {
		err := standby.Do(ctx, func(context.Context) error {
			fmt.Println("standby: running the job")
			return errors.New("disk full")
		})
		if !errors.Is(err, tenure.ErrLocked) {
			fmt.Println("standby: released after:", err)
			break
		}
		fmt.Println("standby: the primary is alive")
		primary.Release() // the primary's job fails
	}
	// Output:
	// standby: the primary is alive
	// standby: running the job
	// standby: released after: disk full
}

// A process that was paused can go on writing after its successor has started.
// A store that remembers the highest token refuses it.
func ExampleHold_Token() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx := context.Background()

	var highest int64
	write := func(token int64, value string) {
		if token < highest {
			fmt.Println("rejected:", value)
			return
		}
		highest = token
		fmt.Println("stored:", value)
	}

	paused := zk.connect()
	old, err := paused.Mutex("/ledger").Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer old.Release()
	write(old.Token(), "the first holder's entry")

	zk.Expire(paused)
	next, err := zk.connect().Mutex("/ledger").Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer next.Release()
	write(next.Token(), "its successor's entry")
	write(old.Token(), "the first holder's late entry")
	// Output:
	// stored: the first holder's entry
	// stored: its successor's entry
	// rejected: the first holder's late entry
}
