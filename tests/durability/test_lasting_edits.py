"""Edits of a book last through kills, checkpoints and drains."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import hist
import numpy as np
import pytest
from cluster import QUICK, TILE, twin_of_sample, unpack_sample
from daemons import eventually

import binfleet

LABELS = "a", "b", "c"


def template(bins):
    label = hist.axis.StrCategory([], name="label", growth=True)
    return hist.Hist(label, hist.axis.Integer(0, bins, name="x"), storage=hist.storage.Weight())


BINS = {"wide": 5 * TILE + 7, "narrow": 9, "added": 2 * TILE}


def fill(histogram, name, label, weight):
    histogram.fill(label=label, x=np.arange(0, BINS[name], 3), weight=weight)


class Model:
    """A book, and the weight that each label of each histogram was filled with."""

    def __init__(self, fleet):
        self.book = fleet.book("book", {name: template(BINS[name]) for name in ("wide", "narrow")})
        self.weights = {"wide": {}, "narrow": {}}
        self.runs = 0

    def run(self):
        self.runs += 1
        for label in LABELS:
            with self.book.task(label, allow_changes=True) as task:
                assert task.counted == all(label in own for own in self.weights.values())
                if not task.counted:
                    self.fill_all(task, label)

    def fill_all(self, task, label):
        for name, own in self.weights.items():
            fill(task[name], name, label, self.runs)
            own.setdefault(label, self.runs)

    def add(self):
        self.book.add({"added": template(BINS["added"])})
        self.weights["added"] = {}

    def remove(self):
        self.book.remove("wide")
        del self.weights["wide"]

    def reset(self):
        self.book.reset("wide")
        self.weights["wide"] = {}

    def drop(self):
        self.book.drop(label="b")
        for own in self.weights.values():
            own.pop("b", None)

    def check(self):
        assert self.book.coverage() == {name: len(own) for name, own in self.weights.items()}
        for name, actual in self.book.to_hists().items():
            expected = template(BINS[name])
            for label, weight in sorted(self.weights[name].items()):
                fill(expected, name, label, weight)
            assert actual == expected, name


@pytest.mark.parametrize("flags", [(), QUICK], ids=["log", "checkpoints"])
def test_each_kind_of_edit_survives_a_kill_of_all(start, flags):
    cluster = start(*flags)
    model = Model(cluster.fleet)
    model.run()
    first = cluster.fleet["book"]
    for edit in model.add, model.drop, model.reset, model.drop, model.remove:
        if flags:
            cluster.await_checkpoints()
        edit()
        model.check()  # The charges are upper bounds until the workers have reported.
        listing = cluster.fleet.books()
        cluster.restart_all()
        model.check()
        assert cluster.fleet.books() == listing
        kept = sum(histogram.bytes for histogram in listing[0].histograms)
        eventually(lambda kept=kept: cluster.memory_used() == kept)
        model.run()
    cluster.restart_all()
    model.check()
    with pytest.raises(binfleet.StateError, match="label='b' was dropped"):
        first["narrow"].fill(label="b", x=1)
    model.book.reset()
    cluster.restart_all()
    assert model.book.coverage() == {"narrow": 0, "added": 0}


def test_shards_that_missed_the_edits_catch_up(start):
    cluster = start(*QUICK)
    model = Model(cluster.fleet)
    model.run()
    cluster.await_checkpoints()
    cluster.stop(1, 2)
    model.drop()
    model.add()
    cluster.stop(0)
    cluster.start(0, 2)
    model.check()
    model.run()
    model.check()


def test_removed_memory_is_taken_again_only_when_a_restart_would_fit(start):
    cluster = start(workers=1, memory="4MiB")
    big = hist.Hist(hist.axis.Integer(0, 96 * TILE, name="x", flow=False))
    x = np.arange(0, 96 * TILE, TILE)
    first = cluster.fleet.book("first", {"h": big})
    first["h"].fill(x)
    cluster.restart_all(how=signal.SIGTERM)  # Its checkpoint holds the histogram.
    first.remove("h")
    second = cluster.fleet.book("second", {"h": big})
    second["h"].fill(x)
    cluster.restart_all()
    assert second["h"].sum() == 96


def test_a_histogram_that_is_removed_while_no_worker_is_there_leaves_the_store(start):
    cluster = start(workers=1)
    model = Model(cluster.fleet)
    model.run()
    cluster.stop(1, how=signal.SIGTERM)  # Its checkpoint holds the histogram.
    before = cluster.status().checkpoint_bytes
    model.remove()
    cluster.stop(0)
    cluster.start(0, 1)
    (kept,) = cluster.fleet.books()[0].histograms
    eventually(lambda: cluster.status().checkpoint_bytes < before / 2)
    model.check()
    assert cluster.memory_used() == kept.bytes
    cluster.restart_all()
    model.check()
    assert cluster.memory_used() == kept.bytes


def test_edits_beside_a_drain(start):
    cluster = start(workers=3)
    model = Model(cluster.fleet)
    model.run()
    drained = threading.Event()

    def drain():
        try:
            for worker in 1, 2:
                cluster.fleet.drain(worker)
        finally:
            drained.set()

    with ThreadPoolExecutor(1) as pool:
        draining = pool.submit(drain)
        while not drained.is_set():
            for edit in model.drop, model.reset:
                edit()
                model.check()
                model.run()
        draining.result()
    model.check()
    cluster.stop(0, 3)
    cluster.start(0, 3)
    model.check()


def test_a_book_of_format_1_takes_edits(start, programs):
    unpack_sample("v1", programs.folder)
    cluster = start()
    twin = twin_of_sample(cluster.fleet)
    book = twin.book
    with pytest.raises(binfleet.ConflictError, match=r"task 'file 0'.* histogram 'wide' under any"):
        book.drop(label="label 0")
    book.add({"added": template(3)})
    cluster.restart_all()
    book.reset("wide")
    assert book.coverage() == {"wide": 0, "counts": 6, "mean": 6, "added": 0}
    assert book.missing(twin.keys) == twin.keys
    for number in 2 * [*range(6)]:
        twin.send(number, rows=20)
    cluster.restart_all()
    twin.check()
    assert book.missing(twin.keys) == []
