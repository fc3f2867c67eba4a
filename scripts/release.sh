#!/usr/bin/env bash
# Builds release archives and their checksums into DIR. Needs Go, Git, tar and zip, and no C compiler.
# The version is the commit's tag, such as v1.2.0.
#
#   scripts/release.sh DIR                 Linux, macOS and Windows, on amd64 and arm64
#   scripts/release.sh DIR linux/arm64...  only these
set -euo pipefail

if [[ $# -eq 0 || $1 == -* ]]; then
	echo "usage: $0 DIR [OS/ARCH...]" >&2
	exit 2
fi
mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
[ $# -gt 0 ] || set -- {linux,darwin,windows}/{amd64,arm64}
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The licences of Go and of the modules that are compiled in ask to be passed on.
licences() {
	{
		echo "Go $(go env GOROOT)"
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/livecube | sort -u
		echo "dashboard serve/dashboard/static/vendor"
	} | while read -r module dir; do
		find "$dir/" -maxdepth 1 -type f \( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) ! -name '*.go' | sort |
			while read -r file; do
				printf '==== %s: %s\n\n%s\n\n' "$module" "${file##*/}" "$(cat "$file")"
			done
	done
}

for target; do
	export CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/}
	mkdir "$work/new"
	go build -buildvcs=true -trimpath -ldflags=-s -o "$work/new/" ./cmd/livecube
	version=$(go version -m "$work"/new/livecube* | awk '$1 == "mod" { gsub(/[()]/, "", $3); print $3 }')
	licences >"$work/new/THIRD-PARTY-LICENSES.txt"
	git archive HEAD README.md docs deploy examples | tar -x -C "$work/new"

	name=livecube_${version}_${GOOS}_$GOARCH
	mv "$work/new" "$work/$name"
	if [ "$GOOS" = windows ]; then
		archive=$name.zip
		(cd "$work" && zip -qr "$archive" "$name")
	else
		archive=$name.tar.gz
		tar -C "$work" -czf "$work/$archive" "$name"
	fi
	mv "$work/$archive" "$out"
	echo "$out/$archive"
done

cd "$out"
if command -v sha256sum >/dev/null; then sha256sum livecube_*; else shasum -a 256 livecube_*; fi >SHA256SUMS
