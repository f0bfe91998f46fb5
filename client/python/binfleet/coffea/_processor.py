"""Wraps a processor, so that each chunk's output goes to a book."""

import copy
import dis
import os
import time
import warnings
from typing import Any

import cloudpickle
from coffea.processor import ProcessorABC

from binfleet import Book, StateError, TaskKey
from binfleet._file_identity import task_name
from binfleet._fingerprint import stable_hash
from binfleet.coffea import _attempts, _job, _output, _runner
from binfleet.coffea._configuration import hash_processor, version_of
from binfleet.coffea._keys import chunk_key
from binfleet.coffea._ledger import ChunkLedger, Orders

# The keys of what a chunk returns to coffea, which adds these up.
_CHUNKS = "binfleet chunks"
_RAN = "binfleet ran"
_ERRORS = "binfleet errors"
_OTHERS = "binfleet others"
_UNKEPT = "binfleet unkept"


def _receipt() -> dict[str, Any]:
    return {_CHUNKS: set(), _RAN: 0, _ERRORS: [], _OTHERS: {}, _UNKEPT: []}


# Without processor_compression, coffea pickles or calls the wrapper once for each chunk. So a
# reading of the ledger is used for this long, for each task in it. An old one only costs work.
_SECONDS_PER_TASK = 1e-3


class Processor(ProcessorABC):  # type: ignore[misc]
    """Runs a coffea processor, or a function of the events, with a task of `book` for each chunk.

    The histograms that `process` returns are booked under their paths, such as "hists/pt", and its
    numbers are kept in the ledger. A `process(events, task)` may fill that task instead. `key`
    tells this processor's chunks from those of others in the book.

    A chunk is skipped if it has counted with the same code, attributes and fileset metadata.
    Otherwise it runs again, and other contents raise ConflictError. Two counted chunks of each
    dataset always do, which shows a changed file of corrections. With `allow_changes` all are
    skipped whatever has changed, so that only what the book lacks is run.
    """

    def __init__(
        self, processor: Any, book: Book, key: str, *, allow_changes: bool = False
    ) -> None:
        if isinstance(processor, type | Processor) or not callable(_attempts.process_of(processor)):
            raise TypeError(f"expected a processor's instance or a function, not {processor!r}")
        if not isinstance(book, Book):
            raise TypeError(f"expected a book, as from fleet.book(), not {type(book).__name__}")
        task_name(key)  # Checks the key.
        self._processor, self._book, self._key = processor, book, key
        self._allow_changes = bool(allow_changes)
        self._sent_job: _job.Job | None = None  # If set, `_processor` is a pickle.
        self._orders = Orders({}, frozenset(), frozenset())
        self._orders_expire = 0.0
        self._chunks_run = 0

    @property
    def chunks_run(self) -> int:
        """How many chunks the latest finished run has processed. It skipped the others."""
        return self._chunks_run

    def process(self, events: Any) -> Any:
        """Commits one chunk, and returns a receipt for `postprocess`."""
        if _runner.is_tracing(events):
            return _attempts.trace(self._copy_processor(), events, self._book)
        chunk = TaskKey(*chunk_key(events, self._key))
        try:
            job = self._sent_job or self._new_job()
            output = job.run(chunk, events, self._copy_processor)
        except Exception as error:
            if _attempts.is_from_processor(error) or not _runner.would_skip(error):
                raise
            return _receipt() | {_ERRORS: [error]}
        chunk = job.key_of(chunk)
        receipt = _receipt() | {_CHUNKS: {tuple(chunk)}}
        if output is not None:
            receipt |= {_RAN: 1, _OTHERS: output.others}
            if chunk.name in job.orders.former_names:
                numbers = output.to_keep(self._key, events.metadata["dataset"])
                receipt[_UNKEPT] = [(chunk, numbers)]
        return receipt

    def postprocess(self, accumulator: Any) -> Any:
        """Checks that the book has the run's chunks, and returns result()."""
        if not isinstance(accumulator, dict) or accumulator.keys() != _receipt().keys():
            raise StateError(
                f"a checkpointer has skipped chunks that book {self._book.name!r} lacks, since it "
                "saved them without binfleet.coffea.Processor; the book needs no checkpointer"
            )
        if errors := accumulator[_ERRORS]:
            errors[0].add_note(f"skipbadfiles would have hidden this, in {len(errors)} chunks")
            raise errors[0]
        ledger = ChunkLedger(self._book, self._key, dict(accumulator[_UNKEPT]))
        chunks = {TaskKey(*chunk) for chunk in accumulator[_CHUNKS]}
        self._check_counted(chunks, ledger)
        self._chunks_run = accumulator[_RAN]
        if (further := ledger.chunks() - chunks) and _runner.has_fileset():
            warnings.warn(
                f"the result also has {len(further)} chunks that counted in other runs, such as "
                f"{tuple(min(further))}; if this fileset replaces them, as after renaming a "
                "dataset or changing its files, drop their labels and run again",
                stacklevel=2,
            )
        return self._assemble(ledger, chunks, accumulator[_OTHERS])

    def result(self) -> Any:
        """The processor's output for all chunks that have counted under the key, in any run.

        Its histograms are handles, unless the processor has a `postprocess` that does something.
        That gets them as hist.Hist, and has the last word.
        """
        return self._assemble(ChunkLedger(self._book, self._key), set(), {})

    def _check_counted(self, chunks: set[TaskKey], ledger: ChunkLedger) -> None:
        where = f"book {self._book.name!r}"
        if lacking := ledger.lacking(chunks):
            raise StateError(
                f"histogram {min(lacking)!r} of {where} lacks chunks that this run has skipped; "
                "run again, without a checkpointer, to fill it"
            )
        if absent := chunks - ledger.chunks():
            raise StateError(
                f"{where} lacks {len(absent)} of this run's {len(chunks)} chunks, such as "
                f"{tuple(min(absent))}: a checkpointer has skipped them, or they were dropped "
                "meanwhile; run again without a checkpointer, which the book does not need"
            )

    def _assemble(
        self, ledger: ChunkLedger, chunks: set[TaskKey], others: dict[_output.Path, Any]
    ) -> Any:
        layout, numbers = ledger.layout(), ledger.sums()
        _output.check_names(layout, self._key)
        if (count := ledger.count_without_layout()) and (numbers or not layout):
            raise StateError(
                f"{count} chunks have counted under key {self._key!r} through chunk_key, so the "
                "book lacks their numbers; run those chunks too"
            )
        partial = self._find_partial(ledger, chunks)
        layout = [(path, kind) for path, kind in layout if path not in partial]
        others = {path: value for path, value in others.items() if path not in partial}
        names = [n for n in _output.histogram_paths(layout, self._key) if n in ledger.histograms]
        processor = self._copy_processor() if self._sent_job else self._processor
        postprocess = getattr(processor, "postprocess", None)
        if not callable(postprocess) or _does_nothing(postprocess):
            handles = {name: self._book[name] for name in names}
            return _output.assemble(layout, self._key, handles, numbers, others)
        hists = {name: self._book[name].to_hist() for name in names}
        output = _output.assemble(layout, self._key, hists, numbers, others)
        changed = postprocess(output)
        return output if changed is None else changed

    def _find_partial(self, ledger: ChunkLedger, chunks: set[TaskKey]) -> set[_output.Path]:
        """The outputs that cover only some of their chunks. It warns of them."""
        all_compared = not self._allow_changes and ledger.chunks() <= chunks
        causes = {
            "a book keeps only histograms and numbers, so anything else needs a run over all of "
            "its chunks": ledger.others_outside(chunks),
            "after a reset, a histogram needs a run over all of its chunks": ledger.unfilled(),
            "some chunks have counted before the processor returned that; run the whole fileset "
            "without allow_changes": set() if all_compared else ledger.added_by_edits(),
        }
        returned = {path for path, kind in ledger.layout() if kind != _output.FILLED}
        for cause, paths in causes.items():
            if names := sorted(_output.name_of(path, self._key) for path in paths & returned):
                warnings.warn(f"the result leaves out {', '.join(names)}: {cause}", stacklevel=4)
        return set().union(*causes.values())

    def _copy_processor(self) -> Any:
        """One for each chunk, since a processor may fill histograms that it keeps."""
        if self._sent_job is not None:
            return cloudpickle.loads(self._processor)
        try:
            return copy.deepcopy(self._processor)
        except Exception:  # processor_compression=None is for processors that cannot be copied.
            return self._processor

    def _new_job(self) -> _job.Job:
        if time.monotonic() >= self._orders_expire:
            ledger = ChunkLedger(self._book, self._key)
            self._orders = ledger.orders()
            self._orders_expire = time.monotonic() + len(ledger) * _SECONDS_PER_TASK
        sent = self._sent_job
        configuration = sent.configuration if sent else hash_processor(self._processor)
        version = sent.version if sent else version_of(configuration)
        booker = stable_hash(self._book._run.stamp().fingerprint, configuration, self._key)
        if any(plan.removed for plan in self._orders.plans.values()):
            # Counted chunks do have entries for a histogram that this run books a second time.
            booker = stable_hash(os.urandom(8))
        return _job.Job(
            self._book, self._key, self._allow_changes, configuration, version, booker, self._orders
        )

    def __getstate__(self) -> dict[str, Any]:
        """coffea pickles a processor as a run begins. A chunk that is skipped never loads it."""
        pickled = self._processor if self._sent_job else cloudpickle.dumps(self._processor)
        return vars(self) | {
            "_sent_job": self._new_job(),
            "_processor": pickled,
            "_orders_expire": 0,
        }

    def __repr__(self) -> str:
        return f"<binfleet.coffea.Processor {self._key!r} of book {self._book.name!r}>"


def _does_nothing(postprocess: Any) -> bool:
    """Whether its body is `pass` or `return accumulator`, as most are."""
    code = getattr(postprocess, "__code__", None)
    idle = ("RESUME", "NOP", "LOAD_FAST", "LOAD_CONST", "RETURN_")
    return code is not None and all(i.opname.startswith(idle) for i in dis.get_instructions(code))
