"""Measures the memory, reads and snapshots of nearly empty histograms in a fleet.

python bench/sparse/fleet_bench.py --device cuda
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import h5py
import hist
import numpy as np
from scattered import check_ends, chunks, draw, report, resident_bytes, sum_onto_ends, wide_spec

import binfleet

T = TypeVar("T")
ROOT = Path(__file__).resolve().parents[2]
TASK_ROWS = 500_000
CLIENTS = 4


class Daemons(contextlib.ExitStack):
    """A durable fleet with default settings, whose processes can be measured."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__()
        self.options = options
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=options.scratch)))
        data = f"--data-dir={self.folder / 'data'}"
        self.coordinator, self.address = self._start("coordinator", "--listen=127.0.0.1:0", data)
        joining = f"--coordinator={self.address}", f"--device={options.device}", "--memory=8GiB"
        self.workers = [self._start("worker", *joining)[0] for _ in range(options.workers)]
        self.fleet = binfleet.connect(self.address)

    def _start(self, *flags: str) -> tuple[int, str]:
        command = [self.options.programs / "binfleetd", *flags, "--log-level=error"]
        command.append(f"--parent={os.getpid()}")
        environment = os.environ | {"NCCL_HOSTID": f"host-{time.monotonic_ns()}"}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        self.enter_context(process)
        self.callback(process.kill)
        line = process.stdout.readline() if process.stdout else ""
        return process.pid, line.split()[1]

    def run(self, *arguments: str | Path) -> None:
        command = [self.options.programs / "binfleet", *arguments]
        environment = os.environ | {"BINFLEET_ADDRESS": self.address}
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)

    def charged_bytes(self) -> int:
        return sum(worker.memory_used for worker in self.fleet.status().workers)

    def workers_resident_bytes(self) -> int:
        return sum(map(resident_bytes, self.workers))


def timed(work: Callable[[], T], runs: int = 1) -> tuple[T, float]:
    """The last result, and the median time."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, float(np.median(times))


def measure_wide(daemons: Daemons, rows: int) -> None:
    """Ten axes. So few rows meet that each counts as a filled cell."""
    idle = daemons.workers_resident_bytes()
    book = daemons.fleet.book("wide", {"h": wide_spec()})

    def fill(chunk: tuple[int, int]) -> Any:
        columns, weight = draw(*chunk)
        with book.task(str(chunk[0])) as task:
            task["h"].fill(*columns, weight=weight)
        return sum_onto_ends(columns, weight)

    with ThreadPoolExecutor(CLIENTS) as pool:
        expected = np.sum(list(pool.map(fill, chunks(rows, TASK_ROWS))), axis=0)
    projection, first = timed(book["h"].project("a", "j").to_hist)
    check_ends(projection, expected)
    report(
        f"{rows:.0e} rows in 1e15 cells: charged",
        daemons.charged_bytes() / rows,
        "B a cell",
        below=40,
    )
    if daemons.options.device == "cpu":
        grown = daemons.workers_resident_bytes() - idle
        report("the workers' resident memory", grown / rows, "B a cell", below=40)
    report("the first projection onto two axes", first, "s")
    projection, seconds = timed(book["h"].project("a", "j").to_hist, runs=5)
    check_ends(projection, expected)
    report("later ones", seconds, "s", below=0 if daemons.options.device == "cpu" else 0.1)
    slab, seconds = timed(book["h"][{"a": 3}].to_coo)
    np.testing.assert_allclose(slab.cells.value.sum(), expected[0][3].sum(), rtol=1e-10)
    report("`to_coo()` of one bin of the first axis", seconds, "s")

    path = daemons.folder / "wide.h5"
    report(
        "their snapshot", timed(lambda: daemons.run("snapshot", "wide", "--output", path))[1], "s"
    )
    report("its size", path.stat().st_size / rows, "B a cell", below=30)
    report(
        "the coordinator's peak",
        resident_bytes(daemons.coordinator, "VmHWM") / 1e6,
        "MB",
        below=200,
    )
    book.delete()
    report("restoring it", timed(lambda: daemons.run("restore", "wide", path))[1], "s")
    check_ends(daemons.fleet["wide"]["h"].project("a", "j").to_hist(), expected)
    report("the coordinator's peak since", resident_bytes(daemons.coordinator, "VmHWM") / 1e6, "MB")
    daemons.fleet["wide"].delete()


def fill_cube(
    daemons: Daemons, shape: tuple[int, ...], count: int, storage: str
) -> tuple[Any, Any, Any]:
    """Returns the book, and its filled cells and their weights in C order."""
    random = np.random.default_rng(1)
    cells = random.permutation(np.unique(random.integers(0, np.prod(shape), int(count * 1.02))))[
        :count
    ]
    weight = random.uniform(0.5, 1.5, len(cells))
    axes = [hist.axis.Integer(0, extent, flow=False) for extent in shape]
    book = daemons.fleet.book("cube", {"h": binfleet.Spec(*axes, storage=storage)})
    for first, size in chunks(len(cells), TASK_ROWS):
        part = slice(first, first + size)
        book["h"].fill(*np.unravel_index(cells[part], shape), weight=weight[part])
    order = np.argsort(cells)
    np.testing.assert_allclose(book["h"].project(0).values().sum(), weight.sum(), rtol=1e-10)
    return book, cells[order], weight[order]


def measure_reads(daemons: Daemons, count: int) -> None:
    shape = 1000, 1000, 500
    book, cells, weight = fill_cube(daemons, shape, count, "Weight")
    coo, seconds = timed(book["h"].to_coo, runs=3)
    np.testing.assert_array_equal(np.ravel_multi_index(tuple(coo.indices), shape), cells)
    np.testing.assert_array_equal([coo.cells.value, coo.cells.variance], [weight, weight**2])
    report(f"`to_coo()` of {count:.0e} cells out of 5e8", seconds, "s", below=1)

    path = daemons.folder / "cube.h5"
    seconds = timed(lambda: daemons.run("snapshot", "cube", "--output", path, "--force"), runs=3)[1]
    with h5py.File(path) as file:
        stored = file["h/storage"]
        np.testing.assert_array_equal(np.ravel_multi_index(tuple(stored["index"][:]), shape), cells)
        np.testing.assert_array_equal(stored["values"], weight)
    report("their snapshot", seconds, "s", below=2)
    book.delete()


def measure_three_percent(daemons: Daemons, side: int) -> None:
    for storage, cell_bytes in ("Double", 8), ("Weight", 16):
        book, _, _ = fill_cube(daemons, (side,) * 3, side**3 * 3 // 100, storage)
        share = daemons.charged_bytes() / (side**3 * cell_bytes)
        report(f"3% of {side**3:.0e} {storage} cells", share, "of the dense size", below=0.1)
        book.delete()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--programs", type=Path, default=ROOT / "build/bin")
    parser.add_argument("--scratch", type=Path, default=Path(), help="needs 15 GB")
    parser.add_argument("--scale", type=float, default=1, help="of the number of rows")
    parser.add_argument("--parts", nargs="+", default=["wide", "reads", "3%"])
    options = parser.parse_args()
    print("| Case | Result | Target |\n|---|--:|---|")
    with Daemons(options) as daemons:
        if "wide" in options.parts:
            measure_wide(daemons, int(1e8 * options.scale))
        if "reads" in options.parts:
            measure_reads(daemons, int(8e6 * options.scale))
        if "3%" in options.parts:
            measure_three_percent(daemons, round(1000 * options.scale ** (1 / 3)))


if __name__ == "__main__":
    main()
