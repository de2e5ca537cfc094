//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

// asProgram makes the test binary run as the failover manager.
const asProgram = "TENURE_TEST_FAILOVER"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	suite.Main(m)
}

// cluster is one test's members. All append to one log, which thus shows their order.
type cluster struct {
	t       *testing.T
	env     *suite.Env
	session *tenure.Session
	log     *os.File
}

// process is a running member, with a listener that stands for its database.
type process struct {
	*exec.Cmd
	name  string
	db    net.Listener
	proxy *proxy.Proxy
}

func onBothServers(t *testing.T, test func(*testing.T, *cluster)) {
	t.Parallel()
	suite.Both(t, func(t *testing.T, env *suite.Env) {
		log, err := os.OpenFile(filepath.Join(t.TempDir(), "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		suite.Must(t, err)
		defer log.Close()
		test(t, &cluster{t: t, env: env, session: env.ConnectString(t, env.Addr()+env.Path), log: log})
	})
}

func (c *cluster) command(server string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), os.Args[0], append([]string{"-servers", server + c.env.Path}, args...)...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (c *cluster) operate(verb, name string) error {
	if out, err := c.command(c.env.Addr(), verb, name).CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(string(out)))
	}
	return nil
}

func (c *cluster) start(name string, flags ...string) *process {
	db, err := net.Listen("tcp", "127.0.0.1:0")
	suite.Must(c.t, err)
	c.t.Cleanup(func() { _ = db.Close() })
	go func() {
		for conn, err := db.Accept(); err == nil; conn, err = db.Accept() {
			_ = conn.Close()
		}
	}()
	p := &process{name: name, db: db, proxy: proxy.New(c.env.Dial)}
	c.t.Cleanup(p.proxy.Close)
	server, err := p.proxy.Listen(c.env.Addr())
	suite.Must(c.t, err)
	p.Cmd = c.command(server, append(flags, "-db", p.addr(), "-every", "50ms", "member", name)...)
	p.Stdout, p.Stderr = c.log, os.Stderr
	suite.Must(c.t, p.Start())
	c.t.Cleanup(func() { _ = p.Wait() })
	return p
}

// startInLine starts plain members, which stand in the order given.
func (c *cluster) startInLine(names ...string) (members []*process) {
	for i, name := range names {
		members = append(members, c.start(name))
		c.awaitLine(names[:i+1]...)
	}
	return members
}

func (p *process) addr() string { return p.db.Addr().String() }

// logged returns the first group of each match in the log.
func (c *cluster) logged(pattern string) (found []string) {
	text, err := os.ReadFile(c.log.Name())
	suite.Must(c.t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

// wantLeaders waits for that many terms, and checks who has had each.
func (c *cluster) wantLeaders(want ...string) {
	c.t.Helper()
	var got []string
	suite.Eventually(c.t, fmt.Sprint("the terms of ", want), func() bool {
		got = c.logged(`msg=leading member=(\S+)`)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		c.t.Fatalf("the leaders were %v, want %v", got, want)
	}
}

func (c *cluster) awaitLine(want ...string) {
	c.t.Helper()
	suite.Eventually(c.t, fmt.Sprint("the candidates to be ", want), func() bool {
		line, err := c.session.Election(electionPath).Participants(c.t.Context())
		suite.Must(c.t, err)
		return slices.EqualFunc(line, want, func(p tenure.Participant, names string) bool {
			return slices.Contains(strings.Split(names, "|"), p.ID)
		})
	})
}

func (c *cluster) awaitHealth(p *process, want health) {
	c.t.Helper()
	suite.Eventually(c.t, fmt.Sprint(p.name, " to publish ", want), func() bool {
		members, err := c.session.Group(groupPath).Members(c.t.Context())
		suite.Must(c.t, err)
		return slices.ContainsFunc(members, func(m tenure.Member) bool {
			var st status
			suite.Must(c.t, json.Unmarshal(m.Data, &st))
			return m.ID == p.name && st == status{p.addr(), want}
		})
	})
}

// awaitConfig waits until the latest configuration that follower has applied is the given one.
func (c *cluster) awaitConfig(follower, primary *process, replicas ...*process) {
	c.t.Helper()
	var addrs []string
	for _, p := range replicas {
		addrs = append(addrs, p.addr())
	}
	want := fmt.Sprintf("primary=%s replicas=%v", primary.addr(), addrs)
	suite.Eventually(c.t, follower.name+" to follow "+want, func() bool {
		got := c.logged(`msg=following member=` + follower.name + ` (.*)\n`)
		return len(got) > 0 && strings.ReplaceAll(got[len(got)-1], `"`, "") == want
	})
}

// awaitRest waits for a whole second in which the members send nothing but pings and beats.
// They check their databases twenty times in that second, so it shows that they do not poll.
func awaitRest(t *testing.T, members ...*process) {
	notABeat := func(f proxy.Frame) bool {
		writes := slices.ContainsFunc(f.Steps, func(step wire.Request) bool { return step.Op != wire.OpCheck })
		return f.IsRequest() && (f.Op != wire.OpMulti || writes)
	}
	var traffic []*proxy.Recorder
	for _, p := range members {
		traffic = append(traffic, p.proxy.Record())
	}
	seen, since := 0, time.Now()
	suite.Eventually(t, "the members to come to rest", func() bool {
		sent := 0
		for _, r := range traffic {
			sent += len(r.Frames(notABeat))
		}
		if sent > seen {
			seen, since = sent, time.Now()
		}
		return time.Since(since) > time.Second
	})
}

func TestTheConfigurationFollowsTheMembersHealth(t *testing.T) {
	onBothServers(t, func(t *testing.T, c *cluster) {
		m := c.startInLine("a", "b", "c")
		c.awaitConfig(m[1], m[0], m[1], m[2])

		suite.Must(t, m[2].db.Close())
		c.awaitHealth(m[2], down)
		c.awaitConfig(m[1], m[0], m[1])

		suite.Must(t, m[0].db.Close())
		c.awaitConfig(m[0], m[1])
		c.awaitConfig(m[2], m[1])
		c.wantLeaders("a", "b")
	})
}

func TestThePreferredMemberLeadsUntilASwitchover(t *testing.T) {
	onBothServers(t, func(t *testing.T, c *cluster) {
		m := c.startInLine("a", "b")
		c.wantLeaders("a")
		preferred := c.start("p", "-preferred", "-failback", "0s")
		c.wantLeaders("a", "p")
		c.awaitLine("p", "b", "a")

		suite.Must(t, c.operate("switchover", "a"))
		c.awaitLine("a", "p", "b")
		c.awaitConfig(preferred, m[0], m[1], preferred)

		// With no failback time a preemption would come at once, so it would come before this.
		awaitRest(t, m[0], m[1], preferred)
		c.wantLeaders("a", "p", "a")

		suite.Must(t, m[0].Process.Signal(syscall.SIGTERM))
		suite.Must(t, m[0].Wait())
		c.wantLeaders("a", "p", "a", "p")
		if got := strings.Join(c.logged(`msg="?(leading|stepping)`), " "); got != strings.Repeat("leading stepping ", 3)+"leading" {
			t.Errorf("a term began before the last had ended: %s", got)
		}
	})
}

func TestAMemberInMaintenanceNeverLeads(t *testing.T) {
	onBothServers(t, func(t *testing.T, c *cluster) {
		suite.Must(t, c.operate("maintain", "p"))
		preferred := c.start("p", "-preferred", "-failback", "0s")
		c.awaitHealth(preferred, maintenance)
		a := c.startInLine("a")[0]
		c.awaitConfig(preferred, a)
		if err := c.operate("switchover", "p"); err == nil || !strings.Contains(err.Error(), tenure.ErrNoCandidate.Error()) {
			t.Errorf("a switchover to a member in maintenance: %v", err)
		}
		c.wantLeaders("a")

		suite.Must(t, c.operate("resume", "p"))
		c.awaitConfig(a, preferred, a)

		suite.Must(t, c.operate("maintain", "p"))
		c.awaitHealth(preferred, maintenance)
		c.awaitLine("a")
		c.wantLeaders("a", "p", "a")
	})
}

func TestACrashAnnouncesOneNewLeader(t *testing.T) {
	onBothServers(t, func(t *testing.T, c *cluster) {
		m := c.startInLine("a", "b", "c")
		preferred := c.start("p", "-preferred", "-failback", "1h")
		c.awaitLine("a", "p", "b|c", "b|c") // those who are passed together come back in any order
		c.wantLeaders("a")
		observed, err := c.session.Election(electionPath).Observe(t.Context())
		suite.Must(t, err)
		suite.Receive(t, "the present leader", observed)

		suite.Must(t, m[0].Process.Kill())
		suite.Must(t, m[0].proxy.Expire(t.Context(), c.env.Addrs()...)) // to spare the wait for the timeout
		if ev := suite.Receive(t, "the next leader", observed); ev.Leader.ID != "p" {
			t.Errorf("an observer was told of %+v", ev.Leader)
		}
		c.awaitConfig(m[1], preferred, m[1], m[2])
		c.awaitConfig(m[2], preferred, m[1], m[2])
		c.wantLeaders("a", "p")
	})
}
