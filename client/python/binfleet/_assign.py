"""UHI's assignment: the box of bins that an index names, and the cells that a value gives it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from binfleet import _axes, _cells, _core
from binfleet._core import Action, LocatorKind
from binfleet._indices import Locator, Step
from binfleet._read import Readable
from binfleet._spec import Spec, is_hist


def box_and_cells(
    spec: Spec, steps: Sequence[Step], value: Any
) -> tuple[list[tuple[int, int]], _cells.Words]:
    """The box has the bins [begin, end) of each axis, where underflow is bin 0."""
    if any(step.action not in (Action.slice, Action.pick) or step.rebin != 1 for step in steps):
        raise IndexError("assignment takes bins and plain slices, with no sum, rebin or list")
    if isinstance(value, Readable):
        value = value.to_hist()
    cells = _cells.from_view(_to_view(spec, value), spec._core)
    shape = cells.shape[:-1]
    slices = sum(step.action is Action.slice for step in steps)
    if shape and len(shape) != slices:
        raise ValueError(
            f"the value has {len(shape)} dimensions, but the index has {slices} slices"
        )

    lengths = iter(shape or [1] * slices)
    given_axes = iter(value.axes if is_hist(value) else [None] * slices)
    box, spread = [], []
    for axis, step in zip(spec._axes, steps, strict=True):
        if step.action is Action.pick:
            length, (begin, end) = 1, _one_bin(axis, step.bins[0])
        else:
            length = next(lengths)
            begin, end = _slice(axis, step, length, next(given_axes, None))
        box.append((begin + axis.underflow, end + axis.underflow))
        spread.append(length)
    full = [end - begin for begin, end in box]
    cells = np.broadcast_to(cells.reshape(*spread, cells.shape[-1]), (*full, cells.shape[-1]))

    # Overflow is read with the NaN bin folded in, so setting it empties that bin.
    nans = [
        int(axis.nanflow and axis.overflow and begin < end == axis.extent - 1)
        for axis, (begin, end) in zip(spec._axes, box, strict=True)
    ]
    box = [(begin, end + nan) for (begin, end), nan in zip(box, nans, strict=True)]
    return box, np.pad(cells, [(0, nan) for nan in [*nans, 0]])


def _to_view(spec: Spec, value: Any) -> Any:
    """boost-histogram turns accumulators, and rows of their arguments, into its own cells."""
    import boost_histogram as bh

    array = np.asarray(value.view(flow=True) if is_hist(value) else value)
    dtype = bh.Histogram(storage=spec.storage_type()).view().dtype
    if not dtype.names:
        return array.astype(dtype)
    shape = array.shape if array.dtype.names else array.shape[:-1]
    axis = bh.axis.Integer(0, math.prod(shape), underflow=False, overflow=False)
    view = bh.Histogram(axis, storage=spec.storage_type()).view().reshape(shape)
    view[...] = array
    return view


def _index(axis: _core.Axis, locator: Locator | None, default: int = 0) -> int:
    """Underflow is -1. The result may lie outside the axis."""
    if locator is None:
        return default
    if locator.kind is LocatorKind.at:
        return int(_axes.to_hist(axis).index(locator.value)) + locator.offset
    if locator.kind is LocatorKind.index:
        return locator.offset + (axis.size if locator.offset < 0 else 0)
    return locator.offset + (-1 if locator.kind is LocatorKind.underflow else axis.size)


def _limits(axis: _core.Axis, locator: Locator | None) -> tuple[int, int]:
    """The indices that a locator may name. A plain integer cannot name a flow bin."""
    if locator is not None and locator.kind is LocatorKind.index:
        return 0, axis.size
    return -axis.underflow, axis.size + axis.overflow


def _one_bin(axis: _core.Axis, locator: Locator | None) -> tuple[int, int]:
    index = _index(axis, locator)
    if index not in range(*_limits(axis, locator)):
        raise IndexError(f"the bin is outside the {axis.size} bins of {axis.name or axis.label!r}")
    return index, index + 1


def _slice(axis: _core.Axis, step: Step, length: int, given: Any) -> tuple[int, int]:
    """The indices to set. Open ends include the flow bins if the value is long enough for all."""

    def end_of(locator: Locator | None, default: int) -> int:
        low, high = _limits(axis, locator)
        return max(low, min(_index(axis, locator, default), high))

    begin = end_of(step.bins[0], -1)
    end = max(begin, end_of(step.bins[1], axis.size + 1))
    flow = begin < 0, end > axis.size
    if given is not None and flow != (given.traits.underflow, given.traits.overflow):
        raise ValueError("the histogram that is assigned must have the flow bins of the slice")
    inner = range(max(begin, 0), min(end, axis.size))
    if length in (1, len(inner)):
        return inner.start, inner.start + len(inner)
    if length != end - begin:
        raise ValueError(
            f"the value has {length} entries for {len(inner)} bins of {axis.name or axis.label!r}, "
            f"or {end - begin} with flow bins"
        )
    return begin, end
