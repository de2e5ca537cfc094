package wire_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestFramesHaveTheProtocolsBytes(t *testing.T) {
	for want, got := range map[string][]byte{
		"0000001f 00000000 0000000000000005 00002710 0000000000000007 00000002 7077 00": wire.Hello{LastZxid: 5, Timeout: 10 * time.Second, Session: 7, Password: []byte("pw")}.Frame(),
		"00000015 00000000 00002710 0000000000000007 ffffffff 00":                       wire.Welcome{Timeout: 10 * time.Second, Session: 7}.Frame(),
		"0000001e ffffffff ffffffffffffffff 00000000 00000002 00000003 00000002 2f61":   serverwire.WatchEventFrame(wire.WatchEvent{Change: wire.Deleted, Path: "/a"}),
	} {
		if hex.EncodeToString(got) != strings.ReplaceAll(want, " ", "") {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestReadFrameRefusesWhatIsShortOrOverItsLimit(t *testing.T) {
	for stream, want := range map[string]error{
		"":                      io.EOF,
		"\x00\x00":              io.ErrUnexpectedEOF,
		"\x00\x00\x00\x04abc":   io.ErrUnexpectedEOF,
		"\x00\x00\x00\x04abcde": nil,
		"\x00\x00\x00\x05abcde": wire.ErrMalformed,
		"\xff\xff\xff\xff":      wire.ErrMalformed,
	} {
		frame, err := wire.ReadFrame(strings.NewReader(stream), 4)
		if !errors.Is(err, want) || err == nil && string(frame) != stream[:8] {
			t.Errorf("%q: got %q and %v, want %v", stream, frame, err, want)
		}
	}
}

func TestWelcomeNeedsVersionZeroAndATimeout(t *testing.T) {
	otherVersion := wire.Welcome{Timeout: time.Second, Session: 1}.Frame()
	otherVersion[7] = 1
	for _, frame := range [][]byte{otherVersion, wire.Welcome{Session: 1}.Frame(), wire.Welcome{Session: 1, Timeout: -time.Second}.Frame()} {
		if w, err := wire.ParseWelcome(frame[4:]); err == nil {
			t.Errorf("accepted %+v", w)
		}
	}
	if _, err := wire.ParseWelcome(wire.Welcome{}.Frame()[4:]); err != nil {
		t.Errorf("an expiry: %v", err)
	}
}

var (
	txn      = wire.Request{Op: wire.OpMulti, Ops: []wire.Request{{Op: wire.OpCheck}, {Op: wire.OpCreate}, {Op: wire.OpSetData}, {Op: wire.OpDelete}}}
	requests = []wire.Request{{Op: wire.OpCreate}, {Op: wire.OpSync}, {Op: wire.OpExists}, {Op: wire.OpSetData}, {Op: wire.OpGetData}, {Op: wire.OpChildren}, txn}
)

// result returns what follows the header in the reply to req.
func result(req wire.Request, whole wire.Reply) []byte {
	r := wire.Reply{Path: "/a", Data: []byte("data"), Children: []string{"x", ""}}
	var e wire.Encoder
	if req.Op == wire.OpMulti {
		serverwire.WriteMultiResult(&e, req.Ops, whole, []wire.Reply{r, r, r, r})
	} else {
		serverwire.WriteResult(&e, req.Op, r)
	}
	return e.Frame()[4:]
}

func TestCheckReplyAcceptsAWholeReplyAndNoPartOfIt(t *testing.T) {
	for _, req := range requests {
		body := result(req, wire.Reply{})
		for n := range len(body) + 1 {
			if code, _, err := wire.CheckReply(&req, body[:n]); code != wire.OK || (err == nil) != (n == len(body)) {
				t.Errorf("opcode %d, %d of %d bytes: %v, %v", req.Op, n, len(body), code, err)
			}
		}
	}
}

func TestCheckReplyFindsTheStepThatFailed(t *testing.T) {
	for want := range txn.Ops {
		if code, step, err := wire.CheckReply(&txn, result(txn, wire.Reply{Code: wire.BadVersion, Failed: want})); code != wire.BadVersion || step != want || err != nil {
			t.Errorf("step %d: got %v, %d, %v", want, code, step, err)
		}
	}
}

func TestCheckReplyRefusesWhatTheDriverWouldMisread(t *testing.T) {
	const stat = 68
	padded := func(s string) []byte { return append([]byte(s), make([]byte, stat)...) }
	for name, c := range map[string]struct {
		req  wire.Request
		body []byte
	}{
		"huge count":     {wire.Request{Op: wire.OpChildren}, padded("\x7f\xff\xff\xff")},
		"null vector":    {wire.Request{Op: wire.OpChildren}, padded("\xff\xff\xff\xff")},
		"null name":      {wire.Request{Op: wire.OpChildren}, padded("\x00\x00\x00\x01\xff\xff\xff\xff")},
		"negative data":  {wire.Request{Op: wire.OpGetData}, padded("\xff\xff\xff\xfe")},
		"too few steps":  {txn, result(wire.Request{Op: wire.OpMulti, Ops: txn.Ops[:3]}, wire.Reply{})},
		"too many steps": {wire.Request{Op: wire.OpMulti, Ops: txn.Ops[:3]}, result(txn, wire.Reply{})},
		"another step":   {wire.Request{Op: wire.OpMulti, Ops: txn.Ops[3:]}, result(wire.Request{Op: wire.OpMulti, Ops: txn.Ops[:1]}, wire.Reply{})},
		"no failed step": {txn, result(txn, wire.Reply{Code: wire.NoNode, Failed: len(txn.Ops)})},
	} {
		if _, _, err := wire.CheckReply(&c.req, c.body); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// FuzzCheckReply checks that a failed step is one of the request's, since callers index with it.
func FuzzCheckReply(f *testing.F) {
	for i, req := range requests {
		f.Add(uint8(i), result(req, wire.Reply{}))
		f.Add(uint8(i), result(req, wire.Reply{Code: wire.NoNode, Failed: 1}))
	}
	f.Fuzz(func(t *testing.T, i uint8, body []byte) {
		req := requests[int(i)%len(requests)]
		code, step, err := wire.CheckReply(&req, body)
		if code != wire.OK && (err != nil || step < 0 || step >= len(req.Ops)) {
			t.Errorf("opcode %d: %v at step %d, with the error %v", req.Op, code, step, err)
		}
	})
}

// FuzzFrames checks that what is parsed survives being encoded and parsed again.
func FuzzFrames(f *testing.F) {
	f.Add(wire.Hello{LastZxid: 5, Timeout: time.Second, Session: 7, Password: []byte("pw")}.Frame())
	f.Add(wire.Welcome{Timeout: time.Second, Session: 7}.Frame())
	f.Add(serverwire.WatchEventFrame(wire.WatchEvent{Change: wire.Deleted, Path: "/a"}))
	f.Add([]byte("HTTP/1.1 200 OK\r\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		frame, err := wire.ReadFrame(bytes.NewReader(stream), wire.MaxHandshake)
		if err != nil {
			return
		}
		if !bytes.HasPrefix(stream, frame) || len(frame) > 4+wire.MaxHandshake {
			t.Fatalf("the frame is %x", frame)
		}
		roundTrip(t, frame, 4, serverwire.ParseHello, wire.Hello.Frame)
		roundTrip(t, frame, 4, wire.ParseWelcome, wire.Welcome.Frame)
		roundTrip(t, frame, 4+wire.HeaderSize, wire.ParseWatchEvent, serverwire.WatchEventFrame)

		d := wire.NewDecoder(frame[4:])
		if req, _ := serverwire.ReadRequest(d, wire.Op(d.Int32())); len(req.Path)+len(req.Data)+len(req.ACL)+len(req.Ops) > len(frame) {
			t.Errorf("%d bytes gave %+v", len(frame), req)
		}
	})
}

func roundTrip[T any](t *testing.T, frame []byte, skip int, parse func([]byte) (T, error), encode func(T) []byte) {
	first, err := parse(frame[min(skip, len(frame)):])
	if err != nil {
		return
	}
	if second, err := parse(encode(first)[skip:]); err != nil || !reflect.DeepEqual(first, second) {
		t.Errorf("%+v became %+v, %v", first, second, err)
	}
}
