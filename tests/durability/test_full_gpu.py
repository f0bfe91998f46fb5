"""Another program takes all of the GPU's memory that the workers have left."""

import concurrent.futures

import hist
import numpy as np
import pytest
from cluster import QUICK, Cluster

import binfleet

STORAGES = "Double", "Int64", "Weight", "Mean", "WeightedMean"
KINDS = [(storage, False) for storage in STORAGES] + [("Double", True), ("Weight", True)]
# Bins and rows: hot bins that travel as sums, scattered rows, and a few rows in many tiles.
SHAPES = {"small": (100, 100_000), "large": (200_000, 150_000), "sparse": (2**30, 100)}


@pytest.fixture
def torch(device):
    if device == "cpu":
        pytest.skip("needs a GPU, and BINFLEET_TEST_DEVICE=cuda")
    torch = pytest.importorskip("torch")
    yield torch
    torch.cuda.empty_cache()


@pytest.fixture
def take_free_memory(torch):
    """Each call also takes what has been freed since the last."""
    held = []

    def take():
        for gpu in range(torch.cuda.device_count()):
            size = 2**40
            while size >= 2**19:
                try:
                    held.append(torch.empty(size, dtype=torch.uint8, device=f"cuda:{gpu}"))
                except torch.OutOfMemoryError:
                    size //= 2
            assert torch.cuda.mem_get_info(gpu)[0] < 16 * 2**20

    yield take
    held.clear()


class CheckedBook:
    """A book of each shape, and the rows that went in. Weights are whole, so sums are exact."""

    def __init__(self, fleet, name, storage, reproducible):
        self.storage, self.rows = storage, {shape: [] for shape in SHAPES}
        label = hist.axis.IntCategory([], name="label", growth=True)
        specs = {
            shape: binfleet.Spec(
                hist.axis.Regular(bins, 0, bins, name="x", underflow=False, overflow=False),
                label,
                storage=getattr(hist.storage, storage)(),
            )
            for shape, (bins, _) in SHAPES.items()
        }
        self.book = fleet.book(name, specs, reproducible=reproducible)

    def fill(self, label, rng):
        with self.book.task(f"label {label}") as task:
            for shape, (bins, rows) in SHAPES.items():
                x, weight = rng.integers(0, bins, rows), rng.integers(1, 3, rows)
                sample = {"sample": x % 7} if "Mean" in self.storage else {}
                task[shape].fill(x=x + 0.5, label=label, weight=weight, **sample)
                self.rows[shape].append((x, weight))

    def weights(self, selection):
        view = selection.to_hist().view()
        field = {"Weight": "value", "Mean": "count", "WeightedMean": "sum_of_weights"}
        return view[field[self.storage]] if self.storage in field else view

    def check(self):
        for shape, (bins, _) in SHAPES.items():
            step = 2**20 if shape == "sparse" else 1
            expected = [np.bincount(x // step, w, bins // step) for x, w in self.rows[shape]]
            found = self.weights(self.book[shape][{"x": hist.rebin(step)}])
            np.testing.assert_array_equal(found, np.transpose(expected))


@pytest.mark.parametrize("workers", [1, 2])
def test_books_stay_whole_and_readable(programs, device, take_free_memory, workers):
    cluster = Cluster(programs, device, QUICK, workers, memory="1GiB")
    take_free_memory()
    rng = np.random.default_rng(5)
    books = [CheckedBook(cluster.fleet, str(i), *kind) for i, kind in enumerate(KINDS)]
    with concurrent.futures.ThreadPoolExecutor(1) as reader:
        for label in range(3):
            reads = []
            for book in books:
                take_free_memory()
                book.fill(label, rng)
                reads.append(reader.submit(book.check))
            for read in reads:
                read.result()
            cluster.await_checkpoints()
            # Another book takes the memory that this one leaves between the others' tiles.
            passing = CheckedBook(cluster.fleet, f"passing {label}", "Weight", False)
            passing.fill(0, rng)
            passing.check()
            passing.book.delete()
    assert all(daemon.process.poll() is None for daemon in cluster.daemons.values())

    # The checkpoints are whole too. No new worker fits on the GPU, so `auto` takes the CPU.
    cluster.await_checkpoints()
    cluster.stop(*range(1, workers + 1))
    take_free_memory()
    assert "cannot use cuda:0" in cluster.refusal(1)
    cluster.device = "auto"
    cluster.start(*range(1, workers + 1))
    assert "--device auto takes cpu: cannot use cuda:0" in cluster.daemons[1].log()
    for book in books:
        book.check()
