"""The client processes. An error ends one, and with it the test, unless it is tolerated."""

import contextlib
import json
import pickle
import random
import time
from pathlib import Path

import fault_model as model
import hist
import numpy as np
from fault_network import enter

import binfleet

try:
    import h5py
except ModuleNotFoundError:
    h5py = None  # Ledgers are then checked only at the end.

FILLERS = 4
ACTIVITIES = (None, "fill", "commit", "read", "snapshot", "drain")
MAX_CLIENTS = 8
AMPLE_PATIENCE = 120


class Board:
    """Memory that all processes share, and that outlives a killed one."""

    def __init__(self, folder, capacity):
        self.folder, self.capacity = Path(folder), capacity
        # By task. They only ever go from 0 to 1, so they need no lock.
        self.begun, self.offered, self.acknowledged, self.seen = self._map("tasks", (4, capacity))
        # By client. `large` says that its latest task is a bulky one, which it means to commit.
        self.activity, self.large = self._map("activity", (2, MAX_CLIENTS))
        # Tasks below `allowed` may begin. `draining` is a worker's id, or 0.
        self.allowed, self.draining = self._map("orders", (2, 1), np.int64)

    def _map(self, name, shape, dtype=np.uint8):
        path = self.folder / f"{name}.board"
        return np.memmap(path, dtype, "r+" if path.exists() else "w+", shape=shape)

    def __reduce__(self):
        return Board, (self.folder, self.capacity)


def make_books(fleet, capacity):
    def axes(name, sides):
        cells = model.SHARED_CELLS[name] + capacity // len(model.BOOKS)
        return hist.axis.Integer(0, cells, flow=False, name="cell"), sides

    fixed = hist.axis.StrCategory(model.SIDES, overflow=False, name="side")
    growing = hist.axis.StrCategory([], growth=True, name="side")
    specs = {
        "wide": binfleet.Spec(*axes("wide", growing), storage=hist.storage.Weight()),
        "counts": binfleet.Spec(*axes("counts", fixed), storage=hist.storage.Int64()),
        "profile": binfleet.Spec(*axes("profile", fixed), storage=hist.storage.Mean()),
        "labels": binfleet.Spec(hist.axis.StrCategory([], growth=True, name="cell"), fixed),
    }
    return {name: fleet.book(name, specs, placement=name) for name in model.BOOKS}


def fill(task, number, names=("labels", "wide", "counts", "profile")):
    for name in names:
        cells, sides, numbers = model.rows_of(number, name)
        for index, side in enumerate(model.SIDES):
            if name == "wide" and model.is_abandoned(number):
                side = f"abandoned {number}"
            rows = sides == index
            if not rows.any():
                continue
            values = numbers[rows] if name == "counts" else numbers[rows].astype(float)
            task[name].fill(
                cell=cells[rows].astype(str) if name == "labels" else cells[rows],
                side=side,
                **{"sample" if name == "profile" else "weight": values},
            )


def see(histogram):
    view = np.asarray(histogram.view())
    fields = {name: view[name] for name in view.dtype.names or ()} or {"value": view}
    cells, *sides = histogram.axes
    labelled = isinstance(cells, hist.axis.StrCategory)
    return model.Seen(list(cells) if labelled else None, list(*sides) if sides else None, fields)


def read(book, name, project=False):
    selection = book[name].project("cell") if project else book[name]
    return {name: see(selection.to_hist())}, None


def snapshot(book, path):
    book.snapshot(path, force=True)
    histograms = {name: see(histogram) for name, histogram in binfleet.load(path).items()}
    if h5py is None:
        return histograms, None
    with h5py.File(path) as file:
        keys = json.loads(file["wide/writer_info/binfleet"].attrs["ledger"])
    return histograms, [(key["name"], key["start"], key["stop"]) for key in keys]


def read_all(book):
    """For a book that gets no more keys."""
    histograms = {name: see(histogram) for name, histogram in book.to_hists().items()}
    return histograms, [(key.name, key.start, key.stop) for key in book.tasks()]


def observe(board, book, look, *arguments):
    must = np.array(board.acknowledged | board.seen)
    histograms, ledger = look(book, *arguments)
    return model.Observation(book.name, histograms, must, np.array(board.offered), ledger)


class Client:
    def __init__(self, index, board, books, fleet, seed, tolerated=()):
        self.index, self.board, self.books, self.fleet = index, board, books, fleet
        self.random, self.tolerated = random.Random(seed), tolerated

    @contextlib.contextmanager
    def doing(self, activity):
        self.board.activity[self.index] = ACTIVITIES.index(activity)
        with contextlib.suppress(*self.tolerated):
            yield
        self.board.activity[self.index] = 0

    def run_task(self, number):
        board, book = self.board, self.books[model.book_of(number)]
        counted = board.acknowledged[number] or board.seen[number]
        board.large[self.index] = model.is_bulky(number) and not model.is_abandoned(number)
        with self.doing("fill"):
            task = book.task(*model.key_of(number)) if model.has_key(number) else book.task()
            try:
                fill(task, number)
                if model.is_bulky(number):
                    time.sleep(0.05)  # A job that is still computing, with its task half sent.
                if model.is_abandoned(number):
                    return
                board.offered[number] = 1
                board.activity[self.index] = ACTIVITIES.index("commit")
                task.commit()
            finally:
                task.abandon()
            board.acknowledged[number] = 1
            model.require(task.duplicate or not counted, f"task {number} was taken twice")

    def filler(self):
        board = self.board
        for number in range(self.index, board.capacity, FILLERS):
            while number >= board.allowed[0]:
                time.sleep(0.01)
            if not board.begun[number]:
                board.begun[number] = 1
                self.run_task(number)
                # As a scheduler that takes another job for slow or dead: it may be running now.
                other = self.random.randrange(max(number - 8, 0), number + 1)
                if self.random.random() < 0.2 and is_repeatable(other):
                    self.run_task(other)
                time.sleep(self.random.uniform(0, 0.1))
            while is_repeatable(number) and not board.acknowledged[number]:
                self.run_task(number)
        time.sleep(1e6)

    def reader(self):
        inbox = self.board.folder / "inbox"
        scratch = self.board.folder / f"reader{self.index}"
        while True:
            book = self.books[self.random.choice(model.BOOKS)]
            name = self.random.choice(list(model.SHARED_CELLS))
            activity, *how = "read", read, name, self.random.random() < 0.5
            if self.random.random() < 0.15:
                activity, *how = "snapshot", snapshot, scratch.with_suffix(".h5")
            with self.doing(activity):
                scratch.write_bytes(pickle.dumps(observe(self.board, book, *how)))
                scratch.rename(inbox / f"{time.monotonic_ns()}-{self.index}")
            time.sleep(self.random.uniform(0, 0.2))
            while len(list(inbox.iterdir())) > 8:
                time.sleep(0.05)

    def operator(self):
        while True:
            time.sleep(0.01)
            if worker := int(self.board.draining[0]):
                with self.doing("drain"):
                    with contextlib.suppress(binfleet.NotFoundError):  # A fault has removed it.
                        self.fleet.drain(worker)
                    self.board.draining[0] = 0


def is_repeatable(number):
    return model.has_key(number) and not model.is_abandoned(number)


def run(role, index, board, address, namespace, seed, patient):
    """A patient client tolerates no error."""
    enter(namespace)
    # Some give up during an outage and ask anew, and for the others the library goes on trying.
    patience = AMPLE_PATIENCE if patient else 1 if index % 2 else 60
    tolerated = () if patient else (binfleet.UnavailableError,)
    fleet = binfleet.connect(address, patience=patience)
    books = {}
    while not books:
        with contextlib.suppress(*tolerated):
            books = {name: fleet[name] for name in model.BOOKS}
    getattr(Client(index, board, books, fleet, seed, tolerated), role)()
