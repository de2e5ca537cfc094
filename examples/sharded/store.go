package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tenure-go/tenure"
)

var errFenced = errors.New("a later owner has written")

// store stands for your database, which knows nothing of locks and checks only tokens. It
// keeps its rows in ZooKeeper so that the example needs no other server. Data that really
// belongs there needs no token, if you write it with Hold.Txn.
type store struct{ s *tenure.Session }

// row is the progress of one shard.
type row struct {
	Token int64 // the highest that has written
	Done  int   // how many batches have been handled
}

// advance records that at least done batches are handled, and returns how many are. In SQL:
//
//	UPDATE progress SET token = $2, done = GREATEST(done, $3) WHERE shard = $1 AND token <= $2 RETURNING done
func (db store) advance(ctx context.Context, shard int, token int64, done int) (int, error) {
	path := fmt.Sprintf("/sharded/progress-%d", shard)
	for {
		var last row
		data, version, err := db.s.Get(ctx, path)
		missing := errors.Is(err, tenure.ErrNoNode)
		if err == nil {
			err = json.Unmarshal(data, &last)
		}
		if err != nil && !missing {
			return 0, err
		}
		if token < last.Token {
			return 0, fmt.Errorf("shard %d: %w", shard, errFenced)
		}

		next := row{Token: token, Done: max(last.Done, done)}
		data, _ = json.Marshal(next) // numbers cannot fail
		write := tenure.OpSet(path, data, version)
		if missing {
			write = tenure.OpCreate(path, data)
		}
		// If another write came in between, or the answer was lost, look again.
		err = db.s.Txn(ctx, write)
		if !errors.Is(err, tenure.ErrBadVersion) && !errors.Is(err, tenure.ErrNodeExists) && !errors.Is(err, tenure.ErrUnknownOutcome) {
			return next.Done, err
		}
	}
}
