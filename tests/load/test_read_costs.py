"""A read costs what it selects, stops when it is cancelled, and never makes a worker look dead."""

import functools
import operator
import os
import time
from pathlib import Path

import daemons
import grpc
import hist
import numpy as np
import pytest
from daemons import eventually
from loaded_fleet import MIB, LoadedFleet

import binfleet

MAX_TERMS = 4096
AWAY_AFTER_SECONDS = 3


def regular(bins, name="x"):
    return hist.axis.Regular(bins, 0, 1, name=name)


def growing(name, *booked):
    return hist.axis.StrCategory(booked, growth=True, name=name)


def cpu_seconds(fleet, number):
    fields = Path(f"/proc/{fleet.daemons[number].process.pid}/stat").read_text().rsplit(")")[-1]
    return sum(map(int, fields.split()[11:13])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(fleet):
    pages = Path(f"/proc/{fleet.daemons[0].process.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


def start_projections(fleet, terms, **options):
    """Reads a sum of as many projections of b/h on its first axis."""
    term = {"selection": {"histogram": "h", "project": {"axes": [0]}}}
    request = {"book": {"name": "b"}, "sums": [{"terms": [term] * terms}]}
    return daemons.start(fleet.channel(), "Read", [request], **options)


def add_up(selections):
    while len(selections) > 1:
        pairs = [selections[i : i + 2] for i in range(0, len(selections), 2)]
        selections = [functools.reduce(operator.add, pair) for pair in pairs]
    return selections[0]


def fill_labels(fleet, count):
    """Label i has one entry of weight i, in bin i % 10."""
    h = fleet.fleet.book("b", {"h": binfleet.Spec(regular(10), growing("label"))})["h"]
    numbers = np.arange(count)
    h.fill((numbers % 10 + 0.5) / 10, np.array([f"label{i}" for i in numbers]), weight=numbers)
    return h


@pytest.mark.parametrize(("durable", "ending"), [(True, "deadline"), (False, "cancel")])
def test_a_busy_worker_stays_in_the_fleet_and_stops_with_its_read(programs, durable, ending):
    fleet = LoadedFleet(programs, "cpu", (), durable=durable)  # A GPU would be done too soon.
    h = fleet.fleet.book("b", {"h": binfleet.Spec(regular(4094), regular(4094, "y"))})["h"]
    h.fill(*np.random.default_rng(1).random((2, 100_000)))
    assert h.sum() == 100_000

    idle = cpu_seconds(fleet, 1)
    seconds = AWAY_AFTER_SECONDS + 2
    options = {"timeout": seconds} if ending == "deadline" else {}
    read = start_projections(fleet, MAX_TERMS, **options)
    eventually(lambda: cpu_seconds(fleet, 1) > idle + 0.2)
    assert h.sum() == 100_000  # It gets its turn between the steps of the long read.
    for _ in range(10 * (seconds - 1)):
        assert not fleet.worker(1).away
        time.sleep(0.1)
    if ending == "cancel":
        assert read.cancel()
    with pytest.raises(grpc.RpcError):
        list(read)
    assert read.code().name == {"cancel": "CANCELLED", "deadline": "DEADLINE_EXCEEDED"}[ending]

    busy = cpu_seconds(fleet, 1)
    eventually(lambda: fleet.metrics()["read_failures_total"] == 1)
    assert fleet.metrics()["read_bytes"] == 0
    time.sleep(seconds / 2)  # A worker that went on would now do half as much work again.
    assert cpu_seconds(fleet, 1) - busy < (busy - idle) / 4
    h.fill(0.5, 0.5)
    assert h.sum() == 100_001


def test_terms_that_name_their_labels_cost_no_more_among_many_labels(start):
    h = fill_labels(start(workers=2), 100_000)
    picked = range(99_999, 0, -24)[:MAX_TERMS]
    values = add_up([h[:, f"label{i}"] for i in picked]).values()
    assert np.array_equal(values, np.bincount(np.array(picked) % 10, picked, minlength=10))
    # As many terms of all labels would take gigabytes.
    with pytest.raises(binfleet.CapacityError, match="select fewer labels or terms"):
        add_up([h.project("x") * (1 + i) for i in range(MAX_TERMS)]).values()


def test_a_read_of_many_labels_reserves_what_it_holds(start):
    fleet = start()
    assert fill_labels(fleet, 50_000)[:, "label7"].sum() == 7
    before = resident_bytes(fleet)
    with fleet.suspended(1):
        read = start_projections(fleet, 50)
        read.initial_metadata()  # The header follows the plan.
        held, reserved = resident_bytes(fleet) - before, fleet.metrics()["read_bytes"]
    assert list(read)
    assert 50 * 50_000 * 8 <= reserved < 400 * MIB
    assert held <= reserved
    eventually(lambda: fleet.metrics()["read_bytes"] == 0)


@pytest.mark.filterwarnings("ignore:List indexing selection is experimental")
@pytest.mark.parametrize("placement", ["sharded", "replicated"])
@pytest.mark.parametrize("bins", [3, 5000])
def test_selected_labels_read_as_in_hist(start, placement, bins):
    fleet = start(workers=2).fleet
    axes = regular(bins), growing("process", "booked"), growing("variation")
    book = fleet.book("b", dict.fromkeys("ab", binfleet.Spec(*axes)), placement=placement)
    local = {name: hist.Hist(*axes) for name in book}
    random = np.random.default_rng(2)
    for name, processes in ("a", ["tt", "dy", "tW"]), ("b", ["wjets", "tW"]), ("a", ["qcd", "tt"]):
        labels = random.choice(processes, 3000), random.choice(["up", "down", "nominal"], 3000)
        x = random.random(3000)
        book[name].fill(x, *labels)
        local[name].fill(x, *labels)

    def check(remote, expected):
        assert [list(axis) for axis in remote.to_hist().axes] == [list(a) for a in expected.axes]
        assert np.array_equal(remote.values(flow=True), expected.values(flow=True))

    for index in [
        {"process": "tW"},
        {"process": "booked"},
        {"process": "qcd", "variation": "up"},
        {"process": "t*", "variation": sum},
        {"process": 2},
        {"process": "dy", "x": 1},
    ]:
        check(book["a"][index], local["a"][index])
    chosen = book["a"][{"process": ["qcd", "dy"], "variation": "down"}].values()
    for column, process in enumerate(["qcd", "dy"]):
        assert np.array_equal(chosen[:, column], local["a"][:, process, "down"].values())
    for process in "tW", "wjets", "dy":
        index = {"process": process, "variation": "up"}
        parts = [h[index] for h in local.values() if process in list(h.axes["process"])]
        check((book["a"] + book["b"])[index], functools.reduce(operator.add, parts))
    with pytest.raises(KeyError, match="no label 'wjets'"):
        book["a"][{"process": "wjets"}].values()


def test_selected_labels_are_read_in_several_windows(start):
    bins = 1_500_000
    spec = binfleet.Spec(regular(bins), growing("label"))
    h = start(workers=2).fleet.book("b", {"h": spec})["h"]
    filled = dict(zip("abcd", np.random.default_rng(3).integers(bins, size=(4, 500)), strict=True))
    for label, indices in filled.items():
        h.fill((indices + 0.5) / bins, label)
    expected = [np.bincount(filled[label], minlength=bins) for label in "db"]
    assert np.array_equal(h[:, ["d", "b"]].values().T, expected)


def test_missing_looks_up_a_few_keys_without_listing_the_ledger(start, monkeypatch):
    book = start().fleet.book("b", {"h": binfleet.Spec(regular(2))})
    for key in [("a", 0, 10), ("a", 10, 20), ("whole",), ("empty", 3, 3)]:
        book.task(*key).commit()
    counted = [("a", 10, 20), "whole", ("whole", 3, 4), ("whole", 5, 5), ("empty", 3, 3)]
    absent = [("a", 20, 30), ("a", None, None), ("b", 0, 10), ("b", 1, 1), ("c" * 5000, 0, 1)]
    split_otherwise = [("a", 5, 15), ("a", 7, 7), ("a", 15, 25)]
    assert book.missing(counted + absent + split_otherwise) == [*absent, ("a", 15, 25)]
    monkeypatch.setattr(binfleet.Book, "tasks", lambda _: pytest.fail("the ledger was listed"))
    assert book.missing(counted + absent[:-1]) == absent[:-1]


@pytest.mark.parametrize("what", ["ranges", "labels"])
def test_the_memory_of_refused_tasks_goes_back_to_the_system(start, what, monkeypatch):
    # Each further arena of malloc keeps up to 32 MiB for reuse, and their number varies by run.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    fleet = start(workers=2, memory="2MiB")
    if what == "ranges":
        axes = [regular(100_000, name) for name in "xyz"]
        columns = np.random.default_rng(4).random((3, 500_000))
    else:
        axes = regular(10), growing("label")
        columns = 0.5, np.array([f"a label that is never kept {i}" for i in range(300_000)])
    book = fleet.fleet.book("b", {name: binfleet.Spec(*axes) for name in "abc"})
    before = resident_bytes(fleet)
    for h in book.values():
        with pytest.raises(binfleet.CapacityError):
            h.fill(*columns)
    eventually(lambda: resident_bytes(fleet) - before < 40 * MIB)
