"""Drain and retire."""

import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import hist
import pytest
from cluster import PATIENT, Twin
from daemons import WAIT_SECONDS, eventually

import binfleet


@pytest.mark.parametrize("durable", [True, False])
def test_a_drain_moves_everything_while_fills_and_reads_go_on(start, durable):
    cluster = start(workers=3, durable=durable)
    twin = Twin(cluster.fleet).fill_tiles().run(3)
    drained = Event()

    def work():
        while not drained.is_set():
            twin.run(3).check()

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            assert cluster.cli("drain", "2").startswith("drained worker 2: moved 1.")
            assert cluster.fleet.drain(1) > 0
        finally:
            drained.set()
        working.result()
    for number in 1, 2:
        assert cluster.daemons[number].process.wait(WAIT_SECONDS) == 0
    assert cluster.worker_ids() == [3]
    assert cluster.fleet.drain(2) == 0
    if durable:
        cluster.restart_all()
    twin.run().check()


def test_the_last_worker_drains_into_the_store(start):
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run(3)
    used = cluster.memory_used()
    assert cluster.fleet.drain(1) == used == cluster.status().unloaded_bytes
    cluster.await_checkpoints()
    cluster.start(2)
    twin.run().check()


def test_in_memory_a_drain_that_cannot_end_is_refused_until_there_is_room(start):
    cluster = start(workers=1, memory="1200KiB", durable=False)
    twin = Twin(cluster.fleet).fill_tiles(labels=1)
    with pytest.raises(binfleet.Error, match="no other worker"):
        cluster.fleet.drain(1)
    with pytest.raises(binfleet.NotFoundError, match="no worker 7"):
        cluster.fleet.drain(7)
    cluster.memory = "800KiB"
    cluster.start(2)
    with pytest.raises(binfleet.Error, match="add a worker"):
        cluster.fleet.drain(1)
    assert not cluster.worker(1).draining
    cluster.start(3)
    cluster.fleet.drain(1)
    twin.check()


def test_a_drain_that_is_cut_short_loses_nothing(start):
    cluster = start(*PATIENT)
    twin = Twin(cluster.fleet).run(3)
    cluster.daemons[1].process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(binfleet.connect(cluster.address, patience=0).drain, 1)
        eventually(lambda: cluster.worker(1).draining)
        twin.run(3)
        cluster.stop(0)
        assert isinstance(draining.exception(), binfleet.Error)
    cluster.daemons[1].process.send_signal(signal.SIGCONT)
    cluster.start(0)
    eventually(lambda: cluster.worker_ids() == [1, 2])
    assert not cluster.worker(1).draining
    twin.run(3).check()
    cluster.fleet.drain(1)
    twin.check()


def test_a_drain_just_after_a_restart_waits_for_its_worker_to_return(start):
    cluster = start()
    twin = Twin(cluster.fleet).run(3)
    cluster.stop(0)
    cluster.start(0)
    cluster.fleet.drain(1)
    assert cluster.daemons[1].process.wait(WAIT_SECONDS) == 0
    twin.check()


def test_in_memory_cells_do_not_move_to_a_worker_that_is_away(start):
    cluster = start(workers=1, durable=False)
    twin = Twin(cluster.fleet).run()
    cluster.start(2)
    cluster.send(2, signal.SIGSTOP)
    eventually(lambda: cluster.worker(2).away)
    with pytest.raises(binfleet.Error, match="no other worker"):
        cluster.fleet.drain(1)
    assert cluster.fleet.retire(2) == []
    twin.check()


def test_replicas_that_meet_on_one_worker_each_count_once(start):
    cluster = start()
    h = cluster.fleet.book("a", {"h": hist.Hist(hist.axis.Integer(0, 4))})["h"]
    for _ in range(2):  # One on each worker.
        h.fill([0])
    cluster.fleet.drain(1)
    assert h.fill([0]).values()[0] == 3
    cluster.stop(2)
    cluster.start(2)
    assert h.values()[0] == 3


def test_retiring_a_worker_moves_its_shards_at_once(start):
    cluster = start(*PATIENT)
    twin = Twin(cluster.fleet).run(3)
    with pytest.raises(binfleet.Error, match="drain it"):
        cluster.fleet.retire(2)
    cluster.send(2, signal.SIGSTOP)
    twin.run()
    eventually(lambda: cluster.worker(2).away)
    for _ in range(2):
        assert cluster.fleet.retire(2) == []
    twin.run().check()
    with pytest.raises(binfleet.NotFoundError, match="no worker 7"):
        cluster.fleet.retire(7)


def test_in_memory_retiring_names_the_books_that_are_lost(start):
    cluster = start(workers=1, durable=False)
    spared = Twin(cluster.fleet, "spared").run(3)
    cluster.start(2)
    twin = Twin(cluster.fleet).run(3)
    cluster.send(2, signal.SIGSTOP)
    eventually(lambda: cluster.worker(2).away)
    assert cluster.cli("retire", "2") == "retired worker 2: 1 book lost cells\nbook\n"
    for use in twin.check, twin.run:
        with pytest.raises(binfleet.DataLossError, match=r"worker 2 .* was retired"):
            use()
    spared.check()
