// Package api tests package tenure from the outside: its contract, its handling of bad input,
// and its limits.
package api
