"""ROOT files of TH1s and TH2s, written by uproot."""

import itertools
import os
import re
import string
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from binfleet import _files
from binfleet._spec import is_hist

# ROOT takes "/" for a directory and ";" for a cycle, and cannot look such names up.
_NOT_IN_NAMES = re.compile(r"[/;\x00-\x1f\x7f]")


def to_root(histogram: Any, path: _files.FilePath, name: str = "{process}_{syst}") -> None:
    """Writes a TH1 or TH2 for each label combination of the category axes, with errors and flow.

    `histogram` is a hist.Hist or has to_hist(). `name` is a format string of the category axes'
    names. The file is replaced once the new one is whole.
    """
    import hist
    import uproot

    if not hasattr(histogram, "to_hist") and not is_hist(histogram):
        raise TypeError(f"to_root() takes one histogram, not {type(histogram).__name__}")
    target = Path(os.fsdecode(_files.output_path(path)))
    source = histogram.to_hist() if hasattr(histogram, "to_hist") else hist.Hist(histogram)
    split = _split_axes(source, name)
    pieces = _name_pieces(source, split, name)
    cells = np.moveaxis(_cells(source), split, range(len(split)))
    axes = [_root_axis(axis) for i, axis in enumerate(source.axes) if i not in split]

    def piece(bins: tuple[int, ...], title: str) -> Any:
        made: Any = hist.Hist(*axes, storage=hist.storage.Weight(), name=title)
        view = made.view(flow=True)
        view.value, view.variance = cells[bins][..., 0], cells[bins][..., 1]
        return made

    with tempfile.TemporaryDirectory(prefix=".binfleet-", dir=target.parent) as folder:
        partial = Path(folder, target.name)
        # Given a path, uproot would read a colon in it as a URL or an object's name.
        with partial.open("w+b") as sink, uproot.recreate(sink) as file:
            file.update({key: piece(*found) for key, found in pieces.items()})
        with partial.open("rb") as whole:
            os.fsync(whole)
        partial.replace(target)


def _is_category(axis: Any) -> bool:
    return not axis.traits.ordered


def _split_axes(source: Any, pattern: str) -> list[int]:
    """The positions of the axes that the pattern names."""
    categories = {axis.name: i for i, axis in enumerate(source.axes) if _is_category(axis)}
    fields = {field for _, field, _, _ in string.Formatter().parse(pattern) if field is not None}
    if unknown := fields - (categories.keys() - {""}):
        raise ValueError(
            f"name={pattern!r} has the unknown axis {min(unknown)!r}; "
            f"the category axes are {list(categories)}"
        )
    split = sorted(categories[field] for field in fields)
    kept = [axis for i, axis in enumerate(source.axes) if i not in split]
    left_out = [axis.name for axis in kept if _is_category(axis)]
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


def _name_pieces(
    source: Any, split: list[int], pattern: str
) -> dict[str, tuple[tuple[int, ...], str]]:
    """By each name in the file: the bins on the split axes, and a title with the exact labels."""
    axes = [source.axes[i] for i in split]
    pieces: dict[str, tuple[tuple[int, ...], str]] = {}
    for bins in itertools.product(*(range(axis.size) for axis in axes)):
        labels = {axis.name: axis[i] for axis, i in zip(axes, bins, strict=True)}
        title = ", ".join(f"{axis}={label}" for axis, label in labels.items())
        key = _format(pattern, labels)
        if key in pieces:
            raise ValueError(
                f"name={pattern!r} gives {pieces[key][1]!r} and {title!r} one name, {key!r}"
            )
        pieces[key] = bins, title
    _check_paths(pieces, pattern)
    return pieces


def _format(pattern: str, labels: Mapping[str, str | int]) -> str:
    formatter = string.Formatter()
    parts = []
    for literal, field, spec, conversion in formatter.parse(pattern):
        parts.append(literal)
        if field is not None:
            text = format(formatter.convert_field(labels[field], conversion), spec or "")
            parts.append(_NOT_IN_NAMES.sub("_", text))
    return "".join(parts)


def _check_paths(keys: Iterable[str], pattern: str) -> None:
    # Only the pattern makes directories, so all keys are equally deep and none is another's parent.
    for key in keys:
        if any(part in ("", ".", "..") or _NOT_IN_NAMES.search(part) for part in key.split("/")):
            raise ValueError(f"name={pattern!r} gives {key!r}, which is no path in a ROOT file")


def _cells(source: Any) -> NDArray[np.float64]:
    """Values and variances along a last axis, in the bins of _root_axis."""
    if source.kind != "COUNT":
        raise ValueError(f"a TH1 or TH2 cannot hold the storage {source.storage_type.__name__}")
    values, variances = source.values(flow=True), source.variances(flow=True)
    if variances is None:
        warnings.warn(
            "weights went into a storage without variances, so the errors written are the square "
            "roots of the contents; use the Weight storage",
            stacklevel=3,
        )
        variances = np.abs(values)
    missing = [
        (0, 0) if _is_category(axis) else (1 - axis.traits.underflow, 1 - axis.traits.overflow)
        for axis in source.axes
    ]
    cells = np.stack([values, variances], axis=-1, dtype=float)
    if np.any(missing):
        cells = np.pad(cells, [*missing, (0, 0)])
    for i, axis in enumerate(source.axes):
        if _is_category(axis):
            cells, others = np.split(cells, [axis.size], axis=i)
            if others.any():
                warnings.warn(
                    f"axis {axis.name!r} has entries with none of its labels, which are left out",
                    stacklevel=3,
                )
        elif axis.edges[0] > axis.edges[-1]:
            cells = np.flip(cells, i)
    return cells


def _root_axis(axis: Any) -> Any:
    """ROOT's edges rise, and uproot drops all flow unless every axis has both flow bins."""
    import hist

    if _is_category(axis):
        return hist.axis.StrCategory(list(map(str, axis)), label=axis.label, overflow=False)
    edges = np.sort(axis.edges)
    if isinstance(axis, hist.axis.Variable) or getattr(axis, "transform", None):
        return hist.axis.Variable(edges, label=axis.label)
    return hist.axis.Regular(axis.size, edges[0], edges[-1], label=axis.label)
