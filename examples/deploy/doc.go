// Package deploy has no code. Its directory holds a systemd unit and a Kubernetes manifest,
// which docs/operations.md explains. The unit is tested here, and the manifest with the program
// that it runs, examples/scheduler.
package deploy
