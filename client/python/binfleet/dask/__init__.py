"""Fills from Dask collections and from lists of files, and a fleet on a Dask cluster."""

from binfleet.dask._collections import fill
from binfleet.dask._files import fill_files
from binfleet.dask._fleet import DaskFleet, fleet
from binfleet.dask._plan import Summary

__all__ = ["DaskFleet", "Summary", "fill", "fill_files", "fleet"]

DaskFleet.__module__ = Summary.__module__ = __name__  # For pickles, as in binfleet itself.
