#!/bin/sh
# Usage: released.sh DIR
#
# Unpacks the last release's source into DIR. The check of the API and the interop
# tests both compare with it. It exits with 3 if git does not have that commit.
set -eu

commit=4e752b89618438737d0aa71269af69c500f55c1e

root=$(dirname "$0")/..
if ! git -C "$root" cat-file -e "$commit^{commit}"; then
	echo "The released commit $commit is missing. Use a git clone with its full history." >&2
	exit 3
fi
git -C "$root" archive "$commit" | tar -xf - -C "$1"
