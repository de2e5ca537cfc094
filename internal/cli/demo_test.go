//go:build unix

package cli

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

const (
	demoOpening = `(?s)worker-1 LEADS.*worker-1 resigns.*worker-2 LEADS.*cut off.*stops leading.*worker-2 LEADS.*`
	demoExpiry  = `cut off.*stops leading.*worker-3 LEADS.*worker-2 joins`
)

func TestDemoNeedsNoServer(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	network, addr := behindProxy(t, env)
	p := prepare(t, addr, "demo")
	p.Env = append(p.Env, saslDigestVar+"=ops:s3cret")
	p.start().exits(0).out.await(t, demoOpening+demoExpiry)
	if network.Session().Server != "" {
		t.Errorf("the demo used %s", serversVar)
	}
}

func TestDemoLeavesAStockServerAsItWas(t *testing.T) {
	withBinary(t)
	env := suite.Private(t, zkreal.Config{Tick: 2 * time.Second, ReapInterval: time.Hour})
	bystander := env.Connect(t)
	// On an overloaded machine the demo drops its last act to end in time.
	start(t, "", "demo", "--servers", env.Addr()).exits(0).out.await(t, demoOpening+"("+demoExpiry+"|expiry is left out)")
	if left := env.Admin.Children("/"); len(left) != 1 || bystander.Stats().Suspensions != 0 {
		t.Errorf("the root has %v, and a bystander saw %+v", left, bystander.Stats())
	}
}

func TestDemoTidiesUpWhenInterruptedOrSessionsAreLong(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{MinSession: time.Minute, ReapInterval: time.Hour})
	whole, cut := start(t, "", "demo", "--servers", env.Addr()), start(t, "", "demo", "--servers", env.Addr())
	cut.out.await(t, "resigns")
	cut.send(syscall.SIGTERM)
	cut.exits(128 + 15)
	whole.exits(0).out.await(t, "expiry is left out")
	for _, p := range []*process{whole, cut} {
		if path := p.out.await(t, `/tenure-demo-\w+`); env.Admin.Exists(path) {
			t.Errorf("%s is left: %s", path, &p.err)
		}
	}
}

func TestShardDemoGrowsLosesAMemberAndEvensOut(t *testing.T) {
	suite.Long(t)
	withBinary(t)
	whole, cut := start(t, "", "demo", "shards"), start(t, "", "demo", "shards")
	cut.out.await(t, "is killed")
	cut.send(syscall.SIGTERM)
	cut.exits(128 + 15)
	start(t, "", "demo", "shard").exits(exitUsage, "tenure demo shards")
	start(t, "", "demo", "shards", "--session-timeout", "1m").exits(exitUsage, "no flag but")

	whole.exits(0).out.await(t, `(?s)owns 12.*owns 6.*owns 4.*owns 3.*worker-2(  [.?]){12}   killed`)
	// In the last picture each survivor has kept its three shards, and taken one.
	last := whole.out.await(t, `(?s)has expired\..*?\n(.*)`)
	if strings.Count(last, "#") != 9 || strings.Count(last, "+") != 3 || strings.Count(last, "owns 4") != 3 {
		t.Errorf("the last picture is:\n%s", last)
	}
}
