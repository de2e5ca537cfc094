package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
)

// maxWarned bounds the memory that goes to warning only once.
const maxWarned = 1000

type warningKey struct{ text, path string }

// warnOnce logs text, unless it has been logged for this path before.
func (m *Machine) warnOnce(path, text string) {
	if key := (warningKey{text, path}); !m.warned[key] && len(m.warned) < maxWarned {
		m.warned[key] = true
		m.emit(Warning{Text: text, Path: m.userPath(path)})
	}
}

// warnOfNeighbours looks in a listing for clients that may hold beside us.
func (m *Machine) warnOfNeighbours(q *queue, children []string) {
	mixed := slices.ContainsFunc(q.line, func(c contender) bool { return !c.Kind.Mixes(q.line[0].Kind) })
	if len(children) > len(q.line) {
		mixed = mixed || len(q.line) > 0 && slices.Contains(children, seqnode.PermitDir[1:])
		if slices.ContainsFunc(children, seqnode.Foreign) {
			m.warnOnce(q.view.path, "a node of an unknown client shares a path; neither of us waits for the other")
		}
	}
	if mixed {
		m.warnOnce(q.view.path, "different recipes share a path; other clients may not wait for ours")
	}
}
