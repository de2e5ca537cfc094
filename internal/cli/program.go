package cli

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/supervise"
)

const (
	tokenVar = "TENURE_TOKEN"
	nodeVar  = "TENURE_NODE"
	tickVar  = "TENURE_TICK"
)

// findProgram looks for a program as a shell does, and fails with a shell's exit codes.
func findProgram(name string) (string, error) {
	file, err := exec.LookPath(name)
	switch {
	case err == nil || errors.Is(err, exec.ErrDot): // a relative entry in PATH is the user's choice
		return file, nil
	case !errors.Is(err, exec.ErrNotFound):
		return "", cannotRun(name, err)
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		file := filepath.Join(dir, name)
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			return "", cannotRun(file, fs.ErrPermission)
		}
	}
	if strings.Contains(name, " ") {
		return "", failf(exitNotFound, "%q: command not found; to use a shell, run sh -c '...'", name)
	}
	return "", failf(exitNotFound, "%q: command not found", name)
}

// cannotRun turns a failure to execute file into a message and an exit code.
func cannotRun(file string, err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	_, statErr := os.Stat(file)
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		return failf(exitCannotRun, "cannot run %q: %v; a script needs a #! line", file, err)
	case !errors.Is(err, fs.ErrNotExist):
		return failf(exitCannotRun, "cannot run %q: %v", file, err)
	case statErr == nil:
		return failf(exitNotFound, "cannot run %q: its interpreter was not found; check its #! line", file)
	}
	return failf(exitNotFound, "cannot run %q: %v", file, err)
}

// A runner is supervise.Run or supervise.RunAndKeep.
type runner func(supervise.Job, *tenure.Hold) (supervise.Outcome, error)

// runProgram runs the program with the variables that describe hold, and with any more that are given.
func (c *contender) runProgram(run runner, hold *tenure.Hold, more ...string) (supervise.Outcome, error) {
	c.Mark = heldVar + "=" + strings.TrimSpace(os.Getenv(heldVar)+" "+path.Base(hold.Node()))
	own := []string{tokenVar + "=" + strconv.FormatInt(hold.Token(), 10), nodeVar + "=" + hold.Node(), c.Mark}
	c.Env = environment(append(own, more...))
	out, err := run(c.Job, hold)
	if _, failed := errors.AsType[*exec.Error](err); failed {
		return out, cannotRun(c.File, err)
	}
	return out, err
}

// environment returns the program's environment. It is ours without the credentials, and with
// own in place of any variables of the same names.
func environment(own []string) []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		secret := strings.EqualFold(name, digestVar) || strings.EqualFold(name, saslDigestVar) // Windows ignores case
		return secret || slices.ContainsFunc(own, func(p string) bool { return strings.HasPrefix(p, name+"=") })
	})
	return append(env, own...)
}
