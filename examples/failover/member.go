package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-go/tenure"
)

// health says whether a member may lead, and if not, why not.
type health string

const (
	up          health = "up"
	down        health = "down"
	maintenance health = "maintenance"
)

// status is what each member publishes in the group.
type status struct {
	DB     string
	Health health
}

// config is what the leader publishes.
type config struct {
	Primary  string
	Replicas []string // the other databases that are fit to serve reads
}

// member manages one database.
type member struct {
	session *tenure.Session
	log     *slog.Logger

	name, db        string
	preferred       bool
	every, failback time.Duration
}

// run returns when ctx ends or something fails.
func (m *member) run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return m.participate(ctx, g) })
	g.Go(func() error { return m.follow(ctx) })
	return g.Wait()
}

// participate keeps the member in the group, and in the election while its health is up.
func (m *member) participate(ctx context.Context, g *errgroup.Group) error {
	// A watch on a node that exists costs no request at rest, so the node is made first.
	err := m.session.Txn(ctx, tenure.OpPut(ordersPath, nil), tenure.OpCreate(maintenancePath(m.name), nil))
	if err != nil && !errors.Is(err, tenure.ErrNodeExists) {
		return err
	}
	orders, err := m.session.Watch(ctx, maintenancePath(m.name))
	if err != nil {
		return err
	}
	group := m.session.Group(groupPath, tenure.WithID(tenure.EscapeKey(m.name)))
	membership, err := group.Join(ctx, encode(status{m.db, down}))
	if err != nil {
		return err
	}
	last, withdraw := down, func() {}
	// The first event is the present state, so a member that starts in maintenance never stands.
	order, tick := <-orders, time.Tick(m.every)
	for order.Kind == tenure.DataChanged {
		now := maintenance
		if order.Value == nil || len(order.Value.Data) == 0 {
			now = m.probe(ctx)
		}
		if now != last {
			// In this order, a member is a candidate only while the group shows it as up.
			withdraw()
			if err := membership.Update(ctx, encode(status{m.db, now})); err != nil {
				return err
			}
			last = now
			if now == up {
				withdraw = start(ctx, g, m.stand)
			}
		}
		select {
		case order = <-orders:
		case <-tick:
		}
	}
	return cmp.Or(order.Err, ctx.Err())
}

// probe checks the database. A real manager would run a query, and look at the replication lag.
func (m *member) probe(ctx context.Context) health {
	dialer := net.Dialer{Timeout: 5 * time.Second}
	conn, err := dialer.DialContext(ctx, "tcp", m.db)
	if err != nil {
		return down
	}
	_ = conn.Close()
	return up
}

// stand is a candidate until ctx ends.
func (m *member) stand(ctx context.Context) error {
	opts := []tenure.ClaimOption{tenure.WithID(m.name), tenure.YieldOnRevoke()}
	if m.preferred {
		opts = append(opts, tenure.WithPriority(1))
		// Only an operator revokes the preferred member. Preempt would undo that
		// switchover, so the member then leaves, and stands again without it.
		preempting, overruled := context.WithCancel(ctx)
		defer overruled()
		err := m.session.Election(electionPath, append(opts, tenure.Preempt(m.failback))...).Run(preempting, func(term context.Context) error {
			err := m.lead(term)
			if errors.Is(context.Cause(term), tenure.ErrRevoked) {
				overruled()
			}
			return err
		})
		if preempting.Err() == nil {
			return err
		}
	}
	return m.session.Election(electionPath, opts...).Run(ctx, m.lead)
}

// lead is one term. It publishes a configuration each time that the group changes.
func (m *member) lead(ctx context.Context) error {
	term, _ := tenure.HoldFrom(ctx)
	m.log.Info("leading", "token", term.Token()) // A real manager promotes its database here,
	defer m.log.Info("stepping down")            // and makes it read-only here.

	changes, err := m.session.Group(groupPath).Observe(ctx)
	if err != nil {
		return err
	}
	for ev := range changes {
		if ev.Err != nil {
			return ev.Err
		}
		cfg := config{Primary: m.db}
		for _, peer := range ev.Members() {
			var st status
			if json.Unmarshal(peer.Data, &st) == nil && st.Health == up && st.DB != m.db {
				cfg.Replicas = append(cfg.Replicas, st.DB)
			}
		}
		// The server refuses this write if another member leads by now.
		if err := term.Txn(ctx, tenure.OpPut(configPath, encode(cfg))); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// follow applies each configuration that another member publishes.
func (m *member) follow(ctx context.Context) error {
	changes, err := m.session.Watch(ctx, configPath)
	if err != nil {
		return err
	}
	for ev := range changes {
		if ev.Err != nil {
			return ev.Err
		}
		if ev.Value == nil {
			continue // nobody has led yet
		}
		var cfg config
		if err := json.Unmarshal(ev.Value.Data, &cfg); err != nil {
			return err
		}
		if cfg.Primary != m.db {
			m.log.Info("following", "primary", cfg.Primary, "replicas", cfg.Replicas)
		}
	}
	return ctx.Err()
}

// start runs f in g. The function that it returns stops f and waits for it, without failing g.
func start(ctx context.Context, g *errgroup.Group, f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	g.Go(func() error {
		defer close(done)
		err := f(ctx)
		if ctx.Err() == nil {
			return err
		}
		return nil
	})
	return func() { cancel(); <-done }
}

func encode[T status | config](v T) []byte {
	data, _ := json.Marshal(v) // these types hold only strings, so it cannot fail
	return data
}
