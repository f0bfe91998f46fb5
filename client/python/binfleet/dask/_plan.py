"""Compares the chunks of a call with the ledger, and runs those that have not counted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

from dask.task_spec import Task, TaskRef
from dask.typing import Key

from binfleet import Book
from binfleet.dask._scheduler import Graph, compute


@dataclass(frozen=True)
class Summary:
    """How many chunks a call has counted, and how many it found in the ledger and skipped."""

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
    """A collection or a file. Its tasks are named by the stem, a space and the fingerprint."""

    stem: str
    # Of the data and the code. The ledger holds at most one for a stem.
    fingerprint: str
    chunks: Sequence[Chunk]
    # If not, the ranges number the chunks, and only the fingerprint tells where they were cut.
    by_rows: bool = True

    @property
    def name(self) -> str:
        return f"{self.stem} {self.fingerprint[:12]}"


class _Ledger:
    def __init__(self, book: Book) -> None:
        self._fingerprints: dict[str, set[str]] = {}
        self._ranges: dict[str, set[tuple[int | None, int | None]]] = {}
        for name, start, stop in book.tasks():
            stem, _, fingerprint = name.rpartition(" ")
            self._fingerprints.setdefault(stem, set()).add(fingerprint)
            self._ranges.setdefault(stem, set()).add((start, stop))

    def adopt(self, source: Source) -> Source:
        """`source` under the fingerprint that its chunks have counted with, if any have."""
        known = self._fingerprints.get(source.stem, {source.fingerprint})
        return replace(source, fingerprint=min(known))

    def has_other_work(self, source: Source) -> bool:
        known = self._fingerprints.get(source.stem, ())
        return any(f"{source.stem} {fingerprint}" != source.name for fingerprint in known)

    def missing(self, source: Source) -> list[Chunk]:
        counted = self._ranges.get(source.stem, set())
        if counted - {(chunk.start, chunk.stop) for chunk in source.chunks}:
            raise ValueError(
                f"{source.stem!r} has counted in other chunks than these; split the input as"
                " before, reset the book or, if this is other data, give it another key"
            )
        if self.has_other_work(source):
            advice = ", or pass allow_changes=True to add only the missing chunks"
            raise ValueError(
                f"{source.stem!r} has counted with other data or code; give other work another"
                f" key, or reset the book to start again{advice if source.by_rows else ''}"
            )
        return [chunk for chunk in source.chunks if (chunk.start, chunk.stop) not in counted]


def _run_chunk(book: Book, name: str, chunk: Chunk, *inputs: Any) -> None:
    with book.task(name, chunk.start, chunk.stop) as task:
        if not task.counted:  # Dask runs a finished task again when its worker is lost.
            chunk.fill(task, *inputs)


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
    ledger = _Ledger(book)
    if allow_changes:
        sources = [ledger.adopt(source) if source.by_rows else source for source in sources]
    missing = [(source, chunk) for source in sources for chunk in ledger.missing(source)]
    skipped = sum(len(source.chunks) for source in sources) - len(missing)

    prefix = f"binfleet-fill-{uuid4().hex}"  # Dask must not answer from an earlier call.
    tasks: dict[Key, Task] = {}
    for index, (source, chunk) in enumerate(missing):
        call = partial(_run_chunk, book, source.name, chunk)
        tasks[prefix, index] = Task((prefix, index), call, *map(TaskRef, chunk.inputs))
    compute({**graph, **tasks}, list(tasks), retries=retries, label=label, done=skipped)

    ledger = _Ledger(book)
    for source in filter(ledger.has_other_work, sources):
        raise ValueError(
            f"another call used {source.stem!r} for other data or code at the same time, and both"
            " have counted; reset the book unless that was meant"
        )
    return Summary(counted=len(missing), skipped=skipped)
