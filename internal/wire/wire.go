// Package wire holds the part of ZooKeeper's client protocol that tenure
// speaks: its constants, its records, and their encoding.
package wire

import (
	"slices"
	"strconv"
)

// Op is a request's opcode.
type Op int32

// The opcodes in use.
const (
	OpError           Op = -1 // a failed step in a multi's reply
	OpCreate          Op = 1
	OpDelete          Op = 2
	OpExists          Op = 3
	OpGetData         Op = 4
	OpSetData         Op = 5
	OpGetACL          Op = 6
	OpSync            Op = 9
	OpPing            Op = 11
	OpChildren        Op = 12 // getChildren2, which also returns the parent's Stat
	OpCheck           Op = 13
	OpMulti           Op = 14
	OpRemoveWatch     Op = 18 // its Version is DataWatch or ChildWatch
	OpCreateContainer Op = 19
	OpAuth            Op = 100
	OpSASL            Op = 102
	OpEphemerals      Op = 103 // the session's ephemeral nodes under a prefix; from ZooKeeper 3.6 on
	OpClose           Op = -11
)

// IsWrite reports whether a quorum must commit the request before it succeeds.
func (o Op) IsWrite() bool {
	return o == OpCreate || o == OpCreateContainer || o == OpDelete || o == OpSetData || o == OpMulti
}

// Request ids with a fixed meaning.
const (
	XidWatchEvent int32 = -1
	XidPing       int32 = -2
	XidAuth       int32 = -4
)

// Code is a reply's result.
type Code int32

// The server's result codes.
const (
	OK                      Code = 0
	ConnectionLoss          Code = -4
	Marshalling             Code = -5
	Unimplemented           Code = -6
	OperationTimeout        Code = -7
	BadArguments            Code = -8
	NoNode                  Code = -101
	NoAuth                  Code = -102
	BadVersion              Code = -103
	NoChildrenForEphemerals Code = -108
	NodeExists              Code = -110
	NotEmpty                Code = -111
	SessionExpired          Code = -112
	InvalidACL              Code = -114
	AuthFailed              Code = -115
	SessionMoved            Code = -118
	LocalSession            Code = -120
	NoWatcher               Code = -121
	AuthRequired            Code = -124
	QuotaExceeded           Code = -125
	Throttled               Code = -127
)

// Results that the client makes up. No server sends them.
const (
	NotSent  Code = 1 // the link broke before the request left
	TooLarge Code = 2 // the reply was over the size limit and was skipped
	Choked   Code = 3 // the link has now broken twice under this large request or its reply
)

// Unanswered reports whether the link broke before an answer came.
func (c Code) Unanswered() bool { return c == ConnectionLoss || c == NotSent }

// MayHaveRun reports whether the request was sent, and the link broke before its answer came.
func (c Code) MayHaveRun() bool { return c == ConnectionLoss || c == Choked }

// CanComeEarly reports whether a server with enableEagerACLCheck may send this
// refusal ahead of the replies to earlier requests.
func (c Code) CanComeEarly() bool { return c == NoAuth || c == InvalidACL || c == BadArguments }

var codeText = map[Code]string{
	OK:                      "ok",
	ConnectionLoss:          "connection lost",
	Unimplemented:           "not implemented by this server",
	BadArguments:            "bad arguments",
	NoNode:                  "no such node",
	NoAuth:                  "not authorized",
	BadVersion:              "version mismatch",
	NoChildrenForEphemerals: "an ephemeral node cannot have children",
	NodeExists:              "node exists",
	NotEmpty:                "node has children",
	SessionExpired:          "session expired",
	InvalidACL:              "invalid ACL",
	AuthFailed:              "authentication failed",
	SessionMoved:            "session moved to another server",
	AuthRequired:            "the server requires authentication",
	LocalSession:            "the server keeps sessions local and allows them no ephemeral node; set localSessionsUpgradingEnabled=true",
	Choked:                  "it has choked the link twice; the link is too slow to carry that much within the session timeout",
	QuotaExceeded:           "quota exceeded",
	Throttled:               "throttled",
	NotSent:                 "not connected",
	TooLarge:                "reply too large",
}

func (c Code) String() string {
	if text, ok := codeText[c]; ok {
		return text
	}
	return "ZooKeeper error " + strconv.Itoa(int(c))
}

// Create flags.
const (
	FlagEphemeral int32 = 1
	FlagSequence  int32 = 2
	FlagContainer int32 = 4
)

// The kinds of watch that OpRemoveWatch can remove.
const (
	ChildWatch int32 = 1
	DataWatch  int32 = 2
)

// AnyVersion matches every version of a node.
const AnyVersion int32 = -1

// ACL is one entry of a node's access list.
type ACL struct {
	Perms  int32
	Scheme string
	ID     string
}

// ACLSize returns the length of an encoded access list.
func ACLSize(acl []ACL) int {
	size := 4
	for _, a := range acl {
		size += 12 + len(a.Scheme) + len(a.ID)
	}
	return size
}

// Stat is a node's metadata, in wire order.
type Stat struct {
	Czxid, Mzxid                int64
	Ctime, Mtime                int64 // milliseconds since the Unix epoch
	Version, Cversion, Aversion int32
	EphemeralOwner              int64
	DataLength, NumChildren     int32
	Pzxid                       int64
}

// Request is one operation. Its Op says which other fields count.
type Request struct {
	Op      Op
	Path    string
	Data    []byte
	Version int32
	Flags   int32
	Watch   bool
	ACL     []ACL     // of a new node; in a multi of ours, nil stands for the session's
	Ops     []Request // the steps of a multi
}

// Changes reports whether r can change a node. A transaction that only checks cannot.
func (r *Request) Changes() bool {
	if r.Op != OpMulti {
		return r.Op.IsWrite()
	}
	return slices.ContainsFunc(r.Ops, func(step Request) bool { return step.Op != OpCheck })
}

// Size returns a bound on the length of r, on the wire and in a server's log, if
// each node that it creates has an access list of aclSize bytes.
func (r *Request) Size(aclSize int) int {
	const framing = 9 + 3*4 // a header, two lengths, and a version or flags
	size := 0
	if r.Op != OpMulti {
		size = framing + len(r.Path) + len(r.Data)
	}
	if r.Op == OpCreate || r.Op == OpCreateContainer {
		size += aclSize
	}
	for i := range r.Ops {
		size += r.Ops[i].Size(aclSize)
	}
	return size
}

// Reply answers a Request.
type Reply struct {
	Code     Code  // for a multi, that of the step that failed
	Failed   int   // the index of that step
	Zxid     int64 // the last transaction that the server had applied
	Path     string
	Paths    []string // for a multi that succeeded, the Path of each step
	Stats    []Stat   // and the Stat of each step that set data
	Data     []byte
	Stat     Stat
	Children []string
	ACL      []ACL
}

// Change is what a watch reports.
type Change int32

// The changes that fire a watch.
const (
	Created         Change = 1
	Deleted         Change = 2
	DataChanged     Change = 3
	ChildrenChanged Change = 4
)

// WatchEvent is a fired watch.
type WatchEvent struct {
	Change Change
	Path   string
}
