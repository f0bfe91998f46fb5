"""Products, quotients and envelopes, as terms whose axes are in the order that users expect."""

from __future__ import annotations

from binfleet._core import OperationKind
from binfleet._terms import Operation, Term, Terms


def along_axis(kind: OperationKind, terms: Terms, position: int) -> Terms:
    """An operation that removes an axis."""
    kept = terms[0].kept
    operation = Operation.of(kind, terms, axis=_ranks(kept)[position])
    return (Term(operation, _ranks(kept[:position] + kept[position + 1 :])),)


def bin_by_bin(
    kind: OperationKind, *operands: Terms, tolerances: tuple[float, float] = (0, 0)
) -> Terms:
    """The axes are those of the first operand with the most, and then the other's further ones."""
    operation = Operation.of(kind, *operands, tolerances=tolerances)
    leader = max((terms[0] for terms in operands), key=lambda term: len(term.kept))
    kept = list(_ranks(leader.kept))
    names = [axis.name for axis in operation._fill_spec()._axes]
    further = names[len(kept) :]
    for terms in operands:
        kept += [names.index(axis.name) for axis in terms[0].booked_axes() if axis.name in further]
    return (Term(operation, tuple(kept)),)


def _ranks(kept: tuple[int, ...]) -> tuple[int, ...]:
    """An operation has its operand's axes in the order of booking, however they are read."""
    return tuple(map(sorted(kept).index, kept))
