// Package core is all of a session's logic, as a state machine. [Machine.Step]
// takes messages and the time, and returns effects for its caller to carry out.
// The machine has no goroutine, clock or socket, and its results never depend on
// a map's order, so a seeded simulation can drive it.
//
// Its parts, from the caller down to the server:
//
//   - A claim is one caller's wish to hold some paths, and a term is one grant of
//     that wish (claim.go, term.go). Their phases and transitions are in phase.go.
//   - A claim stands in line with ephemeral nodes of its own (enter.go, node.go,
//     create.go), under parents that it may have to make (parents.go, dirs.go). A
//     semaphore has two lines (semaphore.go).
//   - A view is what the session knows of one path, and keeps watched (view.go,
//     read.go, audit.go, unwatch.go).
//   - A queue is the contenders under a path, in order. It finds out whose turn it
//     is (queue.go, turn.go), and tells observers who is first (leader.go).
//   - An election's waiters are kept in order of rank (priority.go, transfer.go).
//   - A view also serves those who observe its data or its children (observe.go,
//     group.go), and a membership, which keeps our node in a group (member.go).
//   - A link is one connection to a server (link.go, requests.go, late.go). The machine
//     judges its health (health.go), and renews the lease over it (lease.go, beat.go).
//
// A message only changes state, and marks claims and views as dirty. Step then
// advances each of those, which works out from its state what to do next. Recovery
// from a fault is thus the ordinary path: everything is marked as dirty.
//
// invariants.go lists what must be true after every Step. T is the session timeout.
package core
