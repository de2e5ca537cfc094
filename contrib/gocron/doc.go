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
// replica's own time, rounded to the nearest multiple of a period that you give. Each
// replica fires by its own clock, so all arrive at the same tick however their clocks differ.
//
// Give the longest period of which all your jobs' times are multiples, and the same one on
// every replica. A minute suits every schedule that has no seconds. A DurationJob counts
// from when its scheduler started, so give it the same start on every replica:
//
//	gocron.WithStartAt(gocron.WithStartDateTimePast(time.Now().Truncate(interval)))
//
// # What gocron cannot promise
//
//   - A tick runs at most once. gocron does not say whether a run succeeded, so the tick is
//     recorded first. If the replica fails, stops or loses its hold just then or during the run,
//     nobody runs that tick again. Use [tenure.Once] for a job that must be retried.
//   - gocron cannot stop a job. One that ignores its context runs on after its session has
//     expired, beside the next run. Fence its writes with [tenure.Hold.Token].
//   - If gocron asks more than half a period late, the run counts as a later tick. It can then
//     repeat its own tick, and take the later one's place. LimitModeWait can make gocron late, and so
//     can a pause of the process. Job.RunNow and WithStartImmediately count as the nearest tick too.
//   - gocron keeps no backlog. A tick that cannot run yet, as during an outage or a handover,
//     waits and runs late. Further ticks of that job that fall due meanwhile may be skipped.
//
// A replica whose clock is far ahead records a tick in the future, and earlier ticks are
// skipped. Fix the clock and delete the record. Under an Elector, also restart the leader.
package tenuregocron
