"""The C++ client. Calls that wait or compute release the GIL."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Self, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Metadata: TypeAlias = dict[str, bool | int | float | str]
_Words: TypeAlias = NDArray[np.uint64]
_Ref: TypeAlias = tuple[str, int, int]  # Name, id, generation.
_TaskOptions: TypeAlias = tuple[bool, int, int, int, str, bool, int]
_Key: TypeAlias = tuple[str, int | None, int | None]  # Name, start, stop.
_Label: TypeAlias = int | str
_Booking: TypeAlias = tuple[str, Spec, Placement]
_Cells: TypeAlias = tuple[Spec, _Words]
_Coverage: TypeAlias = tuple[int, dict[str, int]]  # The book's tasks, and each histogram's.

VERSION: str
DEFAULT_ADDRESS: str

class AxisKind(Enum):
    Regular = 0
    Variable = 1
    Integer = 2
    Boolean = 3
    IntCategory = 4
    StrCategory = 5

class Transform(Enum):
    none = 0
    log = 1
    sqrt = 2
    pow = 3

class Storage(Enum):
    Double = 0
    Int64 = 1
    Weight = 2
    Mean = 3
    WeightedMean = 4

class Placement(Enum):
    auto = 0
    sharded = 1
    replicated = 2

class Axis:
    kind: AxisKind
    name: str
    label: str
    metadata: _Metadata
    underflow: bool
    overflow: bool
    circular: bool
    growth: bool
    nanflow: bool
    bins: int
    start: float
    stop: float
    transform: Transform
    power: float
    edges: list[float]
    integer_start: int
    integer_stop: int
    labels: list[int | str]
    grown: tuple[int, int, float, float]
    def as_booked(self) -> Axis: ...
    def first_label_of(self, other: Axis, /) -> int | None: ...
    @property
    def grows_range(self) -> bool: ...
    @property
    def size(self) -> int: ...
    @property
    def extent(self) -> int: ...

FLOW_LABELS: tuple[int, int, int]

def same_ends(a: Axis, b: Axis, /) -> bool: ...

class Spec:
    def __init__(
        self,
        axes: Sequence[Axis],
        storage: Storage,
        metadata: _Metadata,
        /,
        reproducible: bool = False,
        max_weight: float = 0.0,
    ) -> None: ...
    def copy_axes(self) -> list[Axis]: ...
    def equals(self, other: Spec, /) -> bool: ...
    @property
    def storage(self) -> Storage: ...
    @property
    def cell_words(self) -> int: ...
    @property
    def reproducible(self) -> bool: ...
    @property
    def max_weight(self) -> float: ...
    @property
    def metadata(self) -> _Metadata: ...

class LocatorKind(Enum):
    index = 0
    at = 1
    underflow = 2
    overflow = 3
    nan = 4

class Action(Enum):
    slice = 0
    sum = 1
    pick = 2
    choose = 3
    match = 4
    unite = 5
    rebin_edges = 6
    rebin_groups = 7
    group = 8
    group_inner = 9
    scale = 10
    scale_only = 11
    scale_all = 12

class OperationKind(Enum):
    product = 1
    quotient = 2
    reciprocal = 3
    scale = 4
    mismatch = 5
    min = 6
    max = 7
    rss = 8

_Locator: TypeAlias = tuple[LocatorKind, int | float | str, int]  # Kind, value, offset.
# As _indices.Step.
_Step: TypeAlias = tuple[
    Action,
    Sequence[_Locator | None],
    int,
    Sequence[float],
    Sequence[tuple[_Label, Sequence[_Label]]],
]

class Operation:
    def __init__(
        self,
        kind: OperationKind,
        operands: Sequence[Sequence[Term]],
        axis: int,
        rtol: float,
        atol: float,
        /,
    ) -> None: ...

class Term:
    def __init__(
        self,
        histogram: str,
        book: int,
        operation: Operation | None,
        steps: Sequence[tuple[int, _Step]],
        project: Sequence[int] | None,
        factor: float,
        remove: bool,
        /,
    ) -> None: ...

def result_spec(terms: Sequence[Term], specs: Sequence[Spec], /) -> Spec: ...
def to_accumulators(spec: Spec, words: _Words, /) -> None: ...
def from_accumulators(spec: Spec, words: _Words, /) -> None: ...
def add_cells(spec: Spec, into: _Words, words: _Words, /) -> None: ...

class Fill:
    """Values are None, a number, a contiguous array or a DLPack capsule.

    A coordinate is (axis name, values, strings, whether it spreads the weights).
    """

    def __init__(
        self,
        coordinates: list[tuple[str, object, list[str] | None, bool]],
        weight: object,
        sample: object,
        /,
    ) -> None: ...

def view_plain(
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    weight: object,
    sample: object,
    unwrap: Callable[[Any], Any],
    each: type,
    /,
) -> tuple[Fill | None, int | None, tuple[int | str, int] | None]:
    """A fill, or None if an argument would need converting, and the number of its GPU.

    It knows str, float, int, flat NumPy arrays, and one `each` with its weight matrix. If that has
    no labels, the last item is its axis and the matrix's width, which the caller must compare.
    `unwrap` turns anything else into a NumPy array, None, or a GPU array's address, shape, type
    code and GPU.
    """

def number_rows(rows: NDArray[np.uint8], codes: NDArray[np.uint32], /) -> list[int]: ...

class Backend:
    @property
    def stream(self) -> int: ...
    def synchronize(self) -> None: ...

def device_name(name: str, /) -> str: ...
def open_backend(name: str, /) -> Backend: ...

_Piece: TypeAlias = tuple[_Words, _Words]  # Rows of (first cell, count), and of a cell's words.
_Filled: TypeAlias = tuple[list[list[_Label]], list[_Piece]]  # With the labels of each block.

class ReadSink: ...

class CooBins(Enum):
    all = ...
    folded = ...
    inner = ...

class CooBuilder(ReadSink):
    def __init__(self, order: Sequence[int], bins: CooBins, /) -> None: ...
    def sort(self) -> int: ...
    def spec(self) -> Spec: ...
    def write(self, bins: NDArray[np.int64], words: _Words, /) -> None: ...

class CellRecorder(ReadSink):
    def __init__(self, order: Sequence[int], nanflow: set[str], /) -> None: ...
    def finish(self) -> tuple[Spec, _Filled]: ...

def number_listed(
    spec: Spec, bins: NDArray[np.int64], words: _Words, /
) -> tuple[Spec, _Filled]: ...

class LocalHistogram:
    @overload
    def __init__(self, spec: Spec, backend: Backend, words: _Words, /) -> None: ...
    @overload
    def __init__(
        self, spec: Spec, backend: Backend, blocks: list[list[_Label]], pieces: list[_Piece], /
    ) -> None: ...
    def add(self, fill: Fill, threads: int, /) -> None: ...
    def set(self, box: Sequence[tuple[int, int]], words: _Words, /) -> None: ...
    @staticmethod
    def evaluate(
        terms: Sequence[Term],
        histograms: Sequence[LocalHistogram],
        order: list[int],
        backend: Backend,
        /,
    ) -> LocalHistogram: ...
    def bytes(self) -> int: ...
    def spec(self) -> Spec: ...

def read_local(terms: Sequence[Term], histograms: Sequence[LocalHistogram], /) -> _Cells: ...
def stream_local(
    terms: Sequence[Term], histograms: Sequence[LocalHistogram], sink: ReadSink, /
) -> None: ...
def poisson_nll_local(
    observed: Sequence[Term],
    expected: Sequence[Term],
    histograms: Sequence[LocalHistogram],
    flow: bool,
    /,
) -> float: ...
def redact_urls(text: str, /) -> str: ...

class Task:
    def add(self, fill: Fill, target: tuple[str, Backend | None], /) -> None:
        """The target is a histogram, and the device that bins the rows."""
    def add_blocks(self, histogram: str, blocks: Sequence[Sequence[_Label]], /) -> list[int]:
        """Returns the number of each in this task."""
    def add_cells(self, histogram: str, runs: _Words, words: _Words, weighted: bool, /) -> None: ...
    def add_numbers(self, numbers: Sequence[tuple[str, Sequence[int], bool, list[Any]]], /) -> None:
        """Each is a name, a shape, whether the values are integers, and the values."""
    def commit(self) -> bool:
        """Returns whether the task was a duplicate."""
    @property
    def bytes_sent(self) -> int: ...
    @property
    def memory_bytes(self) -> int: ...

def exit_with_failure() -> None:
    """Makes the process's exit status 1, if it would be 0."""

class _AnyBook:
    @property
    def ref(self) -> _Ref: ...
    @property
    def revision(self) -> int: ...
    def names(self) -> list[str]: ...
    def spec(self, histogram: str, /) -> Spec: ...
    def new_task(self, key: _Key | None, options: _TaskOptions, /) -> Task: ...
    def is_counted(
        self, key: _Key, options: _TaskOptions, /, histograms: Sequence[str] = ()
    ) -> bool: ...
    def summarize(self) -> _Coverage: ...
    def add(self, histograms: Sequence[_Booking], booker: int, /) -> Self: ...
    def tasks(self, complete_only: bool = False) -> list[_Key]: ...
    def numbers(self) -> list[tuple[_Key, dict[str, Any]]]:
        """A single number is an int or a float, and an array is (dtype, shape, bytes)."""
    def entries(self) -> list[tuple[_Key, int | None, int, int, frozenset[str], frozenset[str]]]:
        """Each with its fingerprint, which format 1 lacks, its location, a number that is the same
        for entries with the same histograms and labels, the histograms that it filled, and those
        for which its key has not counted."""
    def read_all(self) -> list[tuple[str, _Cells]]: ...

class Book(_AnyBook):
    def remove(self, histograms: Sequence[str], /) -> Book: ...
    def reset(self, histograms: Sequence[str], /) -> Book: ...
    def drop(self, labels: dict[str, list[_Label]], /) -> Book: ...
    def read(self, terms: Sequence[Term], others: Sequence[Book], /) -> _Cells: ...
    def stream(self, terms: Sequence[Term], sink: ReadSink, others: Sequence[Book], /) -> None: ...
    def read_spec(self, terms: Sequence[Term], others: Sequence[Book], /) -> Spec: ...
    def poisson_nll(
        self,
        observed: Sequence[Term],
        expected: Sequence[Term],
        flow: bool,
        others: Sequence[Book],
        /,
    ) -> float: ...

class OfflineBook(_AnyBook):
    def save(self) -> None: ...
    def close(self, finished: bool, /) -> None: ...
    def snapshot(self, path: bytes, force: bool, /) -> None: ...
    def read(self, terms: Sequence[Term], /) -> _Cells: ...
    def stream(self, terms: Sequence[Term], sink: ReadSink, /) -> None: ...
    def read_spec(self, terms: Sequence[Term], /) -> Spec: ...
    def poisson_nll(
        self, observed: Sequence[Term], expected: Sequence[Term], flow: bool, /
    ) -> float: ...

def open_offline(
    path: bytes, histograms: Sequence[_Booking], force: bool, save_every: float, /
) -> OfflineBook: ...

class Fleet:
    def create_book(self, name: str, histograms: Sequence[_Booking], exist_ok: bool, /) -> Book: ...
    def open_book(self, ref: _Ref, revision: int, /) -> Book: ...
    def reset_book(self, ref: _Ref, /) -> Book: ...
    def delete_book(self, ref: _Ref, /) -> None: ...
    def summarize(self, ref: _Ref, seconds: float, /) -> _Coverage: ...
    def books(
        self,
    ) -> list[tuple[str, list[tuple[str, str, Placement, int, int, int]], int, str]]: ...
    def status(
        self,
    ) -> tuple[
        str,
        list[tuple[int, str, str, str, int, int, bool, bool, str]],
        tuple[int, int, int, str],
        int,
        int,
        bool,
        int,
        tuple[int, int, int, int, int],
        float,
        str,
        int,
        int,
        list[tuple[str, bool, int, int, int, str]],
        str,
        str,
        int,
        float,
        int,
    ]: ...
    def drain(self, worker: int, /) -> int: ...
    def retire(self, worker: int, /) -> list[str]: ...

def connect(address: str, patience: float, authority: str, token: str, /) -> Fleet: ...
def read_authority(path: bytes, /) -> str: ...
def find_token(path: bytes, /) -> str: ...
def parse_size(text: str, /) -> int: ...
def usable_memory_bytes() -> int: ...
def read_into(book: Book, term: Term, allocate: Callable[[Spec], _Words | None], /) -> bool: ...
def snapshot(book: Book, path: bytes, force: bool, /) -> None: ...
def load(path: bytes, names: Sequence[str], /) -> dict[str, _Cells]: ...
def load_filled(path: bytes, names: Sequence[str], /) -> dict[str, tuple[Spec, _Filled]]: ...
def restore(fleet: Fleet, name: str, path: bytes, /) -> Book: ...
def add_file(book: Book, path: bytes, count_copies: bool, /) -> bool: ...
def merge(
    output: bytes, inputs: list[bytes], force: bool, count_copies: bool, /
) -> list[bytes]: ...

class LocalFleet:
    @property
    def address(self) -> str: ...

def start_fleet(
    daemon: str,
    workers: int,
    device: str,
    listen: str,
    memory: int,
    log_level: str,
    credentials: bytes,
    insecure: bool,
    data_dir: bytes,
    coordinator_flags: list[str],
    /,
) -> LocalFleet: ...
