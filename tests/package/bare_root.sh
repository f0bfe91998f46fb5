#!/usr/bin/env bash
# Tries the packages in dist/, and then a fresh clone, on a bare Debian 12 that it makes in a new
# folder. It needs root, debootstrap and the network:  bare_root.sh FOLDER [packages|clone]...
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
root=$(realpath "$1")
steps=("${@:2}")
((${#steps[@]} > 0)) || steps=(packages clone)

# Runs the script on stdin as user $1. Its mounts end with it.
inside() {
  # shellcheck disable=SC2016
  unshare --mount --pid --fork --mount-proc="$root/proc" bash -c '
    mount --rbind /dev "$0/dev" && mount --rbind /sys "$0/sys" &&
      exec chroot --userspec="$1:$1" "$0" env -i -C /tmp HOME=/tmp/home-"$1" LANG=C.UTF-8 \
        PATH=/usr/sbin:/usr/bin PIP_CERT=/etc/host-ca.crt DEBIAN_FRONTEND=noninteractive \
        bash -euxc "$2"' "$root" "$1" "$(cat)" </dev/null
}

packages() {
  cp "$repository"/dist/*.{tar.gz,whl} "$root/tmp"
  inside 1000 <<<'tar xf binfleet-*.tar.gz && binfleet-*/bin/binfleet demo'
  inside 0 <<<'apt-get install -qq --no-install-recommends python3-venv >/dev/null'
  inside 1000 <<'END'
[ -z "$(dpkg-query -W -f '${Package}\n' | grep -E -- '-dev$|grpc|^gcc$')" ]
python3 -m venv venv
venv/bin/pip install --quiet binfleet-*.whl
venv/bin/binfleet demo
venv/bin/python -c '
import binfleet, hist
with binfleet.local() as fleet:
    h = fleet.book("b", {"h": hist.Hist.new.Reg(2, 0, 2).Double()})["h"]
    h.fill([0.5, 1.5, 1.5])
    assert h.to_hist().values().tolist() == [1, 2]'
END
}

clone() {
  git clone --quiet --no-local "$repository" "$root/tmp/clone"
  inside 0 <<<'cd clone && ./dev demo && ./dev test'
}

[[ -d $root/etc ]] || debootstrap --variant=minbase bookworm "$root" >/dev/null
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/host-ca.crt"
cp /etc/hosts "$root/etc/hosts"
for step in "${steps[@]}"; do "$step"; done
