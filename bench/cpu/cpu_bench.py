"""Times binfleet.Hist on one CPU core beside boost-histogram, and prints a Markdown table.

It needs about 4 GB. It fails if a result is wrong, and marks each target that is missed.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import boost_histogram as bh
import hist
import numpy as np
from numpy.typing import NDArray

import binfleet

DISTRIBUTIONS = ("uniform", "gaussian")
LOW, HIGH = -4, 4
WIDTH = 100  # Weights a row.
EACH_TARGET, MEAN_TARGET, LOOP_TARGET, MULTI_CELL_TARGET = 2, 3, 8, 1


@dataclass(frozen=True)
class Case:
    label: str
    axes: list[Any]
    weighted: bool = True


@dataclass(frozen=True)
class Row:
    """Rates are in millions of entries a second."""

    fill: str
    input: str
    binfleet: float
    peer: str
    peer_rate: float
    ratio: float
    target: float
    missed: bool

    def markdown(self) -> str:
        return (
            f"| {self.fill} | {self.input} | {self.binfleet:,.0f} "
            f"| {self.peer} {self.peer_rate:,.0f} | {self.ratio:.2f} "
            f"| {self.target:g} x{', missed' if self.missed else ''} |"
        )


def judge(fill: str, distribution: str, rates: dict[str, float], peer: str, target: float) -> Row:
    ours, theirs = rates["binfleet"], rates[peer]
    return Row(
        fill, distribution, ours, peer, theirs, ours / theirs, target, ours < target * theirs
    )


def regular(bins: int, rank: int = 1) -> list[Any]:
    return [hist.axis.Regular(bins, LOW, HIGH) for _ in range(rank)]


def cases() -> list[Case]:
    # The last bin is ten times as wide as the first.
    ends = np.cumsum([0, *np.geomspace(1, 10, 100)])
    return [
        Case("counts, 100", regular(100), weighted=False),
        Case("weighted, 100", regular(100)),
        Case("weighted, 100^2", regular(100, 2)),
        Case("weighted, 100^3", regular(100, 3)),
        Case("weighted, 400^3", regular(400, 3)),
        Case("weighted, 100 variable", [hist.axis.Variable(LOW + (HIGH - LOW) * ends / ends[-1])]),
    ]


def draw(random: np.random.Generator, distribution: str, rows: int) -> NDArray[np.float64]:
    if distribution == "uniform":
        return random.uniform(LOW, HIGH, rows)
    return random.normal(size=rows)


def best_rates(
    fills: dict[str, Callable[[], object]], entries: int, repeats: int
) -> dict[str, float]:
    """The fills take turns. The first round, which touches the cells' pages, does not count."""
    seconds: dict[str, list[float]] = {who: [] for who in fills}
    for _ in range(1 + repeats):
        for who, fill in fills.items():
            began = time.thread_time()
            fill()
            seconds[who].append(time.thread_time() - began)
    return {who: entries / min(times[1:]) / 1e6 for who, times in seconds.items()}


def check(label: str, ours: Any, theirs: Any) -> None:
    """Both add a cell's weights in the order of the rows, so even the last bits must agree."""
    if not np.array_equal(np.asarray(ours), np.asarray(theirs)):
        raise SystemExit(f"{label}: binfleet's cells differ from the peer's")


def run_case(case: Case, distribution: str, rows: int, repeats: int) -> Row:
    random = np.random.default_rng(1)
    columns = [draw(random, distribution, rows) for _ in case.axes]
    weight = random.uniform(0.5, 1.5, rows) if case.weighted else None
    storage: Any = bh.storage.Weight() if case.weighted else bh.storage.Double()
    ours = binfleet.Hist(*case.axes, storage=storage)
    theirs = bh.Histogram(*case.axes, storage=storage)
    fills: dict[str, Callable[[], object]] = {
        "binfleet": partial(ours.fill, *columns, weight=weight),
        "boost-histogram": partial(theirs.fill, *columns, weight=weight),
    }
    rates = best_rates(fills, rows, repeats)
    check(case.label, ours.to_hist().view(flow=True), theirs.view(flow=True))
    return judge(case.label, distribution, rates, "boost-histogram", EACH_TARGET)


def run_weight_vectors(distribution: str, rows: int, repeats: int) -> list[Row]:
    random = np.random.default_rng(1)
    x = draw(random, distribution, rows)
    weights = random.uniform(0.5, 1.5, (rows, WIDTH))
    columns = np.ascontiguousarray(weights.T)  # The loop gets the order that suits it.
    axis, index = regular(100)[0], hist.axis.Integer(0, WIDTH, flow=False)
    ours = binfleet.Hist(axis, index, storage=bh.storage.Weight())
    looped = hist.Hist(axis, index, storage=bh.storage.Weight())
    multi_cell = bh.Histogram(axis, storage=bh.storage.MultiCell(WIDTH))
    fills: dict[str, Callable[[], object]] = {
        "binfleet": partial(ours.fill, x, binfleet.each(), weight=weights),
        "a loop of hist fills": lambda: [
            looped.fill(x, k, weight=w) for k, w in enumerate(columns)
        ],
        "MultiCell": partial(multi_cell.fill, x, weight=weights),
    }
    rates = best_rates(fills, weights.size, repeats)
    label = f"{WIDTH} weights a row, 100"
    result = ours.to_hist()
    check(label, result.view(flow=True), looped.view(flow=True))
    check(label, result.values(flow=True), multi_cell.view(flow=True).T)
    return [
        judge(label, distribution, rates, "a loop of hist fills", LOOP_TARGET),
        judge(label, distribution, rates, "MultiCell", MULTI_CELL_TARGET),
    ]


def run_all(entries: int, repeats: int) -> Iterator[Row]:
    for distribution in DISTRIBUTIONS:
        rows = []
        for case in cases():
            rows.append(run_case(case, distribution, entries, repeats))
            yield rows[-1]
        means = {
            "binfleet": statistics.geometric_mean(row.binfleet for row in rows),
            "boost-histogram": statistics.geometric_mean(row.peer_rate for row in rows),
        }
        yield judge("their geometric mean", distribution, means, "boost-histogram", MEAN_TARGET)
        yield from run_weight_vectors(distribution, entries // WIDTH, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10_000_000, help="in each fill")
    parser.add_argument("--repeats", type=int, default=5, help="of which the best counts")
    parser.add_argument("--json", type=Path, help="a file for the table's rows")
    args = parser.parse_args()
    if args.entries < WIDTH or args.repeats < 1:
        parser.error(f"it takes at least {WIDTH} entries and one repeat")

    print(f"Millions of entries a second, {args.entries:,} entries in each fill.")
    print(f"The peers are boost-histogram {bh.__version__} and hist {hist.__version__}.\n")
    print("| Fill, bins | Input | binfleet | Peer | x the peer | Target |")
    print("|---|---|--:|---|--:|---|")
    rows = []
    for row in run_all(args.entries, args.repeats):
        rows.append(asdict(row))
        print(row.markdown(), flush=True)
    if args.json:
        args.json.write_text(json.dumps({"entries": args.entries, "fills": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
