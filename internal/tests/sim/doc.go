// Package sim holds the deterministic simulation of the session state machine.
// It has only tests.
//
// Several machines contend through a model of an ensemble, on a virtual clock.
// A seed decides everything: what users do, how long each message takes, and
// which faults strike. Most histories are storms, in which faults come and go. One
// in eight is a siege, in which all links but one stay bad.
//
// TENURE_SIM sets the number of histories, and TENURE_SIM_SEED the first seed.
package sim
