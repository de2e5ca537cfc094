package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/shard"
)

// lineReaders is how many shards' lines are read at a time.
const lineReaders = 64

// A shardSet is a shard set as JSON shows it. Scripts rely on these names.
type shardSet struct {
	Count   int     `json:"count"` // the highest of the members' counts
	Members []share `json:"members"`
	Moving  []move  `json:"moving"`
	Unowned []int   `json:"unowned"`
}

// A share is a member, and the shards that it owns now.
type share struct {
	ID     string    `json:"id"`
	Weight int       `json:"weight"`
	Ailing bool      `json:"ailing"`
	Joined time.Time `json:"joined"`
	Shards []int     `json:"shards"`
}

// A move is some shards whose owner has yet to let them go.
type move struct {
	From   string  `json:"from"`
	To     *string `json:"to"` // nil if nobody is to have them
	Shards []int   `json:"shards"`
}

// readShardSet returns nil if l is not the line of a shard set.
func readShardSet(ctx context.Context, s *tenure.Session, path string, l *line) (*entry, error) {
	// The server removes the parent of the members once it is empty.
	if !l.has(path, seqnode.SetShards) || !l.has(path, seqnode.SetPlan) && !l.has(path, seqnode.SetMembers) {
		return nil, nil
	}
	l.drop(seqnode.SetMembers, seqnode.SetPlan, seqnode.SetShards)
	members, err := shard.New(s, path, 1).Members(ctx)
	if err != nil {
		return nil, err
	}
	set := &shardSet{Members: make([]share, len(members)), Moving: []move{}, Unowned: []int{}}
	planned := map[int]*share{}
	for i, m := range members {
		set.Count = max(set.Count, m.Count)
		set.Members[i] = share{m.ID, m.Weight, m.Ailing, m.Joined.UTC(), []int{}}
		for _, n := range m.Shards {
			planned[n] = &set.Members[i]
		}
	}
	owners, err := readOwners(ctx, s, path, set.Count)
	if err != nil {
		return nil, err
	}
	awaited, err := findAwaited(ctx, s, path, owners, set.Members)
	if err != nil {
		return nil, err
	}
	for n, owner := range owners {
		if owner.Node != "" {
			set.addOwned(n, owner.ID, planned[n], awaited[n])
		} else if n < set.Count {
			set.Unowned = append(set.Unowned, n)
		}
	}
	return &entry{Path: path, Node: path + "/" + seqnode.SetPlan, ShardSet: set}, nil
}

// readOwners also reads the shards beyond count, which a member that is leaving may still own.
func readOwners(ctx context.Context, s *tenure.Session, path string, count int) ([]tenure.Participant, error) {
	names, err := s.Children(ctx, path+"/"+seqnode.SetShards)
	if err != nil && !errors.Is(err, tenure.ErrNoNode) {
		return nil, err
	}
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil && n < shard.MaxShards {
			count = max(count, n+1)
		}
	}
	return shard.New(s, path, max(count, 1)).Owners(ctx)
}

// findAwaited says which shards have a waiter, of those whose owner's ID belongs to several
// members. A shard's node has only that ID, so a waiter is the only sign that its owner is
// not the member that the plan names. That happens when a process is restarted after a crash.
func findAwaited(ctx context.Context, s *tenure.Session, path string, owners []tenure.Participant, members []share) ([]bool, error) {
	named := map[string]int{}
	for _, m := range members {
		named[m.ID]++
	}
	awaited := make([]bool, len(owners))
	var reads errgroup.Group
	reads.SetLimit(lineReaders)
	for n, owner := range owners {
		if named[owner.ID] > 1 {
			reads.Go(func() error {
				line, err := s.Election(seqnode.ShardPath(path, n)).Participants(ctx)
				awaited[n] = len(line) > 1
				return err
			})
		}
	}
	return awaited, reads.Wait()
}

// addOwned adds shard n, whose owner has the given ID. planned is the member that should
// have it, if the plan names one. Where several members could be the owner, it takes the oldest.
func (set *shardSet) addOwned(n int, id string, planned *share, awaited bool) {
	if planned != nil && planned.ID == id && !awaited {
		planned.Shards = append(planned.Shards, n)
		return
	}
	for i := range set.Members {
		if m := &set.Members[i]; m.ID == id && m != planned {
			m.Shards = append(m.Shards, n)
			if planned == nil {
				return
			}
			break
		}
	}
	next := move{From: id}
	if planned != nil {
		next.To = &planned.ID
	}
	i := slices.IndexFunc(set.Moving, func(m move) bool { return m.From == next.From && m.To == next.To })
	if i < 0 {
		i, set.Moving = len(set.Moving), append(set.Moving, next)
	}
	set.Moving[i].Shards = append(set.Moving[i].Shards, n)
}

// describe returns a heading and a table.
func (set *shardSet) describe(path string) string {
	var rows []string
	row := func(state, who, weight string, shards []int) {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%d\t%s", state, who, weight, len(shards), ranges(shards)))
	}
	for _, m := range set.Members {
		state := "member"
		if m.Ailing {
			state = "ailing"
		}
		row(state, label(m.ID), strconv.Itoa(m.Weight), m.Shards)
	}
	for _, m := range set.Moving {
		who := label(m.From)
		if m.To != nil {
			who += " -> " + label(*m.To)
		}
		row("moving", who, "-", m.Shards)
	}
	if len(set.Unowned) > 0 {
		row("unowned", "-", "-", set.Unowned)
	}
	heading := fmt.Sprintf("%s is a shard set. Shards: %d. Members: %d.\n", label(path), set.Count, len(set.Members))
	if len(set.Members) == 0 {
		heading = label(path) + " is a shard set with no members.\n"
	}
	return heading + table("STATE\tID\tWEIGHT\tCOUNT\tSHARDS", rows)
}

// ranges writes rising numbers as "0-3,7", and none as "-".
func ranges(numbers []int) string {
	if len(numbers) == 0 {
		return "-"
	}
	var parts []string
	for i := 0; i < len(numbers); i++ {
		first, part := i, strconv.Itoa(numbers[i])
		for i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			i++
		}
		if i > first {
			part += "-" + strconv.Itoa(numbers[i])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}
