"""Compares the chunks of a call with the ledger, and runs those that have not counted."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import dask.task_spec
from dask.tokenize import tokenize
from dask.typing import Key

from binfleet import Book, ConflictError, Task, TaskKey
from binfleet._addend import Addend
from binfleet._fill import Rows
from binfleet._ledger import DerivedName, TaskOptions
from binfleet._task import record_path
from binfleet.dask._scheduler import Graph, compute


@dataclass(frozen=True)
class Summary:
    """How many chunks a call has counted, and how many had counted already."""

    counted: int
    skipped: int


@dataclass(frozen=True)
class Chunk:
    start: int
    stop: int
    # Takes the open task, and the results of `inputs`.
    fill: Callable[..., object]
    inputs: Sequence[Key] = ()


@dataclass(frozen=True)
class Source:
    """A collection or a file, whose chunks are tasks of one name."""

    # Its variant is Dask's token of the arguments. Its former name is a stem, which ledgers of
    # format 1 follow with a space and 12 digits of that token.
    name: DerivedName
    description: str
    chunks: Sequence[Chunk]
    # If not, the ranges number the chunks, and only the contents tell where they were cut.
    by_rows: bool = True
    histogram: str | None = None  # The only one that it fills, if that is known.


class _Job(NamedTuple):
    key: TaskKey
    options: TaskOptions
    chunk: Chunk


class _Ledger:
    def __init__(self, book: Book) -> None:
        # For each name and range, the entries' fingerprints. Those of format 1 have None.
        self._fingerprints: dict[str, dict[TaskKey, set[int | None]]] = defaultdict(dict)
        self._by_location: dict[int, str] = {}
        self._by_stem: dict[str, str] = {}
        self.kinds: dict[TaskKey, tuple[int, ...]] = {}  # Equal for equal histograms and labels.
        self.lacking: dict[TaskKey, frozenset[str]] = {}  # Histograms that were added or reset.
        for key, fingerprint, location, kind, _, lacking in book._open().core.entries():
            self.lacking[TaskKey(*key)] = lacking
            self.kinds[TaskKey(*key)] = (*self.kinds.get(TaskKey(*key), ()), kind)
            self._fingerprints[key[0]].setdefault(TaskKey(*key), set()).add(fingerprint)
            if location:
                self._by_location.setdefault(location, key[0])
            if fingerprint is None:
                self._by_stem[key[0].rpartition(" ")[0]] = key[0]

    def name_of(self, source: Source, allow_changes: bool) -> str:
        """The name that the source's chunks have counted under, if any have."""
        name = source.name
        if name in self._fingerprints:
            return str(name)
        if former := self._by_stem.get(name.former):
            if allow_changes or former == f"{name.former} {name.variant[:12]}":
                return former
            raise _conflict(source, "has counted with other data or code")
        if earlier := self._by_location.get(name.location):
            if allow_changes:
                return earlier
            raise _conflict(source, "has been rewritten or has grown since it counted")
        return str(name)

    def counted(self, name: str) -> dict[TaskKey, set[int | None]]:
        return self._fingerprints.get(name, {})

    def has_path(self, name: DerivedName) -> bool:
        return name.location in self._by_location


def _conflict(source: Source, cause: str) -> ConflictError:
    advice = ", or pass allow_changes=True to add only the missing chunks" if source.by_rows else ""
    return ConflictError(
        f"{source.description} {cause}; give other work another key, drop its labels, or reset the"
        f" book to start again{advice}"
    )


class _RecordingTask(Task):
    """A task that records its fills, and sends none."""

    def __init__(self, book: Book, job: _Job) -> None:
        super().__init__(book._open(), job.key, job.options, may_skip=False)
        self.fills: list[str] = []

    def _add(self, histogram: str, rows: Rows) -> None:
        self.fills.append(tokenize(histogram, rows.columns))

    def _add_cells(self, histogram: str, addend: Addend) -> None:
        self.fills.append(tokenize(histogram, *addend))


def _is_repeatable(book: Book, job: _Job, inputs: Sequence[Any]) -> bool:
    tasks = _RecordingTask(book, job), _RecordingTask(book, job)
    for task in tasks:
        with task:
            job.chunk.fill(task, *inputs)
            task.abandon()
    return tasks[0].fills == tasks[1].fills


def _fill(book: Book, job: _Job, *inputs: Any) -> None:
    with Task(book._open(), job.key, job.options) as task:
        if not task.counted:  # Dask runs a finished task again when its worker is lost.
            job.chunk.fill(task, *inputs)


def _verify(book: Book, job: _Job, *inputs: Any) -> None:
    """Fills a counted chunk again, so that the fleet compares the contents."""

    def repeat(options: TaskOptions) -> None:
        with Task(book._open(), job.key, options, may_skip=False) as task:
            job.chunk.fill(task, *inputs)

    try:
        repeat(job.options._replace(run=0))
    except ConflictError:
        if _is_repeatable(book, job, inputs):
            raise
        # Unseeded random numbers: the chunk passes as a retry, if it was this run that counted it.
        repeat(job.options)


def _plan(
    book: Book, ledger: _Ledger, sources: Sequence[Source], allow_changes: bool
) -> tuple[list[_Job], list[_Job], list[_Job]]:
    """The chunks to verify, those that have yet to count for some histogram, and the new ones."""
    incomplete: list[_Job] = []
    changed: list[_Job] = []
    unchanged: list[_Job] = []
    missing: list[_Job] = []
    distinct: dict[str, Source] = {}
    for source in sources:
        distinct.setdefault(source.name, source)  # Replicas share a name.
    for source in distinct.values():
        trusted = allow_changes and source.by_rows
        name = ledger.name_of(source, trusted)
        options = book._options(source.name, trusted)._replace(former_name="")
        jobs = [_Job(TaskKey(name, c.start, c.stop), options, c) for c in source.chunks]
        counted = ledger.counted(name)
        if counted.keys() - {job.key for job in jobs}:
            raise _conflict(
                replace(source, by_rows=False),
                "has counted in other chunks than these, so split the input as before",
            )
        for job in jobs:
            if job.key not in counted:
                missing.append(job)
            elif (lacking := ledger.lacking[job.key]) and source.histogram in {None, *lacking}:
                incomplete.append(job)
            elif not trusted and None not in counted[job.key]:
                (unchanged if counted[job.key] == {options.fingerprint} else changed).append(job)
    # Fingerprints do not cover data files such as corrections, so the largest chunk is verified
    # for each set of labels, which usually means each dataset.
    unchanged.sort(key=lambda job: job.chunk.stop - job.chunk.start, reverse=True)
    largest = {ledger.kinds[job.key]: job for job in reversed(unchanged)}
    return changed + list(largest.values()), incomplete, missing


def _record_paths(book: Book, ledger: _Ledger, sources: Sequence[Source]) -> None:
    """Of replicas and moved files, so that one which grows there is refused."""
    filled: set[str] = set()
    for source in sources:
        name = source.name
        is_copy = name in filled or bool(ledger.counted(name))
        if is_copy and source.chunks and not ledger.has_path(name):
            key = TaskKey(name, source.chunks[0].start, source.chunks[0].stop)
            options = book._options(name, allow_changes=False)._replace(former_name="")
            record_path(book._open(), key, options)
        if not is_copy and ledger.name_of(source, allow_changes=True) == name:
            filled.add(name)


def run(
    book: Book,
    sources: Sequence[Source],
    graph: Graph,
    *,
    allow_changes: bool,
    retries: int,
    label: str | None,
) -> Summary:
    """Fills the missing chunks, whose inputs `graph` makes. A refusal comes before any fill."""

    def run_jobs(action: Callable[..., None], jobs: list[_Job], done: int) -> None:
        prefix = f"binfleet-fill-{uuid4().hex}"  # Dask must not answer from an earlier call.
        tasks: dict[Key, Any] = {}
        for index, job in enumerate(jobs):
            inputs = map(dask.task_spec.TaskRef, job.chunk.inputs)
            call = partial(action, book, job)
            tasks[prefix, index] = dask.task_spec.Task((prefix, index), call, *inputs)
        shown = label if action is _fill or len(jobs) > 1 else None
        compute({**graph, **tasks}, list(tasks), retries=retries, label=shown, done=done)

    ledger = _Ledger(book)
    to_verify, incomplete, missing = _plan(book, ledger, sources, allow_changes)
    skipped = sum(len(source.chunks) for source in sources) - len(incomplete) - len(missing)
    run_jobs(_verify, to_verify, 0)
    run_jobs(_verify, incomplete, skipped)  # A repeat adds the histograms that its key lacks.
    run_jobs(_fill, missing, skipped + len(incomplete))
    _record_paths(book, ledger, sources)
    return Summary(counted=len(incomplete) + len(missing), skipped=skipped)
