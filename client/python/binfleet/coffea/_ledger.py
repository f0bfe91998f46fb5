"""What a book's ledger says of the chunks of one processor."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

from binfleet import Book, TaskKey, _ledger
from binfleet._file_identity import task_name
from binfleet._ledger import Number
from binfleet.coffea import _output
from binfleet.coffea._additions import Version, added_paths
from binfleet.coffea._configuration import version_in
from binfleet.coffea._keys import is_former, key_and_dataset, work_item_keys
from binfleet.coffea._output import Layout

_Item = TypeVar("_Item")


def missing(book: Book, work_items: Iterable[_Item], key: str) -> list[_Item]:
    """Those of `runner.preprocess(fileset)` that are still to run, to be passed to the runner.

    They are the chunks that have not counted under `key`, or not for a histogram that was added or
    reset since. Edits to the code make no difference here.
    """
    items = list(work_items)
    keys = work_item_keys(items, key)
    absent = set(_ledger.uncovered(keys, ChunkLedger(book, key).complete()))
    return [item for item, chunk in zip(items, keys, strict=True) if chunk in absent]


class Plan(NamedTuple):
    """What the counted chunks of one dataset have in common."""

    # A chunk that has filled these has nothing to add to others. If empty, the fleet decides.
    enough: list[str]
    removed: frozenset[str]  # Histograms that they have returned, and that the book lacks.


class Orders(NamedTuple):
    """What a run needs to know of the ledger."""

    plans: dict[str, Plan]  # By dataset.
    samples: frozenset[TaskKey]  # Counted chunks that are done again, and compared.
    former_names: frozenset[str]  # See DerivedName.


@dataclass(frozen=True)
class _Group:
    """What the ledger says alike of many tasks."""

    key: str | None  # None if they are not chunks.
    dataset: str
    encoded_layout: tuple[str, ...]
    filled: frozenset[str]
    uncounted: frozenset[str]  # The histograms that were added or reset since.
    version: int  # Of the processor that ran last.

    @cached_property
    def layout(self) -> Layout:
        return _output.decode_layout(self.encoded_layout)

    @cached_property
    def histograms(self) -> dict[str, _output.Path]:
        return _output.histogram_paths(self.layout, self.key or "")

    def is_of_another_dataset(self, name: str) -> bool:
        """Whether it is the name of one of its histograms, but for the dataset on the path."""
        return any(
            f"/{name}/".startswith(before) and f"/{name}/".endswith(after)
            for before, after in self._around_dataset
        )

    @cached_property
    def _around_dataset(self) -> list[tuple[str, str]]:
        tied = (name for name, path in self.histograms.items() if self.dataset in path)
        parts = (f"/{name}/".partition(f"/{self.dataset}/") for name in tied)
        return [(f"{before}/", f"/{after}") for before, _, after in parts]


class ChunkLedger:
    """One reading of the ledger."""

    def __init__(
        self, book: Book, key: str, unkept: Mapping[TaskKey, dict[str, Number]] | None = None
    ) -> None:
        """`unkept` has numbers for the chunks whose entries cannot take any, as in format 1."""
        task_name(key)  # Checks the key.
        self._key = key
        self._groups: dict[_Group, list[TaskKey]] = defaultdict(list)
        self._numbers: dict[str, list[Number]] = defaultdict(list)
        self.histograms = frozenset(book)
        core = book._open().core
        filled: dict[TaskKey, frozenset[str]] = defaultdict(frozenset)
        latest: dict[
            TaskKey, tuple[frozenset[str], int]
        ] = {}  # In the order of their last entries.
        for entry, fingerprint, _, _, names, absent in core.entries():
            chunk = TaskKey(*entry)
            filled[chunk] |= names
            latest.pop(chunk, None)
            latest[chunk] = absent, version_in(fingerprint or 0)
        self._filled = filled
        numbers = {**(unkept or {}), **_ledger.numbers(core)}
        parse = cache(key_and_dataset)
        for chunk in latest:
            owner, dataset = parse(chunk.name) or (None, "")
            own = numbers.get(chunk, {})
            layout = tuple(filter(_output.is_layout, own))
            group = _Group(owner, dataset, layout, filled[chunk], *latest[chunk])
            self._groups[group].append(chunk)
            for name in own.keys() - layout if owner == key else ():
                self._numbers[name].append(own[name])
        self._own = [group for group in self._groups if group.key == key]

    def __len__(self) -> int:
        return sum(map(len, self._groups.values()))

    def chunks(self) -> set[TaskKey]:
        return {chunk for group in self._own for chunk in self._groups[group]}

    @cached_property
    def _datasets(self) -> dict[str, set[str | None]]:
        """For each histogram that chunks have returned: the datasets that its path ties it to.

        None stands for any dataset. The set is empty if only other processors have returned it.
        """
        datasets: dict[str, set[str | None]] = {}
        for group in self._groups:
            for name, path in group.histograms.items():
                tied = datasets.setdefault(name, set())
                if group.key == self._key:
                    tied.add(group.dataset if group.dataset in path else None)
        return datasets

    def _lacking(self, group: _Group) -> set[str]:
        """The histograms that these tasks have not counted for, and may have entries for."""

        def may_fill(name: str) -> bool:
            if name in self._datasets:
                return not self._datasets[name].isdisjoint((None, group.dataset))
            return not group.is_of_another_dataset(name)

        return set(filter(may_fill, group.uncounted))

    def complete(self) -> list[TaskKey]:
        """The tasks that have nothing left to add."""
        groups = (group for group in self._groups if not self._lacking(group))
        return [chunk for group in groups for chunk in self._groups[group]]

    def lacking(self, chunks: set[TaskKey]) -> set[str]:
        """The histograms that some of these chunks have counted without."""
        groups = (group for group in self._own if not chunks.isdisjoint(self._groups[group]))
        return set().union(*map(self._lacking, groups))

    def orders(self) -> Orders:
        names = {chunk.name for chunk in self.chunks()}
        return Orders(
            self._plans(), frozenset(self._samples()), frozenset(filter(is_former, names))
        )

    def _samples(self) -> Iterator[TaskKey]:
        """No fingerprint sees a file of corrections, so a rerun compares these with the ledger.

        They are each dataset's first and last chunk, among the larger and fuller ones. The last
        shows what a run has added beside a first that was refused.
        """
        datasets = {c: g.dataset for g in self._own if g.layout for c in self._groups[g]}
        weights: dict[str, dict[TaskKey, float]] = defaultdict(dict)
        for chunk, names in self._filled.items():
            if chunk in datasets:
                size = (chunk.stop or 0) - (chunk.start or 0)
                weights[datasets[chunk]][chunk] = size * (len(names) or 0.1)
        for own in weights.values():
            least = max(own.values()) / 2
            telling = [chunk for chunk, weight in own.items() if weight >= least]
            yield from (telling[0], telling[-1])

    def _plans(self) -> dict[str, Plan]:
        """For each dataset that has chunks, unless some have results that only a run can give."""
        by_dataset = defaultdict(list)
        for group in self._own:
            by_dataset[group.dataset].append(group)
        return {
            dataset: self._plan(groups)
            for dataset, groups in by_dataset.items()
            if all(g.layout and all(kind != _output.OTHER for _, kind in g.layout) for g in groups)
        }

    def _plan(self, groups: list[_Group]) -> Plan:
        common = frozenset.intersection(*(group.filled for group in groups))
        # A chunk with no entries has filled, with no cells, those that it returned.
        common = common or self.histograms.intersection(*(group.histograms for group in groups))
        returned = frozenset().union(*(group.histograms for group in groups))
        complete = not any(map(self._lacking, groups))
        return Plan(sorted(common) if complete else [], returned - self.histograms)

    def layout(self) -> Layout:
        """That of all chunks' outputs together."""
        return list(dict.fromkeys(item for group in self._own for item in group.layout))

    def count_without_layout(self) -> int:
        """How many chunks have counted through `chunk_key`, and so without their numbers."""
        return sum(len(self._groups[group]) for group in self._own if not group.layout)

    def others_outside(self, chunks: set[TaskKey]) -> set[_output.Path]:
        """Where chunks other than these have returned what the book cannot keep."""
        groups = (group for group in self._own if not chunks.issuperset(self._groups[group]))
        return {path for group in groups for path, kind in group.layout if kind == _output.OTHER}

    def unfilled(self) -> set[_output.Path]:
        """The histograms that were reset, and that some of their chunks have yet to fill again."""
        return {
            group.histograms[name]
            for group in self._own
            for name in group.uncounted.intersection(group.histograms)
        }

    def added_by_edits(self) -> set[_output.Path]:
        """The numbers and histograms that the chunks of an older version of the processor lack."""
        versions: dict[int, Version] = defaultdict(lambda: Version(set(), {}))
        for group in self._own:
            if group.layout:
                versions[group.version].datasets.add(group.dataset)
                versions[group.version].paths.update(group.layout)
        lacking = set().union(*map(self._lacking, self._own))
        whole = {p for group in self._own for n, p in group.histograms.items() if n not in lacking}
        return set(added_paths(list(versions.values()))) - whole

    def sums(self) -> dict[str, Any]:
        return {name: _sum(values) for name, values in self._numbers.items()}


def _sum(values: list[Any]) -> Any:
    """Single numbers are summed exactly, so the order of the chunks makes no difference."""
    total = sum(values)
    return math.fsum(values) if isinstance(total, float) and math.isfinite(total) else total
