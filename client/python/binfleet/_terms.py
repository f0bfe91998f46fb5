"""What a read is made of: a sum of selections, each of a histogram or of an operation's result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from binfleet import _cells, _core
from binfleet._core import Action, AxisKind, LocatorKind, OperationKind
from binfleet._indices import KEEP, SUM, Locator, Step
from binfleet._spec import Spec

if TYPE_CHECKING:
    import hist

_KINDS_WITH_EDGES = (AxisKind.Regular, AxisKind.Variable, AxisKind.Integer)


class TermSource(Protocol):
    """A histogram that holds cells. It reads terms of any histograms with the same `_home`."""

    @property
    def _home(self) -> object: ...

    def _fill_spec(self) -> Spec: ...

    def _is_reachable(self) -> bool:
        """Whether a read would be answered now. It waits for a second at most."""

    def _read_spec(self, terms: Terms) -> _core.Spec:
        """The result's growing axes list their present labels."""

    def _read(self, terms: Terms) -> tuple[_core.Spec, _cells.Words]: ...

    def _read_hist(self, terms: Terms) -> hist.Hist[Any]: ...

    def _stream(self, terms: Terms, sink: _core.ReadSink) -> None: ...

    def _poisson_nll(self, observed: Terms, expected: Terms, flow: bool) -> float: ...


# Gives a histogram's name, and the position of its book among those of the read.
Address: TypeAlias = Callable[[TermSource], tuple[str, int]]


def _unnamed(source: TermSource) -> tuple[str, int]:
    return "", 0


@dataclass(frozen=True, eq=False)
class Operation:
    """Cells that are computed from sums. `of` makes it."""

    kind: OperationKind
    operands: tuple[Terms, ...]
    axis: int
    tolerances: tuple[float, float]  # Relative and absolute.
    spec: Spec | None = None  # As far as it is known without labels.

    @classmethod
    def of(
        cls,
        kind: OperationKind,
        *operands: Terms,
        axis: int = 0,
        tolerances: tuple[float, float] = (0, 0),
    ) -> Operation:
        """Raises ValueError if the operands do not suit it, or one another."""
        every = tuple(term for terms in operands for term in terms)
        unknown = rebinned_ranges(every)
        bare_operands = tuple(_without_label_steps(terms, unknown) for terms in operands)
        bare = cls(kind, bare_operands, axis, tolerances)
        term = _core.Term("", 0, bare.to_core(_unnamed), (), None, 1, False)
        specs = _booked_specs(every, unknown)
        return cls(kind, operands, axis, tolerances, Spec._wrap(_core.result_spec([term], specs)))

    def _fill_spec(self) -> Spec:
        assert self.spec is not None
        return self.spec

    def to_core(self, address: Address) -> _core.Operation:
        operands = [to_core(terms, address) for terms in self.operands]
        return _core.Operation(self.kind, operands, self.axis, *self.tolerances)


@dataclass(frozen=True)
class Term:
    source: TermSource | Operation
    # `kept` and `steps` give axes by their positions in the source.
    kept: tuple[int, ...]
    steps: tuple[tuple[int, Step], ...] = ()
    factor: float = 1.0
    remove: bool = False

    @classmethod
    def whole(cls, source: TermSource | Operation) -> Term:
        return cls(source, tuple(range(len(source._fill_spec()._axes))))

    def booked_axes(self) -> list[_core.Axis]:
        """The kept axes, as they were before any step."""
        axes = self.source._fill_spec()._axes
        return [axes[axis] for axis in self.kept]

    def then(self, position: int, step: Step) -> Term:
        axis = self.kept[position]
        kept = tuple(other for other in self.kept if other != axis or not step.removes_axis)
        return replace(self, kept=kept, steps=(*self.steps, (axis, step)))

    def to_core(self, address: Address = _unnamed) -> _core.Term:
        project = None if self.kept == Term.whole(self.source).kept else self.kept
        rest = self.steps, project, self.factor, self.remove
        if isinstance(self.source, Operation):
            return _core.Term("", 0, self.source.to_core(address), *rest)
        name, book = address(self.source)
        return _core.Term(name, book, None, *rest)

    def to_plain(self) -> tuple[Any, ...]:
        """The form in a pickle, which must name no private class."""
        source: Any = self.source
        if isinstance(source, Operation):
            operands = [[term.to_plain() for term in terms] for terms in source.operands]
            source = source.kind.name, operands, source.axis, source.tolerances
        steps = [
            (axis, action.name, [b and (b.kind.name, b.value, b.offset) for b in bins], *rest)
            for axis, (action, bins, *rest) in self.steps
        ]
        return source, self.kept, steps, self.factor, self.remove

    @classmethod
    def from_plain(cls, plain: tuple[Any, ...]) -> Term:
        def locators(bins: list[Any]) -> tuple[Locator | None, ...]:
            return tuple(b and Locator(LocatorKind[b[0]], *b[1:]) for b in bins)

        source, kept, plain_steps, factor, remove = plain
        if isinstance(source, tuple):
            kind, plain_operands, axis, tolerances = source
            operands = (tuple(map(cls.from_plain, terms)) for terms in plain_operands)
            source = Operation.of(OperationKind[kind], *operands, axis=axis, tolerances=tolerances)
        steps = tuple(
            (axis, Step(Action[action], locators(bins), *rest))
            for axis, action, bins, *rest in plain_steps
        )
        return cls(source, kept, steps, factor, remove)


Terms: TypeAlias = tuple[Term, ...]


def to_core(terms: Terms, address: Address = _unnamed) -> list[_core.Term]:
    return [term.to_core(address) for term in terms]


def stored(terms: Terms) -> list[TermSource]:
    """The histogram of each term, with those of an operation in its place."""
    sources: list[TermSource] = []
    for term in terms:
        if isinstance(term.source, Operation):
            for operand in term.source.operands:
                sources += stored(operand)
        else:
            sources.append(term.source)
    return sources


def reader(terms: Terms) -> TermSource:
    """The first histogram, which reads the terms."""
    source = terms[0].source
    return reader(source.operands[0]) if isinstance(source, Operation) else source


def result_order(terms: Terms) -> list[int]:
    """For each axis of the result, its position in a stream, which keeps the source's order."""
    kept = terms[0].kept
    return [sorted(kept).index(axis) for axis in kept]


def map_steps(terms: Terms, change: Callable[[Term, int, Step], Step | None]) -> Terms:
    """Changes or leaves out each step, in operations too. `change` also gets the step's axis."""

    def changed(term: Term) -> Term:
        source = term.source
        if isinstance(source, Operation):
            source = replace(source, operands=tuple(map_steps(t, change) for t in source.operands))
        steps = ((axis, change(term, axis, step)) for axis, step in term.steps)
        return replace(term, source=source, steps=tuple((a, s) for a, s in steps if s is not None))

    return tuple(map(changed, terms))


def rebinned_ranges(terms: Terms) -> set[str]:
    """The names of the growing axes that are rebinned, whose new edges only a read knows."""
    names: set[str] = set()
    for term in terms:
        if isinstance(term.source, Operation):
            names.update(*map(rebinned_ranges, term.source.operands))
        for position, step in term.steps:
            axis = term.source._fill_spec()._axes[position]
            uneven = step.action in (Action.rebin_edges, Action.rebin_groups)
            if axis.grows_range and (uneven or step.rebin > 1):
                names.add(axis.name)
    return names


def _is_unknown(axis: _core.Axis, unknown: set[str]) -> bool:
    return axis.name in unknown and axis.kind in _KINDS_WITH_EDGES


def _booked_specs(terms: Terms, unknown: set[str]) -> list[_core.Spec]:
    """The `unknown` axes all become the same growing one, so only the read compares them."""

    def stand_in(name: str) -> _core.Axis:
        axis = _core.Axis()
        axis.name, axis.bins, axis.stop, axis.growth = name, 1, 1, True
        return axis

    def change(spec: _core.Spec) -> _core.Spec:
        axes = [stand_in(a.name) if _is_unknown(a, unknown) else a for a in spec.copy_axes()]
        return _core.Spec(axes, spec.storage, spec.metadata, spec.reproducible, spec.max_weight)

    specs = [source._fill_spec()._core for source in stored(terms)]
    return list(map(change, specs)) if unknown else specs


def _without_label_steps(terms: Terms, unknown: set[str]) -> Terms:
    """Leaves out what the steps on growing axes need labels for, which only a read knows."""

    def change(term: Term, axis: int, step: Step) -> Step | None:
        booked = term.source._fill_spec()._axes[axis]
        if not booked.growth and not _is_unknown(booked, unknown):
            return step
        groups = tuple((label, ()) for label, _ in step.groups)
        return step._replace(groups=groups) if groups else None

    return map_steps(terms, change)


def booked_spec(terms: Terms) -> _core.Spec:
    """The result's axes, but for the bins of growing ones. It asks no fleet."""
    unknown = rebinned_ranges(terms)
    bare = _without_label_steps(terms, unknown)
    return _core.result_spec(to_core(bare), _booked_specs(terms, unknown))


def check_same_home(first: Terms, second: Terms) -> None:
    homes = reader(first)._home, reader(second)._home
    if homes[0] != homes[1]:
        raise ValueError(
            f"the operands must be in one fleet or on one device, not {homes[0]!r} and {homes[1]!r}"
        )


def check_same_axes(first: Terms, second: Terms) -> None:
    """A later index may remove an axis on which they differ, and then the read could not tell."""
    if len(first[0].kept) != len(second[0].kept):
        raise ValueError(f"the operands have {len(first[0].kept)} and {len(second[0].kept)} axes")
    pair = first[0], second[0]
    unknown = rebinned_ranges(pair)
    specs = [
        _core.Spec(spec.copy_axes(), _core.Storage.Double, {})
        for spec in _booked_specs(pair, unknown)
    ]
    _core.result_spec(to_core(_without_label_steps(pair, unknown)), specs)


def have_matching_axes(*specs: _core.Spec) -> bool:
    """Whether the bins of two results can be compared."""
    whole = [_core.Term("", 0, None, (), None, 1, False)]
    mismatch = _core.Operation(OperationKind.mismatch, [whole, whole], 0, 0, 0)
    try:
        _core.result_spec([_core.Term("", 0, mismatch, (), None, 1, False)], list(specs))
    except ValueError:
        return False
    return True


def take_steps(terms: Terms, steps: Sequence[Step]) -> Terms:
    """`steps` has one for each axis that is kept."""
    for position, step in reversed(list(enumerate(steps))):
        if step != KEEP:
            terms = take_step(terms, position, step)
    return terms


def take_step(terms: Terms, position: int, step: Step) -> Terms:
    if len(terms) > 1 and step != SUM and terms[0].booked_axes()[position].growth:
        terms = _unite_labels(terms, position)
    return tuple(term.then(position, step) for term in terms)


def _unite_labels(terms: Terms, position: int) -> Terms:
    """A growing axis of a sum unites its terms' labels, so a bin's number differs among them."""

    def step(*neighbours: int) -> Step:
        return Step(Action.unite, tuple(Locator(LocatorKind.index, offset=n) for n in neighbours))

    return tuple(term.then(position, step(i, len(terms) - 1 - i)) for i, term in enumerate(terms))
