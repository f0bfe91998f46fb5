"""Fills that count together, once, or not at all."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from types import TracebackType
from typing import Any, Literal, Self, overload

import numpy as np

from binfleet import _core, _fork, _gpu, _open_blocks, _pending_commits
from binfleet._addend import Addend, is_histogram, make_addend
from binfleet._connection import OpenBook
from binfleet._errors import ConflictError, ExistsError, StateError
from binfleet._fill import Fillable, Rows
from binfleet._key_uses import is_other_use
from binfleet._ledger import Number, TaskKey, TaskOptions
from binfleet._spec import Spec


@contextmanager
def raising_conflicts() -> Iterator[None]:
    """Raises ConflictError for ALREADY_EXISTS, which the fleet also uses for a book's name."""
    try:
        yield
    except ExistsError as error:
        raise ConflictError(*error.args) from None


def record_path(book: OpenBook, key: TaskKey, options: TaskOptions) -> None:
    """Tells the ledger the present path of a counted file, by a partial task that fills nothing."""
    if options.location:
        book.core_now.new_task(key, options._replace(partial=True)).commit()


def _pack_number(name: str, value: Number) -> tuple[str, tuple[int, ...], bool, list[Any]]:
    array = np.asarray(value)
    integer = array.dtype.kind != "f"
    values = (array if integer else array.astype(np.float64)).ravel().tolist()
    if integer and not all(-(2**63) <= one < 2**63 for one in values):
        raise ValueError(f"the number {name!r} does not fit in 64 bits")
    return name, array.shape, integer, list(map(int, values)) if integer else values


class Task:
    """Book.task makes it. It commits when `with` ends, and is abandoned if that is by an exception.

    Threads may share it, but processes may not.
    """

    def __init__(
        self, book: OpenBook, key: TaskKey | None, options: TaskOptions, /, *, may_skip: bool = True
    ) -> None:
        self._book = book
        self._ref = book.ref
        self._key = key
        self._options = options
        self._may_skip = may_skip
        self._known_counted = False
        self._in_block = False
        self._pid = _fork.pid
        self._lock = _fork.Lock()
        self._filled = False
        self._histograms: set[str] = set()  # Those that it has filled.
        self._handles: dict[str, TaskHistogram] = {}
        self._gpus: set[_core.Backend] = set()
        self._duplicate: bool | None = None
        self._bytes_sent = 0
        self._background: _pending_commits.Commit | None = None
        self._core: _core.Task | None = book.core_now.new_task(key, options)

    @property
    def key(self) -> TaskKey | None:
        return self._key

    @property
    def counted(self) -> bool:
        """Whether the work may be skipped, because its key has counted with the same code."""
        # Other work under the key raises nothing if it is a retry, or if changes are allowed.
        compared = not self._options.run and not self._options.allow_changes
        if self._key is not None and self._in_block and compared:
            self._may_skip &= not is_other_use(self._ref, self._key, sys._getframe(1))
        self._wait_for_key()
        return self._ask_counted()

    def _wait_for_key(self) -> None:
        """So that attempts at one key count in the order of the program."""
        if self._key is not None:
            _pending_commits.wait_for_key(self._ref, self._key)

    def _ask_counted(self) -> bool:
        if not self._known_counted and self._key is not None and self._may_skip:
            with raising_conflicts():
                self._known_counted = self._book.core_now.is_counted(self._key, self._options)
        return self._known_counted

    @property
    def duplicate(self) -> bool:
        """After the commit: whether the key had counted before, so that nothing changed."""
        if self._background is not None:
            self._background.result()
        if self._duplicate is None:
            raise StateError("the task has not committed")
        return self._duplicate

    @property
    def bytes_sent(self) -> int:
        """After the commit: the size of the task's messages."""
        if self._background is not None:
            self._background.result()
        return self._bytes_sent

    def __getitem__(self, histogram: str) -> TaskHistogram:
        handle = self._handles.get(histogram) if isinstance(histogram, str) else None
        if handle is None:
            handle = TaskHistogram(self, histogram, self._book.spec(histogram))
            if self._in_block:  # Its end breaks the cycle, so a forgotten task is freed at once.
                self._handles[histogram] = handle
        return handle

    def __setitem__(self, histogram: str, value: TaskHistogram) -> None:
        """Python ends `task[name] += h` with this call."""
        if not isinstance(value, TaskHistogram) or (value._task, value._name) != (self, histogram):
            raise TypeError(f"a task can only add to a histogram: task[{histogram!r}] += h")

    def __iter__(self) -> Iterator[str]:
        return iter(self._book.names)

    def _running(self) -> _core.Task:
        if self._pid != _fork.pid:
            raise StateError("a task cannot cross a fork; begin one in the child")
        if self._core is None:
            raise StateError("the task has ended")
        return self._core

    def _add(self, histogram: str, rows: Rows) -> None:
        backend = _gpu.backend(rows.device) if rows.device else None
        with self._lock.checked():
            core = self._running()
            try:
                rows.send(core.add, (histogram, backend))
            except ExistsError:
                with raising_conflicts():  # It is too slow to enter for every fill.
                    raise
            self._filled = True
            self._histograms.add(histogram)
            if backend is not None:
                self._gpus.add(backend)

    def _add_cells(self, histogram: str, addend: Addend) -> None:
        with self._lock, raising_conflicts():
            addend.send(self._running(), histogram)
            self._filled = True
            self._histograms.add(histogram)

    def _add_numbers(self, numbers: Mapping[str, Number]) -> None:
        """Keeps them in the task's ledger entry."""
        packed = [_pack_number(name, value) for name, value in numbers.items()]
        with self._lock:
            self._running().add_numbers(packed)
            self._filled = True

    @overload
    def commit(self, *, wait: Literal[True] = True) -> None: ...
    @overload
    def commit(self, *, wait: Literal[False]) -> Future[None]: ...
    @overload
    def commit(self, *, wait: bool) -> Future[None] | None: ...
    def commit(self, *, wait: bool = True) -> Future[None] | None:
        """Ends the task. Once this returns, it counts in every read.

        Raises ConflictError if its key has counted with other contents.

        With `wait=False` it returns a future of that, for which this process's reads of the book
        and its exit wait. In a Dask task, in a child of multiprocessing and on an offline book,
        it still waits and raises.
        """
        with self._lock:
            core, self._core = self._running(), None
            for gpu in self._gpus:
                gpu.synchronize()  # It lets go of the arrays.
            self._wait_for_key()
            address = self._book.address
            if wait or address is None or not _pending_commits.may_start():
                self._finish(core)
                return None if wait else _pending_commits.finished()
            commit = _pending_commits.Commit(
                address, self._ref, self._key, repr(self), core.memory_bytes
            )
            future = _pending_commits.start(commit, partial(self._finish, core))
            self._background = commit
            return future

    def _finish(self, core: _core.Task) -> None:
        with raising_conflicts():
            if self._key is not None and not self._filled and self._ask_counted():
                # A task that skipped its work has no contents to compare.
                record_path(self._book, self._key, self._options)
                self._duplicate = True
            else:
                self._duplicate = core.commit()
            self._known_counted = True
            self._bytes_sent = core.bytes_sent

    def abandon(self) -> None:
        """Ends the task so that it leaves nothing, unless it has ended already."""
        self._core = None

    def __enter__(self) -> Self:
        self._running()
        self._in_block = True
        _open_blocks.enter(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._in_block = False
        self._handles.clear()
        _open_blocks.leave(self)
        if kind is not None:
            self.abandon()
        elif self._core is not None:
            self.commit()

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a task cannot be pickled; send the book, and begin the task there")

    def __repr__(self) -> str:
        key = self._key and self._key._replace(name=_core.redact_urls(self._key.name))
        return f"<binfleet.Task {key or 'with no key'} of book {self._ref[0]!r}>"

    def __del__(self) -> None:
        if self._filled and self._core is not None and self._pid == _fork.pid:
            message = "a task was filled but never committed; use `with book.task(...)`"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


class TaskHistogram(Fillable):
    """One histogram of a task's book, to fill within the task."""

    __slots__ = ("_name", "_spec", "_task")

    def __init__(self, task: Task, name: str, spec: Spec, /) -> None:
        self._task, self._name, self._spec = task, name, spec

    def _fill_spec(self) -> Spec:
        return self._spec

    def _add(self, rows: Rows, threads: int | None) -> None:
        self._task._add(self._name, rows)

    def __iadd__(self, other: Any) -> Self:
        """Adds a filled histogram of hist, boost-histogram or binfleet.

        Axes are matched by name, or else by position, and category bins by label. A mismatch
        raises ValueError, and leaves the task as it was.
        """
        if not is_histogram(other):
            raise TypeError(f"+= adds a histogram to a task, not {type(other).__name__}")
        try:
            addend = make_addend(self._spec, other)
        except ValueError as error:
            raise ValueError(f"cannot add this histogram to {self._name!r}: {error}") from None
        self._task._add_cells(self._name, addend)
        return self

    def __repr__(self) -> str:
        return f"<binfleet.TaskHistogram {self._name!r} of {self._task!r}>"
