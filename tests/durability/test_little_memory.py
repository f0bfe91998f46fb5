"""Books that do not all fit in the workers that are there."""

import signal
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from cluster import MIB, PATIENT, Ramp, Twin
from daemons import eventually

import binfleet

HASTY = "--worker-timeout", "0.3"


def test_fills_go_on_and_reads_say_how_much_is_missing(start):
    cluster = start(*HASTY, memory="2MiB")
    ramp = Ramp(cluster.fleet, "ramp", 3).run().check()
    cluster.stop(2)
    eventually(lambda: cluster.worker_ids() == [1])
    ramp.run(2)
    missing = r"needs 3\.0 MiB .* have 2\.0 MiB; 1\.0 MiB are missing, so add workers"
    with pytest.raises(binfleet.UnavailableError, match=missing):
        cluster.hasty(ramp.book)["h"].sum()
    Ramp(cluster.fleet, "small", 1).run().check()
    cluster.start(2)
    ramp.check()


def test_a_read_that_lacks_memory_goes_on_when_a_worker_comes(start):
    cluster = start(*PATIENT, memory="2MiB")
    ramp = Ramp(cluster.fleet, "ramp", 3).run()
    ramp.book = cluster.hasty(ramp.book)
    cluster.stop(2, how=signal.SIGTERM)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(ramp.check)
        done, _ = wait([reading], timeout=0.3)
        cluster.start(2)
    assert not done
    reading.result()


def test_shards_take_turns_so_that_fills_outlast_the_logs_limit(start):
    cluster = start("--journal-limit=12MiB", memory="2MiB")
    ramp = Ramp(cluster.fleet, "ramp", 3).run()
    cluster.stop(2)
    ramp.run(8)
    cluster.start(2)
    ramp.check()


def test_a_book_that_no_fleet_so_far_could_hold_is_refused(start):
    cluster = start(workers=1, memory="2MiB")
    ramp = Ramp(cluster.fleet, "ramp", 3)
    with pytest.raises(binfleet.CapacityError, match="does not fit in memory"):
        ramp.run()
    cluster.start(2)
    ramp.run().check()


def test_books_take_turns_in_memory_as_they_are_read(start):
    cluster = start(workers=1, memory="2MiB")
    ramps = [Ramp(cluster.fleet, name, 2).run() for name in "abc"]
    for ramp in 2 * ramps:
        ramp.run().check()
        status = cluster.status()
        assert (status.workers[0].memory_used, status.unloaded_bytes) == (2 * MIB, 4 * MIB)
    cluster.restart_all()
    for ramp in ramps:
        ramp.check()


def test_an_idle_book_gives_way_to_fills_and_comes_back(start):
    cluster = start(workers=1, memory="2MiB")
    idle = Ramp(cluster.fleet, "idle", 2).run().check()
    cluster.stop(0)  # A book that has not been used since the start is idle.
    cluster.start(0)
    eventually(lambda: cluster.memory_used() == 2 * MIB)
    assert cluster.status().checkpoint_bytes == 0
    busy = Ramp(cluster.fleet, "busy", 2).run()
    eventually(lambda: cluster.status().checkpoint_bytes > 2 * MIB)
    busy.check()
    idle.check()


def test_a_fleet_shrinks_to_no_workers_overnight(start):
    cluster = start(*HASTY, "--backlog-limit=50KiB")
    twin = Twin(cluster.fleet).run(4)
    used = cluster.memory_used()
    cluster.stop(1, 2, how=signal.SIGTERM)
    cluster.await_checkpoints()
    cluster.restart_all()
    assert cluster.status().unloaded_bytes == used
    twin.run(60)  # Several times the backlog, which the log holds instead.
    late = Twin(cluster.fleet, "late").run(2)
    with pytest.raises(binfleet.UnavailableError, match=r"has no workers; .* are missing"):
        cluster.hasty(twin.book)["wide"].sum()
    cluster.restart_all()
    cluster.start(3)
    twin.check()
    late.check()


def test_with_no_workers_fills_stop_at_the_logs_limit(start):
    cluster = start(*HASTY, "--journal-limit=4MiB", workers=1)
    ramp = Ramp(cluster.fleet, "ramp", 0.5).run()
    ramp.book = cluster.hasty(ramp.book)
    cluster.stop(1, how=signal.SIGTERM)
    with pytest.raises(binfleet.UnavailableError, match=r"--journal-limit.*no worker"):
        ramp.run(20)
    assert 3 * MIB < cluster.status().journal_bytes < 4.5 * MIB
    cluster.start(1)
    ramp.book = cluster.fleet["ramp"]
    ramp.run(10).check()
