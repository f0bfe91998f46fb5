"""The work on one chunk: to skip it, or to run the processor and commit its output."""

import inspect
import traceback
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from binfleet import Book, Error, Task, TaskKey
from binfleet._fingerprint import stable_hash
from binfleet._ledger import DerivedName, TaskOptions
from binfleet._task import raising_conflicts, record_path
from binfleet.coffea import _output
from binfleet.coffea._booking import book_new
from binfleet.coffea._configuration import hash_state
from binfleet.coffea._keys import CHUNK_FIELDS
from binfleet.coffea._ledger import Plan
from binfleet.coffea._output import Output


@dataclass(frozen=True)
class Job:
    """What the chunks of one run share."""

    book: Book
    key: str
    allow_changes: bool
    configuration: int  # The hash of the processor.
    booker: int  # See TaskOptions.
    plans: dict[str, Plan]

    def run(
        self, chunk: TaskKey, events: Any, load_processor: Callable[[], Any]
    ) -> dict[_output.Path, Any] | None:
        """Returns the results that a book cannot keep, or None if the chunk was skipped."""
        dataset = str(events.metadata["dataset"])
        options = partial(self._options, cast(DerivedName, chunk.name), events.metadata)
        plan = self.plans.get(dataset)
        removed = plan.removed if plan else frozenset()
        if plan and self._skip(chunk, options(removed), plan):
            return None

        def begin(still_removed: frozenset[str]) -> Task:
            return Task(self.book._open(), chunk, options(still_removed), may_skip=False)

        process = process_of(load_processor())
        if _takes_task(process):
            with begin(removed) as task:
                output = Output(_call(process, events, task), self.key)
                self._add(output, task, dataset)
        else:
            output = Output(_call(process, events), self.key)
            with begin(removed.difference(output.histograms)) as task:
                self._add(output, task, dataset)
        return output.others

    def _options(
        self, name: DerivedName, metadata: dict[str, Any], removed: frozenset[str]
    ) -> TaskOptions:
        """The fileset's metadata configures the processor too, as with a cross section.

        After `book.remove` a chunk runs once more, in case it still returns that histogram.
        """
        own = sorted((str(k), hash_state(v)) for k, v in metadata.items() if k not in CHUNK_FIELDS)
        name = copy(name)
        name.variant += f" {stable_hash(self.configuration, own, sorted(removed))}"
        return self.book._options(name, self.allow_changes)._replace(booker=self.booker)

    def _skip(self, chunk: TaskKey, options: TaskOptions, plan: Plan) -> bool:
        book = self.book._open()
        with raising_conflicts():
            counted = book.core.is_counted(chunk, options, plan.enough)
            if counted:
                record_path(book, chunk, options)
        return counted

    def _add(self, output: Output, task: Task, dataset: str) -> None:
        filled = sorted(
            task._histograms.difference(_output.histogram_paths(output.layout, self.key))
        )
        book_new(self.book, output.histograms, self.booker)
        for name, histogram in output.histograms.items():
            try:
                task[name] += histogram
            except ValueError as error:
                error.add_note(f"To book it anew, call book.remove({name!r}) and run again.")
                raise
        layout = output.layout + [((name,), _output.FILLED) for name in filled]
        encoded = _output.encode_layout(layout, self.key, dataset)
        task._add_numbers(output.numbers | dict.fromkeys(encoded, 1))


class _TracedTask(Task):
    def commit(self) -> None:
        self.abandon()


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
