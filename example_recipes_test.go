//nolint:errcheck // Release only says whether exclusion lasted, which these have no use for.
package tenure_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/tenure-go/tenure"
)

// A writer downgrades by taking the reader with its own hold's context.
func ExampleRWMutex() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx := context.Background()
	ours, theirs := zk.connect().RWMutex("/index"), zk.connect().RWMutex("/index")

	write, err := ours.Writer().Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}
	read, err := ours.Reader().Acquire(write.Context())
	if err != nil {
		log.Fatal(err)
	}
	defer read.Release()
	write.Release()

	_, err = theirs.Writer().TryAcquire(ctx)
	fmt.Println("another writer:", err)
	err = theirs.Reader().Do(ctx, func(context.Context) error {
		fmt.Println("another reader: reading")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// another writer: tenure: locked: "/index" is held
	// another reader: reading
}

func ExampleSession_Semaphore() {
	zk := startZooKeeper()
	defer zk.stop()
	licences := zk.connect().Semaphore("/licences", 2)

	for worker := range 3 {
		permit, err := licences.TryAcquire(context.Background())
		if err != nil {
			fmt.Println(worker, err)
			continue
		}
		defer permit.Release()
		fmt.Println(worker, "has a licence")
	}
	// Output:
	// 0 has a licence
	// 1 has a licence
	// 2 tenure: locked: "/licences" is held
}

// The order of the arguments doesn't matter, so opposite transfers can't deadlock.
func ExampleMultiLock() {
	zk := startZooKeeper()
	defer zk.stop()
	s := zk.connect()

	from, to := s.Mutex("/accounts/savings"), s.Mutex("/accounts/current")
	err := tenure.MultiLock(from, to).Do(context.Background(), func(ctx context.Context) error {
		hold, _ := tenure.HoldFrom(ctx)
		fmt.Println("transferring under", len(hold.Parts()), "locks")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: transferring under 2 locks
}

// An operator asks a holder to let go, and evicts it when it doesn't.
func ExampleSession_Revoke() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx := context.Background()
	hold, err := zk.connect().Mutex("/backup").Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer hold.Release()

	operator := zk.connect()
	line, err := operator.Mutex("/backup").Participants(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := operator.Revoke(ctx, line[0].Node); err != nil {
		log.Fatal(err)
	}
	<-hold.Revoked()
	fmt.Println("asked to let go; still held:", hold.Err() == nil)

	if err := operator.Evict(ctx, line[0].Node); err != nil {
		log.Fatal(err)
	}
	<-hold.Context().Done()
	fmt.Println(hold.Err())
	// Output:
	// asked to let go; still held: true
	// tenure: node deleted by someone else
}

// A client follows the leader without standing. LatchLayout lets the candidates
// share the path with Curator's LeaderLatch.
func ExampleElection_Observe() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	changes, err := zk.connect().Election("/primary", tenure.LatchLayout()).Observe(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("leader: %q\n", (<-changes).Leader.ID)

	claim, err := zk.connect().Election("/primary", tenure.LatchLayout(), tenure.WithID("db1:5432")).Join(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("leader: %q\n", (<-changes).Leader.ID)

	claim.Close()
	fmt.Printf("leader: %q\n", (<-changes).Leader.ID)
	// Output:
	// leader: ""
	// leader: "db1:5432"
	// leader: ""
}

// State that is kept in ZooKeeper needs no token: the server itself checks that
// the writer still holds.
func ExampleHold_Txn() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx := context.Background()
	s := zk.connect()
	hold, err := s.Mutex("/importer").Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}

	if err := hold.Txn(ctx, tenure.OpCreate("/offset", []byte("42"))); err != nil {
		log.Fatal(err)
	}
	hold.Release()
	err = hold.Txn(ctx, tenure.OpSet("/offset", []byte("43"), -1))
	fmt.Println("too late:", errors.Is(err, tenure.ErrReleased))

	offset, _, err := s.Get(ctx, "/offset")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("offset: %s\n", offset)
	// Output:
	// too late: true
	// offset: 42
}

// The replicas' clocks differ, so each finds the lock free. They agree on when the job was
// due, so only the first runs it.
func ExampleOnce_Do() {
	zk := startZooKeeper()
	defer zk.stop()
	due := time.Date(2026, time.March, 1, 3, 0, 0, 0, time.UTC)

	for _, replica := range []string{"a", "b", "c"} {
		ran, err := zk.connect().Once("/jobs/report").Do(context.Background(), due, func(context.Context) error {
			fmt.Println("sending the report")
			return nil
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(replica, "ran it:", ran)
	}
	// Output:
	// sending the report
	// a ran it: true
	// b ran it: false
	// c ran it: false
}

// An operator hands leadership to a candidate by name, though another has a higher priority.
func ExampleElection_Transfer() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx := context.Background()
	join := func(id string, priority int) *tenure.Claim {
		e := zk.connect().Election("/primary", tenure.WithID(id), tenure.WithPriority(priority), tenure.YieldOnRevoke())
		claim, err := e.Join(ctx)
		if err != nil {
			log.Fatal(err)
		}
		<-claim.Events() // Queued
		return claim
	}
	db1, _, db3 := join("db1", 10), join("db2", 5), join("db3", 0)
	term, err := db1.Await(ctx)
	if err != nil {
		log.Fatal(err)
	}

	if err := zk.connect().Election("/primary").Transfer(ctx, "db3"); err != nil {
		log.Fatal(err)
	}
	<-term.Context().Done()
	fmt.Println("db1 stops:", term.Err())
	if err := term.Release(); err != nil { // db3 waits for this
		log.Fatal(err)
	}

	if _, err := db3.Await(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("db3 leads")
	// Output:
	// db1 stops: tenure: asked to let go
	// db3 leads
}

// A process follows a setting that another publishes.
func ExampleSession_Watch() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	changes, err := zk.connect().Watch(ctx, "/config/primary")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("published:", (<-changes).Value != nil)

	publisher := zk.connect()
	for _, address := range []string{"db1:5432", "db2:5432"} {
		if err := publisher.Txn(ctx, tenure.OpPut("/config/primary", []byte(address))); err != nil {
			log.Fatal(err)
		}
		value := (<-changes).Value
		fmt.Printf("version %d: %s\n", value.Version, value.Data)
	}
	// Output:
	// published: false
	// version 0: db1:5432
	// version 1: db2:5432
}

// A member publishes its health, and another process follows the group.
func ExampleGroup() {
	zk := startZooKeeper()
	defer zk.stop()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	member, err := zk.connect().Group("/replicas", tenure.WithID("db1")).Join(ctx, []byte("catching up"))
	if err != nil {
		log.Fatal(err)
	}
	changes, err := zk.connect().Group("/replicas").Observe(ctx)
	if err != nil {
		log.Fatal(err)
	}
	printNextChange := func() {
		for _, m := range (<-changes).Members() {
			fmt.Printf("%s is %s\n", m.ID, m.Data)
		}
	}
	printNextChange()

	if err := member.Update(ctx, []byte("ready")); err != nil {
		log.Fatal(err)
	}
	printNextChange()

	member.Close()
	fmt.Println("members left:", len((<-changes).Members()))
	// Output:
	// db1 is catching up
	// db1 is ready
	// members left: 0
}
