package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestFramesHaveTheProtocolsBytes(t *testing.T) {
	for want, got := range map[string][]byte{
		"0000001f 00000000 0000000000000005 00002710 0000000000000007 00000002 7077 00": Hello{LastZxid: 5, Timeout: 10 * time.Second, Session: 7, Password: []byte("pw")}.Frame(),
		"00000015 00000000 00002710 0000000000000007 ffffffff 00":                       Welcome{Timeout: 10 * time.Second, Session: 7}.Frame(),
		"0000001e ffffffff ffffffffffffffff 00000000 00000002 00000003 00000002 2f61":   WatchEvent{Change: Deleted, Path: "/a"}.Frame(),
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
		"\x00\x00\x00\x05abcde": ErrMalformed,
		"\xff\xff\xff\xff":      ErrMalformed,
	} {
		frame, err := ReadFrame(strings.NewReader(stream), 4)
		if !errors.Is(err, want) || err == nil && string(frame) != stream[:8] {
			t.Errorf("%q: got %q and %v, want %v", stream, frame, err, want)
		}
	}
}

func TestWelcomeNeedsVersionZeroAndATimeout(t *testing.T) {
	otherVersion := Welcome{Timeout: time.Second, Session: 1}.Frame()
	otherVersion[7] = 1
	for _, frame := range [][]byte{otherVersion, Welcome{Session: 1}.Frame(), Welcome{Session: 1, Timeout: -time.Second}.Frame()} {
		if w, err := ParseWelcome(frame[4:]); err == nil {
			t.Errorf("accepted %+v", w)
		}
	}
	if _, err := ParseWelcome(Welcome{}.Frame()[4:]); err != nil {
		t.Errorf("an expiry: %v", err)
	}
}

var (
	txn      = Request{Op: OpMulti, Ops: []Request{{Op: OpCheck}, {Op: OpCreate}, {Op: OpSetData}, {Op: OpDelete}}}
	requests = []Request{{Op: OpCreate}, {Op: OpSync}, {Op: OpExists}, {Op: OpSetData}, {Op: OpGetData}, {Op: OpChildren}, txn}
)

// result returns what follows the header in the reply to req.
func result(req Request, whole Reply) []byte {
	r := Reply{Path: "/a", Data: []byte("data"), Children: []string{"x", ""}}
	var e Encoder
	if req.Op == OpMulti {
		e.MultiResult(req.Ops, whole, []Reply{r, r, r, r})
	} else {
		e.Result(req.Op, r)
	}
	return e.Frame()[4:]
}

func TestCheckReplyAcceptsAWholeReplyAndNoPartOfIt(t *testing.T) {
	for _, req := range requests {
		body := result(req, Reply{})
		for n := range len(body) + 1 {
			if code, _, err := CheckReply(&req, body[:n]); code != OK || (err == nil) != (n == len(body)) {
				t.Errorf("opcode %d, %d of %d bytes: %v, %v", req.Op, n, len(body), code, err)
			}
		}
	}
}

func TestCheckReplyFindsTheStepThatFailed(t *testing.T) {
	for want := range txn.Ops {
		if code, step, err := CheckReply(&txn, result(txn, Reply{Code: BadVersion, Failed: want})); code != BadVersion || step != want || err != nil {
			t.Errorf("step %d: got %v, %d, %v", want, code, step, err)
		}
	}
}

func TestCheckReplyRefusesWhatTheDriverWouldMisread(t *testing.T) {
	const stat = 68
	padded := func(s string) []byte { return append([]byte(s), make([]byte, stat)...) }
	for name, c := range map[string]struct {
		req  Request
		body []byte
	}{
		"huge count":     {Request{Op: OpChildren}, padded("\x7f\xff\xff\xff")},
		"null vector":    {Request{Op: OpChildren}, padded("\xff\xff\xff\xff")},
		"null name":      {Request{Op: OpChildren}, padded("\x00\x00\x00\x01\xff\xff\xff\xff")},
		"negative data":  {Request{Op: OpGetData}, padded("\xff\xff\xff\xfe")},
		"too few steps":  {txn, result(Request{Op: OpMulti, Ops: txn.Ops[:3]}, Reply{})},
		"too many steps": {Request{Op: OpMulti, Ops: txn.Ops[:3]}, result(txn, Reply{})},
		"another step":   {Request{Op: OpMulti, Ops: txn.Ops[3:]}, result(Request{Op: OpMulti, Ops: txn.Ops[:1]}, Reply{})},
		"no failed step": {txn, result(txn, Reply{Code: NoNode, Failed: len(txn.Ops)})},
	} {
		if _, _, err := CheckReply(&c.req, c.body); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// FuzzCheckReply checks that a failed step is one of the request's, since callers index with it.
func FuzzCheckReply(f *testing.F) {
	for i, req := range requests {
		f.Add(uint8(i), result(req, Reply{}))
		f.Add(uint8(i), result(req, Reply{Code: NoNode, Failed: 1}))
	}
	f.Fuzz(func(t *testing.T, i uint8, body []byte) {
		req := requests[int(i)%len(requests)]
		code, step, err := CheckReply(&req, body)
		if code != OK && (err != nil || step < 0 || step >= len(req.Ops)) {
			t.Errorf("opcode %d: %v at step %d, with the error %v", req.Op, code, step, err)
		}
	})
}

// FuzzFrames checks that what is parsed survives being encoded and parsed again.
func FuzzFrames(f *testing.F) {
	f.Add(Hello{LastZxid: 5, Timeout: time.Second, Session: 7, Password: []byte("pw")}.Frame())
	f.Add(Welcome{Timeout: time.Second, Session: 7}.Frame())
	f.Add(WatchEvent{Change: Deleted, Path: "/a"}.Frame())
	f.Add([]byte("HTTP/1.1 200 OK\r\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		frame, err := ReadFrame(bytes.NewReader(stream), MaxHandshake)
		if err != nil {
			return
		}
		if !bytes.HasPrefix(stream, frame) || len(frame) > 4+MaxHandshake {
			t.Fatalf("the frame is %x", frame)
		}
		roundTrip(t, frame, 4, ParseHello)
		roundTrip(t, frame, 4, ParseWelcome)
		roundTrip(t, frame, 4+HeaderSize, ParseWatchEvent)

		d := NewDecoder(frame[4:])
		if req := d.Request(Op(d.Int32())); len(req.Path)+len(req.Data)+len(req.ACL)+len(req.Ops) > len(frame) {
			t.Errorf("%d bytes gave %+v", len(frame), req)
		}
	})
}

func roundTrip[T interface{ Frame() []byte }](t *testing.T, frame []byte, skip int, parse func([]byte) (T, error)) {
	first, err := parse(frame[min(skip, len(frame)):])
	if err != nil {
		return
	}
	if second, err := parse(first.Frame()[skip:]); err != nil || !reflect.DeepEqual(first, second) {
		t.Errorf("%+v became %+v, %v", first, second, err)
	}
}
