"""Scattered rows: what they are charged, and that they come back."""

import hist
import numpy as np
import pytest
from cluster import MIB, QUICK
from daemons import eventually

import binfleet

CELLS = 2**40
CELL_BYTES = 22


class Scattered:
    """A book of counts, whose first tile is full."""

    def __init__(self, fleet):
        axis = hist.axis.Integer(0, 2**20, flow=False)
        self.book = fleet.book("wide", {"h": binfleet.Spec(axis, axis, storage="Int64")})
        self.rows = []

    def fill(self, cells):
        self.book["h"].fill(*np.divmod(cells, 2**20))
        self.rows.append(cells)
        return self

    def check(self):
        cells, counts = np.unique(np.concatenate(self.rows), return_counts=True)
        (high, low), found = self.book["h"].to_coo()
        np.testing.assert_array_equal(high * 2**20 + low, cells)
        np.testing.assert_array_equal(found, counts)
        return self


def draw(seed, rows):
    return np.random.default_rng(seed).integers(0, CELLS, rows)


def test_they_come_back_from_checkpoints_and_the_log_with_their_charge(start):
    cluster = start(*QUICK)
    book = Scattered(cluster.fleet).fill(draw(1, 50_000)).fill(np.arange(1000))
    for _ in range(3):
        book.fill(draw(1, 50_000))
    cluster.await_checkpoints()
    assert cluster.memory_used() == 51_000 * CELL_BYTES
    assert sum(path.stat().st_size for path in cluster.objects()) < 3 * 51_000 * 16

    cluster.flags = ()
    cluster.restart_all()
    book.check()
    assert cluster.memory_used() == 51_000 * CELL_BYTES
    book.fill(np.arange(4096)).fill(draw(2, 20_000))
    cluster.restart_all()
    book.check()
    cluster.stop(1)
    book.fill(draw(3, 100)).check()


@pytest.mark.parametrize("durable", [True, False])
def test_tasks_that_repeat_cells_fit_although_their_bounds_add_up_to_more(start, durable):
    cluster = start(workers=1, memory="2MiB", durable=durable)
    book = Scattered(cluster.fleet)
    for _ in range(20):  # Each is charged a third of the memory.
        book.fill(draw(1, 30_000))
    book.check()

    with pytest.raises(binfleet.CapacityError, match="does not fit in memory"):
        book.fill(draw(2, 2 * MIB // CELL_BYTES))
    book.check()
    book.book.remove("h")
    eventually(lambda: cluster.memory_used() == 0)


def test_a_worker_holds_all_that_was_committed_up_to_its_last_byte(start):
    cluster = start(workers=1, memory="1MiB", durable=False)
    book = Scattered(cluster.fleet)
    seed, rows = 0, 16_384
    while rows > 0:
        seed += 1
        try:
            book.fill(draw(seed, rows))
        except binfleet.CapacityError:
            rows //= 4
    book.check()
    assert MIB - CELL_BYTES < cluster.memory_used() <= MIB
