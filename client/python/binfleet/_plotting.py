"""hist's ways to draw a histogram. Each reads the cells once, and leaves the rest to hist."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import hist


class Plottable(ABC):
    __slots__ = ()

    @abstractmethod
    def to_hist(self) -> hist.Hist[Any]: ...

    def plot(self, *args: Any, **options: Any) -> Any:
        return self.to_hist().plot(*args, **options)

    def plot1d(self, **options: Any) -> Any:
        return self.to_hist().plot1d(**options)

    def plot2d(self, **options: Any) -> Any:
        return self.to_hist().plot2d(**options)

    def plot2d_full(self, **options: Any) -> Any:
        return self.to_hist().plot2d_full(**options)

    def plot_pie(self, **options: Any) -> Any:
        return self.to_hist().plot_pie(**options)

    def plot_pull(self, func: Any, **options: Any) -> Any:
        return self.to_hist().plot_pull(func, **options)

    def plot_ratio(self, other: Any, **options: Any) -> Any:
        denominator = other.to_hist() if isinstance(other, Plottable) else other
        return self.to_hist().plot_ratio(denominator, **options)

    def show(self, **options: Any) -> Any:
        return self.to_hist().show(**options)

    def stack(self, axis: str | int) -> Any:
        """A hist.Stack, with a histogram for each bin of the axis."""
        return self.to_hist().stack(axis)
