"""Books the histograms that a processor returns, as they turn up."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from binfleet import Book, ExistsError, NotFoundError, Spec, _axes
from binfleet._spec import is_hist


def book_new(book: Book, histograms: Mapping[str, Any], booker: int) -> None:
    """Other jobs may be booking the same names. `+=` then checks that the axes agree."""
    new = {name: _template(h) for name, h in histograms.items() if not _is_booked(book, name)}
    if not new:
        return
    try:
        book._add(new, booker=booker)
    except ExistsError:
        booked = set(book)
        if booked.isdisjoint(new):
            raise
        book_new(book, {name: histograms[name] for name in new if name not in booked}, booker)


def _is_booked(book: Book, name: str) -> bool:
    """Unlike `in`, this asks the fleet only about names that are new to this process."""
    try:
        book[name]
    except NotFoundError:
        return False
    return True


def _template(source: Any) -> Spec:
    """Without the labels that this chunk's entries have made. hist forgets its first range."""
    spec = Spec._of_hist(source) if is_hist(source) else source.spec
    axes = [axis.as_booked() for axis in spec._axes]
    for position, axis in enumerate(axes):
        if _axes.grows_labels(axis) and not _has_empty_label(source, position):
            axis.labels = []
    return spec._with_axes(axes)


def _has_empty_label(source: Any, position: int) -> bool:
    """Then the processor lists its labels in advance, and they belong to no one dataset."""
    view = np.asarray((source if is_hist(source) else source.to_hist()).view(flow=True))
    empty = np.zeros((), view.dtype)
    return any((cells == empty).all() for cells in np.moveaxis(view, position, 0))
