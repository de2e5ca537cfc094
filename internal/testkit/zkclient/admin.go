package zkclient

import (
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
)

// Admin reads and changes nodes through the stock driver, with no proxy. Its
// methods see every write that has been committed, and fail the test on any
// error that they don't mention.
type Admin struct {
	t       testing.TB
	servers []string
	dial    Dialer

	mu     sync.Mutex
	client *Stock // nil until needed
}

// NewAdmin returns an Admin that connects at its first use, and disconnects when t ends.
func NewAdmin(t testing.TB, servers []string, dial Dialer) *Admin {
	a := &Admin{t: t, servers: servers, dial: dial}
	t.Cleanup(a.Disconnect)
	return a
}

// Conn returns the driver's connection, to a server that has caught up. It can
// be a new one after a server has failed.
func (a *Admin) Conn() *zk.Conn {
	a.t.Helper()
	var conn *zk.Conn
	a.retry("a server that answers the admin client", func() bool {
		conn = a.connect()
		_, err := conn.Sync("/")
		if err != nil {
			a.Disconnect()
		}
		return err == nil
	})
	return conn
}

func (a *Admin) connect() *zk.Conn {
	a.t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.client == nil {
		var err error
		a.client, err = ConnectStock(a.servers, StockTimeout, a.dial)
		a.check("connect to", strings.Join(a.servers, ","), err)
	}
	return a.client.Conn
}

// Disconnect closes the session. The next call opens another.
func (a *Admin) Disconnect() {
	a.mu.Lock()
	client := a.client
	a.client = nil
	a.mu.Unlock()
	if client != nil {
		client.Close()
	}
}

// Exists reports whether there is a node at p.
func (a *Admin) Exists(p string) bool {
	a.t.Helper()
	found, _, err := a.Conn().Exists(p)
	a.check("stat", p, err)
	return found
}

// Children returns the names under p, sorted, and none if p doesn't exist.
func (a *Admin) Children(p string) []string {
	a.t.Helper()
	names, _, err := a.Conn().Children(p)
	if !errors.Is(err, zk.ErrNoNode) {
		a.check("list", p, err)
	}
	slices.Sort(names)
	return names
}

// Get returns a node's data and metadata.
func (a *Admin) Get(p string) (string, *zk.Stat) {
	a.t.Helper()
	data, stat, err := a.Conn().Get(p)
	a.check("get", p, err)
	return string(data), stat
}

// Set replaces a node's data.
func (a *Admin) Set(p, data string) {
	a.t.Helper()
	_, err := a.Conn().Set(p, []byte(data), -1)
	a.check("set", p, err)
}

// Create makes a persistent node that is open to all, and any missing parents.
func (a *Admin) Create(p, data string) {
	a.t.Helper()
	a.check("create", p, create(a.Conn(), p, data))
}

func create(conn *zk.Conn, p, data string) error {
	for {
		_, err := conn.Create(p, []byte(data), 0, zk.WorldACL(zk.PermAll))
		if !errors.Is(err, zk.ErrNoNode) {
			return err
		}
		if err := create(conn, path.Dir(p), ""); err != nil && !errors.Is(err, zk.ErrNodeExists) {
			return err
		}
	}
}

// Delete deletes one node.
func (a *Admin) Delete(p string) {
	a.t.Helper()
	a.check("delete", p, a.Conn().Delete(p, -1))
}

// DeleteAll deletes p, if it exists, and all under it. It does so in one
// transaction, or it could race for ever with contenders that rejoin.
func (a *Admin) DeleteAll(p string) {
	a.t.Helper()
	a.retry("the deletion of "+p, func() bool {
		if !a.Exists(p) {
			return true
		}
		_, err := a.Conn().Multi(a.deletions(p)...)
		if errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrNotEmpty) {
			return false // the tree changed after we read it
		}
		a.check("delete all of", p, err)
		return true
	})
}

// deletions returns the steps that delete p, as the driver's Multi takes them.
func (a *Admin) deletions(p string) (steps []any) {
	a.t.Helper()
	for _, name := range a.Children(p) {
		steps = append(steps, a.deletions(path.Join(p, name))...)
	}
	return append(steps, &zk.DeleteRequest{Path: p, Version: -1})
}

// retry calls attempt until it succeeds, or fails the test after the timeout.
func (a *Admin) retry(what string, attempt func() bool) {
	a.t.Helper()
	for start := time.Now(); !attempt(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > timeout {
			a.t.Fatalf("admin: still waiting after %v: %s", timeout, what)
		}
	}
}

func (a *Admin) check(verb, p string, err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatalf("admin: %s %s: %v", verb, p, err)
	}
}
