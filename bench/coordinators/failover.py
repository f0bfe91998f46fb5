"""How long commits and reads wait when the lead is killed."""

import itertools
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import numpy.typing as npt
from running_fleet import RunningFleet, Setup, start_postgres
from service_bench import Row

import binfleet

TARGET_SECONDS = 10
BINS = 100
PAUSE_SECONDS = 0.01
STREAM_SECONDS = 1.5  # Before the kill, so that some entries have been folded and some have not.
PATIENCE_SECONDS = 60

Cells = npt.NDArray[np.float64]


class Stream:
    """A client that commits small tasks, until one that began after the kill has counted."""

    def __init__(self, addresses: str, number: int) -> None:
        self.addresses = addresses
        self.name = f"stream-{number}"
        self.random = np.random.default_rng(number)
        self.tasks = 0
        self.cells: Cells = np.zeros(BINS)

    def run(self, killed: threading.Event) -> float:
        """Returns when that task was acknowledged."""
        with binfleet.connect(self.addresses, patience=PATIENCE_SECONDS) as fleet:
            book = fleet["bench"]
            while True:
                is_last = killed.is_set()
                bins = self.random.integers(BINS, size=1000)
                with book.task(self.name, self.tasks, self.tasks + 1) as task:
                    task["h"].fill(bins + 0.5)
                self.cells = self.cells + np.bincount(bins, minlength=BINS)
                self.tasks += 1
                if is_last:
                    return time.monotonic()
                time.sleep(PAUSE_SECONDS)


def read(book: binfleet.Book) -> Cells:
    return np.array(book["h"].to_hist().values())


def fill_ledger(fleet: RunningFleet, tasks: int, one_by_one: bool) -> int:
    """Returns their number, which is a multiple of the clients'."""
    clients = 64 if one_by_one else 4
    each = min(1000, -(-tasks // clients))
    case = f"--client {'library' if one_by_one else 'bulk'} --clients {clients} --bins {BINS}"
    case += f" --auto-placement --rows {each * 100} --task-rows 100 --file-tasks 10 --passes 1"
    case += f" --repeat {-(-tasks // (clients * each))} --keep-book"
    return int(fleet.run(case, [fleet.find_lead()])["tasks"])


def kill_lead(fleet: RunningFleet, book: binfleet.Book, tasks: int) -> Row:
    before = read(book)  # service_bench has checked these.
    lead = fleet.find_lead()
    # Handles with the same list would share a connection.
    lists = itertools.permutations(one.address for one in fleet.coordinators)
    streams = [Stream(",".join(addresses), number) for number, addresses in enumerate(lists)]
    killed = threading.Event()
    with ThreadPoolExecutor(len(streams)) as threads:
        running = [threads.submit(stream.run, killed) for stream in streams]
        try:
            time.sleep(STREAM_SECONDS)
            acknowledged = before + sum(stream.cells for stream in streams)
            start = time.monotonic()
            lead.kill()
        finally:
            killed.set()
        first_read = read(book)
        read_seconds = time.monotonic() - start
        waits = [one.result() - start for one in running]
    fleet.coordinators.remove(lead)

    if (first_read < acknowledged).any():
        raise RuntimeError("the first read lacks acknowledged tasks")
    if (read(book) != before + sum(stream.cells for stream in streams)).any():
        raise RuntimeError("the cells are wrong")
    ledger = book.tasks()
    streamed = [(one.name, i, i + 1) for one in streams for i in range(one.tasks)]
    if len(ledger) != tasks + len(streamed) or sorted(ledger[tasks:]) != streamed:
        raise RuntimeError("the ledger is wrong")
    return {
        "tasks in the ledger": len(ledger),
        "first commit, s": min(waits),
        "of every client, s": max(waits),
        "complete read, s": read_seconds,
        "target": f"{TARGET_SECONDS}" + (", missed" if max(waits) > TARGET_SECONDS else ""),
    }


def failover(setup: Setup) -> Iterator[Row]:
    with (
        start_postgres(setup) as postgres,
        RunningFleet(setup, setup.folder / "store", postgres) as fleet,
    ):
        for wanted in 1, 10_000 if setup.tiny else 1_000_000:
            while len(fleet.coordinators) < 3:
                fleet.add_coordinator()
            if not fleet.workers:
                fleet.add_workers()
            tasks = fill_ledger(fleet, wanted, setup.one_by_one)
            with binfleet.connect(fleet.addresses, patience=PATIENCE_SECONDS) as client:
                book = client["bench"]
                loaded: Row = {"loaded": "one by one" if setup.one_by_one else "in bulk"}
                yield loaded | kill_lead(fleet, book, tasks)
                book.delete()
