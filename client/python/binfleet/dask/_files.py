"""Fills from ROOT and Parquet files."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple
from uuid import uuid4

import fsspec
from dask.task_spec import Task as DaskTask
from dask.tokenize import tokenize
from dask.typing import Key

from binfleet import Book, Task
from binfleet._file_identity import NIL_UUID, InputFile, content_id, content_id_at, task_name
from binfleet._ledger import DerivedName
from binfleet.dask._plan import Chunk, Source, Summary, run
from binfleet.dask._scheduler import compute


class _Piece(NamedTuple):
    start: int
    stop: int
    read: Callable[[str], Any]  # Takes the file's URL.


class _File(NamedTuple):
    content: str
    tree: tuple[str, ...]  # Empty for Parquet.
    # How ledgers of format 1 know the file and its version.
    former: str
    version: str
    pieces: list[_Piece]


def _read_root(tree: str, columns: list[str] | None, start: int, stop: int, path: str) -> Any:
    import uproot

    with uproot.open({path: None}) as file:
        return file[tree].arrays(filter_name=columns or "*", entry_start=start, entry_stop=stop)


def _split_root(path: str, tree: str, columns: list[str] | None, chunk_rows: int) -> _File:
    import uproot

    with uproot.open({path: None}) as file:
        found, uuid = file[tree], str(file.file.uuid)
        rows, source = found.num_entries, file.file.source
        # The header has the UUID, and the ends tell apart the copies that were changed afterwards.
        content = content_id(
            source.num_bytes, lambda a, b: source.chunk(a, b).raw_data, ends_only=uuid != NIL_UUID
        )
        # "T", "/T" and "T;1" are one tree, and must get one key.
        tree_name = found.object_path.lstrip("/").partition(";")[0]
        for pattern in columns or ():
            if not found.keys(filter_name=pattern):
                raise ValueError(f"no column of {tree!r} in {path!r} matches {pattern!r}")
    pieces = [
        _Piece(start, stop, partial(_read_root, tree, columns, start, stop))
        for start, stop in pairwise([*range(0, rows, chunk_rows), rows])
    ]
    return _File(content, (tree_name,), f"{InputFile(path).base_name}:{uuid}", str(rows), pieces)


def _read_parquet(columns: list[str] | None, groups: range, path: str) -> Any:
    import awkward

    return awkward.from_parquet(path, columns=columns, row_groups=groups)


def _split_parquet(path: str, columns: list[str] | None, chunk_rows: int) -> _File:
    """A chunk is whole row groups, since a part of one costs as much to read as all of it."""
    import pyarrow.parquet

    with fsspec.open(path) as file:
        try:
            metadata = pyarrow.parquet.read_metadata(file)
        except ValueError as error:
            raise ValueError(f"{path!r} is not Parquet (ROOT needs tree=): {error}") from error
        # The footer has the size and the extremes of every column. Eight bytes follow it.
        file.seek(-metadata.serialized_size - 8, os.SEEK_END)
        version = tokenize(file.read())
    counts = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    pieces = []
    first = start = stop = 0
    for end, rows in enumerate(counts, 1):
        stop += rows
        if stop > start and (end == len(counts) or stop + counts[end] - start > chunk_rows):
            read = partial(_read_parquet, columns, range(first, end))
            pieces.append(_Piece(start, stop, read))
            first, start = end, stop
    return _File(content_id_at(path), (), path, version, pieces)


def _fill_piece(
    function: Callable[[Task, Any], object], file: InputFile, piece: _Piece, task: Task
) -> None:
    function(task, file.read(piece.read))


def _source(function: Any) -> str:
    """Dask knows an imported function by its name alone, which would hide an edit."""
    while isinstance(function, partial):
        function = function.func
    try:
        return inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):  # Typed at a prompt, and then Dask hashes the code itself.
        return ""


def fill_files(
    book: Book,
    key: str,
    files: Iterable[str | os.PathLike[str]],
    function: Callable[[Task, Any], object],
    *,
    tree: str | None = None,
    columns: Sequence[str] | None = None,
    chunk_rows: int = 100_000,
    allow_changes: bool = False,
    retries: int = 0,
    progress: bool = True,
) -> Summary:
    """Calls `function(task, events)` for each chunk of `files` that has not counted yet.

    `key` names this work in the book's ledger. With `tree` the files are ROOT, and otherwise
    Parquet. `events` is an awkward array of `columns` (all by default). One counted chunk, or
    after an edit all of them, is first done again, and other contents raise ConflictError. With
    `allow_changes`, none is. `retries` applies on a distributed cluster.
    """
    task_name(key)  # Refuses a bad key before any file is opened.
    if isinstance(files, str | os.PathLike) or isinstance(columns, str):
        raise TypeError("files and columns must be lists, even of one")
    if chunk_rows < 1:
        raise ValueError(f"chunk_rows must be at least 1, not {chunk_rows}")
    inputs = [InputFile.at(os.fspath(file)) for file in files]
    names = None if columns is None else list(columns)
    if names == []:
        raise ValueError("columns is empty; leave it out to read them all")
    split = _split_parquet if tree is None else partial(_split_root, tree=tree)

    prefix = f"binfleet-split-{uuid4().hex}"
    graph: dict[Key, Any] = {
        (prefix, index): DaskTask(
            (prefix, index),
            partial(file.read, partial(split, columns=names, chunk_rows=chunk_rows)),
        )
        for index, file in enumerate(inputs)
    }
    found: list[_File] = compute(graph, list(graph), retries=retries, label=None)

    code = tokenize(function, _source(function), names)
    sources = []
    for path, file in zip(inputs, found, strict=True):
        name = DerivedName(task_name(key, file.content, *file.tree))
        name.location = path.location(key, *file.tree)
        name.former = task_name(key, file.former, *file.tree)
        name.variant = tokenize(code, file.version)
        fill = partial(_fill_piece, function, path)
        chunks = [Chunk(piece.start, piece.stop, partial(fill, piece)) for piece in file.pieces]
        sources.append(Source(name, f"{path!r}, under the key {key!r},", chunks))
    label = key if progress else None
    return run(book, sources, {}, allow_changes=allow_changes, retries=retries, label=label)
