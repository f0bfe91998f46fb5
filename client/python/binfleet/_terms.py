"""What a read is made of: a sum of selections, each of one histogram."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from binfleet import _cells, _core
from binfleet._core import Action, LocatorKind
from binfleet._indices import KEEP, SUM, Locator, Step
from binfleet._spec import Spec

if TYPE_CHECKING:
    import hist


class TermSource(Protocol):
    """A histogram that holds cells. It reads terms of any histograms with the same `_home`."""

    @property
    def _home(self) -> object: ...

    def _fill_spec(self) -> Spec: ...

    def _present_spec(self) -> _core.Spec:
        """Its growing axes list their present labels."""

    def _read(self, terms: Terms) -> tuple[_core.Spec, _cells.Words]: ...

    def _read_hist(self, terms: Terms) -> hist.Hist[Any]: ...

    def _poisson_nll(self, observed: Terms, expected: Terms, flow: bool) -> float: ...


@dataclass(frozen=True)
class Term:
    source: TermSource
    # `kept` and `steps` give axes by their positions in the source.
    kept: tuple[int, ...]
    steps: tuple[tuple[int, Step], ...] = ()
    factor: float = 1.0
    remove: bool = False

    @classmethod
    def whole(cls, source: TermSource) -> Term:
        return cls(source, tuple(range(len(source._fill_spec()._axes))))

    def booked_axes(self) -> list[_core.Axis]:
        """The kept axes, as they were before any step."""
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

    def to_plain(self) -> tuple[Any, ...]:
        """The form in a pickle, which must name no private class."""
        steps = [
            (axis, action.name, [b and (b.kind.name, b.value, b.offset) for b in bins], rebin)
            for axis, (action, bins, rebin) in self.steps
        ]
        return self.source, self.kept, steps, self.factor, self.remove

    @classmethod
    def from_plain(cls, plain: tuple[Any, ...]) -> Term:
        def locators(bins: list[Any]) -> tuple[Locator | None, ...]:
            return tuple(b and Locator(LocatorKind[b[0]], *b[1:]) for b in bins)

        source, kept, plain_steps, factor, remove = plain
        steps = tuple(
            (axis, Step(Action[action], locators(bins), rebin))
            for axis, action, bins, rebin in plain_steps
        )
        return cls(source, kept, steps, factor, remove)


Terms: TypeAlias = tuple[Term, ...]


def check_together(first: Terms, second: Terms) -> None:
    homes = first[0].source._home, second[0].source._home
    if homes[0] != homes[1]:
        raise ValueError(
            f"the operands must be in one book or on one device, not {homes[0]!r} and {homes[1]!r}"
        )
    if len(first[0].kept) != len(second[0].kept):
        raise ValueError(f"the operands have {len(first[0].kept)} and {len(second[0].kept)} axes")
    # A later index may remove an axis on which they differ, and then the read could not tell.
    pair = [first[0], second[0]]
    _core.result_spec([_fixed_steps(t).to_core() for t in pair], [_as_doubles(t) for t in pair])


def _fixed_steps(term: Term) -> Term:
    """Leaves out the steps on growing axes, which need labels that only the fleet knows."""
    axes = term.source._fill_spec()._axes
    return Term(term.source, term.kept, tuple(s for s in term.steps if not axes[s[0]].growth))


def _as_doubles(term: Term) -> _core.Spec:
    return _core.Spec(term.source._fill_spec()._axes, _core.Storage.Double, {})


def take_steps(terms: Terms, steps: Sequence[Step]) -> Terms:
    """`steps` has one for each axis that is kept."""
    for position, step in reversed(list(enumerate(steps))):
        if step == KEEP:
            continue
        if len(terms) > 1 and step != SUM and terms[0].booked_axes()[position].growth:
            terms = _unite_labels(terms, position)
        terms = tuple(term.then(position, step) for term in terms)
    return terms


def _unite_labels(terms: Terms, position: int) -> Terms:
    """A growing axis of a sum unites its terms' labels, so a bin's number differs among them."""

    def step(*neighbours: int) -> Step:
        return Step(Action.unite, tuple(Locator(LocatorKind.index, offset=n) for n in neighbours))

    return tuple(term.then(position, step(i, len(terms) - 1 - i)) for i, term in enumerate(terms))
