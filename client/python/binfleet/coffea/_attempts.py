"""Calls a processor on one chunk, and commits its output or compares it with what has counted."""

import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from binfleet import Book, ConflictError, Error, Task, TaskKey
from binfleet._addend import Addend
from binfleet._fill import Rows
from binfleet._ledger import TaskOptions
from binfleet.coffea import _output
from binfleet.coffea._booking import book_new
from binfleet.coffea._configuration import hash_state
from binfleet.coffea._output import Output


class _HashingTask(Task):
    """A task whose fills can be compared with those of another call."""

    def __init__(self, book: Book, chunk: TaskKey, options: TaskOptions, fills: list[int]) -> None:
        super().__init__(book._open(), chunk, options, may_skip=False)
        self._fills = fills

    def _add(self, histogram: str, rows: Rows) -> None:
        self._fills.append(hash_state((histogram, rows.columns)))
        super()._add(histogram, rows)

    def _add_cells(self, histogram: str, addend: Addend) -> None:
        self._fills.append(hash_state((histogram, addend)))
        super()._add_cells(histogram, addend)


@dataclass
class Attempts:
    """Those on one chunk. A conflict takes a second, to tell a change from what always varies."""

    book: Book
    key: str
    chunk: TaskKey
    options: Callable[[frozenset[str]], TaskOptions]  # Takes those of `removed` that stay so.
    removed: frozenset[str]  # See Plan.
    events: Any
    load_processor: Callable[[], Any]
    _latest: Output | None = None

    def commit(self, is_sample: bool) -> Output:
        """A sample does not pass as a retry, so it shows a change within one session too."""
        layout = self.events.layout  # A processor may replace fields, as with corrected jets.
        first: list[int] | None = [] if is_sample else None
        try:
            return self._attempt(first)
        except ConflictError:
            if self._latest is None:
                raise
        self.events.layout = layout
        second: list[int] | None = [] if is_sample else None
        try:
            return self._attempt(second)
        except ConflictError as error:
            if first == second:
                raise
            error.add_note(
                "The processor fills other contents at each call, as with unseeded random numbers, "
                "so a rerun cannot be checked. Seed them, or pass allow_changes=True."
            )
            conflict = error
        self.events.layout = layout
        try:
            return self._attempt(None)  # It passes if it was this run that counted the chunk.
        except ConflictError:
            raise conflict from None

    def _attempt(self, fills: list[int] | None) -> Output:
        """Given `fills`, it is no retry, and their hashes go there."""

        def begin(still_removed: frozenset[str]) -> Task:
            options = self.options(still_removed)
            if fills is None:
                return Task(self.book._open(), self.chunk, options, may_skip=False)
            return _HashingTask(self.book, self.chunk, options._replace(run=0), fills)

        process = process_of(self.load_processor())
        if _takes_task(process):
            with begin(self.removed) as task:
                output = Output(_call(process, self.events, task), self.key)
                self._add(output, task)
        else:
            output = Output(_call(process, self.events), self.key)
            with begin(self.removed.difference(output.histograms)) as task:
                self._add(output, task)
        return output

    def _add(self, output: Output, task: Task) -> None:
        returned = _output.histogram_paths(output.layout, self.key)
        filled = sorted(task._histograms.difference(returned))
        output.layout += [((name,), _output.FILLED) for name in filled]
        earlier, self._latest = self._latest, output
        book_new(self.book, output.histograms, task._options.booker)
        for name, histogram in output.histograms.items():
            try:
                task[name] += histogram
            except ValueError as error:
                if not isinstance(error, Error):
                    error.add_note(f"To book it anew, call book.remove({name!r}) and run again.")
                raise
        numbers = output.to_keep(self.key, self.events.metadata["dataset"])
        if varying := _varying(earlier, output):
            # These cannot be compared, as with the time that a chunk took. The first values stay.
            options = task._options._replace(allow_changes=True, partial=True, run=0)
            with Task(self.book._open(), self.chunk, options, may_skip=False) as lenient:
                lenient._add_numbers({name: numbers.pop(name) for name in varying})
        task._add_numbers(numbers)


def _varying(earlier: Output | None, output: Output) -> list[str]:
    before = earlier.numbers if earlier else {}
    return [
        name
        for name, value in output.numbers.items()
        if name in before and not np.array_equal(before[name], value, equal_nan=True)
    ]


class _TracedTask(Task):
    def _finish(self, core: object) -> None:
        """Commits nothing."""


def trace(processor: Any, events: Any, book: Book) -> Any:
    """Runs the processor on made-up events, and commits nothing."""
    process = process_of(processor)
    if not _takes_task(process):
        return _call(process, events)
    with _TracedTask(book._open(), None, TaskOptions()) as task:
        return _call(process, events, task)


def process_of(processor: Any) -> Any:
    return getattr(processor, "process", processor)


def _takes_task(process: Callable[..., Any]) -> bool:
    """Whether it has a parameter named `task`, or needs a second argument."""
    signature = inspect.signature(process)
    try:
        signature.bind(None)
    except TypeError:
        return True
    return "task" in list(signature.parameters)[1:]


def _call(process: Callable[..., Any], events: Any, *task: Task) -> Any:
    named = inspect.signature(process).parameters.get("task")
    if task and named is not None and named.kind is not named.POSITIONAL_ONLY:
        return process(events, task=task[0])
    return process(events, *task)


def is_from_processor(error: BaseException) -> bool:
    """Whether the user's code or its input has failed, and not binfleet."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return not isinstance(error, Error) and any(f.f_code is _call.__code__ for f in frames)
