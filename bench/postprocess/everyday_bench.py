"""Times the reads of a day's analysis against downloading each histogram, and checks both.

python bench/postprocess/everyday_bench.py
"""

import argparse
from collections.abc import Callable
from typing import Any

import hist
import numpy as np
from timing import timed

import binfleet

TERMS, BINS, PROCESSES, CHANNELS = 378, 40, 23, 46
SMALL_HISTOGRAMS = 200


def labels(name: str) -> Any:
    return hist.axis.StrCategory([], growth=True, name=name)


def compare(what: str, ours: Callable[[], Any], download: Callable[[], Any], answer: Any) -> None:
    seconds = []
    for way in ours, download:
        result, median = timed(way)
        np.testing.assert_allclose(result, answer, rtol=1e-12, err_msg=what)
        seconds.append(median)
    print(f"| {what} | {seconds[0]:.4f} | {seconds[1]:.4f} | {seconds[1] / seconds[0]:.1f} |")


def effective_field_theory(fleet: binfleet.Fleet, storage: str) -> None:
    rng = np.random.default_rng(1)
    x = hist.axis.Regular(BINS, 0, BINS, name="x", flow=False)
    term = hist.axis.Integer(0, TERMS, name="term", flow=False)
    spec = binfleet.Spec(labels("process"), labels("channel"), x, term, storage=storage)
    book = fleet.book(f"eft-{storage}", {"h": spec})
    weights = rng.integers(1, 100, (PROCESSES, CHANNELS, BINS, TERMS)).astype(np.float32)
    for process in range(PROCESSES):
        with book.task() as task:
            for channel in range(CHANNELS):
                weight = weights[process, channel]
                task["h"].fill(
                    f"p{process}", f"c{channel}", x.centers, binfleet.each(), weight=weight
                )
    h, coefficients = book["h"], rng.uniform(0.5, 1.5, TERMS)

    def in_fleet() -> list[Any]:
        result = h.dot("term", coefficients).to_hist()
        return [result.values(), result.variances()][: 1 + (storage == "Weight")]

    def downloaded() -> list[Any]:
        whole = h.to_hist()
        if storage == "Double":
            return [whole.values() @ coefficients]
        return [whole.values() @ coefficients, whole.variances() @ coefficients**2]

    answer = [weights**n @ coefficients**n for n in (1, 2)][: 1 + (storage == "Weight")]
    what = f"`dot` over {TERMS} terms of {weights.size / 1e6:.0f} million {storage} cells"
    compare(what, in_fleet, downloaded, answer)

    total = sum(h[{"term": i}] * c for i, c in enumerate(coefficients))
    assert isinstance(total, binfleet.Selection)
    compare(
        f"one label of a sum of {TERMS} selections, {storage}",
        lambda: total[{"process": "p3"}].values(),
        lambda: h.to_hist().values()[3] @ coefficients,
        answer[0][3],
    )
    book.delete()


def small_histograms(fleet: binfleet.Fleet) -> None:
    rng = np.random.default_rng(2)
    axes = hist.axis.Regular(25, 0, 1, name="x"), labels("process"), labels("variation")
    expected = {f"h{i}": hist.Hist(*axes, storage="Weight") for i in range(SMALL_HISTOGRAMS)}
    book = fleet.book("small", expected)
    with book.task() as task:
        for name, histogram in expected.items():
            columns = (
                rng.random(2000),
                rng.choice(list("abcde"), 2000),
                rng.choice(list("xyz"), 2000),
            )
            weight = rng.integers(1, 9, 2000) / 4
            task[name].fill(*columns, weight=weight)
            histogram.fill(*columns, weight=weight)
    compare(
        f"`to_hists()` of {SMALL_HISTOGRAMS} histograms of 405 cells",
        lambda: [one.values(flow=True) for one in book.to_hists().values()],
        lambda: [book[name].to_hist().values(flow=True) for name in expected],
        [one.values(flow=True) for one in expected.values()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=4)
    options = parser.parse_args()
    with binfleet.local(options.workers, device=options.device, memory="1GiB") as fleet:
        print("| Read | Seconds | By download | Ratio |\n|---|--:|--:|--:|")
        for storage in "Double", "Weight":
            effective_field_theory(fleet, storage)
        small_histograms(fleet)
        print(f"{options.workers} x {fleet.status().workers[0].model}")


if __name__ == "__main__":
    main()
