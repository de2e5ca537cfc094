package sim

import (
	"strings"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// useUpNumbers leaves each lock's line only a few more numbers. The election's is spared,
// because its leader stays for good, and the judge expects every candidate to be in line.
func (w *world) useUpNumbers() {
	for _, dir := range lineDirs {
		path := w.read(dir)
		if dir != electionPath && path.Exists() && !w.judge.spent[path.Czxid] {
			w.judge.spent[path.Czxid] = true
			w.ensemble.tree.SetSequence(dir, seqnode.MaxSeq-int32(w.rng.IntN(3)))
		}
	}
}

// isRemake reports whether req deletes a path and creates it again.
func isRemake(req wire.Request) bool {
	n := len(req.Ops)
	return n > 1 && req.Ops[n-2].Op == wire.OpDelete && req.Ops[n-1].Op == wire.OpCreate && req.Ops[n-2].Path == req.Ops[n-1].Path
}

// checkRemake sees the node that a remake has replaced.
func (j *judge) checkRemake(cl *client, old wire.Stat) {
	j.w.count("paths made again")
	if !j.spent[old.Czxid] || old.Version != 0 || old.DataLength > 0 {
		j.w.failf("%s replaces a path that has been written to, or that has numbers left", cl.name)
	}
}

// mayRunOut reports whether err is the end of a claim whose path is not ours to make again.
func mayRunOut(c *claim, err error) bool {
	text := err.Error()
	return strings.Contains(text, "data has been written") || strings.Contains(text, seqnode.Keeper) || c.refused
}
