package tenure

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// A Group describes a set of live members, each of which publishes some data. It does no
// I/O, needs no closing, and is safe to share.
type Group struct{ set recipeSet }

// A Member is one member of a [Group], as the server shows it.
type Member struct {
	ID     string
	Data   []byte
	Joined time.Time // by the server's clock
}

// Group returns the group at path. It shares its members with Curator's GroupMember.
// [WithID] names the member that [Group.Join] adds. That name must be valid as one
// element of a path; see [EscapeKey]. The only other option is [PersistentParents].
func (s *Session) Group(path string, opts ...ClaimOption) *Group {
	return &Group{s.newRecipeSet(groupFamily, 0, path, opts)}
}

// Members returns the members, sorted by ID.
func (g *Group) Members(ctx context.Context) ([]Member, error) {
	if err := g.set.check(ctx); err != nil {
		return nil, err
	}
	s, path := g.set.s, g.set.path()
	ids, err := s.listIfExists(ctx, path)
	if err != nil {
		return nil, err
	}
	if len(ids) > core.MaxMembersRead {
		return nil, core.TooManyMembers(path, len(ids), core.MaxMembersRead)
	}
	slices.Sort(ids)
	var members []Member
	err = s.readChildren(ctx, path, ids, func(i int, r wire.Reply) {
		members = append(members, Member{ID: ids[i], Data: r.Data, Joined: time.UnixMilli(r.Stat.Ctime)})
	})
	if err != nil {
		return nil, err
	}
	return members, nil
}

// Observe follows the members without joining. The stream gives [MembersChanged] events,
// starting with the present members, and otherwise behaves as that of [Session.Watch].
// A change in one member costs the reading of only that member.
func (g *Group) Observe(ctx context.Context) (<-chan Event, error) {
	if err := g.set.check(ctx); err != nil {
		return nil, err
	}
	return g.set.s.observe(ctx, g.set.path(), core.Members)
}

// memberPath returns the path of the node that Join makes.
func (g *Group) memberPath() (string, error) {
	id := g.set.recipes[0].id
	if id == "" || id == seqnode.Keeper || strings.Contains(id, "/") {
		return "", invalid(fmt.Sprintf("the member's ID %.100q is empty, is reserved or has a slash; use EscapeKey", id))
	}
	path := g.set.path() + "/" + id
	if err := checkPath(path); err != nil {
		return "", fmt.Errorf("%w; the member's ID is part of that path, so use EscapeKey", err)
	}
	return path, nil
}
