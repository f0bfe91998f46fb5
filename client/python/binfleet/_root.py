"""A histogram as a ROOT file, with an object for each combination of labels."""

import itertools
import os
import re
import string
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from binfleet import _cells, _core, _files, _root_file, _root_objects
from binfleet._read import Readable
from binfleet._root_objects import is_category
from binfleet._spec import is_hist

# ROOT takes "/" for a directory and ";" for a cycle, and cannot look such names up.
_NOT_IN_NAMES = re.compile(r"[/;\x00-\x1f\x7f]")


def to_root(
    histogram: Any, path: _files.FilePath, name: str = "{process}_{syst}", *, force: bool = False
) -> None:
    """Writes a histogram or a profile for each label combination of the category axes.

    `histogram` is a hist.Hist or has to_hist(). `name` is a format string of the category axes'
    names. Without `force`, a file is replaced only if to_root wrote it, and writes all of its
    objects again.
    """
    if not hasattr(histogram, "to_hist") and not is_hist(histogram):
        raise TypeError(f"to_root() takes one histogram, not {type(histogram).__name__}")
    target = Path(os.fsdecode(_files.output_path(path)))
    source = _with_every_entry(histogram)
    split = _split_axes(source, name)
    cells = _root_objects.sums(source, split)
    pieces = _name_pieces([source.axes[i] for i in split], cells, name)
    maker = _root_objects.Maker([axis for i, axis in enumerate(source.axes) if i not in split])
    _root_file.write(target, {key: maker.make(*piece) for key, piece in pieces.items()}, force)


def _with_every_entry(histogram: Any) -> Any:
    """to_hist() leaves out the NaN bin of an axis without overflow. ROOT has it as overflow."""
    import hist

    if not isinstance(histogram, Readable):
        return histogram.to_hist() if hasattr(histogram, "to_hist") else hist.Hist(histogram)
    if all(axis.overflow or not axis.nanflow for axis in histogram._booked_axes()):
        return histogram.to_hist()
    spec, words = histogram._read_cells()
    axes = spec.copy_axes()
    for axis in axes:
        if axis.nanflow and not axis.overflow:
            axis.nanflow, axis.overflow = False, True
    moved = _core.Spec(axes, spec.storage, spec.metadata, spec.reproducible, spec.max_weight)
    return _cells.to_hist(moved, words)


def _split_axes(source: Any, pattern: str) -> list[int]:
    """The positions of the axes that the pattern names."""
    categories = {axis.name: i for i, axis in enumerate(source.axes) if is_category(axis)}
    fields = {field for _, field, _, _ in string.Formatter().parse(pattern) if field is not None}
    if unknown := fields - (categories.keys() - {""}):
        raise ValueError(
            f"name={pattern!r} has the unknown axis {min(unknown)!r}; "
            f"the category axes are {list(categories)}"
        )
    split = sorted(categories[field] for field in fields)
    kept = [axis for i, axis in enumerate(source.axes) if i not in split]
    left_out = [axis.name for axis in kept if is_category(axis)]
    if 0 < len(left_out) < len(kept):  # Category axes alone, as of a cutflow, make labelled bins.
        raise ValueError(
            f"name={pattern!r} lacks axis {left_out[0]!r}, so its labels would share one name; "
            "add it to the pattern, or project it away"
        )
    if len(kept) not in (1, 2):
        raise ValueError(
            f"name={pattern!r} leaves {len(kept)} axes, {[axis.name for axis in kept]}, "
            "but a TH1 has one and a TH2 has two"
        )
    return split


def _name_pieces(axes: list[Any], cells: Any, pattern: str) -> dict[str, tuple[Any, str]]:
    """By each name in the file: the cells, and a title with the exact labels.

    The split `axes` come first in `cells`. Their overflow bins get objects where they have entries.
    """
    pieces: dict[str, tuple[Any, str]] = {}
    bins = (enumerate([*axis] + [None] * axis.traits.overflow) for axis in axes)
    for found in itertools.product(*bins):
        piece = cells[tuple(place for place, _ in found)]
        labels = {axis.name: label for axis, (_, label) in zip(axes, found, strict=True)}
        if None in labels.values() and not piece.any():
            continue
        title = ", ".join(
            f"overflow of {axis}" if label is None else f"{axis}={label}"
            for axis, label in labels.items()
        )
        key = _format(pattern, labels)
        if key in pieces:
            raise ValueError(
                f"name={pattern!r} gives {pieces[key][1]!r} and {title!r} one name, {key!r}"
            )
        pieces[key] = piece, title
    _check_paths(pieces, pattern)
    return pieces


def _format(pattern: str, labels: Mapping[str, str | int | None]) -> str:
    formatter = string.Formatter()
    parts = []
    for literal, field, spec, conversion in formatter.parse(pattern):
        parts.append(literal)
        if field is not None and labels[field] is None:
            parts.append("overflow")
        elif field is not None:
            text = format(formatter.convert_field(labels[field], conversion), spec or "")
            parts.append(_NOT_IN_NAMES.sub("_", text))
    return "".join(parts)


def _check_paths(keys: Iterable[str], pattern: str) -> None:
    # Only the pattern makes directories, so all keys are equally deep and none is another's parent.
    for key in keys:
        if any(part in ("", ".", "..") or _NOT_IN_NAMES.search(part) for part in key.split("/")):
            raise ValueError(f"name={pattern!r} gives {key!r}, which is no path in a ROOT file")
