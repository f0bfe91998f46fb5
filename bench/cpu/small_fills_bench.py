"""Times an analysis's small fill calls beside hist's, and prints a Markdown table.

It fails if a result is wrong, and marks each target that is missed.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import awkward as ak
import hist
import numpy as np

import binfleet

NAMES = [f"histogram_{i}" for i in range(200)]
VARIATIONS = ["nominal"] + [f"systematic_{i}" for i in range(29)]
CALLS = len(NAMES) * len(VARIATIONS)
TARGET_ROWS, TARGET = 100, 8


@dataclass(frozen=True)
class Times:
    """Microseconds a call."""

    cpu: float
    wall: float


def template() -> hist.Hist[Any]:
    return hist.Hist(
        hist.axis.StrCategory([], growth=True, name="process"),
        hist.axis.StrCategory([], growth=True, name="variation"),
        hist.axis.Regular(25, 0, 500, name="pt"),
        storage=hist.storage.Weight(),
    )


def best_times(chunks: dict[str, Callable[[], None]], repeats: int) -> dict[str, Times]:
    """The chunks take turns. The first round, in which the axes grow, does not count."""
    times: dict[str, list[Times]] = {who: [] for who in chunks}
    for _ in range(1 + repeats):
        for who, chunk in chunks.items():
            cpu, wall = time.process_time(), time.perf_counter()
            chunk()
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            times[who].append(Times(cpu * 1e6 / CALLS, wall * 1e6 / CALLS))
    return {
        who: Times(min(one.cpu for one in taken[1:]), min(one.wall for one in taken[1:]))
        for who, taken in times.items()
    }


def check(who: str, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    for name, expected in theirs.items():
        got, wanted = ours[name].view(flow=True), expected.view(flow=True)
        if list(ours[name].axes) != list(expected.axes) or not all(
            np.allclose(got[field], wanted[field], rtol=1e-12, atol=0)
            for field in ("value", "variance")
        ):
            raise SystemExit(f"{who}: {name} differs from hist's")


def run_case(fleet: binfleet.Fleet, rows: int, arrays: str, repeats: int) -> Iterator[str]:
    random = np.random.default_rng(1)
    wrap: Callable[[Any], Any] = ak.Array if arrays == "awkward" else np.asarray
    columns = {name: wrap(random.exponential(100, rows)) for name in NAMES}
    weights = {name: wrap(random.uniform(0.5, 1.5, rows)) for name in VARIATIONS}

    def fill(histograms: Any) -> None:
        for variation, weight in weights.items():
            for name, pt in columns.items():
                histograms[name].fill(process="ttbar", variation=variation, pt=pt, weight=weight)

    theirs = {name: template() for name in NAMES}
    local = {name: binfleet.Hist(template()) for name in NAMES}
    books = {who: fleet.book(f"{who} {rows} {arrays}", theirs) for who in ("task", "book")}

    def fill_in_task(who: str) -> None:
        book = books[who]
        with book.task(f"chunk {time.monotonic_ns()}") as task:
            fill(task if who == "task" else book)

    chunks = {
        "hist": lambda: fill(theirs),
        "`task[name]`": lambda: fill_in_task("task"),
        "`book[name]`": lambda: fill_in_task("book"),
        "`binfleet.Hist`": lambda: fill(local),
    }
    times = best_times(chunks, repeats)
    check("binfleet.Hist", {name: h.to_hist() for name, h in local.items()}, theirs)
    for who, book in books.items():
        check(who, book.to_hists(), theirs)
        book.delete()

    peer = times.pop("hist")
    yield f"| {rows:,} | {arrays} | hist | {peer.cpu:.1f} | | {peer.wall:.1f} | | |"
    for who, ours in times.items():
        ratios = {"CPU": peer.cpu / ours.cpu, "wall clock": peer.wall / ours.wall}
        missed = "".join(f", missed by {clock}" for clock, x in ratios.items() if x < TARGET)
        yield (
            f"| {rows:,} | {arrays} | {who} | {ours.cpu:.1f} | {ratios['CPU']:.1f} "
            f"| {ours.wall:.1f} | {ratios['wall clock']:.1f} "
            f"| {f'{TARGET} x{missed}' if rows == TARGET_ROWS else ''} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10, 100, 1000, 10_000])
    parser.add_argument(
        "--arrays", nargs="+", choices=["numpy", "awkward"], default=["numpy", "awkward"]
    )
    parser.add_argument("--repeats", type=int, default=5, help="of which the best counts")
    args = parser.parse_args()
    if min(args.rows) < 1 or args.repeats < 1:
        parser.error("it takes at least one row and one repeat")

    print(f"Microseconds a call, in chunks of {CALLS:,} calls, beside hist {hist.__version__}.\n")
    print("| Rows | Arrays | Fill of | Client's CPU | x hist | Wall clock | x hist | Target |")
    print("|--:|---|---|--:|--:|--:|--:|---|")
    with binfleet.local(device="cpu") as fleet:
        for arrays in args.arrays:
            for rows in args.rows:
                for line in run_case(fleet, rows, arrays, args.repeats):
                    print(line, flush=True)


if __name__ == "__main__":
    main()
