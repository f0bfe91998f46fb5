# shellcheck shell=bash
# The libraries that a package carries, and their licences.

# Prints the path of each library that the given programs load. glibc belongs to the host.
needed_libraries() {
  ldd "$@" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | sort -u |
    grep -Ev '/(ld-linux[^/]*|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so'
}

# Copies into folder $1 the licence of the package that each library on stdin comes from.
copy_licences() {
  local library package record
  mkdir -p "$1"
  xargs -d '\n' realpath | while read -r library; do
    if [[ $library == "${CONDA_PREFIX:-/nowhere}"/* ]]; then
      record=$(grep -lF "\"${library#"$CONDA_PREFIX"/}\"" "$CONDA_PREFIX"/conda-meta/*.json)
      package=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$record")
      cp -rT "$package/info/licenses" "$1/$(basename "$record" .json)"
    else
      package=$(dpkg-query --search "*${library#/usr}")
      cp "/usr/share/doc/${package%%:*}/copyright" "$1/${package%%:*}"
    fi
  done
}
