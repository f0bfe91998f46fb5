"""What a fleet says of itself. fleet.proto explains the fields, under the same names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BookSummary:
    """An entry of Fleet.books(). `damage` says why the book cannot be read, or is empty."""

    @dataclass(frozen=True)
    class Histogram:
        name: str
        storage: str
        placement: str
        cells: int
        bytes: int
        tasks: int = 0

    name: str
    histograms: list[Histogram]
    tasks: int
    damage: str


@dataclass(frozen=True)
class FleetStatus:
    """The result of Fleet.status(). Memory is in bytes."""

    @dataclass(frozen=True)
    class Worker:
        id: int
        address: str
        device: str
        model: str
        memory_budget: int
        memory_used: int
        away: bool
        draining: bool
        checkpoint_error: str

    @dataclass(frozen=True)
    class Coordinator:
        address: str
        lead: bool
        staged_bytes: int
        routed_bytes: int
        store_errors: int
        store_error: str

    @dataclass(frozen=True)
    class Merges:
        nccl: int
        grpc: int
        nccl_ranks: int
        nccl_error: str

    @dataclass(frozen=True)
    class Fills:
        tasks: int
        rows: int
        bytes: int
        duplicates: int
        failures: int

    version: str
    workers: list[Worker]
    merges: Merges
    staged_bytes: int
    backlog_bytes: int
    durable: bool
    journal_bytes: int
    fills: Fills
    uptime_seconds: float
    http_url: str
    checkpoint_bytes: int
    unloaded_bytes: int
    coordinators: list[Coordinator]
    database: str
    store: str
    term: int
    commit_lag_seconds: float
    fold_lag_entries: int


for _nested in (
    BookSummary.Histogram,
    FleetStatus.Worker,
    FleetStatus.Coordinator,
    FleetStatus.Merges,
    FleetStatus.Fills,
):
    _nested.__module__ = "binfleet"  # As __init__.py does for the outer classes.
