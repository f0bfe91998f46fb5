"""The columns of ROOT trees, RNTuples and Parquet files, for `binfleet fill`."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from binfleet import _flatten, _root_reader
from binfleet._columns import Column

_CHUNK_ENTRIES = 100_000
_CHUNK_SIZE = "16 MB"
_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")

# Each is a number of entries, and an awkward array for each column that was asked for.
Chunks = Iterator[tuple[int, dict[int, Any]]]
FieldPath = tuple[str, ...]


class Table(NamedTuple):
    tree: str  # Empty for Parquet.
    entries: int
    names: list[str]
    read: Callable[[list[int]], Iterator[Sequence[Any]]]  # Takes rising positions in `names`.

    def chunks(self, columns: set[int]) -> Chunks:
        positions = sorted(columns)
        if not positions:
            for start in range(0, self.entries, _CHUNK_ENTRIES):
                yield min(_CHUNK_ENTRIES, self.entries - start), {}
            return
        done = 0
        for arrays in self.read(positions):
            for start in range(0, len(arrays[0]), _CHUNK_ENTRIES):
                pieces = [array[start : start + _CHUNK_ENTRIES] for array in arrays]
                yield len(pieces[0]), dict(zip(positions, pieces, strict=True))
            done += len(arrays[0])
        if done != self.entries:
            raise ValueError(f"it has {self.entries} entries, but its columns have {done}")


def open_table(file_format: str, path: str, tree: str) -> Table:
    return _open_root(path, tree) if file_format == "root" else _open_parquet(path)


def _open_root(path: str, wanted: str) -> Table:
    import uproot

    file = uproot.open(Path(path).open("rb"), array_cache=None)  # noqa: SIM115 - The table owns it.
    trees = {name: key for name, key in _root_reader.walk(file) if key.fClassName in _TREE_CLASSES}
    listed = ", ".join(map(repr, trees))
    if not trees:
        raise ValueError("it has no tree or RNTuple; `binfleet restore` reads histograms")
    if not wanted and len(trees) > 1:
        raise ValueError(f"it has the trees {listed}; choose one with --tree")
    name = wanted.strip("/") or next(iter(trees))
    if name not in trees:
        raise ValueError(f"it has no tree {wanted!r}; it has {listed}")
    tree = trees[name].get()
    if trees[name].fClassName == "ROOT::RNTuple":
        paths = list(_leaves(tree.to_akform()[0]))
        read = partial(_read_rntuple, tree, paths)
        return Table(name, tree.num_entries, [".".join(one) for one in paths], read)
    branches = [(key, one) for key, one in tree.iteritems(recursive=True) if not one.branches]
    uses = Counter(one.name for _, one in branches)
    names = [one.name if uses[one.name] == 1 else key for key, one in branches]
    read = partial(_read_tree, tree, [one for _, one in branches])
    return Table(name, tree.num_entries, names, read)


def _read_tree(tree: Any, branches: list[Any], positions: list[int]) -> Iterator[Sequence[Any]]:
    if tree.num_entries:
        chosen = {id(branches[i]) for i in positions}
        fitting = tree.num_entries_for(_CHUNK_SIZE, filter_branch=lambda one: id(one) in chosen)
        step = min(fitting, _CHUNK_ENTRIES)
        yield from zip(*(_read_branch(branches[i], step) for i in positions), strict=True)


def _read_branch(branch: Any, step: int) -> Iterator[Any]:
    """TTree.iterate finds branches by name, and so gives "mu/pt" the values of "e/pt"."""
    ends = branch.entry_offsets
    first = end = 0
    for start in range(0, branch.num_entries, step):
        stop = min(start + step, branch.num_entries)
        if stop > end:  # Up to the end of a basket, which may hold many steps.
            first, end = start, ends[bisect_left(ends, stop)]
            held = branch.array(entry_start=first, entry_stop=end)
        yield held[start - first : stop - first]


def _read_rntuple(
    ntuple: Any, paths: list[FieldPath], positions: list[int]
) -> Iterator[Sequence[Any]]:
    """Reads whole clusters, since a part of one costs as much as all of it."""
    chosen = {".".join(paths[i]) for i in positions}
    for cluster in ntuple.cluster_summaries:
        events = ntuple.arrays(
            filter_field=lambda field: field.path in chosen,
            entry_start=cluster.num_first_entry,
            entry_stop=cluster.num_first_entry + cluster.num_entries,
        )
        yield [events[paths[i]] for i in positions]


def _open_parquet(path: str) -> Table:
    import awkward as ak
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    schema = file.schema_arrow
    paths = [(field.name, *rest) for field in schema for rest in _arrow_leaves(field.type)]
    # pandas writes NaN as a missing value, and reads it back as NaN.
    described = (schema.pandas_metadata or {}).get("columns", ())
    with_nan = {one["field_name"] for one in described if one["numpy_type"].startswith("float")}

    def column(batch: Any, name: str, *inner: str) -> Any:
        array = _arrow_leaf(batch[name], inner)
        return ak.from_arrow(array.fill_null(np.nan) if name in with_nan else array)

    def read(positions: list[int]) -> Iterator[Sequence[Any]]:
        fields = list({paths[i][0] for i in positions})
        for batch in file.iter_batches(_CHUNK_ENTRIES, columns=fields, use_threads=False):
            yield [column(batch, *paths[i]) for i in positions]

    names = [".".join(filter(None, one)) for one in paths]  # awkward's outer field may be "".
    return Table("", file.metadata.num_rows, names, read)


def _is_arrow_list(kind: Any) -> bool:
    from pyarrow import types

    return any(
        is_a(kind) for is_a in (types.is_list, types.is_large_list, types.is_fixed_size_list)
    )


def _arrow_leaves(kind: Any) -> Iterator[FieldPath]:
    """Asks awkward nothing, since it refuses a whole file for one column that it cannot take."""
    from pyarrow import types

    kind = getattr(kind, "storage_type", kind)
    if _is_arrow_list(kind):
        yield from _arrow_leaves(kind.value_type)
    elif types.is_struct(kind):
        yield from ((field.name, *rest) for field in kind for rest in _arrow_leaves(field.type))
    else:
        yield ()


def _arrow_leaf(array: Any, path: FieldPath) -> Any:
    """One innermost field within its lists, in types that awkward takes."""
    import pyarrow as pa

    array = getattr(array, "storage", array)
    kind = array.type
    if _is_arrow_list(kind):
        lengths = array.value_lengths().fill_null(0).to_numpy()
        offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        return pa.LargeListArray.from_arrays(offsets, _arrow_leaf(array.flatten(), path))
    if pa.types.is_struct(kind):
        return _arrow_leaf(array.flatten()[kind.get_field_index(path[0])], path[1:])
    if pa.types.is_dictionary(kind):
        return _arrow_leaf(array.dictionary, ()).take(array.indices)
    if pa.types.is_string_view(kind):
        return array.cast(pa.large_string())
    if pa.types.is_decimal(kind):  # A direct cast may give 0.3 as its neighbour, in another bin.
        return array.cast(pa.large_string()).cast(pa.float64())
    return array


def _leaves(form: Any) -> Iterator[FieldPath]:
    """The paths of the innermost fields of an awkward form."""
    while form.is_list or form.is_option or form.is_indexed:
        form = form.content
    if not form.is_record:
        yield ()
        return
    for name, content in zip(form.fields, form.contents, strict=True):
        yield from ((name, *rest) for rest in _leaves(content))


def flat_columns(requests: Sequence[tuple[str, Any, str]]) -> list[Column]:
    """Takes each column's name, array and kind. Rows with a missing value are left out.

    The values are float64 for the kind "real", and int64 for "integer" and "text".
    """
    import awkward as ak

    given = {}
    for name, array, _ in requests:
        if array.fields:
            raise ValueError(f"column {name!r} holds records, of {array.fields}")
        # Arrays of a fixed size would broadcast from the right, and not entry by entry.
        given[name] = ak.from_regular(array, axis=None) if array.ndim > 1 else array
    try:
        flat = _flatten.flatten(given, 0)
    except (TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"the columns {list(given)} make no rows: {cause}") from None
    columns = [flat[name] for name, _, _ in requests]
    if masks := [one.missing for one in columns if one.missing is not None]:
        present = ~np.any(masks, axis=0)
        columns = [Column(one.values[present], one.strings) for one in columns]
    return [
        _as_kind(one, name, kind) for one, (name, _, kind) in zip(columns, requests, strict=True)
    ]


def _as_kind(column: Column, name: str, kind: str) -> Column:
    values = column.values
    if not values.size:
        return Column(values, [] if kind == "text" else None)
    if (kind == "text") != (column.strings is not None):
        found, wanted = ("numbers", "text") if kind == "text" else ("text", "numbers")
        raise ValueError(f"column {name!r} holds {found}, but the histogram takes {wanted}")
    if kind == "real":
        return Column(values.astype(np.float64))
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    if (wrong := values[integers != values]).size:
        raise ValueError(f"column {name!r}: {wrong[0]} is not an integer of 64 bits")
    return Column(integers, column.strings)
