#!/bin/sh
# Usage: api.sh APIDIFF
#
# Fails if a public package of any module has changed incompatibly since any release.
set -eu
cd "$(dirname "$0")/.."

apidiff=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# compare RELEASE DIR prints the incompatible changes to the module in DIR.
compare() {
	module=$(cd "$work/$1/$2" && go list -m)
	(cd "$work/$1/$2" && "$apidiff" -m -w "$work/released.api" "$module")

	# apidiff exits with 0 whatever it finds, so its output is the verdict. It also lists
	# each internal package that it skips, which is worth showing only beside an error.
	(cd "$2" && "$apidiff" -m -incompatible "$work/released.api" "$module") >"$work/found" 2>"$work/log" || {
		cat "$work/log" >&2
		exit 1
	}

	# An Option is a function of the private type sessionConfig. apidiff compares that
	# type's fields, although no caller can name it.
	sed "/^- sessionConfig\./d; s|^- |- $module since $1: |" "$work/found"
}

releases=$(sh scripts/released.sh "$work")
for release in $releases; do
	for dir in $(cd "$work/$release" && find . -name go.mod -not -path './bench/*' -exec dirname {} \;); do
		compare "$release" "$dir" >>"$work/changes"
	done
done

if [ -s "$work/changes" ]; then
	echo "These changes would break code written for a release:" >&2
	cat "$work/changes" >&2
	exit 1
fi
echo "The API is compatible with every release."
