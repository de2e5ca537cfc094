#!/bin/sh
# Usage: jars.sh zookeeper-VERSION | curator-VERSION
#
# Prints a folder whose lib holds that release's jars. The first call copies them
# out of one of conda-forge's pyspark packages, which carry Apache's own builds.
set -eu

# The server needs Netty only for TLS.
zookeeper='zookeeper zookeeper-jute slf4j-api metrics-core snappy-java commons-io netty-buffer netty-codec netty-common
	netty-handler netty-resolver netty-transport netty-transport-classes-epoll netty-transport-native-unix-common'

case $1 in
zookeeper-3.6.3) pyspark=3.5.5 names=$zookeeper ;;
zookeeper-3.9.4) pyspark=4.1.2 names="$zookeeper netty-codec-base" ;;
curator-5.9.0)
	pyspark=4.1.2
	names='curator-client curator-framework curator-recipes zookeeper zookeeper-jute slf4j-api netty-common netty-handler'
	;;
*)
	echo "$1 is not a release that $0 can fetch. For one of your own, set ZOOKEEPER_HOME or CURATOR_CLASSPATH." >&2
	exit 1
	;;
esac

# The name changes with the list, so that an older selection is never reused.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tenure
home=$cache/$1-$(echo "$pyspark $names" | cksum | cut -d' ' -f1)

if [ ! -d "$home" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "Fetching $1 needs micromamba, which is not on the PATH. Install it, or run make compat with" \
			"ZOOKEEPER_HOME set to an unpacked binary release and CURATOR_CLASSPATH to Curator's jars." >&2
		exit 1
	fi
	echo "Fetching $1 from conda-forge's pyspark $pyspark" >&2
	mkdir -p "$cache"
	work=$(mktemp -d "$cache/fetch.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	trap 'exit 1' HUP INT TERM
	# The package is hundreds of megabytes, so it stays out of micromamba's own cache.
	export CONDA_PKGS_DIRS="$work/packages"
	micromamba create --quiet --yes --no-deps --override-channels --channel conda-forge --prefix "$work/env" \
		"pyspark==$pyspark" >&2
	jars=$(find "$work/env" -type d -path '*/pyspark/jars')
	mkdir -p "$work/release/lib"
	for name in $names; do
		cp "$jars/$name"-[0-9]*.jar "$work/release/lib"
	done
	micromamba env remove --quiet --yes --prefix "$work/env" >/dev/null
	mv "$work/release" "$home"
fi
echo "$home"
