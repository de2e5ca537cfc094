package txnplan

import "sync"

// remembered is how many nodes a Memory is sure to keep. It keeps at most twice that.
const remembered = 2048

// Memory knows the nodes that a session has lately written, and which the server therefore will
// not delete. Writing to one of them again needs no read first. Its zero value is empty, and it is
// safe for concurrent use.
type Memory struct {
	mu            sync.Mutex
	recent, older map[string]int64 // by path, the zxid that made the node; zero once we have deleted it
}

// czxid returns the zxid that made the node which we know at path, or zero.
func (m *Memory) czxid(path string) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if czxid, ok := m.recent[path]; ok {
		return czxid
	}
	return m.older[path]
}

func (m *Memory) note(path string, czxid int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.recent == nil || len(m.recent) >= remembered {
		m.older, m.recent = m.recent, make(map[string]int64)
	}
	m.recent[path] = czxid
}
