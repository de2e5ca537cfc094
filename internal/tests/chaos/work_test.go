package chaos

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/tenure-go/tenure"
)

// Each path with exclusive holders guards two counters: a node, and an entry in
// an external store.
var countedPaths = []string{electionPath, mutexPath, rwPath}

func counterNode(path string) string  { return "/counters" + path }
func nodeCounter(path string) string  { return "Txn under " + path }
func storeCounter(path string) string { return "store under " + path }

// work is a critical section. Its calls wait for as long as the hold's context
// lets them, so a holder that is cut off stays until the library stops it.
func (c *contender) work(h *tenure.Hold, s *stint) {
	for more := true; more; more = h.Context().Err() == nil && c.chance(3) {
		for _, g := range s.grants {
			if g.limit == alone {
				c.increment(h, g.path, g.token)
			} else {
				c.dawdle(h)
				c.expect(h.Verify(h.Context()))
			}
		}
	}
}

// dawdle paces the run. If the hold ends meanwhile it may stall too, as a paused
// process would, so that successors find the work still running.
func (c *contender) dawdle(h *tenure.Hold) {
	sleep(h.Context(), c.upTo(50*time.Millisecond))
	for c.lull.Load() && h.Context().Err() == nil {
		sleep(h.Context(), 50*time.Millisecond)
	}
	switch {
	case h.Context().Err() == nil:
	case c.chance(8):
		time.Sleep(c.upTo(sessionTimeout / 2))
	default:
		time.Sleep(c.upTo(200 * time.Millisecond))
	}
}

// increment reads both counters, and later writes them back one higher whether or
// not the hold has ended. It names no version, so only fencing protects them.
func (c *contender) increment(h *tenure.Hold, path string, token int64) {
	stored, fresh := c.store.read(path, token)
	value, err := readCounter(h.Context(), c.session, path)
	c.expect(err)
	c.dawdle(h)

	if err == nil {
		err = h.Txn(h.Context(), tenure.OpSet(counterNode(path), []byte(strconv.Itoa(value+1)), -1))
		unknown := errors.Is(err, tenure.ErrUnknownOutcome)
		if !unknown {
			c.expect(err)
		}
		c.rec.count(nodeCounter(path), func(n *counter) { n.add(update{value + 1, token}, err == nil, unknown) })
	}
	written := fresh && c.store.write(path, token, stored+1)
	c.rec.count(storeCounter(path), func(n *counter) { n.add(update{stored + 1, token}, written, false) })
}

func (c *counter) add(u update, acknowledged, unknown bool) {
	switch {
	case acknowledged:
		c.updates = append(c.updates, u)
	case unknown:
		c.unknown++
	default:
		c.refused++
	}
}

func readCounter(ctx context.Context, s *tenure.Session, path string) (int, error) {
	data, _, err := s.Get(ctx, counterNode(path))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(data))
}

// A store stands for a database that refuses a token below the highest it has
// seen. A read raises that mark too, or a stale write could follow it.
type store struct {
	mu      sync.Mutex
	values  map[string]int
	highest map[string]int64
}

func (s *store) read(key string, token int64) (value int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[key], s.admit(key, token)
}

func (s *store) write(key string, token int64, value int) (ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ok = s.admit(key, token)
	if ok {
		s.values[key] = value
	}
	return ok
}

func (s *store) admit(key string, token int64) bool {
	s.highest[key] = max(s.highest[key], token)
	return token == s.highest[key]
}
