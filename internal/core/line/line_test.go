package line

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// node reads a name such as "w3", which is a writer with the number 3. Ours are in capitals.
func node(name string) seqnode.Node {
	kinds := map[string]seqnode.Kind{"m": seqnode.Mutex, "w": seqnode.Write, "r": seqnode.Read}
	seq, _ := strconv.Atoi(name[1:])
	return seqnode.Node{Name: name, Seq: int32(seq), Kind: kinds[strings.ToLower(name[:1])]}
}

func weMade(name string) bool { return name == strings.ToUpper(name) }

// play applies steps to an empty line. "+M1" makes a node, "-m1" removes one, "=m0,M1" is a
// listing, and "?" is missed news. It also returns what the last listing returned.
func play(steps string) (l *Line[string], missing, strays []string) {
	l = new(Line[string])
	for _, step := range strings.Fields(steps) {
		switch rest := step[1:]; step[0] {
		case '+':
			l.Insert(node(rest), rest)
		case '-':
			place, _ := l.Search(node(rest))
			l.Remove(place)
		case '=':
			var listing []seqnode.Node
			for _, name := range strings.FieldsFunc(rest, func(r rune) bool { return r == ',' }) {
				listing = append(listing, node(name))
			}
			missing, strays = l.Replace(listing, weMade)
		case '?':
			l.Distrust()
		}
	}
	return l, missing, strays
}

// show marks each confirmed node with "!".
func show(l *Line[string]) string {
	var names []string
	for place, c := range l.All() {
		if l.Confirmed(place) {
			c.Name += "!"
		}
		names = append(names, c.Name)
	}
	return strings.Join(names, " ")
}

func TestWhatALineKnows(t *testing.T) {
	tests := []struct {
		name, steps, want string
		exact             bool
		missing, strays   []string
	}{
		{name: "a new node is not confirmed", steps: "=m0 +M1", want: "m0 M1", exact: true},
		{name: "a listing confirms it", steps: "+M1 =m0,M1,m2", want: "m0 M1! m2", exact: true},
		{name: "our nodes may be answered out of order", steps: "+M2 +M1", want: "M1 M2"},
		{name: "it stays confirmed while others leave", steps: "+M2 =m0,m1,M2 -m1 -m0", want: "M2!"},
		{name: "another's writer may have downgraded", steps: "+W1 =w0,W1 -w0", want: "W1"},
		{name: "our own writer has not", steps: "+W0 +W1 =W0,W1 -W0", want: "W1!"},
		{name: "missed news needs a new listing", steps: "+M1 =m0,M1 ?", want: "m0 M1", exact: true},
		{name: "which confirms it again", steps: "+M1 =m0,M1 ? =M1", want: "M1!", exact: true},
		{name: "a downgrade stands behind its writer", steps: "+W0 =W0,w1 +R0", want: "W0! R0 w1", exact: true},
		{name: "ours that are missing stay", steps: "+M0 +M2 +M4 =m1,M2,m3", want: "M0 m1 M2! m3 M4", exact: true, missing: []string{"M0", "M4"}},
		{name: "a stray is left out", steps: "+M2 =M0,m1,M2", want: "m1 M2!", exact: true, strays: []string{"M0"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			l, missing, strays := play(tt.steps)
			if show(l) != tt.want || l.Exact() != tt.exact {
				t.Errorf("got %q, exact %v; want %q, exact %v", show(l), l.Exact(), tt.want, tt.exact)
			}
			if !slices.Equal(missing, tt.missing) || !slices.Equal(strays, tt.strays) {
				t.Errorf("missing %v and strays %v; want %v and %v", missing, strays, tt.missing, tt.strays)
			}
		})
	}
}

func TestCountsAndFront(t *testing.T) {
	tests := []struct {
		steps          string
		own, exclusive int
		front          string
	}{
		{"=m0,m1", 0, 0, "[]"},
		{"+M1 =m0,M1,m2", 1, 1, "[m0 M1]"},
		{"+M0 +M2 +M3 =M0,m1,M2,M3", 3, 3, "[M0 m1 M2]"},
		{"+R0 +R1 +W2 +R3", 4, 1, "[R0 R1 W2 R3]"},
		{"+R0 +W1 +W2 -W1 -R0", 1, 1, "[W2]"},
	}
	for _, tt := range tests {
		l, _, _ := play(tt.steps)
		var front []string
		for _, c := range l.Front() {
			front = append(front, c.Name)
		}
		if l.Own() != tt.own || len(l.OwnNodes()) != tt.own || l.OwnExclusive() != tt.exclusive || fmt.Sprint(front) != tt.front {
			t.Errorf("%s: %d of ours, %d exclusive, front %v; want %d, %d, %s", tt.steps, l.Own(), l.OwnExclusive(), front, tt.own, tt.exclusive, tt.front)
		}
	}
}

func TestAListingForgetsRefusals(t *testing.T) {
	l, _, _ := play("=m0")
	l.Refuse(0, wire.NoAuth)
	if got := l.At(0).Refusal; got != wire.NoAuth {
		t.Fatalf("the refusal is %v", got)
	}
	l.Replace(l.Names(), weMade)
	if got := l.At(0).Refusal; got != wire.OK {
		t.Errorf("after a listing the refusal is %v", got)
	}
}
