"""Calls that take effect, and whose answer then breaks off."""

import contextlib
import uuid

import grpc
import hist
import pytest
from relays import grpc_server

import binfleet


def template():
    axes = hist.Hist.new.StrCat([], name="process", growth=True).Reg(3, 0, 1, name="x")
    return axes.Double()


@pytest.fixture
def direct(fleet_address):
    return binfleet.connect(fleet_address)


@pytest.fixture
def book(direct):
    book = direct.book(uuid.uuid4().hex, {"a": template(), "b": template()})
    fill(book, "first")
    yield book
    if book.name in direct:
        direct[book.name].delete()


@pytest.fixture
def losing(fleet_address):
    """Gives a fleet whose first call of a method ends with UNAVAILABLE after its answers."""
    with contextlib.ExitStack() as stack:
        channel = stack.enter_context(grpc.insecure_channel(fleet_address))

        def connect(method, meanwhile=lambda: None, arrives=True):
            pending = [method]

            def serve(path, requests, context):
                lost = path.rpartition("/")[2] in pending
                try:
                    if arrives or not lost:
                        yield from channel.stream_stream(path)(requests)
                except grpc.RpcError as error:
                    context.abort(error.code(), error.details())
                if lost:
                    pending.clear()
                    meanwhile()
                    context.abort(grpc.StatusCode.UNAVAILABLE, "the line broke")

            return binfleet.connect(stack.enter_context(grpc_server(serve)))

        yield connect


def fill(book, key):
    with book.task(key) as task:
        for name in "a", "b":
            task[name].fill(process="tt", x=[0.1, 0.9])


def test_a_reset_succeeds_and_happens_once(losing, direct, book):
    handle = losing("ResetBook", lambda: fill(direct[book.name], "later"))[book.name]
    handle.reset()
    assert handle["a"].to_hist() == template().fill(process="tt", x=[0.1, 0.9])
    assert not handle.task("first").counted


def test_an_earlier_reset_is_not_taken_for_ones_own(losing, book):
    stale = losing("ResetBook", arrives=False)[book.name]
    book.reset()
    fill(book, "later")
    with pytest.raises(binfleet.Error, match="has been reset"):
        stale.reset()


@pytest.mark.parametrize("replaced", [False, True])
def test_a_deletion_succeeds_and_spares_the_next_book(losing, direct, book, replaced):
    fleet = losing("DeleteBook", lambda: replaced and direct.book(book.name, {}))
    fleet[book.name].delete()
    assert (book.name in direct) == replaced


def test_a_deletion_that_a_reset_overtakes_fails(losing, book):
    with pytest.raises(binfleet.Error, match="has been reset"):
        losing("DeleteBook", book.reset, arrives=False)[book.name].delete()


def test_an_edit_happens_once(losing, direct, book):
    handle = losing("ResetHistograms", lambda: fill(direct[book.name], "later"))[book.name]
    handle.reset("a")
    assert (handle["a"].sum(), handle["b"].sum()) == (2, 4)


def test_another_callers_book_is_not_taken_for_ones_own(losing, book):
    with pytest.raises(binfleet.Error, match="exists already"):
        losing("CreateBook", arrives=False).book(book.name, {"a": template(), "b": template()})


def test_a_snapshot_starts_again(losing, book, tmp_path):
    losing("Read", lambda: fill(book, "later"))[book.name].snapshot(tmp_path / "book.h5")
    expected = template().fill(process="tt", x=[0.1, 0.9] * 2)
    assert binfleet.load(tmp_path / "book.h5") == {"a": expected, "b": expected}
    assert [path.name for path in tmp_path.iterdir()] == ["book.h5"]
