package watch

import (
	"slices"
	"testing"

	"github.com/tenure-go/tenure/internal/wire"
)

func TestOneReadServesAllWhoAsk(t *testing.T) {
	var table Table
	key, want := Node("/a"), Value{Data: "id", Czxid: 7}
	if !table.Ask(key, 0) || table.Ask(key, 0) || table.IsSet(key) || !table.Asked(key) {
		t.Fatal("only the first to ask must read, and the watch is not set until then")
	}
	table.Set(key, want)
	if got, set := table.Get(key); got != want || !set || table.Ask(key, 0) {
		t.Errorf("got %+v, %t", got, set)
	}
	if !table.Ask(Children("/a"), 0) || len(table.watches) != 2 {
		t.Error("a node's watch stood for its children's")
	}
}

func TestFailureAndResetLeaveNothing(t *testing.T) {
	key := Node("/a")
	for name, forget := range map[string]func(*Table){"Fail": func(t *Table) { t.Fail(key) }, "Reset": (*Table).Reset} {
		var table Table
		table.Ask(key, 0)
		forget(&table)
		if len(table.watches) != 0 || !table.Ask(key, 0) {
			t.Errorf("%s left the watch", name)
		}
	}
}

func TestWatchEventUsesUpTheWatchesThatTheServerDoes(t *testing.T) {
	for change, left := range map[wire.Change]struct{ node, children bool }{
		wire.Created: {children: true}, wire.DataChanged: {children: true}, wire.ChildrenChanged: {node: true}, wire.Deleted: {},
	} {
		var table Table
		for _, key := range []Key{Node("/a"), Children("/a"), Node("/a/b")} {
			table.Set(key, Value{})
		}
		table.Fire(wire.WatchEvent{Change: change, Path: "/a"})
		if table.Asked(Node("/a")) != left.node || table.Asked(Children("/a")) != left.children || !table.IsSet(Node("/a/b")) {
			t.Errorf("change %d left %+v", change, table)
		}
	}
}

func TestWatchEventSparesAReadOnItsWay(t *testing.T) {
	var table Table
	table.Ask(Node("/a"), 0)
	table.Ask(Children("/a"), 0)
	table.Fire(wire.WatchEvent{Change: wire.Deleted, Path: "/a"})
	if len(table.watches) != 2 {
		t.Errorf("left %+v", table)
	}
}

func TestNobodyWaitsForAReadInASlowerLane(t *testing.T) {
	var table Table
	key := Node("/a")
	if !table.Ask(key, 2) || table.Ask(key, 3) || !table.Ask(key, 1) || table.Ask(key, 1) {
		t.Error("a read must be sent exactly when none is on its way in that lane or a faster one")
	}
}

func TestDropFindsForgottenWatchesButNotThoseThatFired(t *testing.T) {
	var table Table
	for _, key := range []Key{Children("/forgotten"), Node("/forgotten"), Node("/fired"), Node("/unwanted"), Node("/wanted")} {
		table.Set(key, Value{})
	}
	table.Forget("/forgotten")
	table.Fire(wire.WatchEvent{Change: wire.Deleted, Path: "/fired"})
	dropped := table.Drop(func(k Key) bool { return k.Path == "/wanted" })
	if want := []Key{Node("/forgotten"), Children("/forgotten"), Node("/unwanted")}; !slices.Equal(dropped, want) {
		t.Errorf("dropped %v, want %v", dropped, want)
	}
	if table.OnServer() != 1 || table.IsSet(Node("/unwanted")) {
		t.Errorf("left %+v", table)
	}
}
