"""Measures how soon a lost worker's cells answer again, and how much the store holds.

python bench/durability/store_bench.py --device cuda:0
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hist
import numpy as np

import binfleet

CELL_BYTES = 16
LINE = 1 << 20  # The cells that one task fills.
READERS = 4  # As many as a worker has loads at once.


class Daemons(contextlib.ExitStack):
    """A durable fleet whose workers can be killed and replaced."""

    def __init__(self, options: argparse.Namespace, *flags: str) -> None:
        super().__init__()
        self._options = options
        self._started = 0
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=options.scratch)))
        self.store = self.folder / "store"
        _, self._address = self._start(
            "coordinator", "--listen=127.0.0.1:0", f"--data-dir={self.folder}", *flags
        )
        self.fleet = binfleet.connect(self._address, patience=600)

    def start_worker(self, memory: int, *, direct: bool = True) -> subprocess.Popen[str]:
        flags = [f"--device={self._options.device}", f"--memory={memory}"]
        flags += [f"--store={self.store}"] * direct
        return self._start("worker", f"--coordinator={self._address}", *flags)[0]

    def _start(self, *flags: str) -> tuple[subprocess.Popen[str], str]:
        self._started += 1
        command = [self._options.programs / "binfleetd", *flags, "--log-level=error"]
        environment = os.environ | {"NCCL_HOSTID": f"host-{self._started}"}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        self.enter_context(process)
        self.callback(process.kill)
        assert process.stdout is not None
        return process, process.stdout.readline().split()[1]

    def bytes_on_disk(self) -> int:
        total = 0
        for file in self.folder.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                total += file.stat().st_size
        return total


def book_lines(fleet: binfleet.Fleet, lines: int) -> binfleet.Book:
    axes = (hist.axis.Integer(0, size, flow=False) for size in (lines, LINE))
    return fleet.book("bench", {"h": binfleet.Spec(*axes, storage="Weight")})


def evict(files: list[Path]) -> None:
    """Takes the files out of the page cache."""
    for file in files:
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_seconds(files: list[Path], threads: int) -> float:
    def read(own: list[Path]) -> None:
        buffer = bytearray(32 << 20)
        for file in own:
            with file.open("rb", buffering=0) as opened:
                opened.readinto(buffer)

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, (files[i::threads] for i in range(threads))))
    return time.perf_counter() - start


def first_bytes(files: list[Path], size: int) -> Iterator[Path]:
    for file in files:
        if size <= 0:
            return
        size -= file.stat().st_size
        yield file


def recovery(options: argparse.Namespace) -> None:
    """A second worker takes half of the book, and then the other half when the first is killed."""
    lines = round(2 * options.gigabytes * 1e9 / CELL_BYTES / LINE)
    memory = int(1.05 * lines * LINE * CELL_BYTES)
    print("| Store | Lost GB | Seconds to answer | To read, 1 thread | To read, 4 threads |")
    print("|---|--:|--:|--:|--:|")
    with Daemons(options, "--checkpoint-interval=5") as daemons:
        fleet = daemons.fleet
        worker = daemons.start_worker(memory)
        h = book_lines(fleet, lines)["h"]
        weights = np.random.default_rng(1).integers(1, 100, LINE).astype(np.float32)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda i: h.fill(i, np.arange(LINE), weight=weights + i), range(lines)))
        expected = weights.sum(dtype=np.float64) + np.arange(lines) * float(LINE)

        for name, cold, direct in [
            ("on the disk", True, True),
            ("in the page cache", False, True),
            ("on the disk, through the coordinator", True, False),
        ]:
            survivor = daemons.start_worker(memory, direct=direct)
            # The workers must have equal halves, and the log nothing more for them.
            while (status := fleet.status()).journal_bytes > 1e6 or not all(
                one.memory_used > 0.4 * lines * LINE * CELL_BYTES for one in status.workers
            ):
                time.sleep(0.5)
            time.sleep(3)
            assert (h.project(0).values() == expected).all()
            lost = fleet.status().workers[0].memory_used
            files = sorted(daemons.store.iterdir())
            peer = []
            for threads in 1, READERS:
                evict(files) if cold else read_seconds(files, READERS)
                peer.append(read_seconds(list(first_bytes(files, lost)), threads))
            if cold:
                evict(files)
            start = time.perf_counter()
            worker.kill()
            found = h.project(0).values()
            seconds = time.perf_counter() - start
            assert (found == expected).all()
            print(f"| {name} | {lost / 1e9:.1f} | {seconds:.2f} | {peer[0]:.2f} | {peer[1]:.2f} |")
            worker = survivor


def space(options: argparse.Namespace) -> None:
    lines, rng = 32, np.random.default_rng(2)
    cells = lines * LINE * CELL_BYTES
    with Daemons(options) as daemons:
        for _ in range(2):
            daemons.start_worker(cells)
        h = book_lines(daemons.fleet, lines)["h"]
        rows = rng.integers(lines, size=LINE), rng.integers(LINE, size=LINE)
        weights = rng.integers(1, 100, LINE).astype(np.float32)
        sizes, done = [], threading.Event()

        def watch() -> None:
            while not done.wait(0.05):
                sizes.append(daemons.bytes_on_disk())

        def fill(task: int) -> None:
            h.fill(rows[0], (rows[1] + task) % LINE, weight=weights)

        tasks = 0
        with ThreadPoolExecutor(5) as pool:
            pool.submit(watch)
            try:
                while (sent := daemons.fleet.status().fills.bytes) < 10 * cells:
                    list(pool.map(fill, range(tasks, tasks := tasks + 64)))
                found = h.project(0).values()
            finally:
                done.set()
        assert (found == tasks * np.bincount(rows[0], weights.astype(np.float64))).all()
        print(
            f"After {sent / cells:.1f} times {cells / 1e6:.0f} MB of cells in fills, the data "
            f"directory and its store hold {daemons.bytes_on_disk() / cells:.2f} times the cells; "
            f"at most they held {max(sizes) / cells:.2f} times."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--gigabytes", type=float, default=8, help="on the worker that is lost")
    default = Path(__file__).resolve().parents[2] / "build/bin"
    parser.add_argument("--programs", type=Path, default=default, help="holds binfleetd")
    parser.add_argument("--scratch", type=Path, default=Path(), help="on the disk to measure")
    options = parser.parse_args()
    space(options)
    recovery(options)


if __name__ == "__main__":
    main()
