package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// Subject is what an observer follows at a path.
type Subject uint8

// The subjects.
const (
	Leader  Subject = iota // the first contender
	Data                   // the node's own data
	Members                // the children and their data
	Line                   // the names of the contenders
	subjects
)

// observer is one Observe.
type observer struct {
	last Observed
	told bool // last has been emitted
	// A new observer hears nothing until so many syncs have been answered. Otherwise its
	// first news could be older than a write that another client has finished already.
	syncsLeft int
	syncing   bool
}

func (in Observe) apply(m *Machine) {
	v, o := m.viewOf(in.Path), &observer{last: Observed{Observer: in.Observer}}
	switch {
	case in.Subject == Leader || in.Subject == Line:
		m.queueOf(in.Path)
	case in.Subject == Members && v.group != nil:
		// The first brings the watch events, the second the listing that they cause, and the
		// third the reads of the members that are new in it.
		o.syncsLeft = 3
	default:
		o.syncsLeft = 1
	}
	v.observers[in.Subject] = append(v.observers[in.Subject], o)
}

func (in Unobserve) apply(m *Machine) {
	list := &m.viewOf(in.Path).observers[in.Subject]
	*list = slices.DeleteFunc(*list, func(o *observer) bool { return o.last.Observer == in.Observer })
	m.unwatchSoon()
}

// syncObservers sends a sync for each observer of v that still needs one.
func (v *view) syncObservers(of Subject, ln pipeline.Lane) {
	for _, o := range v.observers[of] {
		if o.syncsLeft > 0 && !o.syncing {
			o.syncing = true
			v.m.send(ln, wire.Request{Op: wire.OpSync, Path: v.path}, func(r *wire.Reply) {
				o.syncing = false
				if !r.Code.Unanswered() {
					o.syncsLeft--
				}
				v.markDirty()
			})
		}
	}
}

// tell gives an observer the news, unless it has had the same already.
func (m *Machine) tell(o *observer, news Observed) {
	news.Observer = o.last.Observer
	if o.syncsLeft == 0 && (!o.told || news != o.last) {
		o.told, o.last = true, news
		m.emit(news)
	}
}

func (v *view) refuseObservers(of Subject, err error) {
	for _, o := range v.observers[of] {
		v.m.emit(Observed{Observer: o.last.Observer, Err: err})
	}
	v.observers[of] = nil
	if of == Members {
		v.dropGroup()
	}
	v.m.unwatchSoon()
	v.markDirty()
}

// tellData tells v's observers of its node's data. A server never answers a session from
// an older state than one which that session has seen, and opening a session is a write,
// so the values that they get never go back.
func (v *view) tellData() needs {
	if len(v.observers[Data]) == 0 {
		return 0
	}
	v.syncObservers(Data, pipeline.Watches)
	value, watched := v.m.watches.Get(watch.Node(v.path))
	switch {
	case watched:
		for _, o := range v.observers[Data] {
			v.m.tell(o, Observed{Value: value})
		}
	case v.absent:
		v.watchForPath()
	default:
		v.m.watchNode(v.path)
	}
	return needsAudit
}
