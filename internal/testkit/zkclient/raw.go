package zkclient

import (
	"net"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/wire"
)

const maxReply = 16 << 20

// Raw is one connection that sends what it is told to, valid or not. It never
// pings or reconnects, and it shows the reply headers that drivers hide. It is not
// safe for concurrent use.
type Raw struct {
	net.Conn
	wire.Welcome
	WatchEvents []wire.WatchEvent // those that Receive has read so far

	xid int32
}

// Answer is a reply whose body is not yet decoded.
type Answer struct {
	wire.Header
	Body []byte
}

// handshake sends hello and reads the answer.
func (c *Raw) handshake(hello wire.Hello) error {
	if _, err := c.Write(hello.Frame()); err != nil {
		return err
	}
	body, err := c.read()
	if err != nil {
		return err
	}
	c.Welcome, err = wire.ParseWelcome(body)
	return err
}

// Resume returns the Hello that takes up c's session on another connection.
func (c *Raw) Resume() wire.Hello {
	return wire.Hello{Timeout: c.Timeout, Session: c.Session, Password: c.Password}
}

func (c *Raw) read() ([]byte, error) {
	if err := c.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}
	frame, err := wire.ReadFrame(c, maxReply)
	if err != nil {
		return nil, err
	}
	return frame[4:], nil
}

// Receive reads up to the next reply.
func (c *Raw) Receive() (Answer, error) {
	for {
		body, err := c.read()
		if err != nil {
			return Answer{}, err
		}
		d := wire.NewDecoder(body)
		header := d.Header()
		body = body[len(body)-d.Len():]
		if header.Xid != wire.XidWatchEvent {
			return Answer{header, body}, d.Err()
		}
		event, err := wire.ParseWatchEvent(body)
		if err != nil {
			return Answer{}, err
		}
		c.WatchEvents = append(c.WatchEvents, event)
	}
}

// Send sends req without waiting for its reply.
func (c *Raw) Send(req wire.Request) error {
	e := c.begin(req.Op)
	encode(e, req)
	_, err := c.Write(e.Frame())
	return err
}

// Do is Send and then Receive.
func (c *Raw) Do(req wire.Request) (Answer, error) {
	e := c.begin(req.Op)
	encode(e, req)
	return c.exchange(e)
}

// Auth presents credentials.
func (c *Raw) Auth(scheme, credentials string) (Answer, error) {
	e := c.begin(wire.OpAuth)
	e.Int32(0)
	e.Text(scheme)
	e.Text(credentials)
	return c.exchange(e)
}

// SetWatches replays watches.
func (c *Raw) SetWatches(r serverwire.Replay) (Answer, error) {
	e := c.begin(serverwire.OpSetWatches)
	e.Int64(r.Since)
	serverwire.WriteTexts(e, r.Data)
	serverwire.WriteTexts(e, r.Exist)
	serverwire.WriteTexts(e, r.Children)
	return c.exchange(e)
}

func (c *Raw) begin(op wire.Op) *wire.Encoder {
	var e wire.Encoder
	if op == wire.OpPing {
		e.Int32(wire.XidPing)
	} else {
		c.xid++
		e.Int32(c.xid)
	}
	e.Int32(int32(op))
	return &e
}

func (c *Raw) exchange(e *wire.Encoder) (Answer, error) {
	if _, err := c.Write(e.Frame()); err != nil {
		return Answer{}, err
	}
	return c.Receive()
}

func encode(e *wire.Encoder, req wire.Request) {
	switch req.Op {
	case wire.OpCreate, serverwire.OpCreateStat, wire.OpCreateContainer:
		e.Text(req.Path)
		e.Bytes(req.Data)
		serverwire.WriteACLs(e, req.ACL)
		e.Int32(req.Flags)
	case wire.OpDelete, wire.OpCheck, wire.OpRemoveWatch:
		e.Text(req.Path)
		e.Int32(req.Version)
	case wire.OpSetData:
		e.Text(req.Path)
		e.Bytes(req.Data)
		e.Int32(req.Version)
	case serverwire.OpSetACL:
		e.Text(req.Path)
		serverwire.WriteACLs(e, req.ACL)
		e.Int32(req.Version)
	case wire.OpExists, wire.OpGetData, wire.OpChildren, serverwire.OpChildrenOnly:
		e.Text(req.Path)
		e.Bool(req.Watch)
	case wire.OpSync, wire.OpGetACL, wire.OpEphemerals:
		e.Text(req.Path)
	case wire.OpMulti:
		for _, step := range req.Ops {
			serverwire.WriteStepHeader(e, step.Op, false, -1)
			encode(e, step)
		}
		serverwire.WriteStepHeader(e, wire.OpError, true, -1)
	default:
	}
}
