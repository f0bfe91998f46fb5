"""The numbers that the ledger keeps with a task."""

import uuid

import boost_histogram as bh
import grpc
import numpy as np
import pytest
from binfleet_v1 import fleet_pb2 as api
from binfleet_v1.fleet_pb2_grpc import FleetStub
from wire import Book, events

import binfleet
from binfleet import _ledger

SUMS = np.array([[1.5, -2.0, 1e-300], [np.inf, np.nan, 4e5]])
NUMBERS = {"events": 2**62 + 1, "sumw": 0.1, "variations": SUMS, "cuts": np.array([9, -1])}


def template():
    return {"h": bh.Histogram(bh.axis.Regular(4, 0, 1, metadata="x"))}


def named(name, value):
    value = np.asarray(value)
    kind = "integers" if value.dtype.kind == "i" else "doubles"
    return api.NamedNumber(name=name, shape=value.shape, **{kind: value.ravel().tolist()})


def send(book, key, numbers, *, filled=True, **options):
    task = api.Task(book=book.ref, key=key and api.TaskKey(name=key), options=options)
    if isinstance(numbers, dict):
        numbers = [named(*item) for item in numbers.items()]
    batches = [events(x=[0.5])] if filled else []
    return book.send(api.FillRequest(task=task, batches=batches, numbers=numbers, commit=True))


def kept(book):
    return {key.name: numbers for key, numbers in _ledger.numbers(book._open().core).items()}


@pytest.fixture
def books(fleet, fleet_address):
    plain = Book(fleet, uuid.uuid4().hex, template(), "PLACEMENT_AUTO")
    yield plain, binfleet.connect(fleet_address)[plain.ref.name]
    plain.delete()


def test_a_repeat_adds_only_numbers_with_new_names(books):
    plain, book = books
    assert not send(plain, "a", NUMBERS).duplicate
    assert not send(plain, "empty", {"events": 7}, filled=False).duplicate
    assert send(plain, "a", NUMBERS | {"sumw": float(np.float32(0.1))}).duplicate
    assert send(plain, "a", {"sumw": 0.1}).duplicate
    assert not send(plain, "a", NUMBERS | {"passed": 3}).duplicate
    assert send(plain, "a", NUMBERS | {"passed": 4}, allow_changes=True).duplicate
    np.testing.assert_equal(kept(book), {"a": NUMBERS | {"passed": 3}, "empty": {"events": 7}})
    assert [key.name for key in book.tasks()] == ["a", "empty"]
    assert book["h"].sum() == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"events": 2**62}, "'events' was 4611686018427387905 then, and is 4611686018427387904"),
        ({"sumw": 0.1001}, "'sumw' was 0.1 then, and is 0.1001 now"),
        ({"variations": SUMS * 1.001}, "an element of the number 'variations'"),
        ({"cuts": np.array([9, -1, 0])}, "'cuts' had another shape"),
    ],
)
def test_other_values_are_a_conflict_except_in_a_retry(books, change, message):
    plain, book = books
    send(plain, "a", NUMBERS, run=5)
    with pytest.raises(grpc.RpcError, match=message) as raised:
        send(plain, "a", NUMBERS | change, run=6)
    assert raised.value.code() == grpc.StatusCode.ALREADY_EXISTS
    assert send(plain, "a", NUMBERS | change, run=5).duplicate
    np.testing.assert_equal(kept(book), {"a": NUMBERS})


@pytest.mark.parametrize(
    ("key", "numbers", "message"),
    [
        (None, {"n": 1}, "needs a key"),
        ("a", {"": 1}, "name is empty"),
        ("a", [named("n", 1), named("n", 1)], "'n' comes twice"),
        ("a", [api.NamedNumber(name="n", shape=[2], doubles=[1])], "shape does not call for"),
        ("a", [api.NamedNumber(name="n", integers=[1], doubles=[1])], "both integers and doubles"),
        ("a", {"n": np.zeros(2**16 + 1)}, "limit of 65536"),
    ],
)
def test_bad_numbers_are_refused_and_leave_nothing(books, key, numbers, message):
    plain, book = books
    with pytest.raises(grpc.RpcError, match=message) as raised:
        send(plain, key, numbers)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert (book.tasks(), book["h"].sum()) == ([], 0)


def test_numbers_survive_a_restart_a_merge_and_a_restore(tmp_path):
    expected = {"a": NUMBERS | {"passed": 3}, "b": NUMBERS}
    with (
        binfleet.local(1, "cpu", data_dir=tmp_path / "data") as fleet,
        grpc.insecure_channel(fleet.address) as channel,
    ):
        for name, numbers in expected.items():
            plain = Book(FleetStub(channel), name, template(), "PLACEMENT_AUTO")
            send(plain, name, NUMBERS)
            send(plain, name, numbers)
    with binfleet.local(1, "cpu", data_dir=tmp_path / "data") as fleet:
        fleet["a"].snapshot(tmp_path / "a.h5")
        fleet["b"].snapshot(tmp_path / "b.json")
        binfleet.merge(tmp_path / "sum.h5", [tmp_path / "a.h5", tmp_path / "b.json"])
        np.testing.assert_equal(kept(fleet.restore("sum", tmp_path / "sum.h5")), expected)
