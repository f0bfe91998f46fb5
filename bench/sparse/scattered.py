"""Scattered rows in ten axes of 30 bins, and checks of what they add up to."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hist
import numpy as np
from numpy.typing import NDArray

import binfleet

RANK, BINS = 10, 30
NAMES = "abcdefghij"


def wide_spec() -> binfleet.Spec:
    axes = [hist.axis.Regular(BINS, 0, BINS, name=name) for name in NAMES]
    return binfleet.Spec(*axes, storage="Weight")


def draw(seed: int, rows: int) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The columns lie at the bins' centres. Every bit of a weight is random."""
    random = np.random.default_rng(seed)
    bins = random.integers(0, BINS, (RANK, rows), dtype=np.uint8)
    return bins + np.float32(0.5), random.uniform(0.5, 1.5, rows)


def chunks(rows: int, size: int) -> Iterator[tuple[int, int]]:
    """The seed and the rows of each."""
    return ((first, min(size, rows - first)) for first in range(0, rows, size))


def sum_onto_ends(columns: Any, weight: Any) -> NDArray[np.float64]:
    """Values and variances over the first and the last axis."""
    cells = columns[0].astype(np.intp) * BINS + columns[-1].astype(np.intp)
    sums = [np.bincount(cells, one, BINS**2) for one in (weight, weight**2)]
    return np.reshape(sums, (2, BINS, BINS))


def check_ends(projection: Any, expected: Any) -> None:
    np.testing.assert_allclose([projection.values(), projection.variances()], expected, rtol=1e-10)


def resident_bytes(pid: int | str = "self", field: str = "VmRSS") -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(f"{field}:"))


def report(what: str, value: float, unit: str, *, below: float = 0, above: float = 0) -> None:
    """Prints a row of a Markdown table, with its target if it has one."""
    missed = (below and value > below) or value < above
    target = f"at most {below:g}" if below else f"at least {above:g}" if above else ""
    print(f"| {what} | {value:.3g} {unit} | {target}{', missed' if missed else ''} |", flush=True)
