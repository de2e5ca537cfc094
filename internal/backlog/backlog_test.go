package backlog

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
)

func TestAStuckQueueDropsOnlyWholeFinishedPairs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []string
		say := func(what string) func() { return func() { heard = append(heard, what) } }
		q := Start(2, func(n int) { say(fmt.Sprint("dropped ", n))() })
		free := make(chan struct{})
		stuck := q.Begin(func() { <-free })
		synctest.Wait()

		for i := range 1000 {
			q.Finish(q.Begin(say(fmt.Sprint("begin ", i))), say(fmt.Sprint("finish ", i)))
		}
		lasting := q.Begin(say("begin lasting"))
		q.Finish(stuck, say("finish stuck"))
		if n := q.waiting.Len(); n != 6 {
			t.Errorf("%d calls are waiting, want 6", n)
		}
		close(free)
		synctest.Wait()

		q.Finish(lasting, say("finish lasting"))
		q.Finish(q.Begin(nil), say("finish late")) // there is room again
		q.Close()
		<-q.Done()
		want := []string{"dropped 998", "begin 0", "finish 0", "begin 1", "finish 1", "begin lasting", "finish stuck", "finish lasting", "finish late"}
		if !slices.Equal(heard, want) {
			t.Errorf("heard %q, want %q", heard, want)
		}
	})
}
