"""The store: how daemons reach it, what leaves it, and objects that are lost."""

import contextlib
import re
import shutil
import signal
from pathlib import Path

import pytest
from cluster import MIB, QUICK, Ramp, Twin, flip
from daemons import eventually

import binfleet


def test_workers_with_and_without_the_flag_load_each_others_checkpoints(start, tmp_path):
    store = "--store", tmp_path / "a store"
    cluster = start(*store, workers=1, worker_flags=store)
    twin, ramp = Twin(cluster.fleet), Ramp(cluster.fleet, "ramp", 5)
    for cluster.worker_flags in (), store:
        twin.run(2)
        ramp.run()
        cluster.stop(1, how=signal.SIGTERM)
        cluster.await_checkpoints()
        cluster.start(1)
        twin.check()
        ramp.check()
    assert not cluster.store.exists()


def test_a_worker_with_a_wrong_store_does_not_join(start, tmp_path):
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run()
    cluster.stop(1, how=signal.SIGTERM)
    cluster.worker_flags = "--store", tmp_path / "wrong"
    assert "--store is not the coordinator's" in cluster.refusal(1)
    cluster.worker_flags = "--store", "gs://bucket"
    assert "a store is a folder" in cluster.refusal(1)
    cluster.worker_flags = ()
    cluster.start(1)
    twin.run().check()


def test_a_checkpoint_in_a_copy_of_the_store_does_not_count(start, tmp_path):
    cluster = start(*QUICK, workers=0)
    cluster.worker_flags = "--store", shutil.copytree(cluster.store, tmp_path / "copy")
    cluster.start(1)
    twin = Twin(cluster.fleet).run()
    eventually(lambda: "not in the coordinator's store" in cluster.worker(1).checkpoint_error)
    cluster.worker_flags = ()
    cluster.restart_all()
    twin.check()


def test_a_coordinator_with_a_wrong_store_does_not_start(start, tmp_path):
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run()
    cluster.stop(1, 0, how=signal.SIGTERM)
    cluster.flags = "--store", tmp_path / "wrong"
    assert "not the store of the fleet's books" in cluster.refusal(0)
    cluster.flags = "--store", cluster.store.rename(tmp_path / "moved")
    cluster.start(0, 1)
    twin.check()


def test_an_old_copy_of_the_log_collects_nothing(start, tmp_path):
    cluster = start("--store", tmp_path / "store", workers=1)
    ramp = Ramp(cluster.fleet, "ramp", 1).run()
    cluster.stop(0, 1)
    copy = shutil.copytree(cluster.folder(0), tmp_path / "copy")
    cluster.start(0, 1)
    ramp.run()
    cluster.stop(0, 1)
    assert "old copy" in cluster.refusal(0, copy)
    cluster.start(0, 1)
    ramp.check()


def bytes_of(cluster):
    with contextlib.suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in cluster.objects())
    return None


def test_segments_and_checkpoints_go_once_they_are_released(start):
    cluster = start()
    ramp = Ramp(cluster.fleet, "ramp", 1).run(3)
    Twin(cluster.fleet).run().book.delete()  # Its task is small, and stays out of the store.
    assert len({path.stem for path in cluster.objects()}) == 3
    cluster.flags = QUICK
    cluster.restart_all()
    for _ in range(3):
        ramp.run()
        cluster.await_checkpoints()
        eventually(lambda: bytes_of(cluster) == cluster.status().checkpoint_bytes)
        assert MIB < bytes_of(cluster) < 1.1 * MIB
    cluster.restart_all()
    ramp.check().book.delete()
    eventually(lambda: not cluster.objects())


def test_an_object_that_no_entry_names_goes_and_no_other_file(start):
    cluster = start(workers=1)
    ramp = Ramp(cluster.fleet, "ramp", 1).run()
    cluster.stop(0)
    segment = min(cluster.objects())
    fleet, run, position, _ = segment.name.split("-")
    orphan = cluster.store / f"{fleet}-{run}-{position}-999.0"
    others = "notes.txt", f"{orphan.name}.bak", f"{fleet}-notes", f"{'0' * 16}-{run}-1-999.0"
    for name in orphan.name, *others:
        (cluster.store / name).touch()
    cluster.start(0)
    eventually(lambda: not orphan.exists())
    assert all((cluster.store / name).exists() for name in others)
    cluster.restart_all()
    ramp.check()


def cut_short(path):
    path.write_bytes(path.read_bytes()[:100_000])


HARMS = {"missing": Path.unlink, "flipped": lambda path: flip(path, 100_000), "short": cut_short}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("kind", ["segment", "checkpoint", "checkpoint read directly"])
def test_a_lost_object_costs_its_book_alone_until_it_is_put_back(start, kind, harm):
    cluster = start(workers=1)
    ramp = Ramp(cluster.fleet, "ramp", 1).run(2)
    if kind != "segment":
        cluster.stop(1, how=signal.SIGTERM)
        eventually(lambda: bytes_of(cluster) == cluster.status().checkpoint_bytes)
        cluster.start(1)
    path = max(cluster.objects())
    saved = path.read_bytes()
    spared, passing = Twin(cluster.fleet).run(), Ramp(cluster.fleet, "passing", 0.5)
    cluster.stop(1)
    HARMS[harm](path)
    cluster.worker_flags = ("--store", cluster.store) if "directly" in kind else ()
    cluster.start(1)
    for use in ramp.check, ramp.run:
        with pytest.raises(binfleet.DataLossError, match=re.escape(path.name)):
            use()
    spared.run().check()
    # A sweep passes, and must leave the damaged book's other objects.
    before = cluster.objects()
    passing.run().book.delete()
    eventually(lambda: cluster.objects() == before)

    path.write_bytes(saved)
    cluster.restart_all()
    ramp.check()
    spared.check()


def test_a_book_with_a_lost_object_can_be_reset(start):
    cluster = start(workers=1)
    ramp = Ramp(cluster.fleet, "ramp", 1).run(2)
    min(cluster.objects()).unlink()
    cluster.restart_all()
    with pytest.raises(binfleet.DataLossError):
        ramp.check()
    ramp.book.reset()
    eventually(lambda: not cluster.objects())
    Ramp(cluster.fleet, "ramp", 1).run().check()
