"""Groups, scales and dot products, as steps on one axis."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex

import numpy as np

from binfleet import _axes, _core, _indices, _terms
from binfleet._core import Action, LocatorKind
from binfleet._indices import Label, Locator, Step
from binfleet._terms import Terms


def group(terms: Terms, position: int, groups: Mapping[Any, Any]) -> Terms:
    if not isinstance(groups, Mapping):
        raise TypeError(f"the groups are a dictionary of lists of labels, not {groups!r}")
    listed = [(_label(label), _members(members)) for label, members in groups.items()]
    if not listed:
        raise ValueError("there are no groups")
    # A step sends each label to one group, so groups that may overlap go into further terms.
    layers: list[dict[Label, tuple[Label, ...]]] = []
    taken: list[set[Label] | None] = []  # None once a layer has a pattern.
    for label, members in listed:
        has_pattern = any(isinstance(one, str) and set("*?") & set(one) for one in members)
        if has_pattern or not taken or taken[-1] is None or taken[-1].intersection(members):
            layers.append({})
            taken.append(None if has_pattern else set())
        layers[-1][label] = members
        if taken[-1] is not None:
            taken[-1].update(members)
    result: Terms = ()
    for layer in layers:
        own = tuple((label, layer.get(label, ())) for label, _ in listed)
        step = Step(Action.group_inner if result else Action.group, groups=own)
        result += _terms.take_step(terms, position, step)
    return result


def scale_step(factors: Any, action: Action) -> Step:
    """`factors` is a dictionary by label or value, or has one for each inner bin."""
    bins: tuple[Locator, ...] = ()
    if isinstance(factors, Mapping):
        if not factors and action is Action.scale:
            return _indices.KEEP
        bins, factors = tuple(map(_indices.bin_locator, factors)), list(factors.values())
    numbers = np.asarray(factors)
    if numbers.ndim != 1 or numbers.dtype.kind not in "biuf":
        raise TypeError(
            "the factors are a dictionary of real numbers, or a list with one for each bin, not "
            f"{numbers.dtype} of shape {numbers.shape}"
        )
    if not np.isfinite(numbers).all():
        raise ValueError(f"a factor must be finite, not {numbers[~np.isfinite(numbers)][0]}")
    return Step(action, bins, numbers=tuple(map(float, numbers)))


def scale_step_of_hist(factors: Any, axis: _core.Axis) -> Step:
    """`factors` is a hist.Hist with one axis. `axis` is the one that it scales."""
    (theirs,) = factors.axes
    ours = _axes.to_hist(axis)
    by_label = not ours.traits.ordered
    if by_label == theirs.traits.ordered or not (by_label or _fits(axis, theirs)):
        raise ValueError(f"the factors' axis {theirs!r} does not match {ours!r}")
    if by_label:
        bins = [_indices.bin_locator(label) for label in theirs]
    elif axis.growth:  # Its positions may have moved by the time of the read.
        values = theirs.centers if theirs.traits.continuous else theirs
        bins = [_indices.bin_locator(value) for value in values]
    else:
        bins = [Locator(LocatorKind.index, offset=i) for i in range(len(theirs))]
    numbers = factors.values().tolist()
    with_flow = factors.values(flow=True)
    for kind, end in ((LocatorKind.underflow, 0), (LocatorKind.overflow, -1)):
        shared = getattr(ours.traits, kind.name) and getattr(theirs.traits, kind.name)
        if shared and math.isfinite(with_flow[end]):
            bins.append(Locator(kind))
            numbers.append(with_flow[end])
    action = Action.scale_all if by_label or axis.growth else Action.scale
    return Step(action, tuple(bins), numbers=tuple(map(float, numbers)))


def _fits(axis: _core.Axis, theirs: Any) -> bool:
    if axis.growth:
        other = _axes.from_hist(theirs, 0)
        plain = other.kind is axis.kind and other.transform is axis.transform
        return plain and axis.first_label_of(other) is not None
    edges = _axes.to_hist(axis).edges
    return axis.size == len(theirs) and np.allclose(edges, theirs.edges, rtol=1e-12, atol=0)


def _members(members: Any) -> tuple[Label, ...]:
    is_list = isinstance(members, Iterable) and not isinstance(members, str)
    return tuple(map(_label, members if is_list else [members]))


def _label(label: Any) -> Label:
    if isinstance(label, str):
        return str(label)
    if isinstance(label, SupportsIndex):
        return operator.index(label)
    raise TypeError(f"a label is a string or an integer, not {label!r}")
