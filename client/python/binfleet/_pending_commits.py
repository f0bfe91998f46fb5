"""Commits that run in the background: their bounds, who waits for them, and their failures."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING

from binfleet import _core, _dask_context
from binfleet._errors import StateError

if TYPE_CHECKING:
    from binfleet._connection import Ref
    from binfleet._ledger import TaskKey

MAX_COMMITS = 64
MAX_BYTES = 256 << 20
MAX_FAILURES = 1024
_MAX_LISTED = 10


@dataclass(eq=False)
class Commit:
    """It does not refer to its future, so that a future which nobody keeps is collected."""

    address: str
    book: Ref
    key: TaskKey | None
    title: str
    memory_bytes: int
    error: BaseException | None = None
    seen: bool = False  # The program has been given the error.

    def describe(self) -> str:
        if self.error is None:
            return f"the commit of {self.title} has not finished, and may not count"
        return f"the commit of {self.title} failed: {type(self.error).__name__}: {self.error}"

    def mark_seen(self) -> None:
        with _changed:
            self.seen = True
            _unseen.pop(self, None)

    def result(self) -> None:
        _wait_for(lambda commit: commit is self)
        if self.error is not None:
            self.mark_seen()
            raise self.error


_changed = threading.Condition()  # Guards the next two, which are ordered sets.
_pending: dict[Commit, None] = {}
_unseen: dict[Commit, None] = {}


class _CommitFuture(Future[None]):
    """Notes whether anyone has looked at its error."""

    def __init__(self, commit: Commit) -> None:
        super().__init__()
        self._commit, self._pid = commit, os.getpid()

    def cancel(self) -> bool:
        return False  # The fleet may have counted the task already.

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._pid != os.getpid() and not self.done():
            raise StateError("a pending commit cannot cross a fork; wait for it in the parent")
        error = super().exception(timeout)
        if error is not None:
            self._commit.mark_seen()
        return error

    def result(self, timeout: float | None = None) -> None:
        self.exception(timeout)
        super().result()

    def __del__(self) -> None:
        commit = self._commit
        if commit.error is not None and not commit.seen and self._pid == os.getpid():
            logging.getLogger("binfleet").error("%s", commit.describe())


def may_start() -> bool:
    """Whether this process is sure to outlast a commit, and to be able to report its failure."""
    # A pool takes a call that has returned for done, and may then kill its process.
    processes = sys.modules.get("multiprocessing")
    in_child = processes is not None and processes.parent_process() is not None
    exiting = not threading.main_thread().is_alive()
    return not (in_child or exiting or len(_unseen) >= MAX_FAILURES or _dask_context.in_task())


def finished() -> Future[None]:
    future: Future[None] = Future()
    future.set_result(None)
    return future


def start(commit: Commit, work: Callable[[], None]) -> Future[None]:
    """Runs `work` in a thread of its own, once there is room."""
    future = _CommitFuture(commit)
    # As the first callback, it lets the program's own callbacks read and commit.
    future.add_done_callback(lambda _: _release(commit))
    held = [work]
    # Python joins such threads before it runs exit handlers, which stop a local fleet.
    thread = threading.Thread(target=_run, args=(future, held), name="binfleet", daemon=False)
    try:
        with _changed:
            _changed.wait_for(lambda: _has_room(commit))
            _pending[commit] = None
        try:
            thread.start()
        except RuntimeError:  # The process may have no more threads.
            _run(future, held)
    except BaseException:
        Future.cancel(future)  # After Ctrl-C. It does nothing if the thread has begun.
        raise
    return future


def _has_room(commit: Commit) -> bool:
    memory_bytes = commit.memory_bytes + sum(other.memory_bytes for other in _pending)
    return not _pending or (len(_pending) < MAX_COMMITS and memory_bytes <= MAX_BYTES)


def _run(future: _CommitFuture, held: list[Callable[[], None]]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        held.pop()()  # The task's memory is freed before its room is.
    except BaseException as error:
        # Tracebacks would keep the task and the future alive.
        error.__traceback__ = error.__context__ = None
        future._commit.error = error
    if future._commit.error is None:
        future.set_result(None)
    else:
        future.set_exception(future._commit.error)


def _release(commit: Commit) -> None:
    with _changed:
        if commit.error is not None and not commit.seen:
            _unseen[commit] = None
        _pending.pop(commit, None)
        _changed.notify_all()


def _wait_for(matches: Callable[[Commit], bool]) -> None:
    """Only for those that are pending now, so that other threads cannot keep it waiting."""
    if _pending:
        with _changed:
            earlier = [commit for commit in _pending if matches(commit)]
            _changed.wait_for(lambda: _pending.keys().isdisjoint(earlier))


def wait_for_fleet(address: str) -> None:
    _wait_for(lambda commit: commit.address == address)


def wait_for_book(book: Ref) -> None:
    _wait_for(lambda commit: commit.book == book)


def wait_for_key(book: Ref, key: TaskKey) -> None:
    _wait_for(lambda commit: commit.book == book and commit.key == key)


def is_settled(book: Ref) -> bool:
    """Whether a read would neither wait for a commit nor raise one's failure."""
    with _changed:
        return all(commit.book != book for commit in (*_pending, *_unseen))


def raise_unseen(book: Ref) -> None:
    """Raises the book's failures that nobody has looked at, once: a read would lack their tasks."""
    if not _unseen:
        return
    with _changed:
        failed = [commit for commit in _unseen if commit.book == book]
        for commit in failed:
            commit.mark_seen()
    if failed and (error := failed[0].error) is not None:
        error.add_note(_report(failed))
        raise error


def _report(commits: list[Commit]) -> str:
    lines = [f"  {commit.describe()}" for commit in commits[:_MAX_LISTED]]
    if len(commits) > _MAX_LISTED:
        lines.append(f"  and {len(commits) - _MAX_LISTED} more")
    return "\n".join(["binfleet: nothing checked these results of commit(wait=False):", *lines])


@atexit.register
def _report_at_exit() -> None:
    """Commits are still pending only if Ctrl-C has ended the wait for their threads."""
    with _changed:
        lost = [*_unseen, *_pending]
        for commit in lost:
            commit.mark_seen()
    if lost:
        _core.exit_with_failure()
        print(_report(lost), file=sys.stderr)


def _forget_in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _pending.clear()
    _unseen.clear()


# A child that is forked during a call to the fleet cannot connect.
os.register_at_fork(before=lambda: _wait_for(lambda _: True), after_in_child=_forget_in_child)
