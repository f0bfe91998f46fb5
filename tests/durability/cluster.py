"""A fleet whose processes a test stops and starts, and a book that hist fills alongside."""

import shutil
import signal
from pathlib import Path

import hist
import numpy as np
from daemons import WAIT_SECONDS, call, eventually

import binfleet

TILE = 4096
MIB = 1 << 20
QUICK = "--checkpoint-interval", "0.1"
PATIENT = "--worker-timeout", "600"  # A suspended worker keeps its shards.


class Cluster:
    """0 is the coordinator, and workers count from 1. That is their id until they are restarted."""

    def __init__(
        self, programs, device, flags, workers=2, memory="256MiB", durable=True, worker_flags=()
    ):
        self.programs, self.device, self.flags, self.memory = programs, device, flags, memory
        self.durable, self.worker_flags = durable, worker_flags
        self.store = self.folder(0) / "store"
        self.address = "127.0.0.1:0"
        self.daemons = {}
        self.start(0)
        self.address = self.daemons[0].address
        self.start(*range(1, workers + 1))
        self.fleet = binfleet.connect(self.address)

    def folder(self, number):
        """A worker has one only from format 1."""
        return self.programs.folder / (f"worker-{number}" if number else "coordinator")

    def command(self, number, folder=None):
        folder = folder or self.folder(number)
        if number == 0:
            kept = ("--data-dir", folder) if self.durable else ("--in-memory",)
            kept = () if "--database" in self.flags else kept
            return "binfleetd", "coordinator", "--listen", self.address, *kept, *self.flags
        flags = "--device", self.device, "--memory", self.memory, *self.worker_flags
        old = ("--data-dir", folder) if folder.exists() else ()
        return "binfleetd", "worker", "--coordinator", self.address, *flags, *old

    def start(self, *numbers, folder=None, **environment):
        for number in numbers:
            nccl = {"NCCL_HOSTID": f"host-{number}", "NCCL_SOCKET_IFNAME": "=lo"}
            daemon = self.programs.start(*self.command(number, folder), **nccl, **environment)
            self.programs.callback(daemon.process.kill)
            self.daemons[number] = daemon

    def refusal(self, number, folder=None):
        """The log of a process that must not start."""
        return self.programs.error(*self.command(number, folder))

    def send(self, number, how):
        self.daemons[number].process.send_signal(how)

    def stop(self, *numbers, how=signal.SIGKILL):
        for number in numbers:
            self.send(number, how)
            assert self.daemons[number].process.wait(WAIT_SECONDS) in (0, -signal.SIGKILL)

    def restart_all(self, how=signal.SIGKILL):
        running = [number for number, one in self.daemons.items() if one.process.poll() is None]
        self.stop(*reversed(running), how=how)  # Workers need the coordinator to save.
        self.start(*running)

    def cli(self, *arguments):
        return self.programs.cli(*arguments, "--address", self.address)

    def status(self):
        with self.daemons[0].channel() as channel:
            return call(channel, "GetStatus", wait_for_ready=True)[0]

    def worker(self, number):
        address = self.daemons[number].address
        return next(one for one in self.fleet.status().workers if one.address == address)

    def worker_ids(self):
        return [worker.id for worker in self.fleet.status().workers]

    def memory_used(self):
        return sum(worker.memory_used for worker in self.fleet.status().workers)

    def objects(self):
        """Those in the store, without its marker."""
        return set(self.store.glob("*-*-*.[0-9]*"))

    def await_checkpoints(self):
        """Until the workers have saved all, so that the log is empty. Takes QUICK."""
        eventually(lambda: self.fleet.status().journal_bytes == 0)

    def hasty(self, book):
        """A handle whose calls are not repeated."""
        return binfleet.connect(self.address, patience=0)[book.name]


def templates():
    wide = hist.axis.Integer(0, 16 * TILE, name="x", underflow=False, overflow=False)
    narrow = hist.axis.Regular(8, 0, 16 * TILE, name="x")
    label = hist.axis.StrCategory([], name="label", growth=True)
    return {
        "wide": hist.Hist(wide, label, storage=hist.storage.Weight()),
        "counts": hist.Hist(narrow, storage=hist.storage.Int64()),
        "mean": hist.Hist(narrow, storage=hist.storage.WeightedMean()),
    }


class Twin:
    """A book, and what it must hold. Weights are whole numbers, so their sums are exact."""

    def __init__(self, fleet, name="book"):
        self.book = fleet.book(name, templates(), exist_ok=True)
        self.expected = templates()
        self.keys = []

    @staticmethod
    def fill(histograms, number, rows):
        # Not a generator, whose stream NumPy may change under the sample of the format.
        row = np.arange(rows) + 1000 * number
        x, weight = row * 40503 % (16 * TILE), row % 7 + 1
        histograms["wide"].fill(x=x, label=f"label {-number % 3}", weight=weight)
        histograms["counts"].fill(x=x)
        histograms["mean"].fill(x=x, weight=weight, sample=row % 11)

    def expect(self, rows=200):
        number = len(self.keys)
        self.keys.append((f"file {number // 2}", number, number + 1))
        self.fill(self.expected, number, rows)

    def send(self, number, rows=200):
        with self.book.task(f"file {number // 2}", start=number, stop=number + 1) as task:
            self.fill(task, number, rows)

    def run(self, tasks=1, rows=200):
        for _ in range(tasks):
            self.send(len(self.keys), rows)
            self.expect(rows)
        return self

    def fill_tiles(self, labels=3):
        """Fills every cell of these labels, so that later tasks take no more memory."""
        return self.run(labels, rows=16 * TILE)

    def check(self):
        assert [(key.name, key.start, key.stop) for key in self.book.tasks()] == self.keys
        for name in "wide", "counts":
            assert self.book[name].to_hist() == self.expected[name]
        assert self.book["wide"].project("x").to_hist() == self.expected["wide"].project("x")
        mean, expected = self.book["mean"].to_hist(), self.expected["mean"]
        assert np.array_equal(mean.counts(), expected.counts())
        np.testing.assert_allclose(mean.values(), expected.values(), rtol=1e-12)


class Ramp:
    """A book of one histogram that takes `mib` MiB, and whose tasks each fill every cell."""

    def __init__(self, fleet, name, mib, placement="sharded"):
        self.expected, self.tasks = np.zeros(int(mib * MIB) // 8), 0
        axis = hist.axis.Regular(len(self.expected), 0, len(self.expected), name="x", flow=False)
        templates = {"h": hist.Hist(axis)}
        self.book = fleet.book(name, templates, placement=placement, exist_ok=True)

    def weights(self):
        return np.arange(len(self.expected)) % 251 + self.tasks + 1.0

    def expect(self):
        self.expected = self.expected + self.weights()
        self.tasks += 1
        return self

    def run(self, tasks=1):
        for _ in range(tasks):
            with self.book.task(str(self.tasks)) as task:
                task["h"].fill(np.arange(len(self.expected)) + 0.5, weight=self.weights())
            self.expect()
        return self

    def check(self):
        assert np.array_equal(self.book["h"].values(), self.expected)
        assert {key.name for key in self.book.tasks()} == set(map(str, range(self.tasks)))
        return self


def unpack_sample(name, folder):
    shutil.unpack_archive(Path(__file__).parent / f"data_dir_{name}.tar.xz", folder)


def twin_of_sample(fleet):
    """The samples have checkpoints of four tasks, and two tasks that are only in the log."""
    twin = Twin(fleet)
    for _ in range(6):
        twin.expect(rows=20)
    return twin


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)
