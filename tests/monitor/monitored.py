"""A fleet with --http-listen, and an HTTP client for it."""

import copy
import http.client
import json
import re
import ssl
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from prometheus_client.parser import text_string_to_metric_families

import binfleet

HTTP = "--http-listen", "127.0.0.1:0"


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str


class Monitored:
    """With `secured`, it has the tokens of `binfleet secure`, and `a-read` for the books `a-*`."""

    def __init__(self, programs, *flags, workers=1, secured=False, device=None, in_memory=True):
        self.keys = programs.folder / "keys" if secured else None
        shared, access = (), {}
        if secured:
            programs.cli("secure", self.keys)
            programs.cli("token", self.keys, "a-read", "--right", "read", "--prefix", "a-")
            shared = "--credentials", self.keys, "--log-level", "debug"
            access = {"tls_ca": self.keys / "ca.crt", "token": self.token("admin")}
        if device:  # `up` knows how workers share a GPU.
            up = "up", "--in-memory", "--listen=127.0.0.1:0", "--memory=256MiB", "--device", device
            self.coordinator = programs.start("binfleet", *up, f"--workers={workers}", *HTTP)
        else:
            flags = "--listen=127.0.0.1:0", f"--in-memory={in_memory}", *HTTP, *shared, *flags
            self.coordinator = programs.start("binfleetd", "coordinator", *flags)
            self.workers = [programs.worker(self.coordinator, *shared) for _ in range(workers)]
        self.fleet = binfleet.connect(self.coordinator.address, **access)
        self.url = self.fleet.status().http_url

    def through(self, follower):
        """The same fleet at another coordinator's URL. The status has only the lead's."""
        other = copy.copy(self)
        other.url = re.search(r"the page is at (\S+)", follower.log())[1]
        return other

    def token(self, name):
        return (self.keys / f"{name}.token").read_text().strip()

    def connect(self):
        address = urlsplit(self.url).netloc
        if not self.keys:
            return http.client.HTTPConnection(address, timeout=60)
        tls = ssl.create_default_context(cafile=self.keys / "ca.crt")
        return http.client.HTTPSConnection(address, timeout=60, context=tls)

    def get(self, path, query=None, token=None, method="GET", **headers):
        if token:
            headers["Authorization"] = f"Bearer {token}"
        connection = self.connect()
        try:
            connection.request(
                method, path + (f"?{urlencode(query)}" if query else ""), None, headers
            )
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def json(self, *arguments, **options):
        answer = self.get(*arguments, **options)
        assert answer.status == 200, answer.text
        return json.loads(answer.text)

    def metrics(self, token=None):
        """Maps a name, or a name and the values of its labels, to the sample."""
        answer = self.get("/metrics", token=token)
        assert answer.status == 200, answer.text
        return {
            (sample.name, *sample.labels.values()) if sample.labels else sample.name: sample.value
            for family in text_string_to_metric_families(answer.text)
            for sample in family.samples
        }
