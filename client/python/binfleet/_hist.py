"""A histogram in this process."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from binfleet import _cells, _core, _fork, _gpu
from binfleet._fill import Fillable, Rows
from binfleet._read import Readable
from binfleet._spec import Spec, axis_names, check_named, is_hist


class Hist(Fillable, Readable):
    """A histogram on one device of this process. Threads may share it.

    It is made of axes and the keywords of a Spec, or from a Spec, or as a copy of a hist.Hist or a
    binfleet.Hist. On "cuda" or "cuda:N" it fills asynchronously, and only reads copy to the host.
    """

    def __init__(
        self,
        *axes: Any,
        storage: Any = None,
        name: str | None = None,
        label: str | None = None,
        metadata: Any = None,
        nanflow: Iterable[str] = (),
        device: str = "cpu",
    ) -> None:
        source = axes[0] if len(axes) == 1 else None
        if not isinstance(source, Spec | Hist) and not is_hist(source):
            source = Spec(*axes, storage=storage, name=name, label=label, metadata=metadata)
        elif any(option is not None for option in (storage, name, label, metadata)):
            raise TypeError("a template brings its own storage, name, label and metadata")
        spec, cells, weighted = _contents(source)
        names = axis_names(nanflow)
        check_named(names, {axis.name for axis in spec._axes})
        if cells is not None and (added := names - set(spec.nanflow)):
            cells = np.pad(cells, [(0, int(axis.name in added)) for axis in spec._axes] + [(0, 0)])
        self.__setstate__((spec._with_nanflow(names), cells, weighted, device))

    def __getstate__(self) -> tuple[Any, ...]:
        return *_contents(self), self._device

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._template: Spec
        self._weighted: bool
        self._template, cells, self._weighted, device = state
        self._device = _core.device_name(device)
        self._lock = _fork.Lock()
        self._core = _core.LocalHistogram(
            self._template._core, _gpu.backend(self._device), _in_blocks(self._template, cells)
        )

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return self._device

    @property
    def spec(self) -> Spec:
        """Its growing axes list their present labels."""
        with self._lock:
            return Spec._wrap(self._core.spec())

    def synchronize(self) -> None:
        """Waits until the GPU has finished every fill, and lets go of the fills' arrays."""
        _gpu.backend(self._device).synchronize()

    def _fill_spec(self) -> Spec:
        return self._template

    def _add(self, rows: Rows) -> None:
        if rows.device not in (None, self._device):
            raise ValueError(
                f"a column is on {rows.device}, but the histogram is on {self._device}; "
                f"make it with device={rows.device!r}, or copy the column"
            )
        _gpu.backend(self._device)  # Raises where a fork has made it unusable.
        with self._lock:
            rows.send(self._core.add)
            self._weighted |= rows.weighted

    def _read(self, project: Sequence[int] | None) -> tuple[_core.Spec, _cells.Words]:
        self.synchronize()
        with self._lock:
            return self._core.read(project)

    def _variances_lost(self) -> bool:
        return self._weighted

    def __repr__(self) -> str:
        return f"Hist({self.spec!r}, device={self._device!r})"


def _contents(source: Any) -> tuple[Spec, _cells.Words | None, bool]:
    """The spec, the cells if there are any, and whether weights went into them."""
    if isinstance(source, Spec):
        return source, None, False
    if isinstance(source, Hist):
        core, words = source._read(None)
        return Spec._wrap(core), _cells.shaped(core, words), source._weighted
    spec = Spec._of_hist(source)
    cells = None if _cells.is_empty(source) else _cells.from_hist(source, spec._core.storage)
    return spec, cells, not source._variance_known


def _in_blocks(spec: Spec, cells: _cells.Words | None) -> _cells.Words:
    if cells is None:
        return np.empty(0, np.uint64)
    growing = [position for position, axis in enumerate(spec._axes) if axis.growth]
    return np.ascontiguousarray(np.moveaxis(cells, growing, range(len(growing))))
