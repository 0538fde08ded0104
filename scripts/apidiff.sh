#!/usr/bin/env bash
# Fails if an exported name of a package outside internal has broken since the
# last release. That release's names are kept in released-api, so this needs no history.
# Usage: apidiff.sh          compares
#        apidiff.sh record   writes released-api, from the release in released.sh
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."

module=github.com/keyfan/keyfan
kept=$PWD/scripts/released-api

# apidiff does not follow an alias, such as proxy.TLS, into an internal package.
# Each entry is such a package in the release, the same today, and its aliased types.
aliased=(
	"internal/wire internal/kafka/wire SASL|TLS"
	"internal/control internal/control Error"
)

# A file's name is its package's folder, with dots for slashes.
file_of() { echo "$kept/${1//\//.}.export"; }

# apidiff succeeds whatever it finds, and prints one break on each line.
changes() { apidiff -allow-internal -incompatible "$(file_of "$1")" "./$2" | sed "s|^- |$2: |"; }

# An importer cannot name an internal package, so moving one breaks nothing.
without_moves() {
	sed -E "s#$module/(internal/(kafka/)?(wire|kafkatest)|test/(kafkatest))\.#\3\4.#g" |
		sed -E '/: changed from (.*) to \1$/d'
}

breaks() {
	local file folder entry old new types
	for file in "$kept"/*.export; do
		folder=$(basename "$file" .export | tr . /)
		[[ $folder == internal/* ]] || changes "$folder" "$folder" | without_moves
	done
	for entry in "${aliased[@]}"; do
		read -r old new types <<<"$entry"
		changes "$old" "$new" | sed -nE "/^[^ ]* [(*]*($types)[).:,]/p"
	done
}

record() {
	local folder
	stage=$(mktemp -d)
	trap 'rm -rf "$stage"' EXIT
	scripts/released.sh source "$stage"
	cd "$stage"
	rm -rf "$kept"
	mkdir "$kept"
	for folder in $(go list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... | sed -n "\|/internal/|!s|^$module/||p") "${aliased[@]%% *}"; do
		if [[ -n $(go doc -short "./$folder") ]]; then
			GOFLAGS=-trimpath apidiff -w "$(file_of "$folder")" "./$folder"
		fi
	done
}

case ${1-} in
"")
	found=$(breaks)
	if [[ -n $found ]]; then
		printf 'these changes break programs that use the last release:\n%s\n' "$found" >&2
		exit 1
	fi
	;;
record) record ;;
*)
	echo "usage: apidiff.sh [record]" >&2
	exit 2
	;;
esac
