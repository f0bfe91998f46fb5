"""Turns templates by name into what the fleet books."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from binfleet import _cells, _core
from binfleet._hist import Hist
from binfleet._histogram import Histogram
from binfleet._spec import Spec, axis_names, check_named, is_hist

Placement: TypeAlias = Literal["auto", "sharded", "replicated"]
Booking: TypeAlias = tuple[str, _core.Spec, _core.Placement]


def make_bookings(
    histograms: Mapping[str, Any],
    placement: Placement,
    nanflow: Iterable[str],
    reproducible: bool,
    max_weight: float | None,
) -> list[Booking]:
    if placement not in _core.Placement.__members__:
        raise ValueError(f"the placement is auto, sharded or replicated, not {placement!r}")
    if not isinstance(histograms, Mapping):
        raise TypeError("a book is made of a dict of templates, such as {'pt': template}")
    specs = {check_name(key): _template(key, source) for key, source in histograms.items()}
    names = axis_names(nanflow)
    check_named(names, {axis.name for spec in specs.values() for axis in spec._axes})
    return [
        (key, spec._with_options(names, reproducible, max_weight)._core, _core.Placement[placement])
        for key, spec in specs.items()
    ]


def with_max_weight(histograms: Mapping[str, Any], limit: float | None) -> Mapping[str, Any]:
    """Makes the templates reproducible, with this limit unless they have their own."""
    if not isinstance(histograms, Mapping):
        return histograms  # make_bookings says what is wrong.
    specs = {name: _template(name, source) for name, source in histograms.items()}
    return {
        name: spec._with_options(set(), True, spec.max_weight or limit)
        for name, spec in specs.items()
    }


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name is a string, not {type(name).__name__}")
    name.encode()  # Raises a ValueError for a file name that is not UTF-8.
    return name


def _template(name: str, source: Any) -> Spec:
    if isinstance(source, Spec):
        return source
    if isinstance(source, Hist | Histogram):
        raise TypeError(f"template {name!r} is a histogram of binfleet; book its .spec")
    if not is_hist(source):
        raise TypeError(f"template {name!r} is a {type(source).__name__}, not a Spec or hist.Hist")
    if not _cells.is_empty(source):
        raise ValueError(
            f"template {name!r} is filled, and booking would drop its contents; "
            "book h.copy().reset() in its place"
        )
    return Spec._of_hist(source)
