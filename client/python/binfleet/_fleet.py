"""Connecting to a fleet, or starting one."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from binfleet import _connection, _core, _files, _programs
from binfleet._book import Book
from binfleet._bookings import Placement, check_name, make_bookings
from binfleet._errors import NotFoundError
from binfleet._status import BookSummary, FleetStatus

PATIENCE = 30.0


class Fleet:
    """A handle on a fleet, from connect() or local(). It pickles small; threads may share it."""

    def __init__(self, connection: _connection.Connection, /) -> None:
        if not isinstance(connection, _connection.Connection):
            raise TypeError("a Fleet comes from binfleet.connect() or binfleet.local()")
        self._connection = connection

    @property
    def address(self) -> str:
        return self._connection.address

    def book(
        self,
        name: str,
        histograms: Mapping[str, Any],
        *,
        exist_ok: bool = False,
        placement: Placement = "auto",
        nanflow: Iterable[str] = (),
        reproducible: bool = False,
        max_weight: float | None = None,
    ) -> Book:
        """Makes a book from templates by name: each a Spec or an empty hist.Hist.

        With `exist_ok`, a book of that name is opened, and gains the histograms that it lacks. Axes
        that `nanflow` names get a bin of their own for NaN. `reproducible` and `max_weight` are
        those of a Spec, for every histogram.
        """
        bookings = make_bookings(histograms, placement, nanflow, reproducible, max_weight)
        if not bookings and (placement != "auto" or reproducible or max_weight is not None):
            raise ValueError(
                "placement, reproducible and max_weight belong to histograms, and there are none; "
                "book one, or give them to Book.add"
            )
        return self._handle(
            self._connection.core.create_book(check_name(name), bookings, bool(exist_ok))
        )

    def restore(
        self, name: str, path: _files.FilePath, *, add: bool = False, count_copies: bool = False
    ) -> Book:
        """Makes a book of a snapshot, with its ledger, or of a plain UHI or ROOT file.

        With `add`, the file is added to the existing book of that name, as one task, unless the
        book contains it. With `count_copies`, a plain file counts once for each path that it has.
        """
        file = _files.input_path(path)
        if not add:
            return self._handle(_core.restore(self._connection.core, check_name(name), file))
        book = self[name]
        _files.add_to_book(book, file, bool(count_copies))
        return book

    def _handle(self, core: _core.Book) -> Book:
        self._connection.remember(core)
        return Book(self._connection, core.ref, None, None, core.revision)

    def __getitem__(self, name: str) -> Book:
        return self._handle(self._connection.core.open_book((check_name(name), 0, 0), 0))

    def __contains__(self, name: str) -> bool:
        try:
            self[name]
        except NotFoundError:
            return False
        return True

    def __iter__(self) -> Iterator[str]:
        return (book.name for book in self.books())

    def books(self) -> list[BookSummary]:
        """All books that the token may read, by name, with their sizes."""
        return [
            BookSummary(
                name,
                [BookSummary.Histogram(h[0], h[1], h[2].name, *h[3:]) for h in histograms],
                tasks,
                damage,
            )
            for name, histograms, tasks, damage in self._connection.core.books()
        ]

    def status(self) -> FleetStatus:
        """The coordinators, the workers and their memory."""
        facts = self._connection.core.status()
        workers = [FleetStatus.Worker(*worker) for worker in facts[1]]
        merges, fills = FleetStatus.Merges(*facts[2]), FleetStatus.Fills(*facts[7])
        coordinators = [FleetStatus.Coordinator(*coordinator) for coordinator in facts[12]]
        head = facts[0], workers, merges, *facts[3:7], fills, *facts[8:12]
        return FleetStatus(*head, coordinators, *facts[13:])

    def drain(self, worker: int) -> int:
        """Moves a worker's cells to the others or the store, and has it exit. Returns the bytes."""
        return self._connection.core.drain(worker)

    def retire(self, worker: int) -> list[str]:
        """Removes an unreachable worker. Returns the books that lose cells: none, if durable."""
        return self._connection.core.retire(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A fleet that this object did not start goes on running."""

    def __reduce__(self) -> tuple[object, ...]:
        return Fleet, (self._connection,)

    def __repr__(self) -> str:
        return f"<binfleet.{type(self).__name__} at {self.address}>"


class LocalFleet(Fleet):
    """A fleet of child processes. They end with close() or `with`, or else with this process."""

    def __init__(self, processes: _core.LocalFleet, authority: str, token: str, /) -> None:
        settings = _connection.Settings(processes.address, PATIENCE, authority, token)
        super().__init__(_connection.connect(settings))
        # Dropping the last reference stops the processes. The connection holds it and not this
        # object, since handles on its books may outlive it.
        self._close = weakref.finalize(self._connection, list.clear, [processes])

    def close(self) -> None:
        """Stops the fleet. Its books are lost unless it has a data directory."""
        if self._close.alive:
            self._connection.close()
            self._close()

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    address: str | Sequence[str] | None = None,
    *,
    patience: float = PATIENCE,
    tls_ca: _files.FilePath | None = None,
    token_file: _files.FilePath | None = None,
    token: str | None = None,
    pickle_token: bool = False,
) -> Fleet:
    """A handle on the fleet at HOST:PORT: by default $BINFLEET_ADDRESS, or else 127.0.0.1:7460.

    Several coordinators are a sequence, or one string with commas. Processes spread over them, and
    go on to the next when one fails.

    The first call makes the connection. A call gives up once the fleet has been unavailable for
    `patience` seconds: unreachable, silent, or waiting for a worker that is away.

    A secured fleet takes `tls_ca`, the path of its ca.crt (by default $BINFLEET_TLS_CA), and
    `token_file` or `token` (by default $BINFLEET_TOKEN, or else $BINFLEET_TOKEN_FILE). Unless
    `pickle_token` is set, pickled handles leave the token out, and a process that receives one uses
    the token that it last connected to that fleet with, or else its environment's.
    """
    if address is None:
        address = os.environ.get("BINFLEET_ADDRESS") or _core.DEFAULT_ADDRESS
    if not patience >= 0:
        raise ValueError(f"patience is a number of seconds, not {patience}")
    if token is None:
        token = _core.find_token(_optional_path(token_file))
    elif token_file is not None:
        raise ValueError("give a token or a token_file, not both")
    elif not isinstance(token, str):
        raise TypeError(f"a token is a string, not {type(token).__name__}")
    authority_path = _optional_path(tls_ca or os.environ.get("BINFLEET_TLS_CA") or None)
    authority = _core.read_authority(authority_path) if authority_path else ""
    settings = _connection.Settings(
        _join_addresses(address), float(patience), authority, token.strip(), bool(pickle_token)
    )
    return Fleet(_connection.connect(settings))


def local(
    workers: int = 2,
    device: str = "auto",
    *,
    memory: int | str | None = None,
    listen: str = "127.0.0.1:0",
    http_listen: str | None = None,
    log_level: str = "warning",
    data_dir: _files.FilePath | None = None,
    credentials: _files.FilePath | None = None,
    insecure: bool = False,
) -> LocalFleet:
    """Starts a fleet on this host. `device` is "auto", "cpu", "cuda" or "cuda:N".

    `memory` is each worker's budget, as bytes or "0.5GiB". By default they share 80% of a device.
    With `data_dir`, books are kept there, and the next fleet that is given it has them.
    With `http_listen`, it serves its page and metrics there; `status().http_url` has the URL.
    Serving other users, or listening beyond loopback, takes `credentials`, the folder that
    `binfleet secure` made, or else `insecure`. The handle then has the folder's admin.token.
    """
    budget = parse_memory(memory)
    check_log_level(log_level)
    daemon = str(_programs.path("binfleetd"))
    folder = _optional_path(credentials)
    authority = _core.read_authority(folder + b"/ca.crt") if folder else ""
    token = _core.find_token(folder + b"/admin.token") if folder else ""
    processes = _core.start_fleet(
        daemon,
        workers,
        device,
        listen,
        budget or 0,
        log_level,
        folder,
        bool(insecure),
        _optional_path(data_dir),
        [] if http_listen is None else [f"--http-listen={http_listen}"],
    )
    return LocalFleet(processes, authority, token)


def parse_memory(memory: int | str | None) -> int | None:
    budget = _core.parse_size(memory) if isinstance(memory, str) else memory
    if budget is not None and not 1 <= budget < 2**63:
        raise ValueError(f"memory is a positive number of bytes, or like '0.5GiB', not {memory!r}")
    return None if budget is None else int(budget)


def check_log_level(log_level: str) -> None:
    if log_level not in ("debug", "info", "warning", "error"):
        raise ValueError(f"the log level is debug, info, warning or error, not {log_level!r}")


def _join_addresses(addresses: str | Sequence[str]) -> str:
    """In one spelling, since connections and tokens are found by it."""
    if isinstance(addresses, str):
        addresses = [addresses]
    if not isinstance(addresses, Sequence) or not all(isinstance(one, str) for one in addresses):
        raise TypeError("an address is a string 'HOST:PORT', and several are a sequence of those")
    return ",".join(part.strip() for one in addresses for part in check_name(one).split(","))


def _optional_path(path: _files.FilePath | None) -> bytes:
    return b"" if path is None else os.fsencode(_files.expand(path))
