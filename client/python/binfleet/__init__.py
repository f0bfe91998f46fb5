"""Histograms that live in a fleet of workers, filled as hist's are."""

from binfleet._book import Book, Histogram
from binfleet._core import VERSION
from binfleet._errors import (
    AuthenticationError,
    CapacityError,
    DataLossError,
    Error,
    ExistsError,
    NotFoundError,
    PermissionDeniedError,
    StateError,
    UnavailableError,
    UnkeyedFillWarning,
)
from binfleet._files import load, merge
from binfleet._fill import each
from binfleet._fleet import Fleet, LocalFleet, connect, local
from binfleet._hist import Hist
from binfleet._ledger import TaskKey
from binfleet._numpy import histogram, histogramdd
from binfleet._read import Selection
from binfleet._root import to_root
from binfleet._spec import Spec
from binfleet._status import BookSummary, FleetStatus
from binfleet._task import Task, TaskHistogram

__version__ = VERSION

__all__ = [
    "AuthenticationError",
    "Book",
    "BookSummary",
    "CapacityError",
    "DataLossError",
    "Error",
    "ExistsError",
    "Fleet",
    "FleetStatus",
    "Hist",
    "Histogram",
    "LocalFleet",
    "NotFoundError",
    "PermissionDeniedError",
    "Selection",
    "Spec",
    "StateError",
    "Task",
    "TaskHistogram",
    "TaskKey",
    "UnavailableError",
    "UnkeyedFillWarning",
    "connect",
    "each",
    "histogram",
    "histogramdd",
    "load",
    "local",
    "merge",
    "to_root",
]
