"""Times large fills of binfleet.Hist with `threads=` beside hist's, and prints a Markdown table.

It fails if a result is wrong, and marks a target that is missed.
"""

import argparse
import os
import time
from collections.abc import Iterator
from typing import Any

import hist
import numpy as np

import binfleet

TARGET_THREADS, TARGET = 16, 6


def run_case(labelled: bool, rows: int, counts: list[int], repeats: int) -> Iterator[str]:
    random = np.random.default_rng(1)
    columns: dict[str, Any] = {name: random.uniform(-4, 4, rows) for name in "xy"}
    columns["weight"] = random.uniform(0.5, 1.5, rows)
    axes: list[Any] = [hist.axis.Regular(100, -4, 4, name=name) for name in "xy"]
    if labelled:
        axes.append(hist.axis.StrCategory([], growth=True, name="process"))
    alone = 0.0
    for threads in counts:
        theirs = hist.Hist(*axes, storage=hist.storage.Weight())
        ours = binfleet.Hist(theirs)
        histograms: dict[str, Any] = {"binfleet": ours, "hist": theirs}
        seconds: dict[str, list[float]] = {who: [] for who in histograms}
        for turn in range(1 + repeats):
            label = {"process": f"process {turn % 3}"} if labelled else {}
            for who, histogram in histograms.items():
                began = time.perf_counter()
                histogram.fill(**columns, **label, threads=threads)
                seconds[who].append(time.perf_counter() - began)
        got, wanted = ours.to_hist().view(flow=True), theirs.view(flow=True)
        for field in ("value", "variance"):
            if not np.allclose(got[field], wanted[field], rtol=1e-11, atol=0):
                raise SystemExit(f"with {threads} threads, the cells differ from hist's")

        rate, peer = (rows / min(times[1:]) / 1e6 for times in seconds.values())
        alone = alone or rate
        target = f"{TARGET} x{', missed' if rate < TARGET * alone else ''}"
        yield (
            f"| 100^2{' x a scalar label' if labelled else ''} | {threads} | {rate:,.0f} "
            f"| {peer:,.0f} | {rate / alone:.2f} | {target if threads == TARGET_THREADS else ''} |"
        )


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000, help="in each fill")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=[n for n in (2, 4, 8, 16) if n <= cores]
    )
    parser.add_argument("--repeats", type=int, default=5, help="of which the best counts")
    args = parser.parse_args()
    if min(args.rows, args.repeats, *args.threads) < 1:
        parser.error("it takes at least one row, one thread and one repeat")

    print(f"Millions of rows a second, {args.rows:,} in each fill, on {cores} cores.")
    print(f"The peer is hist {hist.__version__}, with as many threads.\n")
    print("| Bins | Threads | binfleet | hist | x binfleet's one thread | Target |")
    print("|---|--:|--:|--:|--:|---|")
    for labelled in (False, True):
        for line in run_case(labelled, args.rows, sorted({1, *args.threads}), args.repeats):
            print(line, flush=True)


if __name__ == "__main__":
    main()
