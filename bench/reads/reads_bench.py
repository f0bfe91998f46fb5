"""Times reads of a huge histogram that is built to cancel, and checks them by exact arithmetic.

python bench/reads/reads_bench.py --device cuda --gigabytes 18
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal, getcontext
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

import hist
import numpy as np
import numpy.typing as npt

import binfleet

T = TypeVar("T")
Cells = npt.NDArray[np.int64]

STEP = 61  # Every 61st cell is filled, so every tile is resident.
RARE = 200_000  # Of the filled cells, one in so many has a huge neighbour, and one has data.
HUGE = 1e16
SMALL = 0.1 * np.arange(1, 8)
EXPECTED, OBSERVED = 1_000_000_000.5, 1_000_020_000  # The three parts of their term cancel to 1e-9.
TOLERANCE = 1e-14
CHUNK = 1 << 21


def fill(book: binfleet.Book, name: str, bins: list[int], cells: Cells, weight: Any) -> None:
    book[name].fill(*np.unravel_index(cells, bins), weight=weight)


def fill_small(book: binfleet.Book, bins: list[int], count: int, first: int) -> None:
    numbers = np.arange(first, min(first + CHUNK, count))
    fill(book, "model", bins, numbers * STEP, SMALL[numbers % len(SMALL)])


def exact_term(n: int, mu: float) -> Fraction:
    """mu - n log(mu) + log(n!) to 30 places, for n near a billion."""
    getcontext().prec = 50
    tau = Decimal("6.2831853071795864769252867665590057683943387987502")
    count, mean = Decimal(n), Decimal(mu)
    log_factorial = count * count.ln() - count + (tau * count).ln() / 2
    log_factorial += 1 / (12 * count) - 1 / (360 * count**3)
    return Fraction(mean - count * mean.ln() + log_factorial)


def timed(read: Callable[[], T]) -> tuple[T, float]:
    """The result, and the median time of three runs after the first."""
    result, times = read(), []
    for _ in range(3):
        start = time.perf_counter()
        result = read()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def report(what: str, seconds: float, found: list[float], exact: list[Fraction]) -> None:
    error = max(abs(Fraction(a) / b - 1) for a, b in zip(found, exact, strict=True))
    print(f"| {what} | {seconds:.3f} | {float(error):.1e} |")
    if error > TOLERANCE:
        raise SystemExit(f"{what} is wrong")


def exact_projection(bins: list[int], axis: int, count: int, rest: Counter[int]) -> list[Fraction]:
    tally = np.zeros(bins[axis] * len(SMALL), np.int64)
    stride = int(np.prod(bins[axis + 1 :]))
    for first in range(0, count, CHUNK):
        numbers = np.arange(first, min(first + CHUNK, count))
        kinds = numbers * STEP // stride % bins[axis] * len(SMALL) + numbers % len(SMALL)
        tally += np.bincount(kinds, minlength=len(tally))
    sums = [
        sum((int(times) * Fraction(w) for times, w in zip(row, SMALL, strict=True)), Fraction())
        for row in tally.reshape(-1, len(SMALL))
    ]
    for cell, halves in rest.items():
        sums[cell // stride % bins[axis]] += Fraction(halves, 2)
    return sums


def run(fleet: binfleet.Fleet, bins: list[int]) -> None:
    axes = [hist.axis.Integer(0, n, underflow=False, overflow=False) for n in bins]
    weighted = binfleet.Spec(*axes, storage=hist.storage.Weight())
    counted = binfleet.Spec(*axes, storage=hist.storage.Int64())
    book = fleet.book("bench", {"model": weighted, "huge": weighted, "data": counted})
    count = int(np.prod(bins)) // STEP - 1
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(partial(fill_small, book, bins, count), range(0, count, CHUNK)))
    rare = np.arange(0, count, RARE)[: count // RARE // 2 * 2] * STEP
    signs = np.resize([1, -1], len(rare))  # They lie far apart, on different workers.
    for name in "model", "huge":
        fill(book, name, bins, rare + 1, signs * HUGE)
    fill(book, "model", bins, rare + 2, EXPECTED)
    fill(book, "data", bins, rare + 2, OBSERVED)
    rest = Counter({int(c) + 1: int(s * 2 * HUGE) for c, s in zip(rare, signs, strict=True)})
    rest.update({int(cell) + 2: int(2 * EXPECTED) for cell in rare})

    model = book["model"]
    print("| Read | Seconds | Largest relative error |\n|---|--:|--:|")
    for axis in range(len(bins)):
        exact = exact_projection(bins, axis, count, rest)
        values, seconds = timed(model.project(axis).values)
        report(f"projection onto axis {axis}", seconds, list(values), exact)
    total = sum(exact, Fraction())
    found, seconds = timed(model.sum)
    report("sum", seconds, [found.value], [total])
    nll, seconds = timed(lambda: book["data"].poisson_nll(model - book["huge"]))
    terms = len(rare) * (exact_term(OBSERVED, EXPECTED) - Fraction(EXPECTED))
    report("likelihood of `data` against `model - huge`", seconds, [nll], [total + terms])
    status = fleet.status()
    resident = fleet.books()[0].histograms[0].bytes / 1e9
    print(f"{resident:.1f} GB in `model`, on {len(status.workers)} x {status.workers[0].model}")
    print(status.merges)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--gigabytes", type=float, default=18, help="of memory, for each worker")
    parser.add_argument("--bins", type=int, nargs="+", default=[2000, 2000, 1000])
    options = parser.parse_args()
    memory = int(options.gigabytes * 1e9)
    with binfleet.local(options.workers, device=options.device, memory=memory) as fleet:
        run(fleet, options.bins)


if __name__ == "__main__":
    main()
