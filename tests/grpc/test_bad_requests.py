"""A bad request gets the promised code and a message with its cause, and changes nothing."""

import contextlib
import re
import threading

import boost_histogram as bh
import grpc
import numpy as np
import pytest
from binfleet_v1 import fleet_pb2 as api
from binfleet_v1.batch_pb2 import Array, Batch, Column
from grpc import StatusCode
from wire import TIMEOUT_SECONDS, array, block, column, events

KEY = api.TaskKey(name="second")
GOOD = events(x=[0.5], process="new")
CELLS_PER_BLOCK = 6


@contextlib.contextmanager
def refused(cause, code=StatusCode.INVALID_ARGUMENT):
    with pytest.raises(grpc.RpcError) as error:
        yield
    assert error.value.code() == code, error.value.details()
    assert re.search(cause, error.value.details())


def empty_histogram():
    return bh.Histogram(
        bh.axis.Regular(4, 0, 1, metadata="x"),
        bh.axis.StrCategory([], growth=True, metadata="process"),
        storage=bh.storage.Int64(),
    )


@pytest.fixture
def book(make_book):
    """A book with one task."""
    book = make_book(h=empty_histogram())
    book.fill(events(x=[0.1, 0.6], process="old"), key=api.TaskKey(name="first"))
    return book


def assert_unchanged_and_serving(book):
    expected = empty_histogram().fill([0.1, 0.6], "old")
    book.assert_equals(expected)
    assert book.keys() == ["first"]
    assert not book.fill(GOOD, key=KEY).duplicate
    book.assert_equals(expected.fill(0.5, "new"))
    workers = book.fleet.GetStatus(api.GetStatusRequest()).workers
    assert [worker.away for worker in workers] == [False] * 4


def declared(**content):
    return Batch(histogram="h", new_blocks=[block("declared")], **content)


BAD_BATCHES = {
    "unknown column": (events(x=[0.5], process="a", eta=[1.0]), "eta"),
    "missing column": (events(x=[0.5]), "process"),
    "unequal lengths": (events(x=[0.5, 0.6], process=["a", "b", "c"]), "length"),
    "strings for numbers": (events(x=["a"], process="a"), "'x'.*numbers"),
    "fractional weight": (events(x=[0.5], process="a", weight=0.5), "weight"),
    "truncated array": (
        events(x=Column(array=Array(type="TYPE_FLOAT64", data=bytes(15))), process="a"),
        "15 bytes",
    ),
    "array with no type": (events(x=Column(array=Array(data=bytes(8))), process="a"), "type"),
    "array of unknown type": (
        events(x=Column(array=Array(type=99, data=bytes(8))), process="a"),
        "type",
    ),
    "code outside the dictionary": (
        events(x=0.5, process=Column(strings={"values": ["a"], "codes": array([0, 3])})),
        "code 3",
    ),
    "each without weights": (events(x=[0.5], process=column(["a"], each=True)), "weight"),
    "index outside": (declared(sparse={"indices": array([0, 1234])}), "1234"),
    "negative index": (declared(sparse={"indices": array([-1])}), "-1"),
    "float index": (declared(sparse={"indices": array([1.0])}), "integer"),
    "spread outside": (
        declared(sparse={"indices": array([1]), "weight": column([1, 1]), "spread": [0, -2]}),
        "outside",
    ),
    "too few sparse cells": (
        declared(sparse={"indices": array([0, 1]), "cells": bytes(8)}),
        "cell",
    ),
    "truncated dense cells": (declared(dense={"cells": bytes(12)}), "12 bytes"),
    "dense run outside": (
        declared(dense={"first": CELLS_PER_BLOCK - 1, "cells": bytes(16)}),
        "outside",
    ),
    "dense run that wraps": (declared(dense={"first": 2**64 - 1, "cells": bytes(16)}), "outside"),
    "undeclared block": (Batch(histogram="h", sparse={"indices": array([0])}), "block"),
    "block with two labels": (Batch(histogram="h", new_blocks=[block("a", "b")]), "label"),
    "label of the wrong type": (Batch(histogram="h", new_blocks=[block(3)]), "label"),
}


@pytest.mark.parametrize(("batch", "cause"), BAD_BATCHES.values(), ids=BAD_BATCHES)
def test_a_bad_batch_voids_its_whole_task(book, batch, cause):
    with refused(cause):
        book.fill(events(x=[0.5], process="abandoned"), batch, key=KEY)
    assert_unchanged_and_serving(book)


def test_unknown_names(book):
    with refused("nowhere", StatusCode.NOT_FOUND):
        book.fill(GOOD, events("nowhere", x=0.5), key=KEY)
    with refused("nowhere", StatusCode.NOT_FOUND):
        book.read(selections=[{"histogram": "nowhere"}])
    with refused("nowhere", StatusCode.NOT_FOUND):
        book.send(api.FillRequest(task={"book": {"name": "nowhere"}}, commit=True))
    with refused("axis"):
        book.read(selections=[{"histogram": "h", "project": {"axes": [2]}}])
    assert_unchanged_and_serving(book)


def test_integer_weights_that_could_overflow(book):
    with refused(r"2\^63", StatusCode.OUT_OF_RANGE):
        book.fill(events(x=0.1, process="big", weight=np.iinfo("int64").max), key=KEY)
    assert_unchanged_and_serving(book)


def test_streams_out_of_order(book):
    data = api.FillRequest(batches=[GOOD])
    commit = api.FillRequest(commit=True)
    with refused("commit"):
        book.send(book.opening(KEY), data)
    with refused("task"):
        book.send(data, commit)
    with refused("task"):
        book.send(book.opening(KEY), data, book.opening(KEY), commit)
    with refused("follows the commit"):
        book.send(book.opening(KEY), data, commit, data)
    with refused("without a request"):
        book.send()
    assert_unchanged_and_serving(book)


def test_a_cancelled_stream(book):
    sent, cancelled = threading.Event(), threading.Event()

    def requests():
        yield book.opening(KEY)
        yield api.FillRequest(batches=[events(x=[0.5], process="abandoned")])
        sent.set()
        cancelled.wait(TIMEOUT_SECONDS)

    call = book.fleet.Fill.future(requests())
    assert sent.wait(TIMEOUT_SECONDS)
    assert call.cancel()
    cancelled.set()
    assert_unchanged_and_serving(book)


@pytest.mark.parametrize(
    "garbage",
    [b"\xff" * 16, api.FillRequest(batches=[GOOD]).SerializeToString()[:-3]],
    ids=["noise", "truncated"],
)
def test_bytes_that_are_no_message(channel, book, garbage):
    fill = channel.stream_unary("/binfleet.v1.Fleet/Fill")
    opening = book.opening(KEY).SerializeToString()
    commit = api.FillRequest(commit=True).SerializeToString()
    for messages in [garbage, commit], [opening, garbage, commit]:
        with refused("malformed|parse"):
            fill(iter(messages), timeout=TIMEOUT_SECONDS)
    assert_unchanged_and_serving(book)


def test_a_single_request_that_is_no_message(channel, book):
    with refused("malformed"):
        channel.unary_unary("/binfleet.v1.Fleet/ResetBook")(b"\xff" * 16, timeout=TIMEOUT_SECONDS)
    assert_unchanged_and_serving(book)


def test_overlapping_ranges(make_book):
    expected = empty_histogram()
    book = make_book(h=expected)
    book.fill(GOOD, key=api.TaskKey(name="a.root", range={"start": 0, "stop": 100}))
    with refused("overlap"):
        book.fill(GOOD, key=api.TaskKey(name="a.root", range={"start": 99, "stop": 200}))
    book.assert_equals(expected.fill(0.5, "new"))


def test_a_stale_generation(book):
    fresh = book.fleet.ResetBook(api.ResetBookRequest(book=book.ref)).ref
    with refused("reset", StatusCode.FAILED_PRECONDITION):
        book.fill(GOOD, key=KEY)
    with refused("reset", StatusCode.FAILED_PRECONDITION):
        book.read()
    book.ref = fresh
    book.assert_equals(empty_histogram())
    assert book.keys() == []


def test_a_name_that_is_taken(book):
    request = api.CreateBookRequest(name=book.ref.name, histograms=[{"name": "h", "spec": {}}])
    for request.exist_ok in False, True:
        with refused(book.ref.name, StatusCode.ALREADY_EXISTS):
            book.fleet.CreateBook(request)
    assert_unchanged_and_serving(book)


BAD_AXES = {
    "no kind": ({}, "kind"),
    "no bins": ({"regular": {"bins": 0, "start": 0, "stop": 1}}, "at least one bin"),
    "empty range": ({"regular": {"bins": 4, "start": 1, "stop": 1}}, "differ"),
    "log of zero": ({"regular": {"bins": 4, "stop": 1, "transform": "TRANSFORM_LOG"}}, "finite"),
    "unknown transform": ({"regular": {"bins": 4, "stop": 1, "transform": 99}}, "transform"),
    "edges out of order": ({"variable": {"edges": [0, 2, 1]}}, "ascending"),
    "growing edges": ({"variable": {"edges": [0, 1, 3]}, "growth": True}, "grow"),
}


@pytest.mark.parametrize(("axis", "cause"), BAD_AXES.values(), ids=BAD_AXES)
def test_a_bad_axis_books_nothing(fleet, axis, cause):
    bad = {"name": "jets", "spec": {"axes": [{"name": "eta", **axis}]}}
    request = api.CreateBookRequest(name="bad-axis", histograms=[{"name": "good", "spec": {}}, bad])
    with refused(f"jets.*eta.*{cause}"):
        fleet.CreateBook(request)
    assert "bad-axis" not in [book.ref.name for book in fleet.ListBooks(api.ListBooksRequest())]
