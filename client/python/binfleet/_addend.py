"""A filled histogram, rearranged into the blocks of the booked one that it is added to."""

import math
from typing import Any, NamedTuple

import numpy as np

from binfleet import _cells, _coo, _core, _metadata
from binfleet._core import AxisKind
from binfleet._read import Readable
from binfleet._spec import Spec, is_hist

_CATEGORIES = (AxisKind.IntCategory, AxisKind.StrCategory)

# A larger histogram of binfleet is read as a list of its filled cells.
_MAX_DENSE_CELLS = 1 << 24

Block = tuple[int | str, ...]  # A label for each growing axis.


class Addend(NamedTuple):
    labels: list[Block]  # These create the labels in their order, and have no cells.
    blocks: list[Block]
    pieces: list[tuple[_cells.Words, _cells.Words]]  # As in _cells.Filled.
    cells_per_block: int
    weighted: bool

    def send(self, task: _core.Task, histogram: str) -> None:
        numbers = task.add_blocks(histogram, self.labels + self.blocks)[len(self.labels) :]
        size = np.uint64(self.cells_per_block)
        starts = np.array(numbers, np.uint64) * size
        for runs, cells in self.pieces:
            blocks, offsets = np.divmod(runs[:, 0], size)
            renumbered = np.column_stack([starts[blocks] + offsets, runs[:, 1]])
            task.add_cells(histogram, renumbered, cells, self.weighted)


def is_histogram(value: object) -> bool:
    return isinstance(value, Readable) or is_hist(value)


def make_addend(booked: Spec, source: Any) -> Addend:
    """Raises ValueError unless each cell of `source` has exactly one place in `booked`."""
    bins = None
    if isinstance(source, Readable):
        if _coo.count_cells(source._terms()) > _MAX_DENSE_CELLS:
            core, bins, words = _coo.read_listed(source._terms(), _core.CooBins.all)
        else:
            core, words = source._read_cells()
        given, weighted = Spec._wrap(core), _metadata.is_weighted(core)
    else:
        given = Spec(*source.axes, storage=source.storage_type)
        weighted = not source._variance_known
    if given._core.storage is not booked._core.storage:
        raise ValueError(
            f"its storage is {given._core.storage.name}, not {booked._core.storage.name}"
        )
    partners = _match_axes(booked._axes, given._axes)
    growing = [i for i, axis in enumerate(booked._axes) if axis.growth]
    order = growing + [i for i, axis in enumerate(booked._axes) if not axis.growth]
    moved = [partners[i] for i in order]
    pairs = [(booked._axes[i], given._axes[partners[i]]) for i in order]
    for axis, partner in pairs:
        if difference := _find_difference(axis, partner):
            raise ValueError(f"{_describe(axis)} differs in its {difference}")

    size = math.prod(axis.extent for axis in booked._axes if not axis.growth)
    if bins is not None:
        words = _cells.convert(words, core, booked._core)
        blocks, pieces = _number_listed(booked._core, pairs, bins[moved], words)
        return Addend(_label_blocks(blocks, pairs[: len(growing)]), blocks, pieces, size, weighted)
    if isinstance(source, Readable):
        cells = _cells.convert(_cells.shaped(core, words), core, booked._core)
        cells = cells.transpose(*moved, len(moved))
    else:
        cells = _cells.from_view(np.asarray(source.view(flow=True)).transpose(moved), booked._core)
    for position, (axis, partner) in enumerate(pairs):
        cells = _align_bins(cells, position, axis, partner)
    blocks, cells = _split_blocks(cells, pairs[: len(growing)])
    runs = np.array([(block * size, size) for block in range(len(blocks))], np.uint64)
    pieces = [(runs.reshape(-1, 2), cells)]
    return Addend(_label_blocks(blocks, pairs[: len(growing)]), blocks, pieces, size, weighted)


def _describe(axis: _core.Axis) -> str:
    return f"axis {axis.name or axis.label!r}"


def _match_axes(booked: list[_core.Axis], given: list[_core.Axis]) -> list[int]:
    """For each booked axis, the position of its partner: by name if all have one."""
    wanted, names = [axis.name for axis in booked], [axis.name for axis in given]
    if all(names) and sorted(names) == sorted(wanted):
        return [names.index(name) for name in wanted]
    if len(names) != len(wanted) or any(
        a and b and a != b for a, b in zip(names, wanted, strict=True)
    ):
        raise ValueError(f"its axes are {names}, not {wanted}")
    return list(range(len(names)))


def _find_difference(booked: _core.Axis, given: _core.Axis) -> str | None:
    if any(getattr(booked, f) != getattr(given, f) for f in ("kind", "transform", "power")):
        return "kind"
    if booked.kind in _CATEGORIES:
        return None
    if booked.growth:
        if given.circular or given.nanflow > booked.nanflow:
            return "flow bins"
        return "edges" if booked.first_label_of(given) is None else None
    if booked.size != given.size:
        return f"number of bins: {given.size}, not {booked.size}"
    if given.nanflow > booked.nanflow or any(
        getattr(booked, flag) != getattr(given, flag)
        for flag in ("underflow", "overflow", "circular")
    ):
        return "flow bins"
    if booked.kind is AxisKind.Regular:
        return None if _core.same_ends(booked, given) else "edges"
    same = (booked.edges, booked.integer_start) == (given.edges, given.integer_start)
    return None if same else "edges"


def _align_bins(
    cells: _cells.Words, position: int, booked: _core.Axis, given: _core.Axis
) -> _cells.Words:
    """Gives one dimension the bins of `booked` or, if that grows, the bins of `given`."""
    before: tuple[Any, ...] = (slice(None),) * position
    if booked.grows_range:
        if given.growth:
            return cells
        first, end = int(given.underflow), given.underflow + given.size
        if cells[*before, :first].any() or cells[*before, end:].any():
            raise ValueError(f"{_describe(booked)} grows, so entries in flow bins have no place")
        return cells[*before, first:end]
    bins = list(range(given.extent))
    if booked.kind in _CATEGORIES:
        same_labels = not booked.growth and set(booked.labels) == set(given.labels)
        keeps_overflow = given.overflow and booked.overflow and same_labels
        if not keeps_overflow:
            if cells[*before, given.size :].any():
                raise ValueError(f"{_describe(booked)} has entries of unknown labels in overflow")
            cells = cells[*before, : given.size]
        if booked.growth:
            return cells
        places = {label: place for place, label in enumerate(booked.labels)}
        if unknown := [label for label in given.labels if label not in places]:
            raise ValueError(f"{_describe(booked)} does not grow, and lacks {unknown[0]!r}")
        bins = [places[label] for label in given.labels] + [booked.size] * keeps_overflow
    if bins == list(range(booked.extent)):
        return cells
    shape = list(cells.shape)
    shape[position] = booked.extent
    aligned = np.zeros(shape, np.uint64)
    aligned[*before, bins] = cells
    return aligned


def _inner_labels(booked: _core.Axis, given: _core.Axis) -> range:
    first = booked.first_label_of(given)
    assert first is not None
    return range(first, first + given.size)


def _labels(booked: _core.Axis, given: _core.Axis) -> list[int | str]:
    """The label on `booked`, which grows, of each bin that _align_bins has left of `given`."""
    if not booked.grows_range:
        return given.labels
    inner = _inner_labels(booked, given)
    if not (given.growth and given.underflow):
        return list(inner)
    underflow, overflow, nan = _core.FLOW_LABELS
    return [underflow, *inner, overflow, *[nan] * given.nanflow]


def _empty_ends(
    growing: list[tuple[_core.Axis, _core.Axis]], filled: list[Block], model: Block
) -> list[Block]:
    """Blocks like `model`, which stretch each range as far as the given one where no cell does."""
    ends = []
    for i, (booked, given) in enumerate(growing):
        if booked.grows_range:
            inner, reached = _inner_labels(booked, given), {block[i] for block in filled}
            ends += [
                (*model[:i], label, *model[i + 1 :])
                for label in (inner[0], inner[-1])
                if label not in reached and label not in _inner_labels(booked, booked)
            ]
    return ends


def _split_blocks(
    cells: _cells.Words, growing: list[tuple[_core.Axis, _core.Axis]]
) -> tuple[list[Block], _cells.Words]:
    """Most combinations of labels may be empty, so few of those become blocks."""
    labels = [_labels(booked, given) for booked, given in growing]
    filled = cells.any(axis=tuple(range(len(growing), cells.ndim)))
    places = np.argwhere(filled)
    blocks = [tuple(axis[i] for axis, i in zip(labels, row, strict=True)) for row in places]
    return blocks, np.ascontiguousarray(cells if filled.all() else cells[filled])


def _number_listed(
    booked: _core.Spec, pairs: list[tuple[_core.Axis, _core.Axis]], bins: Any, cells: _cells.Words
) -> tuple[list[Block], list[tuple[_cells.Words, _cells.Words]]]:
    """As _align_bins and _split_blocks, for cells with a row of `bins` for each pair of axes."""
    for row, (axis, given) in zip(bins, pairs, strict=True):
        if axis.growth or axis.kind in _CATEGORIES:
            marks = np.zeros((given.extent, 1), np.uint64)  # Each bin in use holds itself, plus 1.
            marks[row, 0] = row + 1
            aligned = _align_bins(marks, 0, axis, given)[:, 0]
            places = np.zeros(given.extent + 1, np.int64)
            places[aligned] = np.arange(len(aligned))
            row[:] = places[row + 1]
    labels = [_labels(axis, given) for axis, given in pairs if axis.growth]
    axes = [*(_numbered_axis(len(some)) for some in labels), *(a for a, _ in pairs[len(labels) :])]
    spec = _core.Spec(axes, booked.storage, {}, booked.reproducible, booked.max_weight)
    numbered, pieces = _core.number_listed(spec, bins, cells)[1]
    blocks = [tuple(some[int(i)] for some, i in zip(labels, row, strict=True)) for row in numbered]
    return blocks, pieces


def _numbered_axis(size: int) -> _core.Axis:
    """A growing axis on which each bin is its own label."""
    axis = _core.Axis()
    axis.kind, axis.labels, axis.growth = _core.AxisKind.IntCategory, list(range(size)), True
    axis.underflow = axis.overflow = False
    return axis


def _label_blocks(blocks: list[Block], growing: list[tuple[_core.Axis, _core.Axis]]) -> list[Block]:
    """Blocks that create the given labels in their order."""
    labels = [_labels(booked, given) for booked, given in growing]
    # An empty label that was booked is left out, so that the ledger does not tie the task to it.
    listed = []
    for position, (booked, _) in enumerate(growing):
        unused = set(booked.labels) - {block[position] for block in blocks}
        new = (label for label in labels[position] if label not in unused)
        listed.append([] if booked.grows_range else list(new))
    steps = max(map(len, listed), default=0) if all(labels) else 0
    listed = [some or every[:1] for some, every in zip(listed, labels, strict=True)]
    diagonal = [tuple(axis[min(i, len(axis) - 1)] for axis in listed) for i in range(steps)]
    if all(labels):
        model = (blocks or diagonal or [tuple(some[0] for some in listed)])[0]
        diagonal += _empty_ends(growing, blocks, model)
    return diagonal
