"""Histograms as a ROOT file, with an object for each combination of labels."""

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from binfleet import _cells, _core, _files, _root_file, _root_names, _root_objects
from binfleet._book import Book
from binfleet._read import Readable
from binfleet._root_names import Name, Naming
from binfleet._root_objects import is_category
from binfleet._spec import is_hist


class _Piece(NamedTuple):
    key: str
    bins: tuple[int, ...]  # On the split axes.
    title: str  # With the exact labels.


def to_root(
    histogram: Any,
    path: _files.FilePath,
    name: Name = None,
    *,
    skip_empty: bool = False,
    force: bool = False,
) -> None:
    """Writes a histogram or a profile for each label combination of the category axes.

    `histogram` is a hist.Hist, anything with to_hist(), a dict of those, or a book. `name` is a
    format string of "histogram" and the category axes' names, or a function with such parameters.
    The function gets None, or its default, for an axis that a histogram lacks, and returns None to
    leave an object out. The default name is like "{histogram}/{process}_{syst}".

    `skip_empty` leaves out objects without entries. Without `force`, a file is replaced only if
    to_root wrote it, and writes all of its objects again.
    """
    if not (name is None or isinstance(name, str) or callable(name)):
        raise TypeError(f"name is a format string or a function, not {type(name).__name__}")
    target = Path(os.fsdecode(_files.output_path(path)))
    several = isinstance(histogram, Mapping)
    sources = _read_all(histogram) if several else _read_one(histogram)
    if callable(name):
        _root_names.check_parameters(name, sources.values())
    objects: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for source_name, source in sources.items():
        try:
            naming = _root_names.naming(name, source_name, source, several)
            pieces = list(_pieces(source, naming, skip_empty))
            if pieces or not callable(name):
                _check_kept_axes(source, naming.split, name)
            for piece in pieces:
                origin = f"{source_name}: {piece.title}" if several else piece.title
                if piece.key in origins:
                    raise ValueError(
                        f"{_root_names.describe(name)} gives {origins[piece.key]!r} and "
                        f"{origin!r} one name, {piece.key!r}"
                    )
                origins[piece.key] = origin
            objects |= _make_objects(source, naming.split, pieces)
        except ValueError as error:
            if not several:
                raise
            raise ValueError(f"histogram {source_name!r}: {error}") from error
    _root_names.check_paths(objects, name)
    _root_file.write(target, objects, force)


def _read_one(histogram: Any) -> dict[str, Any]:
    source = _with_every_entry(histogram)
    return {getattr(histogram, "name", None) or source.name or "histogram": source}


def _read_all(histograms: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(histograms, Book):
        if wrong := [name for name in histograms if not isinstance(name, str)]:
            raise TypeError(f"the name of a histogram is a string, not {wrong[0]!r}")
        for name, one in histograms.items():
            if not is_hist(one) and not hasattr(one, "to_hist"):
                raise TypeError(
                    f"to_root() takes a flat dict of histograms, but {name!r} is of type "
                    f"{type(one).__name__}; for a processor's output, pass its book"
                )
        return {name: _with_every_entry(one) for name, one in histograms.items()}
    if not any(map(_has_lone_nan_bin, histograms.values())):
        return histograms.to_hists()
    cut = histograms._open().core.read_all()
    return {name: _with_nan_as_overflow(*cells) for name, cells in dict(cut).items()}


def _with_every_entry(histogram: Any) -> Any:
    import hist

    if isinstance(histogram, Readable) and _has_lone_nan_bin(histogram):
        return _with_nan_as_overflow(*histogram._read_cells())
    if hasattr(histogram, "to_hist"):
        return histogram.to_hist()
    if not is_hist(histogram):
        raise TypeError(
            f"to_root() takes a histogram, a dict of them or a book, not {type(histogram).__name__}"
        )
    return histogram if isinstance(histogram, hist.Hist) else hist.Hist(histogram)


def _has_lone_nan_bin(histogram: Readable[Any]) -> bool:
    """to_hist() leaves out the NaN bin of an axis without overflow. ROOT has it as overflow."""
    return any(axis.nanflow and not axis.overflow for axis in histogram._booked_axes())


def _with_nan_as_overflow(spec: _core.Spec, words: _cells.Words) -> Any:
    axes = spec.copy_axes()
    for axis in axes:
        if axis.nanflow and not axis.overflow:
            axis.nanflow, axis.overflow = False, True
    moved = _core.Spec(axes, spec.storage, spec.metadata, spec.reproducible, spec.max_weight)
    return _cells.to_hist(moved, words)


def _check_kept_axes(source: Any, split: list[int], name: Name) -> None:
    kept = [axis for i, axis in enumerate(source.axes) if i not in split]
    left_out = [axis.name for axis in kept if is_category(axis)]
    if 0 < len(left_out) < len(kept):  # Category axes alone, as of a cutflow, make labelled bins.
        raise ValueError(
            f"{_root_names.describe(name)} lacks axis {left_out[0]!r}, so its labels would share "
            "one name; add it to the name, or project it away"
        )
    if not 1 <= len(kept) <= 3:
        raise ValueError(
            f"{_root_names.describe(name)} leaves {len(kept)} axes, "
            f"{[axis.name for axis in kept]}, but ROOT's histograms have one to three"
        )


def _pieces(source: Any, naming: Naming, skip_empty: bool) -> Iterator[_Piece]:
    """The overflow bins of the split axes get objects where they have entries."""
    axes = [source.axes[i] for i in naming.split]
    kept = tuple(i for i in range(source.ndim) if i not in naming.split)
    if any(source.axes[i].size == 0 for i in kept):  # ROOT has no axis without bins.
        return
    view = np.asarray(source.view(flow=True))
    fields = [view[field] for field in view.dtype.names or ()] or [view]
    filled = np.any([field.any(axis=kept) for field in fields], axis=0)
    for found in itertools.product(*(enumerate([*a] + [None] * a.traits.overflow) for a in axes)):
        bins = tuple(place for place, _ in found)
        labels = {axis.name: label for axis, (_, label) in zip(axes, found, strict=True)}
        if not filled[bins] and (skip_empty or None in labels.values()):
            continue
        title = ", ".join(
            f"overflow of {axis}" if label is None else f"{axis}={label}"
            for axis, label in labels.items()
        )
        if (key := naming.key(labels)) is not None:
            yield _Piece(key, bins, title or source.label or "")


def _make_objects(source: Any, split: list[int], pieces: list[_Piece]) -> dict[str, Any]:
    if not pieces:
        return {}
    cells = _root_objects.sums(source, split)
    maker = _root_objects.Maker([axis for i, axis in enumerate(source.axes) if i not in split])
    return {piece.key: maker.make(cells[piece.bins], piece.title) for piece in pieces}
