"""Cells as a hist.Hist, and back. They are arrays of words, with one cell along the last axis."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from binfleet import _axes, _core, _metadata
from binfleet._core import Storage

if TYPE_CHECKING:
    import hist

Words: TypeAlias = NDArray[np.uint64]

# The labels of each block, and pieces: runs as rows of (first cell, count), and their cells.
Filled: TypeAlias = tuple[list[list[int | str]], list[tuple[Words, Words]]]

MEANS = (Storage.Mean, Storage.WeightedMean)

_PIECE = 1 << 16


def shaped(spec: _core.Spec, words: Words) -> Words:
    extents = [axis.extent for axis in spec.copy_axes()]
    return words.reshape(*extents, spec.cell_words)


def to_hist(spec: _core.Spec, words: Words) -> hist.Hist[Any]:
    """Folds NaN bins into overflow. It overwrites the words."""
    cells = shaped(spec, words)
    for position, axis in enumerate(spec.copy_axes()):
        before: tuple[Any, ...] = (slice(None),) * position
        if axis.nanflow:
            if axis.overflow:
                overflow = cells[*before, -2].copy()
                _core.add_cells(spec, overflow, cells[*before, -1].copy())
                cells[*before, -2] = overflow
            cells = cells[*before, :-1]
    _core.to_accumulators(spec, words)

    result = empty_hist(spec)
    view = np.asarray(result.view(flow=True))
    # The order of the axes is reversed in memory, so one pass for all fields saves cache misses.
    whole = f"V{view.itemsize}"
    view.view(whole)[...] = cells[..., : _field_count(spec)].view(whole)[..., 0]
    return _with_variance_known(result, spec)


def to_view(spec: _core.Spec, words: Words) -> Any:
    """A list of cells as hist's view of their storage. It overwrites the words."""
    like = empty_hist(spec, []).view()
    return numbers(spec, words).view(like.dtype)[:, 0].view(type(like))


def are_as_in_hist(spec: _core.Spec) -> bool:
    """Whether the cells are hist's own, word for word."""
    return not (
        spec.reproducible or spec.storage in MEANS or any(a.nanflow for a in spec.copy_axes())
    )


def read_directly(book: _core.Book, term: _core.Term) -> hist.Hist[Any] | None:
    """Reads straight into the result, if are_as_in_hist(). None if the read must be repeated."""
    made: list[tuple[hist.Hist[Any], _core.Spec]] = []

    def allocate(spec: _core.Spec) -> Words | None:
        made.clear()  # Of an attempt that broke off.
        size = math.prod(axis.extent for axis in spec.copy_axes()) * spec.cell_words * 8
        if not 0 < size <= _core.usable_memory_bytes() // 2:
            return None
        try:
            result = empty_hist(spec)
        except MemoryError:
            return None
        made.append((result, spec))
        return np.asarray(result.view(flow=True)).ravel(order="F").view(np.uint64)

    return _with_variance_known(*made[0]) if _core.read_into(book, term, allocate) else None


def empty_hist(spec: _core.Spec, axes: list[Any] | None = None) -> hist.Hist[Any]:
    """With other `axes` of hist, it takes only the storage and the metadata of the spec."""
    import hist

    axes = list(map(_axes.to_hist, spec.copy_axes())) if axes is None else axes
    result: Any = hist.Hist(*axes, storage=spec.storage.name)
    result.__dict__.update(_metadata.unflatten(spec.metadata))
    return result  # type: ignore[no-any-return]


def _with_variance_known(result: hist.Hist[Any], spec: _core.Spec) -> hist.Hist[Any]:
    if spec.storage in (Storage.Double, Storage.Int64):
        # A file from elsewhere may not say that there were weights, but its sums can show it.
        known = not _metadata.is_weighted(spec)
        result._variance_known = known and are_counts(result.view(flow=True))
    return result


def from_view(view: Any, spec: _core.Spec) -> Words:
    fields = _fields(view)
    cells = np.zeros((*fields[0].shape, spec.cell_words), np.uint64)
    for i, field in enumerate(fields):
        cells[..., i] = field.view(np.uint64)
    _core.from_accumulators(spec, cells)
    return cells


def convert(cells: Words, source: _core.Spec, target: _core.Spec) -> Words:
    """Rescales fixed-point sums to another max_weight, through doubles. Overwrites `cells`."""
    if source.max_weight == target.max_weight:
        return cells
    _core.to_accumulators(source, cells)
    converted = np.zeros((*cells.shape[:-1], target.cell_words), np.uint64)
    converted[..., : _field_count(source)] = cells[..., : _field_count(source)]
    _core.from_accumulators(target, converted)
    return converted


def is_empty(source: Any) -> bool:
    return not any(field.any() for field in _fields(source.view(flow=True)))


def numbers(spec: _core.Spec, words: Words) -> NDArray[Any]:
    """The fields of hist's accumulator, for each of a list of cells. It overwrites the words."""
    _core.to_accumulators(spec, words)
    cells = words.view(np.int64 if spec.storage is Storage.Int64 else np.float64)
    return np.ascontiguousarray(cells[:, : _field_count(spec)])


def _field_count(spec: _core.Spec) -> int:
    return {Storage.Weight: 2, Storage.Mean: 3, Storage.WeightedMean: 4}.get(spec.storage, 1)


def _fields(source: Any) -> list[NDArray[Any]]:
    view = np.asarray(source)
    return [view[name] for name in view.dtype.names] if view.dtype.names else [view]


def are_counts(values: NDArray[Any]) -> bool:
    flat = values.ravel(order="K")
    pieces = (flat[first : first + _PIECE] for first in range(0, flat.size, _PIECE))
    return all((piece == np.abs(np.trunc(piece))).all() for piece in pieces)
