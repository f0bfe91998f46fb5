"""A binfleetd that ends with this process, however that ends."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence

from binfleet import _programs
from binfleet._errors import Error, StateError, UnavailableError

STOP_SECONDS = 30  # A worker takes up to 20 to hand over its shards.


class Daemon:
    """Its log goes to this process's stderr, and its last lines also into errors."""

    def __init__(self, role: str, flags: Sequence[str], variables: Mapping[str, str]) -> None:
        self._role = role
        self._address: str | None = None
        self._unusable: str | None = None
        self._log: deque[str] = deque(maxlen=4)
        self._settled = threading.Event()
        # binfleetd would take BINFLEET_* for flags.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("BINFLEET_")}
        self._process = subprocess.Popen(
            [_programs.path("binfleetd"), role, f"--parent={os.getpid()}", *flags],
            env={**variables, **inherited},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="backslashreplace",
            start_new_session=True,  # Ctrl-C is meant for the parent.
        )
        threading.Thread(target=self._read, name=f"binfleet {role}", daemon=True).start()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                word, _, rest = line.rstrip().partition(" ")
                if word == "ready":
                    self._address = rest
                    self._settled.set()
                elif word == "unusable":
                    self._unusable = rest
                else:
                    self._log.append(line.rstrip())
                    with contextlib.suppress(OSError, ValueError):  # A full pipe would stop it.
                        print(line, end="", file=sys.stderr)
        self._process.wait()
        self._settled.set()

    def await_ready(self, seconds: float | None = None) -> str:
        """Returns its address. StateError means that its device cannot be used."""
        if not self._settled.wait(seconds):
            raise UnavailableError(self.explain(f"is not ready after {seconds} s"))
        if self._unusable is not None:
            raise StateError(self._unusable)
        if self._address is None:
            raise Error(self.explain(f"ended with status {self.status} before it was ready"))
        return self._address

    @property
    def status(self) -> int | None:
        """Its exit status, or None while it runs."""
        return self._process.poll()

    def explain(self, what: str) -> str:
        return "\n".join([f"the {self._role} {what}", *self._log.copy()])

    def stop(self) -> None:
        self._process.terminate()
        self._process.send_signal(signal.SIGCONT)
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
