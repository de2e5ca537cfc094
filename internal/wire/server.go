package wire

// This file is the server's half of the codec, for the test server and the
// fault proxy.

// Opcodes that only other clients send.
const (
	OpGetACL       Op = 6
	OpSetACL       Op = 7
	OpChildrenOnly Op = 8  // getChildren, which returns no Stat
	OpCreateStat   Op = 15 // create2, which also returns the node's Stat
)

// Replay is the body of a setWatches request: the watches that a client had
// on its last connection.
type Replay struct {
	Since                 int64 // the last zxid that the client saw
	Data, Exist, Children []string
}

// Replay reads the body of a setWatches request.
func (d *Decoder) Replay() Replay {
	return Replay{Since: d.Int64(), Data: d.Texts(), Exist: d.Texts(), Children: d.Texts()}
}

// Texts reads a vector of strings.
func (d *Decoder) Texts() []string {
	var texts []string
	for range d.Count() {
		texts = append(texts, d.Text())
	}
	return texts
}

// ACLs reads an access list.
func (d *Decoder) ACLs() []ACL {
	var acl []ACL
	for range d.Count() {
		acl = append(acl, ACL{Perms: d.Int32(), Scheme: d.Text(), ID: d.Text()})
	}
	return acl
}

// Request reads the body of a request on the data tree. It reads nothing for
// any other op.
func (d *Decoder) Request(op Op) Request {
	switch op {
	case OpCreate, OpCreateStat, OpCreateContainer:
		return Request{Op: op, Path: d.Text(), Data: d.Bytes(), ACL: d.ACLs(), Flags: d.Int32()}
	case OpDelete, OpCheck:
		return Request{Op: op, Path: d.Text(), Version: d.Int32()}
	case OpSetData:
		return Request{Op: op, Path: d.Text(), Data: d.Bytes(), Version: d.Int32()}
	case OpSetACL:
		return Request{Op: op, Path: d.Text(), ACL: d.ACLs(), Version: d.Int32()}
	case OpExists, OpGetData, OpChildren, OpChildrenOnly:
		return Request{Op: op, Path: d.Text(), Watch: d.Bool()}
	case OpSync, OpGetACL, OpEphemerals:
		return Request{Op: op, Path: d.Text()}
	case OpMulti:
		return Request{Op: op, Ops: d.steps()}
	default:
		return Request{Op: op}
	}
}

func (d *Decoder) steps() []Request {
	var steps []Request
	for {
		op, done := Op(d.Int32()), d.Bool()
		d.Int32()
		if done || d.Err() != nil {
			return steps
		}
		switch op {
		case OpCreate, OpCreateStat, OpCreateContainer:
			// Inside a multi the flags decide the kind of create, not the opcode.
			step := d.Request(OpCreate)
			if step.Flags == FlagContainer {
				step.Op = OpCreateContainer
			}
			steps = append(steps, step)
		case OpDelete, OpSetData, OpCheck:
			steps = append(steps, d.Request(op))
		default:
			d.fail()
		}
	}
}

// Texts writes a vector of strings.
func (e *Encoder) Texts(texts []string) {
	e.Int32(int32(len(texts)))
	for _, s := range texts {
		e.Text(s)
	}
}

// ACLs writes an access list.
func (e *Encoder) ACLs(acl []ACL) {
	e.Int32(int32(len(acl)))
	for _, a := range acl {
		e.Int32(a.Perms)
		e.Text(a.Scheme)
		e.Text(a.ID)
	}
}

// Result writes what follows the header when a request other than a multi or
// a getACL has succeeded.
func (e *Encoder) Result(op Op, r Reply) {
	switch op {
	case OpCreate, OpSync:
		e.Text(r.Path)
	case OpCreateStat, OpCreateContainer:
		e.Text(r.Path)
		e.Stat(r.Stat)
	case OpExists, OpSetData, OpSetACL:
		e.Stat(r.Stat)
	case OpGetData:
		e.Bytes(r.Data)
		e.Stat(r.Stat)
	case OpChildrenOnly, OpEphemerals:
		e.Texts(r.Children)
	case OpChildren:
		e.Texts(r.Children)
		e.Stat(r.Stat)
	default:
	}
}

// MultiResult writes what follows the header in the reply to a multi, which is
// OK even if the multi failed. If it succeeded, results has one entry a step.
func (e *Encoder) MultiResult(steps []Request, whole Reply, results []Reply) {
	for i, step := range steps {
		if whole.Code == OK {
			op := step.Op
			if op == OpCreateContainer {
				op = OpCreateStat
			}
			e.StepHeader(op, false, OK)
			e.Result(op, results[i])
			continue
		}
		code := whole.Code
		if i < whole.Failed {
			code = OK
		} else if i > whole.Failed {
			code = RuntimeInconsistency
		}
		e.StepHeader(OpError, false, code)
		e.Int32(int32(code))
	}
	e.StepHeader(OpError, true, -1)
}

// StepHeader writes what comes before each step of a multi, and after the last.
func (e *Encoder) StepHeader(op Op, done bool, code Code) {
	e.Int32(int32(op))
	e.Bool(done)
	e.Int32(int32(code))
}

// Frame encodes n as a server sends it.
func (n WatchEvent) Frame() []byte {
	const connected = 3 // the session's state
	var e Encoder
	e.Header(Header{Xid: XidWatchEvent, Zxid: -1})
	e.Int32(int32(n.Change))
	e.Int32(connected)
	e.Text(n.Path)
	return e.Frame()
}
