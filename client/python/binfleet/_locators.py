"""Reads whose indices hold a user's own locator, which only this process can call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from binfleet import _axes, _core, _indices, _terms
from binfleet._errors import UnavailableError
from binfleet._indices import Locator, Step
from binfleet._terms import Terms

Result = TypeVar("Result")

_ATTEMPTS = 10


class PresentLabels:
    """Calls locators once each, on the labels that their axes have then."""

    def __init__(self) -> None:
        self._bins: dict[int, Locator] = {}
        self.seen: list[object] = []  # The bins that each locator was given.

    def result_spec(self, terms: Terms) -> _core.Spec:
        grows = any(axis.growth for axis in terms[0].booked_axes())
        if not grows and not _terms.rebinned_ranges(terms):
            return _terms.booked_spec(terms)
        return _terms.reader(terms)._read_spec(self.locate(terms))

    def locate(self, terms: Terms) -> Terms:
        return _terms.map_steps(terms, lambda term, axis, step: self.locate_step(step))

    def locate_step(self, step: Step) -> Step:
        return step._replace(bins=tuple(one and self._bin(one) for one in step.bins))

    def _bin(self, locator: Locator) -> Locator:
        deferred = locator.value
        if not isinstance(deferred, tuple):
            return locator
        if id(deferred) not in self._bins:
            function, indexed, position = deferred
            axis = self.result_spec(indexed._terms()).copy_axes()[position]
            self.seen.append((axis.labels, axis.size, axis.start, axis.integer_start))
            self._bins[id(deferred)] = _indices.flow_index(function(_axes.to_hist(axis)))
        return self._bins[id(deferred)]


def spec_to_match(terms: Terms) -> _core.Spec:
    """The result's axes, but for what growing ones have gained. It seldom asks the fleet."""
    if _terms.rebinned_ranges(terms):
        return PresentLabels().result_spec(terms)
    return _terms.booked_spec(terms)


def on_one_cut(read: Callable[..., Result], *sums: Terms) -> Result:
    """Reads with locators that have seen the labels of the cut that the cells come from.

    Labels that are equal before and after the read are taken for the cut's.
    """
    before = PresentLabels()
    located = list(map(before.locate, sums))
    for _ in range(_ATTEMPTS):
        result = read(*located)
        if not before.seen:
            return result
        after = PresentLabels()
        located = list(map(after.locate, sums))
        if after.seen == before.seen:
            return result
        before = after
    raise UnavailableError(
        f"the axis of a locator got new labels during each of {_ATTEMPTS} reads; "
        "index it by label, position or pattern, or read when the labels have settled"
    )
