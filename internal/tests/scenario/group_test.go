package scenario

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// awaitMembers reads a group's stream until it shows want, which is written "id=data id=data".
func awaitMembers(t *testing.T, events <-chan tenure.Event, want string) {
	t.Helper()
	readUntil(t, fmt.Sprintf("the members %q", want), events, func(ev tenure.Event) bool {
		var got []string
		for _, m := range ev.Members() {
			got = append(got, m.ID+"="+string(m.Data))
		}
		return ev.Kind == tenure.MembersChanged && strings.Join(got, " ") == want
	})
}

func joinGroup(t *testing.T, s *tenure.Session, path, id, data string) *tenure.Membership {
	t.Helper()
	m, err := s.Group(path, tenure.WithID(id)).Join(t.Context(), []byte(data))
	suite.Must(t, err)
	return m
}

func TestCutAtAnyRequestOfAMembershipLeavesTheRightNode(t *testing.T) {
	parallel(t)
	atEveryCut(t, func(w *witness, victim *tenure.Session, spared []*tenure.Session, arm func()) {
		t, node := w.t, w.path+"/a"
		events, err := spared[0].Group(w.path).Observe(t.Context())
		suite.Must(t, err)
		arm()
		m := joinGroup(t, victim, w.path, "a", "1")
		awaitMembers(t, events, "a=1")
		_, joined := w.env.Admin.Get(node)

		suite.Must(t, m.Update(patient(t), []byte("2")))
		if data, stat := w.env.Admin.Get(node); data != "2" || stat.Czxid != joined.Czxid || stat.Version != 1 {
			t.Errorf("after Update the node has %q and %+v; want the same node, written once", data, stat)
		}
		awaitMembers(t, events, "a=2")

		suite.Must(t, m.Close())
		suite.Must(t, m.Err())
		awaitMembers(t, events, "")
	})
}

func TestWatchAndGroupCatchUpAfterARestart(t *testing.T) {
	parallel(t)
	private := server{"real", func(t testing.TB) *suite.Env { return suite.Private(t, zkreal.Config{}) }}
	takeStage(t)
	onServers(t, []server{inProcess, private}, func(t *testing.T, env *suite.Env) {
		follower, author := connect(t, env, calm), connect(t, env, calm)
		config, group := env.Path+"/config", env.Path+"/group"
		put := func(data string) { suite.Must(t, author.Txn(patient(t), tenure.OpPut(config, []byte(data)))) }
		put("1")
		values, err := follower.Watch(t.Context(), config)
		suite.Must(t, err)
		wantValue := func(want string) {
			t.Helper()
			if ev := suite.Receive(t, "the value "+want, values); ev.Value == nil || string(ev.Value.Data) != want {
				t.Fatalf("got %v with %+v, want the value %s", ev.Kind, ev.Value, want)
			}
		}
		members, err := follower.Group(group).Observe(t.Context())
		suite.Must(t, err)
		staying, leaving := joinGroup(t, author, group, "a", "1"), joinGroup(t, author, group, "b", "1")
		wantValue("1")
		awaitMembers(t, members, "a=1 b=1")

		// The follower stays away until everything has changed, so no watch event can tell it.
		cut(t, env, follower, author)
		env.Stop()
		suite.Must(t, leaving.Close())
		joinGroup(t, author, group, "c", "1")
		env.Start()
		heal(t, env, author)
		put("2")
		suite.Must(t, staying.Update(patient(t), []byte("2")))
		heal(t, env, follower)
		wantValue("2")
		awaitMembers(t, members, "a=2 c=1")

		// Its watches are set again.
		put("3")
		suite.Must(t, staying.Update(patient(t), []byte("3")))
		wantValue("3")
		awaitMembers(t, members, "a=3 c=1")
		wantSameSession(t, follower, author)
	})
}
