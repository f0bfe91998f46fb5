"""Stand-ins for several coordinators, or for a proxy before them. All are on loopback."""

import contextlib
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc


class TcpRelay(contextlib.AbstractContextManager):
    """Passes connections on to an address, or to the one that `target(first_bytes)` gives."""

    def __init__(self, target, host="127.0.0.1", port=0):
        self._target = target if callable(target) else lambda _: target
        self._listener = socket.create_server((host, port))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        self._sockets = [self._listener]
        self._closed = threading.Event()
        self.port = self._listener.getsockname()[1]
        self.address = f"{host}:{self.port}"
        self.connections = 0
        self.sent = bytearray()  # By the callers.
        self.freeze_at = float("inf")  # Nothing moves once `sent` is this long.
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                self.connections += 1
                self._sockets.append(caller)
                threading.Thread(target=self._pass_on, args=[caller], daemon=True).start()

    def _pass_on(self, caller):
        with contextlib.suppress(OSError), caller:
            host, port = self._target(caller.recv(1 << 16, socket.MSG_PEEK)).split(":")
            with socket.create_connection((host, port)) as server:
                while True:
                    source = select.select([caller, server], [], [])[0][-1]
                    if len(self.sent) >= self.freeze_at:
                        self._closed.wait()
                    if self._closed.is_set() or not (data := source.recv(1 << 16)):
                        return
                    if source is caller:
                        self.sent += data
                    (server if source is caller else caller).sendall(data)

    def close(self):
        """Cuts its connections, and refuses new ones."""
        self._closed.set()
        for one in self._sockets:
            with contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def __exit__(self, *_):
        self.close()


@contextlib.contextmanager
def grpc_server(serve):
    """Gives its address. `serve(path, requests, context)` yields a call's answers, as bytes."""

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.stream_stream_rpc_method_handler(partial(serve, details.method))

    server = grpc.server(ThreadPoolExecutor(16), [Handler()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()
