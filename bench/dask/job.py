"""One analysis job on Dask, and the three ways to collect its histogram."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import hist
import histserv
import numpy as np
from distributed import Client

import binfleet

TASKS, ROWS = 10, 20_000
PROCESSES = [f"process{i}" for i in range(5)]
VARIATIONS = [f"variation{i}" for i in range(10)]
TIMEOUT = 300  # Seconds, for each of histserv's calls.

Bins = tuple[int, ...]


@dataclass(frozen=True)
class Outcome:
    """The seconds until all is filled, and from then until the result is in hand."""

    fill: float
    read: float
    result: hist.Hist[Any]


def axes(bins: Bins) -> list[Any]:
    return [
        hist.axis.StrCategory([], growth=True, name="process"),
        hist.axis.StrCategory([], growth=True, name="variation"),
        *(hist.axis.Regular(n, -4, 4, name=f"x{i}") for i, n in enumerate(bins)),
    ]


def empty(bins: Bins) -> hist.Hist[Any]:
    return hist.Hist(*axes(bins), storage=hist.storage.Weight())


def fills(task: int, bins: Bins) -> Iterator[dict[str, Any]]:
    """A task has one set of rows, and weights for each variation. Their sums are exact."""
    random = np.random.default_rng(task)
    columns = {f"x{i}": random.normal(size=ROWS) for i in range(len(bins))}
    for variation in VARIATIONS:
        labels = {"process": PROCESSES[task % len(PROCESSES)], "variation": variation}
        yield {**labels, **columns, "weight": random.integers(512, 1536, ROWS) / 1024}


def is_right(result: hist.Hist[Any], bins: Bins) -> bool:
    """Compares every cell with boost-histogram's, filled in this process."""
    if (sorted(result.axes[0]), sorted(result.axes[1])) != (PROCESSES, VARIATIONS):
        return False
    # Such an array lets NumPy pick a block, where hist would copy.
    cells = np.asarray(result.view(flow=True))
    for first, process in enumerate(PROCESSES):
        own = [fill for task in range(first, TASKS, len(PROCESSES)) for fill in fills(task, bins)]
        listed = hist.axis.StrCategory(list(result.axes[1]), name="variation", overflow=False)
        expected = hist.Hist(listed, *axes(bins)[2:], storage=hist.storage.Weight())
        for fill in own:
            expected.fill(**{name: data for name, data in fill.items() if name != "process"})
        if not np.array_equal(
            cells[result.axes[0].index(process)], np.asarray(expected.view(flow=True))
        ):
            return False
    return True


def fill_book(task: int, bins: Bins, book: binfleet.Book) -> None:
    with book.task(f"task{task}") as filling:
        for fill in fills(task, bins):
            filling["h"].fill(**fill)


def with_binfleet(client: Client, bins: Bins, fleet: binfleet.Fleet) -> Outcome:
    began = time.perf_counter()
    spec = binfleet.Spec(*axes(bins), storage=hist.storage.Weight())
    book = fleet.book(uuid.uuid4().hex, {"h": spec})
    client.gather(client.map(fill_book, range(TASKS), bins=bins, book=book, pure=False))
    filled = time.perf_counter()
    result = book["h"].to_hist()
    outcome = Outcome(filled - began, time.perf_counter() - filled, result)
    book.delete()
    return outcome


def fill_remote(task: int, bins: Bins, info: Any) -> None:
    remote = histserv.RemoteHist.from_connection_info(info, timeout=TIMEOUT)
    with remote.client:
        for fill in fills(task, bins):
            remote.fill(**fill, compression="zstd", timeout=TIMEOUT)


def with_histserv(client: Client, bins: Bins, address: str) -> Outcome:
    began = time.perf_counter()
    with histserv.Client(address) as connection:
        remote = connection.init(empty(bins), timeout=TIMEOUT)
        info = remote.get_connection_info()  # The handle itself pickles with a block of cells.
        client.gather(client.map(fill_remote, range(TASKS), bins=bins, info=info, pure=False))
        filled = time.perf_counter()
        result = remote.snapshot(compression="zstd", timeout=TIMEOUT).to_hist()
        outcome = Outcome(filled - began, time.perf_counter() - filled, result)
        remote.delete(timeout=TIMEOUT)
    return outcome


def fill_own(task: int, bins: Bins) -> hist.Hist[Any]:
    own = empty(bins)
    for fill in fills(task, bins):
        own.fill(**fill)
    return own


def add(first: hist.Hist[Any], second: hist.Hist[Any]) -> hist.Hist[Any]:
    return first + second


def with_tree(client: Client, bins: Bins, patience: float) -> Outcome:
    began = time.perf_counter()
    level = client.map(fill_own, range(TASKS), bins=bins, pure=False)
    while len(level) > 1:
        pairs = len(level) // 2
        sums = client.map(add, level[0 : 2 * pairs : 2], level[1 : 2 * pairs : 2], pure=False)
        level = sums + level[2 * pairs :]
    level[0].exception(timeout=patience)  # It waits, and fetches nothing.
    filled = time.perf_counter()
    result = level[0].result()
    return Outcome(filled - began, time.perf_counter() - filled, result)
