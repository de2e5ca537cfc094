package seqnode

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	uuid  = "_c_0f8fad5b-d9cb-469f-a165-70867728950e"
	hex32 = "0f8fad5bd9cb469fa16570867728950e"
)

// These names are a stored format. A release that changes one no longer
// excludes the last.
func TestNamesAreGolden(t *testing.T) {
	n := NewNamer(0x0123456789abcdef, 0xfedcba9876543210)
	got := []string{n.Next(Mutex), n.Next(Latch), n.Next(Write), n.Next(Read), n.Next(Permit), n.Downgrade(42)}
	want := []string{
		"_c_01234567-89ab-4def-b210-000000000001-lock-",
		"_c_01234567-89ab-4def-b210-000000000002-latch-",
		"_c_01234567-89ab-4def-b210-000000000003-__WRIT__",
		"_c_01234567-89ab-4def-b210-000000000004-__READ__",
		"_c_01234567-89ab-4def-b210-000000000005-lease-",
		"_c_01234567-89ab-4def-b210-000000000006-__READ__0000000042",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := GateDir + " " + PermitDir + " " + RevokeData; got != "/locks /leases __REVOKE__" {
		t.Errorf("got %q", got)
	}
}

var contenders = []Node{
	{uuid + "-lock-0000000007", 7, Mutex},
	{uuid + "-latch-0000000000", 0, Latch},
	{uuid + "-__WRIT__0000000010", 10, Write},
	{uuid + "-__READ__0000000010", 10, Read},
	{uuid + "-lease-2147483646", MaxSeq - 1, Permit},
	{"_c_" + hex32 + "-lock-0000000001", 1, Mutex}, // zk.Lock
	{hex32 + "__lock__0000000002", 2, Mutex},       // kazoo
	{hex32 + "__rlock__0000000003", 3, Read},
	{uuid + "-lock-2147483647", MaxSeq, Mutex},
	{uuid + "-lock--2147483648", MaxSeq, Mutex},
	{uuid + "-lock--000000001", MaxSeq, Mutex},
}

var strays = []string{
	"", "config", "0", "job-0000000000", "lock-0000000001", "_c_-lock-0000000001", "locks", "leases",
	uuid, uuid + "-lock-", uuid + "-lock-7", uuid + "-lock-+000000007", uuid + "-lock-0000000007x", uuid + "-lock-9999999999",
	uuid + "-queue-0000000007", strings.Repeat("z", 32) + "__lock__0000000002",
}

func TestParseKnowsEveryClientsContendersAndNothingElse(t *testing.T) {
	for _, want := range contenders {
		if got, ok := Parse(want.Name); !ok || got != want {
			t.Errorf("got %+v, %t; want %+v", got, ok, want)
		}
	}
	for _, name := range strays {
		if got, ok := Parse(name); ok {
			t.Errorf("took the stray %+v", got)
		}
	}
}

func TestLineIsInOrderOfNumberWithAWriterBeforeItsReader(t *testing.T) {
	names := slices.Clone(strays)
	for _, n := range slices.Backward(contenders[:8]) {
		names = append(names, n.Name)
	}
	var want []Node
	for _, i := range []int{1, 5, 6, 7, 0, 2, 3, 4} {
		want = append(want, contenders[i])
	}
	if got := Line(names); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestHoldingFollowsEachRecipesRule(t *testing.T) {
	kinds := map[byte]Kind{'m': Mutex, 'w': Write, 'r': Read, 'l': Permit}
	// Each node is its kind, its number (! for the limit), and a star if it holds.
	for _, text := range []string{
		"m1* m2 m3", "r1* r2* w3 r4", "w1* r2 r3", "w1* r1* w2", "r1* w2", "l1* l2* l3", "m1* r2", "r1* m2", "m!", "r1* r!", "l!",
	} {
		var line []Node
		var want []bool
		for n := range strings.FieldsSeq(text) {
			node := Node{Kind: kinds[n[0]], Seq: int32(n[1]) - '0'}
			if n[1] == '!' {
				node.Seq = MaxSeq
			}
			line, want = append(line, node), append(want, len(n) == 3)
		}
		if got := Holding(line, 2); !slices.Equal(got, want) {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, n := range contenders {
		f.Add(n.Name, contenders[0].Name)
	}
	for _, name := range strays {
		f.Add(name, contenders[2].Name)
	}
	f.Add(rankedUUID+"-lock-0000000008", contenders[0].Name)
	f.Add("_c_--------------8----------------------lock-0000000008", contenders[5].Name)
	f.Fuzz(func(t *testing.T, a, b string) {
		line := Line([]string{a, b})
		if other := Line([]string{b, a}); !slices.Equal(line, other) {
			t.Errorf("the order depends on the listing's: %+v, %+v", line, other)
		}
		for _, n := range line {
			if n.Seq < 0 || n.Kind < Mutex || n.Kind > Permit || strings.Contains(n.Name, "/") {
				t.Errorf("parsed %+v", n)
			}
			if r := n.Rank(); r.Priority < -MaxPriority || r.Priority > MaxPriority || r.Unseated != 0 && r.Unseated.Count() == 0 {
				t.Errorf("%s has the rank %+v", n.Name, r)
			}
			if n.CanBePassed(line[0]) && (n.Kind != line[0].Kind || !strings.HasPrefix(n.Name, "_c_") || n.Name[35:41] == "-lock-") {
				t.Errorf("%s can be passed behind %s, though it is of another recipe, or kazoo's or zk.Lock's", n.Name, line[0].Name)
			}
		}
	})
}

func FuzzNamer(f *testing.F) {
	f.Add(uint64(0), uint64(0), uint8(0), int32(0))
	f.Add(^uint64(0), ^uint64(0), uint8(4), int32(-1))
	f.Fuzz(func(t *testing.T, a, b uint64, k uint8, seq int32) {
		n, other, kind := NewNamer(a, b), NewNamer(a+1, b), Mutex+Kind(k)%Permit
		name := fmt.Sprintf("%s%010d", n.Next(kind), seq) // as the server does
		if seq < 0 {
			seq = MaxSeq
		}
		if got, _ := Parse(name); got != (Node{name, seq, kind}) || !n.Made(name) || other.Made(name) || strings.HasPrefix(name, n.Next(kind)) {
			t.Errorf("%s gave %+v", name, got)
		}
	})
}

func TestForeignKnowsOtherClientsSequentialNodes(t *testing.T) {
	namer := NewNamer(1, 2)
	for name, want := range map[string]bool{
		"lock-0000000000": true, "n_0000000042": true, "0000000042": true, "x-72057594037927936-0000000007": true,
		namer.Downgrade(7): false, "config": false, "1234567890": false, "order-1234567890": false, "order-042": false,
	} {
		if got := Foreign(name); got != want {
			t.Errorf("Foreign(%q) = %v, want %v", name, got, want)
		}
	}
}
