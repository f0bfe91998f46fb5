"""What the tasks of binfleet.dask and binfleet.coffea call a file, wherever it is.

Ledgers keep these names and hashes, so a change here would make a rerun count its chunks again.
"""

import hashlib
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit
from uuid import UUID

from binfleet import _core
from binfleet._fingerprint import stable_hash

NIL_UUID = str(UUID(int=0))

_WHOLE_BYTES = 32 << 20  # A larger file is sampled, since a job may need only a few of its columns.
_END_BYTES = 1 << 20
_SAMPLES, _SAMPLE_BYTES = 64, 64 << 10

_T = TypeVar("_T")


def task_name(key: str, *parts: str) -> str:
    """Joins the user's key and `parts` so that different ones never give the same name."""
    if not isinstance(key, str):
        raise TypeError(f"the key must be a string that names this work, not {type(key).__name__}")
    if not key:
        raise ValueError("the key is empty; it must name this work")
    return shlex.join([key, *parts])


@dataclass(frozen=True, repr=False)
class InputFile:
    """A path or a URL, which prints without the URL's password and query."""

    url: str

    @classmethod
    def at(cls, path: str) -> "InputFile":
        """A local path gets a form that is the same from every directory."""
        path = path.removeprefix("file://")
        return cls(path if "://" in path else str(Path(path).resolve()))

    def __str__(self) -> str:
        return _core.redact_urls(self.url)

    def __repr__(self) -> str:
        return repr(str(self))

    @property
    def base_name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path if "://" in self.url else self.url).name

    def location(self, *work: str) -> int:
        """A hash of the path, by which the ledger notices that the file was rewritten."""
        return stable_hash(str(self), *work)

    def read(self, reader: Callable[[str], _T]) -> _T:
        """Calls `reader` with the URL, and keeps the URL's secrets out of its errors."""
        try:
            return reader(self.url)
        except Exception as error:
            if str(self) == self.url:
                raise
            kinds = (FileNotFoundError, ValueError)
            kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
            message = f"{self!r}: {type(error).__name__}: {_core.redact_urls(str(error))}"
        parts = urlsplit(self.url)
        for secret in filter(None, (parts.query, unquote(parts.query), parts.password)):
            message = message.replace(secret, "...")
        raise kind(message)  # With no cause or context.


def content_id(size: int, read: Callable[[int, int], Any], *, ends_only: bool = False) -> str:
    """A hash of a file's size and of the bytes that `read(start, stop)` gives.

    The ends hold ROOT's and Parquet's tables of contents, with the size of every compressed piece.
    """
    if ends_only:
        ranges = [(0, min(size, _SAMPLE_BYTES)), (max(size - _SAMPLE_BYTES, 0), size)]
    elif size <= _WHOLE_BYTES:
        ranges = [(0, size)]
    else:
        starts = (size * i // _SAMPLES for i in range(1, _SAMPLES))
        ranges = [(0, _END_BYTES), *((s, s + _SAMPLE_BYTES) for s in starts)]
        ranges.append((size - _END_BYTES, size))
    digest = hashlib.blake2b(str(size).encode(), digest_size=16)
    for start, stop in ranges:
        digest.update(read(start, stop))
    return digest.hexdigest()


def content_id_at(url: str) -> str:
    import fsspec

    file_system, path = fsspec.core.url_to_fs(url)
    return content_id(
        file_system.size(path),
        lambda start, stop: file_system.cat_file(path, start=start, end=stop),
    )
