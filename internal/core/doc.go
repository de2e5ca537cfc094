// Package core is all of a session's logic, as a state machine. [Machine.Step]
// takes messages and the time, and returns effects for its caller to carry out.
// The machine has no goroutine, clock or socket, and its results never depend on
// a map's order, so a seeded simulation can drive it.
//
// A claim is one caller's wish to hold some paths, and a term is one grant of that wish.
// A claim stands in line with nodes of its own. A view is what the session knows of one
// path, and its queue finds out whose turn it is there. docs/architecture.md says which
// type and which package owns what, and the scripts in testdata show them at work.
//
// A message only changes state, and marks claims and views as dirty. Step then
// advances each of those, which works out from its state what to do next. Recovery
// from a fault is thus the ordinary path: everything is marked as dirty.
//
// invariants.go lists what must be true after every Step. T is the session timeout.
package core
