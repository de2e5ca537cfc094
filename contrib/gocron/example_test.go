package tenuregocron_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/tenure-go/tenure"
	tenuregocron "github.com/tenure-go/tenure/contrib/gocron"
	"github.com/tenure-go/tenure/zktest"
)

// Every replica runs this code, and one of them runs the job at each tick.
func ExampleLocker() {
	var t exampleT
	defer t.stop()
	s := zktest.NewServer(&t).Connect(&t)                    // stands for tenure.Connect
	ctx, sigterm := context.WithCancel(context.Background()) // stands for signal.NotifyContext
	defer sigterm()

	locker, err := tenuregocron.NewLocker(ctx, s, "/billing/jobs", time.Second)
	if err != nil {
		log.Fatal(err)
	}
	cron, err := gocron.NewScheduler(gocron.WithDistributedLocker(locker))
	if err != nil {
		log.Fatal(err)
	}
	report := func(ctx context.Context) error {
		hold, err := locker.Hold(ctx)
		if err != nil {
			return err
		}
		fmt.Println("reporting with a token:", hold.Token() > 0)
		sigterm()
		<-hold.Context().Done() // which also ends if the lock is lost
		return nil
	}
	if _, err := cron.NewJob(gocron.CronJob("* * * * * *", true), gocron.NewTask(report), gocron.WithName("report")); err != nil {
		log.Fatal(err)
	}
	cron.Start()

	<-ctx.Done()
	fmt.Println(cron.Shutdown(), s.Shutdown(context.Background()))
	// Output:
	// reporting with a token: true
	// <nil> <nil>
}

// Every replica runs this code, and the leader runs the jobs.
func ExampleElector() {
	var t exampleT
	defer t.stop()
	s := zktest.NewServer(&t).Connect(&t)                    // stands for tenure.Connect
	ctx, sigterm := context.WithCancel(context.Background()) // stands for signal.NotifyContext
	defer sigterm()

	report := func(ctx context.Context) {
		term, _ := tenure.HoldFrom(ctx)
		fmt.Println("reporting with a token:", term.Token() > 0)
		sigterm()
		<-ctx.Done() // which also ends with the term
	}
	err := tenuregocron.NewElector(s, "/billing/cron", time.Second).Run(ctx, func(cron gocron.Scheduler) error {
		_, err := cron.NewJob(gocron.CronJob("* * * * * *", true), gocron.NewTask(report))
		return err
	})
	fmt.Println(err)
	// Output:
	// reporting with a token: true
	// context canceled
}

// exampleT stands for the *testing.T that a test would give to zktest.
type exampleT struct{ cleanups []func() }

func (t *exampleT) Helper()                           {}
func (t *exampleT) Cleanup(f func())                  { t.cleanups = append(t.cleanups, f) }
func (t *exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Skipf(format string, args ...any)  { t.Fatalf(format, args...) }

func (t *exampleT) stop() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
