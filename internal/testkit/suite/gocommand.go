package suite

import (
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// RaceOptions belongs in the environment of a program that Go has built. Without it, the race
// detector would let the program go on after a race, and would delay every exit by a second.
const RaceOptions = "GORACE=atexit_sleep_ms=0 halt_on_error=1"

// Go returns the lines that a go command, such as build or list, prints in dir. The
// command has the race detector if this test has. It therefore finds most packages
// compiled already, and a program that it builds is checked for races too.
func Go(t testing.TB, dir, command string, args ...string) []string {
	t.Helper()
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	cmd := exec.Command("go", append([]string{command, "-buildvcs=false", "-race=" + strconv.FormatBool(race)}, args...)...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s in %s: %v", command, dir, err)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

// Dependencies returns the import path of every package that the package under
// test links, not counting those that only its tests import.
func Dependencies(t testing.TB) []string {
	t.Helper()
	return Go(t, ".", "list", "-deps", ".")
}
