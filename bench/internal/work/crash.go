package work

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tenure-go/tenure"
)

// killCommand runs the built command with the given verb, and times from its SIGKILL to
// the grant of a waiter in this process.
func killCommand(verb string) func(context.Context, *Stage, Trial) (Sample, error) {
	return func(ctx context.Context, st *Stage, t Trial) (s Sample, err error) {
		dir, err := os.MkdirTemp("", "tenure-bench-")
		if err != nil {
			return s, err
		}
		defer os.RemoveAll(dir)
		program, err := build(ctx, ".", "./cmd/tenure", dir)
		if err != nil {
			return s, err
		}
		successor, err := tenure.Connect(ctx, st.relayed[0])
		if err != nil {
			return s, err
		}
		defer successor.Close()
		join := successor.Mutex(t.path).Join
		if verb == "elect" {
			join = successor.Election(t.path).Join
		}
		for start := time.Now(); err == nil && (s.Ops == 0 || time.Since(start) < t.Length); {
			err = succeed(ctx, &s, t, exec.Command(program, verb, "--servers", st.relayed[0], t.path, "--", "cat"), join)
		}
		return s, err
	}
}

// succeed adds one takeover to s. The command runs cat, whose echo shows that it is alive.
func succeed(ctx context.Context, s *Sample, t Trial, cmd *exec.Cmd, join func(context.Context) (*tenure.Claim, error)) error {
	victim, err := startChild("the command", cmd)
	if err != nil {
		return err
	}
	defer victim.close()
	if _, err := victim.ask(ctx, "alive?"); err != nil {
		return err
	}
	claim, err := join(ctx)
	if err != nil {
		return err
	}
	defer claim.Close()
	// The pause lets the successor set its watches.
	if err := errors.Join(await(ctx, claim.Events(), isKind(tenure.Queued)), sleep(ctx, 50*time.Millisecond+3*t.Delay)); err != nil {
		return err
	}
	var hold *tenure.Hold
	err = s.timeOp(func() (err error) {
		err = cmd.Process.Kill()
		if err == nil {
			hold, err = claim.Await(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	if _, err := victim.ask(ctx, "alive?"); err == nil {
		return fmt.Errorf("%w: the killed command's program still runs", ErrOverlap)
	}
	return hold.Release()
}

// doomedEnv makes a process a program that holds a lock until it is killed. It gives a
// server, the lock's path and a session file.
const doomedEnv = "TENURE_BENCH_DOOMED"

// holdUntilKilled echoes its input once it holds the lock.
func holdUntilKilled(setting string) error {
	words := strings.SplitN(setting, " ", 3)
	session, err := startProgram(context.Background(), words[0], words[1], words[2])
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(lines.Text())
	}
	return session.Close()
}

// startProgram is what the program does at each start. It returns once it holds the lock.
func startProgram(ctx context.Context, server, path, file string) (*tenure.Session, error) {
	session, err := tenure.Connect(ctx, server, tenure.WithSessionFile(file))
	if err != nil {
		return nil, err
	}
	if _, err := session.Mutex(path).Acquire(ctx); err != nil {
		return nil, errors.Join(err, session.Close())
	}
	return session, nil
}

// restart kills a program that holds a lock, and starts it again in this process. It
// times from the new call of Connect to the grant.
func restart(ctx context.Context, st *Stage, t Trial) (s Sample, err error) {
	dir, err := os.MkdirTemp("", "tenure-bench-")
	if err != nil {
		return s, err
	}
	defer os.RemoveAll(dir)
	server, file := st.relayed[0], filepath.Join(dir, "session")
	for start := time.Now(); s.Ops == 0 || time.Since(start) < t.Length; {
		victim, err := startCopy("the program", doomedEnv, server+" "+t.path+" "+file)
		if err != nil {
			return s, err
		}
		_, err = victim.ask(ctx, "holding?")
		victim.close()
		if err != nil {
			return s, err
		}
		var session *tenure.Session
		err = s.timeOp(func() (err error) {
			session, err = startProgram(ctx, server, t.path, file)
			return err
		})
		if err != nil {
			return s, err
		}
		if err := session.Close(); err != nil {
			return s, err
		}
	}
	return s, nil
}
