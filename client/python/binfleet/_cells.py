"""Cells as a hist.Hist, and back. They are arrays of words, with one cell along the last axis."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from binfleet import _axes, _core, _metadata
from binfleet._core import Storage

if TYPE_CHECKING:
    import hist

Words: TypeAlias = NDArray[np.uint64]

_PIECE = 1 << 16


def shaped(spec: _core.Spec, words: Words) -> Words:
    extents = [axis.extent for axis in spec.copy_axes()]
    return words.reshape(*extents, _core.cell_words(spec.storage))


def to_hist(spec: _core.Spec, words: Words, nan_bins: Collection[int]) -> hist.Hist[Any]:
    """Takes the NaN bin of the axes at `nan_bins`, and folds the others' into overflow.

    It overwrites the words.
    """
    import hist

    axes = spec.copy_axes()
    cells = shaped(spec, words)
    for position, axis in reversed(list(enumerate(axes))):
        before: tuple[Any, ...] = (slice(None),) * position
        if position in nan_bins:
            cells = cells[*before, -1]
            del axes[position]
        elif axis.nanflow:
            if axis.overflow:
                overflow = cells[*before, -2].copy()
                _core.add_cells(spec.storage, overflow, cells[*before, -1].copy())
                cells[*before, -2] = overflow
            cells = cells[*before, :-1]
    _core.to_accumulators(spec.storage, words)

    result: Any = hist.Hist(*map(_axes.to_hist, axes), storage=spec.storage.name)
    result.__dict__.update(_metadata.unflatten(spec.metadata))
    for i, field in enumerate(_fields(result)):
        field[...] = cells[..., i].view(field.dtype)
    if spec.storage in (Storage.Double, Storage.Int64):
        # The sums alone cannot show whether there were weights, unless they are not counts.
        result._variance_known = _are_counts(result.view(flow=True))
    return result  # type: ignore[no-any-return]


def from_hist(source: Any, storage: Storage) -> Words:
    fields = _fields(source)
    cells = np.zeros((*fields[0].shape, _core.cell_words(storage)), np.uint64)
    for i, field in enumerate(fields):
        cells[..., i] = field.view(np.uint64)
    _core.from_accumulators(storage, cells)
    return cells


def is_empty(source: Any) -> bool:
    return not any(field.any() for field in _fields(source))


def _fields(source: Any) -> list[NDArray[Any]]:
    view = np.asarray(source.view(flow=True))
    return [view[name] for name in view.dtype.names] if view.dtype.names else [view]


def _are_counts(values: NDArray[Any]) -> bool:
    flat = values.ravel(order="K")
    pieces = (flat[first : first + _PIECE] for first in range(0, flat.size, _PIECE))
    return all((piece == np.abs(np.trunc(piece))).all() for piece in pieces)
