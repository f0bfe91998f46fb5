"""A client in any language gets reproducible sums, and can read them by the .proto files."""

import uuid
from fractions import Fraction

import boost_histogram as bh
import grpc
import numpy as np
import pytest
import wire
from binfleet_v1 import histogram_pb2 as specs
from binfleet_v1.batch_pb2 import Batch, Dense, Sparse


@pytest.fixture(params=["PLACEMENT_SHARDED", "PLACEMENT_REPLICATED"])
def book(request, fleet):
    """Two cells of Weight."""
    axis = bh.axis.Integer(0, 2, underflow=False, overflow=False, metadata="x")
    template = bh.Histogram(axis, storage=bh.storage.Weight())
    made = wire.Book(fleet, uuid.uuid4().hex, {"h": template}, request.param, reproducible=True)
    yield made
    made.delete()


def pack(value, variance):
    w = int(value * 2**72).to_bytes(16, "little", signed=True)
    s = int(variance * 2**116).to_bytes(24, "little", signed=True)
    return w[:8] + s[:8] + w[8:] + s[8:]


def cell_of(weights):
    return pack(sum(map(Fraction, weights)), sum(map(Fraction, weights * weights)))


def read_cells(book):
    first, *rest = book.read()
    assert first.header.spec.storage == specs.STORAGE_FIXED_WEIGHT
    assert first.header.spec.max_weight == 1e6
    return b"".join(response.batch.dense.cells + response.batch.sparse.cells for response in rest)


def rows(x, weight):
    return Batch(histogram="h", sparse=Sparse(indices=wire.array(x), weight=wire.column(weight)))


def cells(data):
    return Batch(histogram="h", dense=Dense(cells=data))


def test_every_encoding_gives_the_same_bits(book):
    rng = np.random.default_rng(0)
    x, w = np.arange(900) % 2, rng.choice([-1, 1], 900) * 10 ** rng.uniform(-6, 6, 900)
    for first in range(0, 300, 50):
        book.fill(wire.events(x=x[first : first + 50], weight=w[first : first + 50]))
    book.fill(rows(x[300:600], w[300:600]), cells(cell_of(w[600::2]) + cell_of(w[601::2])))
    assert read_cells(book) == cell_of(w[::2]) + cell_of(w[1::2])


@pytest.mark.parametrize("weight", [2e6, np.nan, -np.inf])
def test_a_bad_weight_refuses_the_whole_task(book, weight):
    for bad in (wire.events(x=[0], weight=[weight]), rows([0], [weight]), rows([0], weight)):
        with pytest.raises(grpc.RpcError) as error:
            book.fill(wire.events(x=[1]), bad, key={"name": "a"})
        assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert (read_cells(book), book.keys()) == (b"", [])


def test_tiny_weights_refuse_the_task_unless_ordinary_ones_are_among_them(book):
    for tiny in (
        wire.events(x=[0], weight=[1e-18]),
        rows([0], [1e-18]),
        rows([0], 1e-18),
        cells(cell_of(np.full(1000, 1e-18))),
    ):
        with pytest.raises(grpc.RpcError, match=r"too small.*max_weight") as error:
            book.fill(tiny, key={"name": "a"})
        assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert (read_cells(book), book.keys()) == (b"", [])
    book.fill(rows([0], [1e-40]), cells(pack(1, 1)))
    assert read_cells(book)[:40] == pack(1, 1)


@pytest.mark.parametrize(
    "full", [pack(1000 - 2**55, 0), pack(0, 2**75 - 1000 * 2**20)], ids=["w", "w2"]
)
def test_a_task_that_could_wrap_a_cell_is_refused(book, full):
    book.fill(cells(full))
    with pytest.raises(grpc.RpcError, match=r"2\^35 times max_weight"):
        book.fill(wire.events(x=[0], weight=[-1e6]))
    assert read_cells(book)[:40] == full
