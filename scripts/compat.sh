#!/bin/sh
# Usage: compat.sh "RELEASE..." GO-TEST-ARGUMENT...
#
# Runs tests on each release of ZooKeeper in turn, beside a recent Curator. A release
# is a version that jars.sh can fetch, or "own" for the one in ZOOKEEPER_HOME.
#
# The tests ask each server and Curator for its version, and fail unless it is the
# one in TENURE_ZOOKEEPER_VERSION or TENURE_CURATOR_VERSION.
set -eu
cd "$(dirname "$0")/.."

releases=${1:?name at least one release}
shift

if [ -z "${CURATOR_CLASSPATH:-}" ]; then
	export TENURE_CURATOR_VERSION=5.9.0
	curator=$(sh scripts/jars.sh "curator-$TENURE_CURATOR_VERSION")
	export CURATOR_CLASSPATH="$curator/lib/*"
fi

summary=
status=0
for release in $releases; do
	if [ "$release" = own ]; then
		home=${ZOOKEEPER_HOME:?set it to an unpacked binary release}
		version=$(find "$home/lib/" -name 'zookeeper-[0-9]*.jar' | sed -E 's/.*zookeeper-([0-9]+\.[0-9]+\.[0-9]+)[^/]*$/\1/')
		: "${version:?$home/lib holds no zookeeper-VERSION.jar}"
	else
		home=$(sh scripts/jars.sh "zookeeper-$release")
		version=$release
	fi
	run="ZooKeeper $version with Curator ${TENURE_CURATOR_VERSION:-from CURATOR_CLASSPATH}"
	echo "=== $run"
	# Go's test cache cannot see a change of jars, and -count=1 bypasses it.
	if ZOOKEEPER_HOME=$home TENURE_ZOOKEEPER_VERSION=$version go test -count=1 -timeout=60m "$@"; then
		summary="${summary}ok    $run\n"
	else
		summary="${summary}FAIL  $run\n"
		status=1
	fi
done
printf '%b' "$summary"
exit $status
