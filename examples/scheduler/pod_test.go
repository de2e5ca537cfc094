//go:build linux || darwin

package main

import (
	"bufio"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// These tests stand in for the kubelet. They take the arguments and the probes from the manifest.
const manifest = "../deploy/scheduler.yaml"

// podArgs returns the container's arguments, with a new directory for its volume.
func podArgs(t *testing.T) []string {
	args, mount, dir := logged(t, manifest, `(?m)^ +- (-\S+)$`), logged(t, manifest, `mountPath: (\S+)`)[0], t.TempDir()
	for i := range args {
		args[i] = strings.Replace(args[i], "="+mount+"/", "="+dir+"/", 1)
	}
	return args
}

func (r *replica) probe(kind string) (passed bool, body string) {
	status, body := r.get(logged(r.t, manifest, kind+`Probe:\s+httpGet:\s+path: (\S+)`)[0])
	return status == http.StatusOK, body
}

func (r *replica) expectProbes(ready bool) {
	r.t.Helper()
	for kind, want := range map[string]bool{"startup": true, "liveness": true, "readiness": ready} {
		if got, body := r.probe(kind); got != want {
			r.t.Errorf("the %s probe got %q", kind, body)
		}
	}
}

func TestRestartedContainerFreesTheLeadAtOnce(t *testing.T) {
	// No session can expire within the test's patience.
	env, log := suite.Private(t, zkreal.Config{MinSession: 5 * time.Minute}), filepath.Join(t.TempDir(), "log")
	args := podArgs(t)
	a := start(t, env.Addr(), log, args...)
	a.awaitReadiness(http.StatusOK, "leader")
	b := start(t, env.Addr(), log, podArgs(t)...)
	suite.Eventually(t, "the standby to be in line", func() bool { return len(env.Admin.Children("/scheduler/leader")) == 2 })
	a.expectProbes(true)
	b.expectProbes(true)

	suite.Must(t, a.Process.Kill())
	_ = a.Wait()
	a = start(t, env.Addr(), log, args...)
	b.awaitReadiness(http.StatusOK, "leader")
	a.awaitReadiness(http.StatusOK, "standby")

	env.Stop()
	b.awaitReadiness(http.StatusServiceUnavailable, "not connected to ZooKeeper")
	b.expectProbes(false)
}

// fill leaves no room in a named pipe, not even for one byte.
func fill(t *testing.T, pipe string) {
	fd, err := syscall.Open(pipe, syscall.O_WRONLY|syscall.O_NONBLOCK, 0)
	suite.Must(t, err)
	defer syscall.Close(fd)
	for err == nil {
		_, err = syscall.Write(fd, []byte{0})
	}
	if !errors.Is(err, syscall.EAGAIN) {
		t.Fatal(err)
	}
}

func TestLivenessProbeFailsWhenTheJobOutlastsItsTerm(t *testing.T) {
	env, pipe := suite.InProcess(t, zkserver.Config{MaxSession: 4 * time.Second}), filepath.Join(t.TempDir(), "log")
	suite.Must(t, syscall.Mkfifo(pipe, 0o600))
	log, err := os.OpenFile(pipe, os.O_RDWR, 0)
	suite.Must(t, err)
	defer log.Close()
	r := &replica{Cmd: launch(t, env.Addr(), log, podArgs(t)), t: t}
	lines := bufio.NewScanner(log)
	lines.Scan()
	r.addr = regexp.MustCompile(listening).FindStringSubmatch(lines.Text() + "\n")[1]
	suite.Eventually(t, "the job to start", func() bool { return lines.Scan() && strings.Contains(lines.Text(), "msg=leading") })

	// The job logs, so a log that is full and unread wedges it.
	fill(t, pipe)
	env.Stop()
	suite.Eventually(t, "the liveness probe to fail", func() bool {
		passed, body := r.probe("liveness")
		return !passed && strings.Contains(body, `"/scheduler/leader"`)
	})
}
