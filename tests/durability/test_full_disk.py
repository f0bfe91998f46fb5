"""A real file system that runs out of room."""

import os
import subprocess
from pathlib import Path

import pytest
from cluster import QUICK, Twin
from daemons import eventually

import binfleet

FULL = "disk .* is full|No space left on device"


@pytest.fixture
def small_disk(tmp_path):
    """48 MiB of tmpfs, in a mount namespace that ends with the test."""
    mount = tmp_path / "mount"
    mount.mkdir()
    script = 'mount -t tmpfs -o size=48m none "$0" && echo mounted && cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("this user cannot make a mount namespace")
        yield Path(f"/proc/{holder.pid}/root{mount}")


def fill_up(disk):
    facts = os.statvfs(disk)
    (disk / "ballast").write_bytes(bytes(facts.f_bavail * facts.f_frsize))
    return disk / "ballast"


def is_taken(twin, rows):
    try:
        return twin.run(1, rows)
    except binfleet.CapacityError:
        return False


@pytest.mark.parametrize("rows", [3000, 30_000], ids=["in the log", "in segments"])
def test_a_coordinator_with_a_full_disk_refuses_tasks_whole(start, small_disk, tmp_path, rows):
    (tmp_path / "coordinator").symlink_to(small_disk)
    cluster = start()
    twin = Twin(cluster.fleet).run()
    ballast = fill_up(small_disk)
    with pytest.raises(binfleet.Error, match=FULL):
        twin.run(1000, rows)
    twin.check()
    ballast.unlink()
    eventually(lambda: is_taken(twin, rows))
    twin.run(2, rows)
    cluster.restart_all()
    twin.check()


@pytest.mark.parametrize("direct", [False, True])
def test_a_full_store_is_named_and_loses_nothing(start, small_disk, direct):
    store = "--store", small_disk
    cluster = start(*QUICK, *store, workers=1, worker_flags=store if direct else ())
    twin = Twin(cluster.fleet).run()
    cluster.await_checkpoints()
    ballast = fill_up(small_disk)
    twin.run()
    eventually(lambda: "No space left" in cluster.worker(1).checkpoint_error)
    assert "worker 1 cannot make a checkpoint" in cluster.cli("status")
    with pytest.raises(binfleet.Error, match=FULL):
        twin.run(rows=100_000)
    cluster.restart_all()
    twin.run().check()
    ballast.unlink()
    cluster.await_checkpoints()
    eventually(lambda: cluster.worker(1).checkpoint_error == "")
    cluster.restart_all()
    twin.check()
