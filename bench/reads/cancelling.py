"""The cells of reads_bench.py, and their exact sums."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np

CELL_BYTES = 16
SLAB = 2000, 1000  # The bins of the last two axes.
RARE = 12_200_000  # One cell in so many is huge, and one has data.
HUGE = 1e16
EXPECTED, OBSERVED = 1_000_000_000.5, 1_000_020_000  # The three parts of their term cancel to 1e-9.


class Cells:
    """`model` has small values in its even cells, which makes every tile dense. A few odd cells
    have plus or minus HUGE, as in `huge`, and a few have EXPECTED, where `data` has OBSERVED."""

    def __init__(self, gigabytes: float) -> None:
        self.slab = SLAB[0] * SLAB[1]
        self.bins = max(round(gigabytes * 1e9 / CELL_BYTES / self.slab), 2), *SLAB
        self.small = np.linspace(0.1, 0.7, self.bins[0])  # By the first axis.
        count = self.bins[0] * self.slab
        pairs = max(count // RARE // 2, 1)
        rare = np.arange(2 * pairs) * (count // pairs // 4 * 2)
        self.huge, self.seen = rare + 1, rare + 3
        self.signs = np.resize([1, -1], len(rare))  # They lie far apart, on different workers.
        self._odd = dict(zip(self.huge, self.signs * HUGE, strict=True))
        self._odd |= dict.fromkeys(self.seen, EXPECTED)

    def value(self, cell: int) -> Fraction:
        return Fraction(self._odd.get(cell, 0.0) if cell % 2 else self.small[cell // self.slab])

    def projection(self, axis: int, *, with_huge: bool = True) -> list[Fraction]:
        small = [Fraction(value) * self.slab / 2 for value in self.small]
        total = sum(small, Fraction())
        along_y = [total / SLAB[0]] * SLAB[0]
        along_z = [2 * total / SLAB[1], Fraction()] * (SLAB[1] // 2)
        sums = [small, along_y, along_z][axis]
        for cell in map(int, self._odd if with_huge else self.seen):
            sums[np.unravel_index(cell, self.bins)[axis]] += self.value(cell)
        return sums

    def total(self) -> Fraction:
        """The huge cells cancel in it."""
        return sum(self.projection(0), Fraction())

    def likelihood(self) -> Fraction:
        """Of `data` against `model - huge`. A bin without data adds what is expected there."""
        terms = len(self.seen) * (_exact_term(OBSERVED, EXPECTED) - Fraction(EXPECTED))
        return self.total() + terms


def _exact_term(n: int, mu: float) -> Fraction:
    """mu - n log(mu) + log(n!) to 30 places, for n near a billion."""
    with localcontext(prec=50):
        tau = Decimal("6.2831853071795864769252867665590057683943387987502")
        count, mean = Decimal(n), Decimal(mu)
        log_factorial = count * count.ln() - count + (tau * count).ln() / 2
        log_factorial += 1 / (12 * count) - 1 / (360 * count**3)
        return Fraction(mean - count * mean.ln() + log_factorial)
