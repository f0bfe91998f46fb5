"""Times small fills and reads of a book while its snapshot is downloaded at 1 MB/s.

`binfleet snapshot` saves a book of 128 MiB through a slow link. From the moment that it connects,
one client fills a row into a small histogram of that book and reads it, in turn, with a pause of
5 ms. So a stall counts once, and `max` shows the longest. The same runs first with no snapshot; in
memory, and with data directories. After --seconds the link runs at full speed, and the file is
checked, as is every read. It fails if a result is wrong, and marks a missed target: under 50 ms at
the 99th percentile. It takes about 25 seconds.

    PYTHONPATH=build/python python bench/load/slow_snapshot.py [--programs OTHER_BUILD/bin]
"""

import argparse
import subprocess
import threading
import time
from collections.abc import Callable

import hist
import numpy as np
from measured_fleet import MeasuredFleet, make_parser
from slow_link import SlowLink

import binfleet

BYTES_A_SECOND = 1e6
PAUSE_SECONDS = 0.005
TARGET_MS = 50
CELL_BYTES = 16


class SmallCalls:
    def __init__(self, histogram: binfleet.Histogram) -> None:
        self.histogram, self.fills = histogram, 0

    def measure(self, case: str, is_over: Callable[[], bool]) -> None:
        """Prints a row for the fills, and one for the reads."""
        times: dict[str, list[float]] = {"fill": [], "read": []}
        while not is_over():
            start = time.perf_counter()
            self.histogram.fill(0.5)
            filled = time.perf_counter()
            found = self.histogram.to_hist()
            times["read"].append(time.perf_counter() - filled)
            times["fill"].append(filled - start)
            self.fills += 1
            if found.sum() != self.fills:
                raise SystemExit("a small read is wrong")
            time.sleep(PAUSE_SECONDS)
        for call, seconds in times.items():
            p50, p99, longest = 1e3 * np.quantile(seconds, [0.5, 0.99, 1], method="inverted_cdf")
            figures = f"{len(seconds)} | {p50:.2f} | {p99:.2f} | {longest:.1f}"
            print(f"| {case} | {call} | {figures} | {'missed' if p99 >= TARGET_MS else ''} |")


def run(fleet: MeasuredFleet, kind: str, arguments: argparse.Namespace) -> None:
    cells = (arguments.mebibytes << 20) // CELL_BYTES
    weight = np.random.default_rng(0).integers(1, 1000, cells).astype(np.float32)
    templates = {
        "large": hist.Hist(hist.axis.Integer(0, cells), storage=hist.storage.Weight()),
        "small": hist.Hist(hist.axis.Regular(10, 0, 1)),
    }
    book = fleet.fleet.book("book", templates)
    book["large"].fill(np.arange(cells), weight=weight)
    book["large"].sum()  # It waits for the workers to apply the fill.

    calls, end = SmallCalls(book["small"]), time.perf_counter() + arguments.seconds / 2
    calls.measure(f"{kind} | none", lambda: time.perf_counter() > end)

    before, path = calls.fills, fleet.folder / "snapshot.h5"
    with SlowLink(fleet.address, BYTES_A_SECOND) as link:
        command = [str(fleet.programs / "binfleet"), "snapshot", "book", f"--output={path}"]
        snapshot = subprocess.Popen([*command, "--address", link.address], stdout=subprocess.PIPE)
        fleet.enter_context(snapshot)
        fleet.callback(snapshot.kill)
        if not link.connected.wait(60):
            raise SystemExit("the snapshot did not begin")
        # A timer, since a call may wait for as long as the snapshot lasts.
        threading.Timer(arguments.seconds, link.released.set).start()
        calls.measure(f"{kind} | at 1 MB/s", link.released.is_set)
        if snapshot.wait() != 0:
            raise SystemExit("the snapshot failed")
        if link.answer_bytes < 2 * BYTES_A_SECOND * arguments.seconds:
            raise SystemExit("the snapshot was too small to last; raise --mebibytes")
    saved = binfleet.load(path)
    if not (
        np.array_equal(saved["large"].values(), weight)
        and np.array_equal(np.asarray(saved["large"].variances()), weight**2)
        and before <= saved["small"].values().sum() <= calls.fills
    ):
        raise SystemExit("the snapshot is wrong")


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--mebibytes", type=int, default=128, help="of the large histogram")
    parser.add_argument("--seconds", type=float, default=5, help="for which the link is slow")
    arguments = parser.parse_args()
    print("| fleet | snapshot | call | calls | p50, ms | p99, ms | max, ms | target |")
    print("|---" * 8 + "|")
    for kind, durable in ("in memory", False), ("durable", True):
        with MeasuredFleet(arguments, durable=durable) as fleet:
            run(fleet, kind, arguments)


if __name__ == "__main__":
    main()
