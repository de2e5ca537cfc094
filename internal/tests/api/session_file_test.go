//go:build linux || darwin

package api

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

func (f *fixture) newFile() string { return filepath.Join(f.TempDir(), "session") }

func (f *fixture) readFile(name string) string {
	f.Helper()
	data, err := os.ReadFile(name)
	f.ok(err)
	return string(data)
}

// writeFile keeps the inode of a file that exists.
func (f *fixture) writeFile(name, text string) {
	f.Helper()
	f.ok(os.WriteFile(name, []byte(text), 0o644))
}

// owner returns a session that uses file, and holds the test's mutex.
func (f *fixture) owner(file string) (*tenure.Session, *tenure.Hold) {
	f.Helper()
	s := f.session(tenure.WithSessionFile(file))
	return s, f.acquire(f.ctx, s.Mutex(f.Path))
}

// abandon leaves what a crash does: an open ZooKeeper session, and its file unlocked.
func (f *fixture) abandon(s *tenure.Session) {
	f.Helper()
	f.cut(s)
	f.ok(s.Close())
}

// restart connects with file and closes again, and returns the log.
func (f *fixture) restart(file string) *logBook {
	f.Helper()
	book := new(logBook)
	f.ok(f.session(tenure.WithSessionFile(file), book.option()).Close())
	return book
}

func (f *fixture) refusesFile(file string, why string) {
	f.Helper()
	_, err := tenure.Connect(f.ctx, f.Addr(), quiet, noDial(f.T), tenure.WithSessionFile(file))
	f.says(err, fmt.Sprintf("session file %q", file), why)
}

// undisturbed checks that nobody has closed or even resumed the session of s.
func (f *fixture) undisturbed(s *tenure.Session, h *tenure.Hold) {
	f.Helper()
	f.ok(h.Txn(f.ctx, tenure.OpSet(h.Node(), nil, -1)))
	equal(f, "suspensions", s.Stats().Suspensions, 0)
}

const crashVar = "TENURE_TEST_CRASH"

// holdUntilKilled is the program that the next test kills. It leaves a child running.
func holdUntilKilled(t *testing.T, servers, path, file string) {
	s, err := tenure.Connect(t.Context(), servers, tenure.WithSessionTimeout(realTimeout), tenure.WithSessionFile(file))
	suite.Must(t, err)
	suite.Must(t, errOf(s.Mutex(path).Acquire(t.Context())))
	child := exec.Command("cat")
	child.Stdin = os.Stdin
	suite.Must(t, child.Start())
	fmt.Println("holding")
	suite.Must(t, child.Wait())
}

func TestRestartAfterAKillGetsTheLockAtOnce(t *testing.T) {
	if args := strings.Split(os.Getenv(crashVar), "\n"); len(args) == 3 {
		holdUntilKilled(t, args[0], args[1], args[2])
		return
	}
	name := t.Name()
	onBoth(t, func(f *fixture) {
		file := f.newFile()
		theirs, ours, err := os.Pipe()
		f.ok(err)
		defer ours.Close() // ends the program's child
		defer theirs.Close()
		program := exec.CommandContext(f.ctx, os.Args[0], "-test.run=^"+name+"$")
		program.Env = append(os.Environ(), crashVar+"="+f.Addr()+"\n"+f.Path+"\n"+file)
		program.Stdin = theirs
		out, err := program.StdoutPipe()
		f.ok(err)
		f.ok(program.Start())
		line, _ := bufio.NewReader(out).ReadString('\n')
		equal(f, "the program's output", line, "holding\n")
		f.refusesFile(file, "locked by another Session")

		f.ok(program.Process.Kill())
		f.says(program.Wait(), "killed")
		f.ok(errOf(f.session(tenure.WithSessionFile(file)).Mutex(f.Path).TryAcquire(f.ctx)))
	})
}

// On a real clock, a busy server could take longer to answer than Close waits.
func TestSessionFileIsPrivateAndEmptyAfterACleanClose(t *testing.T) {
	inBubble(t, func(f *fixture) {
		made, found := f.newFile(), f.newFile()
		f.writeFile(found, "")
		for _, file := range []string{made, found} {
			s, _ := f.owner(file)
			info, err := os.Stat(file)
			f.ok(err)
			equal(f, "the mode", info.Mode(), 0o600)
			equal(f, "whether the file names the session", strings.Contains(f.readFile(file), fmt.Sprint(s.Stats().SessionID)), true)
			f.ok(s.Close())
			equal(f, "the file", f.readFile(file), "")
			book := f.restart(file)
			equal(f, "warnings and closes", book.count("WARN")+book.count("last process"), 0)
		}
	})
}

func TestRecordSurvivesACloseAndAConnectThatReachNoServer(t *testing.T) {
	onBoth(t, func(f *fixture) {
		file := f.newFile()
		s, h := f.owner(file)
		password := f.Proxy(s).Session().Password
		f.abandon(s)
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		_, err := tenure.Connect(ctx, f.Addr(), quiet, tenure.WithSessionFile(file), tenure.WithDialer(func(context.Context, string, string) (net.Conn, error) {
			cancel()
			return nil, io.ErrClosedPipe
		}))
		f.is(err, context.Canceled)
		f.nodeStays(h)

		book := f.restart(file)
		f.nodeIsGone(h)
		encoded, _ := json.Marshal(password)
		equal(f, "warnings and passwords", book.count("WARN")+book.count(strings.Trim(string(encoded), `"`)), 0)
	})
}

func TestSessionFileNamesANewSessionBeforeThatSendsARequest(t *testing.T) {
	onBoth(t, func(f *fixture) {
		file := f.newFile()
		s := f.session(tenure.WithSessionFile(file))
		claim, first := f.win(f.ctx, s.Election(f.Path))
		var atCreate atomic.Pointer[[]byte]
		f.Proxy(s).AddHook(func(_ context.Context, fr proxy.Frame) proxy.Verdict {
			if proxy.Request(wire.OpCreate)(fr) {
				data, _ := os.ReadFile(file)
				atCreate.CompareAndSwap(nil, &data)
			}
			return proxy.Pass
		})
		f.Expire(s)
		f.ends(first, tenure.ErrSuspended)
		f.is(first.Release(), tenure.ErrSuspended)
		second, err := claim.Await(f.ctx)
		f.ok(err)
		equal(f, "whether the file named the new session", strings.Contains(string(*atCreate.Load()), fmt.Sprint(s.Stats().SessionID)), true)

		f.abandon(s)
		f.restart(file)
		f.nodeIsGone(second)
	})
}

func TestRecordOfAnExpiredSessionIsNoTrouble(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		file := f.newFile()
		s, _ := f.owner(file)
		f.ExpireSilently(s)
		f.abandon(s)
		book := f.restart(file)
		equal(f, "warnings and closes", []int{book.count("WARN"), book.count("session is closed")}, []int{0, 0})
	})
}

// A container that restarts sees the same file under a new mount, and perhaps a new name.
func TestSessionFileIsKnownByItsInodeAndNotItsName(t *testing.T) {
	onBoth(t, func(f *fixture) {
		for _, rename := range []func(old, new string) error{os.Rename, os.Link, os.Symlink} {
			file, other := f.newFile(), f.newFile()
			s, h := f.owner(file)
			f.abandon(s)
			f.ok(rename(file, other))
			f.ok(os.Chmod(other, 0o660)) // as Kubernetes does for an fsGroup
			f.restart(other)
			f.nodeIsGone(h)
		}
	})
}

func TestLockedSessionFileFailsConnectUnderEveryName(t *testing.T) {
	onBoth(t, func(f *fixture) {
		file, hard, soft := f.newFile(), f.newFile(), f.newFile()
		s, h := f.owner(file)
		record := f.readFile(file)
		f.writeFile(file, record) // as when a copy is copied back
		f.ok(os.Link(file, hard))
		f.ok(os.Symlink(file, soft))
		for _, name := range []string{file, hard, soft} {
			f.refusesFile(name, "locked by another Session")
		}
		equal(f, "the file", f.readFile(file), record)
		f.undisturbed(s, h)
	})
}

func TestConnectWaitsBrieflyForADyingOwner(t *testing.T) {
	inBubble(t, func(f *fixture) {
		file := f.newFile()
		s, h := f.owner(file)
		f.cut(s)
		time.AfterFunc(100*time.Millisecond, func() { _ = s.Close() })
		f.restart(file)
		f.nodeIsGone(h)
	})
}

func TestSessionFileNeverClosesALiveSession(t *testing.T) {
	// relabel gives a record the inode of another file, as a disk image on another machine has.
	relabel := func(f *fixture, record string, edits ...string) string {
		inode := func(name string) string {
			info, err := os.Stat(name)
			f.ok(err)
			return fmt.Sprintf(`"inode":%d,`, info.Sys().(*syscall.Stat_t).Ino)
		}
		other := f.newFile()
		f.writeFile(other, "")
		f.writeFile(other, strings.NewReplacer(append(edits, inode(record), inode(other))...).Replace(f.readFile(record)))
		return other
	}
	copyOf := func(f *fixture, file string) string {
		other := f.newFile()
		f.writeFile(other, f.readFile(file))
		return other
	}
	// Each case returns the path that the second process is given.
	cases := []struct {
		name, warning string
		prepare       func(f *fixture, file string) string
	}{
		{"copy", "a copy", copyOf},
		{"copy moved over the original", "a copy", func(f *fixture, file string) string {
			f.ok(os.Rename(copyOf(f, file), file))
			return file
		}},
		{"deleted and restored", "a copy", func(f *fixture, file string) string {
			record := f.readFile(file)
			f.ok(os.Remove(file))
			f.writeFile(file, record)
			return file
		}},
		{"deleted", "", func(f *fixture, file string) string {
			f.ok(os.Remove(file))
			return file
		}},
		{"another device", "a copy", func(f *fixture, file string) string { return relabel(f, file, `"device":`, `"device":1`) }},
		{"another boot", "another machine", func(f *fixture, file string) string { return relabel(f, file, `"boot":"`, `"boot":"0`) }},
		{"another ensemble", "other servers", func(f *fixture, file string) string { return relabel(f, file, f.Addr(), "zk.invalid:2181") }},
		{"later format", "format 2", func(f *fixture, file string) string { return relabel(f, file, `file":1`, `file":2`) }},
		{"torn", "damaged", func(f *fixture, file string) string { return relabel(f, file, `"}`, "") }},
	}
	onBoth(t, func(f *fixture) {
		for _, c := range cases {
			f.Log(c.name)
			file := f.newFile()
			s, h := f.owner(file)
			book := f.restart(c.prepare(f, file))
			f.undisturbed(s, h)
			if c.warning != "" {
				book.await(f, c.warning)
			}
			f.ok(s.Close())
		}

		// With no edit the forgery works, so each case above failed for its own reason.
		file := f.newFile()
		_, h := f.owner(file)
		f.restart(relabel(f, file))
		f.nodeIsGone(h)
	})
}

// editRecord changes the fields of a session file in place.
func (f *fixture) editRecord(file string, edit func(fields map[string]json.RawMessage)) {
	f.Helper()
	var fields map[string]json.RawMessage
	f.ok(json.Unmarshal([]byte(f.readFile(file)), &fields))
	edit(fields)
	data, err := json.Marshal(fields)
	f.ok(err)
	f.writeFile(file, string(data))
}

// reissue has the record in file name the live session s, as if a server that rebooted had
// given s the recorded ID, and therefore the recorded password.
func (f *fixture) reissue(file string, s *tenure.Session) {
	f.Helper()
	live := f.Proxy(s).Session()
	f.editRecord(file, func(fields map[string]json.RawMessage) {
		fields["session"], _ = json.Marshal(live.Session)
		fields["password"], _ = json.Marshal(live.Password)
	})
}

func (f *fixture) joinGroup(s *tenure.Session) {
	f.Helper()
	f.ok(errOf(s.Group(f.Path+"-group", tenure.WithID("web1")).Join(f.ctx, nil)))
}

func TestSessionThatGetsADeadOnesIDIsNeverClosed(t *testing.T) {
	onBoth(t, func(f *fixture) {
		for name, use := range map[string]func(*tenure.Session){
			"idle":   func(*tenure.Session) {},
			"holder": func(s *tenure.Session) { f.acquire(f.ctx, s.Mutex(f.Path)) },
			"member": f.joinGroup,
		} {
			f.Log(name)
			file := f.newFile()
			dead := f.session(tenure.WithSessionFile(file))
			use(dead)
			f.ExpireSilently(dead)
			f.abandon(dead)

			live := f.session()
			f.joinGroup(live)
			h := f.acquire(f.ctx, live.Mutex(f.Path))
			f.reissue(file, live)
			f.restart(file)
			f.undisturbed(live, h)
			f.ok(live.Close())
		}
	})
}

// The same steps on a wiped server give the same session IDs, paths and zxids.
func TestRecordThatOutlivesAWipeClosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, suite.InMemory(t, zkserver.Config{RepeatIDs: true}))
		f.Wipe()
		f.Start()
		file := f.newFile()
		dead := f.session(tenure.WithSessionFile(file))
		f.joinGroup(dead)
		pass(time.Millisecond)
		id := dead.Stats().SessionID
		f.abandon(dead)
		f.Wipe()
		f.Start()

		live := f.session()
		equal(f, "the session's ID", live.Stats().SessionID, id)
		f.joinGroup(live)
		h := f.acquire(f.ctx, live.Mutex(f.Path))
		f.restart(file)
		f.undisturbed(live, h)
	})
}

func TestSessionThatWasGivenUpIsNotClosedOnAWipedServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, suite.InMemory(t, zkserver.Config{RepeatIDs: true}))
		f.Wipe()
		f.Start()
		f.timeout = bubbleTimeout
		var cutOff []*tenure.Session
		for range 2 {
			s := f.session()
			for range 10 {
				f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
			}
			f.cut(s)
			cutOff = append(cutOff, s)
		}
		f.Wipe()
		f.Start()
		first, second := f.session(), f.session()
		equal(f, "the session's ID", first.Stats().SessionID, cutOff[0].Stats().SessionID)
		firstHold, secondHold := f.acquire(f.ctx, first.Mutex(f.Path)), f.acquire(f.ctx, second.Mutex(f.Path+"-2"))

		f.Heal(cutOff[0])
		f.ok(cutOff[0].Close())
		pass(bubbleTimeout * 3 / 2)
		f.heal(cutOff[1])
		f.undisturbed(first, firstHold)
		f.undisturbed(second, secondHold)
	})
}

func TestDeadSessionIsKnownByWhicheverNodeItStillHas(t *testing.T) {
	onBoth(t, func(f *fixture) {
		lock := func(s *tenure.Session, name string) *tenure.Hold { return f.acquire(f.ctx, s.Mutex(f.Path+name)) }
		for name, use := range map[string]func(*tenure.Session){
			"first released": func(s *tenure.Session) {
				first := lock(s, "/first-with-a-long-name")
				lock(s, "/second")
				f.ok(first.Release())
			},
			"last released": func(s *tenure.Session) {
				lock(s, "/first")
				f.ok(lock(s, "/second").Release())
			},
			"permit": func(s *tenure.Session) { f.acquire(f.ctx, s.Semaphore(f.Path+"/pool", 2)) },
			"ranked": func(s *tenure.Session) { f.win(f.ctx, s.Election(f.Path+"/leader", tenure.WithPriority(3))) },
			"member": func(s *tenure.Session) {
				first := lock(s, "/first")
				f.joinGroup(s)
				f.ok(first.Release())
			},
		} {
			file := f.newFile()
			s := f.session(tenure.WithSessionFile(file))
			use(s)
			f.abandon(s)
			equal(f, name+": closes", f.restart(file).count("session is closed"), 1)
		}
	})
}

// Such a record names no node, so only its age can show that its ID has not been given out again.
func TestRecordOfAnEarlierReleaseIsUsedWhileItIsYoungerThanTheServersUptime(t *testing.T) {
	t.Parallel()
	f := newFixture(t, suite.Shared(t))
	for _, age := range []time.Duration{0, 20 * 365 * 24 * time.Hour} {
		file := f.newFile()
		s := f.session(tenure.WithSessionFile(file))
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		f.abandon(s)
		f.editRecord(file, func(fields map[string]json.RawMessage) { delete(fields, "witness") })
		written := time.Now().Add(-age)
		f.ok(os.Chtimes(file, written, written))
		book := f.restart(file)
		if age == 0 {
			f.nodeIsGone(h)
		} else {
			f.nodeStays(h)
			book.await(f, "earlier release")
		}
	}
}

func TestRemainsOfARecordAreReplacedWithAWarning(t *testing.T) {
	inBubble(t, func(f *fixture) {
		for _, text := range []string{"{", `{"tenure_ses`, `{"tenure_session_file":1}`, "\x00\x00\x00", "\ufeff" + `{"tenure_session_file":1}`} {
			file := f.newFile()
			f.writeFile(file, text)
			equal(f, "warnings", f.restart(file).count("damaged"), 1)
			equal(f, "the file", f.readFile(file), "")
		}
	})
}

func TestFileSystemThatIsNotKnownToBeLocalIsLeftAlone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it takes /proc for such a file system")
	}
	inBubble(t, func(f *fixture) {
		const file = "/proc/self/comm"
		before := f.readFile(file)
		equal(f, "warnings", f.restart(file).count("not known to be local"), 1)
		equal(f, "the file", f.readFile(file), before)
	})
}

func TestWrongPathFailsConnectAndHarmsNoFile(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.is(errOf(tenure.Connect(f.ctx, "a", noDial(f.T), tenure.WithSessionFile(""))), tenure.ErrInvalidOption)
		f.refusesFile(f.TempDir(), "is a directory")
		f.refusesFile(filepath.Join(f.newFile(), "below"), "no such file or directory")
		pipe, config := f.newFile(), f.newFile()
		f.ok(syscall.Mkfifo(pipe, 0o600))
		f.refusesFile(pipe, "not a regular file")

		f.writeFile(config, `{"port": 80}`)
		before, err := os.Stat(config)
		f.ok(err)
		f.refusesFile(config, "something other than a session")
		after, err := os.Stat(config)
		f.ok(err)
		equal(f, "the mode", after.Mode(), before.Mode())
		equal(f, "the file", f.readFile(config), `{"port": 80}`)

		if foreign := f.newFile(); os.Geteuid() == 0 { // only root can give a file away
			f.writeFile(foreign, "")
			f.ok(os.Chown(foreign, 1, 1))
			f.refusesFile(foreign, "another user")
		}
	})
}

// Each attempt to close a session resumes it, which would keep it alive through a crash loop.
func TestDeadSessionThatCannotBeClosedStillExpires(t *testing.T) {
	inBubble(t, func(f *fixture) {
		file := f.newFile()
		s, h := f.owner(file)
		f.abandon(s)
		network := proxy.New(f.Dial)
		defer network.Close()
		network.AddHook(func(_ context.Context, fr proxy.Frame) proxy.Verdict {
			if proxy.Request(wire.OpClose)(fr) {
				return proxy.Disconnect
			}
			return proxy.Pass
		})
		book := new(logBook)
		for range 4 {
			s, err := tenure.Connect(f.ctx, f.Addr(), book.option(), tenure.WithSessionFile(file), tenure.WithDialer(network.Dial))
			f.ok(err)
			network.Cut()
			f.ok(s.Close())
			network.Heal()
			pass(bubbleTimeout / 12)
		}
		f.nodeIsGone(h)
		book.await(f, "cannot close the last process's session")
	})
}

func TestDeadSessionIsClosedWithTLSAndRequiredAuthentication(t *testing.T) {
	t.Parallel()
	ca := newCA(t)
	flags := []string{"-Dzookeeper.enforce.auth.enabled=true", "-Dzookeeper.enforce.auth.schemes=digest"}
	f := newFixture(t, suite.Private(t, zkreal.Config{TLS: ca, JVMFlags: flags}))
	addr, network := f.Cluster.Servers[0].TLSAddr(), proxy.NewOpaque(nil)
	f.Cleanup(network.Close)
	opts := []tenure.Option{tenure.WithTLS(f.clientTLS(ca)), tenure.WithDigestAuth("app", "secret"), tenure.WithSessionFile(f.newFile())}
	s := f.connect(addr, append(opts, tenure.WithDialer(network.Dial))...)
	f.acquire(f.ctx, s.Mutex(f.Path))
	network.Cut()
	f.ok(s.Close())

	book := new(logBook)
	next := f.connect(addr, append(opts, book.option())...)
	f.ok(errOf(next.Mutex(f.Path).TryAcquire(f.ctx)))
	book.await(f, "the last process's session is closed")
}
