"""The arguments of a fill, on their way to the C++ library, which checks and bins them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from binfleet import _core, _flatten, _gpu
from binfleet._columns import Column, column, plain_array
from binfleet._spec import Spec

_T = TypeVar("_T")


@dataclass(frozen=True)
class Each:
    """What each() gives, to be passed to a fill."""

    _labels: Column | None


def each(labels: Any = None) -> Each:
    """Spreads a weight matrix of shape (rows, labels) along the axis that this is given for.

    Weight k of a row goes to the bin of label k. Without labels, it goes to bin k of a fixed axis.
    With several in one fill, the weights have a dimension for each, in the order of the call:
    `fill(pt=pt, pdf=each(), scale=each(), weight=w)` takes `w` of shape (rows, pdf, scale).
    """
    if labels is None:
        return Each(None)
    if isinstance(labels, set | frozenset):
        raise TypeError("each() takes the labels in the order of the weights, and a set has none")
    if isinstance(labels, Iterable) and not hasattr(labels, "shape") and not np.isscalar(labels):
        labels = list(labels)
    made = column(labels)
    if len(made.shape) != 1 or made.missing is not None or _gpu.device_of(made.values):
        raise ValueError("each() takes a flat list of labels on the host, with none missing")
    return Each(made)


class ConvertedRows:
    """The columns of one fill, without the rows that have a missing entry."""

    def __init__(
        self, spec: Spec, coordinates: Mapping[int | str, Any], weight: Any, sample: Any
    ) -> None:
        self._coordinates = coordinates
        self.columns = {
            axis: _named_column(axis, data)
            for axis, data in coordinates.items()
            if not isinstance(data, Each)
        }
        for name, data in (("weight", weight), ("sample", sample)):
            if data is not None:
                self.columns[name] = _named_column(name, data)
        self._check_shapes(spec)
        if any(made.missing is not None for made in self.columns.values()):
            self._skip_missing()
        self.device = _one_gpu(made.values for made in self.columns.values() if made.shape)

    def _check_shapes(self, spec: Spec) -> None:
        sizes = {
            axis: data._labels.shape[0] if data._labels else _count_bins(spec, axis)
            for axis, data in self._coordinates.items()
            if isinstance(data, Each)
        }
        for name, made in self.columns.items():
            if name in ("weight", "sample") and made.strings is not None:
                raise TypeError(f"{name} takes numbers, not strings")
            if name == "weight" and sizes:
                if made.shape[1:] != tuple(sizes.values()) and made.shape[:1] != (0,):
                    shape = ", ".join(map(str, sizes.values()))
                    axes = ", then ".join(map(_describe, sizes))
                    raise ValueError(
                        f"each() needs a weight of shape (rows, {shape}) for {axes}, "
                        f"not {made.shape}"
                    )
            elif len(made.shape) > 1:
                hint = "binfleet.each or fill_flattened" if name == "weight" else "fill_flattened"
                raise ValueError(f"{_describe(name)} has shape {made.shape}; use {hint}")

    def _skip_missing(self) -> None:
        lengths = {made.shape[0] for made in self.columns.values() if made.shape}
        if len(lengths) > 1:
            return  # The library refuses that, with the lengths as the user gave them.
        keep = np.ones(lengths.pop() if lengths else 1, bool)
        for name, made in self.columns.items():
            if made.missing is not None and made.missing.ndim > 1:
                # A weight that is missing from a matrix takes only its own entry with it.
                self.columns[name] = Column(np.where(made.missing, 0, made.values))
                keep &= ~made.missing.all(axis=tuple(range(1, made.missing.ndim)))
            elif made.missing is not None:
                keep &= ~made.missing
        rows = np.flatnonzero(keep)
        for name, made in self.columns.items():
            if made.shape:
                self.columns[name] = Column(made.values[rows], made.strings)
            elif made.missing is not None:
                self.columns[name] = Column(np.empty(0))

    def send(self, add: Callable[[_core.Fill, _T], None], detail: _T) -> None:
        """Calls `add` with views of the columns, and `detail`. A closure would take longer."""
        stream = _gpu.backend(self.device).stream if self.device else 0
        on_gpu = []

        def view(made: Column | None) -> object:
            if made is None or not made.shape:
                return made and made.values
            if isinstance(made.values, np.ndarray):
                return _native(made.values)
            on_gpu.append(_gpu.contiguous(made.values))
            return _gpu.export(on_gpu[-1], stream)

        coordinates = []
        for axis, data in self._coordinates.items():
            spreads = isinstance(data, Each)
            made = data._labels if spreads else self.columns[axis]
            name = axis if isinstance(axis, str) else ""
            coordinates.append((name, view(made), made.strings if made else None, spreads))
        weight, sample = self.columns.get("weight"), self.columns.get("sample")
        add(_core.Fill(coordinates, view(weight), view(sample)), detail)
        _gpu.hand_back(on_gpu, stream)


class PlainRows:
    """A fill whose arguments the library takes as they are, so that a small one costs little."""

    __slots__ = ("_fill", "_given", "_ordinal", "device")

    def __init__(self, fill: _core.Fill, ordinal: int | None, given: _Given) -> None:
        self._fill, self._ordinal, self._given = fill, ordinal, given
        self.device = None if ordinal is None else f"cuda:{ordinal}"

    @property
    def columns(self) -> dict[int | str, Column]:
        return _convert(*self._given).columns

    def send(self, add: Callable[[_core.Fill, _T], None], detail: _T) -> None:
        if self._ordinal is None or _gpu.is_cupy_stream_default(self._ordinal):
            add(self._fill, detail)
        else:
            _convert(*self._given).send(add, detail)


Rows: TypeAlias = ConvertedRows | PlainRows
_Given: TypeAlias = tuple[Spec, tuple[Any, ...], dict[str, Any], Any, Any]


def _convert(
    spec: Spec, args: tuple[Any, ...], kwargs: dict[str, Any], weight: Any, sample: Any
) -> ConvertedRows:
    coordinates: dict[Any, Any] = dict(enumerate(args))
    return ConvertedRows(spec, coordinates | kwargs, weight, sample)


def _one_gpu(arrays: Iterable[Any]) -> str | None:
    devices = set(map(_gpu.device_of, arrays))
    devices.discard(None)
    if len(devices) > 1:
        raise ValueError("the columns of one fill must not be on different GPUs")
    return devices.pop() if devices else None


def _count_bins(spec: Spec, axis: int | str) -> int:
    described = spec._axes[spec._position(axis)]
    if described.growth:
        raise ValueError(f"{_describe(axis)} grows, so each() needs labels")
    return described.size


def _describe(name: int | str) -> str:
    return str(name) if name in ("weight", "sample") else f"axis {name!r}"


def _named_column(name: int | str, data: Any) -> Column:
    try:
        made = column(data)
        "".join(made.strings or ()).encode()
    except UnicodeError as error:
        raise ValueError(f"{_describe(name)}: a label is not UTF-8: {error}") from None
    except TypeError as error:
        raise TypeError(f"{_describe(name)}: {error}") from error
    except ValueError as error:
        raise ValueError(f"{_describe(name)}: {error}") from error
    return made


def _native(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The array itself, unless its strides, alignment, byte order or type call for a copy."""
    dtype = array.dtype
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        dtype = np.dtype(np.float32 if dtype.itemsize < 4 else np.float64)
    elif dtype.isnative and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, dtype.newbyteorder("="), order="C")


class Fillable(ABC):
    __slots__ = ()

    @abstractmethod
    def _fill_spec(self) -> Spec: ...

    @abstractmethod
    def _add(self, rows: Rows, threads: int | None) -> None: ...

    def fill(
        self,
        /,
        *args: Any,
        weight: Any = None,
        sample: Any = None,
        threads: int | None = None,
        **kwargs: Any,
    ) -> Self:
        """Fills as hist does: a column or a scalar for each axis, by position or by name.

        Rows with a masked or missing entry are skipped. A Hist on the CPU uses up to `threads`
        threads, where 0 means all cores; elsewhere that has no effect.
        """
        given = self._fill_spec(), args, kwargs, weight, sample
        fill, ordinal, spread = _core.view_plain(args, kwargs, weight, sample, plain_array, Each)
        if fill is None or (spread and _count_bins(given[0], spread[0]) != spread[1]):
            self._add(_convert(*given), threads)
        else:
            self._add(PlainRows(fill, ordinal, given), threads)
        return self

    def fill_flattened(
        self,
        /,
        *args: Any,
        weight: Any = None,
        sample: Any = None,
        threads: int | None = None,
        **kwargs: Any,
    ) -> Self:
        """Broadcasts jagged or many-dimensional arrays against each other, and fills every entry.

        A lone awkward record array or data frame gives its fields to the axes of the same names,
        apart from those that are given by keyword.
        """
        spec = self._fill_spec()
        coordinates: dict[Any, Any] = dict(enumerate(args))
        if len(args) == 1 and (fields := _flatten.fields(args[0])):
            names = [axis.name for axis in spec._axes if axis.name not in kwargs]
            coordinates = {name: args[0][name] for name in names if name in fields}
        coordinates |= kwargs
        given = {axis: data for axis, data in coordinates.items() if not isinstance(data, Each)}
        flat = _flatten.flatten(
            given | {"weight": weight, "sample": sample}, spreads=len(coordinates) - len(given)
        )
        weight, sample = flat.pop("weight"), flat.pop("sample")
        self._add(ConvertedRows(spec, coordinates | flat, weight, sample), threads)
        return self
