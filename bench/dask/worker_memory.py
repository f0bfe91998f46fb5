"""Fills a histogram of 1e9 cells from a Dask cluster, and prints its workers' peak memory.

It needs about 10 GB, of which the fleet takes 8. It fails if the result is wrong, and marks the
target if that is missed.
"""

import argparse
import importlib
import itertools
import time
from pathlib import Path
from typing import Any

import dask.array as da
import hist
import numpy as np
from distributed import Client

import binfleet
import binfleet.dask

AXES = "xyz"
TARGET_MB = 200


def peak_megabytes() -> float:
    """The most that this process has had resident. getrusage would start from its parent's."""
    importlib.import_module("binfleet.dask")
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def check(histogram: binfleet.Histogram, columns: dict[str, Any], bins: int) -> None:
    """Compares the three projections on two axes with NumPy's. The weights make sums exact."""
    pairs = list(itertools.combinations(AXES, 2))
    expected = {pair: np.zeros((bins, bins)) for pair in pairs}
    for index in range(columns["weight"].numblocks[0]):
        chunk = {name: c.blocks[index].compute(scheduler="sync") for name, c in columns.items()}
        for (first, second), sums in expected.items():
            np.add.at(sums, (chunk[first].astype(int), chunk[second].astype(int)), chunk["weight"])
    for pair, sums in expected.items():
        if not np.array_equal(histogram.project(*pair).to_hist().values(), sums):
            raise SystemExit(f"the projection on {pair} differs from NumPy's")


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Measures Dask workers that fill a huge histogram."
    )
    parser.add_argument("--bins", type=int, default=1000, help="on each of three axes")
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--chunk-rows", type=int, default=200_000)
    parser.add_argument("--dask-workers", type=int, default=2)
    arguments = parser.parse_args()
    bins = arguments.bins

    random = da.random.default_rng(1)
    shape = {"size": arguments.rows, "chunks": arguments.chunk_rows}
    # Half-integers lie in the middle of a bin, which spares the check any rule about edges.
    columns = {name: random.integers(0, bins, **shape) + 0.5 for name in AXES}
    columns["weight"] = random.integers(1, 1024, **shape) / 1024
    axes = [hist.axis.Regular(bins, 0, bins, name=name, flow=False) for name in AXES]

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        binfleet.local(workers=2, device="cpu") as fleet,
        Client(n_workers=arguments.dask_workers, **options) as client,
    ):
        histogram = fleet.book("memory", {"cube": binfleet.Spec(*axes)})["cube"]
        idle = client.run(peak_megabytes)
        began = time.perf_counter()
        summary = binfleet.dask.fill(histogram, "uniform", **columns)
        seconds = time.perf_counter() - began
        peaks = client.run(peak_megabytes)
        check(histogram, columns, bins)
        held = sum(worker.memory_used for worker in fleet.status().workers)

    print(f"{arguments.rows:,} rows in {summary.counted} chunks took {seconds:.1f} s.")
    print(
        f"The fleet holds {bins**3:,} cells in {held / 1e9:.2f} GB; its projections equal NumPy's."
    )
    print(f"\n| Dask worker | Idle, MB | Peak, MB | Under {TARGET_MB} MB |\n|---|---|---|---|")
    for number, (address, peak) in enumerate(peaks.items(), 1):
        verdict = "yes" if peak < TARGET_MB else "MISSED"
        print(f"| {number} | {idle[address]:.0f} | {peak:.0f} | {verdict} |")


if __name__ == "__main__":
    main()
