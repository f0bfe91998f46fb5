"""A histogram from a ROOT file, with the axes and the storage of the one that it is added to.

ROOT's axes have no names and few kinds, and always have both flow bins.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from binfleet import _cells
from binfleet._root_objects import is_category
from binfleet._spec import Spec


def as_booked(source: Any, booked: Spec) -> Any:
    """Axes are matched by position. Raises ValueError if an entry would change or be lost."""
    import hist

    wanted = booked.axes
    if len(wanted) != source.ndim:
        raise ValueError(f"it has {source.ndim} axes, and the book's has {len(wanted)}")
    cells = np.asarray(source.view(flow=True))
    axes = []
    for position, (given, target) in enumerate(zip(source.axes, wanted, strict=True)):
        try:
            axis, along = _cast_axis(given, target, np.moveaxis(cells, position, 0))
        except ValueError as error:
            name = target.name or target.label
            raise ValueError(f"its {given.name} does not fit axis {name!r}: {error}") from None
        axes.append(axis)
        cells = np.moveaxis(along, 0, position)
    result = hist.Hist(*axes, storage=booked.storage_type())
    if result.kind != source.kind:
        raise ValueError("only one of it and the book's histogram is a profile")
    _cast_cells(cells, result)
    return result


def _cast_axis(given: Any, target: Any, cells: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
    """Also returns `cells`, whose first axis this is, with the bins of the result."""
    import hist

    if is_category(given) != is_category(target):
        raise ValueError("only one of them has labels")
    empty = np.zeros_like(cells[:1])
    cells = np.concatenate(
        [empty] * (not given.traits.underflow) + [cells] + [empty] * (not given.traits.overflow)
    )
    axis = target
    if is_category(target):
        labels = map(int if isinstance(target, hist.axis.IntCategory) else str, given)
        flags = {"growth": True} if target.traits.growth else {"overflow": target.traits.overflow}
        axis = type(target)(list(labels), name=target.name, label=target.label, **flags)
    else:
        if target.traits.growth:
            axis = _grown_like(given, target)
        edges = np.sort(axis.edges)
        rounding = 1e-9 * np.diff(edges).min()
        if given.size != axis.size or not np.allclose(given.edges, edges, 1e-14, rounding):
            raise ValueError("the edges differ")
        if target.edges[0] > target.edges[-1]:
            cells = cells[::-1]
    for flow, end in ("underflow", cells[:1]), ("overflow", cells[-1:]):
        if not getattr(axis.traits, flow) and (end != empty).any():
            raise ValueError(f"it has entries in {flow}, and that axis has no such bin")
    return axis, cells[not axis.traits.underflow : len(cells) - (not axis.traits.overflow)]


def _grown_like(given: Any, target: Any) -> Any:
    """The kind and the direction of `target`, over the range of `given`."""
    ends = given.edges[[0, -1]][:: 1 if target.edges[0] < target.edges[-1] else -1]
    arguments = (given.size, *ends) if target.traits.continuous else map(round, ends)
    return type(target)(*arguments, growth=True, name=target.name, label=target.label)


def _cast_cells(cells: NDArray[Any], result: Any) -> None:
    """Takes those of Weight or WeightedMean storage."""
    view = np.asarray(result.view(flow=True))
    fields = [cells[name] for name in cells.dtype.names or ()]
    unweighted = np.array_equal(fields[0], fields[1]) and _cells.are_counts(fields[0])
    if view.dtype.names is None:
        with np.errstate(invalid="ignore"):
            view[...] = fields[0]
        if not np.array_equal(view, fields[0], equal_nan=True):
            raise ValueError("its contents are not integers, and the book's histogram is Int64")
    else:
        if len(view.dtype.names) < len(fields):
            del fields[1]  # Mean storage has no squares of weights.
        for name, field in zip(view.dtype.names, fields, strict=True):
            view[name] = field
    if len(view.dtype.names or ()) < len(cells.dtype.names or ()):
        result._variance_known = unweighted
