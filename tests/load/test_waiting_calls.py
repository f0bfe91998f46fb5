"""A call that waits takes no thread of the coordinator."""

import pytest
from daemons import eventually
from grid import Download, Grid, OpenFill, commit_all

CALLS = 400
# The pools start their threads when first needed, and are bounded far below the number of calls.
POOL_THREADS = 100


@pytest.fixture
def cluster(start):
    return start("--backlog-limit=64KiB", "--worker-timeout=600", durable=True)


def test_fills_that_wait_for_their_clients(cluster):
    grid, channel = Grid(cluster.fleet), cluster.channel()
    before = cluster.threads()
    fills = [OpenFill(channel, grid, 1, rows=500) for _ in range(CALLS)]
    eventually(lambda: cluster.metrics()["staged_bytes"] >= CALLS * 500 * 12)
    assert cluster.threads() < before + POOL_THREADS
    grid.fill(10).check()
    commit_all(fills)
    grid.check()


def test_commits_that_wait_for_room_in_the_backlog(cluster):
    grid, channel = Grid(cluster.fleet).fill(10_000), cluster.channel()
    before = cluster.threads()
    with cluster.suspended(1):
        fills = [OpenFill(channel, grid, 1, rows=500).commit() for _ in range(CALLS)]
        eventually(lambda: cluster.worker(1).away)
        eventually(lambda: cluster.metrics()["staged_bytes"] >= CALLS * 500 * 10)
        assert cluster.threads() < before + POOL_THREADS
    commit_all(fills)
    grid.check()


def test_reads_that_wait_for_a_worker(cluster):
    grid, channel = Grid(cluster.fleet, cells=1000).fill(10_000), cluster.channel()
    before = cluster.threads()
    with cluster.suspended(1):
        downloads = [Download(channel, grid) for _ in range(CALLS)]
        eventually(lambda: cluster.worker(1).away)
        assert cluster.threads() < before + POOL_THREADS
        assert not any(download.call.done() for download in downloads)
    for download in downloads:
        download.finish()


def test_downloads_that_wait_for_their_clients(cluster):
    # 256 KiB, which is four times what a stream's window lets through.
    grid, channel = Grid(cluster.fleet, cells=1 << 15).fill_every_cell(), cluster.channel()
    before = cluster.threads()
    downloads = [Download(channel, grid).begin() for _ in range(CALLS)]
    assert cluster.threads() < before + POOL_THREADS
    grid.fill(10).check()
    for download in downloads:
        download.finish()
