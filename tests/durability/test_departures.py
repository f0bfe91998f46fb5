"""Drain and retire."""

import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import hist
import pytest
from cluster import QUICK, Twin
from daemons import WAIT_SECONDS, eventually

import binfleet


def test_a_drain_moves_everything_while_fills_and_reads_go_on(start):
    cluster = start(workers=3)
    twin = Twin(cluster.fleet).run(6)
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
        assert not list(cluster.folder(number).glob("book-*"))
    cluster.restart_all()
    assert [worker.id for worker in cluster.fleet.status().workers] == [3]
    assert cluster.fleet.drain(2) == 0
    twin.run().check()


def test_a_drain_needs_no_data_directory(device):
    with binfleet.local(workers=2, device=device, memory=1 << 28) as fleet:
        twin = Twin(fleet).run(4)
        fleet.drain(1)
        twin.run().check()


def test_a_drain_that_cannot_end_is_refused_and_one_into_new_workers_makes_room(start):
    cluster = start(workers=1, memory="1200KiB")
    twin = Twin(cluster.fleet).run()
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
    cluster = start()
    twin = Twin(cluster.fleet).run(3)
    used = cluster.worker(2).memory_used
    # The drain is held up, while tasks put the same tiles on the other worker too.
    cluster.daemons[1].process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(binfleet.connect(cluster.address, patience=0).drain, 1)
        eventually(lambda: cluster.worker(1).draining)
        twin.run(3)
        cluster.stop(0)
        assert isinstance(draining.exception(), binfleet.Error)
    cluster.daemons[1].process.send_signal(signal.SIGCONT)
    cluster.start(0)
    assert cluster.worker(2).memory_used > used
    assert not cluster.worker(1).draining
    twin.run(3).check()
    cluster.fleet.drain(1)
    twin.check()


def test_cells_do_not_move_to_a_worker_that_is_away(start):
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run()
    cluster.start(2)
    cluster.stop(2, how=signal.SIGTERM)
    with pytest.raises(binfleet.Error, match="no other worker"):
        cluster.fleet.drain(1)
    assert cluster.fleet.retire(2) == []
    twin.check()


def test_cells_that_have_moved_do_not_come_back_with_a_replay(start):
    cluster = start(workers=1)
    template = {"h": hist.Hist(hist.axis.Integer(0, 4))}
    moved = cluster.fleet.book("a", template)["h"]
    moved.fill([0])
    # The drain moves "a", and then finds no room for a replica of "b".
    large = {"h": hist.Hist(hist.axis.Integer(0, 100_000))}
    cluster.fleet.book("b", large, placement="replicated")["h"].fill(range(100_000))
    cluster.memory = "100KiB"
    cluster.start(2)
    with pytest.raises(binfleet.Error, match="does not fit"):
        cluster.fleet.drain(1)
    for _ in range(2):  # One on each worker.
        moved.fill([0])
    assert moved.values()[0] == 3
    cluster.stop(1)
    cluster.memory = "256MiB"
    cluster.start(1)
    assert moved.values()[0] == 3


def test_retiring_names_the_books_that_are_lost(start):
    cluster = start(*QUICK, workers=1)
    spared = Twin(cluster.fleet, "spared").run(3)
    cluster.start(2)
    twin = Twin(cluster.fleet).run(3)
    cluster.await_checkpoints()
    with pytest.raises(binfleet.Error, match="drain it"):
        cluster.fleet.retire(2)
    cluster.stop(2, how=signal.SIGTERM)
    twin.run()
    assert cluster.cli("retire", "2") == "retired worker 2: 1 book lost cells\nbook\n"
    cluster.await_checkpoints()  # It no longer holds the journal.

    cluster.restart_all()
    cluster.start(2)
    assert [worker.id for worker in cluster.fleet.status().workers] == [1, 3]
    for use in twin.check, twin.run:
        with pytest.raises(binfleet.DataLossError, match=r"worker 2 .* was retired"):
            use()
    spared.check()
