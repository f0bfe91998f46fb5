"""Histograms that live in a fleet of workers, filled as hist's are."""

from binfleet import _core
from binfleet._book import Book
from binfleet._compare import allclose
from binfleet._coo import Coo
from binfleet._errors import (
    AuthenticationError,
    CapacityError,
    ConflictError,
    DataLossError,
    Error,
    ExistsError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    StateError,
    UnavailableError,
    UnkeyedFillWarning,
)
from binfleet._files import load, merge
from binfleet._fill import each
from binfleet._fleet import Fleet, LocalFleet, connect, local
from binfleet._hist import Hist
from binfleet._histogram import Histogram
from binfleet._ledger import TaskKey
from binfleet._numpy import histogram, histogramdd
from binfleet._offline import OfflineBook, offline
from binfleet._read import Selection
from binfleet._root import to_root
from binfleet._spec import Spec
from binfleet._status import BookSummary, FleetStatus
from binfleet._task import Task, TaskHistogram

__version__ = _core.VERSION

__all__ = [
    "AuthenticationError",
    "Book",
    "BookSummary",
    "CapacityError",
    "ConflictError",
    "Coo",
    "DataLossError",
    "Error",
    "ExistsError",
    "Fleet",
    "FleetStatus",
    "Hist",
    "Histogram",
    "LocalFleet",
    "NotFoundError",
    "OfflineBook",
    "OutOfRangeError",
    "PermissionDeniedError",
    "Selection",
    "Spec",
    "StateError",
    "Task",
    "TaskHistogram",
    "TaskKey",
    "UnavailableError",
    "UnkeyedFillWarning",
    "allclose",
    "connect",
    "each",
    "histogram",
    "histogramdd",
    "load",
    "local",
    "merge",
    "offline",
    "to_root",
]

# Pickles and tracebacks name a class by its module, and the private modules may change.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
