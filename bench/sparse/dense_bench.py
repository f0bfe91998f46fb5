"""Compares dense fills of a binfleet.Hist with those of another build, in turns.

python bench/sparse/dense_bench.py --against FOLDER [--device cuda]
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import hist
import numpy as np

import binfleet

# The bins of each axis, the rank, and whether two growing axes take a label each.
CASES = {
    "100": (100, 1, False),
    "100 with two labels": (100, 1, True),
    "100^2": (100, 2, False),
    "100^3": (100, 3, False),
    "400^3": (400, 3, False),
}


def time_case(case: str, device: str) -> float:
    """The rows a second of the best of several weighted, Gaussian fills."""
    bins, rank, has_labels = CASES[case]
    xp: Any = np if device == "cpu" else importlib.import_module("cupy")
    clock = time.thread_time if device == "cpu" else time.perf_counter
    rows = 10**7 if device == "cpu" else 2**26
    random = xp.random.default_rng(1)
    columns = [random.standard_normal(rows) for _ in range(rank)]
    weight = random.random(rows) + 0.5
    labels = ["ttbar", "nominal"] if has_labels else []
    axes: list[Any] = [hist.axis.Regular(bins, -4, 4) for _ in columns]
    axes += [hist.axis.StrCategory([], growth=True) for _ in labels]
    h = binfleet.Hist(binfleet.Spec(*axes, storage="Weight"), device=device)
    times = []
    for _ in range(5 if device == "cpu" else 30):
        start = clock()
        h.fill(*columns, *labels, weight=weight)
        if device != "cpu":
            xp.cuda.Device().synchronize()
        times.append(clock() - start)
    np.testing.assert_allclose(h.sum(flow=True).value, len(times) * float(weight.sum()), rtol=1e-10)
    return rows / min(times)


def run_build(folder: Path | None, device: str) -> dict[str, float]:
    """`folder` holds the package. Without one, it is that of this process."""
    first = [] if folder is None else [str(folder.resolve())]
    path = os.pathsep.join([*first, os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, __file__, "--device", device]
    rates: dict[str, float] = json.loads(
        subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path})
    )
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="holds the other build's package `binfleet`")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    if options.against is None:
        print(json.dumps({case: time_case(case, options.device) for case in CASES}))
        return
    rounds = [
        [run_build(folder, options.device) for folder in (None, options.against)]
        for _ in range(options.rounds)
    ]
    print("| Bins | M rows/s | The other build | Ratio, at least 0.95 |\n|---|--:|--:|--:|")
    for case in CASES:
        ours, theirs = (max(one[build][case] for one in rounds) for build in (0, 1))
        missed = ", missed" if ours < 0.95 * theirs else ""
        print(f"| {case} | {ours / 1e6:,.0f} | {theirs / 1e6:,.0f} | {ours / theirs:.2f}{missed} |")


if __name__ == "__main__":
    main()
