"""Directories that are stale, foreign, doubled or damaged."""

import shutil
import signal

import pytest
from cluster import QUICK, Twin, flip
from daemons import eventually

import binfleet


def test_a_directory_serves_one_process(start):
    cluster = start(workers=1)
    assert "another process is using" in cluster.refusal(1)
    assert "another process is using" in cluster.refusal(0)


def test_a_directory_serves_one_process_where_flock_stops_at_the_node(start, programs):
    library = programs.preload("int flock(int file, int operation) { return 0; }")
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run()
    for number in 0, 1:
        error = programs.error(*cluster.command(number), LD_PRELOAD=library)
        assert f"it has locked {cluster.folder(number) / 'lock.fcntl'}" in error
    cluster.restart_all()
    twin.check()


def test_a_worker_removes_its_own_strays_and_no_other_file(start):
    cluster = start(*QUICK, workers=0)
    folder = cluster.folder(1)
    folder.mkdir()
    strays = ["book-99.1.tiles", "book-99.manifest.new"]
    endings = "", ".h5", ".manifest.bak", ".old.manifest", ".old.tiles"
    others = {f"book-{number}{ending}" for number in range(1, 10) for ending in endings}
    for name in *strays, *others:
        (folder / name).touch()
    cluster.start(1)
    twin = Twin(cluster.fleet).run()
    cluster.await_checkpoints()
    twin.book.delete()
    eventually(lambda: {path.name for path in folder.glob("book-*")} <= others)
    cluster.restart_all()
    assert {path.name for path in folder.glob("book-*")} == others


def test_all_have_a_directory_or_none(start, programs):
    cluster = start(workers=0)
    plain = "binfleetd", "worker", "--device", "cpu", "--coordinator"
    assert "the worker runs --in-memory" in programs.error(*plain, cluster.address, "--in-memory")
    error = programs.error(*plain, programs.coordinator().address, "--data-dir", "kept")
    assert "the coordinator runs --in-memory" in error


def test_copies_of_a_worker_are_refused(start, tmp_path):
    cluster = start(*QUICK, workers=1)
    twin = Twin(cluster.fleet).run()
    cluster.await_checkpoints()
    copy = shutil.copytree(cluster.folder(1), tmp_path / "copy")
    assert "is running" in cluster.refusal(1, copy)
    twin.run()
    cluster.await_checkpoints()
    cluster.stop(1)
    assert "lacks its last checkpoint of book 'book'" in cluster.refusal(1, copy)
    cluster.start(1)
    twin.check()


def test_a_frozen_worker_that_was_replaced_stays_out(start, tmp_path):
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run()
    frozen = cluster.daemons[1]
    frozen.process.send_signal(signal.SIGSTOP)
    cluster.programs.start(*cluster.command(1, shutil.copytree(cluster.folder(1), tmp_path / "b")))
    frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: "is running" in frozen.log())
    twin.run().check()


@pytest.mark.parametrize("restarted", [False, True])
def test_workers_refuse_an_old_copy_of_the_coordinator(start, tmp_path, restarted):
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
    cluster.daemons[0] = cluster.programs.start(*cluster.command(0, copy))
    eventually(lambda: "must be an old copy" in cluster.daemons[1].log())
    cluster.stop(0)
    cluster.start(0)
    twin.check()


def test_a_worker_keeps_its_cells_from_another_fleet(start, tmp_path):
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run()
    cluster.stop(0, 1, how=signal.SIGTERM)
    cluster.daemons[0] = cluster.programs.start(*cluster.command(0, tmp_path / "another"))
    assert "cells of another fleet" in cluster.refusal(1)
    cluster.stop(0)
    cluster.start(0, 1)
    twin.check()


def test_a_worker_with_too_little_memory_for_its_tiles_is_refused(start):
    cluster = start(workers=1)
    Twin(cluster.fleet).run()
    cluster.stop(1)
    cluster.memory = "100KiB"
    assert "more than its --memory" in cluster.refusal(1)


def test_a_damaged_checkpoint_costs_its_book_alone(start):
    cluster = start(*QUICK)
    twin = Twin(cluster.fleet).run()
    cluster.await_checkpoints()
    (tiles,) = cluster.folder(2).glob("*.tiles")
    spared = Twin(cluster.fleet, "spared").run()
    cluster.stop(2, how=signal.SIGTERM)
    flip(tiles, 100_000)
    cluster.start(2)
    for _ in range(2):
        with pytest.raises(binfleet.DataLossError, match=f"worker 2, {tiles} is damaged"):
            twin.check()
        spared.check()
        cluster.restart_all()
    twin.book.delete()
    Twin(cluster.fleet).run().check()
