package interop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
)

// A release is the source of one release, in which its programs are built.
type release struct{ name, dir string }

// unpackReleases returns every release, the oldest first.
func unpackReleases(t *testing.T) (releases []release) {
	const noHistory = 3 // the script's exit code
	dir := t.TempDir()
	unpack := exec.Command("sh", "../../../scripts/released.sh", dir)
	unpack.Stderr = t.Output()
	names, err := unpack.Output()
	if errors.Is(err, exec.ErrNotFound) || unpack.ProcessState.ExitCode() == noHistory {
		err = fmt.Errorf("sh, git or the project's history is %w", zkclient.ErrNotInstalled)
	}
	if err != nil {
		zkclient.Require(t, fmt.Errorf("unpacking the releases: %w", err))
	}
	for name := range strings.FieldsSeq(string(names)) {
		releases = append(releases, release{name, filepath.Join(dir, name)})
	}
	return releases
}

// build makes the release's command, and the given programs of testdata with its library.
func (r release) build(t *testing.T, programs ...string) {
	for _, name := range programs {
		suite.Must(t, os.CopyFS(filepath.Join(r.dir, "cmd", name), os.DirFS(filepath.Join("testdata", name))))
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", "bin/", "./cmd/...")
	build.Dir, build.Stderr = r.dir, t.Output()
	build.Env = append(os.Environ(), "GOWORK=off")
	suite.Must(t, build.Run())
}

func (r release) program(name string) string { return filepath.Join(r.dir, "bin", name) }

// prepare returns one call of the command, on the scene's server.
func (r release) prepare(ctx context.Context, sc *scene, args ...string) *exec.Cmd {
	connect := []string{"--servers", sc.Addr(), "--session-timeout", sessionTimeout.String()}
	cmd := exec.CommandContext(ctx, r.program("tenure"), slices.Concat(args[:1], connect, args[1:])...)
	cmd.Stderr = sc.t.Output()
	return cmd
}

// run returns the output of a call that must succeed.
func (r release) run(sc *scene, args ...string) []byte {
	sc.t.Helper()
	out, err := r.prepare(sc.ctx, sc, args...).Output()
	suite.Must(sc.t, err)
	return out
}

// recipe returns "lock" or "elect" with its flags, on the scene's path or on a
// child of it. The program that it runs is cat, which shows that it holds by
// echoing a byte, and lets go when its input ends. It ignores the SIGTERM of a
// revocation, which would make it let go without the witness's knowledge.
func (r release) recipe(name string, limit int, child string, args ...string) party {
	return party{r.name + "." + name, limit, func(ctx context.Context, sc *scene, id string) (func() error, error) {
		cmd := r.prepare(ctx, sc, slices.Concat(args, []string{"--id", id, sc.Path + child, "--", "sh", "-c", `trap "" TERM; exec cat`})...)
		input, err := cmd.StdinPipe()
		if err != nil {
			return nil, err
		}
		output, err := cmd.StdoutPipe()
		if err != nil {
			return nil, err
		}
		if err := cmd.Start(); err != nil {
			return nil, err
		}
		exit := make(chan error, 1)
		sc.running.Go(func() { exit <- cmd.Wait() })
		leave := func() error {
			_ = input.Close() // Wait closes it first if the command has already exited
			return <-exit
		}
		_, err = io.WriteString(input, ".")
		if err == nil {
			_, err = output.Read(make([]byte, 1))
		}
		if err != nil {
			return nil, errors.Join(err, leave())
		}
		return leave, nil
	}}
}
