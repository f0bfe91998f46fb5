"""A fleet of several coordinators, and a stock gRPC client's messages for it."""

import contextlib
import http.client
import re
import signal
import ssl
from pathlib import Path

import grpc
import numpy as np
from daemons import WAIT_SECONDS, call, eventually, start

import binfleet

BINS = 100_000


class Several:
    """Without `postgres` the first coordinator leads, and without `s3` the store is a folder."""

    def __init__(self, programs, postgres=None, s3=None, flags=(), lease=600, keys=None):
        self.programs, self.flags, self.lease, self.keys = programs, list(flags), lease, keys
        self.database = postgres and postgres.new_database()
        self.store = s3.new_store() if s3 else programs.folder / "store"
        self.env = (postgres.env if postgres else {}) | (s3.env if s3 else {})
        self.secrets = ([postgres.password] if postgres else []) + (
            [s3.key, s3.secret] if s3 else []
        )
        self.credentials = ("--credentials", keys) if keys else ()
        self.coordinators, self.workers, self._all = [], [], []

    def command(self, *flags, listen="127.0.0.1:0"):
        if self.database:
            log = "--database", self.database, f"--lease={self.lease}"
        elif self.coordinators:
            log = "--join", self.coordinators[0].address
        else:
            log = "--data-dir", "lead"
        serving = f"--listen={listen}", "--http-listen=127.0.0.1:0", "--log-level=debug"
        own = *log, "--store", self.store, *self.credentials, *self.flags, *flags
        return "binfleetd", "coordinator", *serving, *own

    def _start(self, *command):
        daemon = self.programs.start(*command, **self.env)
        self.programs.callback(daemon.process.kill)
        self._all.append(daemon)
        return daemon

    def add_coordinator(self, *flags, **options):
        self.coordinators.append(self._start(*self.command(*flags, **options)))
        return self.coordinators[-1]

    def add_worker(self, *flags, through=None):
        """By default it calls the last coordinator first."""
        address = ",".join(one.address for one in through or reversed(self.coordinators))
        own = "--device=cpu", "--memory=64MiB", "--log-level=debug", *self.credentials, *flags
        self.workers.append(self._start("binfleetd", "worker", "--coordinator", address, *own))
        return self.workers[-1]

    def start(self, coordinators, workers=1):
        """Only the second worker reaches the store by itself."""
        for _ in range(coordinators):
            self.add_coordinator()
        for number in range(workers):
            self.add_worker(*(("--store", self.store) if number == 1 else ()))
        return self

    def refusal(self, *flags):
        """The log of a coordinator that must not start."""
        return self.without_secrets(self.programs.error(*self.command(*flags), **self.env))

    def stop(self, *daemons, how=signal.SIGKILL):
        for daemon in daemons:
            daemon.process.send_signal(how)
            assert daemon.process.wait(WAIT_SECONDS) in (0, -signal.SIGKILL), daemon.log()
            (self.workers if daemon in self.workers else self.coordinators).remove(daemon)

    def stop_all(self):
        self.stop(*self.workers, *self.coordinators)

    def connect(self, *coordinators, patience=30, **options):
        addresses = [one.address for one in coordinators or self.coordinators]
        return binfleet.connect(addresses, patience=patience, **options)

    def lead(self):
        address = self.connect().status().coordinators[0].address
        return next(one for one in self.coordinators if one.address == address)

    def await_followers(self):
        """Until all have reached the lead."""
        eventually(lambda: len(self.connect().status().coordinators) == len(self.coordinators))

    def get(self, coordinator, path, token=None):
        """The status and the text of an HTTP answer."""
        address = re.search(r"the page is at https?://(\S+)/ ", coordinator.log())[1]
        if self.keys:
            tls = ssl.create_default_context(cafile=self.keys / "ca.crt")
            link = http.client.HTTPSConnection(address, timeout=WAIT_SECONDS, context=tls)
        else:
            link = http.client.HTTPConnection(address, timeout=WAIT_SECONDS)
        with contextlib.closing(link):
            link.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            answer = link.getresponse()
            return answer.status, answer.read().decode()

    def metric(self, coordinator, name, token=None):
        _, text = self.get(coordinator, "/metrics", token)
        return float(re.search(rf"^binfleet_{name} (\S+)$", text, re.MULTILINE)[1])

    @contextlib.contextmanager
    def routed_by(self, coordinator, token=None):
        before = self.metric(coordinator, "routed_bytes_total", token)
        yield
        assert self.metric(coordinator, "routed_bytes_total", token) > before

    def without_secrets(self, text):
        assert not [secret for secret in self.secrets if secret in text]
        return text

    def check_no_secret_shows(self):
        self.without_secrets(repr(self.connect().status()))
        for daemon in self._all:
            self.without_secrets(daemon.log())
        for daemon in *self.coordinators, *self.workers:
            self.without_secrets(Path(f"/proc/{daemon.process.pid}/cmdline").read_text())
        for coordinator in self.coordinators:
            for path in "/metrics", "/data/status":
                self.without_secrets(self.get(coordinator, path)[1])


@contextlib.contextmanager
def frozen(*daemons):
    for daemon in daemons:
        daemon.process.send_signal(signal.SIGSTOP)
    try:
        for daemon in daemons:
            threads = Path(f"/proc/{daemon.process.pid}/task")
            eventually(lambda threads=threads: all(map(is_stopped, threads.iterdir())))
        yield
    finally:
        for daemon in daemons:
            daemon.process.send_signal(signal.SIGCONT)


def is_stopped(thread):
    with contextlib.suppress(OSError):
        return (thread / "stat").read_text().rpartition(")")[2].split()[0] == "T"
    return True


def array(values):
    return {"type": f"TYPE_{values.dtype.name.upper()}", "data": values.tobytes()}


def events(x, histogram="h", label=None):
    columns = [{"axis": "x", "array": array(np.asarray(x))}]
    columns += [{"axis": "label", "text": label}] if label else []
    return {"histogram": histogram, "events": {"columns": columns}}


def create(channel, name, *histograms, labelled=False, **fields):
    """A book of histograms with BINS bins of the whole numbers. Gives its BookRef."""
    axes = [{"name": "x", "integer": {"start": 0, "stop": BINS}, "underflow": False}]
    axes += [{"name": "label", "str_category": {}, "growth": True}] if labelled else []
    bookings = [
        {"name": one, "spec": {"axes": axes}, "placement": "PLACEMENT_SHARDED"}
        for one in histograms or ["h"]
    ]
    return call(channel, "CreateBook", {"name": name, "histograms": bookings, **fields})[0].ref


def messages(book, *batches, key=None, **task):
    """Those of a task, with one for each batch. A follower routes them, since they are several."""
    yield {"task": {"book": book, "key": key and {"name": key}, **task}}
    yield from ({"batches": [batch]} for batch in batches)
    yield {"commit": True}


def send(channel, requests, **options):
    """Gives "counted", "duplicate", or the code and the message of the refusal."""
    try:
        (answer,) = start(channel, "Fill", requests, **options)
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"
    return "duplicate" if answer.duplicate else "counted"


def counts(*rows):
    return np.bincount(np.concatenate(rows), minlength=BINS)
