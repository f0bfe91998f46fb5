"""The reads of reads_bench.py on plain arrays, with PyTorch on a GPU and NumPy elsewhere."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from cancelling import EXPECTED, OBSERVED, Cells

SLABS_AT_ONCE = 16  # Temporaries of the whole array's size would not fit.


class DensePeer:
    """It holds `model - huge`, since its sums could not cancel 1e16, and has no variances."""

    def __init__(self, cells: Cells, device: str) -> None:
        xp: Any
        if device == "cuda":
            import torch

            xp, self._special = torch, torch.special
        else:
            import scipy.special

            xp, self._special = np, scipy.special
        self.name: str = xp.__name__
        self._cells, self._xp = cells, xp
        self._model = xp.zeros(cells.bins, dtype=xp.float64, device=device)
        self._model[..., ::2] = xp.asarray(cells.small, device=device)[:, None, None]
        self._data = xp.zeros(cells.bins, dtype=xp.int32, device=device)
        for cell in cells.seen.tolist():
            self._model.reshape(-1)[cell] = EXPECTED
            self._data.reshape(-1)[cell] = OBSERVED

    def reads(self) -> Iterator[tuple[str, Callable[[], Any], list[Fraction]]]:
        """Each has a name, and its exact values."""
        for axis in range(self._model.ndim):
            exact = self._cells.projection(axis, with_huge=False)
            yield f"a projection onto axis {axis}", partial(self._project, axis), exact
        yield "the sum", lambda: float(self._model.sum()), [self._cells.total()]
        yield "the likelihood", self._likelihood, [self._cells.likelihood()]

    def _project(self, axis: int) -> Any:
        return self._model.sum(tuple(set(range(self._model.ndim)) - {axis})).tolist()

    def _likelihood(self) -> float:
        total = 0
        for first in range(0, len(self._model), SLABS_AT_ONCE):
            slabs = slice(first, first + SLABS_AT_ONCE)
            n, mu = self._xp.asarray(self._data[slabs], dtype=self._xp.float64), self._model[slabs]
            total = total + (mu - self._special.xlogy(n, mu) + self._special.gammaln(n + 1)).sum()
        return float(total)
