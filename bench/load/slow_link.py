"""A TCP proxy on loopback that passes a server's answers on slowly."""

import contextlib
import socket
import threading
import time

CHUNK_BYTES = 1 << 14


class SlowLink(contextlib.ExitStack):
    """Each connection to `server` gets `bytes_a_second`, until `released` is set."""

    def __init__(self, server: str, bytes_a_second: float) -> None:
        super().__init__()
        host, port = server.rsplit(":", 1)
        self._server, self._rate = (host, int(port)), bytes_a_second
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.callback(self._listener.shutdown, socket.SHUT_RDWR)  # It ends accept().
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.answer_bytes = 0
        self.connected, self.released = threading.Event(), threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self.enter_context(self._listener.accept()[0])
                server = self.enter_context(socket.create_connection(self._server))
                for way in (client, server, False), (server, client, True):
                    threading.Thread(target=self._copy, args=way, daemon=True).start()
                self.connected.set()

    def _copy(self, source: socket.socket, sink: socket.socket, answers: bool) -> None:
        due = time.perf_counter()
        with contextlib.suppress(OSError):  # Either side may close first.
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20 if self.released.is_set() else CHUNK_BYTES):
                sink.sendall(data)
                if answers:
                    self.answer_bytes += len(data)
                    due += len(data) / self._rate
                    self.released.wait(due - time.perf_counter())
            sink.shutdown(socket.SHUT_WR)
