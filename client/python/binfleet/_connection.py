"""What all handles in one process share: a connection for each fleet, and what books hold."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from binfleet import _core, _pending_commits
from binfleet._errors import AuthenticationError, StateError
from binfleet._spec import Spec

Ref: TypeAlias = tuple[str, int, int]  # A book's name, id and generation.

_MAX_OPEN_BOOKS = 64


class OpenBook:
    """What the fleet said of one revision of a book. It finds added histograms by name."""

    def __init__(self, core: _core.Book, address: str | None = None) -> None:
        self.core_now = core  # For calls that need not follow this process's pending commits.
        self.address = address  # None for an offline book.
        self.ref: Ref = core.ref
        self.names: Sequence[str] = core.names()
        self._specs: dict[str, Spec] = {}

    @property
    def core(self) -> _core.Book:
        """For reads and edits, which come after the commits that this process has begun."""
        _pending_commits.wait_for_book(self.ref)
        _pending_commits.raise_unseen(self.ref)
        return self.core_now

    def spec(self, histogram: str) -> Spec:
        if not isinstance(histogram, str):
            raise TypeError(f"the name of a histogram is a string, not {type(histogram).__name__}")
        if histogram not in self._specs:
            self._specs[histogram] = Spec._wrap(self.core_now.spec(histogram))
        return self._specs[histogram]


@dataclass(frozen=True)
class Settings:
    address: str
    patience: float
    authority: str = field(default="", repr=False)  # The fleet's ca.crt, which is no secret.
    token: str | None = field(default="", repr=False)  # None is the environment's, when needed.
    pickle_token: bool = False


class Connection:
    """Pickles as its settings. It holds no lock, so that a fork cannot find one taken."""

    def __init__(self, settings: Settings) -> None:
        self.address = settings.address
        self._settings = settings
        self._closed = False
        # Dask's scheduler unpickles handles too, and must not need a token for that.
        self._core = None if settings.token is None else self._connect(settings.token)
        self._books: OrderedDict[tuple[Ref, int], OpenBook] = OrderedDict()

    def _connect(self, token: str) -> _core.Fleet:
        return _core.connect(self.address, self._settings.patience, self._settings.authority, token)

    @property
    def core(self) -> _core.Fleet:
        if self._closed:
            raise StateError(f"the local fleet at {self.address} has been closed")
        if self._core is None:
            token = _core.find_token(b"")
            if not token:
                raise AuthenticationError(
                    f"the handle on the fleet at {self.address} was pickled without its token; "
                    "set BINFLEET_TOKEN or BINFLEET_TOKEN_FILE for this process, "
                    "or connect with pickle_token=True"
                )
            self._core = self._connect(token)
        return self._core

    def remember(self, core: _core.Book) -> OpenBook:
        book = self._books.setdefault((core.ref, core.revision), OpenBook(core, self.address))
        if len(self._books) > _MAX_OPEN_BOOKS:
            self._books.popitem(last=False)
        return book

    def open(self, version: tuple[Ref, int]) -> OpenBook:
        """Takes a book and its revision."""
        return self._books.get(version) or self.remember(self.core.open_book(*version))

    def close(self) -> None:
        _pending_commits.wait_for_fleet(self.address)
        self._closed, self._core = True, None
        self._books.clear()
        _connections.pop(self._settings, None)

    def __reduce__(self) -> tuple[object, ...]:
        settings = self._settings
        withheld = settings.token and not settings.pickle_token
        token = None if withheld else settings.token
        return _unpickle, (self.address, settings.patience, settings.authority, token)


_connections: dict[Settings, Connection] = {}
_latest_tokens: dict[tuple[str, str], str] = {}  # By address and authority.


def _shared(settings: Settings) -> Connection:
    return _connections.get(settings) or _connections.setdefault(settings, Connection(settings))


def connect(settings: Settings) -> Connection:
    connection = _shared(settings)
    if settings.token:
        _latest_tokens[settings.address, settings.authority] = settings.token
    return connection


def _unpickle(address: str, patience: float, authority: str, token: str | None) -> Connection:
    """Pickles refer to this function by name and module. New parameters need defaults."""
    if token is not None:
        return _shared(Settings(address, patience, authority, token, pickle_token=bool(token)))
    return _shared(Settings(address, patience, authority, _latest_tokens.get((address, authority))))
