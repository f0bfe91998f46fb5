"""Fills that count together, once, or not at all."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Self

from binfleet import _core, _fork, _gpu
from binfleet._connection import OpenBook
from binfleet._errors import StateError, UnkeyedFillWarning
from binfleet._fill import Fillable, Rows
from binfleet._ledger import TaskKey
from binfleet._spec import Spec


class Task:
    """Book.task makes it. It commits when `with` ends, and is abandoned if that is by an exception.

    Threads may share it, but processes may not.
    """

    def __init__(self, book: OpenBook, key: TaskKey | None, /) -> None:
        self._book = book
        self._key = key
        self._pid = os.getpid()
        self._lock = _fork.Lock()
        self._filled = False
        self._gpus: set[_core.Backend] = set()
        self._duplicate: bool | None = None
        self._bytes_sent = 0
        self._core: _core.Task | None = book.core.new_task(key)

    @property
    def key(self) -> TaskKey | None:
        return self._key

    @property
    def counted(self) -> bool:
        """Whether this task, or another attempt with its key, has counted. It asks the fleet."""
        if self._duplicate is not None:
            return True
        return self._key is not None and self._book.core.is_counted(self._key)

    @property
    def duplicate(self) -> bool:
        """After the commit: whether the key had counted before, so that nothing changed."""
        if self._duplicate is None:
            raise StateError("the task has not committed")
        return self._duplicate

    @property
    def bytes_sent(self) -> int:
        """After the commit: the size of the task's messages."""
        return self._bytes_sent

    def __getitem__(self, histogram: str) -> TaskHistogram:
        return TaskHistogram(self, histogram, self._book.spec(histogram))

    def __iter__(self) -> Iterator[str]:
        return iter(self._book.names)

    def _running(self) -> _core.Task:
        if self._pid != os.getpid():
            raise StateError("a task cannot cross a fork; begin one in the child")
        if self._core is None:
            raise StateError("the task has ended")
        return self._core

    def _add(self, histogram: str, rows: Rows) -> None:
        if self._key is None:
            _warn_within_dask()
        backend = _gpu.backend(rows.device) if rows.device else None
        with self._lock:
            core = self._running()
            rows.send(lambda fill: core.add(histogram, fill, backend))
            self._filled = True
            if backend is not None:
                self._gpus.add(backend)

    def commit(self) -> None:
        """Ends the task. Once this returns, it counts in every read."""
        with self._lock:
            core, self._core = self._running(), None
            for gpu in self._gpus:
                gpu.synchronize()  # It lets go of the arrays.
            self._duplicate = core.commit()
            self._bytes_sent = core.bytes_sent

    def abandon(self) -> None:
        """Ends the task so that it leaves nothing, unless it has ended already."""
        self._core = None

    def __enter__(self) -> Self:
        self._running()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is not None:
            self.abandon()
        elif self._core is not None:
            self.commit()

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a task cannot be pickled; send the book, and begin the task there")

    def __repr__(self) -> str:
        return f"<binfleet.Task {self._key or 'with no key'} of book {self._book.core.ref[0]!r}>"

    def __del__(self) -> None:
        if self._filled and self._core is not None and self._pid == os.getpid():
            message = "a task was filled but never committed; use `with book.task(...)`"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


class TaskHistogram(Fillable):
    """One histogram of a task's book, to fill within the task."""

    __slots__ = ("_name", "_spec", "_task")

    def __init__(self, task: Task, name: str, spec: Spec, /) -> None:
        self._task, self._name, self._spec = task, name, spec

    def _fill_spec(self) -> Spec:
        return self._spec

    def _add(self, rows: Rows) -> None:
        self._task._add(self._name, rows)

    def __repr__(self) -> str:
        return f"<binfleet.TaskHistogram {self._name!r} of {self._task!r}>"


_warned = False


def _warn_within_dask() -> None:
    global _warned
    if _warned or "dask" not in sys.modules:
        return
    # Every scheduler of Dask, distributed or not, runs its tasks from one of these modules.
    runners = {"dask._task_spec", "dask.core", "dask.local", "distributed.worker"}
    files = []
    frame = sys._getframe()
    while frame.f_globals.get("__name__") not in runners:
        files.append(Path(frame.f_code.co_filename))
        if frame.f_back is None:
            return
        frame = frame.f_back
    _warned = True
    warnings.warn(
        "this fill has no key, so it counts twice if Dask runs its task again; "
        "fill within `with book.task(name, start, stop) as task`",
        UnkeyedFillWarning,
        stacklevel=1 + sum(file.parent == files[0].parent for file in files),
    )
