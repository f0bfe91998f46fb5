"""The `with book.task(...)` blocks that are open, so that `book["h"].fill` can join its own."""

from __future__ import annotations

import os
import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING

from binfleet._errors import StateError

if TYPE_CHECKING:
    from binfleet._connection import Ref
    from binfleet._task import Task

_blocks: ContextVar[tuple[Task, ...]] = ContextVar("binfleet_blocks", default=())
# Threads do not inherit that. So the main thread's keyed blocks note which threads are older.
_older_threads: dict[Task, list[threading.Thread]] = {}
os.register_at_fork(after_in_child=_older_threads.clear)


def enter(task: Task) -> None:
    _blocks.set((*_blocks.get(), task))
    if task.key is not None and threading.current_thread() is threading.main_thread():
        _older_threads[task] = threading.enumerate()


def leave(task: Task) -> None:
    _blocks.set(tuple(other for other in _blocks.get() if other is not task))
    _older_threads.pop(task, None)


def task_to_join(book: Ref) -> Task | None:
    """Refuses a fill that seems to be part of a keyed task, but cannot be sure to join it."""
    blocks = [task for task in _blocks.get() if task._in_block]
    for task in reversed(blocks):
        if task._ref == book:
            return task
    for task in blocks:
        if task.key is not None:
            raise StateError(
                f"a fill of book {book[0]!r} cannot join {task!r}, and would count again with each "
                "repeat of that; give it a task of its own book"
            )
    for task, older in _older_threads.copy().items():
        if task._ref == book and threading.current_thread() not in older:
            raise StateError(
                f"this thread began within {task!r}; fill through task[...] to be part of that, or "
                "within `with book.task()` to count apart from it"
            )
    return None
