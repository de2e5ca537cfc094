package chaos

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

const groupPath = "/group"

var watchedNode = counterNode(electionPath)

// A member is one client in the group. Its data is a number that only rises.
type member struct {
	dice
	*run
	id    string
	group *tenure.Group

	membership *tenure.Membership // nil while it is out of the group
	value      int                // the latest that it has given to Join or Update
}

// publish updates the member's data, and at times leaves and joins again, until working
// ends. It returns with the member in the group, for as long as scope lasts.
func (m *member) publish(scope, working context.Context) {
	for ; working.Err() == nil; sleep(working, m.upTo(400*time.Millisecond)) {
		if m.lull.Load() {
			continue
		}
		m.value++
		data := []byte(strconv.Itoa(m.value))
		var err error
		if m.membership == nil || m.chance(10) {
			m.leave()
			m.membership, err = m.group.Join(scope, data)
			m.rec.did(memberJoins)
		} else {
			err = m.membership.Update(scope, data)
			m.rec.did(memberUpdates)
		}
		if err != nil {
			m.rec.stray("member %s: %v", m.id, err)
		}
	}
}

func (m *member) leave() {
	if m.membership != nil {
		_ = m.membership.Close() // it always returns nil
		m.membership = nil
	}
}

// A follower reads one stream for the whole run, so no fresh start can cure it.
type follower struct {
	name string
	path string // the group or the watched node

	mu   sync.Mutex
	view map[string]string // the data in the last event, by the node's path
}

// follow has every client observe the group and watch a counter, until stop is called.
func (r *run) follow(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var reading sync.WaitGroup
	for i, s := range r.sessions {
		members, err := s.Group(groupPath).Observe(ctx)
		suite.Must(t, err)
		values, err := s.Watch(ctx, watchedNode)
		suite.Must(t, err)
		for path, events := range map[string]<-chan tenure.Event{groupPath: members, watchedNode: values} {
			f := &follower{name: fmt.Sprintf("client %d's view", i), path: path}
			r.followers = append(r.followers, f)
			reading.Go(func() {
				for ev := range events {
					f.record(r.rec, ev)
				}
			})
		}
	}
	return func() {
		cancel()
		reading.Wait()
	}
}

func (f *follower) record(rec *recorder, ev tenure.Event) {
	view := map[string]string{}
	switch {
	case ev.Kind == tenure.MembersChanged:
		rec.did(groupEvents)
		for _, m := range ev.Members() {
			view[groupPath+"/"+m.ID] = string(m.Data)
		}
	case ev.Kind == tenure.DataChanged && ev.Value != nil:
		rec.did(watchEvents)
		view[watchedNode] = string(ev.Value.Data)
	default:
		rec.stray("%s of %s: %+v", f.name, f.path, ev)
	}
	for node, data := range view {
		value, err := strconv.Atoi(data)
		if err != nil {
			rec.stray("%s of %s: %v", f.name, node, err)
		}
		rec.saw(f.name+" of "+node, value)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.view = view
}

// outOfDate lists the members whose nodes lack their latest data, and the followers whose
// last event is not the truth. Nobody may be publishing when it is called.
func (r *run) outOfDate() (stale []string) {
	counter, _ := r.Admin.Get(watchedNode)
	truth := map[string]map[string]string{watchedNode: {watchedNode: counter}, groupPath: {}}
	for _, m := range r.members {
		if m.membership == nil {
			continue
		}
		node, want := groupPath+"/"+m.id, strconv.Itoa(m.value)
		truth[groupPath][node] = want
		if data, _, err := r.Admin.Conn().Get(node); string(data) != want {
			stale = append(stale, fmt.Sprintf("%s has %q (error: %v), want %s", node, data, err, want))
		}
	}
	for _, f := range r.followers {
		f.mu.Lock()
		if !maps.Equal(f.view, truth[f.path]) {
			stale = append(stale, fmt.Sprintf("%s is %v, want %v", f.name, f.view, truth[f.path]))
		}
		f.mu.Unlock()
	}
	return stale
}
