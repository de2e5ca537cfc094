package tenure_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tenure-go/tenure"
)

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
