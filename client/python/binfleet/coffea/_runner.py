"""What coffea's Runner is doing with a call of `process`, which it does not tell the processor."""

import sys
import traceback
from collections.abc import Mapping
from types import FrameType
from typing import Any

import awkward as ak


def _callers() -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]


def is_tracing(events: Any) -> bool:
    """Whether the events are made up, to find the columns that the processor reads."""
    if isinstance(events, ak.Array) and ak.backend(events) == "typetracer":
        return True
    if any(frame.f_globals.get("__name__") == "coffea.nanoevents.trace" for frame in _callers()):
        return True
    # A tracing function of the user's own gets no entries, and no range of entries.
    return "entrystart" not in (getattr(events, "metadata", None) or {}) and len(events) == 0


def has_fileset() -> bool:
    """Whether the run was given a fileset, and not some work items, as from missing()."""
    frames = (frame for frame in _callers() if frame.f_code.co_name == "_run_impl")
    return any(isinstance(frame.f_locals.get("fileset"), Mapping | str) for frame in frames)


def would_skip(error: BaseException) -> bool:
    """Whether `skipbadfiles` would take the error for that of a bad file, and only warn."""
    chain: list[BaseException] = [Exception(), error]  # The Runner wraps it in a plain Exception.
    while (cause := chain[-1].__cause__) is not None:
        chain.append(cause)
    for frame in _callers():
        if frame.f_code.co_name == "automatic_retries":
            skipped = frame.f_locals.get("skipbadfiles")
            kinds: Any = OSError if skipped is True else skipped or ()
            reported = frame.f_locals.get("use_result_type")
            return not reported and any(isinstance(link, kinds) for link in chain)
    return False
