"""A handle on a book."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from binfleet import _cells, _core, _dask_context, _files, _ledger
from binfleet._connection import Connection, OpenBook, Ref
from binfleet._fingerprint import Run, Stamp, file_version, stable_hash
from binfleet._histogram import Histogram
from binfleet._ledger import DerivedName, TaskKey, TaskOptions
from binfleet._task import Task

if TYPE_CHECKING:
    import hist


class Book(Mapping[str, Histogram]):
    """Named histograms that are filled together, with one ledger. A Fleet makes it.

    It is a handle on one generation of the book. It pickles small, and threads may share it.
    """

    __slots__ = ("_connection", "_ref", "_run")

    def __init__(self, connection: Connection, ref: Ref, /, *stamp: int) -> None:
        self._connection, self._ref = connection, ref
        self._run = Run(Stamp(*stamp) if stamp else None)

    def _open(self) -> OpenBook:
        return self._connection.open(self._ref)

    @property
    def name(self) -> str:
        return self._ref[0]

    def __getitem__(self, histogram: str) -> Histogram:
        self._open().spec(histogram)
        return Histogram(self, histogram)

    def __contains__(self, histogram: object) -> bool:
        return histogram in self._open().names

    def __iter__(self) -> Iterator[str]:
        return iter(self._open().names)

    def __len__(self) -> int:
        return len(self._open().names)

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
        code, run = self._run.stamp()
        # The same code may fill more in a book that has gained histograms by a merge.
        fingerprint = code ^ self._open().names_hash
        if not isinstance(name, DerivedName):
            return TaskOptions(allow_changes, fingerprint ^ file_version(name))
        fingerprint = stable_hash(fingerprint, name.variant)
        run = stable_hash(run, name.variant) % (2**32 - 1) + 1
        return TaskOptions(allow_changes, fingerprint, run, name.location, name.former)

    def tasks(self) -> list[TaskKey]:
        """The ledger, in the order of commit."""
        return [TaskKey(*key) for key in self._open().core.tasks()]

    def missing(self, keys: Iterable[str | tuple[str, int | None, int | None]]) -> list[TaskKey]:
        """Those of the expected names, or (name, start, stop), that have not counted in full."""
        if isinstance(keys, str):
            raise TypeError("missing() takes a list of keys, not one name")
        expected = [
            _ledger.make_key(*key) if isinstance(key, tuple | list) else _ledger.make_key(key)
            for key in keys
        ]
        core = self._open().core
        any_code = TaskOptions(allow_changes=True)
        return _ledger.missing(expected, lambda key: core.is_counted(key, any_code), self.tasks)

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

    def reset(self) -> None:
        """Empties the book and its ledger. Other handles, and open tasks, fail from now on."""
        self._ref = self._connection.remember(self._connection.core.reset_book(self._ref)).core.ref

    def delete(self) -> None:
        """Removes the book and frees its memory."""
        self._connection.core.delete_book(self._ref)

    def __eq__(self, other: object) -> bool:
        return self._ref == other._ref if isinstance(other, Book) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._ref[:2])

    def __reduce__(self) -> tuple[object, ...]:
        return Book, (self._connection, self._ref, *self._run.stamp())

    def __dask_tokenize__(self) -> object:
        """Omits the run, so that a rerun's Dask tasks and their unkeyed fills keep their keys."""
        return "binfleet.Book", self._ref

    def __repr__(self) -> str:
        return f"<binfleet.Book {self.name!r} at {self._connection.address}>"
