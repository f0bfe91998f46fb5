"""What `process` returns, taken apart into what a book keeps, and put together again.

An item's path is its keys in the nested dictionaries, and its name is those joined by "/". Names do
not tell 1 from "1", nor {"a/b": h} from {"a": {"b": h}}, so the ledger also gets the output's
layout: each path with its kind. That is text, which it keeps as the names of further numbers.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from coffea.processor import value_accumulator

from binfleet import Hist, Histogram, Selection, Task, TaskHistogram
from binfleet._spec import is_hist

Path: TypeAlias = tuple[Any, ...]
Layout: TypeAlias = list[tuple[Path, str]]  # Each path with its kind, which is one of these:

HISTOGRAM = "histogram"
FILLED = "filled"  # A histogram that the processor filled in its task, and did not return.
OTHER = "other"  # Anything that a book cannot keep.
_NUMBER = "number"  # Or a small array of numbers.
_VALUE = "value_accumulator"
_MAPPINGS: dict[str, Callable[[], dict[Any, Any]]] = {
    "dict": dict,
    "Counter": Counter,
    "defaultdict of int": partial(defaultdict, int),
    "defaultdict of float": partial(defaultdict, float),
}

_LAYOUT_PREFIX = "binfleet.coffea "
_LAYOUT_BYTES = 4000  # The limit for a name is 4,096.
_MAX_ARRAY_SIZE = 4096  # Ledgers are in the coordinator's memory.


def name_of(path: Path, key: str) -> str:
    """An output that is not a dictionary is named after the processor's key."""
    return "/".join(map(str, path)) if path else key


def is_mapping(kind: str) -> bool:
    return kind in _MAPPINGS


def histogram_paths(layout: Layout, key: str) -> dict[str, Path]:
    return {name_of(path, key): path for path, kind in layout if kind in (HISTOGRAM, FILLED)}


def check_names(layout: Layout, key: str) -> None:
    paths: dict[str, Path] = {}
    for path, kind in layout:
        name = name_of(path, key)
        if kind in (HISTOGRAM, _NUMBER, _VALUE) and paths.setdefault(name, path) != path:
            raise ValueError(
                f"the processor's outputs {list(paths[name])} and {list(path)} would both be "
                f"named {name!r}; rename one"
            )


class Output:
    """That of one chunk."""

    def __init__(self, returned: Any, key: str) -> None:
        self.histograms: dict[str, Any] = {}
        self.numbers: dict[str, Any] = {}
        self.others: dict[Path, Any] = {}
        self.layout: Layout = []
        if isinstance(returned, Task):
            returned = {name: returned[name] for name in sorted(returned._histograms)}
        for path, value in _walk((), {} if returned is None else returned):
            if isinstance(value, TaskHistogram) and value._name == name_of(path, key):
                self.layout.append((path, HISTOGRAM))  # It is in the task already.
                continue
            kind = _kind_of(value)
            self.layout.append((path, kind))
            if kind == HISTOGRAM:
                self.histograms[name_of(path, key)] = value
            elif kind == OTHER:
                self.others[path] = value
            elif kind not in _MAPPINGS:
                self.numbers[name_of(path, key)] = value.value if kind == _VALUE else value
        check_names(self.layout, key)

    def to_keep(self, key: str, dataset: object) -> dict[str, Any]:
        """The numbers for the chunk's ledger entry."""
        return self.numbers | dict.fromkeys(_encode_layout(self.layout, key, str(dataset)), 1)


def _walk(path: Path, value: Any) -> Iterator[tuple[Path, Any]]:
    yield path, value
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _walk((*path, _plain_key(key)), item)


def _plain_key(key: Any) -> Any:
    """An equal key that can be written as a Python literal."""
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, tuple):
        return tuple(map(_plain_key, key))
    if isinstance(key, str):
        return str.__str__(key)
    if key is None or isinstance(key, bool):
        return key
    if isinstance(key, int):
        return int(key)
    if isinstance(key, float) and np.isfinite(key):
        return float(key)
    raise TypeError(
        f"the keys of a processor's output must be strings, numbers or tuples of them, not {key!r}"
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating)


def _kind_of(value: Any) -> str:
    if isinstance(value, Histogram | Selection | Task | TaskHistogram):
        raise TypeError(
            f"the processor returns {value!r}, which is in a book already; leave it out"
        )
    if isinstance(value, Hist) or is_hist(value):
        return HISTOGRAM
    if isinstance(value, Counter):
        return "Counter"
    if isinstance(value, defaultdict) and value.default_factory in (int, float):
        return "defaultdict of int" if value.default_factory is int else "defaultdict of float"
    if isinstance(value, Mapping):
        return "dict"
    if _is_number(value):
        return _NUMBER
    if isinstance(value, value_accumulator) and _is_number(value.value):
        return _VALUE
    if type(value) is np.ndarray and value.dtype.kind in "iuf" and value.size <= _MAX_ARRAY_SIZE:
        return _NUMBER
    return OTHER


def _encode_layout(layout: Layout, key: str, dataset: str) -> list[str]:
    """Names that most chunks share, as the ledger then keeps them once."""
    # The first ties a chunk with no entries to its dataset, so that `drop` takes its numbers too.
    pieces: list[tuple[Any, ...]] = [(key, dataset)]
    paths = defaultdict(list)
    for path, kind in layout:
        paths[kind].append(path)
    for kind, listed in paths.items():
        size = _LAYOUT_BYTES
        for position, path in enumerate(listed):
            added = len(repr(path).encode()) + 2
            if size + added > _LAYOUT_BYTES:
                pieces.append((kind, position, []))
                size = 0
            pieces[-1][2].append(path)
            size += added
    return [_LAYOUT_PREFIX + repr(piece) for piece in pieces]


def is_layout(name: str) -> bool:
    return name.startswith(_LAYOUT_PREFIX)


@lru_cache(maxsize=1024)
def _parse(name: str) -> Any:
    return ast.literal_eval(name.removeprefix(_LAYOUT_PREFIX))


def decode_layout(names: Iterable[str]) -> Layout:
    pieces = sorted((p for p in map(_parse, names) if len(p) == 3), key=lambda p: (p[1], repr(p)))
    return [(path, kind) for kind, _, paths in pieces for path in paths]


def assemble(
    layout: Layout,
    key: str,
    histograms: Mapping[str, Any],
    numbers: Mapping[str, Any],
    others: Mapping[Path, Any],
) -> Any:
    """The output that the layout describes, less the histograms and others that are not given."""
    mappings: dict[Path, Any] = {}
    hists: dict[Path, Any] = {}
    sums: dict[Path, Any] = {}
    for path, kind in layout:
        name = name_of(path, key)
        if kind in _MAPPINGS:
            mappings[path] = _MAPPINGS[kind]()
        elif kind == HISTOGRAM and name in histograms:
            hists[path] = histograms[name]
        elif kind == _NUMBER:
            sums.setdefault(path, numbers[name])
        elif kind == _VALUE:
            sums[path] = value_accumulator(type(numbers[name]), numbers[name])
    items: dict[Path, Any] = {}
    for part in mappings, hists, others, sums:
        for path, item in part.items():
            items[path] = _add(items[path], item) if path in items else item
    for path, _ in layout:
        if path and path in items:
            items[path[:-1]][path[-1]] = items[path]
    return items.get((), {})


def _add(total: Any, item: Any) -> Any:
    """Chunks may return different kinds under one key, as the 0 that is the sum of nothing."""
    if _is_number(item) and item == 0:
        return total
    return (total.to_hist() if isinstance(total, Histogram) else total) + item
