"""A stock gRPC client, which takes 4 MiB in one answer, can read everything that can be split."""

import daemons
import grpc
import hist
import numpy as np
import pytest
from daemons import SPEC, call, outcome
from grid import assemble
from loaded_fleet import MIB

HEADER = "binfleet-max-answer-bytes"
RAISED = {"metadata": [(HEADER, str(64 * MIB))]}
BOOK = {"book": {"name": "book"}}


@pytest.fixture
def cluster(start):
    return start(workers=2)


@pytest.fixture
def stock(cluster):
    return cluster.channel()


@pytest.fixture
def roomy(cluster):
    """A channel that takes answers of any size."""
    options = [("grpc.max_receive_message_length", -1)]
    with grpc.insecure_channel(cluster.address, options) as channel:
        yield channel


def assert_refused_with_the_way_out(*arguments, **options):
    code, message = outcome(*arguments, **options)
    assert code == "RESOURCE_EXHAUSTED"
    assert HEADER in message


@pytest.mark.parametrize("kind", ["texts", "integers"])
def test_labels_follow_a_header_that_they_would_make_too_large(cluster, stock, roomy, kind):
    if kind == "texts":
        axis, field = hist.axis.StrCategory([], growth=True), "text"
        labels = [f"{number:0500}" for number in range(12_000)]
    else:
        axis, field = hist.axis.IntCategory([], growth=True), "integer"
        labels = [-(2**62) + number for number in range(480_000)]
    weight = np.arange(1.0, len(labels) + 1)
    book = cluster.fleet.book("book", {"h": hist.Hist(axis)})
    book["h"].fill(labels, weight=weight)

    first, *rest = call(stock, "Read", BOOK)
    assert first.header.labels_follow
    listed = [label for answer in rest for label in getattr(answer.labels, kind)]
    assert sorted(listed) == labels
    blocks = [getattr(one.labels[0], field) for answer in rest for one in answer.batch.new_blocks]
    cells = assemble(rest, len(blocks))[:, 0]
    assert dict(zip(blocks, cells, strict=True)) == dict(zip(labels, weight, strict=True))

    first, *rest = call(roomy, "Read", BOOK, **RAISED)
    whole = first.header.spec.axes[0]
    assert list(getattr(whole, whole.WhichOneof("kind")).labels) == listed
    assert not first.header.labels_follow
    assert not any(answer.HasField("labels") for answer in rest)


def test_a_book_of_many_histograms_is_described_by_a_read(cluster, stock, roomy):
    names = [f"h{number}" for number in range(1500)]
    spec = {"axes": [SPEC["axes"][0] | {"label": "l" * 3000}]}
    booking = {"name": "book", "histograms": [{"name": name, "spec": spec} for name in names]}
    for method, request in ("CreateBook", booking), ("GetBook", BOOK), ("ResetBook", BOOK):
        (answer,) = call(stock, method, request)
        assert answer.ref.name == "book"
        assert answer.histograms_omitted
        assert not answer.histograms
    (answer,) = call(roomy, "GetBook", BOOK, **RAISED)
    assert [one.name for one in answer.histograms] == names
    assert not answer.histograms_omitted
    (summary,) = call(stock, "ListBooks")
    assert [one.name for one in summary.histograms] == names

    cluster.fleet["book"][names[-1]].fill([0.25, 0.75, 0.75])
    answers = call(stock, "Read", BOOK)
    headers = [answer.header for answer in answers if answer.HasField("header")]
    assert [header.histogram for header in headers] == names
    assert all(header.spec.axes[0].label == "l" * 3000 for header in headers)
    assert assemble(answers, 4)[:, 0].tolist() == [0, 1, 2, 0]


def test_a_long_ledger_comes_in_parts(stock):
    call(stock, "CreateBook", daemons.booking("book"))
    names = [f"{number:02000}" for number in range(5000)]
    call(stock, "Fill", {"task": BOOK, "keys": [{"name": name} for name in names], "commit": True})
    for entries in False, True:
        listed = call(stock, "ListTasks", BOOK | {"entries": entries})
        read = call(stock, "Read", BOOK | {"with_tasks": True, "entries": entries})
        for parts in listed, [answer.tasks for answer in read]:
            keys = [key for part in parts for key in part.keys]
            keys += [entry.key for part in parts for entry in part.ledger.entries]
            assert [key.name for key in keys] == names


def test_a_ledger_entry_whose_task_filled_many_labels_can_be_listed(cluster, stock):
    names = [f"h{number}" for number in range(6)]
    template = hist.Hist(hist.axis.StrCategory([], growth=True))
    book = cluster.fleet.book("book", dict.fromkeys(names, template))
    labels = [f"{number:01000}" for number in range(1000)]
    with book.task("task") as task:
        for name in names:
            task[name].fill(labels)
    parts = [part.ledger for part in call(stock, "ListTasks", BOOK | {"entries": True})]
    assert [entry.key.name for part in parts for entry in part.entries] == ["task"]
    declared = [one for part in parts for one in part.new_histograms]
    assert [one.name for one in declared] == names
    assert all(one.axes[0].texts == labels for one in declared)

    path = cluster.programs.folder / "book.h5"
    book.snapshot(path)
    restored = cluster.fleet.restore("restored", path)
    with restored.task("task") as task:
        for name in names:
            task[name].fill(labels)
    assert task.duplicate


@pytest.mark.parametrize("step", [1, 3], ids=["dense", "sparse"])
@pytest.mark.parametrize("placement", ["sharded", "replicated"])
def test_wide_cells_come_in_parts(cluster, stock, placement, step):
    cells = 1 << 19
    axis = hist.axis.Integer(0, cells, underflow=False, overflow=False)
    expected = hist.Hist(axis, storage=hist.storage.WeightedMean())
    book = cluster.fleet.book("book", {"h": expected}, placement=placement)
    x = np.arange(0, cells, step)
    for histogram in book["h"], expected:
        histogram.fill(x, weight=2.0, sample=x + 1.0)
    answers = call(stock, "Read", BOOK)
    assert sum(answer.ByteSize() for answer in answers) > 4 * MIB
    weights, shifts, deviations, _, squares = assemble(answers, cells, words=5).T
    np.testing.assert_array_equal(weights, expected.view().sum_of_weights)
    np.testing.assert_array_equal(squares, expected.view().sum_of_weights_squared)
    np.testing.assert_array_equal(shifts[x] + deviations[x] / weights[x], expected.values()[x])


@pytest.fixture
def edges(cluster):
    """Those of a booked axis, whose spec cannot be split and takes 4.8 MB."""
    edges = np.arange(600_000.0)
    cluster.fleet.book("book", {"h": hist.Hist(hist.axis.Variable(edges))})["h"].fill(0.5)
    return edges


def test_an_answer_that_cannot_be_split_needs_the_header(edges, stock, roomy):
    assert_refused_with_the_way_out(stock, "Read", BOOK)
    first, *rest = call(roomy, "Read", BOOK, **RAISED)
    np.testing.assert_array_equal(first.header.spec.axes[0].variable.edges, edges)
    assert np.flatnonzero(assemble(rest, len(edges) + 1)).tolist() == [1]


def test_a_header_that_is_too_small_or_no_number_means_the_stock_limit(edges, roomy):
    for value in "1", "-1", "", "many", "9" * 30, str(4 * MIB + 1):
        assert_refused_with_the_way_out(roomy, "Read", BOOK, metadata=[(HEADER, value)])
        assert outcome(roomy, "GetStatus", metadata=[(HEADER, value)]) == ("OK", "")
