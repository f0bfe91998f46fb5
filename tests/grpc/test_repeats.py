"""The ledger compares the contents of a plain client's tasks too."""

import boost_histogram as bh
import grpc
import numpy as np
import pytest
from binfleet_v1 import fleet_pb2 as api
from binfleet_v1.batch_pb2 import Batch, Dense, Sparse
from wire import array, column, events

RANDOM = np.random.default_rng(2)
X, W = RANDOM.random(5000), RANDOM.integers(-2, 9, 5000) / 4
KEY = api.TaskKey(name="a.root")


@pytest.fixture
def expected():
    return bh.Histogram(bh.axis.Regular(40, 0, 1, metadata="x"))


def test_events_indices_and_cells_are_the_same_contents(make_book, expected):
    book = make_book(h=expected)
    assert not book.fill(events(x=X, weight=W), key=KEY).duplicate
    expected.fill(X, weight=W)
    rows = Sparse(indices=array(expected.axes[0].index(X) + 1), weight=column(W))
    cells = Dense(cells=expected.view(flow=True).tobytes())
    for batch in (
        Batch(histogram="h", sparse=rows),
        Batch(histogram="h", dense=cells, weighted=True),
    ):
        assert book.fill(batch, key=KEY).duplicate
    book.assert_equals(expected)


def test_other_contents_are_refused_whatever_the_nonce(make_book, expected):
    book = make_book(h=expected)

    def send(x, **options):
        task = api.Task(book=book.ref, key=KEY, nonce=b"seeded generator", options=options)
        return book.send(api.FillRequest(task=task, batches=[events(x=x)], commit=True))

    assert not send(X).duplicate
    assert not send(X).duplicate  # The first answer, again.
    with pytest.raises(grpc.RpcError) as raised:
        send(1 - X)
    assert raised.value.code() == grpc.StatusCode.ALREADY_EXISTS
    assert "'a.root' has already counted with other contents" in raised.value.details()
    send(1 - X, allow_changes=True)
    book.assert_equals(expected.fill(X))


def test_a_fingerprint_permits_a_skip_and_follows_equal_contents(make_book, fleet, expected):
    book = make_book(h=expected)

    def counted(**options):
        return fleet.FindTask(api.FindTaskRequest(book=book.ref, key=KEY, options=options)).counted

    for fingerprint in 1, 2:
        assert not counted(fingerprint=fingerprint)
        task = api.Task(book=book.ref, key=KEY, options={"fingerprint": fingerprint})
        book.send(api.FillRequest(task=task, batches=[events(x=X)], commit=True))
        assert counted(fingerprint=fingerprint)
    assert not counted(fingerprint=1)
    assert counted(fingerprint=1, allow_changes=True)
    assert counted()
