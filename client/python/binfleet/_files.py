"""Snapshot files, with no fleet."""

from __future__ import annotations

import logging
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from binfleet import _cells, _core

if TYPE_CHECKING:
    import hist

FilePath: TypeAlias = str | os.PathLike[str]


def load(path: FilePath) -> dict[str, hist.Hist[Any]]:
    """The histograms of a snapshot or a plain UHI file, in HDF5, JSON or zip."""
    stored = _core.load(input_path(path))
    return {name: _cells.to_hist(*stored.pop(name)) for name in list(stored)}


def merge(
    output: FilePath, files: Iterable[FilePath], *, force: bool = False, count_copies: bool = False
) -> list[Path]:
    """Adds up files, and unites their histograms and ledgers.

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
