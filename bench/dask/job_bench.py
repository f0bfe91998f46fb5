"""Times a Dask job through binfleet, histserv and a tree reduction, and prints a Markdown table.

It needs the dependency group `bench` and about 10 GB. It fails if a result is wrong, and marks each
target that is missed.
"""

import argparse
import itertools
import json
import logging
import math
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import dask
import job
from distributed import Client, KilledWorker

import binfleet

HISTSERV, TREE = "histserv with zstd", "a tree reduction"
TREE_PATIENCE = 45  # Seconds. Workers that are short of memory may pause for ever.

Way = Callable[[Client, job.Bins], job.Outcome]


@dataclass(frozen=True)
class Size:
    bins: job.Bins
    runs: int
    targets: dict[str, float]  # A peer's time over binfleet's.


SIZES = {
    "1350": Size((27,), 11, {TREE: 1 / 1.1}),
    "1e7": Size((100, 50, 40), 3, {HISTSERV: 6, TREE: 5}),
    "1e8": Size((100, 100, 200), 1, {HISTSERV: 5, TREE: 5}),
}


@dataclass(frozen=True)
class Row:
    """Times are in seconds, and None for a job that did not survive."""

    cells: int
    way: str
    fill: float | None = None
    read: float | None = None
    total: float | None = None
    ratio: float | None = None
    target: float | None = None
    missed: bool = False
    failure: str | None = None

    def markdown(self) -> str:
        if self.failure:
            return f"| {self.cells:,} | {self.way} | | | {self.failure} | | |"
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}"
        target = "" if self.target is None else f"{self.target:.2g} x"
        return (
            f"| {self.cells:,} | {self.way} | {self.fill:.3f} | {self.read:.3f} | {self.total:.3f} "
            f"| {ratio} | {target}{', missed' if self.missed else ''} |"
        )


@contextmanager
def histserv_address() -> Iterator[str]:
    script = Path(__file__).with_name("histserv_server.py")
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            address = server.stdout.readline().strip()
            if not address:
                raise SystemExit("histserv did not start")
            yield address
        finally:
            server.terminate()


def time_once(name: str, way: Way, client: Client, bins: job.Bins) -> tuple[float, float]:
    outcome = way(client, bins)
    if not job.is_right(outcome.result, bins):
        raise SystemExit(f"{name} gave a wrong result for the bins {bins}")
    return outcome.fill, outcome.read


def new_cluster() -> Client:
    return Client(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="2GiB",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
        set_as_default=False,
    )


def measure(size: Size, ways: dict[str, Way]) -> Iterator[Row]:
    """The ways take turns, and the run with the median total counts."""
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
    lost: dict[str, str] = {}
    # The tree has workers of its own, since it may ruin them.
    with new_cluster() as shared, new_cluster() as own:
        clients = {name: own if name == TREE else shared for name in ways}
        for name, way in ways.items():
            time_once(name, way, clients[name], (1,))  # It imports the modules, and connects.
        for _, name in itertools.product(range(size.runs), ways):
            try:
                if name not in lost:
                    times[name].append(time_once(name, ways[name], clients[name], size.bins))
            except (KilledWorker, TimeoutError) as error:
                if name != TREE:
                    raise
                killed = isinstance(error, KilledWorker)
                lost[name] = "a worker was killed" if killed else f"over {TREE_PATIENCE}"
                own.shutdown()
    cells = math.prod(size.bins) * len(job.PROCESSES) * len(job.VARIATIONS)
    ours = statistics.median_low(map(sum, times["binfleet"]))
    for name, runs in times.items():
        if name in lost:
            yield Row(cells, name, failure=lost[name])
            continue
        fill, read = sorted(runs, key=sum)[(len(runs) - 1) // 2]
        ratio, target = (fill + read) / ours, size.targets.get(name)
        missed = target is not None and ratio < target
        shown = None if name == "binfleet" else ratio
        yield Row(cells, name, fill, read, fill + read, shown, target, missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--device", default="cpu", help="of binfleet's workers")
    parser.add_argument("--json", type=Path, help="a file for the table's rows")
    args = parser.parse_args()

    rows = []
    with (
        # The first death of a worker ends a job, since no attempt would fare better.
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        histserv_address() as address,
        binfleet.local(device=args.device) as fleet,
    ):
        ways: dict[str, Way] = {
            "binfleet": partial(job.with_binfleet, fleet=fleet),
            HISTSERV: partial(job.with_histserv, address=address),
            TREE: partial(job.with_tree, patience=TREE_PATIENCE),
        }
        print("Seconds for 10 tasks of 10 fills of 20,000 weighted rows, on two Dask workers.\n")
        print("| Cells | Through | Fill | Read | In hand | x binfleet's time | Target |")
        print("|--:|---|--:|--:|--:|--:|---|")
        for cells, size in SIZES.items():
            for row in measure(size, ways) if cells in args.cells else ():
                rows.append(asdict(row))
                print(row.markdown(), flush=True)
    if args.json:
        args.json.write_text(json.dumps({"jobs": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
