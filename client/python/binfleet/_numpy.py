"""NumPy's histogram functions, for arrays on the host or on a GPU.

NumPy itself makes the edges, from a stand-in for the data that has their type and extremes. So the
edges, and the errors for bad bins and ranges, are those of the installed version.
"""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from binfleet import _gpu
from binfleet._hist import Hist


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """As numpy.histogram. A GPU array is binned on its GPU; the results are NumPy arrays."""
    a, bins, range = _array(a), _to_host(bins), _to_host(range)
    if weights is not None:
        weights = _flat(_checked_weights(weights, a.shape))
    a = _flat(a)
    if not isinstance(bins, str):
        stand_in = _stand_in(a, bins, range)
    elif isinstance(a, np.ndarray):
        stand_in = a
    else:
        raise TypeError(f"bins={bins!r} needs the data on the host; give a number or edges")
    no_weights = None if weights is None else np.broadcast_to(1, stand_in.shape)
    edges = np.histogram_bin_edges(stand_in, bins, range, no_weights)

    dtype = np.dtype(np.intp) if weights is None else _dtype(weights)
    if dtype.kind == "c":
        counts = _count([a], [edges], weights.real, "Double").astype(dtype)
        counts.imag = _count([a], [edges], weights.imag, "Double")
    else:
        storage = "Int64" if dtype.kind in "biu" and not _doubles_add(weights) else "Double"
        counts = _count([a], [edges], weights, storage).astype(dtype, copy=False)
    if density:
        return counts / np.diff(edges).astype(float) / counts.sum(), edges
    return counts, edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[NDArray[np.float64], list[NDArray[Any]]]:
    """As numpy.histogramdd. GPU arrays are binned on their GPU; the results are NumPy arrays."""
    columns, bins, range = _columns(sample), _to_host(bins), _to_host(range)
    if weights is not None:
        weights = _checked_weights(weights, columns[0].shape)
    stand_ins = [
        np.resize(_stand_in(column, _entry(bins, i), _entry(range, i)), min(len(column), 2))
        for i, column in enumerate(columns)
    ]
    edges = list(np.histogramdd(np.stack(stand_ins, axis=1), bins, range)[1])

    counts = _count(columns, edges, weights, "Double")
    if density:
        total = counts.sum()
        for widths in np.ix_(*(np.diff(one).astype(float) for one in edges)):
            counts /= widths
        counts /= total
    return counts, edges


def _array(data: Any) -> Any:
    """A NumPy array, or an array of CuPy or PyTorch on a GPU."""
    library = _gpu.library(data)
    if library == "torch":
        # The type decides the edges, and float16 is the one narrow float that NumPy has too.
        data = data.detach() if str(data.dtype) == "torch.float16" else _gpu.widen(data)
    if library == "awkward" or not _gpu.device_of(data):
        return np.asarray(data)
    if library not in ("cupy", "torch"):
        raise TypeError(f"a GPU array comes from CuPy or PyTorch, not {library}; use from_dlpack")
    return data


def _to_host(option: Any) -> Any:
    """Replaces the arrays of CuPy and PyTorch by NumPy's, also within lists."""
    if isinstance(option, list | tuple):
        return [item if isinstance(item, int | float) else _to_host(item) for item in option]
    if _gpu.library(option) == "torch":
        return option.numpy(force=True)[()]
    return option.get()[()] if _gpu.library(option) == "cupy" else option


def _current(array: Any) -> AbstractContextManager[Any]:
    """CuPy computes on the current GPU, wherever an array is."""
    return array.device if _gpu.library(array) == "cupy" else nullcontext()


def _flat(array: Any) -> Any:
    with _current(array):
        return array.reshape(-1)


def _dtype(column: Any) -> np.dtype[Any]:
    return np.dtype(str(column.dtype).removeprefix("torch."))


def _columns(sample: Any) -> list[Any]:
    if isinstance(sample, list | tuple) and any(map(_gpu.device_of, sample)):
        columns = [_array(column) for column in sample]
    else:
        array = _array(sample)
        if array.ndim == 2:  # A list holds columns, and an array holds rows.
            columns = list(array.T if hasattr(sample, "shape") else array)
        else:
            columns = [array if array.ndim else _flat(array)]
    shapes = [tuple(column.shape) for column in columns]
    if len(set(shapes)) != 1 or len(shapes[0]) != 1:
        raise ValueError(
            f"a sample has shape (rows, axes), or lists flat columns of one length, not {shapes}"
        )
    return columns


def _checked_weights(weights: Any, shape: Sequence[int]) -> Any:
    array = _array(weights)
    if tuple(array.shape) != tuple(shape):
        raise ValueError(f"the weights need shape {tuple(shape)}, not {tuple(array.shape)}")
    return array


def _entry(option: Any, axis: int) -> Any:
    """What `bins` or `range` says of one axis. NumPy refuses a list of the wrong length later."""
    try:
        return option[axis]
    except (TypeError, IndexError):
        return option


def _stand_in(column: Any, bins: Any, range: Any) -> NDArray[Any]:
    """A small array for which NumPy chooses the same edges as for the column."""
    if len(column) == 0 or range is not None or np.ndim(bins) != 0:
        return np.empty(0, _dtype(column))
    with _current(column):
        return np.array(_to_host([column.min(), column.max()]), _dtype(column))


def _doubles_add(weights: Any) -> bool:
    """Whether integer weights on a GPU are summed as doubles. Int64 would copy them to the host."""
    if not _gpu.device_of(weights) or len(weights) == 0:
        return False
    dtype = _dtype(weights)
    if dtype == np.int64:
        with _current(weights):
            largest = max(-int(weights.min()), int(weights.max()))
    else:
        largest = 2 ** (8 * dtype.itemsize)
    return bool(largest * len(weights) <= 2**53)


def _count(
    columns: Sequence[Any], edges: Sequence[NDArray[Any]], weights: Any, storage: str
) -> NDArray[Any]:
    shape = [max(len(one) - 1, 0) for one in edges]
    if 0 in shape or len(columns[0]) == 0:
        return np.zeros(shape)
    device = next(filter(None, map(_gpu.device_of, [*columns, weights])), "cpu")
    axes, coordinates = zip(*map(_axis, columns, edges), strict=True)
    filled = Hist(*axes, storage=storage, device=device).fill(*coordinates, weight=weights)
    return np.asarray(filled.to_hist().view())


def _axis(column: Any, edges: NDArray[Any]) -> tuple[Any, Any]:
    """An axis and its coordinates. Without an overflow bin, a Variable's last bin is closed."""
    import hist

    common = np.result_type(_dtype(column), edges.dtype)
    if _doubles_serve(edges, common):
        return hist.axis.Variable(edges.astype(float), underflow=False, overflow=False), column
    axis = hist.axis.Integer(1, len(edges), underflow=False, overflow=False)
    return axis, _bin_numbers(column, edges.astype(common))


def _doubles_serve(edges: NDArray[Any], common: np.dtype[Any]) -> bool:
    """Whether the edges rise strictly, and doubles compare as NumPy does in the common type."""
    if common.kind not in "biuf" or common.itemsize > 8:
        return False
    doubles = edges.astype(float)
    exact = common.kind == "f" or np.abs(doubles).max() < 2**53
    return bool(exact and (doubles[:-1] < doubles[1:]).all())


def _bin_numbers(column: Any, edges: Any) -> Any:
    """Each value's bin, counted from 1, worked out where the column is."""
    library = _gpu.library(column)
    xp = sys.modules[library]
    with _current(column):
        edges = xp.asarray(edges, device=column.device) if library == "torch" else xp.asarray(edges)
        column = _gpu.contiguous(xp.asarray(column, dtype=edges.dtype))
        numbers = xp.searchsorted(edges, column, side="right")
        return xp.where(column == edges[-1], len(edges) - 1, numbers)
