#!/usr/bin/env bash
# Packs the programs of a finished build with the libraries that they load:  tarball.sh BUILD OUT
set -euo pipefail
# shellcheck source=deploy/package/libraries.sh
source "$(dirname "$0")/libraries.sh"
build=$1 out=$2

name=$("$build/bin/binfleet" --version | tr ' ' -)-linux-$(uname -m)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/$name

cmake --install "$build" --component programs --strip --prefix "$root" >/dev/null
mkdir "$root/lib"
needed_libraries "$root"/bin/* >"$stage/libraries"
xargs -d '\n' cp --dereference --no-preserve=mode -t "$root/lib" <"$stage/libraries"
copy_licences "$root/share/doc/binfleet/licences" <"$stage/libraries"

# RPATH, unlike RUNPATH, outranks the LD_LIBRARY_PATH that experiments' software stacks set.
patchelf --force-rpath --set-rpath "\$ORIGIN/../lib" "$root"/bin/*
for library in "$root"/lib/*; do
  [[ -z $(patchelf --print-rpath "$library") ]] || patchelf --remove-rpath "$library"
done

mkdir -p "$out"
tar -C "$stage" --owner=0 --group=0 --sort=name -czf "$out/$name.tar.gz" "$name"
echo "$out/$name.tar.gz"
