"""coffea's processors, with their histograms and sums in a book."""

from binfleet.coffea._keys import chunk_key
from binfleet.coffea._ledger import missing
from binfleet.coffea._processor import Processor

__all__ = ["Processor", "chunk_key", "missing"]

# Pickles and tracebacks name a class by its module, and the private modules may change.
Processor.__module__ = __name__
