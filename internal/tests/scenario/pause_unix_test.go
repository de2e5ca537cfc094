//go:build unix

package scenario

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// pausedEnv gives the child process its server. Its arguments are a path for
// each recipe.
const pausedEnv = "TENURE_TEST_PAUSED_HOLDER"

func init() {
	if addr := os.Getenv(pausedEnv); addr != "" {
		childMain = func() {
			if err := pausedHolder(addr, os.Args[1:]); err != nil {
				log.Fatal(err)
			}
		}
	}
}

// awakening is what the child found out about one hold when it woke.
type awakening struct{ Err, Txn bool }

// pausedHolder takes every recipe and prints the tokens. At the next line of
// input it acts as if it still held, and at the end of input it exits.
func pausedHolder(addr string, paths []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 4*suite.Patience)
	defer cancel()
	s, err := tenure.Connect(ctx, addr, tenure.WithSessionTimeout(brief), tenure.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	in, out := bufio.NewScanner(os.Stdin), json.NewEncoder(os.Stdout)
	holds, tokens := make([]*tenure.Hold, len(recipes)), make([]map[string]int64, len(recipes))
	for i, r := range recipes {
		holds[i], err = r.on(s, paths[i], r.once(tenure.TolerateReconnects())...).Acquire(ctx)
		if err != nil {
			return err
		}
		tokens[i] = map[string]int64{}
		for _, part := range partsOf(holds[i]) {
			tokens[i][part.Node()] = part.Token()
		}
	}
	if err := out.Encode(tokens); err != nil {
		return err
	}

	in.Scan()
	failed := make([]awakening, len(holds))
	for i, h := range holds {
		failed[i].Err = h.Err() != nil
	}
	for i, h := range holds {
		failed[i].Txn = h.Txn(ctx, tenure.OpCreate(paths[i]+"-written", nil)) != nil
		_ = h.Release()
	}
	if err := out.Encode(failed); err != nil {
		return err
	}

	in.Scan()
	if err := s.Close(); err != nil {
		return err
	}
	return goleak.Find()
}

func TestPausedHolderFindsOutAndIsFenced(t *testing.T) {
	parallel(t)
	onServers(t, servers, func(t *testing.T, env *suite.Env) {
		leaveStage := takeStage(t)
		all := everyRecipe(t, env)
		self, err := os.Executable()
		suite.Must(t, err)
		child := exec.CommandContext(t.Context(), self)
		for _, w := range all {
			child.Args = append(child.Args, w.path)
		}
		child.Env, child.Stderr = append(os.Environ(), pausedEnv+"="+env.Addr()), t.Output()
		stdin, err := child.StdinPipe()
		suite.Must(t, err)
		stdout, err := child.StdoutPipe()
		suite.Must(t, err)
		suite.Must(t, child.Start())
		t.Cleanup(func() { _ = child.Wait() }) // after a failure, the context kills it
		reports := json.NewDecoder(stdout)

		var tokens []map[string]int64
		suite.Must(t, reports.Decode(&tokens))
		b := connect(t, env, calm)
		var successors []*contender
		for i, w := range all {
			w.mu.Lock()
			for node, token := range tokens[i] {
				w.fenceLocked(w.subject, node, token)
			}
			w.mu.Unlock()
			successors = append(successors, w.join(b, w.rival))
		}
		for _, c := range successors {
			c.wantWaiting()
		}

		suite.Must(t, child.Process.Signal(syscall.SIGSTOP))
		leaveStage()
		time.Sleep(2 * brief)
		for _, c := range successors {
			c.granted()
		}
		// The line waits for the child, so that its work wakes with its timers.
		_, err = fmt.Fprintln(stdin)
		suite.Must(t, err)
		suite.Must(t, child.Process.Signal(syscall.SIGCONT))

		var failed []awakening
		suite.Must(t, reports.Decode(&failed))
		for i, w := range all {
			if written := env.Admin.Exists(w.path + "-written"); !failed[i].Err || !failed[i].Txn || written {
				t.Errorf("%s: want both calls to fail, got %+v; written: %v", w.subject.name, failed[i], written)
			}
		}
		finishAll(all)
		suite.Must(t, stdin.Close())
		suite.Must(t, child.Wait())
	})
}
