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
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
)

// A command is the tenure command of the last release, by its file name.
type command string

func buildReleased(t *testing.T) command {
	const noHistory = 3 // the script's exit code
	dir := t.TempDir()
	unpack := exec.Command("sh", "../../../scripts/released.sh", dir)
	out, err := unpack.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) || unpack.ProcessState.ExitCode() == noHistory {
		err = fmt.Errorf("sh, git or the project's history is %w", zkclient.ErrNotInstalled)
	}
	if err != nil {
		zkclient.Require(t, fmt.Errorf("unpacking the last release: %w\n%s", err, out))
	}

	build := exec.Command("go", "build", "-buildvcs=false", "./cmd/tenure")
	build.Dir, build.Stderr = dir, t.Output()
	build.Env = append(os.Environ(), "GOWORK=off")
	suite.Must(t, build.Run())
	return command(filepath.Join(dir, "tenure"))
}

// prepare returns one call of the command, on the scene's server.
func (c command) prepare(ctx context.Context, sc *scene, args ...string) *exec.Cmd {
	connect := []string{"--servers", sc.Addr(), "--session-timeout", sessionTimeout.String()}
	cmd := exec.CommandContext(ctx, string(c), slices.Concat(args[:1], connect, args[1:])...)
	cmd.Stderr = sc.t.Output()
	return cmd
}

// run returns the output of a call that must succeed.
func (c command) run(sc *scene, args ...string) []byte {
	sc.t.Helper()
	out, err := c.prepare(sc.ctx, sc, args...).Output()
	suite.Must(sc.t, err)
	return out
}

// recipe returns "lock" or "elect" with its flags, on the scene's path or on a
// child of it. The program that it runs is cat, which shows that it holds by
// echoing a byte, and lets go when its input ends. It ignores the SIGTERM of a
// revocation, which would make it let go without the witness's knowledge.
func (c command) recipe(name string, limit int, child string, args ...string) party {
	return party{"released." + name, limit, func(ctx context.Context, sc *scene, id string) (func() error, error) {
		cmd := c.prepare(ctx, sc, slices.Concat(args, []string{"--id", id, sc.Path + child, "--", "sh", "-c", `trap "" TERM; exec cat`})...)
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
		release := func() error {
			_ = input.Close() // Wait closes it first if the command has already exited
			return <-exit
		}
		if _, err = io.WriteString(input, "."); err == nil {
			_, err = output.Read(make([]byte, 1))
		}
		if err != nil {
			return nil, errors.Join(err, release())
		}
		return release, nil
	}}
}
