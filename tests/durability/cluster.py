"""A fleet whose processes a test stops and starts, and a book that hist fills alongside."""

import signal

import hist
import numpy as np
from daemons import WAIT_SECONDS, eventually

import binfleet

TILE = 4096
QUICK = "--checkpoint-interval", "0.1"


class Cluster:
    """Workers are numbered from 1, as the fleet numbers them. 0 is the coordinator."""

    def __init__(self, programs, device, flags, workers=2, memory="256MiB"):
        self.programs, self.device, self.flags, self.memory = programs, device, flags, memory
        self.address = "127.0.0.1:0"
        self.daemons = {}
        self.start(0)
        self.address = self.daemons[0].address
        self.start(*range(1, workers + 1))
        self.fleet = binfleet.connect(self.address)

    def folder(self, number):
        return self.programs.folder / (f"worker-{number}" if number else "coordinator")

    def command(self, number, folder=None):
        kept = "--data-dir", folder or self.folder(number)
        if number == 0:
            return "binfleetd", "coordinator", "--listen", self.address, *kept, *self.flags
        device = "--device", self.device, "--memory", self.memory
        return "binfleetd", "worker", "--coordinator", self.address, *device, *kept

    def start(self, *numbers):
        for number in numbers:
            nccl = {"NCCL_HOSTID": f"host-{number}", "NCCL_SOCKET_IFNAME": "=lo"}
            self.daemons[number] = self.programs.start(*self.command(number), **nccl)

    def refusal(self, number, folder=None):
        """The log of a process that must not start."""
        return self.programs.error(*self.command(number, folder))

    def stop(self, *numbers, how=signal.SIGKILL):
        for number in numbers:
            self.daemons[number].process.send_signal(how)
            assert self.daemons[number].process.wait(WAIT_SECONDS) in (0, -signal.SIGKILL)

    def restart_all(self, how=signal.SIGKILL):
        running = [number for number, one in self.daemons.items() if one.process.poll() is None]
        self.stop(*running, how=how)
        self.start(*running)

    def cli(self, *arguments):
        return self.programs.cli(*arguments, "--address", self.address)

    def worker(self, number):
        return next(worker for worker in self.fleet.status().workers if worker.id == number)

    def await_checkpoints(self):
        """Until the workers have saved all, so that the journal has been cut. Takes QUICK."""
        eventually(lambda: self.fleet.status().journal_bytes == 0)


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
        self.book = fleet.book(name, templates())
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

    def check(self):
        assert [(key.name, key.start, key.stop) for key in self.book.tasks()] == self.keys
        for name in "wide", "counts":
            assert self.book[name].to_hist() == self.expected[name]
        assert self.book["wide"].project("x").to_hist() == self.expected["wide"].project("x")
        mean, expected = self.book["mean"].to_hist(), self.expected["mean"]
        assert np.array_equal(mean.counts(), expected.counts())
        np.testing.assert_allclose(mean.values(), expected.values(), rtol=1e-12)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)
