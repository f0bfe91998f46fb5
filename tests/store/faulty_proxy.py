"""A proxy before a SeaweedFS, which is told over HTTP how to fail.

PUT /faults takes a line for each of the next requests, and "again" last to repeat one for ever.
A line is a method of Faults, or a status and a body to answer with. GET /requests and
GET /connections count from then on. PUT /restart kills the store and starts it again.
"""

import contextlib
import http.client
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from servers import HOST


def flipped(data):
    return bytes([data[0] ^ 1]) + data[1:]


class Faults(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def none(self):
        self.answer(*self.forward())

    def drop(self):
        """The store has done the work, but the answer is lost."""
        self.forward()
        self.close_connection = True

    def stall(self):
        self.rfile.read(1)  # Until the client leaves.
        self.close_connection = True

    def cut(self):
        status, body, headers = self.forward()
        self.answer(status, body[:-1], headers, length=len(body))
        self.close_connection = True

    def shorten(self):
        """As cut, but with a length that fits."""
        status, body, headers = self.forward()
        self.answer(status, body[:-1], headers)

    def flip(self):
        status, body, headers = self.forward()
        self.answer(status, flipped(body), headers)

    def flip_upload(self):
        self.body = flipped(self.body)
        self.none()

    def other_etag(self):
        status, body, headers = self.forward()
        self.answer(status, body, headers | {"etag": f'"{"0" * 32}"'})

    def no_metadata(self):
        status, body, _ = self.forward()
        self.answer(status, body)

    def ignore_range(self):
        self.answer(*self.server.ask_store("GET", self.path))

    def other_range(self):
        self.answer(*self.server.ask_store("GET", self.path, {"range": "bytes=0-2"}))

    def echo_keys(self):
        text = f"{self.headers['authorization']} {self.headers['x-amz-security-token']}"
        error = f"<Error><Code>ExpiredToken</Code><Message>{text}</Message></Error>"
        self.answer(400, error.encode())

    def forward(self):
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        with contextlib.closing(http.client.HTTPConnection(self.server.store.address)) as link:
            link.request(self.command, self.path, self.body or None, headers)
            response = link.getresponse()
            return response.status, response.read(), passed_on(response)

    def answer(self, status, body=b"", headers=None, length=None):
        self.send_response_only(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("content-length", length or len(body))
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        proxy = self.server
        self.body = self.rfile.read(int(self.headers["content-length"] or 0))
        if self.path == "/faults":
            proxy.faults, proxy.clients = self.body.decode().splitlines(), []
            self.answer(200)
        elif self.path == "/restart":
            proxy.store.restart()
            self.answer(200)
        elif self.path == "/requests":
            self.answer(200, b"%d" % len(proxy.clients))
        elif self.path == "/connections":
            self.answer(200, b"%d" % len(set(proxy.clients)))
        elif scripted := re.fullmatch(r"(\d+) ?(.*)", fault := proxy.next_fault(self)):
            self.answer(int(scripted[1]), scripted[2].encode())
        else:
            getattr(self, fault)()

    do_GET = do_PUT = do_POST = do_DELETE = serve  # noqa: N815


def passed_on(response):
    headers = {name.lower(): value for name, value in response.headers.items()}
    return {k: v for k, v in headers.items() if k.startswith(("x-amz-", "etag", "content-range"))}


class FaultyProxy(ThreadingHTTPServer):
    """`tls` is the files of a certificate and its key."""

    def __init__(self, store, tls=None):
        super().__init__((HOST, 0), Faults)
        self.store, self.faults, self.clients = store, [], []
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def next_fault(self, handler):
        self.clients.append(handler.client_address)
        if self.faults[1:] == ["again"]:
            return self.faults[0]
        return self.faults.pop(0) if self.faults else "none"

    def ask_store(self, method, path, headers=None):
        """A request of its own, since the client's signature covers its headers."""
        response = self.store.request(method, path[1:], headers=headers)
        return response.status, response.body, passed_on(response)
