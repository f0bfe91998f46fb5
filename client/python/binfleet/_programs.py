"""The two programs that the package holds."""

import os
import signal
import sys
from pathlib import Path

from binfleet import _core


def path(name: str) -> Path:
    return Path(_core.__file__).parent / "bin" / name


def _run(name: str) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on.
    os.execv(path(name), [name, *sys.argv[1:]])


def binfleet() -> None:
    # The program reads ROOT and Parquet by running _helper.py in this interpreter.
    os.environ.setdefault("BINFLEET_PYTHON", sys.executable)
    _run("binfleet")


def binfleetd() -> None:
    _run("binfleetd")
