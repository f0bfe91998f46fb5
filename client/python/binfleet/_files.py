"""Files of histograms, with no fleet."""

from __future__ import annotations

import logging
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from binfleet import _cells, _core, _root_reader
from binfleet._errors import CapacityError, NotFoundError
from binfleet._hist import Hist

if TYPE_CHECKING:
    import hist

    from binfleet._book import Book
    from binfleet._spec import Spec

FilePath: TypeAlias = str | os.PathLike[str]

# While a ROOT file is added to a book: the book's histograms.
_booked: ContextVar[Mapping[str, Spec] | None] = ContextVar("booked", default=None)


@overload
def load(
    path: FilePath, names: Iterable[str] | None = None, *, sparse: Literal[False] = False
) -> dict[str, hist.Hist[Any]]: ...
@overload
def load(
    path: FilePath, names: Iterable[str] | None = None, *, sparse: Literal[True]
) -> dict[str, Hist]: ...
def load(
    path: FilePath, names: Iterable[str] | None = None, *, sparse: bool = False
) -> dict[str, Any]:
    """The histograms of a snapshot, a ROOT file, or plain UHI in HDF5, JSON or zip.

    Given `names`, it reads only those, and returns them in that order. With `sparse`, each is a
    binfleet.Hist, whose memory follows its filled cells.
    """
    if isinstance(names, str):
        raise TypeError("load() takes a list of names, not one name")
    wanted = None if names is None else list(dict.fromkeys(names))
    if wrong := [name for name in wanted or () if not isinstance(name, str)]:
        raise TypeError(f"the name of a histogram is a string, not {type(wrong[0]).__name__}")
    file = input_path(path)
    if wanted == []:
        return {}
    if _root_reader.is_root(os.fsdecode(file)):
        with _reading_root(file) as root:
            found = _root_reader.read(root, wanted)
            return {name: Hist(one) if sparse else one for name, one in found}
    if sparse:
        filled = _core.load_filled(file, wanted or [])
        return {name: Hist._of_filled(*filled.pop(name), "cpu") for name in wanted or list(filled)}
    try:
        stored = _core.load(file, wanted or [])
    except CapacityError as error:
        cause = str(error).partition("; select or project")[0]
        raise CapacityError(f"{cause}; sparse=True loads only the filled cells") from None
    return {name: _cells.to_hist(*stored.pop(name)) for name in wanted or list(stored)}


def convert_root(path: bytes, output: str) -> None:
    """The extension calls this when a merge or a restore meets a ROOT file."""
    with _reading_root(path) as root:
        _root_reader.convert(root, output, _booked.get())


def add_to_book(book: Book, path: bytes, count_copies: bool) -> None:
    is_root = _root_reader.is_root(os.fsdecode(path))
    token = _booked.set({name: book[name].spec for name in book} if is_root else None)
    try:
        if not _core.add_file(book._open().core, path, count_copies):
            log_skipped(path)
    finally:
        _booked.reset(token)


@contextmanager
def _reading_root(path: bytes) -> Iterator[str]:
    """Names the file in errors. uproot and its codecs raise many kinds for a damaged one."""
    name = os.fsdecode(path)
    try:
        yield name
    except ModuleNotFoundError as error:
        message = f"{name}: reading it takes {error.name}: pip install 'binfleet[files]'"
        raise ModuleNotFoundError(message, name=error.name) from None
    except NotFoundError as error:
        raise NotFoundError(f"{name}: {error}") from None
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        kind = "" if type(error) is ValueError else "it is damaged, cut short or unsupported: "
        raise ValueError(f"{name}: {kind}{error}") from error


def merge(
    output: FilePath, files: Iterable[FilePath], *, force: bool = False, count_copies: bool = False
) -> list[Path]:
    """Adds up snapshots, plain UHI and ROOT files, and unites their histograms and ledgers.

    Returns the files that were skipped, since the others contain them. With `count_copies`, plain
    files with the same bytes count once for each path. Without `force`, an output that holds
    anything which the sum does not raises FileExistsError.
    """
    if isinstance(files, str | os.PathLike):
        raise TypeError("merge() takes a list of files, not one path")
    inputs = list(map(input_path, files))
    if not inputs:
        raise ValueError("there are no files to merge")
    skipped = _core.merge(output_path(output), inputs, bool(force), bool(count_copies))
    for path in skipped:
        log_skipped(path)
    return [Path(os.fsdecode(path)) for path in skipped]


def log_skipped(path: bytes) -> None:
    logging.getLogger("binfleet").warning(
        "%r: skipped, already counted (if another job wrote the same bytes, set count_copies=True)",
        os.fsdecode(path),
    )


def log_unfinished(path: bytes) -> None:
    """The extension calls this when it reads such a file."""
    logging.getLogger("binfleet").warning(
        "%r: unfinished; its job failed or is still running, so it may lack tasks",
        os.fsdecode(path),
    )


def expand(path: FilePath) -> Path:
    """No shell has seen the path, so a leading ~ is still there."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for "~draft.h5".


def input_path(path: FilePath) -> bytes:
    # These raise the OSErrors that Python's users expect.
    if stat.S_ISDIR(expand(path).stat().st_mode):
        raise IsADirectoryError(f"{os.fspath(path)!r} is a folder, not a file")
    return os.fsencode(expand(path))


def output_path(path: FilePath) -> bytes:
    if not expand(path).parent.is_dir():
        raise FileNotFoundError(f"there is no folder to hold {os.fspath(path)!r}")
    if "\0" in os.fspath(path):
        raise ValueError("the path holds a NUL character")
    return os.fsencode(expand(path))
