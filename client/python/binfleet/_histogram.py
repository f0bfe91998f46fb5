"""A handle on a histogram in the fleet."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from binfleet import _cells, _core, _open_blocks
from binfleet._fill import Fillable, Rows
from binfleet._read import Readable, Selection
from binfleet._spec import Spec
from binfleet._terms import Term, Terms

if TYPE_CHECKING:
    import hist

    from binfleet._book import Book


class Histogram(Fillable, Readable[Selection]):
    """A handle on a histogram in the fleet.

    Its fills join the `with book.task(...)` block that they are in. Elsewhere each is a task of its
    own, with no key.
    """

    __slots__ = ("_book", "_name")

    def __init__(self, book: Book, name: str, /) -> None:
        if not hasattr(book, "_open"):
            raise TypeError("a Histogram comes from book[name]; binfleet.Hist takes axes")
        self._book, self._name = book, name

    @property
    def book(self) -> Book:
        return self._book

    @property
    def name(self) -> str:
        return self._name

    @property
    def spec(self) -> Spec:
        """As it was booked: without the labels that fills have added."""
        return self._book._open().spec(self._name)

    def _fill_spec(self) -> Spec:
        return self.spec

    def _add(self, rows: Rows) -> None:
        if task := _open_blocks.task_to_join(self._book._ref):
            task._add(self._name, rows)
        else:
            with self._book.task() as task:
                task._add(self._name, rows)

    def _terms(self) -> Terms:
        return (Term.whole(self),)

    def _result(self, terms: Terms) -> Selection:
        return Selection(terms)

    @property
    def _home(self) -> Book:
        return self._book

    def _present_spec(self) -> _core.Spec:
        booked = self.spec._core
        axes = booked.copy_axes()
        for position, axis in enumerate(axes):
            if axis.growth:
                projection, _ = self._read((Term(self, (position,)),))
                axis.labels = projection.copy_axes()[0].labels
        return _core.Spec(
            axes, booked.storage, booked.metadata, booked.reproducible, booked.max_weight
        )

    def _read(self, terms: Terms) -> tuple[_core.Spec, _cells.Words]:
        return self._book._open().core.read(_named(terms))

    def _read_hist(self, terms: Terms) -> hist.Hist[Any]:
        term = terms[0]
        alone = len(terms) == 1 and term.factor == 1 and not term.remove
        if (
            alone
            and list(term.kept) == sorted(term.kept)
            and _cells.are_as_in_hist(self.spec._core)
        ):
            result = _cells.read_directly(self._book._open().core, term.to_core(self._name))
            if result is not None:
                return result
        return _cells.to_hist(*self._read(terms))

    def _poisson_nll(self, observed: Terms, expected: Terms, flow: bool) -> float:
        return self._book._open().core.poisson_nll(_named(observed), _named(expected), flow)

    def __eq__(self, other: object) -> bool:
        """Whether both are handles on one histogram. It reads no cells."""
        if not isinstance(other, Histogram):
            return NotImplemented
        return (self._book, self._name) == (other._book, other._name)

    def __hash__(self) -> int:
        return hash((self._book, self._name))

    def __reduce__(self) -> tuple[object, ...]:
        return Histogram, (self._book, self._name)

    def __dask_tokenize__(self) -> object:
        return self._book.__dask_tokenize__(), self._name

    def __repr__(self) -> str:
        return f"<binfleet.Histogram {self._name!r} of book {self._book.name!r}>"


def _named(terms: Terms) -> list[_core.Term]:
    return [term.to_core(cast(Histogram, term.source).name) for term in terms]
