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
# Threads do not inherit that. So the main thread's keyed blocks are also listed for all to see.
_main_blocks: set[Task] = set()
os.register_at_fork(after_in_child=_main_blocks.clear)


def enter(task: Task) -> None:
    _blocks.set((*_blocks.get(), task))
    if task.key is not None and threading.current_thread() is threading.main_thread():
        _main_blocks.add(task)


def leave(task: Task) -> None:
    _blocks.set(tuple(other for other in _blocks.get() if other is not task))
    _main_blocks.discard(task)


def task_to_join(book: Ref) -> Task | None:
    """Refuses a fill that seems to be part of a keyed task, but cannot be sure to join it."""
    blocks = _blocks.get()
    for task in reversed(blocks):
        if task._in_block and task._ref == book:
            return task
    for task in blocks:
        if task._in_block and task.key is not None:
            raise StateError(
                f"a fill of book {book[0]!r} cannot join {task!r}, and would count again with each "
                "repeat of that; give it a task of its own book"
            )
    for task in _main_blocks.copy():
        if task._ref == book:
            raise StateError(
                f"the main thread is within {task!r}; fill through task[...] to be part of that, "
                "or within `with book.task()` to count apart from it"
            )
    return None
