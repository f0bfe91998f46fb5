"""What keeps a forked child from hanging."""

from __future__ import annotations

import os
import threading

from binfleet._errors import StateError

pid = os.getpid()  # Kept up to date, which spares each fill two system calls.


def _note_fork() -> None:
    global pid
    pid = os.getpid()


os.register_at_fork(after_in_child=_note_fork)


class Lock:
    """A lock that raises in a child which was forked while another thread held it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pid = pid

    def checked(self) -> threading.Lock:
        """The lock within, which is quicker to enter and leave."""
        if self._pid != pid:
            if self._lock.locked():
                raise StateError("this process was forked while another thread used the object")
            self._pid = pid
        return self._lock

    def __enter__(self) -> None:
        self.checked().acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
