"""A handle on a book."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, cast

from binfleet import _cells, _core, _dask_context, _files, _ledger, _pending_commits
from binfleet._bookings import Placement, check_name, make_bookings, with_max_weight
from binfleet._connection import Connection, OpenBook, Ref
from binfleet._errors import ConflictError, Error
from binfleet._fingerprint import Run, Stamp, file_version, stable_hash
from binfleet._histogram import Histogram
from binfleet._ledger import DerivedName, TaskKey, TaskOptions
from binfleet._task import Task

if TYPE_CHECKING:
    import hist

_REPR_SECONDS = 1.0
_MAX_SHOWN = 4


class Book(Mapping[str, Histogram]):
    """Named histograms that are filled together, with one ledger. A Fleet makes it.

    It is a handle on one generation of the book. It pickles small, and threads may share it. After
    another handle's `remove`, `reset(name)` or `drop`, it cannot fill what that took away.
    """

    __slots__ = ("_connection", "_handles", "_run", "_version")

    def __init__(
        self,
        connection: Connection,
        ref: Ref,
        fingerprint: int | None = None,
        run: int | None = None,
        revision: int = 1,
        /,
    ) -> None:
        self._connection, self._version = connection, (ref, revision)
        self._handles: dict[str, Histogram] = {}  # An analysis asks for one with each small fill.
        self._run = Run(None if fingerprint is None or run is None else Stamp(fingerprint, run))

    @property
    def _ref(self) -> Ref:
        return self._version[0]

    def _open(self) -> OpenBook:
        return self._connection.open(self._version)

    def _move_to(self, core: _core.Book) -> None:
        self._connection.remember(core)
        # Threads that edit at once may get their answers in any order.
        self._version = max(self._version, (core.ref, core.revision))

    def _names(self) -> Sequence[str]:
        """Asks the fleet, since other handles may have added or removed histograms."""
        book = self._open()
        book.names = list(book.core_now.summarize()[1])
        return book.names

    def _progress(self) -> tuple[int, dict[str, int]] | None:
        """The book's tasks and its coverage, for a repr, which must neither wait long nor fail."""
        try:
            return self._connection.core.summarize(self._ref, _REPR_SECONDS)
        except Error:
            return None

    @property
    def name(self) -> str:
        return self._ref[0]

    def __getitem__(self, histogram: str) -> Histogram:
        handle = self._handles.get(histogram) if isinstance(histogram, str) else None
        if handle is None or handle._version is not self._version:
            handle = Histogram(self, histogram)
            handle._fill_spec()  # It raises if there is none.
            self._handles[histogram] = handle
        return handle

    def __setitem__(self, histogram: str, value: object) -> NoReturn:
        raise TypeError(
            f"a book's histograms cannot be replaced; task[{histogram!r}] += h adds a filled "
            "histogram, and book.add() books a new one"
        )

    def __contains__(self, histogram: object) -> bool:
        return histogram in self._names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __bool__(self) -> bool:
        return True

    def task(
        self,
        name: str | None = None,
        start: int | None = None,
        stop: int | None = None,
        *,
        allow_changes: bool = False,
    ) -> Task:
        """Begins a task for entries [start, stop) of the input `name`, or for all of it.

        A key counts once. A repeat with other contents raises ConflictError, unless `allow_changes`
        is set, which keeps what counted first. A task with no name counts every time, except that
        within a Dask task it takes that task's key.
        """
        if name is None and (start is not None or stop is not None):
            raise ValueError("a task with an entry range needs a name")
        if name is None:
            name = _dask_context.next_task_name()
        if name is None:
            return Task(self._open(), None, TaskOptions())
        key = _ledger.make_key(name, start, stop)
        return Task(self._open(), key, self._options(name, bool(allow_changes)))

    def _options(self, name: str, allow_changes: bool) -> TaskOptions:
        fingerprint, run = self._run.stamp()
        if not isinstance(name, DerivedName):
            return TaskOptions(allow_changes, fingerprint ^ file_version(name))
        fingerprint = stable_hash(fingerprint, name.variant)
        run = stable_hash(run, name.variant) % (2**32 - 1) + 1
        return TaskOptions(allow_changes, fingerprint, run, name.location, name.former)

    def tasks(self) -> list[TaskKey]:
        """The ledger, in the order of commit."""
        return [TaskKey(*key) for key in self._open().core.tasks()]

    def missing(self, keys: Iterable[str | tuple[str, int | None, int | None]]) -> list[TaskKey]:
        """Those of the expected names, or (name, start, stop), that have not counted in full.

        A key must have counted for every histogram that the book has now.
        """
        if isinstance(keys, str):
            raise TypeError("missing() takes a list of keys, not one name")
        expected = [
            _ledger.make_key(*key) if isinstance(key, tuple | list) else _ledger.make_key(key)
            for key in keys
        ]
        core = self._open().core
        any_code = TaskOptions(allow_changes=True)
        return _ledger.missing(
            expected,
            lambda key: core.is_counted(key, any_code),
            lambda: [TaskKey(*key) for key in core.tasks(complete_only=True)],
        )

    def coverage(self) -> dict[str, int]:
        """For each histogram, how many of the book's tasks have filled it, even with no rows."""
        return self._open().core.summarize()[1]

    def to_hists(self) -> dict[str, hist.Hist[Any]]:
        """Copies every histogram, from one cut. Raises CapacityError if memory is too small."""
        results = dict(self._open().core.read_all())
        # Each result is freed once it has been converted.
        return {name: _cells.to_hist(*results.pop(name)) for name in list(results)}

    def snapshot(self, path: _files.FilePath, *, force: bool = False) -> None:
        """Writes one cut across the book, with its ledger, as UHI in a .h5 or a .json file.

        Without `force`, a file that holds anything which the book does not raises FileExistsError.
        """
        _core.snapshot(self._open().core, _files.output_path(path), bool(force))

    def add(
        self,
        histograms: Mapping[str, Any],
        *,
        placement: Placement = "auto",
        nanflow: Iterable[str] = (),
        reproducible: bool | None = None,
        max_weight: float | None = None,
    ) -> None:
        """Adds those of the templates that the book lacks. A rerun of a job then fills just those.

        The arguments are those of Fleet.book. By default the histograms are reproducible if all
        that the book has are. One that exists with another spec raises ExistsError.
        """
        self._add(histograms, 0, placement, nanflow, reproducible, max_weight)

    def _add(
        self,
        histograms: Mapping[str, Any],
        booker: int = 0,
        placement: Placement = "auto",
        nanflow: Iterable[str] = (),
        reproducible: bool | None = None,
        max_weight: float | None = None,
    ) -> None:
        """See TaskOptions.booker in fleet.proto."""
        book = self._open()
        if reproducible is None:
            reproducible = bool(book.names) and all(book.spec(n).reproducible for n in book.names)
            if reproducible and max_weight is None:
                limits = (book.spec(name).max_weight for name in book.names)
                histograms = with_max_weight(histograms, max(filter(None, limits), default=None))
        bookings = make_bookings(histograms, placement, nanflow, reproducible, max_weight)
        self._move_to(book.core.add(bookings, booker))

    def remove(self, histograms: str | Iterable[str], /) -> None:
        """Removes a histogram, or several, and frees the memory."""
        self._move_to(self._open().core.remove(_histogram_names(histograms)))

    def reset(self, histograms: str | Iterable[str] | EllipsisType = ..., /) -> None:
        """Empties a histogram, or several, so that a rerun of a job fills just those.

        With no argument it empties the whole book and its ledger, and all other handles and open
        tasks fail from then on.
        """
        if isinstance(histograms, EllipsisType):
            _pending_commits.wait_for_book(self._ref)
            self._move_to(self._connection.core.reset_book(self._ref))
        else:
            self._move_to(self._open().core.reset(_histogram_names(histograms)))

    def drop(self, /, **labels: str | int | Iterable[str | int]) -> None:
        """Empties these labels of growing axes, and forgets the tasks that filled them.

        With several axes, a cell must match on all. It is exact or refused: ConflictError names a
        task that also filled cells which would stay.
        """
        if not labels:
            raise TypeError("drop() takes labels by axis, as in drop(process='wjets')")
        axes = {check_name(axis): _labels(axis, given) for axis, given in labels.items()}
        try:
            self._move_to(self._open().core.drop(axes))
        except ValueError as error:
            raise ConflictError(*error.args) from None

    def delete(self) -> None:
        """Removes the book and frees its memory."""
        _pending_commits.wait_for_book(self._ref)
        self._connection.core.delete_book(self._ref)

    def __eq__(self, other: object) -> bool:
        return self._ref == other._ref if isinstance(other, Book) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._ref[:2])

    def __reduce__(self) -> tuple[object, ...]:
        ref, revision = self._version
        return Book, (self._connection, ref, *self._run.stamp(), revision)

    def __dask_tokenize__(self) -> object:
        """Omits the run, so that a rerun's Dask tasks and their unkeyed fills keep their keys."""
        return "binfleet.Book", self._ref

    def __repr__(self) -> str:
        tasks, coverage = self._progress() or (0, {})
        short = [f"{name!r} by {count}" for name, count in coverage.items() if count < tasks]
        if len(short) > _MAX_SHOWN:
            short[_MAX_SHOWN:] = [f"{len(short) - _MAX_SHOWN} more by fewer than all"]
        note = f"; of {tasks} tasks, filled: {', '.join(short)}" if short else ""
        return f"<binfleet.Book {self.name!r} at {self._connection.address}{note}>"


def _histogram_names(names: str | Iterable[str]) -> list[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [check_name(names)]
    return [check_name(name) for name in names]


def _labels(axis: str, given: object) -> list[int | str]:
    one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    labels: list[int | str] = []
    for label in [given] if one else cast("Iterable[object]", given):
        if isinstance(label, str):
            labels.append(check_name(str(label)))
        elif not isinstance(label, SupportsIndex):
            raise TypeError(f"a label of {axis!r} is a string or an integer, not {label!r}")
        elif -(2**63) <= operator.index(label) < 2**63:
            labels.append(operator.index(label))
        else:
            raise ValueError(f"the label {label} of {axis!r} does not fit in 64 bits")
    if not labels:
        raise ValueError(f"no label is given for axis {axis!r}")
    return labels
