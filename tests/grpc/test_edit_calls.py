"""A plain client edits a book."""

import boost_histogram as bh
import grpc
import pytest
from binfleet_v1 import fleet_pb2 as api
from wire import events, spec_of


def template():
    process = bh.axis.StrCategory([], growth=True, metadata="p")
    return bh.Histogram(process, bh.axis.Regular(4, 0, 1, metadata="x"))


def fill(book, label, histogram="h"):
    return book.fill(events(histogram, p=label, x=[0.5]), key=api.TaskKey(name=label))


def coverage(book):
    summary = book.fleet.GetBookSummary(api.GetBookRequest(book=book.ref))
    return {histogram.name: histogram.tasks for histogram in summary.histograms}


@pytest.mark.parametrize("method", ["ResetHistograms", "DropLabels"])
def test_an_edit_that_is_sent_again_takes_nothing_more(make_book, fleet, method):
    book = make_book(h=template())
    fill(book, "a")
    what = {"histograms": ["h"]}
    if method == "DropLabels":
        what = {"axes": [{"axis": "p", "labels": [{"text": "a"}]}]}
    request = getattr(api, f"{method}Request")(book=book.ref, nonce=7, **what)
    answer = getattr(fleet, method)(request)
    assert (answer.ref.revision, book.keys(), coverage(book)) == (2, [], {"h": 0})
    with pytest.raises(grpc.RpcError, match="was opened before") as raised:
        fill(book, "a")
    assert raised.value.code() == grpc.StatusCode.FAILED_PRECONDITION

    book.ref = api.BookRef(name=book.ref.name)
    assert not fill(book, "a").duplicate
    assert getattr(fleet, method)(request).ref == answer.ref
    book.assert_equals(template().fill("a", [0.5]))


def test_add_and_remove(make_book, fleet):
    book = make_book(h=template())
    fill(book, "a")
    added = api.AddHistogramsRequest(
        book=book.ref, histograms=[api.Booking(name="g", spec=spec_of(template()))]
    )
    assert [fleet.AddHistograms(added).ref.revision for _ in range(2)] == [2, 2]
    find = api.FindTaskRequest(book=book.ref, key={"name": "a"})
    assert not fleet.FindTask(find).counted
    book.fill(*(events(name, p="a", x=[0.5]) for name in "gh"), key=find.key)
    assert fleet.FindTask(find).counted
    for name in "gh":
        book.assert_equals(template().fill("a", [0.5]), name)

    removal = api.RemoveHistogramsRequest(book=book.ref, histograms=["h", "h"], nonce=1)
    for _ in range(2):
        assert [one.name for one in fleet.RemoveHistograms(removal).histograms] == ["g"]
    assert coverage(book) == {"g": 1}


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ([], "names no histogram and no label"),
        ([{"axis": "p"}], "no label is given"),
        ([{"labels": [{"text": "a"}]}], "name is empty"),
        ([{"axis": "p", "labels": [{}]}], "has no value"),
        ([{"axis": "p", "labels": [{"text": "a"}]}] * 2, "given twice"),
    ],
)
def test_a_malformed_drop_changes_nothing(make_book, fleet, axes, message):
    book = make_book(h=template())
    fill(book, "a")
    with pytest.raises(grpc.RpcError, match=message) as raised:
        fleet.DropLabels(api.DropLabelsRequest(book=book.ref, axes=axes))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    book.assert_equals(template().fill("a", [0.5]))
