package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// witness watches one recipe on one path. It is told of every hold, and judges
// Exclusive and Fenced as they come. At rest it judges Live and Clean.
type witness struct {
	t       *testing.T
	env     *suite.Env
	subject *recipe
	rival   *recipe
	path    string

	contenders []*contender // only the test's goroutine uses it

	mu      sync.Mutex
	permits int // how many of a semaphore's permits the stranger leaves to us
	working []*grant
	fences  map[string]fence // by directory
	excused map[string]bool  // by node
}

// grant is a hold whose work has begun.
type grant struct {
	*tenure.Hold
	recipe *recipe
	began  time.Time
	ended  chan time.Time // when its context did
}

// fence is a directory's latest exclusive node.
type fence struct {
	node  string
	token int64
}

// strangersPermit is taken from the start, which leaves a semaphore one permit. So
// it fits every script in which one holds and the next waits.
const strangersPermit = "/leases/_c_00000000-0000-4000-8000-000000000000-lease-0000000000"

var witnesses atomic.Int64

func newWitness(t *testing.T, env *suite.Env, r *recipe) *witness {
	return witnessAt(t, env, r, fmt.Sprintf("%s-%s-%d", env.Path, r.name, witnesses.Add(1)))
}

// withoutStranger returns a witness whose semaphore has no stranger in it.
func withoutStranger(t *testing.T, env *suite.Env, r *recipe, path string) *witness {
	return &witness{
		t: t, env: env, subject: r, rival: cmp.Or(r.rival, r), path: path,
		permits: permits, fences: map[string]fence{}, excused: map[string]bool{},
	}
}

func witnessAt(t *testing.T, env *suite.Env, r *recipe, path string) *witness {
	w := withoutStranger(t, env, r, path)
	if r.mode == counted {
		env.Admin.Create(path+strangersPermit, "stranger")
		w.permits--
	}
	return w
}

// everyRecipe returns a witness for each recipe, for a fault that is too slow to
// stage once for each, or that hits a whole server.
func everyRecipe(t *testing.T, env *suite.Env) (all []*witness) {
	for _, r := range recipes {
		all = append(all, newWitness(t, env, r))
	}
	return all
}

// vacate gives a semaphore all its permits.
func (w *witness) vacate() {
	if w.subject.mode == counted {
		w.mu.Lock()
		w.permits++
		w.mu.Unlock()
		w.env.Admin.Delete(w.path + strangersPermit)
	}
}

// blockGate has a stranger wait in dir if that is a semaphore's gate, which a newcomer
// would otherwise skip. The stranger leaves when unblock is called.
func (w *witness) blockGate(dir string) (unblock func()) {
	if w.subject.gate == "" || dir != w.path+w.subject.gate {
		return func() {}
	}
	node := dir + "/_c_00000000-0000-4000-8000-000000000000-lock-0000000000"
	w.env.Admin.Create(node, "stranger")
	return func() { w.env.Admin.Delete(node) }
}

// nth returns the recipe for place i in a line in which each blocks the next:
// the subject, with a writer before each reader.
func (w *witness) nth(i int) *recipe {
	if w.subject.mode == shared && i%2 == 0 {
		return w.rival
	}
	return w.subject
}

// dirs returns the directories that contenders use, in the order of entering.
func (w *witness) dirs() (dirs []string) {
	if w.subject.gate != "" {
		dirs = append(dirs, w.path+w.subject.gate)
	}
	for _, dir := range w.subject.holds {
		dirs = append(dirs, w.path+dir)
	}
	return dirs
}

func (w *witness) lastDir() string { return w.path + w.subject.holds[len(w.subject.holds)-1] }

func (w *witness) connect(timeout time.Duration) *tenure.Session { return connect(w.t, w.env, timeout) }

// excuse is told of a node before it is deleted behind its owner's back.
func (w *witness) excuse(node string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.excused[node] = true
}

func (w *witness) evict(node string) {
	w.excuse(node)
	w.env.Admin.Delete(node)
}

// wiped is told when the server has lost its data, and so its count of tokens.
func (w *witness) wiped() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.fences)
}

// begin is told of a hold before its work starts, and end after that has stopped
// and before the release. It never calls Hold.Err, which would end a context
// that the session ought to end by itself.
func (w *witness) begin(r *recipe, h *tenure.Hold) *grant {
	g := &grant{Hold: h, recipe: r, began: time.Now(), ended: make(chan time.Time, 1)}
	context.AfterFunc(h.Context(), func() { g.ended <- time.Now() })
	var dirs []string
	for _, part := range partsOf(h) {
		dirs = append(dirs, path.Dir(part.Node())[len(w.path):])
	}
	if !slices.Equal(dirs, r.holds) {
		w.t.Errorf("not all or none: a %s holds %q below %s, want %q", r.name, dirs, w.path, r.holds)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	var beside []string
	for _, other := range w.working {
		if w.counts(other) && (r.mode != shared || other.recipe.mode != shared) {
			beside = append(beside, other.String())
		}
	}
	// If it is live after the others were seen, they were all live together.
	if h.Context().Err() != nil || !w.counts(g) {
		return g
	}
	if len(beside) > 0 && (r.mode != counted || len(beside) >= w.permits) {
		w.t.Errorf("not Exclusive: %v was granted beside %v", g, beside)
	}
	for _, part := range partsOf(h) {
		w.fenceLocked(r, part.Node(), part.Token())
	}
	w.working = append(w.working, g)
	return g
}

func (w *witness) end(g *grant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.working = slices.DeleteFunc(w.working, func(other *grant) bool { return other == g })
}

// counts reports whether others must wait for g: while it is live, and while its
// work winds down from a revocation, or a cancellation that no fault had a part in.
func (w *witness) counts(g *grant) bool {
	cause := context.Cause(g.Context())
	return (cause == nil || errors.Is(cause, context.Canceled) || errors.Is(cause, tenure.ErrRevoked)) &&
		!slices.ContainsFunc(partsOf(g.Hold), func(h *tenure.Hold) bool { return w.excused[h.Node()] })
}

func (w *witness) fenceLocked(r *recipe, node string, token int64) {
	if r.mode != exclusive {
		return
	}
	last, next := w.fences[path.Dir(node)], fence{node, token}
	if next != last && (node == last.node || token <= last.token) {
		w.t.Errorf("not Fenced: %v follows %v", next, last)
	}
	w.fences[path.Dir(node)] = next
}

// work returns a function for Do and Run that runs body before the witness.
func (w *witness) work(r *recipe, body func(*grant)) func(context.Context) error {
	return func(ctx context.Context) error {
		h, _ := tenure.HoldFrom(ctx)
		g := w.begin(r, h)
		defer w.end(g)
		body(g)
		return nil
	}
}

func (g *grant) node() string { return partsOf(g.Hold)[len(g.recipe.holds)-1].Node() }

func (g *grant) String() string { return g.recipe.name + " " + g.node() }

// awaitEnd waits for g's context to end, and returns the cause.
func (g *grant) awaitEnd(t *testing.T) error {
	t.Helper()
	suite.Receive(t, "the end of "+g.String(), g.Context().Done())
	return context.Cause(g.Context())
}
