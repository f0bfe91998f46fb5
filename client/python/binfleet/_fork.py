"""What keeps a forked child from hanging."""

import os
import threading

from binfleet._errors import StateError


class Lock:
    """A lock that raises in a child which was forked while another thread held it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pid = os.getpid()

    def __enter__(self) -> None:
        if self._pid != os.getpid():
            if self._lock.locked():
                raise StateError("this process was forked while another thread used the object")
            self._pid = os.getpid()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
