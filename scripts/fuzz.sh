#!/bin/sh
# Usage: fuzz.sh TIME
#
# Runs every fuzz target for TIME, one after the other. Go saves an input that fails
# under the package's testdata/fuzz, where it becomes an ordinary test.
#
# On a busy machine, Go 1.26 can fail a target with "context deadline exceeded" just as
# TIME ends, and save no input. That is a race in Go's fuzzer, and no finding.
set -eu
cd "$(dirname "$0")/.."

# go test prints a package's targets, and then a line with "ok" and its name.
listing=$(go test -list '^Fuzz' ./...) || { echo "$listing" >&2 && exit 1; }
targets=$(echo "$listing" | awk '/^Fuzz/ { names[n++] = $1 } /^ok/ { for (i = 0; i < n; i++) print $2 ":" names[i]; n = 0 }')

# Some packages raise -parallel for tests that mostly wait. A fuzz worker needs a whole core.
workers=$(getconf _NPROCESSORS_ONLN)

failed=
for target in ${targets:?found no fuzz target}; do
	echo "=== $target"
	# By default Go spends up to a minute shrinking each input that finds new coverage.
	# That leaves a slow target almost no time to fuzz.
	go test -run '^$' -fuzz "^${target#*:}\$" -fuzztime "$1" -fuzzminimizetime 0 -parallel "$workers" "${target%:*}" ||
		failed="$failed $target"
done
if [ -n "$failed" ]; then
	echo "Failed:$failed" >&2
	exit 1
fi
