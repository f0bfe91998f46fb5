"""Times operations on 64 GB of filled cells, against dense arrays on the same device.

python bench/postprocess/huge_bench.py --device cuda
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import hist
import numpy as np
from timing import timed

import binfleet

BINS, VARIATIONS, GROUPS = 200, 100, 5
EDGES = [0, 3, 10, 25, 60, 120, BINS]


class Case(NamedTuple):
    what: str
    select: Callable[[binfleet.Histogram], Any]
    # Takes the values with power 1, and for a linear operation also the variances with power 2.
    peer: Callable[[Any, int], Any]
    is_linear: bool = True


def list_cases(processes: int, xp: Any, on_device: Callable[[Any], Any]) -> list[Case]:
    rng = np.random.default_rng(1)
    names = [f"p{i}" for i in range(processes)]
    groups = {f"g{i}": names[i::GROUPS] for i in range(GROUPS)}
    members = on_device(np.arange(processes) % GROUPS == np.arange(GROUPS)[:, None])
    factors, coefficients = rng.uniform(0.5, 2, processes), rng.uniform(0.5, 2, VARIATIONS)
    coarse = on_device(np.digitize(np.arange(BINS), EDGES) == np.arange(1, len(EDGES))[:, None])
    rebin = hist.rebin(edges=EDGES)
    return [
        Case(
            "`group` the processes, and sum over y",
            lambda h: h.group("process", groups)[{"y": sum}],
            lambda cells, _: xp.tensordot(members, cells.sum(2), 1),
        ),
        Case(
            "`scale` the processes, and sum over them and y",
            lambda h: h.scale("process", dict(zip(names, factors, strict=True))).project(
                "x", "syst"
            ),
            lambda cells, power: xp.tensordot(on_device(factors**power), cells.sum(2), 1),
        ),
        Case(
            "rebin x and y by edges, and sum over the processes",
            lambda h: h[sum, rebin, rebin, :],
            lambda cells, _: coarse @ xp.tensordot(coarse, cells.sum(0), 1),
        ),
        Case(
            "`dot` over the variations, and sum over y",
            lambda h: h.dot("syst", coefficients)[{"y": sum}],
            lambda cells, power: cells.sum(2) @ on_device(coefficients**power),
        ),
        Case(
            "`max` over the variations, and sum over y",
            lambda h: h.max("syst")[{"y": sum}],
            lambda cells, _: xp.amax(cells, 3).sum(2),
            is_linear=False,
        ),
        Case(
            "`min` over the processes, and sum over y",
            lambda h: h.min("process")[{"y": sum}],
            lambda cells, _: xp.amin(cells, 0).sum(1),
            is_linear=False,
        ),
        Case(
            "`rss` over the variations, and sum over y",
            lambda h: h.rss("syst")[{"y": sum}],
            lambda cells, _: xp.linalg.norm(cells, 2, 3).sum(2),
            is_linear=False,
        ),
    ]


def weights_of(process: int, on_device: Callable[[Any], Any]) -> Any:
    """Whole numbers that are never zero, as (x * y, variation)."""
    rng = np.random.default_rng(process)
    rows, variations = rng.integers(1, 50, (BINS**2, 1)), rng.integers(1, 50, VARIATIONS)
    return on_device(rows) + on_device(variations)


def fill(book: binfleet.Book, process: int) -> None:
    x, y = np.divmod(np.arange(BINS**2), BINS)
    weight = weights_of(process, partial(np.asarray, dtype=np.float32))
    book["h"].fill(f"p{process}", x + 0.5, y + 0.5, binfleet.each(), weight=weight)


def time_fleet(options: argparse.Namespace, cases: list[Case]) -> list[tuple[Any, float]]:
    axes: list[Any] = [hist.axis.Regular(BINS, 0, BINS, name=name, flow=False) for name in "xy"]
    axes.append(hist.axis.Integer(0, VARIATIONS, name="syst", flow=False))
    names = [f"p{i}" for i in range(options.processes)]
    process = hist.axis.StrCategory(names, growth=True, name="process")
    memory = int(options.processes * BINS**2 * VARIATIONS * 16 * 1.1 / options.workers) + 2**28
    with binfleet.local(options.workers, device=options.device, memory=memory) as fleet:
        book = fleet.book("bench", {"h": binfleet.Spec(process, *axes, storage="Weight")})
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(partial(fill, book), range(options.processes)))
        gigabytes = fleet.books()[0].histograms[0].bytes / 1e9
        print(f"{gigabytes:.1f} GB on {options.workers} x {fleet.status().workers[0].model}")
        return [timed(case.select(book["h"]).to_hist, runs=3) for case in cases]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--processes", type=int, default=1000, help="each takes 64 MB")
    options = parser.parse_args()
    xp: Any = np
    on_host: Callable[[Any], Any] = np.asarray
    if options.device == "cuda":
        import torch

        xp, on_host = torch, lambda tensor: tensor.cpu().numpy()
    on_device = partial(xp.asarray, dtype=xp.float64, device=options.device)
    cases = list_cases(options.processes, xp, on_device)
    results = time_fleet(options, cases)

    shape = options.processes, BINS, BINS, VARIATIONS
    values = xp.empty(shape, dtype=xp.float64, device=options.device)
    for process in range(options.processes):
        values[process] = weights_of(process, on_device).reshape(shape[1:])
    arrays = [values, values**2]

    def run_peer(case: Case) -> list[Any]:
        return [on_host(case.peer(arrays[i], i + 1)) for i in range(1 + case.is_linear)]

    print(f"| Operation | Seconds | {xp.__name__} |\n|---|--:|--:|")
    for case, (result, seconds) in zip(cases, results, strict=True):
        answer, peer_seconds = timed(partial(run_peer, case), runs=3)
        found = [result.values(), result.variances()][: len(answer)]
        np.testing.assert_allclose(found, answer, rtol=1e-12, err_msg=case.what)
        print(f"| {case.what} | {seconds:.3f} | {peer_seconds:.3f} |")


if __name__ == "__main__":
    main()
