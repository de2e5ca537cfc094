package work

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/tenure-go/tenure"
)

// besideBareCreate gives a row its measure of one round trip: the client BareCreate runs
// an uncontended create under the same conditions.
func besideBareCreate(ours func(context.Context, *Stage, Trial) (Sample, error)) func(context.Context, *Stage, Trial) (Sample, error) {
	return func(ctx context.Context, st *Stage, t Trial) (Sample, error) {
		if t.Client == Tenure {
			return ours(ctx, st, t)
		}
		t.Size = 1
		return acrossSessions(ctx, st, t)
	}
}

// connectAll opens n sessions through the relay. The caller must call closeAll, even after an error.
func (st *Stage) connectAll(ctx context.Context, n int) (sessions []*tenure.Session, closeAll func(), err error) {
	opened := make([]Session, n)
	sessions = make([]*tenure.Session, n)
	err = each(ctx, n, func(ctx context.Context, i int) (err error) {
		sessions[i], err = tenure.Connect(ctx, st.relayed[i%len(st.relayed)])
		if err == nil {
			opened[i] = tenureSession{sessions[i]}
		}
		return err
	})
	return sessions, func() { closeSessions(opened) }, err
}

// timeOp adds one call of op to s.
func (s *Sample) timeOp(op func() error) error {
	m := startMeter()
	err := op()
	s.Latencies = append(s.Latencies, time.Since(m.began))
	s.Ops++
	m.stop(s)
	return err
}

// transfer times from an operator's call of Transfer to the grant of the last candidate in
// line. It also counts the others that are granted, or that an observer is told of.
func transfer(ctx context.Context, st *Stage, t Trial) (s Sample, err error) {
	sessions, closeAll, err := st.connectAll(ctx, t.Size+2)
	defer closeAll()
	if err != nil {
		return s, err
	}
	var candidates sync.WaitGroup
	defer candidates.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	grants := make(chan string)
	for i, session := range sessions[:t.Size] {
		id := strconv.Itoa(i)
		candidates.Go(func() {
			cancel(session.Election(t.path, tenure.WithID(id), tenure.YieldOnRevoke()).Run(ctx, func(term context.Context) error {
				select {
				case grants <- id:
				case <-ctx.Done():
				}
				<-term.Done()
				return nil
			}))
		})
	}
	operator := sessions[t.Size].Election(t.path)
	announced, err := sessions[t.Size+1].Election(t.path).Observe(ctx)
	if err != nil {
		return s, err
	}
	err = errors.Join(
		await(ctx, grants, func(string) bool { return true }),
		await(ctx, announced, func(ev tenure.Event) bool { return ev.Leader.Node != "" }))

	others := 0.0
	for start := time.Now(); err == nil && (s.Ops == 0 || time.Since(start) < t.Length); {
		var target string
		target, err = lastAtRest(ctx, operator, t)
		if err != nil {
			break
		}
		isTarget := func(id string) bool {
			if id != target {
				others++
			}
			return id == target
		}
		err = s.timeOp(func() error {
			if err := operator.Transfer(ctx, target); err != nil {
				return err
			}
			return await(ctx, grants, isTarget)
		})
		if err == nil {
			err = await(ctx, announced, func(ev tenure.Event) bool { return isTarget(ev.Leader.ID) })
		}
	}
	if err != nil {
		return s, errors.Join(err, context.Cause(ctx))
	}
	s.Counts = map[string]float64{OtherLeaders: others}
	return s, nil
}

// lastAtRest returns the ID of the last candidate, once all are in line and none has moved
// for long enough to set its watches.
func lastAtRest(ctx context.Context, election *tenure.Election, t Trial) (string, error) {
	for last := ""; ; {
		line, err := election.Participants(ctx)
		if err != nil {
			return "", err
		}
		if len(line) == t.Size {
			if line[t.Size-1].Node == last {
				return line[t.Size-1].ID, nil
			}
			last = line[t.Size-1].Node
		}
		if err := sleep(ctx, 50*time.Millisecond+3*t.Delay); err != nil {
			return "", err
		}
	}
}

// watchedWrite times from the call that writes a node to its DataChanged on another session.
func watchedWrite(ctx context.Context, st *Stage, t Trial) (s Sample, err error) {
	sessions, closeAll, err := st.connectAll(ctx, 2)
	defer closeAll()
	if err != nil {
		return s, err
	}
	events, err := sessions[1].Watch(ctx, t.path)
	if err == nil {
		err = await(ctx, events, isKind(tenure.DataChanged))
	}
	for start := time.Now(); err == nil && (s.Ops == 0 || time.Since(start) < t.Length); {
		data := strconv.Itoa(s.Ops)
		err = s.timeOp(func() error {
			if err := sessions[0].Txn(ctx, tenure.OpPut(t.path, []byte(data))); err != nil {
				return err
			}
			return await(ctx, events, func(ev tenure.Event) bool { return ev.Value != nil && string(ev.Value.Data) == data })
		})
	}
	return s, err
}

// groupUpdate counts what an observer of a group sends for each update of one member. Its
// operations run from the call of Update to the observer's event.
func groupUpdate(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	sessions, closeAll, err := st.connectAll(ctx, 1)
	defer closeAll()
	if err != nil {
		return Sample{}, err
	}
	members := make([]*tenure.Membership, t.Size)
	err = each(ctx, t.Size, func(_ context.Context, i int) (err error) {
		members[i], err = sessions[0].Group(t.path, tenure.WithID(strconv.Itoa(i))).Join(ctx, nil)
		return err
	})
	if err != nil {
		return Sample{}, err
	}
	return onTap(func(ctx context.Context, observer *tenure.Session, tap *tap, t Trial) (s Sample, err error) {
		events, err := observer.Group(t.path).Observe(ctx)
		if err != nil {
			return s, err
		}
		err = errors.Join(await(ctx, events, func(ev tenure.Event) bool { return len(ev.Members()) == t.Size }), tap.settle(ctx))
		for start := time.Now(); err == nil && (s.Ops == 0 || time.Since(start) < t.Length); {
			err = s.timeOp(func() error {
				if err := members[s.Ops%t.Size].Update(ctx, fmt.Append(nil, s.Ops)); err != nil {
					return err
				}
				return await(ctx, events, isKind(tenure.MembersChanged))
			})
		}
		s.Counts = map[string]float64{RequestsPerUpdate: tap.take().others / float64(s.Ops)}
		return s, err
	})(ctx, st, t)
}
