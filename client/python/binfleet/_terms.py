"""What a read is made of: a sum of selections, each of one histogram."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol, TypeAlias

from binfleet import _cells, _core
from binfleet._core import Action, LocatorKind
from binfleet._indices import KEEP, SUM, Locator, Step
from binfleet._spec import Spec


class Source(Protocol):
    """A histogram that holds cells. It reads terms of any histograms with the same `_home`."""

    @property
    def _home(self) -> object: ...

    def _fill_spec(self) -> Spec: ...

    def _present_spec(self) -> _core.Spec:
        """Its growing axes list their present labels."""

    def _variances_lost(self) -> bool:
        """Whether weights are known to have gone into a storage that keeps no variances."""

    def _read(self, terms: Terms) -> tuple[_core.Spec, _cells.Words]: ...

    def _poisson_nll(self, observed: Terms, expected: Terms, flow: bool) -> float: ...


@dataclass(frozen=True)
class Term:
    source: Source
    # Both hold positions in the source.
    kept: tuple[int, ...]
    steps: tuple[tuple[int, Step], ...] = ()
    factor: float = 1.0
    remove: bool = False

    @classmethod
    def whole(cls, source: Source) -> Term:
        return cls(source, tuple(range(len(source._fill_spec()._axes))))

    def booked_axes(self) -> list[_core.Axis]:
        """Those that are kept, as they were before any step."""
        axes = self.source._fill_spec()._axes
        return [axes[axis] for axis in self.kept]

    def then(self, position: int, step: Step) -> Term:
        axis = self.kept[position]
        kept = tuple(other for other in self.kept if other != axis or not step.removes_axis)
        return replace(self, kept=kept, steps=(*self.steps, (axis, step)))

    def to_core(self, histogram: str = "") -> _core.Term:
        whole = self.kept == Term.whole(self.source).kept
        project = None if whole else self.kept
        return _core.Term(histogram, self.steps, project, self.factor, self.remove)


Terms: TypeAlias = tuple[Term, ...]


def check_together(first: Terms, second: Terms) -> None:
    homes = first[0].source._home, second[0].source._home
    if homes[0] != homes[1]:
        raise ValueError(
            f"the operands must be in one book or on one device, not {homes[0]!r} and {homes[1]!r}"
        )
    if len(first[0].kept) != len(second[0].kept):
        raise ValueError(f"the operands have {len(first[0].kept)} and {len(second[0].kept)} axes")


def variances_lost(terms: Terms) -> bool:
    return any(term.factor != 1 or term.source._variances_lost() for term in terms)


def result_spec(terms: Terms) -> _core.Spec:
    specs = [term.source._present_spec() for term in terms]
    return _core.result_spec([term.to_core() for term in terms], specs)


def take_steps(terms: Terms, steps: Sequence[Step]) -> Terms:
    """`steps` has one for each axis that is kept."""
    for position, step in reversed(list(enumerate(steps))):
        if step == KEEP:
            continue
        if len(terms) > 1 and step != SUM and terms[0].booked_axes()[position].growth:
            terms = _step_by_label(terms, position, step)
        else:
            terms = tuple(term.then(position, step) for term in terms)
    return terms


def _step_by_label(terms: Terms, position: int, step: Step) -> Terms:
    """A growing axis of a sum unites its terms' labels, so a bin's number differs among them."""
    united = _core.Spec([result_spec(terms).copy_axes()[position]], _core.Storage.Double, {})
    action = {Action.pick: Action.choose, Action.sum: Action.slice}.get(step.action, step.action)
    keeping = _core.Term("", [(0, step._replace(action=action))], None, 1.0, False)
    labels = _core.result_spec([keeping], [united]).copy_axes()[0].labels

    def narrow(term: Term, chosen: Iterable[int | str]) -> Term:
        bins = tuple(Locator(LocatorKind.at, label) for label in chosen)
        term = term.then(position, Step(Action.choose, bins))
        return term.then(position, SUM) if step.removes_axis else term

    owned = [(term, set(result_spec((term,)).copy_axes()[position].labels)) for term in terms]
    shares = [[label for label in labels if label in own] for _, own in owned]
    if step.removes_axis or list(dict.fromkeys(chain(*shares))) == labels:
        return tuple(map(narrow, terms, shares))
    # Labels are united in the order in which terms bring them. The empty terms keep the other
    # axes' order, and a term for each label gives this axis the order that was asked for.
    singles = [narrow(term, [label]) for label in labels for term, own in owned if label in own]
    return (*(narrow(term, []) for term in terms), *singles)
