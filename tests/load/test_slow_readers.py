"""Downloads that stall, and many at once."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from daemons import eventually
from grid import Download, Grid, OpenFill, commit_all
from loaded_fleet import MIB

CELLS = 1 << 21  # 16 MiB
SMALL_LIMITS = "--backlog-limit=2MiB", "--staging-limit=8MiB"
NO_DISK = "--spill-limit=1MiB"


def fill_many_backlogs(grid):
    for _ in range(12):
        grid.fill(100_000).fill(1, "small").check("small")
    grid.check()


def test_a_stalled_download_holds_back_neither_its_book_nor_another(start, durable):
    cluster = start(*SMALL_LIMITS, "--journal-limit=8MiB", workers=2, durable=durable)
    own = Grid(cluster.fleet, "own", CELLS)
    for _ in range(8):
        own.fill(CELLS // 8)
    download = Download(cluster.channel(), own).begin()
    fill_many_backlogs(own)
    fill_many_backlogs(Grid(cluster.fleet, "other"))
    assert cluster.metrics()["spilled_bytes"] > 8 * MIB
    download.finish()
    cluster.await_idle()


def test_downloads_that_stall_at_different_cuts_each_get_their_own(start):
    cluster = start(workers=2)
    grid = Grid(cluster.fleet, cells=CELLS // 4).fill_every_cell()
    downloads = [Download(cluster.channel(), grid.fill(50_000)).begin() for _ in range(4)]
    grid.fill(50_000).check()
    for download in reversed(downloads):
        download.finish()


def test_with_no_room_to_spill_a_stalled_download_holds_back_only_its_book(start):
    cluster = start(*SMALL_LIMITS, NO_DISK)
    own = Grid(cluster.fleet, "own", CELLS // 4).fill_every_cell()
    download = Download(cluster.channel(), own).begin()
    held = [OpenFill(cluster.channel(), own, 6).commit() for _ in range(8)]
    eventually(lambda: cluster.metrics()["staged_bytes"] > 3 * MIB)
    fill_many_backlogs(Grid(cluster.fleet, "other"))
    assert not all(fill.call.done() for fill in held)
    download.finish()
    commit_all(held)
    own.check()
    cluster.await_idle()


@pytest.mark.parametrize("spill_limit", ["1GiB", "1MiB"])
def test_a_download_that_is_cancelled_frees_its_memory_and_disk(start, spill_limit):
    cluster = start("--spill-limit", spill_limit)
    grid = Grid(cluster.fleet, cells=CELLS).fill_every_cell()
    download = Download(cluster.channel(), grid).begin()
    grid.fill(1000)
    eventually(lambda: cluster.metrics()["spilled_bytes"] > 0)
    download.call.cancel()
    cluster.await_idle()
    grid.check()


@pytest.mark.parametrize("spill_limit", ["1GiB", "1MiB"])
def test_a_download_that_stalls_past_the_read_timeout_ends_in_an_error(start, spill_limit):
    cluster = start("--spill-limit", spill_limit, "--read-timeout=1.5")
    grid = Grid(cluster.fleet, cells=CELLS).fill_every_cell()
    download = Download(cluster.channel(), grid).begin()
    grid.fill(1000)
    eventually(lambda: cluster.metrics()["spilled_bytes"] > 0)
    cluster.await_idle()
    with pytest.raises(grpc.RpcError, match="CANCELLED"):
        download.finish()
    grid.check()


def test_large_reads_wait_for_memory_and_small_ones_pass_them(start):
    budget, readers = 100 * MIB, 12
    cluster = start(f"--read-memory={budget}", NO_DISK)
    grid = Grid(cluster.fleet, cells=CELLS // 2).fill_every_cell().fill(10, "small")
    with cluster.peaks() as peaks:
        first = Download(cluster.channel(), grid).begin()
        each = cluster.metrics()["read_bytes"]
        assert 2 * each <= budget < readers * each
        others = [Download(cluster.channel(), grid) for _ in range(readers - 1)]
        eventually(lambda: cluster.metrics()["read_bytes"] > budget - each)
        grid.check("small")
        others.pop().call.cancel()
        with ThreadPoolExecutor(readers) as pool:
            list(pool.map(Download.finish, [first, *others]))
    assert peaks["read_bytes"] <= budget
    cluster.await_idle()


def test_reads_that_are_each_larger_than_the_budget_run_one_at_a_time(start):
    cluster = start("--read-memory=1MiB", NO_DISK, workers=2)
    grid = Grid(cluster.fleet, cells=CELLS // 2).fill_every_cell()
    with cluster.peaks() as peaks:
        downloads = [Download(cluster.channel(), grid).begin()]
        each = cluster.metrics()["read_bytes"]
        downloads += [Download(cluster.channel(), grid) for _ in range(5)]
        with ThreadPoolExecutor(len(downloads)) as pool:
            list(pool.map(Download.finish, downloads))
    assert peaks["read_bytes"] == each > MIB
    cluster.await_idle()
