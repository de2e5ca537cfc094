//go:build unix

package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// asService makes the test binary run as the service.
const asService = "TENURE_TEST_SCHEDULER"

func TestMain(m *testing.M) {
	if os.Getenv(asService) != "" {
		main()
		return
	}
	suite.Main(m)
}

type replica struct {
	*exec.Cmd
	t    *testing.T
	addr string
}

// launch runs the service. The flags that it adds override those in args.
func launch(t *testing.T, servers string, log *os.File, args []string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Args = append(cmd.Args, "-servers", servers, "-listen", "127.0.0.1:0", "-every", "20ms")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), asService+"=1"), log, os.Stderr
	suite.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

const listening = `msg=listening addr=(\S+)\n`

// start runs a replica. All append to one log, which thus shows their order.
func start(t *testing.T, servers, logFile string, args ...string) *replica {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	before := len(logged(t, logFile, listening))

	cmd := launch(t, servers, log, args)
	suite.Eventually(t, "the replica to listen", func() bool { return len(logged(t, logFile, listening)) > before })
	return &replica{Cmd: cmd, t: t, addr: logged(t, logFile, listening)[before]}
}

// logged returns the first group of each match in the log.
func logged(t *testing.T, logFile, pattern string) (found []string) {
	text, err := os.ReadFile(logFile)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

func (r *replica) get(path string) (status int, body string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: suite.Patience}
	resp, err := client.Get("http://" + r.addr + path)
	if err != nil {
		r.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return resp.StatusCode, strings.TrimSpace(string(text))
}

func (r *replica) awaitReadiness(status int, body string) {
	suite.Eventually(r.t, "/readyz to say "+body, func() bool {
		gotStatus, gotBody := r.get("/readyz")
		return gotStatus == status && gotBody == body
	})
}

func (r *replica) stats() tenure.Stats {
	var vars struct{ Tenure tenure.Stats }
	_, body := r.get("/debug/vars")
	if err := json.Unmarshal([]byte(body), &vars); err != nil {
		r.t.Fatal(err)
	}
	return vars.Tenure
}

func TestSIGTERMHandsOverAfterTheJobHasStopped(t *testing.T) {
	env, log := suite.InProcess(t, zkserver.Config{}), filepath.Join(t.TempDir(), "log")
	const terms = `msg="?(leading|stepping down)`
	a := start(t, env.Addr(), log)
	a.awaitReadiness(http.StatusOK, "leader")
	suite.Eventually(t, "the job to run twice", func() bool { return len(logged(t, log, `(running the job)`)) >= 2 })
	b := start(t, env.Addr(), log)
	b.awaitReadiness(http.StatusOK, "standby")
	suite.Eventually(t, "the standby to wait", func() bool { return b.stats().Waiters == 1 })

	if err := a.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := a.Wait(); err != nil {
		t.Errorf("the leader's exit: %v", err)
	}
	b.awaitReadiness(http.StatusOK, "leader")
	suite.Eventually(t, "the second term", func() bool { return len(logged(t, log, terms)) >= 3 })
	if got := strings.Join(logged(t, log, terms), ", "); got != "leading, stepping down, leading" {
		t.Errorf("the log has: %s", got)
	}
	if stats := b.stats(); stats.Grants != 1 || stats.Holds != 1 {
		t.Errorf("the new leader's statistics: %+v", stats)
	}

	env.Stop()
	b.awaitReadiness(http.StatusServiceUnavailable, "not connected to ZooKeeper")
}
