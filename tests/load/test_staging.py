"""Open tasks that together do not fit in --staging-limit."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from daemons import eventually
from grid import MESSAGE_BYTES, Grid, OpenFill, commit_all
from loaded_fleet import MIB

LIMIT = 8 * MIB
STAGING = f"--staging-limit={LIMIT}"
TASKS = 8
MESSAGES = 4 * MIB // MESSAGE_BYTES
# A message is charged after it has been read, so each task can pass the limit by one.
SLACK = TASKS * 2 * MESSAGE_BYTES


def test_tasks_that_do_not_fit_together_spill_and_all_count(start, durable):
    cluster = start(STAGING, workers=2, durable=durable)
    grid = Grid(cluster.fleet)
    with cluster.peaks() as peaks:
        fills = [OpenFill(cluster.channel(), grid, MESSAGES) for _ in range(TASKS)]
        eventually(lambda: cluster.metrics()["spilled_bytes"] > 2 * LIMIT)
        grid.check()  # None of it has counted yet.
        commit_all(fills[::-1])
    grid.check()
    assert peaks["staged_bytes"] <= LIMIT + SLACK
    cluster.await_idle()


def test_younger_tasks_wait_for_the_oldest_once_the_spill_limit_is_reached(start):
    cluster = start(STAGING, "--spill-limit=1MiB")
    grid = Grid(cluster.fleet)
    with cluster.peaks() as peaks:
        oldest = OpenFill(cluster.channel(), grid, 1)
        eventually(lambda: cluster.metrics()["staged_bytes"] > 0)
        younger = [OpenFill(cluster.channel(), grid, MESSAGES) for _ in range(TASKS - 1)]
        eventually(lambda: cluster.metrics()["staged_bytes"] > LIMIT)
        oldest.send(MESSAGES - 1)
        commit_all([oldest])
        grid.check()
        commit_all(younger)
    grid.check()
    assert 0 < peaks["spilled_bytes"] <= MIB
    assert peaks["staged_bytes"] <= LIMIT + MESSAGES * MESSAGE_BYTES + SLACK
    cluster.await_idle()


@pytest.mark.parametrize("spill_limit", ["1GiB", "1MiB"])
def test_the_librarys_tasks_all_count_at_their_first_attempt(start, spill_limit):
    cluster = start(STAGING, "--spill-limit", spill_limit)
    grid = Grid(cluster.fleet, cells=1 << 22)
    with ThreadPoolExecutor(TASKS) as pool:
        list(pool.map(grid.fill, [400_000] * TASKS))
    grid.check()
    fills = cluster.fleet.status().fills
    assert (fills.tasks, fills.failures) == (TASKS, 0)
    assert fills.bytes > 3 * LIMIT


def test_spilled_tasks_that_are_abandoned_leave_nothing(start):
    cluster = start(STAGING)
    grid = Grid(cluster.fleet)
    fills = [OpenFill(cluster.channel(), grid, MESSAGES) for _ in range(TASKS)]
    eventually(lambda: cluster.metrics()["spilled_bytes"] > 2 * LIMIT)
    for fill in fills[::2]:
        fill.call.cancel()
    commit_all(fills[1::2])
    grid.check()
    cluster.await_idle()


def test_a_task_larger_than_the_limit_is_refused_and_harms_no_other(start):
    cluster = start(STAGING)
    grid = Grid(cluster.fleet)
    other = OpenFill(cluster.channel(), grid, MESSAGES)
    with pytest.raises(grpc.RpcError, match=r"(?s)RESOURCE_EXHAUSTED.*--staging-limit.*split it"):
        OpenFill(cluster.channel(), grid, 3 * MESSAGES).commit().wait()
    commit_all([other])
    grid.check()
    cluster.await_idle()
