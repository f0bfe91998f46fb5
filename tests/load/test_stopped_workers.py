"""What the coordinator holds while workers take nothing, and which books go on meanwhile."""

import hist
import numpy as np
import pytest
from daemons import eventually
from grid import MESSAGE_BYTES, Grid, OpenFill, commit_all
from loaded_fleet import MIB

import binfleet

STAGING, BACKLOG, JOURNAL = 8 * MIB, 4 * MIB, 16 * MIB
LIMITS = f"--staging-limit={STAGING}", f"--backlog-limit={BACKLOG}", "--worker-timeout=600"
MESSAGES = MIB // MESSAGE_BYTES  # Of a task.


@pytest.mark.parametrize("books", [1, 6])
def test_the_coordinator_stays_within_its_limits_while_its_workers_are_suspended(
    start, durable, books
):
    cluster = start(*LIMITS, workers=2, durable=durable)
    grids = [Grid(cluster.fleet, f"book {n}").fill(10_000) for n in range(books)]
    cluster.await_idle()
    channel, tasks = cluster.channel(), 30
    with cluster.peaks() as peaks:
        with cluster.suspended(1, 2):
            fills = [OpenFill(channel, grids[n % books], MESSAGES).commit() for n in range(tasks)]
            eventually(lambda: cluster.metrics()["spilled_bytes"] > 2 * STAGING)
            assert sum(fill.call.done() for fill in fills) < tasks / 3
        commit_all(fills)
    for grid in grids:
        grid.check()
    # A message is charged after it has been read, so each task can pass the limit by one.
    assert peaks["staged_bytes"] <= STAGING + tasks * MESSAGE_BYTES
    assert 0 < peaks["backlog_bytes"] <= BACKLOG
    cluster.await_idle()


def test_a_task_that_no_worker_could_hold_is_refused_and_leaves_nothing(start):
    cluster = start(*LIMITS, workers=2, memory="2MiB")
    axes = [hist.axis.Regular(10_000, 0, 1, name=name) for name in "xyz"]
    book = cluster.fleet.book("sparse", {"h": binfleet.Spec(*axes)})
    with cluster.peaks() as peaks, pytest.raises(binfleet.Error, match="does not fit in memory"):
        book["h"].fill(*np.random.default_rng(0).random((3, 300_000)))
    assert peaks["staged_bytes"] <= STAGING
    cluster.await_idle()
    book["h"].fill([0.5, 0.25], 0.5, 0.5)
    assert book["h"].sum() == 2


def test_an_absent_worker_stops_only_its_own_books_and_catches_up(start, durable):
    cluster = start(*LIMITS, f"--journal-limit={JOURNAL}", durable=durable)
    apart = Grid(cluster.fleet, "apart").fill_every_cell()
    cluster.start(2)
    shared = Grid(cluster.fleet, "shared", 1 << 19).fill_every_cell()
    shared.check()
    assert cluster.worker(2).memory_used > 0
    channel = cluster.channel()

    with cluster.peaks() as peaks:
        with cluster.suspended(2):
            eventually(lambda: cluster.worker(2).away)
            commit_all([OpenFill(channel, shared, MESSAGES)])
            held = [OpenFill(channel, shared, MESSAGES).commit() for _ in range(24)]
            for _ in range(3 * JOURNAL // MIB):
                commit_all([OpenFill(channel, apart, MESSAGES)])
            apart.check()
            Grid(cluster.fleet, "new").fill(100_000).check()
            assert not all(fill.call.done() for fill in held)
        commit_all(held)
    shared.check()
    apart.check()
    assert peaks["backlog_bytes"] <= BACKLOG + 2 * MIB
    assert peaks["journal_bytes"] <= JOURNAL + BACKLOG
    if durable:
        cluster.restart_all()
        shared.check()
        apart.check()


def test_commits_that_have_waited_together_do_not_overrun_the_journal(start):
    cluster = start(f"--journal-limit={JOURNAL}", "--worker-timeout=600", durable=True)
    grid, channel = Grid(cluster.fleet).fill(10_000), cluster.channel()
    with cluster.peaks() as peaks:
        cluster.stop(1)
        eventually(lambda: not cluster.worker_ids())
        fills = [OpenFill(channel, grid, MESSAGES).commit() for _ in range(72)]
        eventually(lambda: cluster.metrics()["staged_bytes"] > 48 * MIB)
        cluster.start(1)
        commit_all(fills)
    grid.check()
    # The last tasks to be admitted can pass the limit.
    assert peaks["journal_bytes"] <= JOURNAL + 4 * MIB
