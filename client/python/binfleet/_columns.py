"""Whatever users give as a column, in one form."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from binfleet import _core, _gpu

_PIECE = 1 << 16


class Column(NamedTuple):
    values: Any  # A Python number, a NumPy array or a GPU array.
    strings: list[str] | None = None  # If given, the values are positions in it.
    missing: NDArray[np.bool_] | None = None  # Of the shape of the values.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(getattr(self.values, "shape", ()))

    def map(self, change: Callable[[Any], Any]) -> "Column":
        """Rearranges the rows."""
        missing = None if self.missing is None else change(self.missing)
        return Column(change(self.values), self.strings, missing)


def column(data: Any) -> Column:
    if type(data) is np.ndarray:
        return _from_numpy(data)
    if isinstance(data, Column):
        return data
    if isinstance(data, str):
        return Column(0, [str(data)])
    if isinstance(data, float):
        return Column(float(data))
    if isinstance(data, int):
        return Column(int(data) if -(2**63) <= data < 2**64 else float(data))
    if data is None:
        raise TypeError("a column is None")
    if isinstance(data, np.ma.MaskedArray):
        return _masked(_from_numpy(np.asarray(data.data)), np.ma.getmask(data))
    if isinstance(data, list | tuple):
        return _from_list(data)
    library = _gpu.library(data)
    if library == "pandas":
        return _from_pandas(data)
    if library == "awkward":
        return _from_awkward(data)
    if library == "pyarrow" or hasattr(type(data), "__arrow_c_stream__"):
        return _from_arrow(data)
    if library == "torch":
        data = _gpu.widen(data)
    if _gpu.device_of(data):
        return Column(data) if data.ndim else column(data.item())
    return _from_numpy(np.asarray(data))


def plain_array(data: Any) -> Any:
    """The NumPy array that an awkward array merely wraps, or where a CuPy array lies."""
    library = _gpu.library(data)
    if library == "cupy":
        return _gpu.describe_cupy(data)
    if library != "awkward" or not isinstance(data, sys.modules["awkward"].Array):
        return None
    layout, contents = data.layout, sys.modules["awkward"].contents
    if type(layout) is contents.NumpyArray:
        return _buffer(layout, layout.data)
    if type(layout) is not contents.IndexedArray or type(layout.content) is not contents.NumpyArray:
        return None
    # A cut on a record array leaves its fields in this form.
    index, values = _buffer(layout, layout.index.data), _buffer(layout.content, layout.content.data)
    if index is None or values is None or not index.size:
        return None
    fits = index[index.argmin()] >= 0 and index[index.argmax()] < len(values)
    return values[index] if fits else None


def _buffer(layout: Any, data: Any) -> NDArray[Any] | None:
    """A buffer of a layout with no special meaning, if it is in host memory already."""
    if type(data) is not np.ndarray and getattr(data, "is_materialized", False):
        data = data.materialize()
    return data if type(data) is np.ndarray and layout.parameter("__array__") is None else None


def _masked(made: Column, missing: Any) -> Column:
    if not missing.any():
        return made
    return made._replace(missing=missing if made.missing is None else missing | made.missing)


def _from_list(items: list[Any] | tuple[Any, ...]) -> Column:
    try:
        array = np.asarray(items)
    except ValueError:
        raise ValueError("the rows of a list differ in length; use fill_flattened") from None
    # NumPy would turn numbers among strings into strings.
    return _from_numpy(np.array(items, object) if array.dtype.kind in "SU" else array)


def _from_numpy(array: NDArray[Any]) -> Column:
    kind = array.dtype.kind
    if kind in "biuf":
        return Column(array) if array.ndim else column(float(array) if kind == "f" else int(array))
    if kind not in "OSTU":
        raise TypeError(f"a column holds real numbers or strings, not {array.dtype}")
    codes = np.empty(array.size, np.uint32)
    items = _number_items(array.ravel(), codes)
    made = _decode(Column(codes), _from_items(items))
    if array.ndim:
        return made.map(lambda rows: rows.reshape(array.shape))
    return Column(made.values.item(), made.strings, made.missing)


def _number_items(flat: NDArray[Any], codes: NDArray[np.uint32]) -> list[Any]:
    """Returns the distinct items, and writes each item's position among them to `codes`."""
    if flat.dtype.kind in "SU":
        rows = flat.view(np.uint8).reshape(flat.size, flat.itemsize)
        return list(flat[_core.number_rows(rows, codes)].tolist())
    numbers: defaultdict[Any, int] = defaultdict(itertools.count().__next__)
    for first in range(0, flat.size, _PIECE):  # Python's objects take much more room than codes.
        items = flat[first : first + _PIECE].tolist()
        try:
            codes[first : first + _PIECE] = list(map(numbers.__getitem__, items))
        except TypeError:
            raise TypeError("a column holds lists or the like; use fill_flattened") from None
    return list(numbers)


def _from_items(items: list[Any]) -> Column:
    """Python objects: all strings or all numbers, or missing."""
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    missing = [item is None or item is absent for item in items]
    if any(isinstance(item, str | bytes) for item in items):
        strings = []
        for i, item in enumerate(items):
            missing[i] = missing[i] or bool(item != item)  # pandas marks a missing string by NaN.
            if not missing[i] and not isinstance(item, str | bytes):
                raise TypeError(f"a column holds both strings and {item!r:.80}")
            strings.append(item.decode() if isinstance(item, bytes) else str(item))
        return _masked(Column(np.arange(len(items), dtype=np.uint32), strings), np.array(missing))
    values = np.array([0 if gone else item for item, gone in zip(items, missing, strict=True)])
    if values.dtype.kind not in "biuf":
        try:
            values = np.array([float(value) for value in values.tolist()])
        except TypeError as error:
            raise TypeError(f"a column holds real numbers or strings: {error}") from None
    return _masked(Column(values), np.array(missing, bool))


def _decode(codes: Column, dictionary: Column) -> Column:
    """Looks codes up. Strings stay as they are, so that no row gets a string of its own."""
    if dictionary.shape == (0,):
        return codes
    order = dictionary.values
    if dictionary.strings is not None and np.array_equal(order, np.arange(len(order))):
        made = codes._replace(strings=dictionary.strings)
    else:
        made = Column(order[codes.values], dictionary.strings, codes.missing)
    return made if dictionary.missing is None else _masked(made, dictionary.missing[codes.values])


def _from_pandas(data: Any) -> Column:
    pd = sys.modules["pandas"]
    if data is pd.NA:
        return column(np.ma.masked)
    if not hasattr(data, "dtype") or isinstance(data.dtype, np.dtype):  # A data frame has none.
        return _from_numpy(np.asarray(data))
    array = getattr(data, "array", data)
    if isinstance(array, pd.Categorical):
        codes = _masked(Column(array.codes), array.codes < 0)
        return _decode(codes, column(array.categories))
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__())
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return _masked(Column(array.to_numpy(array.dtype.numpy_dtype, na_value=0)), array.isna())
    return _from_numpy(np.asarray(array))


def _from_arrow(data: Any) -> Column:
    import pyarrow as pa

    if isinstance(data, pa.Scalar):
        return column(data.as_py() if data.is_valid else np.ma.masked)
    if not isinstance(data, pa.Array):
        chunks = data if isinstance(data, pa.ChunkedArray) else pa.chunked_array(data)
        data = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    kind = data.type
    if pa.types.is_dictionary(kind):
        return _decode(_from_arrow(data.indices), _from_items(data.dictionary.to_pylist()))
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()):
        return _from_arrow(data.dictionary_encode())
    if pa.types.is_nested(kind):
        return _from_arrow_matrix(data)
    if data.null_count == 0:
        return _from_numpy(data.to_numpy(zero_copy_only=False))
    missing = data.is_null().to_numpy(zero_copy_only=False)
    if pa.types.is_null(kind):
        return Column(np.zeros(len(data), np.uint8), None, missing)
    present = _from_numpy(data.drop_null().to_numpy(zero_copy_only=False)).values
    values = np.zeros(len(data), present.dtype)
    values[~missing] = present
    return Column(values, None, missing)


def _from_arrow_matrix(lists: Any) -> Column:
    if lists.null_count > 0 or not hasattr(lists, "value_lengths"):
        raise TypeError(f"a column of {lists.type} is no matrix; use fill_flattened")
    widths = lists.value_lengths().unique().to_pylist()
    if len(widths) > 1:
        raise ValueError("the rows of a column differ in length; use fill_flattened")
    flat = _from_arrow(lists.flatten())
    return flat.map(lambda rows: rows.reshape(len(lists), *widths, *rows.shape[1:]))


def _from_awkward(data: Any) -> Column:
    ak = sys.modules["awkward"]
    if ak.backend(data) == "cuda":
        return column(ak.to_cupy(data))
    layout = ak.to_layout(data)
    if layout.parameter("__array__") == "categorical":
        index = np.asarray(layout.index)
        return _decode(_masked(Column(index), index < 0), _from_items(ak.to_list(layout.content)))
    try:
        array = ak.to_numpy(data)
    except ValueError as error:
        raise ValueError("the rows of a column differ in length; use fill_flattened") from error
    return column(array)
