// Package serverwire is the server's half of ZooKeeper's codec: it reads
// requests and writes replies. The library never does either, so this is kept
// apart from package wire, for the test server, the fault proxy and tests that
// play a server.
package serverwire

import (
	"time"

	"github.com/tenure-go/tenure/internal/wire"
)

// These opcodes are sent only by clients other than ours.
const (
	OpSetACL       wire.Op = 7
	OpChildrenOnly wire.Op = 8  // getChildren, which returns no Stat
	OpCreateStat   wire.Op = 15 // create2, which also returns the node's Stat
	OpSetWatches   wire.Op = 101
)

// runtimeInconsistency is the result of each step of a multi after the one that failed.
const runtimeInconsistency wire.Code = -2

// ParseHello decodes the body of a connection's first frame.
func ParseHello(body []byte) (wire.Hello, error) {
	d := wire.NewDecoder(body)
	d.Int32() // protocol version
	h := wire.Hello{LastZxid: d.Int64(), Timeout: time.Duration(d.Int32()) * time.Millisecond, Session: d.Int64(), Password: d.Bytes()}
	return h, d.Err()
}

// Replay is the body of a setWatches request: the watches that a client had
// on its last connection.
type Replay struct {
	Since                 int64 // the last zxid that the client saw
	Data, Exist, Children []string
}

// ReadReplay reads the body of a setWatches request.
func ReadReplay(d *wire.Decoder) Replay {
	return Replay{Since: d.Int64(), Data: d.Texts(), Exist: d.Texts(), Children: d.Texts()}
}

// ReadACLs reads an access list.
func ReadACLs(d *wire.Decoder) []wire.ACL {
	var acl []wire.ACL
	for range d.Count() {
		acl = append(acl, wire.ACL{Perms: d.Int32(), Scheme: d.Text(), ID: d.Text()})
	}
	return acl
}

// ReadRequest reads the body of a request on the data tree, and reads nothing
// for any other op. With an error it returns as much as it could read.
func ReadRequest(d *wire.Decoder, op wire.Op) (wire.Request, error) {
	req := wire.Request{Op: op}
	switch op {
	case wire.OpCreate, OpCreateStat, wire.OpCreateContainer:
		req.Path, req.Data, req.ACL, req.Flags = d.Text(), d.Bytes(), ReadACLs(d), d.Int32()
	case wire.OpDelete, wire.OpCheck, wire.OpRemoveWatch:
		req.Path, req.Version = d.Text(), d.Int32()
	case wire.OpSetData:
		req.Path, req.Data, req.Version = d.Text(), d.Bytes(), d.Int32()
	case OpSetACL:
		req.Path, req.ACL, req.Version = d.Text(), ReadACLs(d), d.Int32()
	case wire.OpExists, wire.OpGetData, wire.OpChildren, OpChildrenOnly:
		req.Path, req.Watch = d.Text(), d.Bool()
	case wire.OpSync, wire.OpGetACL, wire.OpEphemerals:
		req.Path = d.Text()
	case wire.OpMulti:
		return readMulti(d)
	default:
	}
	return req, d.Err()
}

func readMulti(d *wire.Decoder) (wire.Request, error) {
	multi := wire.Request{Op: wire.OpMulti}
	for {
		op, done := wire.Op(d.Int32()), d.Bool()
		d.Int32()
		if done || d.Err() != nil {
			return multi, d.Err()
		}
		switch op {
		case wire.OpCreate, OpCreateStat, wire.OpCreateContainer:
			op = wire.OpCreate // inside a multi the flags decide the kind of create, not the opcode
		case wire.OpDelete, wire.OpSetData, wire.OpCheck:
		default:
			return multi, wire.ErrMalformed
		}
		step, _ := ReadRequest(d, op) // d keeps the error, and the next turn returns it
		if step.Flags == wire.FlagContainer {
			step.Op = wire.OpCreateContainer
		}
		multi.Ops = append(multi.Ops, step)
	}
}

// WriteStat writes a node's metadata.
func WriteStat(e *wire.Encoder, s wire.Stat) {
	e.Int64(s.Czxid)
	e.Int64(s.Mzxid)
	e.Int64(s.Ctime)
	e.Int64(s.Mtime)
	e.Int32(s.Version)
	e.Int32(s.Cversion)
	e.Int32(s.Aversion)
	e.Int64(s.EphemeralOwner)
	e.Int32(s.DataLength)
	e.Int32(s.NumChildren)
	e.Int64(s.Pzxid)
}

// WriteTexts writes a vector of strings.
func WriteTexts(e *wire.Encoder, texts []string) {
	e.Int32(int32(len(texts)))
	for _, s := range texts {
		e.Text(s)
	}
}

// WriteACLs writes an access list.
func WriteACLs(e *wire.Encoder, acl []wire.ACL) {
	e.Int32(int32(len(acl)))
	for _, a := range acl {
		e.Int32(a.Perms)
		e.Text(a.Scheme)
		e.Text(a.ID)
	}
}

// WriteResult writes what follows the header when a request other than a multi
// has succeeded.
func WriteResult(e *wire.Encoder, op wire.Op, r wire.Reply) {
	switch op {
	case wire.OpCreate, wire.OpSync:
		e.Text(r.Path)
	case OpCreateStat, wire.OpCreateContainer:
		e.Text(r.Path)
		WriteStat(e, r.Stat)
	case wire.OpExists, wire.OpSetData, OpSetACL:
		WriteStat(e, r.Stat)
	case wire.OpGetData:
		e.Bytes(r.Data)
		WriteStat(e, r.Stat)
	case wire.OpGetACL:
		WriteACLs(e, r.ACL)
		WriteStat(e, r.Stat)
	case OpChildrenOnly, wire.OpEphemerals:
		WriteTexts(e, r.Children)
	case wire.OpChildren:
		WriteTexts(e, r.Children)
		WriteStat(e, r.Stat)
	default:
	}
}

// WriteMultiResult writes what follows the header in the reply to a multi, which is
// OK even if the multi failed. If it succeeded, results has one entry a step.
func WriteMultiResult(e *wire.Encoder, steps []wire.Request, whole wire.Reply, results []wire.Reply) {
	for i, step := range steps {
		if whole.Code == wire.OK {
			op := step.Op
			if op == wire.OpCreateContainer {
				op = OpCreateStat
			}
			WriteStepHeader(e, op, false, wire.OK)
			WriteResult(e, op, results[i])
			continue
		}
		code := whole.Code
		if i < whole.Failed {
			code = wire.OK
		} else if i > whole.Failed {
			code = runtimeInconsistency
		}
		WriteStepHeader(e, wire.OpError, false, code)
		e.Int32(int32(code))
	}
	WriteStepHeader(e, wire.OpError, true, -1)
}

// WriteStepHeader writes what comes before each step of a multi, and after the last.
func WriteStepHeader(e *wire.Encoder, op wire.Op, done bool, code wire.Code) {
	e.Int32(int32(op))
	e.Bool(done)
	e.Int32(int32(code))
}

// WatchEventFrame encodes ev as a server sends it.
func WatchEventFrame(ev wire.WatchEvent) []byte {
	const connected = 3 // the session's state
	var e wire.Encoder
	e.Header(wire.Header{Xid: wire.XidWatchEvent, Zxid: -1})
	e.Int32(int32(ev.Change))
	e.Int32(connected)
	e.Text(ev.Path)
	return e.Frame()
}
