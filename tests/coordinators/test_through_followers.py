"""A follower gives the results and the refusals that the lead gives."""

import contextlib
import itertools
import json
import os
import re
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import hist
import numpy as np
import pytest
from cluster import Ramp, Twin
from daemons import WAIT_SECONDS, call, eventually, outcome, start
from relays import TcpRelay, grpc_server
from several import BINS, array, counts, create, events, frozen, messages, send

import binfleet

ROWS = np.random.default_rng(0).integers(BINS, size=150_000)
STORAGES = "Double", "Int64", "Weight", "Mean", "WeightedMean"


def wide(*axes, storage="Double"):
    x = hist.axis.Integer(0, BINS, name="x", underflow=False, overflow=False)
    return hist.Hist(x, *axes, storage=getattr(hist.storage, storage)())


def growing():
    return hist.axis.StrCategory([], name="label", growth=True)


def delete_books(fleet):
    for book in fleet.books():
        fleet[book.name].delete()


@pytest.fixture(autouse=True)
def no_books_stay(several):
    yield
    delete_books(several.connect())


@pytest.fixture
def follower(several):
    return several.coordinators[1]


@pytest.fixture
def alike(several):
    """Runs a scenario through the lead and then a follower. Both must route, and give the same."""

    def run(scenario):
        results = []
        for coordinator in several.coordinators[:2]:
            fleet = several.connect(coordinator, patience=0)
            with several.routed_by(coordinator), coordinator.channel() as channel:
                results.append(scenario(fleet, channel))
            delete_books(fleet)
        assert results[0] == results[1]
        return results[0]

    return run


def codes(results):
    return [result.partition(":")[0] for result in results]


@pytest.mark.parametrize("placement", ["sharded", "replicated"])
@pytest.mark.parametrize("storage", STORAGES)
def test_each_storage(several, storage, placement):
    expected = wide(storage=storage)
    book = several.connect().book("book", {"h": expected}, placement=placement)
    for number, coordinator in enumerate([*several.coordinators[::-1], several.coordinators[1]]):
        columns = {} if storage in ("Int64", "Mean") else {"weight": ROWS % 7 + number + 1.0}
        columns |= {"sample": np.arange(len(ROWS)) % 11 / 3} if "Mean" in storage else {}
        with several.routed_by(coordinator):
            several.connect(coordinator)["book"]["h"].fill(np.roll(ROWS, number), **columns)
        expected.fill(np.roll(ROWS, number), **columns)
    found = book["h"].to_hist()
    if "Mean" not in storage:
        assert found == expected
    for field in expected.view().dtype.names or ():
        np.testing.assert_allclose(found.view()[field], expected.view()[field], 1e-12, 1e-12)


def test_a_followers_task_makes_crowded_lists_dense(several, follower):
    bins = 2**20
    expected = hist.Hist(hist.axis.Integer(0, bins, underflow=False, overflow=False))
    fleet = several.connect(follower)
    book = fleet.book("book", {"h": expected})
    for first in range(3):
        rows = np.arange(first, bins, 8)
        with several.routed_by(follower):
            book["h"].fill(rows)
        assert book["h"].to_hist() == expected.fill(rows)
    assert fleet.books()[0].histograms[0].bytes == 8 * bins


def test_new_and_known_labels_from_two_followers_at_once(several):
    book = several.connect().book("book", {"h": wide(growing())})

    def rows(number, task):
        labels = np.array([f"task {task}", "common", f"own {number}"])[np.arange(len(ROWS)) % 3]
        return {"x": np.roll(ROWS, task), "label": labels, "weight": ROWS % 5 + number}

    def fill(number):
        with several.routed_by(several.coordinators[number]):
            own = several.connect(several.coordinators[number])["book"]
            for task in range(4):
                own["h"].fill(**rows(number, task))

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, [1, 2]))
    expected, found = wide(growing()), book["h"].to_hist()
    for number, task in itertools.product([1, 2], range(4)):
        expected.fill(**rows(number, task))
    assert sorted(found.axes[1]) == sorted(expected.axes[1])
    for label in expected.axes[1]:
        assert np.array_equal(found[:, label].values(), expected[:, label].values())


def test_a_weight_tensor(several, follower):
    labels, weights = ["up", "down", "nominal"], ROWS[:, None] % 9 + np.arange(3.0)
    book = several.connect(follower).book("book", {"h": wide(growing(), storage="Weight")})
    with several.routed_by(follower):
        book["h"].fill(x=ROWS, label=binfleet.each(labels), weight=weights)
    found = book["h"].to_hist()
    for label, weight in zip(labels, weights.T, strict=True):
        assert found[:, label] == wide(storage="Weight").fill(ROWS, weight=weight)


def test_dense_and_sparse_batches_and_events(alike):
    cells, weights = np.arange(BINS - 10.0), ROWS % 3 + 1.0
    dense = {"dense": {"first": 10, "cells": cells.tobytes()}}
    sparse = {"sparse": {"indices": array(ROWS.astype("u8")), "weight": {"array": array(weights)}}}

    def scenario(fleet, channel):
        book = create(channel, "book")
        batches = [{"histogram": "h"} | batch for batch in (dense, sparse)] + [events(ROWS)]
        whole = {"task": {"book": book}, "batches": batches, "commit": True}
        assert send(channel, [whole]) == send(channel, messages(book, *batches)) == "counted"
        once = np.pad(cells, (10, 0)) + np.bincount(ROWS, weights + 1, BINS)
        assert np.array_equal(fleet["book"]["h"].values(), 2 * once)

    alike(scenario)


def test_many_tiny_messages(alike):
    def scenario(fleet, channel):
        book = create(channel, "book", labelled=True)
        tiny = [events(ROWS[i : i + 1], label=f"label {i % 7}") for i in range(350)]
        assert send(channel, messages(book, *tiny)) == "counted"
        found = fleet["book"]["h"].to_hist()
        for i in range(7):
            assert np.array_equal(found[:, f"label {i}"].values(), counts(ROWS[i:350:7]))

    alike(scenario)


def test_a_small_task_is_passed_on_whole(several, follower):
    lead = several.coordinators[0]
    before = several.metric(follower, "routed_bytes_total")
    with several.routed_by(lead):
        Twin(several.connect(follower)).run(3).check()
    assert several.metric(follower, "routed_bytes_total") == before


def test_repeats_conflicts_and_nonces(alike):
    def scenario(fleet, channel):
        book, nonce = create(channel, "book", "h", "g", "f"), os.urandom(16)
        first, other, second = events(ROWS), events(ROWS[1:]), events(ROWS[::2], "g")
        results = [
            send(channel, messages(book, first, key="a")),
            send(channel, messages(book, first, key="a")),
            send(channel, messages(book, other, key="a")),
            send(channel, messages(book, other, key="a", options={"allow_changes": True})),
            send(channel, messages(book, second, first, events(ROWS, "f"), key="a")),
            send(channel, messages(book, other, nonce=nonce)),
            send(channel, messages(book, other, nonce=nonce)),
        ]
        assert np.array_equal(fleet["book"]["h"].values(), counts(ROWS, ROWS[1:]))
        assert np.array_equal(fleet["book"]["g"].values(), counts(ROWS[::2]))
        assert np.array_equal(fleet["book"]["f"].values(), counts(ROWS))
        return results

    expected = ["counted", "duplicate", "ALREADY_EXISTS", "duplicate"] + 3 * ["counted"]
    assert codes(alike(scenario)) == expected


def test_attempts_through_all_coordinators_at_once_count_once(several):
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        channels = [stack.enter_context(one.channel()) for one in several.coordinators]
        book = create(channels[0], "book")

        def attempt(channel, task):
            return send(channel, messages(book, events(ROWS), **task))

        keyed = pool.map(attempt, channels, itertools.repeat({"key": "a"}))
        keyless = pool.map(attempt, channels, itertools.repeat({"nonce": os.urandom(16)}))
        assert sorted(keyed) == ["counted", "duplicate", "duplicate"]
        assert list(keyless) == 3 * ["counted"]
    assert np.array_equal(several.connect()["book"]["h"].values(), counts(ROWS, ROWS))


def test_numbers_and_the_keys_of_summed_cells(alike):
    def scenario(fleet, channel):
        book = create(channel, "book")

        def task(key, **fields):
            opening, *rest = messages(book, events(ROWS), key=key)
            return send(channel, [opening, fields, *rest])

        results = [task("a", numbers=[{"name": "n", "integers": [n]}]) for n in (7, 7, 8)]
        results += [task(None, keys=[{"name": name}]) for name in "bba"]
        assert np.array_equal(fleet["book"]["h"].values(), counts(ROWS, ROWS))
        assert [key.name for key in fleet["book"].tasks()] == ["a", "b"]
        (part,) = call(channel, "ListTasks", {"book": book, "entries": True})
        assert part.ledger.entries[0].contents.numbers == struct.pack("<q", 7)
        return results

    expected = ["counted", "duplicate", "ALREADY_EXISTS", "counted"] + 2 * ["INVALID_ARGUMENT"]
    assert codes(alike(scenario)) == expected


def test_bad_tasks_leave_nothing(alike):
    def scenario(fleet, channel):
        book = create(channel, "book", labelled=True)
        good = events(ROWS, label="refused")
        opening, batch, commit = messages(book, good, key="a")
        tasks = [
            messages({"name": "none"}, good),
            messages({"name": "book", "id": 1}, good),
            messages(book, good, events(ROWS, "none")),
            messages(book, good, events(ROWS)),
            messages(book, good, nonce=b"short"),
            messages(book, good, restore="RESTORE_PART"),
            [],
            [batch, commit],
            [opening, batch],
            [opening, batch, opening, commit],
            [opening, batch, commit, batch],
            [opening | commit, batch],
        ]
        results = [re.sub(r"\d{6,}", "ID", send(channel, task)) for task in tasks]
        assert send(channel, messages(book, events(ROWS, label="kept"), key="a")) == "counted"
        found = fleet["book"]["h"].to_hist()
        assert list(found.axes[1]) == ["kept"]
        assert np.array_equal(found[:, "kept"].values(), counts(ROWS))
        return results

    assert not {"counted", "duplicate", "UNAVAILABLE", "INTERNAL"} & set(codes(alike(scenario)))


def test_tasks_that_do_not_fit(alike):
    def scenario(fleet, channel):
        axis = hist.axis.Integer(0, 2000 * 4096, name="x", underflow=False, overflow=False)
        fleet.book("book", {"h": binfleet.Spec(axis, growing(), storage="weight")})
        scattered = np.arange(0, axis.size, 20)  # They take 13 MB.
        batches = [events(scattered, label=label) for label in "abcdefghijklmnopqrst"]
        results = [send(channel, messages({"name": "book"}, *batches[:n])) for n in (15, 20)]
        assert send(channel, messages({"name": "book"}, events(ROWS, label="g"))) == "counted"
        assert list(fleet["book"]["h"].project("label").to_hist().axes[0]) == ["g"]
        assert fleet["book"]["h"].sum().value == len(ROWS)
        return [re.sub(r"[\d.]+", "N", result) for result in results]

    assert codes(alike(scenario)) == 2 * ["RESOURCE_EXHAUSTED"]


@contextlib.contextmanager
def open_task(several, coordinator, requests, **options):
    """Sends all but the last message, and gives the call and a function that ends it."""
    *first, last = requests
    go_on = threading.Event()

    def paced():
        yield from first
        go_on.wait()
        yield last

    def finish():
        go_on.set()
        with contextlib.suppress(grpc.RpcError):
            list(answers)
        return f"{answers.code().name}: {answers.details()}"

    with coordinator.channel() as channel:
        eventually(lambda: several.metric(coordinator, "staged_bytes") == 0)
        answers = start(channel, "Fill", paced(), **options)
        try:
            eventually(lambda: answers.done() or several.metric(coordinator, "staged_bytes") > 0)
            yield answers, finish
        finally:
            go_on.set()


# Whether the open task counts, and whether the earlier one stays.
EDITS = {
    "add": (lambda book: book.add({"new": wide()}), True, True),
    "remove another": (lambda book: book.remove("g"), True, True),
    "drop another": (lambda book: book.drop(label="other"), True, True),
    "drop": (lambda book: book.drop(label="own"), False, False),
    "reset": (lambda book: book.reset("h"), False, False),
    "reset all": (lambda book: book.reset(), False, False),
    "replace": (lambda book: (book.remove("h"), book.add({"h": wide(growing())})), False, False),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_while_a_task_is_open(several, alike, edit):
    change, counted, stays = EDITS[edit]
    coordinators = iter(several.coordinators)

    def scenario(fleet, channel):
        book, own = create(channel, "book", "h", "g", labelled=True), events(ROWS, label="own")
        assert send(channel, messages(book, events(ROWS, label="other"), key="other")) == "counted"
        for key in "ab":  # A follower then needs to ask for none of the claims.
            assert send(channel, messages(book, own, key=key)) == "counted"
        with open_task(several, next(coordinators), messages(book, own, key="c")) as (_, finish):
            change(fleet["book"])
            result = finish()
        late = send(channel, messages(book, own, key="d"))
        assert send(channel, messages({"name": "book"}, own, key="e")) == "counted"
        found = fleet["book"]["h"].to_hist()[:, "own"].values()
        assert np.array_equal(found, (2 * stays + 2 * counted + 1) * counts(ROWS))
        return result, late

    expected = ["OK", "counted"] if counted else 2 * ["FAILED_PRECONDITION"]
    assert codes(alike(scenario)) == expected


@pytest.mark.parametrize("end", ["CANCELLED", "DEADLINE_EXCEEDED"])
def test_a_task_that_ends_early_leaves_nothing(several, follower, end):
    with follower.channel() as channel:
        book = create(channel, "book", labelled=True)
        requests = messages(book, events(ROWS, label="lost"), key="a")
        timeout = WAIT_SECONDS if end == "CANCELLED" else 0.5
        with open_task(several, follower, requests, timeout=timeout) as (answers, _):
            if end == "CANCELLED":
                answers.cancel()
            assert answers.code().name == end
        eventually(lambda: several.metric(follower, "staged_bytes") == 0)
        assert send(channel, messages(book, events(ROWS, label="kept"), key="a")) == "counted"
    found = several.connect(follower)["book"]["h"].to_hist()
    assert (list(found.axes[1]), found.sum()) == (["kept"], len(ROWS))


def test_a_read_that_ends_early_ends_on_the_lead(several, follower):
    def failures():
        return several.metric(several.coordinators[0], "read_failures_total")

    ramp, before = Ramp(several.connect(follower), "ramp", 1).run().check(), failures()
    with follower.channel() as channel, frozen(*several.workers):
        request = {"book": {"name": "ramp"}}
        cancelled = start(channel, "Read", [request])
        assert outcome(channel, "Read", request, timeout=1)[0] == "DEADLINE_EXCEEDED"
        cancelled.cancel()
        eventually(lambda: failures() > before)
    ramp.check()


def test_snapshots_and_restores(several, follower, tmp_path):
    fleet = several.connect(follower)
    twin, ramp = Twin(fleet).run(2, rows=60_000), Ramp(fleet, "ramp", 6).run(2)
    for one in twin, ramp:
        path = tmp_path / f"{one.book.name}.h5"
        one.book.snapshot(path)
        with several.routed_by(follower):
            one.book = fleet.restore(f"restored {one.book.name}", path)
        one.check()
    twin.send(0, rows=60_000)
    with pytest.raises(binfleet.ConflictError):
        twin.send(1, rows=59_999)
    twin.run().check()


def test_other_calls_get_the_leads_answers(several, follower):
    twin = Twin(several.connect(follower)).run(2)
    book, none = {"book": {"name": "book"}}, {"book": {"name": "none"}}
    methods = "GetBook", "GetBookSummary", "ListTasks", "Read"
    key = {"name": "file 0", "range": {"stop": 1}}
    answered = [*((one, book) for one in methods), ("ListBooks", {})]
    answered += [("FindTask", book | {"key": key})]
    edits = "AddHistograms", "RemoveHistograms", "ResetHistograms", "ResetBook", "PoissonNll"
    refused = [(one, none) for one in (*methods, *edits)] + [("CreateBook", {"name": "book"})]
    refused += [(one, {"worker": 99}) for one in ("DrainWorker", "RetireWorker")]
    with several.coordinators[0].channel() as direct, follower.channel() as passed:
        for request in answered:
            assert call(passed, *request) == call(direct, *request) != []
        for request in refused:
            assert outcome(passed, *request) == outcome(direct, *request) != ("OK", "")
    twin.check()


def test_a_drain(several, follower):
    fleet = several.connect(follower)
    worker = several.add_worker()
    ramp = Ramp(fleet, "ramp", 6).run(2)
    fleet.drain(next(one.id for one in fleet.status().workers if one.address == worker.address))
    assert worker.process.wait(WAIT_SECONDS) == 0
    several.workers.remove(worker)
    with several.routed_by(follower):
        ramp.run().check()


def test_status_and_the_page(several, follower):
    fleet = several.connect(follower)
    Ramp(fleet, "ramp", 1).run()
    lead, *followers = (one.address for one in several.coordinators)
    expected = [(lead, True), *((address, False) for address in sorted(followers))]
    eventually(lambda: [(c.address, c.lead) for c in fleet.status().coordinators] == expected)
    routed = follower.address, several.metric(follower, "routed_bytes_total")
    eventually(lambda: routed in [(c.address, c.routed_bytes) for c in fleet.status().coordinators])
    assert [several.metric(one, "lead") for one in several.coordinators] == [1, 0, 0]
    assert "binfleet_tasks_total" not in several.get(follower, "/metrics")[1]
    for path in "/", "/data/histograms?book=ramp", "/data/histograms?book=none":
        assert several.get(follower, path) == several.get(several.coordinators[0], path)
    assert "ramp" in json.dumps(json.loads(several.get(follower, "/data/status")[1]))


def test_stock_clients_behind_a_round_robin_proxy(several):
    turns = itertools.cycle([one.address for one in several.coordinators])
    with TcpRelay(lambda _: next(turns)) as proxy, contextlib.ExitStack() as stack:
        for coordinator in several.coordinators:
            stack.enter_context(several.routed_by(coordinator))

        def connect():
            return grpc.insecure_channel(proxy.address, [("grpc.use_local_subchannel_pool", 1)])

        with connect() as channel:
            book = create(channel, "book")
        for number in range(1, 7):
            with connect() as channel:
                assert send(channel, messages(book, events(ROWS), key=str(number))) == "counted"
                assert call(channel, "GetBookSummary", {"book": book})[0].tasks == number
    assert np.array_equal(several.connect()["book"]["h"].values(), 6 * counts(ROWS))


def test_a_create_whose_answer_was_lost(several, follower):
    lost = []
    with follower.channel() as channel:

        def serve(path, requests, context):
            answers = list(channel.stream_stream(path)(requests))
            if path.endswith("/CreateBook") and not lost:
                lost.append(path)
                context.abort(grpc.StatusCode.UNAVAILABLE, "lost")
            yield from answers

        with grpc_server(serve) as address:
            binfleet.connect(address).book("book", {"h": wide()})
        assert lost
        with pytest.raises(binfleet.ExistsError):
            several.connect(follower).book("book", {"h": wide()})


def test_a_header_that_is_not_ascii(several, follower):
    """A gRPC client cannot send it, so neither can a follower."""

    def frame(kind, flags, stream, body=b""):
        return len(body).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + body

    headers = {
        b":method": b"POST",
        b":scheme": b"http",
        b":path": b"/binfleet.v1.Fleet/GetStatus",
        b":authority": b"localhost",
        b"content-type": b"application/grpc",
        b"te": b"trailers",
        b"authorization": "Bearer é".encode(),
    }
    fields = b"".join(bytes([0, len(k), *k, len(v), *v]) for k, v in headers.items())
    host, port = follower.address.split(":")
    with socket.create_connection((host, port), WAIT_SECONDS) as link:
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0))
        link.sendall(frame(1, 4, 1, fields) + frame(0, 1, 1, bytes(5)))
        received = b""
        while follower.address.encode() not in received:
            more = link.recv(1 << 16)
            assert more, follower.log()[-1000:]
            received += more
