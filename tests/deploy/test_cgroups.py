"""The defaults follow a cgroup's limits. tests/kernels/host_test.cc has the layouts of cgroups."""

import subprocess
import sys

import pytest

LIMIT = 100_000_000
# Shows the limit to either version of cgroups, in a mount namespace.
LIMITED = [
    *("unshare", "--map-root-user", "--mount", "sh", "-ec"),
    f"""mount -t tmpfs none /sys/fs/cgroup
    mkdir /sys/fs/cgroup/memory
    echo {LIMIT} >/sys/fs/cgroup/memory.max
    echo {LIMIT} >/sys/fs/cgroup/memory/memory.limit_in_bytes
    exec "$@" """,
    "sh",
]
JOB = """
import binfleet, hist
with binfleet.local(workers=1, device="cpu") as fleet:
    print(fleet.status().workers[0].memory_budget)
    for bins in 6_000_000, 6_500_000:
        book = fleet.book(str(bins), {"h": binfleet.Spec(hist.axis.Regular(bins, 0, 1))})
        try:
            print(book["h"].to_hist().shape[0])
        except binfleet.CapacityError:
            print("refused")
"""


def test_a_workers_budget_and_a_results_size_follow_the_memory_limit():
    probe = subprocess.run([*LIMITED, "true"], capture_output=True, text=True)
    if probe.returncode != 0:
        pytest.skip(f"no mount namespaces: {probe.stderr.strip()}")
    printed = subprocess.check_output([*LIMITED, sys.executable, "-c", JOB], text=True)
    assert printed.split() == [str(LIMIT * 8 // 10), "6000000", "refused"]
