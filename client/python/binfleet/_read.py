"""Reads, which are the same for a histogram in the fleet and in this process."""

from __future__ import annotations

import textwrap
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from numbers import Real
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from binfleet import _axes, _axis_maps, _cells, _coo, _core, _indices, _operations, _terms
from binfleet._core import Action, LocatorKind, OperationKind
from binfleet._errors import Error
from binfleet._indices import Locator, Step
from binfleet._locators import PresentLabels, on_one_cut, spec_to_match
from binfleet._plotting import Plottable
from binfleet._spec import Spec, is_hist
from binfleet._terms import Term, Terms

if TYPE_CHECKING:
    import hist
    from numpy.typing import NDArray

Result = TypeVar("Result")

# boost-histogram reads only UHI's dense form, so that is kept for whatever is likely to fit.
_MAX_DENSE_UHI_CELLS = 1 << 28


class Readable(Plottable, Generic[Result]):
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
        return on_one_cut(_terms.reader(terms)._read, terms)

    def __getitem__(self, index: Any) -> Any:
        """UHI indexing, as in hist. If no axis is left, it gives the number or the accumulator."""
        return self._result_or_number(_terms.take_steps(self._terms(), self._steps(index)))

    def _result_or_number(self, terms: Terms) -> Any:
        return self._result(terms) if terms[0].kept else _to_hist(terms)[()]

    def _position(self, axis: str | int) -> int:
        return _indices.position(self._names(), axis)

    def project(self, *axes: str | int, flow: bool = True) -> Result:
        """Keeps these axes, in this order, and sums the others, with their flow bins if `flow`."""
        positions = list(map(self._position, axes))
        if len(set(positions)) != len(positions):
            raise ValueError(f"an axis is given twice in {axes}")
        terms = self._terms()
        orders = [tuple(term.kept[i] for i in positions) for term in terms]
        for position, axis in reversed(list(enumerate(self._booked_axes()))):
            if not (flow or _axes.grows_labels(axis) or position in positions):
                terms = _terms.take_step(terms, position, _indices.SUM_INNER)
        return self._result(tuple(replace(t, kept=o) for t, o in zip(terms, orders, strict=True)))

    def group(self, axis: str | int, groups: Mapping[Any, Any]) -> Result:
        """Sums the labels of a category axis into groups, as in {"top": ["ttbar", "t*W"]}.

        Labels in no group are left out. A label that is listed must be there.
        """
        return self._result(_checked(_axis_maps.group(self._terms(), self._position(axis), groups)))

    def scale(self, axis: str | int, factors: Any) -> Result:
        """Multiplies each bin of the axis by a factor, and its variances by the square.

        `factors` is a dictionary, whose labels must be there and which leaves the others as they
        are; a list, with one for each inner bin; or a histogram of that axis, whose values count as
        exact and which must have every label.
        """
        terms, position = self._terms(), self._position(axis)
        if not isinstance(factors, Readable) and not is_hist(factors):
            step = _axis_maps.scale_step(factors, Action.scale)
            return self._result(_checked(_terms.take_step(terms, position, step)))
        if factors.ndim != 1:
            raise ValueError(f"a histogram of factors has one axis, not {factors.ndim}")
        if isinstance(factors, Readable):
            theirs, name = factors._terms(), self._names()[position]
            at_home = _terms.reader(theirs)._home == _terms.reader(terms)._home
            if (
                at_home
                and name
                and _is_like(theirs[0].booked_axes()[0], self._booked_axes()[position])
            ):
                return self._result(_operations.bin_by_bin(OperationKind.scale, terms, theirs))
            factors = factors.to_hist()
        step = _axis_maps.scale_step_of_hist(factors, spec_to_match(terms).copy_axes()[position])
        return self._result(_checked(_terms.take_step(terms, position, step)))

    def dot(self, axis: str | int, coefficients: Any) -> Any:
        """The weighted sum along an axis, which it removes. Variances take the squares.

        `coefficients` is a list, with one for each inner bin, or a dictionary of some labels.
        """
        position = self._position(axis)
        step = _axis_maps.scale_step(coefficients, Action.scale_only)
        scaled = _terms.take_step(self._terms(), position, step)
        return self._result_or_number(_checked(_terms.take_step(scaled, position, _indices.SUM)))

    def min(self, axis: str | int) -> Any:
        """The least value among the inner bins of an axis, which it removes, without variances."""
        return self._along(OperationKind.min, axis)

    def max(self, axis: str | int) -> Any:
        """The greatest value, as for min()."""
        return self._along(OperationKind.max, axis)

    def rss(self, axis: str | int) -> Any:
        """The root of the sum of the squares of the values, as for min()."""
        return self._along(OperationKind.rss, axis)

    def _along(self, kind: OperationKind, axis: str | int) -> Any:
        terms = _operations.along_axis(kind, self._terms(), self._position(axis))
        return self._result_or_number(terms)

    def nan_bin(self, axis: str | int) -> Result:
        """The other axes, for the rows that were NaN on this one. It needs `nanflow`."""
        position = self._position(axis)
        if not self._booked_axes()[position].nanflow:
            raise ValueError(f"axis {axis!r} has no NaN bin; name it in nanflow= when booking")
        step = Step(Action.pick, (Locator(LocatorKind.nan),))
        return self._result(tuple(term.then(position, step) for term in self._terms()))

    def to_hist(self) -> hist.Hist[Any]:
        """Copies the cells into a hist.Hist. Raises CapacityError if memory is too small."""
        return _to_hist(self._terms())

    def to_coo(self, flow: bool = False) -> _coo.Coo:
        """The filled cells as (indices, cells), in C order. It makes no dense array.

        `to_hist().view(flow)[tuple(indices)]` would give the same cells. The pair also has the
        `axes` and the `shape` of this read.
        """
        return _coo.read(self._terms(), bool(flow))

    def _to_uhi_(self) -> dict[str, Any]:
        if _coo.count_cells(self._terms()) > _MAX_DENSE_UHI_CELLS:
            return _coo.to_uhi(self.to_coo(flow=True))
        return self.to_hist()._to_uhi_()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the cells can only be read as a copy")
        return np.asarray(self.to_hist(), dtype)

    @property
    def axes(self) -> Any:
        """hist's axes, by position or name. Growing ones have their present bins."""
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
        axes = self._booked_axes()
        return self[tuple(sum if flow or _axes.grows_labels(axis) else inner for axis in axes)]

    def poisson_nll(self, expected: Readable[Any], *, flow: bool = False) -> float:
        """The sum over bins of -log Poisson(these values | the expected values)."""
        terms = self._terms()
        read = partial(_terms.reader(terms)._poisson_nll, flow=bool(flow))
        return on_one_cut(read, terms, self._operand(expected))

    def _operand(self, other: object) -> Terms:
        """Another histogram with the same axes."""
        terms = self._any_operand(other)
        _terms.check_same_axes(self._terms(), terms)
        return terms

    def _any_operand(self, other: object) -> Terms:
        if not isinstance(other, Readable):
            given = "hist's; convert one side" if is_hist(other) else type(other).__name__
            raise TypeError(f"expected a histogram of binfleet, not {given}")
        _terms.check_same_home(self._terms(), other._terms())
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

    def __mul__(self, other: float | Readable[Any]) -> Result:
        """By a number, or bin by bin. An operand that lacks an axis is broadcast along it.

        That correlates the bins, so the result then has no variances.
        """
        if isinstance(other, Real):
            return self._result(_times(self._terms(), float(other)))
        return self._bin_by_bin(OperationKind.product, other)

    __rmul__ = __mul__

    def __truediv__(self, other: float | Readable[Any]) -> Result:
        if isinstance(other, Real):
            return self * (1 / float(other))
        return self._bin_by_bin(OperationKind.quotient, other)

    def __rtruediv__(self, number: float) -> Result:
        if not isinstance(number, Real):
            return NotImplemented
        reciprocal = _operations.bin_by_bin(OperationKind.reciprocal, self._terms())
        return self._result(_times(reciprocal, float(number)))

    def _bin_by_bin(self, kind: OperationKind, other: object) -> Result:
        if not isinstance(other, Readable) and not is_hist(other):
            raise TypeError(
                f"a histogram is scaled by a number or a histogram, not by {type(other).__name__}; "
                "scale() takes a factor for each bin"
            )
        return self._result(_operations.bin_by_bin(kind, self._terms(), self._any_operand(other)))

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
        names = dict.fromkeys(getattr(source, "name", "") for source in _terms.stored(self._sum))
        return f"<binfleet.Selection of {', '.join(map(repr, names))}{describe_axes(self._sum)}>"


def describe_axes(terms: Terms) -> str:
    """For a repr, which must neither wait for a fleet that is away nor raise."""
    try:
        if not _terms.reader(terms)._is_reachable():
            return ""
        spec = Spec._wrap(PresentLabels().result_spec(terms))
    except (Error, LookupError, ValueError) as error:
        return f", which cannot be read: {error}"
    lines = [textwrap.shorten(repr(axis), 200, placeholder=" ...)") for axis in spec.axes]
    return "".join(f"\n  {line}" for line in [*lines, f"storage={spec.storage_type.__name__}()"])


def _to_hist(terms: Terms) -> hist.Hist[Any]:
    return on_one_cut(_terms.reader(terms)._read_hist, terms)


def _times(terms: Terms, factor: float) -> Terms:
    return tuple(replace(term, factor=term.factor * factor) for term in terms)


def _checked(terms: Terms) -> Terms:
    """Raises now what need not wait for the read."""
    _terms.booked_spec(terms)
    return terms


def _is_like(a: _core.Axis, b: _core.Axis) -> bool:
    """Whether the bins of two axes can be matched without listing labels."""
    traits = attrgetter("name", "growth", "underflow", "overflow")
    return traits(a) == traits(b) and (a.growth or a.labels == b.labels)
