"""The fingerprint of the user's code, which tells `task.counted` whether a rerun may skip work.

It covers the script with its arguments, or the notebook, and the loaded modules outside the
installed packages. Code that cannot be seen gets a random fingerprint, so its work is done again
and the contents decide.
"""

import hashlib
import os
import stat
import sys
import sysconfig
import time
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from binfleet import _dask_context

_IMPORTED_AT = time.time()
_ARGUMENTS = tuple(sys.argv[1:])
_INSTALLED = tuple(
    f"{folder}{os.sep}"
    for folder in (Path(__file__).parent, *map(sysconfig.get_path, ("stdlib", "platstdlib")))
)


def stable_hash(*parts: object) -> int:
    """64 bits that are the same in every process and release, and never 0."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") or 1


def _random() -> int:
    return stable_hash(os.urandom(8))


class Stamp(NamedTuple):
    """What the tasks of a handle tell the ledger of themselves."""

    fingerprint: int
    run: int


class _Module(NamedTuple):
    spec: object  # A reload makes a new one.
    source: int


class _Sources(NamedTuple):
    """The user's code as it was last seen. Immutable, so threads and forks need no lock."""

    seen: object
    modules: dict[str, _Module]
    parts: frozenset[int]
    fingerprint: int
    edits: int  # How often code that was loaded has been replaced.


_sources = _Sources(None, {}, frozenset(), 0, 0)


def _attribute(module: object, name: str) -> object:
    """Does not wake a lazy module, as getattr would."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__").get(name) if is_module else None


def _hash_file(path: str) -> int:
    try:
        with Path(path).open("rb") as file:
            # A file that has changed since may not be what was loaded.
            if os.fstat(file.fileno()).st_mtime < _IMPORTED_AT:
                return stable_hash(hashlib.file_digest(file, "blake2b").digest())
    except OSError:
        pass
    return _random()


def _notebook_cells() -> list[str] | None:
    shell: Any = _attribute(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell")
    if shell is None or not shell.initialized():
        return None
    return list(shell.instance().history_manager.input_hist_raw)


def _user_modules(known: dict[str, _Module]) -> dict[str, _Module]:
    modules = {}
    for name, module in sys.modules.copy().items():
        path = _attribute(module, "__file__")
        if not isinstance(path, str) or path.startswith(_INSTALLED) or "-packages/" in path:
            continue
        spec = _attribute(module, "__spec__")
        unchanged = name in known and known[name].spec is spec
        modules[name] = known[name] if unchanged else _Module(spec, _hash_file(path))
    return modules


def _current_sources() -> _Sources:
    """Runs for every task, so it scans all modules only after an import or a notebook cell."""
    global _sources
    before, cells = _sources, _notebook_cells()
    seen = (len(sys.modules), cells and len(cells))
    if seen == before.seen and all(
        _attribute(sys.modules.get(name), "__spec__") is module.spec
        for name, module in before.modules.items()
    ):
        return before
    known = dict(before.modules)
    if cells is not None:
        known.pop("__main__", None)  # %run loads a script anew under this name.
    modules = _user_modules(known)
    parts = frozenset(module.source for module in modules.values())
    if cells is not None:
        parts |= {stable_hash(*dict.fromkeys(reversed(cells)))}  # Each at its latest run.
    else:
        command = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-c"] else ""
        parts |= {stable_hash(command, *_ARGUMENTS)}
    edits = before.edits + (not before.parts <= parts)
    _sources = _Sources(seen, modules, parts, stable_hash(*sorted(parts)), edits)
    return _sources


def _can_change_unseen() -> bool:
    """At Python's prompt and in marimo, any statement may have replaced a function."""
    return (hasattr(sys, "ps1") and _notebook_cells() is None) or "marimo" in sys.modules


def _can_see_script() -> bool:
    """Not on standard input, nor on a Dask worker, which only gets pickled functions."""
    if _notebook_cells() is None and sys.argv[:1] in ([""], ["-"]):
        return False
    return not _dask_context.on_cluster()


def file_version(name: str) -> int:
    """Changes when the local file `name` is written. 0 if a task's name is not that of a file."""
    try:
        status = Path(name).stat()
    except (OSError, ValueError):
        return 0
    return stable_hash(status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else 0


class Run:
    """Begins where a book is opened, and again whenever that process replaces its code."""

    def __init__(self, stamp: Stamp | None = None) -> None:
        """A handle from another process brings its `stamp`, which then never changes."""
        self._pinned = stamp
        if stamp is None:
            self._id = _random()
            self._unseen_code = 0 if _can_see_script() else _random()
            _current_sources()

    def stamp(self) -> Stamp:
        if self._pinned is not None:
            return self._pinned
        sources = _current_sources()
        unseen_code = _random() if _can_change_unseen() else self._unseen_code
        return Stamp(sources.fingerprint ^ unseen_code, (self._id + sources.edits) % 2**32)
