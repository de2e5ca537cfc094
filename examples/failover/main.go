// Failover keeps one database of a cluster primary. Run a member beside each database:
//
//	go run ./examples/failover -db db1:5432 -preferred member one
//	go run ./examples/failover -db db2:5432 member two
//
// Every member publishes its database's health. The healthy ones elect a leader, whose
// database is the primary. The leader publishes a configuration, and the others follow it.
// Where a real manager would reconfigure its database, this one logs.
//
// An operator uses the same program:
//
//	go run ./examples/failover switchover two   # make two the leader
//	go run ./examples/failover maintain one     # keep one from leading, even across restarts
//	go run ./examples/failover resume one       # end that maintenance
//
// The preferred member takes the lead once it has been next in line for the -failback time.
// An operator who switches over from it overrules that. It is then still first to succeed
// the new leader, but unseats nobody until it restarts, recovers or ends a maintenance.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tenure-go/tenure"
)

const (
	electionPath = "/failover/leader"
	groupPath    = "/failover/members"
	ordersPath   = "/failover/maintenance"
	configPath   = "/failover/config"
)

// maintenancePath names a node that has data while the member is in maintenance.
func maintenancePath(name string) string { return ordersPath + "/" + tenure.EscapeKey(name) }

// patience bounds the wait for a connection, and an operator's whole command.
const patience = 30 * time.Second

func main() {
	m := member{log: slog.New(slog.NewTextHandler(os.Stdout, nil))}
	servers := flag.String("servers", "localhost:2181", "ZooKeeper's connect string")
	flag.StringVar(&m.db, "db", "localhost:5432", "the address of this member's database")
	flag.DurationVar(&m.every, "every", time.Second, "the time between checks of the database")
	flag.BoolVar(&m.preferred, "preferred", false, "lead whenever possible; give this to one member")
	flag.DurationVar(&m.failback, "failback", time.Minute, "how long the preferred member waits before it takes the lead")
	flag.Parse()
	if err := run(*servers, flag.Args(), &m); err != nil {
		fmt.Fprintln(os.Stderr, "failover:", err)
		os.Exit(1)
	}
}

var errUsage = errors.New("usage: failover [flags] member|switchover|maintain|resume NAME")

func run(servers string, args []string, m *member) error {
	if len(args) != 2 {
		return errUsage
	}
	if m.every <= 0 {
		return fmt.Errorf("-every is %v; it must be positive", m.every)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, err := tenure.Connect(brief, servers)
	if err != nil {
		return err
	}
	defer s.Close()

	switch verb, name := args[0], args[1]; verb {
	case "member":
		m.session, m.name, m.log = s, name, m.log.With("member", name)
		err := m.run(ctx)
		if ctx.Err() == nil {
			return err
		}
		return nil
	case "switchover":
		return s.Election(electionPath).Transfer(brief, name)
	case "maintain":
		return s.Txn(brief, tenure.OpPut(maintenancePath(name), []byte(maintenance)))
	case "resume":
		return s.Txn(brief, tenure.OpPut(maintenancePath(name), nil))
	}
	return errUsage
}
