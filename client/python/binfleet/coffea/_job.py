"""The work on one chunk: to skip it, or to run the processor and commit its output."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from binfleet import Book, TaskKey
from binfleet._fingerprint import stable_hash
from binfleet._ledger import DerivedName, TaskOptions
from binfleet._task import raising_conflicts, record_path
from binfleet.coffea._attempts import Attempts
from binfleet.coffea._configuration import hash_state, with_version
from binfleet.coffea._keys import CHUNK_FIELDS, ledger_key
from binfleet.coffea._ledger import Orders, Plan
from binfleet.coffea._output import Output


@dataclass(frozen=True)
class Job:
    """What the chunks of one run share."""

    book: Book
    key: str
    allow_changes: bool
    configuration: int  # The hash of the processor.
    version: int  # That of the processor and the user's source.
    booker: int  # See TaskOptions.
    orders: Orders

    def run(self, chunk: TaskKey, events: Any, load_processor: Callable[[], Any]) -> Output | None:
        """Returns None if the chunk was skipped."""
        # The fileset's metadata configures the processor too, as with a cross section.
        metadata = events.metadata.items()
        own = sorted((str(k), hash_state(v)) for k, v in metadata if k not in CHUNK_FIELDS)
        options = partial(self._options, cast(DerivedName, chunk.name), own)
        plan = self.orders.plans.get(str(events.metadata["dataset"]))
        removed = plan.removed if plan else frozenset()
        is_sample = not self.allow_changes and self.key_of(chunk) in self.orders.samples
        if plan and not is_sample and self._skip(chunk, options(removed), plan):
            return None
        attempts = Attempts(self.book, self.key, chunk, options, removed, events, load_processor)
        return attempts.commit(is_sample)

    def key_of(self, chunk: TaskKey) -> TaskKey:
        return ledger_key(chunk, self.orders.former_names)

    def _options(self, name: DerivedName, metadata: object, removed: frozenset[str]) -> TaskOptions:
        """After `book.remove` a chunk runs once more, in case it still returns that histogram."""
        name = copy(name)
        name.variant += f" {stable_hash(self.configuration, metadata, sorted(removed))}"
        options = self.book._options(name, self.allow_changes)
        fingerprint = with_version(options.fingerprint, self.version)
        return options._replace(fingerprint=fingerprint, booker=self.booker)

    def _skip(self, chunk: TaskKey, options: TaskOptions, plan: Plan) -> bool:
        book = self.book._open()
        with raising_conflicts():
            counted = book.core.is_counted(chunk, options, plan.enough)
            if counted:
                record_path(book, chunk, options)
        return counted
