package driver

import (
	"cmp"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

// call is one blocking call of the zk.Conn.
type call struct {
	req     *wire.Request
	xid     int32 // set by link.Write, with written
	written bool
	// The link fills in the reply's code and zxid, which the zk.Conn garbles or hides.
	// The results of the call fill in the rest.
	reply core.Reply
}

// spareWorkers is how many goroutines wait for a next call. They are kept because
// a new goroutine spends longer growing its stack than making the call.
const spareWorkers = 3

func (l *link) work(c *call) {
	<-l.started
	for c != nil {
		l.run(c)
		c = nil
		spare := l.spare.Add(1)
		if spare <= spareWorkers {
			c = <-l.idle
		}
		l.spare.Add(-1)
	}
}

func (l *link) run(c *call) {
	if l.cfg.Sending != nil {
		l.cfg.Sending()
	}
	err := l.invoke(c.req, &c.reply.Reply)
	switch {
	case !c.written:
		l.fail(fmt.Errorf("the driver refused a request: %w", err))
	case c.reply.Code == wire.ConnectionLoss: // the machine fails the request when it gets LinkDown
	case c.reply.Code == wire.OK && err != nil:
		l.fail(fmt.Errorf("%w: %w", wire.ErrMalformed, err))
		l.posting.Done()
	default:
		c.reply.Link = l.up.Link
		l.cfg.Post(&c.reply)
		l.posting.Done()
	}
}

func (l *link) invoke(req *wire.Request, reply *wire.Reply) (err error) {
	var stat *zk.Stat
	switch req.Op {
	case wire.OpCreate:
		reply.Path, err = l.zk.Create(req.Path, req.Data, req.Flags, l.acl)
	case wire.OpCreateContainer: // Create with the same flag makes a node that is never reaped
		reply.Path, err = l.zk.CreateContainer(req.Path, req.Data, req.Flags, l.acl)
	case wire.OpDelete, wire.OpRemoveWatch: // the link corrects the opcode
		err = l.zk.Delete(req.Path, req.Version)
	case wire.OpExists:
		_, stat, err = l.zk.Exists(req.Path)
	case wire.OpGetData:
		reply.Data, stat, err = l.zk.Get(req.Path)
	case wire.OpSetData:
		stat, err = l.zk.Set(req.Path, req.Data, req.Version)
	case wire.OpGetACL:
		var acl []zk.ACL
		acl, stat, err = l.zk.GetACL(req.Path)
		for _, entry := range acl {
			reply.ACL = append(reply.ACL, wire.ACL(entry))
		}
	case wire.OpChildren:
		reply.Children, stat, err = l.zk.Children(req.Path)
	case wire.OpSync, wire.OpEphemerals: // the link corrects the opcode, and reads the reply
		_, err = l.zk.Sync(req.Path)
	case wire.OpMulti:
		var results []zk.MultiResponse
		results, err = l.zk.Multi(l.steps(req.Ops)...)
		for _, r := range results {
			reply.Paths = append(reply.Paths, r.String)
			reply.Stats = append(reply.Stats, wire.Stat(*cmp.Or(r.Stat, &zk.Stat{})))
		}
	default:
		err = fmt.Errorf("no call for opcode %d", req.Op)
	}
	if stat != nil {
		reply.Stat = wire.Stat(*stat)
	}
	return err
}

func (l *link) steps(ops []wire.Request) []any {
	steps := make([]any, len(ops))
	for i, op := range ops {
		switch op.Op {
		case wire.OpCreate:
			steps[i] = &zk.CreateRequest{Path: op.Path, Data: op.Data, Acl: l.aclOf(op), Flags: op.Flags}
		case wire.OpSetData:
			steps[i] = &zk.SetDataRequest{Path: op.Path, Data: op.Data, Version: op.Version}
		case wire.OpDelete:
			steps[i] = &zk.DeleteRequest{Path: op.Path, Version: op.Version}
		default:
			steps[i] = &zk.CheckVersionRequest{Path: op.Path, Version: op.Version}
		}
	}
	return steps
}

// aclOf returns the access list for the node that a multi's step creates.
func (l *link) aclOf(step wire.Request) (acl []zk.ACL) {
	if step.ACL == nil {
		return l.acl
	}
	for _, entry := range step.ACL {
		acl = append(acl, zk.ACL(entry))
	}
	return acl
}
