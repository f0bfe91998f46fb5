"""The columns of ROOT trees, RNTuples and Parquet files, for `binfleet fill`."""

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
    branches = {key: one for key, one in tree.iteritems(recursive=True) if not one.branches}
    uses = Counter(one.name for one in branches.values())
    names = [one.name if uses[one.name] == 1 else key for key, one in branches.items()]
    return Table(name, tree.num_entries, names, partial(_read_tree, tree, [*branches.values()]))


def _read_tree(tree: Any, branches: list[Any], positions: list[int]) -> Iterator[Sequence[Any]]:
    if tree.num_entries:
        chosen = {id(branches[i]) for i in positions}
        options = {"filter_branch": lambda branch: id(branch) in chosen}
        step = min(tree.num_entries_for(_CHUNK_SIZE, **options), _CHUNK_ENTRIES)
        yield from tree.iterate(step_size=step, how=tuple, **options)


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
    paths = list(_leaves(ak.from_arrow_schema(file.schema_arrow)))

    def read(positions: list[int]) -> Iterator[Sequence[Any]]:
        fields = list({paths[i][0] for i in positions})
        for batch in file.iter_batches(_CHUNK_ENTRIES, columns=fields, use_threads=False):
            yield [_field(ak.from_arrow(batch[paths[i][0]]), paths[i][1:]) for i in positions]

    return Table("", file.metadata.num_rows, [".".join(one) for one in paths], read)


def _field(array: Any, path: FieldPath) -> Any:
    return array[path] if path else array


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
