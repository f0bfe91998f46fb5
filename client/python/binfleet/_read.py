"""Reads, which are the same for a histogram in the fleet and in this process."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from binfleet import _cells, _core
from binfleet._spec import Spec

if TYPE_CHECKING:
    import hist


class Readable(ABC):
    __slots__ = ()

    @property
    @abstractmethod
    def spec(self) -> Spec: ...

    @abstractmethod
    def _read(self, project: Sequence[int] | None) -> tuple[_core.Spec, _cells.Words]: ...

    def _variances_lost(self) -> bool:
        """Whether weights are known to have gone into a storage that keeps no variances."""
        return False

    def _whole(self) -> Selection:
        return Selection(self, tuple(range(len(self.spec._axes))))

    def project(self, *axes: str | int) -> Selection:
        """Keeps these axes, in this order, and sums the others with their flow bins."""
        return self._whole().project(*axes)

    def nan_bin(self, axis: str | int) -> Selection:
        """The other axes, for the rows that were NaN on this one. It needs `nanflow`."""
        return self._whole().nan_bin(axis)

    def to_hist(self) -> hist.Hist[Any]:
        """Copies every cell into a hist.Hist. Raises CapacityError if memory is too small."""
        return self._whole().to_hist()


@dataclass(frozen=True)
class Selection:
    """A part of a histogram. to_hist() works it out where the cells are, anew each time."""

    _source: Readable
    # Both hold positions in the source.
    _kept: tuple[int, ...]
    _nan_bins: tuple[int, ...] = ()

    def _position(self, axis: str | int) -> int:
        if isinstance(axis, str):
            if (position := self._source.spec._position(axis)) in self._kept:
                return position
        elif -len(self._kept) <= axis < len(self._kept):
            return self._kept[axis]
        raise ValueError(f"there is no axis {axis!r} among the {len(self._kept)} that are selected")

    def project(self, *axes: str | int) -> Selection:
        """Keeps these axes, in this order, and sums the others with their flow bins."""
        kept = tuple(map(self._position, axes))
        if len(set(kept)) != len(kept):
            raise ValueError(f"an axis is given twice in {axes}")
        return replace(self, _kept=kept)

    def nan_bin(self, axis: str | int) -> Selection:
        """The other axes, for the rows that were NaN on this one. It needs `nanflow`."""
        position = self._position(axis)
        if not self._source.spec._axes[position].nanflow:
            raise ValueError(f"axis {axis!r} has no NaN bin; name it in nanflow= when booking")
        kept = tuple(other for other in self._kept if other != position)
        return replace(self, _kept=kept, _nan_bins=(*self._nan_bins, position))

    def to_hist(self) -> hist.Hist[Any]:
        """Copies the result into a hist.Hist. Raises CapacityError if memory is too small."""
        project = self._kept + self._nan_bins
        whole = project == tuple(range(len(self._source.spec._axes)))
        spec, words = self._source._read(None if whole else project)
        result = _cells.to_hist(spec, words, range(len(self._kept), len(project)))
        if self._source._variances_lost():
            result._variance_known = False
        return result
