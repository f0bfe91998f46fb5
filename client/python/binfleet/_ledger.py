"""The keys of tasks."""

import bisect
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from binfleet import _core

# A look-up takes a round trip, so for more keys than this the ledger is listed.
MAX_LOOKUPS = 100

Number: TypeAlias = "int | float | np.ndarray[Any, Any]"


class TaskKey(NamedTuple):
    """Entries [start, stop) of the input `name`; all of it, if both are None."""

    name: str
    start: int | None = None
    stop: int | None = None


class TaskOptions(NamedTuple):
    """As in fleet.proto."""

    allow_changes: bool = False
    fingerprint: int = 0
    run: int = 0
    location: int = 0
    former_name: str = ""
    partial: bool = False
    booker: int = 0


class DerivedName(str):
    """A task's name that binfleet made from its input's identity, so that it cannot collide."""

    location: int = 0  # See TaskOptions.
    former: str = ""  # The name that ledgers of format 1 have.
    variant: str = ""  # What else must be as before for the work to be skipped.


def make_key(name: str, start: int | None = None, stop: int | None = None) -> TaskKey:
    if not isinstance(name, str):
        raise TypeError(f"the name of a task is a string, not {type(name).__name__}")
    name.encode()  # Raises a ValueError for a file name that is not UTF-8.
    if not name:
        raise ValueError("the name of a task is empty")
    if start is None and stop is None:
        return TaskKey(name)
    if start is None or stop is None:
        raise ValueError(f"task {name!r} needs both start and stop, or neither")
    start, stop = operator.index(start), operator.index(stop)
    if not 0 <= start <= stop < 2**64:
        raise ValueError(f"task {name!r} needs 0 <= start <= stop, not {start} and {stop}")
    return TaskKey(name, start, stop)


def numbers(book: _core.Book) -> dict[TaskKey, dict[str, Number]]:
    """The numbers that are kept with each task that has any, in the order of commit."""
    found: dict[TaskKey, dict[str, Number]] = {}
    for key, named in book.numbers():
        own = found.setdefault(TaskKey(*key), {})
        for name, value in named.items():
            if isinstance(value, tuple):
                dtype, shape, data = value
                own[name] = np.frombuffer(data, dtype).reshape(shape).copy()
            else:
                own[name] = value
    return found


def missing(
    keys: list[TaskKey],
    is_counted: Callable[[TaskKey], bool],
    list_ledger: Callable[[], list[TaskKey]],
) -> list[TaskKey]:
    """As `uncovered`, but it lists the ledger only if looking the keys up does not settle it."""
    if len(keys) > MAX_LOOKUPS:
        return uncovered(keys, list_ledger())

    def find(key: TaskKey) -> bool | None:
        try:
            return is_counted(key)
        except ValueError:  # The key overlaps another, or its name is too long to have counted.
            return None

    def covered(key: TaskKey) -> bool | None:
        found = find(key)
        if found or key.start is None:
            return bool(found)
        if found is False and key.start != key.stop:  # An empty range overlaps nothing.
            return False
        # None here means that the ledger has split this input in another way.
        return find(TaskKey(key.name))

    absent = []
    for key in keys:
        answers = [covered(key._replace(name=name)) for name in _ledger_names(key)]
        if any(answers):
            continue
        if None in answers:
            return uncovered(keys, list_ledger())
        absent.append(key)
    return absent


def _ledger_names(key: TaskKey) -> set[str]:
    """The names under which the key may have counted."""
    return {key.name, _core.redact_urls(key.name), getattr(key.name, "former", "")} - {""}


def uncovered(keys: Iterable[TaskKey], ledger: list[TaskKey]) -> list[TaskKey]:
    """The keys with entries that the ledger lacks, however it has split the inputs."""
    counted = set(ledger)
    # For each name, where the runs of counted entries start and stop, in turn.
    bounds: defaultdict[str, list[int]] = defaultdict(list)
    ranges = [(n, a, b) for n, a, b in ledger if a is not None and b is not None and a < b]
    for name, start, stop in sorted(ranges):
        if bounds[name][-1:] == [start]:
            bounds[name][-1] = stop
        else:
            bounds[name] += start, stop

    def covered(key: TaskKey) -> bool:
        if key in counted or TaskKey(key.name) in counted:
            return True
        if key.start is None or key.stop is None:
            return False
        after = bisect.bisect_right(bounds[key.name], key.start)
        return after % 2 == 1 and key.stop <= bounds[key.name][after]

    return [
        key for key in keys if not any(covered(key._replace(name=n)) for n in _ledger_names(key))
    ]
