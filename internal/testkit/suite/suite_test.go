package suite_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

func TestMain(m *testing.M) { suite.Main(m) }

func checkAdmin(t *testing.T, env *suite.Env) {
	admin, dir := env.Admin, env.Path+"/dir"
	admin.Create(dir+"/b", "old")
	admin.Create(dir+"/a", "")
	admin.Create(dir+"/c", "")
	admin.Delete(dir + "/c")
	admin.Set(dir+"/b", "new")
	if got := admin.Children(dir); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("children are %q", got)
	}
	if data, stat := admin.Get(dir + "/b"); data != "new" || stat.Version != 1 {
		t.Errorf("got %q at version %d", data, stat.Version)
	}
	admin.DeleteAll(env.Path)
	if admin.Exists(env.Path) || len(admin.Children(dir)) > 0 {
		t.Error("DeleteAll left nodes")
	}
}

func TestAdmin(t *testing.T) { suite.Both(t, checkAdmin) }

func TestAdminInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { checkAdmin(t, suite.InMemory(t, zkserver.Config{})) })
}

func TestStopKeepsDataAndWipeDoesNot(t *testing.T) {
	suite.BothPrivate(t, zkserver.Config{}, func(t *testing.T, env *suite.Env) {
		env.Admin.Create(env.Path, "")
		env.Stop()
		env.Start()
		if !env.Admin.Exists(env.Path) {
			t.Error("a restart lost the node")
		}
		env.Wipe()
		env.Start()
		if env.Admin.Exists(env.Path) {
			t.Error("a wipe kept the node")
		}
	})
}
