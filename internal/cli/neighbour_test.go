//go:build unix

package cli

import (
	"fmt"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure/internal/testkit/suite"
)

func TestUnknownClientIsReportedAndOrdinaryKeysAreNot(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		for _, key := range []string{"0000000500", "order-0000000001"} {
			env.Admin.Create(env.Path+"/"+key, "a key")
		}
		lock := start(t, env.Addr(), "lock", env.Path, "true").exits(0)
		if lock.err.String() != "" {
			t.Errorf("among ordinary keys, lock says %q", &lock.err)
		}
		start(t, env.Addr(), "status", "--json", env.Path).exits(0).out.await(t, `^\[\]`)

		for _, prefix := range []string{"", "lock-"} {
			node, err := env.Admin.Conn().Create(env.Path+"/"+prefix, []byte("stranger"), zk.FlagEphemeral|zk.FlagSequence, zk.WorldACL(zk.PermAll))
			suite.Must(t, err)
			start(t, env.Addr(), "lock", env.Path, "true").exits(0, "unknown client", env.Path)
			start(t, env.Addr(), "lock", "-n", env.Path, "true").exits(0, "unknown client")
			start(t, env.Addr(), "status", env.Path).exits(0, "unknown client").out.await(t, fmt.Sprintf(`^STATE.*\nunknown +stranger +- +- +%s\n$`, node))
			env.Admin.Delete(node)
		}
	})
}

func TestLockSaysThatAPersistentNodeBlocksIt(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		env.Admin.Create(env.Path+"/_c_00000000-0000-4000-8000-000000000000-lock-0000000000", "")
		start(t, env.Addr(), "lock", env.Path, "true").err.await(t, "is persistent")
	})
}
