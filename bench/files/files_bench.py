"""Times a snapshot and a merge of a full histogram, while another book is being filled.

python bench/files/files_bench.py --gigabytes 8 --device cuda
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

MEMORY_TARGET = 500e6
SIDE = 1000  # Bins on each of the last two axes.
SLAB_BYTES = SIDE * SIDE * 16


@dataclass
class Step:
    name: str
    start: float
    stop: float
    peak_bytes: int


def measure(name: str, *command: str | Path) -> Step:
    start = time.time()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{name} failed")
    step = Step(name, start, time.time(), usage.ru_maxrss * 1024)
    print(f"{name}: {step.stop - start:.1f} s, peak {step.peak_bytes / 1e6:.0f} MB", flush=True)
    return step


@contextmanager
def fleet(binfleet: Path, options: argparse.Namespace) -> Iterator[str]:
    command = [str(binfleet), "up", "--listen", "127.0.0.1:0", "--device", options.device]
    command += ["--workers", str(options.workers), "--in-memory"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().split()[1]
        finally:
            process.terminate()


def is_twice_the_fill(job: tuple[Path, int]) -> bool:
    path, slab = job
    cells = np.arange(slab * SIDE**2, (slab + 1) * SIDE**2, dtype=np.uint64)
    bits = (cells + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    weights = (((bits >> np.uint64(40)) + np.uint64(1)) / 2**24).reshape(SIDE, SIDE)
    with h5py.File(path) as file:
        storage = file["h/storage"]
        return np.array_equal(storage["values"][slab], 2 * weights) and np.array_equal(
            storage["variances"][slab], 2 * weights**2
        )


def report_fills(step: Step, log: np.ndarray) -> None:
    during = log[(log[:, 0] >= step.start) & (log[:, 0] <= step.stop)]
    stall = np.diff([step.start, *during[:, 0], step.stop]).max()
    rate = len(during) / (step.stop - step.start)
    print(f"fills during {step.name}: {rate:.0f} tasks/s, longest stall {stall * 1e3:.0f} ms")


def run(options: argparse.Namespace, address: str, folder: Path) -> bool:
    binfleet, filler = options.bin_dir / "binfleet", options.bin_dir / "files_filler"
    os.environ["BINFLEET_ADDRESS"] = address
    slabs = max(1, round(options.gigabytes * 1e9 / SLAB_BYTES))
    axes = f"h=x:{slabs}:0:1:noflow,y:{SIDE}:0:1:noflow,z:{SIDE}:0:1:noflow"
    subprocess.run([binfleet, "book", "big", axes, "--storage", "weight"], check=True)
    subprocess.run([binfleet, "book", "steady", "h=x:100:0:1"], check=True)
    first, second, merged, log = (folder / name for name in ("a.h5", "b.h5", "sum.h5", "log"))
    # The merge needs a snapshot of other work, which a reset makes of the same fill.
    subprocess.run([filler, address, "big"], check=True)
    subprocess.run([binfleet, "snapshot", "big", "-o", second], check=True)
    subprocess.run([binfleet, "reset", "big"], check=True)
    measure(f"filling {slabs * SLAB_BYTES / 1e9:.2f} GB", filler, address, "big")

    with (
        log.open("w") as out,
        subprocess.Popen([filler, address, "steady"], stdin=subprocess.PIPE, stdout=out) as steady,
    ):
        time.sleep(0.5)
        idle = measure("a pause", "sleep", "1")
        snapshot = measure("snapshot", binfleet, "snapshot", "big", "-o", first)
        merge = measure("merge", binfleet, "merge", "-o", merged, first, second)
    print(f"files: {first.stat().st_size / 1e9:.2f} GB and {merged.stat().st_size / 1e9:.2f} GB")
    tasks = np.loadtxt(log, ndmin=2)
    for step in idle, snapshot, merge:
        report_fills(step, tasks)

    shown = json.loads(subprocess.check_output([binfleet, "show", "steady", "--json"]))
    right = steady.returncode == 0 and sum(shown["storage"]["values"]) == tasks[:, 1].sum()
    with multiprocessing.Pool(min(16, len(os.sched_getaffinity(0)))) as pool:
        right &= all(pool.map(is_twice_the_fill, [(merged, slab) for slab in range(slabs)]))
    print("every merged cell, and the other book's total:", "exact" if right else "WRONG")
    met = max(snapshot.peak_bytes, merge.peak_bytes) < MEMORY_TARGET
    print(f"memory under {MEMORY_TARGET / 1e6:.0f} MB:", "met" if met else "MISSED")
    return bool(right and met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--bin-dir", type=Path, default=Path(__file__).parents[2] / "build/bin")
    parser.add_argument("--folder", help="needs room for four times the size; default: TMPDIR")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        fleet(options.bin_dir / "binfleet", options) as address,
    ):
        passed = run(options, address, Path(folder))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
