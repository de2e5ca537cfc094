#!/bin/sh
# Usage: api.sh APIDIFF
#
# Fails if any public package has changed incompatibly since the last release.
set -eu
cd "$(dirname "$0")/.."

apidiff=$1
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

sh scripts/released.sh "$work"
(cd "$work" && "$apidiff" -m -w released.api "$module")

# apidiff exits with 0 whatever it finds, so its output is the verdict. It also lists
# each internal package that it skips, which is worth showing only beside an error.
"$apidiff" -m -incompatible "$work/released.api" "$module" >"$work/changes" 2>"$work/log" || {
	cat "$work/log" >&2
	exit 1
}

# An Option is a function of the private type sessionConfig. apidiff compares that
# type's fields, although no caller can name it.
changes=$(sed '/^- sessionConfig\./d' "$work/changes")
if [ -n "$changes" ]; then
	printf 'These changes would break code written for the last release:\n%s\n' "$changes" >&2
	exit 1
fi
echo "The API is compatible with the last release."
