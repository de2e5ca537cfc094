package wire

import "fmt"

// HeaderSize is the length of an encoded Header.
const HeaderSize = 16

// Header starts every frame from the server but the Welcome.
type Header struct {
	Xid  int32
	Zxid int64
	Code Code
}

// Header reads a reply's header.
func (d *Decoder) Header() Header {
	return Header{Xid: d.Int32(), Zxid: d.Int64(), Code: Code(d.Int32())}
}

// Header writes a reply's header.
func (e *Encoder) Header(h Header) {
	e.Int32(h.Xid)
	e.Int64(h.Zxid)
	e.Int32(int32(h.Code))
}

// ParseWatchEvent decodes what follows the header of a watch event.
func ParseWatchEvent(body []byte) (WatchEvent, error) {
	d := NewDecoder(body)
	change := Change(d.Int32())
	d.Int32() // the session's state
	return WatchEvent{Change: change, Path: d.Text()}, d.Err()
}

// CheckReply checks that every length fits the frame, in the body that follows an OK
// header in the reply to req. A multi that failed also has an OK header, so CheckReply
// returns the code and the index of the step that failed.
func CheckReply(req *Request, body []byte) (code Code, step int, err error) {
	d := NewDecoder(body)
	if req.Op == OpMulti {
		code, step = d.skipMulti(req.Ops)
	} else {
		d.skipResult(req.Op)
	}
	if d.err != nil {
		return OK, 0, fmt.Errorf("%w in the reply to opcode %d", ErrMalformed, req.Op)
	}
	return code, step, nil
}

func (d *Decoder) skipResult(op Op) {
	switch op {
	case OpCreate, OpCreateContainer, OpSync:
		d.skipText()
	case OpExists, OpSetData:
		d.Stat()
	case OpGetData:
		d.Bytes()
		d.Stat()
	case OpGetACL:
		for range d.Count() {
			d.Int32()
			d.skipText()
			d.skipText()
		}
		d.Stat()
	case OpEphemerals:
		d.Texts()
	case OpChildren:
		for range d.Count() {
			d.skipText()
		}
		d.Stat()
	}
}

// skipText skips a string. It refuses a null one, which go-zookeeper/zk cannot decode.
func (d *Decoder) skipText() { d.take(int(d.Int32())) }

func (d *Decoder) skipMulti(ops []Request) (code Code, step int) {
	failed := false
	for i := range ops {
		op, done := Op(d.Int32()), d.Bool()
		d.Int32()
		switch {
		case done || op != OpError && op != ops[i].Op:
			d.fail()
		case op != OpError:
			d.skipResult(op)
		default:
			failed = true
			c := Code(d.Int32())
			if code == OK && c != OK {
				code, step = c, i
			}
		}
	}
	d.Int32()
	done := d.Bool()
	if !done || failed && code == OK {
		d.fail()
	}
	d.Int32()
	return code, step
}
