package seqnode

import (
	"fmt"
	"regexp"
	"testing"
)

const rankedUUID = "_c_0f8fad5b-d9cb-83ed-a165-000000030001" // of the same session as uuid

// firstRelease matches the candidates' names that the first release's parser accepts. It
// ignores any other node, and so would lead beside that node's owner.
var firstRelease = regexp.MustCompile(`^_c_[0-9a-fA-F-]{36}-(lock|latch)-[0-9]{10}$`)

// These names are a stored format, like the plain ones.
func TestRankedNamesAreGolden(t *testing.T) {
	n := NewNamer(0x0123456789abcdef, 0xfedcba9876543210)
	for _, c := range []struct {
		kind       Kind
		rank, want Rank
		name       string
	}{
		{Mutex, Rank{0, MaxSeq}, Rank{0, 42}, "_c_01234567-89ab-83e8-b210-7fffffff0001-lock-"},
		{Mutex, Rank{1000, 26}, Rank{1000, 26}, "_c_01234567-89ab-87d0-b210-0000001a0002-lock-"},
		{Latch, Rank{-1000, 0}, Rank{-1000, 0}, "_c_01234567-89ab-8000-b210-000000000003-latch-"},
		// The path was remade, so its numbers have started again.
		{Mutex, Rank{-1, 43}, Rank{-1, 42}, "_c_01234567-89ab-83e7-b210-0000002b0004-lock-"},
	} {
		if got := n.NextRanked(c.kind, c.rank); got != c.name {
			t.Errorf("got %q, want %q", got, c.name)
		}
		name := c.name + "0000000042"
		if got, _ := Parse(name); got != (Node{name, 42, c.kind}) || !got.Ranked() || got.Rank() != c.want {
			t.Errorf("parsed %+v with the rank %+v, want %+v", got, got.Rank(), c.want)
		}
	}
}

func TestOtherNamesHaveTheDefaultRank(t *testing.T) {
	for _, n := range contenders {
		if n.Ranked() || n.Rank() != (Rank{Arrival: n.Seq}) {
			t.Errorf("%s has the rank %+v", n.Name, n.Rank())
		}
	}
	for _, name := range []string{
		"_c_0f8fad5bd9cb4683eda1650000000300-lock-0000000007",     // zk.Lock's, with an 8 where the version would be
		"_c_0f8fad5b-d9cb-8fff-a165-ffffffff0001-lock-0000000007", // out of range
	} {
		if n, ok := Parse(name); !ok || n.Rank() != (Rank{Arrival: 7}) {
			t.Errorf("parsed %+v with the rank %+v", n, n.Rank())
		}
	}
}

func TestOnlyAWaiterThatWillNoticeAndCannotHoldYetCanBePassed(t *testing.T) {
	const (
		plain, ranked = uuid + "-lock-", rankedUUID + "-lock-"
		stranger      = "_c_11111111-2222-4333-8444-555555555555"
		zkLock, kazoo = "_c_" + hex32 + "-lock-", hex32 + "__lock__"
	)
	for _, c := range []struct {
		leader, waiter string
		want           bool
	}{
		{stranger + "-lock-", plain, true}, {stranger + "-lock-", ranked, true}, {stranger + "-latch-", uuid + "-latch-", true},
		{zkLock, plain, true}, {kazoo, plain, true}, {plain, zkLock, false}, {plain, kazoo, false},
		{plain, ranked, true}, {ranked, ranked, true}, {plain, plain, false}, {ranked, plain, false}, // one session
		{stranger + "-latch-", plain, false}, {stranger + "-__WRIT__", uuid + "-__WRIT__", false},
	} {
		line := Line([]string{c.leader + "0000000001", c.waiter + "0000000002"})
		if got := line[1].CanBePassed(line[0]); got != c.want {
			t.Errorf("%s behind %s: got %t", c.waiter, c.leader, got)
		}
	}
}

func FuzzRankedNamer(f *testing.F) {
	f.Add(uint64(0), uint64(0), uint64(0), uint16(0), uint32(0))
	f.Add(^uint64(0), ^uint64(0), uint64(1<<16), uint16(2*MaxPriority), uint32(MaxSeq-1))
	f.Fuzz(func(t *testing.T, a, b, made uint64, priority uint16, arrival uint32) {
		n, other := NewNamer(a, b), NewNamer(a, b+1)
		n.made = made
		rank := Rank{Priority: int(priority)%(2*MaxPriority+1) - MaxPriority, Arrival: int32(arrival % MaxSeq)}
		prefix := n.NextRanked(Mutex, rank)
		name := fmt.Sprintf("%s%010d", prefix, MaxSeq-1)
		if got, _ := Parse(name); got.Rank() != rank || !n.Made(name) || other.Made(name) || prefix == n.NextRanked(Mutex, rank) {
			t.Errorf("%+v gave %s, whose rank is %+v", rank, name, got.Rank())
		}
		if !firstRelease.MatchString(name) || len(name) > MaxNameLen {
			t.Errorf("%s is too long, or the first release would ignore it", name)
		}
	})
}
