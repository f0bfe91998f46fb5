"""A fleet that a test overloads, and the means to watch it."""

import contextlib
import http.client
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from cluster import Cluster
from daemons import WAIT_SECONDS, eventually
from prometheus_client.parser import text_string_to_metric_families

MIB = 1 << 20


class LoadedFleet(Cluster):
    """It is in memory unless it is `durable`. 0 is the coordinator, and workers count from 1."""

    def __init__(self, programs, device, flags, workers=1, memory="256MiB", durable=False):
        flags = "--http-listen=127.0.0.1:0", *flags
        super().__init__(programs, device, flags, workers, memory, durable)
        self.http_address = urlsplit(self.fleet.status().http_url).netloc

    def channel(self):
        """A stock channel, on a connection of its own that buffers little for a slow reader."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
        return self.programs.enter_context(grpc.insecure_channel(self.address, options))

    def metrics(self):
        """The coordinator's samples that have no labels, by name without `binfleet_`."""
        connection = http.client.HTTPConnection(self.http_address, timeout=WAIT_SECONDS)
        with contextlib.closing(connection):
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
        return {
            sample.name.removeprefix("binfleet_"): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if not sample.labels
        }

    @contextlib.contextmanager
    def peaks(self):
        """Gives the largest value that each metric is seen to have within the block."""
        peaks, over = Counter(), threading.Event()

        def watch():
            while not over.wait(0.01):
                for name, value in self.metrics().items():
                    peaks[name] = max(peaks[name], value)

        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(watch)
            try:
                yield peaks
            finally:
                over.set()
            watching.result()

    def await_idle(self):
        """Until the coordinator holds nothing for any task or read."""
        charges = "staged_bytes", "backlog_bytes", "read_bytes", "spilled_bytes"
        eventually(lambda: not any(map(self.metrics().__getitem__, charges)))

    def threads(self, number=0):
        return len(list(Path(f"/proc/{self.daemons[number].process.pid}/task").iterdir()))

    @contextlib.contextmanager
    def suspended(self, *numbers):
        processes = [self.daemons[number].process for number in numbers]
        try:
            for process in processes:
                process.send_signal(signal.SIGSTOP)
            yield
        finally:
            for process in processes:
                process.send_signal(signal.SIGCONT)
