"""Post-processing, as a stock client asks for it."""

import boost_histogram as bh
import grpc
import numpy as np
import pytest
from binfleet_v1 import fleet_pb2 as api
from wire import assemble, events, labels_of

X = bh.axis.Regular(2, 0, 2, metadata="x")


def histogram(*labels):
    return bh.Histogram(X, bh.axis.StrCategory(labels, growth=True, metadata="process"))


def one(**selection):
    return {"terms": [{"selection": selection}]}


@pytest.fixture
def book(make_book):
    book = make_book(h=histogram())
    rows = events(x=[0, 1, 1, 1], process=["tt", "tW", "tt", "w"], weight=[1.0, 2.0, 4.0, 8.0])
    book.send(api.FillRequest(task={"book": book.ref}, batches=[rows], commit=True))
    return book


def read(book, expected, terms, **fields):
    first, *rest = book.read(sums=[terms], **fields)
    return assemble(first.header.spec, [response.batch for response in rest], expected).tolist()


def test_groups_are_scaled_and_enveloped(book):
    groups = [
        {"label": {"text": "top"}, "members": [{"text": "t*"}]},
        {"label": {"text": "ewk"}, "members": [{"text": "w"}]},
    ]
    steps = [{"axis": 1, "group": {"groups": groups}}, {"axis": 1, "scale": {"factors": [2, 3]}}]
    scaled = one(histogram="h", indices=steps)
    assert read(book, histogram("top", "ewk"), scaled) == [[0, 0], [2, 0], [12, 24], [0, 0]]
    greatest = one(operation={"kind": "KIND_MAX", "operands": [scaled], "axis": 1})
    assert read(book, bh.Histogram(X), greatest) == [0, 2, 24, 0]


def test_an_operand_comes_from_another_book(book, make_book):
    other = make_book(norm=bh.Histogram(X))
    rows = events("norm", x=[0, 1, 1])
    other.send(api.FillRequest(task={"book": other.ref}, batches=[rows], commit=True))
    operands = [one(histogram="h"), one(histogram="norm", book=1)]
    quotient = one(operation={"kind": "KIND_QUOTIENT", "operands": operands})
    cells = read(book, histogram("tt", "tW", "w"), quotient, other_books=[other.ref])
    np.testing.assert_equal(cells, [[np.nan] * 3, [1, 0, 0], [2, 1, 4], [np.nan] * 3])
    with pytest.raises(grpc.RpcError, match="names book 1, but the request has 0 other"):
        book.read(sums=[quotient])


def test_axes_come_without_cells(book):
    (response,) = book.read(axes_only=True)
    assert list(labels_of(response.header.spec.axes[1])) == ["tt", "tW", "w"]


def nested(depth):
    terms = one(histogram="h")
    for _ in range(depth):
        terms = one(operation={"kind": "KIND_RECIPROCAL", "operands": [terms]})
    return terms


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        (one(operation={"operands": [nested(0)]}), "kind"),
        (one(operation={"kind": "KIND_PRODUCT", "operands": [nested(0)]}), "2 operands, not 1"),
        (one(operation={"kind": "KIND_MAX", "operands": [{}]}), "term"),
        (one(operation={"kind": "KIND_MAX", "operands": [nested(0)], "axis": 2}), "no axis 2"),
        (nested(11), "10"),
    ],
)
def test_a_bad_operation_is_refused(book, terms, cause):
    with pytest.raises(grpc.RpcError) as error:
        book.read(sums=[terms])
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in error.value.details()
