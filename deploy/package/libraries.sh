# shellcheck shell=bash
# The libraries that a package carries, and their licences.

# Prints the path of each library that the given programs load. glibc belongs to the host.
needed_libraries() {
  ldd "$@" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | xargs -d '\n' realpath --no-symlinks |
    sort -u | grep -Ev '/(ld-linux[^/]*|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so'
}

# Prints field $1 of conda's record $2.
field() { python -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1" <"$2"; }

# Copies into folder $1 the licence of the package that each library on stdin comes from.
copy_licences() {
  local library package record conda texts
  conda=$(realpath -m "${CONDA_PREFIX:-/nowhere}")
  mkdir -p "$1"
  xargs -d '\n' realpath | while read -r library; do
    if [[ $library == "$conda"/* ]]; then
      record=$(grep -lF "\"${library#"$conda"/}\"" "$conda"/conda-meta/*.json)
      package=$1/$(basename "$record" .json)
      mkdir -p "$package"
      field license "$record" >"$package/SPDX"
      # Not every package has the text, and `conda clean` takes it from all.
      texts=$(field extracted_package_dir "$record")/info/licenses
      [[ ! -d $texts ]] || cp -rT "$texts" "$package"
    else
      package=$(dpkg-query --search "*${library#/usr}")
      cp "/usr/share/doc/${package%%:*}/copyright" "$1/${package%%:*}"
    fi
  done
}
