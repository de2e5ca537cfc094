package zkserver

import (
	"bufio"
	"io"
	"net"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/memnet"
	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/wire"
)

// maxRequest is ZooKeeper's default jute.maxbuffer. A longer request costs the
// client its connection, but not its session.
const maxRequest = 1<<20 - 1

// conn is one client's connection. The server's lock guards what changes in it.
type conn struct {
	server *Server
	socket net.Conn
	outbox net.Conn // never blocks, so a client that doesn't read holds up nobody else

	session      *session // nil before the handshake and after disconnect
	auth         []zktree.ID
	disconnected bool
}

func (c *conn) start() {
	var queued net.Conn
	c.outbox, queued = memnet.Pipe()
	c.server.workers.Go(c.serve)
	c.server.workers.Go(func() {
		_, _ = io.Copy(c.socket, queued) // however it ends, the connection is over
		_ = c.socket.Close()
		c.server.mu.Lock()
		defer c.server.mu.Unlock()
		delete(c.server.conns, c)
		c.disconnect()
	})
}

// send queues a frame. It fails only after disconnect, when nobody is listening.
func (c *conn) send(frame []byte) { _, _ = c.outbox.Write(frame) }

// disconnect detaches c from its session, and closes the socket once what was sent has
// gone out.
func (c *conn) disconnect() {
	if c.session != nil {
		c.server.tree.DropWatches(c.session.Session)
		c.session.conn, c.session = nil, nil
	}
	c.disconnected = true
	_ = c.outbox.Close()
}

func (c *conn) serve() {
	r := bufio.NewReader(c.socket)
	for open := true; open; {
		frame, err := wire.ReadFrame(r, maxRequest)
		c.server.mu.Lock()
		open = err == nil && !c.disconnected && c.handle(frame[4:])
		if !open {
			c.disconnect()
		}
		c.server.mu.Unlock()
	}
}

// handle answers one frame, and reports whether the connection stays open.
func (c *conn) handle(body []byte) bool {
	s := c.server
	if c.session == nil {
		hello, err := serverwire.ParseHello(body)
		return err == nil && s.handshake(c, hello)
	}
	c.session.extendDeadline()

	d := wire.NewDecoder(body)
	xid, op := d.Int32(), wire.Op(d.Int32())
	switch op {
	case wire.OpAuth:
		code := c.authenticate(d)
		c.send(header(xid, 0, code).Frame())
		return code == wire.OK
	case wire.OpSASL:
		e := header(xid, 0, wire.OK)
		e.Bytes(nil) // as from a real server that has no SASL set up
		c.send(e.Frame())
		return true
	case wire.OpClose:
		s.endSession(c.session)
		c.send(header(xid, s.tree.Zxid(), wire.OK).Frame())
		return false
	case serverwire.OpSetWatches:
		replay := serverwire.ReadReplay(d)
		if d.Err() != nil {
			return false
		}
		s.notify(s.tree.SetWatches(zktree.Caller{Session: c.session.Session, Auth: c.auth}, replay))
		c.send(header(xid, s.tree.Zxid(), wire.OK).Frame())
		return true
	default:
		req, err := serverwire.ReadRequest(d, op)
		if err != nil {
			return false
		}
		c.send(c.apply(xid, req).Frame())
		return true
	}
}

func (c *conn) authenticate(d *wire.Decoder) wire.Code {
	d.Int32() // a type that no server reads
	scheme, credentials := d.Text(), d.Text()
	if d.Err() != nil || scheme != "digest" {
		return wire.AuthFailed
	}
	if id := zktree.Digest(credentials); !slices.Contains(c.auth, id) {
		c.auth = append(c.auth, id)
	}
	return wire.OK
}

// apply runs a request on the tree, sends the notifications that it causes, and
// returns the reply, which must follow them.
func (c *conn) apply(xid int32, req wire.Request) *wire.Encoder {
	s, caller := c.server, zktree.Caller{Session: c.session.Session, Auth: c.auth}
	if req.Op.IsWrite() {
		s.reapSoon()
	}
	switch req.Op {
	case wire.OpMulti:
		reply, results, fired := s.tree.Multi(caller, req.Ops, time.Now())
		s.notify(fired)
		e := header(xid, reply.Zxid, wire.OK)
		serverwire.WriteMultiResult(e, req.Ops, reply, results)
		return e
	default:
		reply, fired := s.tree.Apply(caller, req, time.Now())
		s.notify(fired)
		e := header(xid, reply.Zxid, reply.Code)
		if reply.Code == wire.OK {
			serverwire.WriteResult(e, req.Op, reply)
		}
		return e
	}
}

func header(xid int32, zxid int64, code wire.Code) *wire.Encoder {
	var e wire.Encoder
	e.Header(wire.Header{Xid: xid, Zxid: zxid, Code: code})
	return &e
}
