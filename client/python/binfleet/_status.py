"""What a fleet says of itself. fleet.proto explains the fields, under the same names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HistogramSummary:
    name: str
    storage: str
    placement: str
    cells: int
    bytes: int


@dataclass(frozen=True)
class BookSummary:
    name: str
    histograms: list[HistogramSummary]
    tasks: int
    damage: str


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


@dataclass(frozen=True)
class FleetStatus:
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
