"""Broadcasting and flattening, for fill_flattened."""

import math
import sys
from typing import Any

import numpy as np

from binfleet import _gpu
from binfleet._columns import Column, column


def fields(data: Any) -> list[str]:
    """The fields of an awkward record array, or the columns of a data frame."""
    names = {"awkward": "fields", "pandas": "columns", "pyarrow": "column_names"}
    name = names.get(_gpu.library(data), "")
    return list(getattr(data, name, ()))


def flatten(given: dict[Any, Any], spreads: int) -> dict[Any, Any]:
    """Gives all arrays the same rows. "weight" keeps its last `spreads` dimensions."""
    arrays = {name: _nested(data) for name, data in given.items() if data is not None}
    scalars = {
        name: data for name, data in arrays.items() if isinstance(data, Column) and not data.shape
    }
    arrays = {name: data for name, data in arrays.items() if name not in scalars}
    if isinstance(weight := arrays.get("weight"), Column) and len(weight.shape) < spreads:
        raise ValueError(
            f"each() needs a weight of {spreads + 1} dimensions, not one of shape {weight.shape}"
        )
    if all(isinstance(data, Column) for data in arrays.values()):
        return given | scalars | _flatten_regular(arrays, spreads)
    return given | scalars | _flatten_jagged(arrays, spreads)


def _nested(data: Any) -> Any:
    """A Column if the data is rectangular, and otherwise an awkward array."""
    library = _gpu.library(data)
    if library == "awkward":
        return data if data.ndim > 1 else column(data)
    if library == "pyarrow" and hasattr(data, "type") and data.type.num_fields > 0:
        import awkward as ak

        return ak.from_arrow(data)
    objects = library in ("numpy", "pandas") and getattr(data, "dtype", None) == np.dtype(object)
    listed = isinstance(data, list | tuple) or (objects and data.ndim == 1)
    if listed and any(isinstance(row, list | tuple | np.ndarray) for row in data):
        import awkward as ak

        return ak.from_iter([list(row) if isinstance(row, tuple) else row for row in data])
    return column(data)


def _flatten_regular(columns: dict[Any, Column], spreads: int) -> dict[Any, Column]:
    shapes = {name: made.shape for name, made in columns.items()}
    if spreads and "weight" in shapes:
        # An event's weights go to all its entries, as they do for jagged arrays.
        whole = shapes.pop("weight")
        outer, inner = whole[:-spreads], whole[-spreads:]
        outer += (1,) * (max(map(len, shapes.values()), default=0) - len(outer))
        columns = columns | {"weight": columns["weight"].map(lambda a: a.reshape(outer + inner))}
        shapes["weight"] = outer
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise ValueError(f"the lengths of the columns cannot be broadcast: {shapes}") from None

    def flat(array: Any) -> Any:
        if tuple(array.shape) != shape + last:
            package = sys.modules[_gpu.library(array)] if _gpu.device_of(array) else np
            array = package.broadcast_to(array, shape + last)
        return array.reshape(math.prod(shape), *last)

    result = {}
    for name, made in columns.items():
        last = made.shape[len(shapes[name]) :]
        result[name] = made.map(flat)
    return result


def _flatten_jagged(arrays: dict[Any, Any], spreads: int) -> dict[Any, Column]:
    """Broadcasts the positions of the rows, which works for labels, masks and matrices alike."""
    import awkward as ak

    rows, positions = {}, {}
    for name, data in arrays.items():
        rows[name], positions[name] = _number_rows(data, 1 + spreads if name == "weight" else 1)
    try:
        broadcast = ak.broadcast_arrays(*positions.values(), right_broadcast=not spreads)
    except ValueError as error:
        raise ValueError(f"the lengths of the columns cannot be broadcast: {error}") from None
    result = {}
    for name, nested in zip(positions, broadcast, strict=True):
        index = ak.to_numpy(ak.flatten(nested, axis=None))
        same = len(index) == rows[name].shape[0] and bool((index[1:] > index[:-1]).all())
        result[name] = rows[name] if same else rows[name].map(lambda array, i=index: array[i])  # type: ignore[misc]
    return result


def _number_rows(data: Any, ndim: int) -> tuple[Column, Any]:
    """The innermost `ndim` dimensions as a column, and its row numbers, nested as the data is."""
    import awkward as ak

    if isinstance(data, Column):
        outer = data.shape[: len(data.shape) - ndim + 1]
        inner = data.shape[len(outer) :]
        count = math.prod(outer)
        return data.map(lambda array: array.reshape(count, *inner)), np.arange(count).reshape(outer)
    if data.ndim <= ndim:
        return column(data), np.arange(len(data))
    rows, positions = _number_rows(ak.flatten(data, axis=1), ndim)
    counts = ak.to_numpy(ak.num(data, axis=1))
    nested = ak.unflatten(positions, np.ma.filled(counts, 0))
    if np.ma.is_masked(counts):
        return rows, ak.mask(nested, ~counts.mask)
    return rows, ak.to_regular(nested, axis=1) if _is_regular(data) else nested


def _is_regular(data: Any) -> bool:
    """Regular dimensions broadcast by NumPy's rules."""
    import awkward as ak

    return isinstance(data.type.content, ak.types.RegularType)
