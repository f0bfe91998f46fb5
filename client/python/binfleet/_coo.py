"""The filled cells of a histogram, as coordinates and contents."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from binfleet import _axes, _cells, _core, _terms
from binfleet._core import CooBins
from binfleet._locators import PresentLabels, on_one_cut
from binfleet._spec import Spec

if TYPE_CHECKING:
    from binfleet._terms import Terms


class Coo(tuple[NDArray[np.int64], Any]):
    """The pair (indices, cells) that `to_coo` returns, with the axes of the same read."""

    _spec: Spec
    _flow: bool

    def __new__(cls, indices: NDArray[np.int64], cells: Any, spec: Spec, flow: bool, /) -> Self:
        coo = super().__new__(cls, (indices, cells))
        coo._spec, coo._flow = spec, flow
        return coo

    def __reduce__(self) -> tuple[object, ...]:
        return Coo, (*self, self._spec, self._flow)

    @property
    def indices(self) -> NDArray[np.int64]:
        """A row for each axis, and a column for each cell, in C order."""
        return self[0]

    @property
    def cells(self) -> Any:
        """As hist's view of the storage."""
        return self[1]

    @property
    def axes(self) -> Any:
        """hist's axes, by position or name."""
        return self._spec.axes

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the dense view which the indices refer to."""
        return tuple(a.extent - a.nanflow if self._flow else a.size for a in self._spec._axes)

    def __repr__(self) -> str:
        return f"<binfleet.Coo of {len(self.cells)} filled cells, in the shape {self.shape}>"


class Listed(NamedTuple):
    spec: _core.Spec
    bins: NDArray[np.int64]  # By axis and cell.
    words: _cells.Words  # By cell and word.


def count_cells(terms: Terms) -> int:
    """How many a dense read would have."""
    return math.prod(axis.extent for axis in PresentLabels().result_spec(terms).copy_axes())


def read_listed(terms: Terms, bins: CooBins) -> Listed:
    builder = _core.CooBuilder(_terms.result_order(terms), bins)
    on_one_cut(partial(_terms.reader(terms)._stream, sink=builder), terms)
    count, spec = builder.sort(), builder.spec()
    indices = np.empty((len(terms[0].kept), count), np.int64)
    words = np.empty((count, spec.cell_words), np.uint64)
    builder.write(indices, words)
    return Listed(spec, indices, words)


def read(terms: Terms, flow: bool) -> Coo:
    spec, indices, words = read_listed(terms, CooBins.folded if flow else CooBins.inner)
    return Coo(indices, _cells.to_view(spec, words), Spec._wrap(spec), flow)


def to_uhi(coo: Coo) -> dict[str, Any]:
    """UHI's sparse form, of cells with their flow bins. hist describes it piece by piece."""
    import hist

    spec = coo._spec._core
    flat = _cells.empty_hist(spec, [hist.axis.Integer(0, len(coo.cells) or 1, flow=False)])
    flat.view()[: len(coo.cells)] = coo.cells
    document: dict[str, Any] = flat._to_uhi_()
    storage = document["storage"]
    storage |= {key: array[: len(coo.cells)] for key, array in storage.items() if key != "type"}
    storage["index"] = coo.indices
    alone = (hist.Hist(_axes.to_hist(axis))._to_uhi_() for axis in coo._spec._axes)
    return document | {"axes": [one["axes"][0] for one in alone]}


def from_uhi(document: Mapping[str, Any], nanflow: set[str]) -> tuple[Spec, _cells.Filled, bool]:
    """The inverse of to_uhi. It also says whether weights went into the cells."""
    import hist

    storage = dict(document["storage"])
    index = np.asarray(storage.pop("index"))
    if index.size and index.dtype.kind not in "iu":
        raise ValueError(f"the index of a sparse histogram holds integers, not {index.dtype}")
    count = len(storage["values"])
    row = hist.Hist(hist.axis.Integer(0, count or 1, flow=False))._to_uhi_()["axes"]
    bare = {"type": storage["type"]}
    flat: Any = hist.Hist({**document, "axes": row, "storage": storage if count else bare})
    axes = [hist.Hist({**document, "axes": [a], "storage": bare}).axes[0] for a in document["axes"]]
    spec = Spec._of_hist(flat, axes)._with_options(nanflow, reproducible=False, max_weight=None)
    words = _cells.from_view(flat.view()[:count], spec._core)
    _, filled = _core.number_listed(spec._core, np.ascontiguousarray(index, np.int64), words)
    return spec, filled, not flat._variance_known
