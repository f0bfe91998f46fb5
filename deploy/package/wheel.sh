#!/usr/bin/env bash
# Builds the wheel, with the libraries that it loads:  wheel.sh BUILD OUT
# The `python` on PATH needs the dependency group `package`.
set -euo pipefail
# shellcheck source=deploy/package/libraries.sh
source "$(dirname "$0")/libraries.sh"
build=$1 out=$2

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

python -m pip wheel --quiet --no-deps -C "build-dir=$build" -w "$stage/linked" .
# It renames each library, so that none is mistaken for another package's in the same process.
auditwheel repair -w "$stage/repaired" "$stage"/linked/*.whl 2>"$stage/log" ||
  { cat "$stage/log" >&2 && exit 1; }

wheel unpack -d "$stage/tree" "$stage"/repaired/*.whl >/dev/null
needed_libraries "$build"/bin/binfleet{,d} |
  copy_licences "$(echo "$stage"/tree/*/*.dist-info)/licenses/bundled"
mkdir -p "$out"
wheel pack -d "$out" "$stage"/tree/*
