"""boost-histogram's axes as binfleet's, and back."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from binfleet import _core, _metadata
from binfleet._core import AxisKind, Transform

# The inverse of a power can be off by as many last bits as its result's logarithm is large.
_MAX_ULPS = 2048


def from_hist(source: Any, position: int) -> _core.Axis:
    import boost_histogram as bh

    kinds = [kind for kind in AxisKind if isinstance(source, getattr(bh.axis, kind.name))]
    if not kinds:
        raise TypeError(f"expected an axis of hist or boost-histogram, not {type(source).__name__}")
    axis = _core.Axis()
    axis.kind = kinds[0]
    attributes = dict(source.__dict__)
    axis.name = attributes.pop("name", None) or ""
    # hist.Hist gives this label, and a Spec of the same axes has to equal it.
    axis.label = attributes.pop("label", None) or ("" if axis.name else f"Axis {position}")
    axis.metadata = _metadata.flatten(attributes)
    traits = source.traits
    axis.underflow, axis.overflow = traits.underflow, traits.overflow
    axis.circular, axis.growth = traits.circular, traits.growth
    if axis.kind is AxisKind.Regular:
        _take_range(source, axis)
    elif axis.kind is AxisKind.Variable:
        axis.edges = source.edges.tolist()
    elif axis.kind is AxisKind.Integer:
        axis.integer_start = int(source.value(0))
        axis.integer_stop = axis.integer_start + source.size
    elif axis.kind is not AxisKind.Boolean:
        axis.labels = list(source)
    return axis


def _take_range(source: Any, axis: _core.Axis) -> None:
    """Finds a start and a stop that give the very same axis, which its outer edges need not."""
    import boost_histogram as bh

    transform = source.transform
    if isinstance(transform, bh.axis.transform.Pow):
        axis.transform, axis.power = Transform.pow, transform.power
    elif transform is not None:
        if repr(transform) not in ("log", "sqrt"):
            raise ValueError(
                f"only log, sqrt and Pow transforms can be booked, not {transform!r}; "
                "use Variable(axis.edges)"
            )
        axis.transform = Transform[repr(transform)]
    forward = float if transform is None else transform.forward
    low, delta = source._ax.__getstate__()[-2:]  # All that boost-histogram keeps of the range.
    axis.bins = source.size
    axis.start = _find_near(source.value(0), lambda x: forward(x) == low)
    if axis.growth and (low + delta) - low != delta:
        axis.stop = low + delta  # Growth has left it with a length that no stop gives.
    else:
        axis.stop = _find_near(source.value(source.size), lambda x: forward(x) - low == delta)


def _find_near(guess: float, fits: Callable[[float], bool]) -> float:
    def candidates() -> Iterator[float]:
        yield from (float(f"{guess:.{digits}g}") for digits in range(1, 18))
        below = above = guess
        for _ in range(_MAX_ULPS):
            yield (below := math.nextafter(below, -math.inf))
            yield (above := math.nextafter(above, math.inf))

    for candidate in filter(fits, candidates()):
        return candidate
    raise ValueError(f"the axis's transform cannot be inverted at its edge {guess}")


def to_hist(axis: _core.Axis) -> Any:
    import hist

    arguments: tuple[Any, ...] = ()
    options: dict[str, Any] = {}
    if axis.kind is AxisKind.Regular:
        arguments = (axis.bins, axis.start, axis.stop)
        if axis.transform is Transform.pow:
            options["transform"] = hist.axis.transform.Pow(axis.power)
        elif axis.transform is not Transform.none:
            options["transform"] = getattr(hist.axis.transform, axis.transform.name)
    elif axis.kind is AxisKind.Variable:
        arguments = (axis.edges,)
    elif axis.kind is AxisKind.Integer:
        arguments = (axis.integer_start, axis.integer_stop)
        _check_narrow(axis, *arguments)
    elif axis.kind is not AxisKind.Boolean:
        arguments = (axis.labels,)
        _check_narrow(axis, *axis.labels)
        options = {"growth": True} if axis.growth else {"overflow": axis.overflow}
    if axis.circular:
        options["circular"] = True
    elif axis.grows_range:
        options["growth"] = True
    elif axis.kind in (AxisKind.Regular, AxisKind.Variable, AxisKind.Integer):
        options |= {"underflow": axis.underflow, "overflow": axis.overflow}
    made = getattr(hist.axis, axis.kind.name)(
        *arguments, name=axis.name, label=axis.label, **options
    )
    made.__dict__.update(_metadata.unflatten(axis.metadata))
    return made


def grows_labels(axis: _core.Axis) -> bool:
    """Such an axis has no flow bins, and may have no bins at all."""
    return axis.growth and not axis.grows_range


def _check_narrow(axis: _core.Axis, *values: int | str) -> None:
    for value in values:
        if isinstance(value, int) and not -(2**31) <= value < 2**31:
            raise ValueError(
                f"axis {axis.name or axis.label!r} holds {value}, but the integers of hist have "
                "32 bits; project the axis away, or write a snapshot"
            )
