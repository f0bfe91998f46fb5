"""Names for the tasks of binfleet.dask and binfleet.coffea.

Ledgers keep these names, so a change here would make a rerun count its chunks again.
"""

import shlex
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit


def task_name(key: str, *parts: str) -> str:
    """Joins the user's key and `parts` so that different ones never give the same name."""
    if not isinstance(key, str):
        raise TypeError(f"the key must be a string that names this work, not {type(key).__name__}")
    if not key:
        raise ValueError("the key is empty; it must name this work")
    return shlex.join([key, *parts])


def location(path: str) -> str:
    """A URL as it is, and a local path in a form that is the same from every directory."""
    path = path.removeprefix("file://")
    return path if "://" in path else str(Path(path).resolve())


def root_file_name(path: str, uuid: str) -> str:
    """The same for every replica of a ROOT file. The UUID alone would not tell copies apart."""
    return f"{PurePosixPath(urlsplit(path).path if '://' in path else path).name}:{uuid}"
