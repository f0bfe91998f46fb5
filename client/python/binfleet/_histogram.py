"""A handle on a histogram in the fleet."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from binfleet import _cells, _core, _open_blocks, _pending_commits, _terms
from binfleet._fill import Fillable, Rows
from binfleet._read import Readable, Selection, describe_axes
from binfleet._spec import Spec
from binfleet._terms import Term, Terms, TermSource

if TYPE_CHECKING:
    import hist

    from binfleet._book import Book


class Histogram(Fillable, Readable[Selection]):
    """A handle on a histogram in the fleet.

    Its fills join the `with book.task(...)` block that they are in. Elsewhere each is a task of its
    own, with no key.
    """

    __slots__ = ("_book", "_name", "_spec", "_version")

    def __init__(self, book: Book, name: str, /) -> None:
        if not hasattr(book, "_open"):
            raise TypeError("a Histogram comes from book[name]; binfleet.Hist takes axes")
        self._book, self._name = book, name
        self._version: object = None  # Of the book, when `_spec` was looked up.

    @property
    def book(self) -> Book:
        return self._book

    @property
    def name(self) -> str:
        return self._name

    @property
    def spec(self) -> Spec:
        """As it was booked: without the bins that fills have added."""
        return self._fill_spec()

    def _fill_spec(self) -> Spec:
        book = self._book
        if (version := book._version) is not self._version:
            self._spec: Spec = book._connection.open(version).spec(self._name)
            self._version = version
        return self._spec

    def _add(self, rows: Rows, threads: int | None) -> None:
        if task := _open_blocks.task_to_join(self._book._version[0]):
            task._add(self._name, rows)
        else:
            with self._book.task() as task:
                task._add(self._name, rows)

    def _terms(self) -> Terms:
        return (Term.whole(self),)

    def _result(self, terms: Terms) -> Selection:
        return Selection(terms)

    @property
    def _home(self) -> object:
        return self._book._connection.address

    def _is_reachable(self) -> bool:
        return _pending_commits.is_settled(self._book._ref) and self._book._progress() is not None

    def _read_spec(self, terms: Terms) -> _core.Spec:
        books = _Books(self._book)
        return books.first.read_spec(_terms.to_core(terms, books.address), books.others)

    def _read(self, terms: Terms) -> tuple[_core.Spec, _cells.Words]:
        books = _Books(self._book)
        return books.first.read(_terms.to_core(terms, books.address), books.others)

    def _read_hist(self, terms: Terms) -> hist.Hist[Any]:
        term = terms[0]
        alone = len(terms) == 1 and term.source is self and term.factor == 1 and not term.remove
        if (
            alone
            and list(term.kept) == sorted(term.kept)
            and _cells.are_as_in_hist(self.spec._core)
        ):
            books = _Books(self._book)
            result = _cells.read_directly(books.first, term.to_core(books.address))
            if result is not None:
                return result
        return _cells.to_hist(*self._read(terms))

    def _stream(self, terms: Terms, sink: _core.ReadSink) -> None:
        books = _Books(self._book)
        books.first.stream(_terms.to_core(terms, books.address), sink, books.others)

    def _poisson_nll(self, observed: Terms, expected: Terms, flow: bool) -> float:
        books = _Books(self._book)
        named = (_terms.to_core(terms, books.address) for terms in (observed, expected))
        return books.first.poisson_nll(next(named), next(named), flow, books.others)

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
        title = f"<binfleet.Histogram {self._name!r} of book {self._book.name!r}"
        if (progress := self._book._progress()) is None:
            return f"{title}>"
        tasks, coverage = progress
        if coverage.get(self._name, tasks) < tasks:
            title += f", filled by {coverage[self._name]} of its {tasks} tasks"
        return f"{title}{describe_axes(self._terms())}>"


class _Books:
    """Numbers the books of one read, as its terms name them."""

    def __init__(self, first: Book) -> None:
        self.first = first._open().core
        self.others: list[_core.Book] = []
        self._positions = {first._version: 0}

    def address(self, source: TermSource) -> tuple[str, int]:
        histogram = cast(Histogram, source)
        book = histogram.book
        if book._version not in self._positions:
            self._positions[book._version] = len(self._positions)
            self.others.append(book._open().core)
        return histogram.name, self._positions[book._version]
