package work

import (
	"context"
	"fmt"
	"time"
)

// The rows of many callers spread them over callerSessions, and a caller of the two
// that are compared holds for briefWork.
const (
	callerSessions = 8
	briefWork      = 10 * time.Millisecond
)

func semaphoreWithRoom(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	c := st.newContest(t, 1)
	c.recipe, c.holders = semaphore, 8
	return st.contend(ctx, t.Client, c)
}

// permitEach has so many permits that no caller need wait.
func permitEach(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	c := st.newContest(t, callerSessions)
	c.recipe, c.holders, c.hold = semaphore, t.Size, briefWork
	return st.contend(ctx, t.Client, c)
}

// mutexEach is the most that permitEach could reach, since its callers share nothing.
func mutexEach(ctx context.Context, st *Stage, t Trial) (_ Sample, err error) {
	c := st.newContest(t, callerSessions)
	c.holders, c.hold = t.Size, briefWork
	c.paths, err = st.pathsBelow(t)
	if err != nil {
		return Sample{}, err
	}
	return st.contend(ctx, t.Client, c)
}

// permitsForHalf keeps half of its callers waiting. Their grants can come in bursts,
// one for each length of the work, so it runs for longer than other trials.
func permitsForHalf(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	t.Length *= 5
	c := st.newContest(t, callerSessions)
	c.recipe, c.holders, c.hold = semaphore, t.Size/2, 100*time.Millisecond
	return st.contend(ctx, t.Client, c)
}

func allParts(ctx context.Context, st *Stage, t Trial) (_ Sample, err error) {
	c := st.newContest(t, 1)
	c.recipe, c.workers, c.lead = multiLock, 1, 1
	c.paths, err = st.pathsBelow(t)
	if err != nil {
		return Sample{}, err
	}
	return st.contend(ctx, t.Client, c)
}

// pathsBelow makes as many persistent nodes below the trial's path as its size.
func (st *Stage) pathsBelow(t Trial) (paths []string, err error) {
	paths = make([]string, t.Size)
	for i := 0; i < t.Size && err == nil; i++ {
		paths[i], err = st.admin.Create(fmt.Sprintf("%s/%d", t.path, i), nil, 0, openACL)
	}
	return paths, err
}
