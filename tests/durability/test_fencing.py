"""Directories and workers that are stale, foreign or doubled."""

import shutil
import signal

import pytest
from cluster import QUICK, Twin
from daemons import WAIT_SECONDS, eventually


def test_a_directory_serves_one_process(start):
    cluster = start(workers=0)
    assert "another process is using" in cluster.refusal(0)


def test_a_directory_serves_one_process_where_flock_stops_at_the_node(start, programs):
    library = programs.preload("int flock(int file, int operation) { return 0; }")
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run()
    error = programs.error(*cluster.command(0), LD_PRELOAD=library)
    assert f"it has locked {cluster.folder(0) / 'lock.fcntl'}" in error
    cluster.restart_all()
    twin.check()


def test_a_frozen_worker_that_was_given_up_returns_and_counts_nothing_twice(start):
    cluster = start(*QUICK, "--worker-timeout=6")
    twin = Twin(cluster.fleet).run(4)
    cluster.send(1, signal.SIGSTOP)
    twin.run(2).check()
    assert cluster.worker_ids() == [2]
    twin.run(2)
    cluster.send(1, signal.SIGCONT)
    eventually(lambda: cluster.worker_ids() == [2, 3])
    twin.run(2).check()
    cluster.stop(2)
    twin.check()


@pytest.mark.parametrize("restarted", [False, True])
def test_an_old_copy_of_the_coordinator_stops_when_a_worker_has_seen_more(
    start, tmp_path, restarted
):
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run()
    twin.check()
    cluster.daemons[0].process.send_signal(signal.SIGSTOP)
    copy = shutil.copytree(cluster.folder(0), tmp_path / "copy")
    cluster.daemons[0].process.send_signal(signal.SIGCONT)
    if restarted:
        cluster.restart_all()
    twin.run().check()
    cluster.stop(0)
    cluster.start(0, folder=copy)
    assert cluster.daemons[0].process.wait(WAIT_SECONDS) == 1
    assert "must be an old copy" in cluster.daemons[0].log()
    cluster.start(0)
    twin.check()


def test_a_worker_takes_no_cells_from_one_fleet_to_another(start, tmp_path):
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run(3)
    twin.check()
    cluster.stop(0)
    cluster.start(0, folder=tmp_path / "another")
    eventually(cluster.worker_ids)
    Twin(cluster.fleet).run().check()  # It has the same name, number and shards.
    cluster.stop(0)
    cluster.start(0)
    twin.check()


def test_a_log_that_is_missing_is_not_taken_for_an_empty_one(start):
    cluster = start(workers=1)
    Twin(cluster.fleet).run()
    cluster.stop(0)
    for path in cluster.folder(0).glob("log.sqlite*"):
        path.unlink()
    assert "lacks acknowledged entries" in cluster.refusal(0)
