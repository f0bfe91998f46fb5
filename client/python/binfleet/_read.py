"""Reads, which are the same for a histogram in the fleet and in this process."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from binfleet import _cells, _core, _indices, _terms
from binfleet._core import Action, LocatorKind
from binfleet._indices import Locator, Step
from binfleet._locators import PresentLabels, on_one_cut
from binfleet._spec import Spec, is_hist
from binfleet._terms import Term, Terms

if TYPE_CHECKING:
    import hist
    from numpy.typing import NDArray

Result = TypeVar("Result")


class Readable(ABC, Generic[Result]):
    __slots__ = ()

    # Python would iterate by indexing, and NumPy would take a product apart.
    __iter__ = None
    __array_ufunc__ = None

    @abstractmethod
    def _terms(self) -> Terms: ...

    @abstractmethod
    def _result(self, terms: Terms) -> Result: ...

    def _booked_axes(self) -> list[_core.Axis]:
        return self._terms()[0].booked_axes()

    def _names(self) -> list[str]:
        return [axis.name for axis in self._booked_axes()]

    def _steps(self, index: Any) -> list[Step]:
        axes = cache(lambda: self.axes)

        def call(position: int, function: Any) -> Locator:
            if self._booked_axes()[position].growth:
                return Locator(LocatorKind.underflow, (function, self, position))
            return _indices.flow_index(function(axes()[position]))

        return [
            _indices.to_step(item, partial(call, position))
            for position, item in enumerate(_indices.for_each_axis(index, self._names()))
        ]

    def _read_cells(self) -> tuple[_core.Spec, _cells.Words]:
        terms = self._terms()
        return on_one_cut(terms[0].source._read, terms)

    def __getitem__(self, index: Any) -> Any:
        """UHI indexing, as in hist. If no axis is left, it gives the number or the accumulator."""
        terms = _terms.take_steps(self._terms(), self._steps(index))
        return self._result(terms) if terms[0].kept else _to_hist(terms)[()]

    def project(self, *axes: str | int) -> Result:
        """Keeps these axes, in this order, and sums the others with their flow bins."""
        positions = [_indices.position(self._names(), axis) for axis in axes]
        if len(set(positions)) != len(positions):
            raise ValueError(f"an axis is given twice in {axes}")
        return self._result(
            tuple(replace(t, kept=tuple(t.kept[i] for i in positions)) for t in self._terms())
        )

    def nan_bin(self, axis: str | int) -> Result:
        """The other axes, for the rows that were NaN on this one. It needs `nanflow`."""
        position = _indices.position(self._names(), axis)
        if not self._booked_axes()[position].nanflow:
            raise ValueError(f"axis {axis!r} has no NaN bin; name it in nanflow= when booking")
        step = Step(Action.pick, (Locator(LocatorKind.nan),))
        return self._result(tuple(term.then(position, step) for term in self._terms()))

    def to_hist(self) -> hist.Hist[Any]:
        """Copies the cells into a hist.Hist. Raises CapacityError if memory is too small."""
        return _to_hist(self._terms())

    def _to_uhi_(self) -> dict[str, Any]:
        return self.to_hist()._to_uhi_()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the cells can only be read as a copy")
        return np.asarray(self.to_hist(), dtype)

    @property
    def axes(self) -> Any:
        """hist's axes, by position or name. Growing ones list their present labels."""
        return Spec._wrap(PresentLabels().result_spec(self._terms())).axes

    @property
    def ndim(self) -> int:
        return len(self._terms()[0].kept)

    @property
    def kind(self) -> Any:
        """UHI's "COUNT" or "MEAN"."""
        import boost_histogram as bh

        storage = self._terms()[0].source._fill_spec()._core.storage
        return bh.Kind.MEAN if storage in _cells.MEANS else bh.Kind.COUNT

    def values(self, flow: bool = False) -> NDArray[Any]:
        return self.to_hist().values(flow)

    def variances(self, flow: bool = False) -> NDArray[Any] | None:
        variances: NDArray[Any] | None = self.to_hist().variances(flow)
        return variances

    def counts(self, flow: bool = False) -> NDArray[Any]:
        return self.to_hist().counts(flow)

    def density(self) -> NDArray[Any]:
        """The values over the bins' volumes and the sum of the inner bins."""
        return self.to_hist().density()

    def sum(self, flow: bool = False) -> Any:
        """The number or the accumulator of all cells. It is summed where they are."""
        inner = slice(0, len, sum)
        return self[tuple(sum if flow or axis.growth else inner for axis in self._booked_axes())]

    def poisson_nll(self, expected: Readable[Any], *, flow: bool = False) -> float:
        """The sum over bins of -log Poisson(these values | the expected values)."""
        terms = self._terms()
        read = partial(terms[0].source._poisson_nll, flow=bool(flow))
        return on_one_cut(read, terms, self._operand(expected))

    def _operand(self, other: object) -> Terms:
        if not isinstance(other, Readable):
            given = "hist's; convert one side" if is_hist(other) else type(other).__name__
            raise TypeError(f"expected a histogram of binfleet, not {given}")
        _terms.check_together(self._terms(), other._terms())
        return other._terms()

    def without(self, part: Readable[Any]) -> Result:
        """The rest of this total, as if `part` had never been filled: its variances go too.

        Raises ValueError where that would leave a negative variance.
        """
        removed = (replace(t, remove=not t.remove) for t in self._operand(part))
        return self._result((*self._terms(), *removed))

    def subtract(self, other: Readable[Any], *, independent: bool = True) -> Result:
        """`self - other`, whose variances add. If they are not `independent`, without(other)."""
        if not independent:
            return self.without(other)
        negated = (replace(t, factor=-t.factor) for t in self._operand(other))
        return self._result((*self._terms(), *negated))

    def __add__(self, other: Readable[Any]) -> Result:
        return self._result(self._terms() + self._operand(other))

    def __radd__(self, other: int) -> Result:
        """For the 0 that sum() starts with."""
        if not isinstance(other, int) or other != 0:
            return NotImplemented
        return self._result(self._terms())

    def __sub__(self, other: Readable[Any]) -> Result:
        return self.subtract(other)

    def __mul__(self, factor: float) -> Result:
        scale = _number(factor)
        return self._result(tuple(replace(t, factor=t.factor * scale) for t in self._terms()))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Result:
        return self * (1 / _number(divisor))

    def __neg__(self) -> Result:
        return self * -1


class Selection(Readable["Selection"]):
    """A part of a histogram in the fleet, or a sum of parts. Each read works it out anew."""

    __slots__ = ("_sum",)

    def __init__(self, terms: Terms, /) -> None:
        self._sum = terms

    def _terms(self) -> Terms:
        return self._sum

    def _result(self, terms: Terms) -> Selection:
        return Selection(terms)

    def __getstate__(self) -> list[tuple[Any, ...]]:
        return [term.to_plain() for term in self._sum]

    def __setstate__(self, state: list[tuple[Any, ...]]) -> None:
        self._sum = tuple(map(Term.from_plain, state))

    def __repr__(self) -> str:
        sources = ", ".join(repr(term.source) for term in self._sum)
        return f"<binfleet.Selection with axes {self._names()} of {sources}>"


def _to_hist(terms: Terms) -> hist.Hist[Any]:
    return on_one_cut(terms[0].source._read_hist, terms)


def _number(factor: object) -> float:
    if not isinstance(factor, Real):
        raise TypeError(f"a histogram is scaled by a number, not by {type(factor).__name__}")
    return float(factor)
