"""Finds the Dask task that the calling thread runs, to give a fill with no key that task's."""

import sys
import threading
import warnings
from pathlib import Path
from types import FrameType

from binfleet._errors import StateError, UnkeyedFillWarning

# Dask has no public way to ask for the running task on all of its schedulers.
_RUNNERS = {
    ("dask.local", "execute_task"),
    ("distributed.worker", "_run_task"),
    ("distributed.worker", "_run_task_async"),
}
_ANY_SCHEDULER = {"dask._task_spec", "dask.core"}

_warned = False


def _frames() -> list[FrameType]:
    """From the innermost. None if Dask is not in use."""
    frames = []
    frame = sys._getframe(1).f_back if "dask" in sys.modules else None
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _runners(frames: list[FrameType]) -> list[FrameType]:
    return [f for f in frames if (f.f_globals.get("__name__"), f.f_code.co_name) in _RUNNERS]


def on_cluster() -> bool:
    return any(f.f_globals["__name__"] == "distributed.worker" for f in _runners(_frames()))


def in_task() -> bool:
    """Also in other threads beside a Dask worker, since a task may have started them."""
    worker = getattr(sys.modules.get("distributed.worker"), "Worker", None)
    if (
        getattr(worker, "_instances", None)
        and threading.current_thread() != threading.main_thread()
    ):
        return True
    frames = _frames()
    return bool(_runners(frames)) or any(
        f.f_globals.get("__name__") in _ANY_SCHEDULER for f in frames
    )


def next_task_name() -> str | None:
    """The Dask task's key and a count of its unkeyed tasks, which each retry starts again."""
    frames = _frames()
    runners = _runners(frames)
    if not runners:
        if any(frame.f_globals.get("__name__") in _ANY_SCHEDULER for frame in frames):
            raise StateError(
                "this fill has no key, and would count twice if this Dask scheduler ran its task "
                "again; fill within `with book.task(name, start, stop) as task`"
            )
        return None
    _warn_once(frames)
    # The runner's frame lasts exactly as long as one attempt, so it keeps the count.
    variables = runners[-1].f_locals
    count = variables["binfleet_tasks"] = variables.get("binfleet_tasks", 0) + 1
    key = variables["key"] if "key" in variables else variables["task"].key
    return f"dask {key} #{count}"


def _warn_once(frames: list[FrameType]) -> None:
    global _warned
    if not _warned:
        _warned = True
        package = Path(__file__).parent
        warnings.warn(
            "this fill has no key, so it takes that of its Dask task, which covers retries; to "
            "resume a run, fill within `with book.task(name, start, stop) as task`",
            UnkeyedFillWarning,
            stacklevel=3 + sum(Path(f.f_code.co_filename).parent == package for f in frames),
        )
