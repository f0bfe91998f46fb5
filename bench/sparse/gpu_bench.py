"""Times scattered fills of a binfleet.Hist from CuPy columns, beside a sort and sum in CuPy."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np
from scattered import BINS, RANK, check_ends, chunks, report, sum_onto_ends, wide_spec

import binfleet


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The last result, and the median time of three runs after a first."""
    times = []
    for _ in range(4):
        result = None  # Frees the last one first.
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        result = work()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times[1:])


def sum_with_cupy(columns: Any, weight: Any) -> tuple[Any, Any]:
    numbers = cupy.zeros(len(weight), cupy.int64)
    for column in columns:
        numbers *= BINS
        numbers += column.astype(cupy.int64)
    cells, places = cupy.unique(numbers, return_inverse=True)
    return cells, [cupy.bincount(places, one) for one in (weight, weight**2)]


def project(h: binfleet.Hist, kept: str) -> Any:
    return h.project(*kept).to_hist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e8)
    rows = int(parser.parse_args().rows)
    random = cupy.random.default_rng(1)
    columns = [random.random(rows) * BINS for _ in range(RANK)]
    weight = random.random(rows) + 0.5
    expected = sum_onto_ends([columns[0].get(), columns[-1].get()], weight.get())

    def fill(call_rows: int) -> binfleet.Hist:
        h = binfleet.Hist(wide_spec(), device="cuda")
        for first, size in chunks(rows, call_rows):
            part = slice(first, first + size)
            h.fill(*(column[part] for column in columns), weight=weight[part])
        h[(0,) * RANK]  # A read finishes what the fills have put off.
        return h

    print("| Case | Result | Target |\n|---|--:|---|")
    for call_rows in 2**20, 2**24, rows:
        h, seconds = timed(partial(fill, call_rows))
        check_ends(h.project("a", "j").to_hist(), expected)
        target = 2 if call_rows == rows else 0
        report(f"fills of {call_rows:,} rows", rows / seconds / 1e9, "G rows/s", above=target)
    for kept in "a", "j", "aj", "aej":
        projection, seconds = timed(partial(project, h, kept))
        np.testing.assert_allclose(projection.sum().value, expected[0].sum(), rtol=1e-10)
        report(f"a projection onto {', '.join(kept)}", seconds, "s", below=0.1)

    (cells, sums), seconds = timed(lambda: sum_with_cupy(columns, weight))
    report("CuPy's unique and bincount", rows / seconds / 1e9, "G rows/s")
    indices, found = h[{"a": 0}].to_coo()
    count = int(cupy.searchsorted(cells, cupy.array(BINS ** (RANK - 1))))
    numbers = np.ravel_multi_index(tuple(indices), (BINS,) * (RANK - 1))
    np.testing.assert_array_equal(numbers, cells[:count].get())
    np.testing.assert_allclose(
        [found.value, found.variance], [one[:count].get() for one in sums], rtol=1e-14
    )


if __name__ == "__main__":
    main()
