package watch

import (
	"testing"

	"github.com/tenure-go/tenure/internal/wire"
)

func TestOneReadServesAllWhoAsk(t *testing.T) {
	var table Table
	key, want := Node("/a"), Value{Data: "id", Czxid: 7}
	if !table.Ask(key) || table.Ask(key) || table.IsSet(key) || !table.Asked(key) {
		t.Fatal("only the first to ask must read, and the watch is not set until then")
	}
	table.Set(key, want)
	if got, set := table.Get(key); got != want || !set || table.Ask(key) {
		t.Errorf("got %+v, %t", got, set)
	}
	if !table.Ask(Children("/a")) || len(table.watches) != 2 {
		t.Error("a node's watch stood for its children's")
	}
}

func TestFailureAndResetLeaveNothing(t *testing.T) {
	key := Node("/a")
	for name, forget := range map[string]func(*Table){"Fail": func(t *Table) { t.Fail(key) }, "Reset": (*Table).Reset} {
		var table Table
		table.Ask(key)
		if forget(&table); len(table.watches) != 0 || !table.Ask(key) {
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
	table.Ask(Node("/a"))
	table.Ask(Children("/a"))
	if table.Fire(wire.WatchEvent{Change: wire.Deleted, Path: "/a"}); len(table.watches) != 2 {
		t.Errorf("left %+v", table)
	}
}
