#!/usr/bin/env bash
# Gives the last release from the repository's history.
# Usage: released.sh found           succeeds if the history has it
#        released.sh source FOLDER   writes its files there
#        released.sh build           builds its keyfan once, and prints the path
set -euo pipefail
cd "$(dirname "$0")/.."

commit=40802ef042c85f6881e52f903767b06772a024e8

found() {
	git cat-file -e "$commit^{commit}" 2>/dev/null && return
	echo "NO UPGRADE TEST: this checkout lacks the last release, commit ${commit:0:7}. In a shallow clone, run git fetch --unshallow." >&2
	return 1
}

unpack() {
	found
	git archive "$commit" | tar -x -C "$1"
}

build() {
	local binary=$PWD/bin/released/keyfan-${commit:0:7}
	if [[ ! -x $binary ]]; then
		mkdir -p bin/released
		stage=$(mktemp -d "$PWD/bin/released/.stage.XXXXXX")
		trap 'rm -rf "$stage"' EXIT
		unpack "$stage"
		go build -C "$stage" -buildvcs=false -o keyfan ./cmd/keyfan
		mv "$stage/keyfan" "$binary" # so that it appears whole or not at all
	fi
	echo "$binary"
}

case ${1-} in
found) found ;;
source) unpack "$2" ;;
build) build ;;
*)
	echo "usage: released.sh found | source FOLDER | build" >&2
	exit 2
	;;
esac
