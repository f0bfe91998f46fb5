"""UHI's indices and hist's shorthands, as steps that the C++ library resolves."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

from binfleet._core import Action, LocatorKind

_FAR = 2**62  # Beyond every axis.


Label: TypeAlias = str | int


class Locator(NamedTuple):
    kind: LocatorKind
    # A tuple defers a user's locator until the read: the function, what it indexed, and the axis.
    value: Any = 0
    offset: int = 0


class Step(NamedTuple):
    """What is done to one axis. The bins of a slice, a sum or a rebin are its start and stop."""

    action: Action
    bins: tuple[Locator | None, ...] = (None, None)
    rebin: int = 1
    numbers: tuple[float, ...] = ()  # Edges, sizes of groups of bins, or factors.
    groups: tuple[tuple[Label, tuple[Label, ...]], ...] = ()

    @property
    def removes_axis(self) -> bool:
        return self.action in (Action.sum, Action.pick)


KEEP = Step(Action.slice)
SUM = Step(Action.sum)
SUM_INNER = Step(Action.sum, (Locator(LocatorKind.index), Locator(LocatorKind.overflow)))


def position(names: Sequence[str], axis: str | int) -> int:
    if isinstance(axis, str):
        if axis and axis in names:
            return names.index(axis)
    elif not hasattr(axis, "__index__"):  # isinstance takes microseconds for a protocol.
        raise TypeError(f"an axis is given by its name or its position, not as {axis!r}")
    elif -len(names) <= axis < len(names):
        return range(len(names))[axis]
    raise ValueError(f"unknown axis {axis!r}; the axes are {list(names)}")


def for_each_axis(index: Any, names: Sequence[str]) -> list[Any]:
    """Spells out a dict or an ellipsis."""
    if isinstance(index, Mapping):
        if any(
            isinstance(key, Integral) and not -len(names) <= int(key) < len(names) for key in index
        ):
            raise IndexError(f"the positions in {list(index)} do not fit {len(names)} axes")
        given = {position(names, key): item for key, item in index.items()}
        if len(given) != len(index):
            raise ValueError(f"an axis is given twice in {list(index)}")
        return [given.get(axis, slice(None)) for axis in range(len(names))]
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [place for place, item in enumerate(items) if item is ...]
    if len(ellipses) > 1:
        raise IndexError("an index has at most one ellipsis")
    for place in ellipses:
        items[place : place + 1] = [slice(None)] * (len(names) + 1 - len(items))
    if len(items) != len(names):
        raise IndexError(f"there are {len(items)} indices for {len(names)} axes")
    return items


def to_step(item: Any, call: Callable[[Any], Locator]) -> Step:
    """`call` takes a user's own locator."""
    if item is sum or hasattr(item, "factor"):
        item = slice(None, None, item)
    if isinstance(item, slice):
        ends = tuple(
            None if end is None else _locator(end, call) for end in (item.start, item.stop)
        )
        if item.step is sum:
            return Step(Action.sum, ends)
        if getattr(item.step, "factor", 1) is None:
            return _uneven_rebin(item.step, ends)
        return Step(Action.slice, ends, _factor(item.step))
    items = item if isinstance(item, list) else [item]
    if all(isinstance(text, str) for text in items) and set("*?") & set("".join(items)):
        return Step(Action.match, tuple(_at(text, 0) for text in items))
    if isinstance(item, list):
        return Step(Action.choose, tuple(_locator(one, call) for one in item))
    return Step(Action.pick, (_locator(item, call),))


def flow_index(index: SupportsIndex) -> Locator:
    """A locator gives -1 for underflow, and not for the last bin."""
    return Locator(LocatorKind.underflow, offset=_offset(operator.index(index) + 1))


def bin_locator(item: Any) -> Locator:
    """For a key of a dictionary, in which a number is a value on the axis and not a position."""

    def refuse(function: Any) -> Locator:
        raise TypeError(f"a bin is given by a label, a value or loc(x), not by {function!r}")

    return _locator(item, refuse) if callable(item) else _at(item, 0)


def _uneven_rebin(rebin: Any, ends: tuple[Locator | None, ...]) -> Step:
    if getattr(rebin, "axis", None) is not None:
        raise ValueError("rebin takes no axis here; pass edges=axis.edges, or use group()")
    if rebin.groups is None:
        return Step(Action.rebin_edges, ends, numbers=tuple(map(float, rebin.edges)))
    groups = tuple(map(_offset, rebin.groups))
    if any(size < 1 for size in groups):
        raise ValueError(f"each group needs 1 or more bins, but they are {list(groups)}")
    return Step(Action.rebin_groups, ends, numbers=groups)


def _factor(step: Any) -> int:
    if step is None:
        return 1
    if isinstance(step, complex):
        if step.real or not step.imag.is_integer():
            raise ValueError(f"a step such as 2j merges a whole number of bins, but it is {step}")
        factor = int(step.imag)
    elif not hasattr(step, "factor"):
        raise IndexError(f"the step of a slice is sum or rebin(n), not {step!r}")
    else:
        factor = operator.index(step.factor)
    if factor < 1:
        raise ValueError(f"rebin needs a factor of 1 or more, not {factor}")
    return _offset(factor)


def _locator(item: Any, call: Callable[[Any], Locator]) -> Locator:
    if type(item) is int:  # Testing for SupportsIndex takes longer than all the rest.
        return Locator(LocatorKind.index, offset=_offset(item))

    import boost_histogram as bh
    import uhi.tag

    if isinstance(item, str):
        return _at(item, 0)
    if isinstance(item, complex):
        if not item.real.is_integer():
            raise ValueError(f"the real part of {item} counts bins, and must be whole")
        return _at(item.imag, int(item.real))
    if item is len:
        return Locator(LocatorKind.overflow)
    tag: Any = item
    if type(item) in (bh.tag.loc, uhi.tag.loc):
        return _at(tag.value, tag.offset)
    if type(item) in (bh.tag.Underflow, uhi.tag.Underflow):
        return Locator(LocatorKind.underflow, offset=_offset(tag.offset))
    if type(item) in (bh.tag.Overflow, uhi.tag.Overflow):
        return Locator(LocatorKind.overflow, offset=_offset(tag.offset))
    if type(item) in (bh.tag.at, uhi.tag.at):
        return flow_index(tag.value)
    if callable(item):
        return call(item)
    if isinstance(item, SupportsIndex) and not getattr(item, "ndim", 0):
        return Locator(LocatorKind.index, offset=_offset(item))
    raise TypeError(f"a bin is an integer, a label or a locator such as loc(x), not {item!r}")


def _at(value: Any, offset: int) -> Locator:
    if isinstance(value, SupportsIndex):
        value = operator.index(value)
    elif not isinstance(value, str):
        value = float(value)
        if value.is_integer() and abs(value) <= 2**53:
            value = int(value)  # 3j serves on integer axes too.
    return Locator(LocatorKind.at, value, _offset(offset))


def _offset(number: SupportsIndex) -> int:
    return max(-_FAR, min(operator.index(number), _FAR))
