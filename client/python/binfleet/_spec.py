"""The description of a histogram."""

from collections.abc import Iterable
from typing import Any, Self

from binfleet import _axes, _core, _indices, _metadata

# Unlimited shows its counts as doubles.
_STORAGES = {storage.name: storage for storage in _core.Storage} | {
    "AtomicInt64": _core.Storage.Int64,
    "Unlimited": _core.Storage.Double,
}


class Spec:
    """Axes, a storage and metadata, given as to hist.Hist. It allocates no cells.

    The axes that `nanflow` names get a bin of their own for NaN. A `reproducible` histogram has
    the same bits whatever the order of its fills, and refuses weights beyond `max_weight`, which is
    1e6 by default.
    """

    __slots__ = ("_axes", "_core")

    def __init__(
        self,
        *axes: Any,
        storage: Any = None,
        name: str | None = None,
        label: str | None = None,
        metadata: Any = None,
        nanflow: Iterable[str] = (),
        reproducible: bool = False,
        max_weight: float | None = None,
    ) -> None:
        import boost_histogram as bh

        if storage is None and axes and isinstance(axes[-1], bh.storage.Storage):
            axes, storage = axes[:-1], axes[-1]
        attributes = {"name": name, "label": label, "metadata": metadata}
        self._describe(axes, storage, attributes, nanflow, reproducible, max_weight)

    def _describe(
        self,
        axes: Iterable[Any],
        storage: Any,
        attributes: dict[str, Any],
        nanflow: Iterable[str],
        reproducible: bool = False,
        max_weight: float | None = None,
    ) -> None:
        made = [_axes.from_hist(axis, position) for position, axis in enumerate(axes)]
        names = axis_names(nanflow)
        check_named(names, {axis.name for axis in made})
        for axis in made:
            axis.nanflow = axis.name in names
        self._core = _core.Spec(
            made,
            _storage(storage),
            _metadata.flatten(attributes),
            bool(reproducible),
            _max_weight(max_weight),
        )
        self._axes = self._core.copy_axes()

    @classmethod
    def _wrap(cls, core: _core.Spec) -> Self:
        spec = cls.__new__(cls)
        spec._core, spec._axes = core, core.copy_axes()
        return spec

    @classmethod
    def _of_hist(cls, source: Any, axes: Any = None) -> Self:
        spec = cls.__new__(cls)
        spec._describe(
            source.axes if axes is None else axes, source.storage_type, source.__dict__, ()
        )
        return spec

    def _with_options(
        self, nanflow: set[str], reproducible: bool, max_weight: float | None
    ) -> Self:
        """A copy with these options added. Names that no axis has are ignored."""
        if not nanflow and not reproducible and max_weight is None:
            return self
        axes = self._core.copy_axes()
        for axis in axes:
            axis.nanflow |= axis.name in nanflow
        reproducible = bool(reproducible) or self.reproducible
        limit = _max_weight(self.max_weight if max_weight is None else max_weight)
        return self._wrap(
            _core.Spec(axes, self._core.storage, self._core.metadata, reproducible, limit)
        )

    def _with_axes(self, axes: list[_core.Axis]) -> Self:
        core = self._core
        return self._wrap(
            _core.Spec(axes, core.storage, core.metadata, core.reproducible, core.max_weight)
        )

    def _position(self, axis: str | int) -> int:
        return _indices.position([known.name for known in self._axes], axis)

    @property
    def axes(self) -> Any:
        """hist's axes, by position or name."""
        import hist

        return hist.axis.NamedAxesTuple(map(_axes.to_hist, self._axes))

    @property
    def storage_type(self) -> Any:
        import hist

        return getattr(hist.storage, self._core.storage.name)

    @property
    def name(self) -> str | None:
        return _metadata.unflatten(self._core.metadata).get("name")

    @property
    def label(self) -> str | None:
        return _metadata.unflatten(self._core.metadata).get("label")

    @property
    def metadata(self) -> Any:
        return _metadata.unflatten(self._core.metadata).get("metadata")

    @property
    def nanflow(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self._axes if axis.nanflow)

    @property
    def reproducible(self) -> bool:
        return self._core.reproducible

    @property
    def max_weight(self) -> float | None:
        """None unless the sums are in fixed point."""
        return self._core.max_weight or None

    def __eq__(self, other: object) -> bool:
        return self._core.equals(other._core) if isinstance(other, Spec) else NotImplemented

    def __getstate__(self) -> tuple[Any, ...]:
        attributes = _metadata.unflatten(self._core.metadata)
        options: tuple[Any, ...] = self.nanflow, self.reproducible, self.max_weight
        if any(any(axis.grown) for axis in self._axes):
            options += ([axis.grown for axis in self._axes],)  # hist's axes cannot say that.
        return tuple(self.axes), self._core.storage.name, attributes, *options

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._describe(*state[:6])
        if len(state) > 6:
            for axis, grown in zip(self._axes, state[6], strict=True):
                axis.grown = grown
            self._core = self._with_axes(self._axes)._core
            self._axes = self._core.copy_axes()

    def __repr__(self) -> str:
        parts = [*map(repr, self.axes), f"storage={self._core.storage.name}()"]
        if self.nanflow:
            parts.append(f"nanflow={self.nanflow}")
        if self.reproducible:
            parts.append("reproducible=True")
        if self.max_weight:
            parts.append(f"max_weight={self.max_weight}")
        return f"Spec({', '.join(parts)})"


def _storage(storage: Any) -> _core.Storage:
    if storage is None:
        return _core.Storage.Double
    kind = storage if isinstance(storage, type) else type(storage)
    wanted = storage if isinstance(storage, str) else kind.__name__
    for name, known in _STORAGES.items():
        if name.lower() == wanted.lower():
            return known
    raise TypeError(f"the storage is one of {', '.join(_STORAGES)}, not {wanted}")


def _max_weight(given: float | None) -> float:
    """The core takes 0 for the default."""
    if given is not None and not given > 0:
        raise ValueError(f"max_weight must be positive, not {given}")
    return float(given or 0)


def axis_names(names: Iterable[str]) -> set[str]:
    return {names} if isinstance(names, str) else set(names)


def check_named(nanflow: set[str], names: set[str]) -> None:
    if unknown := nanflow - (names - {""}):
        raise ValueError(f"nanflow names {unknown.pop()!r}, but the axes are {sorted(names)}")


def is_hist(source: object) -> bool:
    import boost_histogram as bh

    return isinstance(source, bh.Histogram)
