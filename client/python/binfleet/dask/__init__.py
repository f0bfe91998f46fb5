"""Fills from Dask collections and from lists of files, with a task for each chunk."""

from binfleet.dask._collections import fill
from binfleet.dask._files import fill_files
from binfleet.dask._plan import Summary

__all__ = ["Summary", "fill", "fill_files"]

Summary.__module__ = __name__  # For pickles, as in binfleet itself.
