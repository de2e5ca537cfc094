package interop

import (
	"strings"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// describe writes members as Java writes a sorted map.
func describe(members []tenure.Member) string {
	var entries []string
	for _, m := range members {
		entries = append(entries, m.ID+"="+string(m.Data))
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

// membersMeet tests a group that has a member of ours and one of a peer's.
func membersMeet(t *testing.T, other *peer) {
	stage(t, "our members and those of "+other.name+" see each other", func(t *testing.T, sc *scene) {
		ask := func(words ...string) string {
			t.Helper()
			answer, err := other.call(sc.ctx, words...)
			suite.Must(t, err)
			return answer
		}
		events, err := sc.session().Group(sc.Path).Observe(sc.ctx)
		suite.Must(t, err)
		group := sc.session().Group(sc.Path, tenure.WithID("go№1"))
		allSee := func(want string) {
			t.Helper()
			suite.Eventually(t, "our observer to see "+want, func() bool { return describe(suite.Receive(t, want, events).Members()) == want })
			suite.Eventually(t, other.name+" to see "+want, func() bool { return ask("members", "peer№1") == want })
			if members, err := group.Members(sc.ctx); err != nil || describe(members) != want {
				t.Fatalf("Members gave %s, %v; want %s", describe(members), err, want)
			}
		}

		ask("join", "peer№1", sc.Path, "a")
		ours, err := group.Join(sc.ctx, []byte("b"))
		suite.Must(t, err)
		allSee("{go№1=b, peer№1=a}")
		ask("update", "peer№1", "c")
		allSee("{go№1=b, peer№1=c}")
		suite.Must(t, ours.Update(sc.ctx, []byte("d")))
		allSee("{go№1=d, peer№1=c}")
		suite.Must(t, ours.Close())
		allSee("{peer№1=c}")

		// A member of ours with the ID of the peer's waits for that one to leave.
		ask("join", "shared", sc.Path, "theirs")
		allSee("{peer№1=c, shared=theirs}")
		_, err = sc.session().Group(sc.Path, tenure.WithID("shared")).Join(sc.ctx, []byte("ours"))
		suite.Must(t, err)
		ask("update", "peer№1", "e")
		allSee("{peer№1=e, shared=theirs}")
		ask("leave", "shared")
		allSee("{peer№1=e, shared=ours}")
		ask("leave", "peer№1")
	})
}

func sharedGroup(t *testing.T, curator *peer) {
	membersMeet(t, curator)
	stage(t, "our member outlasts a GroupMember that takes its ID", func(t *testing.T, sc *scene) {
		const id = "taken"
		group := sc.session().Group(sc.Path, tenure.WithID(id))
		_, err := group.Join(sc.ctx, []byte("ours"))
		suite.Must(t, err)
		_, first := sc.Admin.Get(sc.Path + "/" + id)

		_, err = curator.call(sc.ctx, "join", id, sc.Path, "theirs")
		suite.Must(t, err)
		suite.Eventually(t, "Curator's write, and ours over it", func() bool {
			data, stat := sc.Admin.Get(sc.Path + "/" + id)
			return stat.Version >= 2 && data == "ours"
		})
		_, err = curator.call(sc.ctx, "leave", id)
		suite.Must(t, err)
		suite.Eventually(t, "our member to come back", func() bool {
			members, err := group.Members(sc.ctx)
			suite.Must(t, err)
			return describe(members) == "{taken=ours}"
		})
		if _, second := sc.Admin.Get(sc.Path + "/" + id); second.Czxid == first.Czxid {
			t.Error("Curator did not delete our node")
		}
	})
}
