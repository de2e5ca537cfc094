package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

func TestMain(m *testing.M) { suite.Main(m) }

// A unit is billing.service, with its programs and files moved into dir.
type unit struct {
	t         *testing.T
	dir, text string
}

func install(t *testing.T) unit {
	text, err := os.ReadFile("billing.service")
	suite.Must(t, err)
	u := unit{t: t, dir: t.TempDir()}
	u.text = strings.NewReplacer("/usr/local/bin", u.dir, "/etc/billing", u.dir).Replace(string(text))
	u.write("billing.service", u.text)
	u.write("billing-worker", `#!/bin/sh
cd "$(dirname "$0")"
trap 'sleep 0.2; echo stopped >>log; exit 0' TERM
echo started >>log
sleep 600 & wait
`)
	suite.Must(t, os.Chmod(filepath.Join(u.dir, "billing-worker"), 0o755))
	suite.Go(t, ".", "build", "-o", u.dir, "../../cmd/tenure")
	return u
}

func (u unit) write(name, text string) {
	suite.Must(u.t, os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o644))
}

func (u unit) setting(name string) string {
	found := regexp.MustCompile(`(?m)^` + name + `=(.*)$`).FindStringSubmatch(u.text)
	if found == nil {
		u.t.Fatalf("the unit has no %s", name)
	}
	return found[1]
}

// start runs ExecStart as systemd would on a machine called host.
func (u unit) start(host, servers string) *exec.Cmd {
	credentials := u.t.TempDir()
	name, source, _ := strings.Cut(u.setting("LoadCredential"), ":")
	suite.Must(u.t, os.Symlink(source, filepath.Join(credentials, name)))
	variable, _, _ := strings.Cut(u.setting("Environment"), "=")

	args := strings.Fields(strings.NewReplacer("%H", host, "%d", credentials).Replace(u.setting("ExecStart")))
	cmd := exec.CommandContext(u.t.Context(), args[0], args[1:]...)
	cmd.Env, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), variable + "=" + servers, suite.RaceOptions}, u.t.Output()
	suite.Must(u.t, cmd.Start())
	u.t.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

// stop runs ExecStop.
func (u unit) stop(mainPID string) {
	script := strings.Trim(strings.TrimPrefix(u.setting("ExecStop"), "-/bin/sh -c "), "'")
	stop := exec.Command("/bin/sh", "-c", strings.ReplaceAll(script, "$$", "$"))
	stop.Env = []string{"MAINPID=" + mainPID}
	suite.Must(u.t, stop.Run())
}

func (u unit) exits(cmd *exec.Cmd, want string) {
	u.t.Helper()
	_ = cmd.Wait() // the status is in ProcessState
	if got := strconv.Itoa(cmd.ProcessState.ExitCode()); got != want {
		u.t.Errorf("the exit code is %s, want %s", got, want)
	}
}

func (u unit) awaitLog(want ...string) {
	u.t.Helper()
	var got []string
	suite.Eventually(u.t, "the worker's log to have "+strings.Join(want, ", "), func() bool {
		text, _ := os.ReadFile(filepath.Join(u.dir, "log"))
		got = strings.Fields(string(text))
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		u.t.Fatalf("the worker's log has %q, want %q", got, want)
	}
}

func TestUnit(t *testing.T) {
	u := install(t)

	t.Run("systemd accepts it", func(t *testing.T) {
		if _, err := exec.LookPath("systemd-analyze"); err != nil {
			t.Skip(err)
		}
		// An unknown setting or a bad value gives only a warning.
		out, err := exec.Command("systemd-analyze", "verify", filepath.Join(u.dir, "billing.service")).CombinedOutput()
		if err != nil || strings.Contains(string(out), "billing.service") {
			t.Errorf("systemd-analyze verify: %v\n%s", err, out)
		}
	})

	t.Run("its commands hand over", func(t *testing.T) {
		u := unit{t, u.dir, u.text}
		ca, err := zkreal.NewCA()
		suite.Must(t, err)
		env := suite.Private(t, zkreal.Config{TLS: ca, Lines: []string{"ssl.clientAuth=none"}})
		servers := env.Cluster.Servers[0].TLSAddr()
		u.write("zookeeper-ca.pem", string(ca.PEM()))

		u.write("zookeeper.digest", "no colon\n")
		u.exits(u.start("web1", servers), u.setting("RestartPreventExitStatus"))

		u.write("zookeeper.digest", "billing:s3cret\n")
		election := env.Connect(t).Election("/billing/leader")
		var hosts []*exec.Cmd
		for i, host := range []string{"web1", "web2", "web3"} {
			hosts = append(hosts, u.start(host, servers))
			suite.Eventually(t, host+" to be in line", func() bool {
				line, _ := election.Participants(t.Context())
				return len(line) > i && line[i].ID == host
			})
		}
		u.awaitLog("started")
		stop := func(cmd *exec.Cmd, code string) {
			u.stop(strconv.Itoa(cmd.Process.Pid))
			u.exits(cmd, code)
		}
		stop(hosts[2], u.setting("SuccessExitStatus"))
		stop(hosts[0], "0")
		u.awaitLog("started", "stopped", "started")
		stop(hosts[1], "0")
		u.stop("") // as after the worker has ended by itself
	})
}

func TestPageNamesOnlySettingsThatTheFilesHave(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		suite.Must(t, err)
		return string(text)
	}
	lines := strings.Split(read("billing.service")+read("scheduler.yaml"), "\n")
	// A setting with its value, in the first column of a table.
	rows, setting := regexp.MustCompile(`(?m)^\|[^|]*`), regexp.MustCompile("`(\\w+(?:=|: )[^`]+)`")
	settings := setting.FindAllStringSubmatch(strings.Join(rows.FindAllString(read("../../docs/operations.md"), -1), "\n"), -1)
	if len(settings) == 0 {
		t.Fatal("found no setting")
	}
	for _, s := range settings {
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.TrimSpace(line) == s[1] }) {
			t.Errorf("neither file has %s", s[1])
		}
	}
}
