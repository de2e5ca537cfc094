package shard

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tenure-go/tenure"
)

// A plan gives, for each shard, the name of the member that should own it. That name is
// empty if there is no such member.
type plan []string

func (p plan) owner(shard int) string {
	if shard >= len(p) {
		return ""
	}
	return p[shard]
}

// storedPlan is a stored format: the JSON in the plan's node. Each member has a list of
// ranges, each with its first and last shard. Ranges keep the node small, which matters
// because a large reply holds up the session's beats.
type storedPlan struct {
	Owners map[string][][2]int `json:"owners"`
}

func (p plan) encode() []byte {
	stored := storedPlan{Owners: make(map[string][][2]int)}
	for shard, name := range p {
		if ranges := stored.Owners[name]; len(ranges) > 0 && ranges[len(ranges)-1][1] == shard-1 {
			ranges[len(ranges)-1][1] = shard
		} else if name != "" {
			stored.Owners[name] = append(ranges, [2]int{shard, shard})
		}
	}
	data, _ := json.Marshal(stored) // strings and numbers cannot fail
	return data
}

// decodePlan reports false for data that is no plan. The members then write a new one.
func decodePlan(data []byte) (plan, bool) {
	var stored storedPlan
	err := json.Unmarshal(data, &stored)
	if err != nil || stored.Owners == nil {
		return nil, false
	}
	var p plan
	for name, ranges := range stored.Owners {
		for _, r := range ranges {
			if name == "" || r[0] < 0 || r[0] > r[1] || r[1] >= MaxShards {
				return nil, false
			}
			p = append(p, make(plan, max(r[1]+1-len(p), 0))...)
			for shard := r[0]; shard <= r[1]; shard++ {
				if p[shard] != "" {
					return nil, false
				}
				p[shard] = name
			}
		}
	}
	return p, true
}

// profile is a stored format: the JSON in a member's node.
type profile struct {
	ID        string    `json:"id"`
	Count     int       `json:"count"`
	Weight    int       `json:"weight"`
	Condition condition `json:"condition,omitempty"`
}

func (p profile) encode() []byte {
	data, _ := json.Marshal(p) // strings and numbers cannot fail
	return data
}

// peer is a member, as the group shows it.
type peer struct {
	profile
	name   string // of its node; unlike its ID, no other member ever has it
	joined time.Time
}

func (p peer) isUnfit() bool { return p.Condition != healthy }

// decodePeers returns the members, the oldest first. It leaves out any node that is no member's.
func decodePeers(nodes []tenure.Member) []peer {
	slices.SortFunc(nodes, func(a, b tenure.Member) int {
		return cmp.Or(a.Joined.Compare(b.Joined), strings.Compare(a.ID, b.ID))
	})
	var peers []peer
	for _, node := range nodes {
		p := peer{name: node.ID, joined: node.Joined}
		err := json.Unmarshal(node.Data, &p.profile)
		if err == nil && 0 < p.Count && p.Count <= MaxShards && 0 < p.Weight && p.Weight <= MaxWeight {
			p.Condition = min(max(p.Condition, healthy), ailing)
			peers = append(peers, p)
		}
	}
	return peers
}
