"""A histogram in this process."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

import numpy as np

from binfleet import _assign, _cells, _coo, _core, _fork, _gpu, _metadata, _terms
from binfleet._fill import Fillable, Rows
from binfleet._locators import PresentLabels, on_one_cut
from binfleet._read import Readable, Selection
from binfleet._spec import Spec, axis_names, check_named, is_hist
from binfleet._terms import Term, Terms

if TYPE_CHECKING:
    import hist
    from numpy.typing import NDArray

# Dense cells come from hist, and from the pickles of version 0.1.0.
_Cells: TypeAlias = _cells.Filled | _cells.Words | None


class Hist(Fillable, Readable["Hist"]):
    """A histogram on one device of this process. Threads may share it.

    It is made of axes and the keywords of a Spec, or from a Spec or a UHI dict, or as a copy of a
    histogram. On "cuda" or "cuda:N" it fills asynchronously, and only reads copy to the host.
    Indexing and arithmetic give a new histogram on the same device.
    """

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
        device: str = "cpu",
    ) -> None:
        source = axes[0] if len(axes) == 1 else None
        if not isinstance(source, Spec | Readable | Mapping) and not is_hist(source):
            source = Spec(*axes, storage=storage, name=name, label=label, metadata=metadata)
        elif any(option is not None for option in (storage, name, label, metadata)):
            raise TypeError("a template brings its own storage, name, label and metadata")
        names = axis_names(nanflow)
        spec, cells, weighted = _contents(source, names)
        check_named(names, {axis.name for axis in spec._axes})
        template = spec._with_options(names, reproducible, max_weight)
        if isinstance(cells, tuple):
            blocks, pieces = cells
            cells = blocks, [(r, _cells.convert(w, spec._core, template._core)) for r, w in pieces]
        elif cells is not None:
            if added := names - set(spec.nanflow):
                cells = np.pad(cells, [(0, int(a.name in added)) for a in spec._axes] + [(0, 0)])
            cells = _cells.convert(cells, spec._core, template._core)
        self.__setstate__((template, cells, weighted, device))

    @classmethod
    def _from_uhi_(cls, data: Mapping[str, Any], /) -> Self:
        return cls(data)

    @classmethod
    def _of_filled(cls, core: _core.Spec, cells: _cells.Filled, device: str) -> Self:
        result = cls.__new__(cls)
        result.__setstate__((*_unpack(core, cells), device))
        return result

    def __getstate__(self) -> tuple[Any, ...]:
        return *_contents(self, set()), self._device

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        spec, cells, weighted, device = state
        self._device = _core.device_name(str(device))
        self._lock = _fork.Lock()
        backend = _gpu.backend(self._device)
        core = _metadata.with_weighted(spec._core, weighted)
        if isinstance(cells, tuple):
            self._core = _core.LocalHistogram(core, backend, *cells)
        else:
            self._core = _core.LocalHistogram(core, backend, _in_blocks(spec, cells))
        self._template: Spec = spec

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return self._device

    @property
    def spec(self) -> Spec:
        """Its growing axes have their present bins."""
        with self._lock:
            return Spec._wrap(self._core.spec())

    def synchronize(self) -> None:
        """Waits until the GPU has finished every fill, and lets go of the fills' arrays."""
        _gpu.backend(self._device).synchronize()

    def copy(self) -> Hist:
        """Another histogram with the same contents, on the same device."""
        return self._result(self._terms())

    def _fill_spec(self) -> Spec:
        return self._template

    def _add(self, rows: Rows, threads: int | None) -> None:
        count = 1 if threads is None else operator.index(threads)
        if count < 0:
            raise ValueError(f"threads must be positive, or 0 for all cores, not {count}")
        if rows.device not in (None, self._device):
            raise ValueError(
                f"a column is on {rows.device}, but the histogram is on {self._device}; "
                f"make it with device={rows.device!r}, or copy the column"
            )
        _gpu.backend(self._device)  # Raises where a fork has made it unusable.
        with self._lock.checked():
            rows.send(self._core.add, count)

    def __setitem__(self, index: Any, value: Any) -> None:
        """Sets bins as hist does. A value that is long enough sets the flow bins of open ends."""
        spec = self.spec
        steps = list(map(PresentLabels().locate_step, self._steps(index)))
        box, cells = _assign.box_and_cells(spec, steps, value)
        with _locked(self._terms()):
            self._core.set(box, _in_blocks(spec, cells))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Hist) and not is_hist(other):
            return NotImplemented
        mine, theirs = map(_comparable, (self, other if isinstance(other, Hist) else Hist(other)))
        return mine[0].equals(theirs[0]) and all(map(np.array_equal, mine[1:], theirs[1:]))

    def __iadd__(self, other: Readable[Any]) -> Hist:
        return self._replace_with(Selection(self._terms()) + other)

    def __isub__(self, other: Readable[Any]) -> Hist:
        return self._replace_with(Selection(self._terms()) - other)

    def __imul__(self, factor: float | Readable[Any]) -> Hist:
        return self._replace_with(Selection(self._terms()) * factor)

    def __itruediv__(self, divisor: float | Readable[Any]) -> Hist:
        return self._replace_with(Selection(self._terms()) / divisor)

    def _replace_with(self, result: Selection) -> Hist:
        """Holds the lock from the read to the write, so that no other thread's change is lost."""
        terms = result._terms()
        with _locked(terms):
            core, spec = _evaluate_locked(terms, self._device)
            if self._template.reproducible and not spec.reproducible:
                raise ValueError(
                    "the result has floating-point sums, so a reproducible histogram cannot take "
                    "it in place; write h = h * 2 or h = h + other to get an ordinary one"
                )
            self._core, self._template = core, spec
        return self

    def _terms(self) -> Terms:
        return (Term.whole(self),)

    def _result(self, terms: Terms) -> Hist:
        def evaluate(located: Terms) -> tuple[_core.LocalHistogram, Spec]:
            with _locked(located):
                return _evaluate_locked(located, self._device)

        result = Hist.__new__(Hist)
        result._device, result._lock = self._device, _fork.Lock()
        result._core, result._template = on_one_cut(evaluate, terms)
        return result

    @property
    def _home(self) -> str:
        return self._device

    def _is_reachable(self) -> bool:
        return True

    def _read_spec(self, terms: Terms) -> _core.Spec:
        return _core.result_spec(_terms.to_core(terms), [h.spec._core for h in _stored(terms)])

    def _read(self, terms: Terms) -> tuple[_core.Spec, _cells.Words]:
        with _locked(terms):
            return _core.read_local(_terms.to_core(terms), [one._core for one in _stored(terms)])

    def _read_hist(self, terms: Terms) -> hist.Hist[Any]:
        return _cells.to_hist(*self._read(terms))

    def _stream(self, terms: Terms, sink: _core.ReadSink) -> None:
        with _locked(terms):
            _core.stream_local(_terms.to_core(terms), [one._core for one in _stored(terms)], sink)

    def _poisson_nll(self, observed: Terms, expected: Terms, flow: bool) -> float:
        with _locked(observed + expected):
            histograms = [source._core for source in _stored(observed + expected)]
            sums = _terms.to_core(observed), _terms.to_core(expected)
            return _core.poisson_nll_local(*sums, histograms, flow)

    def __sizeof__(self) -> int:
        """Includes the cells, on either device. Dask decides by this what to move and to spill."""
        with self._lock:
            return super().__sizeof__() + self._core.bytes()

    def __repr__(self) -> str:
        return f"Hist({self.spec!r}, device={self._device!r})"


@contextmanager
def _locked(terms: Terms) -> Iterator[None]:
    """Locks the terms' histograms, in an order that all threads share."""
    sources = {id(source): source for source in _stored(terms)}
    cast(Hist, _terms.reader(terms)).synchronize()
    with ExitStack() as locks:
        for key in sorted(sources):
            locks.enter_context(sources[key]._lock)
        yield


def _as_compared(spec: _core.Spec) -> _core.Spec:
    """Without what hist's == could not see."""
    axes = spec.copy_axes()
    for axis in axes:
        axis.grown = (0, 0, 0, 0)
    return _metadata.with_weighted(_core.Spec(axes, spec.storage, spec.metadata), weighted=False)


def _stored(terms: Terms) -> list[Hist]:
    return cast(list[Hist], _terms.stored(terms))


def _evaluate_locked(terms: Terms, device: str) -> tuple[_core.LocalHistogram, Spec]:
    sources = [source._core for source in _stored(terms)]
    core = _core.LocalHistogram.evaluate(
        _terms.to_core(terms), sources, _terms.result_order(terms), _gpu.backend(device)
    )
    return core, Spec._wrap(core.spec())


def _record(terms: Terms, nanflow: set[str]) -> tuple[_core.Spec, _cells.Filled]:
    recorder = _core.CellRecorder(_terms.result_order(terms), nanflow)
    on_one_cut(partial(_terms.reader(terms)._stream, sink=recorder), terms)
    return recorder.finish()


def _comparable(histogram: Hist) -> tuple[_core.Spec, NDArray[Any], NDArray[Any]]:
    """Its axes and metadata, and the bins and numbers of the cells that differ from zero."""
    spec, bins, words = _coo.read_listed(histogram._terms(), _core.CooBins.all)
    numbers = _cells.numbers(spec, words)
    kept = numbers.any(axis=1)
    return _as_compared(spec), bins[:, kept], numbers[kept]


def _unpack(core: _core.Spec, cells: _cells.Filled) -> tuple[Spec, _cells.Filled, bool]:
    """What a read gave, in the form of _contents."""
    spec = Spec._wrap(_metadata.with_weighted(core, weighted=False))
    return spec, cells, _metadata.is_weighted(core)


def _contents(source: Any, nanflow: set[str]) -> tuple[Spec, _Cells, bool]:
    """The spec, the cells if there are any, and whether weights went into them.

    Filled cells are numbered by their spec, so theirs has the NaN bins of `nanflow` already.
    """
    if isinstance(source, Spec):
        return source, None, False
    if isinstance(source, Readable):
        return _unpack(*_record(source._terms(), nanflow))
    if isinstance(source, Mapping):
        import hist

        if "index" in source.get("storage", ()):
            return _coo.from_uhi(source, nanflow)
        source = hist.Hist(dict(source))
    spec = Spec._of_hist(source)
    view = source.view(flow=True)
    cells = None if _cells.is_empty(source) else _cells.from_view(view, spec._core)
    return spec, cells, not source._variance_known


def _in_blocks(spec: Spec, cells: _cells.Words | None) -> _cells.Words:
    if cells is None:
        return np.empty(0, np.uint64)
    growing = [position for position, axis in enumerate(spec._axes) if axis.growth]
    return np.ascontiguousarray(np.moveaxis(cells, growing, range(len(growing))))
