package memnet_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tenure-go/tenure/internal/testkit/memnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWritesAreBufferedAndOutliveClose(t *testing.T) {
	a, b := memnet.Pipe()
	_, first := io.WriteString(a, "one ")
	_, second := io.WriteString(a, "two")
	if err := errors.Join(first, second, a.Close()); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(b); string(got) != "one two" || err != nil {
		t.Errorf("read %q, %v", got, err)
	}
	if _, err := io.WriteString(b, "late"); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a write to a closed peer gave %v", err)
	}
}

func TestBlockedReadEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		act   func(reader, peer net.Conn) error // after a second
		want  error
		after time.Duration
	}{
		"at its deadline":     {func(_, _ net.Conn) error { return nil }, os.ErrDeadlineExceeded, time.Minute},
		"at a moved deadline": {func(r, _ net.Conn) error { return r.SetDeadline(time.Now().Add(time.Hour)) }, os.ErrDeadlineExceeded, time.Hour + time.Second},
		"at its own close":    {func(r, _ net.Conn) error { return r.Close() }, net.ErrClosed, time.Second},
		"at the peer's close": {func(_, p net.Conn) error { return p.Close() }, io.EOF, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reader, peer := memnet.Pipe()
				start, acted := time.Now(), make(chan error, 1)
				time.AfterFunc(time.Second, func() { acted <- tc.act(reader, peer) })
				set := reader.SetReadDeadline(start.Add(time.Minute))
				if _, err := reader.Read(make([]byte, 1)); !errors.Is(err, tc.want) || time.Since(start) != tc.after {
					t.Errorf("got %v after %v, want %v after %v", err, time.Since(start), tc.want, tc.after)
				}
				if err := errors.Join(set, <-acted); err != nil {
					t.Error(err)
				}
			})
		})
	}
}
