"""Fills from dask arrays and dataframes."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.tokenize import tokenize

from binfleet import Histogram, Task
from binfleet._file_identity import task_name
from binfleet._fill import Each
from binfleet._ledger import DerivedName
from binfleet.dask._plan import Chunk, Source, Summary, run

# An argument of fill: its position or its name.
_Slot = int | str


def _pack(*parts: Any) -> tuple[Any, ...]:
    return parts


def _zip_arrays(arrays: Sequence[Any]) -> tuple[Any, Sequence[float]]:
    """One collection whose chunks are tuples of the arrays' chunks, and their numbers of rows."""
    rows = max((array.chunks[0] for array in arrays), key=len)  # The finest take least memory.
    known = not math.isnan(sum(rows))
    for array in arrays:
        if known and array.shape[0] != sum(rows):
            raise ValueError(f"the arrays differ in length: {sum(rows)} and {array.shape[0]} rows")
        if not known and not (math.isnan(array.shape[0]) and array.numblocks[0] == len(rows)):
            raise ValueError("if one array's length is unknown, all must be chunked like it")
    operands = []
    for position, array in enumerate(arrays):
        whole_rows = dict.fromkeys(range(1, array.ndim), -1)
        aligned = array.rechunk({0: rows, **whole_rows} if known else whole_rows)
        operands += [aligned, ("row", *(f"{position}.{axis}" for axis in whole_rows))]
    meta = np.empty(0, object)
    zipped = da.blockwise(_pack, ("row",), *operands, concatenate=True, meta=meta)
    return dask.optimize(zipped)[0], rows


def _zip_frames(frames: Sequence[Any]) -> tuple[Any, Sequence[float]]:
    """Like _zip_arrays. Optimized one by one, columns could each get partitions of their own."""
    import dask.dataframe as dd

    if len({frame.npartitions for frame in frames}) > 1:
        raise ValueError("the columns differ in their partitions; take them from one dataframe")
    zipped = dd.map_partitions(
        _pack, *frames, meta=(None, object), enforce_metadata=False, transform_divisions=False
    ).optimize()
    return zipped, [math.nan] * zipped.npartitions


def _zip(collections: Sequence[Any]) -> tuple[Any, Sequence[float]]:
    if not collections:
        raise TypeError("no argument is a dask array or column; call the histogram's own fill")
    if any(getattr(collection, "ndim", 0) == 0 for collection in collections):
        raise TypeError("a dask scalar or delayed value must be computed before the fill")
    if all(isinstance(collection, da.Array) for collection in collections):
        return _zip_arrays(collections)
    if all(hasattr(collection, "to_dask_array") for collection in collections):
        return _zip_frames(collections)
    raise TypeError("the collections must be all dask arrays, or all columns of a dask dataframe")


def _arguments(
    histogram: Histogram, args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[_Slot, Any]:
    if len(args) == 1 and dask.is_dask_collection(args[0]) and hasattr(args[0], "columns"):
        frame, args = args[0], ()
        names = [axis.name for axis in histogram.spec.axes if axis.name not in kwargs]
        if absent := [name for name in names if name not in frame.columns]:
            raise KeyError(f"the dataframe has no column for the axes {absent}")
        kwargs = {name: frame[name] for name in names} | kwargs
    # The order of keywords must not change the token, but that of the each() is the weights'.
    spreads = (name for name, value in kwargs.items() if isinstance(value, Each))
    ordered = [next(spreads) if isinstance(kwargs[name], Each) else name for name in sorted(kwargs)]
    return dict([*enumerate(args), *((name, kwargs[name]) for name in ordered)])


def _token(value: Any, seen: dict[str, str]) -> str:
    """Dask's token, but that of read_parquet covers a cache that differs in every process."""
    if hasattr(value, "to_dask_array"):
        value = value.expr
    if not isinstance(value, dask.Expr):
        return tokenize(value)
    if value._name not in seen:
        operands = [
            value.checksum if name == "_dataset_info_cache" else _token(operand, seen)
            for name, operand in zip_longest(value._parameters, value.operands)
        ]
        seen[value._name] = tokenize(type(value).__name__, operands)
    return seen[value._name]


def _fill_chunk(
    histogram: str, scalars: dict[_Slot, Any], slots: list[_Slot], task: Task, parts: Sequence[Any]
) -> None:
    given = scalars | dict(zip(slots, parts, strict=True))
    named = {slot: value for slot, value in given.items() if isinstance(slot, str)}
    task[histogram].fill(*(given[position] for position in range(len(given) - len(named))), **named)


def fill(
    histogram: Histogram,
    key: str,
    /,
    *args: Any,
    allow_changes: bool = False,
    retries: int = 0,
    progress: bool = True,
    **kwargs: Any,
) -> Summary:
    """Fills `histogram` from the chunks that have not counted yet.

    `key` names the data in the book's ledger. The other arguments are those of `histogram.fill`,
    as dask arrays, columns of a dask dataframe, scalars or `binfleet.each`. A dataframe given
    alone by position supplies the axes that no keyword names. One counted chunk, or after an
    edit all of them, is first computed again, and other contents raise ConflictError. With
    `allow_changes` and chunks of known sizes, none is. `retries` applies on a distributed cluster.
    """
    if not isinstance(histogram, Histogram):
        raise TypeError(f"fill takes a histogram of a book, not {type(histogram).__name__}")
    name = DerivedName(task_name(key, histogram.name))
    given = _arguments(histogram, args, kwargs)
    lazy = {slot: value for slot, value in given.items() if dask.is_dask_collection(value)}
    scalars = {slot: value for slot, value in given.items() if slot not in lazy}
    for slot, value in scalars.items():
        if np.ndim(value) > 0:
            raise TypeError(f"argument {slot!r} must be a scalar or a dask collection")
    zipped, rows = _zip(list(lazy.values()))

    by_rows = not math.isnan(sum(rows))
    fill_chunk = partial(_fill_chunk, histogram.name, scalars, list(lazy))
    bounds = pairwise(accumulate(map(int, rows), initial=0) if by_rows else range(len(rows) + 1))
    chunks = [
        Chunk(start, stop, fill_chunk, [block])
        for (start, stop), block in zip(bounds, zipped.__dask_keys__(), strict=True)
        if stop > start
    ]
    seen: dict[str, str] = {}
    name.former = str(name)
    name.variant = tokenize(
        [(slot, _token(value, seen)) for slot, value in given.items()], len(rows)
    )
    source = Source(name, repr(str(name)), chunks, by_rows, histogram.name)
    label = key if progress else None
    graph = zipped.__dask_graph__()
    return run(
        histogram.book, [source], graph, allow_changes=allow_changes, retries=retries, label=label
    )
