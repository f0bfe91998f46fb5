"""Times reads of a huge histogram that is built to cancel, and checks them by exact arithmetic.

python bench/reads/reads_bench.py --device cuda
python bench/reads/reads_bench.py --device cpu --gigabytes 0.5
"""

import argparse
import math
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

import hist
import numpy as np
from cancelling import CELL_BYTES, EXPECTED, HUGE, OBSERVED, Cells
from dense_peer import DensePeer

import binfleet

T = TypeVar("T")

TOLERANCE = 1e-14
PEER_TOLERANCE = 1e-9  # It does not compensate its sums.
LIKELIHOOD_TARGET, BIN_TARGET = 2.0, 0.002  # Seconds.
BINS_READ = 200


@dataclass(frozen=True)
class Row:
    what: str
    seconds: float
    error: float
    target: float | None = None

    def markdown(self) -> str:
        target = "" if self.target is None else f"{self.target:g}"
        target += ", missed" if self.target is not None and self.seconds > self.target else ""
        return f"| {self.what} | {self.seconds:.3g} | {self.error:.1e} | {target} |"


def timed(reads: Iterable[Callable[[], T]]) -> tuple[list[T], float]:
    """The results, and the median time of the reads after the first."""
    results, times = [], []
    for read in reads:
        start = time.perf_counter()
        results.append(read())
        times.append(time.perf_counter() - start)
    return results, statistics.median(times[1:])


def repeated(read: Callable[[], T]) -> tuple[T, float]:
    results, seconds = timed([read] * 4)
    return results[-1], seconds


def check(what: str, found: Any, exact: list[Fraction], tolerance: float = TOLERANCE) -> float:
    """The largest relative error."""
    pairs = zip(np.ravel(found), exact, strict=True)
    error = float(max(abs(Fraction(a) - b) / (abs(b) or 1) for a, b in pairs))
    if error > tolerance:
        raise SystemExit(f"{what} is wrong by {error:.1e}")
    return error


def fill_slabs(model: binfleet.Histogram, cells: Cells, slabs: range) -> None:
    y, z = np.unravel_index(np.arange(0, cells.slab, 2), cells.bins[1:])
    for x in slabs:
        model.fill(x, y, z, weight=cells.small[x])


def fill(fleet: binfleet.Fleet, cells: Cells) -> binfleet.Book:
    axes = [hist.axis.Integer(0, n, flow=False) for n in cells.bins]
    weighted = binfleet.Spec(*axes, storage="Weight")
    counted = binfleet.Spec(*axes, storage="Int64")
    book = fleet.book("bench", {"model": weighted, "huge": weighted, "data": counted})
    clients = max(len(os.sched_getaffinity(0)) // 2, 1)  # Processes, to have a connection each.
    with ProcessPoolExecutor(clients, multiprocessing.get_context("spawn")) as pool:
        shares = (range(first, cells.bins[0], clients) for first in range(clients))
        list(pool.map(partial(fill_slabs, book["model"], cells), shares))
    for name in "model", "huge":
        book[name].fill(*np.unravel_index(cells.huge, cells.bins), weight=cells.signs * HUGE)
    seen = np.unravel_index(cells.seen, cells.bins)
    book["model"].fill(*seen, weight=EXPECTED)
    book["data"].fill(*seen, weight=OBSERVED)
    return book


def read_sums(book: binfleet.Book, cells: Cells) -> Iterator[Row]:
    model = book["model"]
    for axis in range(len(cells.bins)):
        what = f"a projection onto axis {axis}"
        values, seconds = repeated(model.project(axis).values)
        yield Row(what, seconds, check(what, values, cells.projection(axis)))
    total, seconds = repeated(model.sum)
    yield Row("the sum", seconds, check("the sum", total.value, [cells.total()]))
    what = "the likelihood of `data` against `model - huge`"
    nll, seconds = repeated(lambda: book["data"].poisson_nll(model - book["huge"]))
    yield Row(what, seconds, check(what, nll, [cells.likelihood()]), LIKELIHOOD_TARGET)


def read_bins(book: binfleet.Book, cells: Cells) -> Row:
    """Each read is of another bin: a random one, or one of the rare."""
    anywhere = np.random.default_rng(1).integers(math.prod(cells.bins), size=BINS_READ)
    numbers = [*anywhere, *cells.huge[:2], *cells.seen[:2]]
    model = book["model"]
    indices = (tuple(map(int, np.unravel_index(number, cells.bins))) for number in numbers)
    found, seconds = timed(partial(model.__getitem__, index) for index in indices)
    exact = [cells.value(number) for number in numbers]
    error = check("one bin", [cell.value for cell in found], exact, tolerance=0)
    return Row("one bin", seconds, error, BIN_TARGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--gigabytes", type=float, default=64, help="of cells in `model`")
    options = parser.parse_args()
    cells = Cells(options.gigabytes)
    size = math.prod(cells.bins) * CELL_BYTES
    memory = int(1.1 * size / options.workers) + 2**28

    with binfleet.local(options.workers, device=options.device, memory=memory) as fleet:
        start = time.perf_counter()
        book = fill(fleet, cells)
        book["model"].sum()
        held = fleet.books()[0].histograms[0].bytes
        if not 0.99 < held / size < 1.01:
            raise SystemExit(f"`model` takes {held} bytes, and not {size}")
        print(
            f"{held / 1e9:.1f} GB on {options.workers} x {fleet.status().workers[0].model}, "
            f"filled in {time.perf_counter() - start:.0f} s",
            flush=True,
        )
        print("\n| Read | Seconds | Largest relative error | Target |\n|---|--:|--:|---|")
        print(read_bins(book, cells).markdown(), flush=True)
        for row in read_sums(book, cells):
            print(row.markdown(), flush=True)
        _, call_seconds = timed([fleet.status] * BINS_READ)
        print(f"\n{fleet.status().merges}")

    print("\n| Peer | Seconds | Largest relative error |\n|---|--:|--:|")
    print(f"| a call for the status, which asks no worker | {call_seconds:.3g} | |", flush=True)
    peer = DensePeer(cells, options.device)
    for what, read, exact in peer.reads():
        found, seconds = repeated(read)
        error = check(f"{what} by {peer.name}", found, exact, PEER_TOLERANCE)
        print(f"| {what} by {peer.name} | {seconds:.3g} | {error:.1e} |", flush=True)


if __name__ == "__main__":
    main()
