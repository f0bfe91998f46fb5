"""Wraps a processor, so that each chunk's output goes to a book."""

import copy
import dis
import os
import time
import warnings
from typing import Any

import cloudpickle
from coffea.processor import ProcessorABC

from binfleet import Book, StateError, TaskKey, _core
from binfleet._file_identity import task_name
from binfleet._fingerprint import stable_hash
from binfleet.coffea import _job, _output, _runner
from binfleet.coffea._configuration import hash_processor
from binfleet.coffea._keys import chunk_key
from binfleet.coffea._ledger import ChunkLedger, Plan

# The keys of what a chunk returns to coffea, which adds these up.
_CHUNKS = "binfleet chunks"
_RAN = "binfleet ran"
_ERRORS = "binfleet errors"
_OTHERS = "binfleet others"
_RECEIPT = {_CHUNKS, _RAN, _ERRORS, _OTHERS}

# Without processor_compression, coffea pickles or calls the wrapper once for each chunk. So a
# reading of the ledger is used for this long, for each task in it. An old one only costs work.
_SECONDS_PER_TASK = 1e-3


class Processor(ProcessorABC):  # type: ignore[misc]
    """Runs a coffea processor, or a function of the events, with a task of `book` for each chunk.

    The histograms that `process` returns are booked under their paths, such as "hists/pt", and its
    numbers are kept in the ledger. A `process(events, task)` may fill that task instead. `key`
    tells this processor's chunks from those of others in the book.

    A chunk is skipped if it has counted with the same code, attributes and fileset metadata.
    Otherwise it runs again, and other contents raise ConflictError. With `allow_changes` it is
    skipped whatever has changed, so that only what the book lacks is run.
    """

    def __init__(
        self, processor: Any, book: Book, key: str, *, allow_changes: bool = False
    ) -> None:
        if isinstance(processor, type | Processor) or not callable(_job.process_of(processor)):
            raise TypeError(f"expected a processor's instance or a function, not {processor!r}")
        if not isinstance(book, Book):
            raise TypeError(f"expected a book, as from fleet.book(), not {type(book).__name__}")
        task_name(key)  # Checks the key.
        self._processor, self._book, self._key = processor, book, key
        self._allow_changes = bool(allow_changes)
        self._sent_job: _job.Job | None = None  # If set, `_processor` is a pickle.
        self._plans: dict[str, Plan] = {}
        self._plans_expire = 0.0
        self._chunks_run = 0

    @property
    def chunks_run(self) -> int:
        """How many chunks the latest finished run has processed. It skipped the others."""
        return self._chunks_run

    def process(self, events: Any) -> Any:
        """Commits one chunk, and returns a receipt for `postprocess`."""
        if _runner.is_tracing(events):
            return _job.trace(self._copy_processor(), events, self._book)
        name, start, stop = chunk_key(events, self._key)
        try:
            job = self._sent_job or self._new_job()
            others = job.run(TaskKey(name, start, stop), events, self._copy_processor)
        except Exception as error:
            if _job.is_from_processor(error) or not _runner.would_skip(error):
                raise
            return {_CHUNKS: set(), _RAN: 0, _ERRORS: [error], _OTHERS: {}}
        chunks = {(_core.redact_urls(name), start, stop)}  # As the ledger has it.
        return {_CHUNKS: chunks, _RAN: int(others is not None), _ERRORS: [], _OTHERS: others or {}}

    def postprocess(self, accumulator: Any) -> Any:
        """Checks that the book has the run's chunks, and returns result()."""
        if not isinstance(accumulator, dict) or set(accumulator) != _RECEIPT:
            raise StateError(
                f"a checkpointer has skipped chunks that book {self._book.name!r} lacks, since it "
                "saved them without binfleet.coffea.Processor; the book needs no checkpointer"
            )
        if errors := accumulator[_ERRORS]:
            errors[0].add_note(f"skipbadfiles would have hidden this, in {len(errors)} chunks")
            raise errors[0]
        ledger = ChunkLedger(self._book, self._key)
        chunks = {TaskKey(*chunk) for chunk in accumulator[_CHUNKS]}
        self._check_counted(chunks, ledger)
        self._chunks_run = accumulator[_RAN]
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
        if (count := ledger.count_without_layout()) and numbers:
            raise StateError(
                f"{count} chunks have counted under key {self._key!r} through chunk_key, so the "
                "sums lack their numbers; run those chunks too"
            )
        partial = ledger.others_outside(chunks)
        if partial:
            names = sorted(_output.name_of(path, self._key) for path in partial)
            warnings.warn(
                f"the result leaves out {', '.join(names)}: a book keeps only histograms and "
                "numbers, so anything else needs a run over all of its chunks",
                stacklevel=3,
            )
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

    def _copy_processor(self) -> Any:
        """One for each chunk, since a processor may fill histograms that it keeps."""
        if self._sent_job is not None:
            return cloudpickle.loads(self._processor)
        try:
            return copy.deepcopy(self._processor)
        except Exception:  # processor_compression=None is for processors that cannot be copied.
            return self._processor

    def _new_job(self) -> _job.Job:
        if time.monotonic() >= self._plans_expire:
            ledger = ChunkLedger(self._book, self._key)
            self._plans = ledger.plans()
            self._plans_expire = time.monotonic() + len(ledger) * _SECONDS_PER_TASK
        sent = self._sent_job
        configuration = sent.configuration if sent else hash_processor(self._processor)
        booker = stable_hash(self._book._run.stamp().fingerprint, configuration, self._key)
        if any(plan.removed for plan in self._plans.values()):
            # Counted chunks do have entries for a histogram that this run books a second time.
            booker = stable_hash(os.urandom(8))
        return _job.Job(
            self._book, self._key, self._allow_changes, configuration, booker, self._plans
        )

    def __getstate__(self) -> dict[str, Any]:
        """coffea pickles a processor as a run begins. A chunk that is skipped never loads it."""
        pickled = self._processor if self._sent_job else cloudpickle.dumps(self._processor)
        return vars(self) | {
            "_sent_job": self._new_job(),
            "_processor": pickled,
            "_plans_expire": 0,
        }

    def __repr__(self) -> str:
        return f"<binfleet.coffea.Processor {self._key!r} of book {self._book.name!r}>"


def _does_nothing(postprocess: Any) -> bool:
    """Whether its body is `pass` or `return accumulator`, as most are."""
    code = getattr(postprocess, "__code__", None)
    idle = ("RESUME", "NOP", "LOAD_FAST", "LOAD_CONST", "RETURN_")
    return code is not None and all(i.opname.startswith(idle) for i in dis.get_instructions(code))
