package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

// takes checks how many round trips pass on the virtual clock during do. Unlike costs, it
// follows a chain of messages across sessions.
func (w world) takes(trips int, do func()) {
	w.t.Helper()
	start := time.Now()
	do()
	if got := time.Since(start); got != time.Duration(trips)*roundTrip {
		w.t.Errorf("it took %v, want %d round trips of %v", got, trips, roundTrip)
	}
}

// follow opens a stream, and reads its first event.
func (w world) follow(events <-chan tenure.Event, err error) <-chan tenure.Event {
	w.t.Helper()
	suite.Must(w.t, err)
	suite.Receive(w.t, "the present state", events)
	return events
}

func (w world) member(s *tenure.Session, path string, id int) *tenure.Membership {
	w.t.Helper()
	m, err := s.Group(path, tenure.WithID(fmt.Sprint(id))).Join(w.t.Context(), nil)
	suite.Must(w.t, err)
	return m
}

func TestTransferPastThreeWaitersIsFiveRoundTrips(t *testing.T) {
	virtually(t, func(w world) {
		ctx, path := w.t.Context(), w.warm("")
		grants := make(chan string, 100)
		for _, id := range []string{"leader", "a", "b", "c", "target"} {
			election := w.session().Election(path, tenure.WithID(id), tenure.YieldOnRevoke())
			go election.Run(ctx, func(term context.Context) error { //nolint:errcheck // it ends with the test
				grants <- id
				<-term.Done()
				return nil
			})
			time.Sleep(time.Second)
		}
		suite.Receive(w.t, "the first grant", grants)
		announced, operator := w.follow(w.session().Election(path).Observe(ctx)), w.session()

		// The operator lists, reads the five IDs and writes. Then the leader reads the
		// revocation, and deletes its node. Every read of a node counts as a "watch" here.
		w.costs(operator, func() {
			w.takes(5, func() {
				suite.Must(w.t, operator.Election(path).Transfer(ctx, "target"))
				if id := suite.Receive(w.t, "a grant", grants); id != "target" {
					w.t.Errorf("%s was granted, want the target", id)
				}
			})
		}, 3, "sync", "list", "watch", "watch", "watch", "watch", "watch", "multi")

		if ev := suite.Receive(w.t, "the new leader", announced); ev.Leader.ID != "target" {
			w.t.Errorf("the observer was told of %+v, want the target", ev.Leader)
		}
		select {
		case id := <-grants:
			w.t.Errorf("%s was granted after the target", id)
		case ev := <-announced:
			w.t.Errorf("the observer was told of %+v after the target", ev.Leader)
		case <-time.After(time.Minute):
		}
	})
}

func TestHolderThatYieldsSlowlyStillWritesItsIDBack(t *testing.T) {
	virtually(t, func(w world) {
		s := w.session()
		hold := w.acquire(s.Mutex(w.warm(""), tenure.WithID("slow"), tenure.YieldOnRevoke()))
		suite.Must(w.t, w.session().Revoke(w.t.Context(), hold.Node()))
		suite.Eventually(w.t, "the ID to come back", func() bool {
			id, _ := w.Admin.Get(hold.Node())
			return id == "slow"
		})
	})
}

func TestASessionsFirstWriteToANodeReadsItFirst(t *testing.T) {
	virtually(t, func(w world) {
		path, writer := w.Path, w.session()
		w.Admin.Create(path, "old")
		w.costs(writer, func() { suite.Must(w.t, writer.Txn(w.t.Context(), tenure.OpPut(path, []byte("new")))) }, 2, "sync", "exists", "multi")
	})
}

func TestWriteReachesAWatcherInTwoRoundTrips(t *testing.T) {
	virtually(t, func(w world) {
		ctx, path, writer, watcher := w.t.Context(), w.warm(""), w.session(), w.session()
		suite.Must(w.t, writer.Txn(ctx, tenure.OpPut(path, []byte("old"))))
		events := w.follow(watcher.Watch(ctx, path))
		w.costs(watcher, func() {
			w.costs(writer, func() {
				w.takes(2, func() {
					suite.Must(w.t, writer.Txn(ctx, tenure.OpPut(path, []byte("new"))))
					if ev := suite.Receive(w.t, "the change", events); ev.Value == nil || string(ev.Value.Data) != "new" {
						w.t.Errorf("got %+v, want the new value", ev)
					}
				})
			}, 1, "multi")
		}, 1, "watch")
	})
}

func TestMembersUpdateCostsEachObserverOneReadAtAnySize(t *testing.T) {
	for _, size := range []int{100, 1000} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			virtually(t, func(w world) {
				ctx, path, s := w.t.Context(), w.warm(""), w.session()
				for id := 1; id < size; id++ {
					w.member(s, path, id)
				}
				member, a, b := w.member(s, path, 0), w.session(), w.session()
				streams := []<-chan tenure.Event{w.follow(a.Group(path).Observe(ctx)), w.follow(b.Group(path).Observe(ctx))}
				update := func() {
					suite.Must(w.t, member.Update(ctx, []byte("new")))
					for _, events := range streams {
						if members := suite.Receive(w.t, "the change", events).Members(); len(members) != size || string(members[0].Data) != "new" {
							w.t.Errorf("got %d members, want %d with the first one changed", len(members), size)
						}
					}
				}
				w.costs(a, func() { w.costs(b, func() { w.takes(2, update) }, 1, "watch") }, 1, "watch")
			})
		})
	}
}

func TestPrioritiesWatchesAndGroupsAtRestSendOnlyPingsBeatsAndPolls(t *testing.T) {
	virtually(t, func(w world) {
		ctx, line, config, group := w.t.Context(), w.warm("/line"), w.warm("/config"), w.warm("/group")
		sessions := map[string]*tenure.Session{}
		connect := func(name string) *tenure.Session {
			sessions[name] = w.Connect(w.t)
			return sessions[name]
		}
		for i, priority := range []int{9, -5, 0, 3, 0, 7, -1} {
			s := connect(fmt.Sprintf("candidate %d, of priority %d,", i, priority))
			w.queue(s, s.Election(line, tenure.WithPriority(priority), tenure.Preempt(time.Second), tenure.YieldOnRevoke()))
		}
		w.member(connect("the member"), group, 0)
		w.follow(connect("the election's observer").Election(line).Observe(ctx))
		w.follow(connect("the watcher").Watch(ctx, config))
		w.follow(connect("the group's observer").Group(group).Observe(ctx))
		time.Sleep(5 * time.Second)

		sent := map[string]*proxy.Recorder{}
		for name, s := range sessions {
			sent[name] = w.Proxy(s).Record()
		}
		const span = 5 * time.Minute
		time.Sleep(span)
		for name, rec := range sent {
			requests := rec.Requests()
			if strings.HasPrefix(name, "candidate") {
				requests = slices.DeleteFunc(requests, proxy.Request(wire.OpExists))
			}
			if i := slices.IndexFunc(requests, func(f proxy.Frame) bool { return !isBeat(f) }); i >= 0 {
				w.t.Errorf("%s sent %+v", name, requests[i])
			}
			if most := 1 + int(span/(sessions[name].Timeout()/6)); len(requests) > most {
				w.t.Errorf("%s sent %d beats, want at most %d", name, len(requests), most)
			}
		}
	})
}

// isBeat reports whether f is a transaction that changes nothing.
func isBeat(f proxy.Frame) bool {
	return f.Op == wire.OpMulti && !slices.ContainsFunc(f.Steps, func(step wire.Request) bool { return step.Op != wire.OpCheck })
}
