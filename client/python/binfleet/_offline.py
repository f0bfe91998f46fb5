"""A book in this process, for jobs that reach no fleet."""

from __future__ import annotations

import math
import os
import sys
import traceback
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

from binfleet import _cells, _core, _files, _terms
from binfleet._book import Book
from binfleet._bookings import make_bookings
from binfleet._connection import Connection, OpenBook, Ref
from binfleet._errors import StateError
from binfleet._histogram import Histogram
from binfleet._terms import Terms

if TYPE_CHECKING:
    import hist

_ONE_PROCESS = (
    "an offline book lives in one process, and another's fills would be lost; give each process a "
    "file of its own, and merge those"
)

_books: weakref.WeakValueDictionary[Ref, OfflineBook] = weakref.WeakValueDictionary()


def offline(
    path: _files.FilePath,
    histograms: Mapping[str, Any],
    *,
    force: bool = False,
    save_every: float | None = 600,
    nanflow: Iterable[str] = (),
    reproducible: bool = False,
    max_weight: float | None = None,
) -> OfflineBook:
    """Makes a book in this process, which its `with` block writes to `path` as a snapshot.

    It resumes from the snapshot at `path`, if there is one; `force` starts afresh. It also saves
    after an exception, and at a commit if `save_every` seconds have passed, and marks such a file
    as unfinished. The other arguments are those of Fleet.book.
    """
    seconds = math.inf if save_every is None else float(save_every)
    if not seconds >= 0:
        raise ValueError(f"save_every is a number of seconds or None, not {save_every!r}")
    bookings = make_bookings(histograms, "auto", nanflow, reproducible, max_weight)
    file = _files.output_path(path)
    return OfflineBook(_core.open_offline(file, bookings, bool(force), seconds), os.fsdecode(file))


class _NoFleet:
    """Stands for a book's Connection. The core is live, so it serves every revision."""

    def __init__(self, core: _core.OfflineBook) -> None:
        self._book = OpenBook(cast("_core.Book", core))

    @property
    def core(self) -> NoReturn:
        raise StateError("an offline book has no fleet; restore its file into one for that")

    def open(self, version: tuple[Ref, int]) -> OpenBook:
        return self._book

    def remember(self, core: _core.Book) -> OpenBook:
        self._book.names = core.names()
        return self._book


class OfflineBook(Book):
    """A book in this process. `binfleet.offline` makes it.

    It has the tasks, reads and `add` of any book. Threads may share it, but processes may not.
    """

    __slots__ = ("__weakref__", "_core", "_left_open", "_path", "_pid")

    def __init__(self, core: _core.OfflineBook, path: str, /) -> None:
        super().__init__(cast(Connection, _NoFleet(core)), core.ref)
        self._core, self._path, self._pid = core, path, os.getpid()
        self._left_open = weakref.finalize(self, _save_unclosed, core, path, self._pid)
        _books[core.ref] = self

    def _names(self) -> Sequence[str]:
        return self._core.names()

    def _progress(self) -> tuple[int, dict[str, int]]:
        return self._core.summarize()

    def __getitem__(self, histogram: str) -> Histogram:
        self._open().spec(histogram)
        return _OfflineHistogram(self, histogram)

    def save(self) -> None:
        """Writes the tasks that have counted so far, and marks the file as unfinished."""
        self._core.save()

    def close(self) -> None:
        """Writes the file. The book can still be read, but takes no more tasks."""
        self._close(finished=True)

    def _close(self, *, finished: bool) -> None:
        try:
            self._core.close(finished)
        except FileExistsError:  # The work is in the file that the error names.
            self._left_open.detach()
            raise
        self._left_open.detach()

    def snapshot(self, path: _files.FilePath, *, force: bool = False) -> None:
        self._core.snapshot(_files.output_path(path), bool(force))

    def remove(self, *_: object, **__: object) -> NoReturn:
        """An offline book only grows."""
        raise StateError(
            "nothing can be taken from an offline book; start afresh with force=True, or restore "
            "its file into a fleet and edit it there"
        )

    reset = drop = delete = remove

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._pid == os.getpid():  # A forked child may leave its parent's block.
            self._close(finished=kind is None)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __copy__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        # coffea's Runner pickles a processor even if it is to run in this process.
        frames = traceback.walk_stack(sys._getframe())
        if not any(f.f_globals.get("__name__") == "coffea.processor.executor" for f, _ in frames):
            raise TypeError(f"this book cannot be pickled: {_ONE_PROCESS}")
        return _find, (self._ref,)

    def __repr__(self) -> str:
        return f"<binfleet.OfflineBook {self._path!r}>"


class _OfflineHistogram(Histogram):
    __slots__ = ()

    @property
    def _home(self) -> OfflineBook:
        return cast(OfflineBook, self._book)

    def _read_spec(self, terms: Terms) -> _core.Spec:
        return self._home._core.read_spec(_by_name(terms))

    def _read(self, terms: Terms) -> tuple[_core.Spec, _cells.Words]:
        return self._home._core.read(_by_name(terms))

    def _read_hist(self, terms: Terms) -> hist.Hist[Any]:
        return _cells.to_hist(*self._read(terms))

    def _stream(self, terms: Terms, sink: _core.ReadSink) -> None:
        self._home._core.stream(_by_name(terms), sink)

    def _poisson_nll(self, observed: Terms, expected: Terms, flow: bool) -> float:
        return self._home._core.poisson_nll(_by_name(observed), _by_name(expected), flow)


def _by_name(terms: Terms) -> list[_core.Term]:
    return _terms.to_core(terms, lambda source: (cast(Histogram, source).name, 0))


def _find(ref: Ref) -> OfflineBook:
    book = _books.get(ref)
    if book is None or book._pid != os.getpid():
        raise StateError(_ONE_PROCESS)
    return book


def _save_unclosed(core: _core.OfflineBook, path: str, pid: int) -> None:
    if pid == os.getpid():
        core.save()
        message = f"the offline book {path!r} was not closed, so its file is unfinished or absent"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
