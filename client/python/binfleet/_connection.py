"""What all handles in one process share: a connection for each fleet, and what books hold."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import TypeAlias

from binfleet import _core
from binfleet._errors import StateError
from binfleet._spec import Spec

Ref: TypeAlias = tuple[str, int, int]  # A book's name, id and generation.

_MAX_OPEN_BOOKS = 64


class OpenBook:
    """What the fleet said of one generation of a book."""

    def __init__(self, core: _core.Book) -> None:
        self.core = core
        self.names: Sequence[str] = core.names()
        self._specs: dict[str, Spec] = {}

    def spec(self, histogram: str) -> Spec:
        if not isinstance(histogram, str):
            raise TypeError(f"the name of a histogram is a string, not {type(histogram).__name__}")
        if histogram not in self._specs:
            self._specs[histogram] = Spec._wrap(self.core.spec(histogram))
        return self._specs[histogram]


class Connection:
    """Pickles as its address. It holds no lock, so that a fork cannot find one taken."""

    def __init__(self, address: str, patience: float) -> None:
        self.address = address
        self._patience = patience
        self._core: _core.Fleet | None = _core.connect(address, patience)
        self._books: OrderedDict[Ref, OpenBook] = OrderedDict()

    @property
    def core(self) -> _core.Fleet:
        if self._core is None:
            raise StateError(f"the local fleet at {self.address} has been closed")
        return self._core

    def remember(self, core: _core.Book) -> OpenBook:
        book = self._books.setdefault(core.ref, OpenBook(core))
        if len(self._books) > _MAX_OPEN_BOOKS:
            self._books.popitem(last=False)
        return book

    def open(self, ref: Ref) -> OpenBook:
        return self._books.get(ref) or self.remember(self.core.open_book(ref))

    def close(self) -> None:
        self._core = None
        self._books.clear()
        _connections.pop((self.address, self._patience), None)

    def __reduce__(self) -> tuple[object, ...]:
        return shared, (self.address, self._patience)


_connections: dict[tuple[str, float], Connection] = {}


def shared(address: str, patience: float) -> Connection:
    key = address, patience
    return _connections.get(key) or _connections.setdefault(key, Connection(*key))
