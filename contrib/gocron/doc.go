// Package tenuregocron runs the jobs of gocron v2 on several replicas, so that each tick
// of a job runs once although the replicas' clocks differ. A tick is a time at which a
// job is due.
//
// With a [Locker], the replica that first reaches a tick runs it. With an [Elector], the
// leader runs every job. Both store the last tick in ZooKeeper. On SIGTERM both keep the
// next run from starting anywhere until the present one has returned.
//
// # The period
//
// gocron does not say which tick it is asking about. So the tick is taken to be the
// replica's own time, rounded to a period that you give, or to a minute if that is shorter. Each
// replica fires by its own clock, so all arrive at the same tick however their clocks differ.
// Times that are less than half a period apart count as one tick.
//
// Give the same period on every replica. A minute suits every schedule that has no seconds, in
// any time zone, and a second suits the rest.
//
// # What gocron cannot promise
//
//   - A tick runs at most once. gocron does not say whether a run succeeded, so the tick is
//     recorded first. If the replica fails, stops or loses its hold just then or during the run,
//     nobody runs that tick again. Use [tenure.Once] for a job that must be retried.
//   - gocron cannot stop a job. One that ignores its context runs on after its session has
//     expired, beside the next run. Fence its writes with [tenure.Hold.Token].
//   - A run counts as the tick at which gocron asks. One that is late, as after a pause of the
//     process, can so take the place of the job's next. Job.RunNow and WithStartImmediately can too.
//   - gocron keeps no backlog. A tick that cannot run yet, as during an outage or a handover,
//     waits and runs late. Further ticks of that job that fall due meanwhile may be skipped.
package tenuregocron
