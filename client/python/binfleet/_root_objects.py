"""Cells as ROOT's histograms and profiles."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from binfleet import _cells

Sums = NDArray[np.float64]

# Along the last axis of Sums. Only means have the last three: y is the sample.
_W, _W2, _WY, _WY2, _DELTAS = range(5)

_ALPHANUMERIC, CAN_EXTEND = 1, 2  # In TAxis::fBits2.


def is_category(axis: Any) -> bool:
    return not axis.traits.ordered


def sums(source: Any, split: Sequence[int]) -> Sums:
    """ROOT's sums for each cell of a hist.Hist, with the `split` axes first.

    The other axes get both flow bins, and edges that rise.
    """
    cells = np.stack(
        _mean_sums(source) if source.kind == "MEAN" else _count_sums(source), axis=-1, dtype=float
    )
    missing = [(1 - axis.traits.underflow, 1 - axis.traits.overflow) for axis in source.axes]
    for position in split:
        missing[position] = (0, 0)
    if np.any(missing):
        cells = np.pad(cells, [*missing, (0, 0)])
    falling = [i for i, axis in enumerate(source.axes) if axis.edges[0] > axis.edges[-1]]
    return np.moveaxis(np.flip(cells, tuple(falling)), split, range(len(split)))


def _count_sums(source: Any) -> list[Sums]:
    variances = source.variances(flow=True)
    if variances is None:
        raise ValueError(
            f"the errors are unknown, since {source.storage_type.__name__} storage keeps no "
            "variances through weights or arithmetic; fill a histogram with Weight storage"
        )
    if (variances < 0).any():
        raise ValueError(
            "a bin has a negative variance, and so no error; "
            "fill a histogram with Weight storage, and subtract with a - b"
        )
    return [source.values(flow=True), variances]


def _mean_sums(source: Any) -> list[Sums]:
    view = np.asarray(source.view(flow=True))
    if "count" in (view.dtype.names or ()):
        w = w2 = view["count"]
        deltas = view["_sum_of_deltas_squared"]
        if not source._variance_known or not _cells.are_counts(w):
            raise ValueError(
                "the errors are unknown, since Mean storage keeps no squares of weights; "
                "fill a histogram with WeightedMean storage"
            )
    else:
        w, w2 = view["sum_of_weights"], view["sum_of_weights_squared"]
        deltas = view["_sum_of_weighted_deltas_squared"]
    # Weights that cancel leave no mean, which ROOT shows as 0.
    mean, deltas = (np.where(w != 0, field, 0) for field in (view["value"], deltas))
    return [w, w2, w * mean, deltas + w * mean**2, deltas]


class Maker:
    """Makes objects with these one to three of hist's axes."""

    def __init__(self, axes: Sequence[Any]) -> None:
        import hist
        import uproot

        plain = [_plain_axis(axis) for axis in axes]
        with np.errstate(invalid="ignore"):  # Its statistics, unused here, trip on infinite edges.
            empty = uproot.to_writable(hist.Hist(*plain))
        self._axes = {
            name: empty.member(name) for name in ("fXaxis", "fYaxis", "fZaxis")[: len(plain)]
        }
        for axis, stored in zip(axes, self._axes.values(), strict=True):
            if is_category(axis) and axis.traits.growth:
                stored._members["fBits2"] = _ALPHANUMERIC | CAN_EXTEND
        self._centres = np.meshgrid(*map(_centres, plain), indexing="ij", sparse=True)

    def make(self, cells: Sums, title: str) -> Any:
        """A TH1D, TH2D or TH3D, or a profile."""
        from uproot.writing import identify

        def array(field: int) -> Sums:
            return cells[..., field].ravel(order="F")

        kind = len(self._axes) - 1
        members = {"fName": None, "fTitle": title, **self._axes, **self._statistics(cells)}
        if cells.shape[-1] == 2:
            to_histogram = (identify.to_TH1x, identify.to_TH2x, identify.to_TH3x)[kind]
            return to_histogram(data=array(_W), fSumw2=array(_W2), **members)
        _check_spread(cells)
        to_profile = (identify.to_TProfile, identify.to_TProfile2D, identify.to_TProfile3D)[kind]
        return to_profile(
            data=array(_WY),
            fSumw2=array(_WY2),
            fBinEntries=array(_W),
            fBinSumw2=array(_W2),
            **members,
        )

    def _statistics(self, cells: Sums) -> dict[str, float]:
        """As in ROOT, flow bins count as entries, and for nothing else."""
        total, squares = cells[..., _W].sum(), cells[..., _W2].sum()
        inner = cells[(slice(1, -1),) * len(self._axes)]
        w = inner[..., _W]
        terms = {"w": w, "w2": inner[..., _W2]}
        centres = dict(zip("xyz", self._centres, strict=False))
        for name, x in centres.items():
            terms |= {f"w{name}": w * x, f"w{name}2": w * x**2}
        for one, other in combinations(centres, 2):
            terms[f"w{one}{other}"] = w * centres[one] * centres[other]
        if cells.shape[-1] > 2:
            name = "yzt"[len(self._axes) - 1]
            terms |= {f"w{name}": inner[..., _WY], f"w{name}2": inner[..., _WY2]}
        # The effective number of entries, which is the true one unless weights differ.
        entries = total * (total / squares) if squares else abs(total)
        return {"fEntries": entries} | {f"fTsum{name}": one.sum() for name, one in terms.items()}


def _check_spread(cells: Sums) -> None:
    """ROOT finds the spread as a difference of two sums. Below the lower bound it is rounding."""
    squares, deltas = (np.abs(cells[..., field]).sum() for field in (_WY2, _DELTAS))
    if 1e-26 * squares < deltas < 1e-13 * squares:
        raise ValueError(
            "the samples are so far from zero, beside their spread, that a ROOT profile would have "
            "wrong errors; subtract an offset from them when filling"
        )


def _plain_axis(axis: Any) -> Any:
    import hist

    if is_category(axis):
        return hist.axis.StrCategory(list(map(str, axis)), label=axis.label, overflow=False)
    edges = np.sort(axis.edges)
    if isinstance(axis, hist.axis.Variable) or getattr(axis, "transform", None):
        return hist.axis.Variable(edges, label=axis.label)
    return hist.axis.Regular(axis.size, edges[0], edges[-1], label=axis.label)


def _centres(axis: Any) -> Sums:
    """A bin with an infinite edge counts at its other edge."""
    finite = axis.edges[np.isfinite(axis.edges)]
    edges = np.clip(axis.edges, finite[0], finite[-1]) if finite.size else np.zeros(axis.size + 1)
    return np.asarray((edges[:-1] + edges[1:]) / 2)
