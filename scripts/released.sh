#!/bin/sh
# Usage: released.sh DIR
#
# Unpacks each release's source into DIR/NAME, and prints the names, the oldest first.
# The check of the API and the interop tests compare with them all. It exits with 3 if
# git does not have one of the commits.
set -eu

commits='
4e752b89618438737d0aa71269af69c500f55c1e
73604e8562a4c08023838d3891fca107d9127f11
'

root=$(dirname "$0")/..
for commit in $commits; do
	if ! git -C "$root" cat-file -e "$commit^{commit}"; then
		echo "The released commit $commit is missing. Use a git clone with its full history." >&2
		exit 3
	fi
	name=$(printf %.7s "$commit")
	mkdir "$1/$name"
	git -C "$root" archive "$commit" | tar -xf - -C "$1/$name"
	echo "$name"
done
