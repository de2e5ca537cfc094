// Command library is a peer for what the tenure command cannot do. It is built with the
// library of each release, so it may use only what they all have, from the second on.
//
// Usage: library [-session-file FILE] SERVER
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/shard"
)

func main() {
	file := flag.String("session-file", "", "the session file, if any")
	flag.Parse()
	// No test waits this long, so only a close frees the locks of a peer that was killed.
	opts := []tenure.Option{tenure.WithSessionTimeout(10 * time.Minute)}
	if *file != "" {
		opts = append(opts, tenure.WithSessionFile(*file))
	}
	s, err := tenure.Connect(context.Background(), flag.Arg(0), opts...)
	if err != nil {
		log.Fatal(err)
	}
	p := &peer{session: s, members: map[string]*member{}, owners: map[string]*owner{}}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		answer, err := p.do(context.Background(), words[1], words[2], words[3:])
		if err != nil {
			fmt.Println(words[0], "error", err)
		} else {
			fmt.Println(words[0], "ok", answer)
		}
	}
}

// A peer carries out one command at a time, since none waits for another contender.
type peer struct {
	session *tenure.Session
	members map[string]*member
	owners  map[string]*owner
}

type member struct {
	*tenure.Membership
	group *tenure.Group
}

func (p *peer) do(ctx context.Context, verb, id string, args []string) (string, error) {
	switch verb {
	case "ping":
		return "", nil
	case "try": // PATH
		_, err := p.session.Mutex(args[0], tenure.WithID(id)).TryAcquire(ctx)
		return "", err
	case "join": // PATH DATA
		group := p.session.Group(args[0], tenure.WithID(id))
		membership, err := group.Join(ctx, []byte(args[1]))
		p.members[id] = &member{membership, group}
		return "", err
	case "update": // DATA
		return "", p.members[id].Update(ctx, []byte(args[0]))
	case "members":
		members, err := p.members[id].group.Members(ctx)
		var entries []string
		for _, m := range members {
			entries = append(entries, m.ID+"="+string(m.Data))
		}
		return "{" + strings.Join(entries, ", ") + "}", err
	case "leave":
		return "", p.members[id].Close()
	case "serve": // PATH COUNT WEIGHT
		set := shard.New(p.session, args[0], number(args[1]), shard.WithID(id), shard.WithWeight(number(args[2])), shard.WithSettle(10*time.Millisecond))
		p.owners[id] = serve(set, number(args[1]))
		return "", nil
	case "served":
		return p.owners[id].served(), nil
	case "retire":
		p.owners[id].stop()
		return "", nil
	}
	return "", fmt.Errorf("unknown verb %q", verb)
}

func number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		log.Fatal(err)
	}
	return n
}

// An owner is a member of a shard set.
type owner struct {
	stop func()

	mu     sync.Mutex
	shards []byte // 'x' for each shard whose work is running, and '-' for the others
}

func serve(set *shard.Set, count int) *owner {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	o := &owner{shards: []byte(strings.Repeat("-", count)), stop: func() {
		cancel()
		running.Wait()
	}}
	running.Go(func() {
		err := set.Run(ctx, func(ctx context.Context, n int) error {
			o.mark(n, 'x')
			<-ctx.Done()
			o.mark(n, '-')
			return nil
		})
		if ctx.Err() == nil {
			log.Fatal(err)
		}
	})
	return o
}

func (o *owner) mark(n int, state byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.shards[n] = state
}

func (o *owner) served() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.shards)
}
