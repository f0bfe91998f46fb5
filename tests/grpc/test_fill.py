"""Every form of batch, against boost-histogram.

Weights are multiples of 1/8, so sums are exact in any order and cells must be equal to the bit.
"""

import boost_histogram as bh
import grpc
import numpy as np
import pytest
from binfleet_v1.batch_pb2 import Batch, Column, Dense, Events, Sparse
from binfleet_v1.fleet_pb2 import TaskKey
from wire import array, block, column, events

ROWS = 5000
INTEGER_TYPES = ["int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8"]
NUMBER_TYPES = ["float64", "float32", *INTEGER_TYPES]

every_storage = pytest.mark.parametrize(
    "storage",
    [bh.storage.Double(), bh.storage.Int64(), bh.storage.Weight()],
    ids=["double", "int64", "weight"],
)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def regular(name="x", bins=20):
    return bh.axis.Regular(bins, -4, 4, metadata=name)


def process():
    return bh.axis.StrCategory([], growth=True, metadata="process")


def weighted(*axes):
    return bh.Histogram(*axes, storage=bh.storage.Weight())


def weights(rng, shape=ROWS, storage=None):
    whole = rng.integers(-8, 32, shape)
    return whole if isinstance(storage, bh.storage.Int64) else whole / 8


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_arrays_of_every_type_as_values_and_weights(make_book, rng, dtype):
    expected = weighted(bh.axis.Regular(32, -64, 192, metadata="x"))
    book = make_book(h=expected)
    x = rng.integers(-128, 256, ROWS).astype(dtype)
    w = rng.integers(0, 100, ROWS).astype(dtype)
    book.fill(events(x=x, weight=w))
    book.assert_equals(expected.fill(x.astype(float), weight=w.astype(float)))


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integer_arrays_on_discrete_axes(make_book, rng, dtype):
    expected = bh.Histogram(
        bh.axis.Integer(2, 6, metadata="n"),
        bh.axis.IntCategory([5, 1], metadata="listed"),
        bh.axis.IntCategory([], growth=True, metadata="run"),
        bh.axis.Boolean(metadata="passed"),
    )
    book = make_book(h=expected)
    values = rng.integers(0, 8, (4, ROWS))
    n, listed, run, passed = values.astype(dtype)
    book.fill(events(n=n, listed=listed, run=run, passed=passed))
    book.assert_equals(expected.fill(*values))


@every_storage
def test_continuous_axes_with_edges_and_values_that_are_not_finite(make_book, rng, storage):
    expected = bh.Histogram(
        regular(),
        bh.axis.Variable([-1, 0, 0.5, 2], underflow=False, overflow=False, metadata="y"),
        bh.axis.Regular(4, 0, 1, circular=True, metadata="phi"),
        storage=storage,
    )
    book = make_book(h=expected)
    special = [np.nan, np.inf, -np.inf, *expected.axes[0].edges, *expected.axes[1].edges]
    x, y, phi = rng.choice([*special, *rng.normal(0, 2, 100)], (3, ROWS))
    w = weights(rng, storage=storage)
    book.fill(events(phi=phi, x=x, y=y, weight=w))
    book.assert_equals(expected.fill(x, y, phi, weight=w))


def test_lists_matched_by_position(make_book):
    expected = weighted(regular(), bh.axis.Integer(-2, 2), bh.axis.StrCategory(["e", "μ"]))
    book = make_book(h=expected)
    x, n, flavour, w = [0.5, -9, 1.5], [-2, 1, 7], ["μ", "τ", "e"], [2, 0.5, -1]
    columns = [
        Column(numbers={"values": x}),
        Column(integers={"values": n}),
        Column(strings={"values": flavour}),
    ]
    rows = Events(columns=columns, weight=Column(numbers={"values": w}))
    book.fill(Batch(histogram="h", events=rows))
    book.assert_equals(expected.fill(x, n, flavour, weight=w))


def test_scalars_count_for_every_row_and_alone_are_one_row(make_book, rng):
    expected = weighted(regular(), regular("y"), bh.axis.Integer(0, 3, metadata="n"), process())
    book = make_book(h=expected)
    x = rng.normal(size=ROWS)
    book.fill(
        events(x=x, y=1.5, n=2, process="tt", weight=0.5),
        events(x=0.1, y=-1, n=0, process="w"),
    )
    expected.fill(x, 1.5, 2, "tt", weight=0.5)
    book.assert_equals(expected.fill(0.1, -1, 0, "w"))


def test_only_the_used_labels_of_a_dictionary_get_bins(make_book, rng):
    expected = weighted(process(), regular())
    book = make_book(h=expected)
    names, x = np.array(["tt", "w", "z", "unused"]), rng.normal(size=ROWS)
    codes = rng.integers(0, 3, ROWS, dtype="uint8")
    book.fill(events(process=Column(strings={"values": names, "codes": array(codes)}), x=x))
    book.assert_equals(expected.fill(names[codes], x))


@every_storage
def test_axes_grow_over_tasks_and_project(make_book, rng, storage):
    runs = bh.axis.IntCategory([100], growth=True, metadata="run")
    expected = bh.Histogram(process(), regular(), runs, storage=storage)
    book = make_book(h=expected)
    for task in range(6):
        names = rng.choice([f"p{task}", f"p{task + 1}", "data"], ROWS)
        x, run = rng.normal(size=ROWS), rng.integers(-task, 2, ROWS)
        w = weights(rng, storage=storage)
        book.fill(events(process=names, x=x, run=run, weight=w))
        expected.fill(names, x, run, weight=w)
    book.assert_equals(expected)
    for axes in [0], [1], [1, 2]:
        book.assert_equals(expected.project(*axes), project={"axes": axes})


def test_the_bins_of_a_growing_range_are_labels(make_book):
    book = make_book(h=bh.Histogram(bh.axis.Regular(2, 0, 1, growth=True, metadata="x")))
    book.fill(events(x=np.array([-0.75, np.nan])))
    book.fill(Batch(histogram="h", new_blocks=[block(5)]))
    for far in 2 + 2**20, 2**63 - 1:
        with pytest.raises(grpc.RpcError, match="cannot grow"):
            book.fill(Batch(histogram="h", new_blocks=[block(7), block(far)]))
    first, *rest = book.read()
    (axis,) = first.header.spec.axes
    assert (axis.regular.bins, axis.regular.start, axis.regular.stop) == (8, -1, 3)
    assert (axis.grown.below, axis.grown.above) == (2, 4)
    blocks = [one for response in rest for one in response.batch.new_blocks]
    assert blocks == [block(-2), block(2**63 - 2), block(5)]


def test_labels_are_listed_in_the_order_of_commit(make_book):
    book = make_book(h=weighted(process()))
    for name in "z", "a", "z", "m":
        book.fill(events(process=name))
    assert book.read()[0].header.spec.axes[0].str_category.labels == ["z", "a", "m"]


@pytest.mark.parametrize(
    ("axis", "sent", "labels"),
    [
        (process(), column(["up", "down", "nominal"]), ["up", "down", "nominal"]),
        (bh.axis.StrCategory(["a", "b"], metadata="syst"), column(["b", "c"]), ["b", "c"]),
        (bh.axis.Integer(3, 7, metadata="pdf"), Column(), [3, 4, 5, 6]),
    ],
    ids=["growing", "fixed", "all bins"],
)
def test_each_spreads_a_weight_matrix(make_book, rng, axis, sent, labels):
    expected = weighted(regular(), axis)
    book = make_book(h=expected)
    x, w = rng.normal(size=ROWS), weights(rng, (ROWS, len(labels)))
    spread = {axis.metadata: column(sent, each=True)}
    book.fill(events(x=x, **spread, weight=w.astype("float32")))
    for k, label in enumerate(labels):
        expected.fill(x, label, weight=w[:, k])
    book.assert_equals(expected)


def test_several_each_spread_a_weight_tensor(make_book, rng):
    expected = weighted(process(), regular(), bh.axis.Integer(3, 5, metadata="pdf"))
    book = make_book(h=expected)
    x, w = rng.normal(size=ROWS), weights(rng, (ROWS, 2, 3))
    labels = ["c", "a", "b"]
    book.fill(events(pdf=Column(each=True), x=x, process=column(labels, each=True), weight=w))
    for i, k in np.ndindex(2, 3):
        expected.fill(labels[k], x, 3 + i, weight=w[:, i, k])
    book.assert_equals(expected)


@every_storage
def test_sparse_rows_in_declared_blocks(make_book, rng, storage):
    expected = bh.Histogram(bh.axis.Integer(0, 8), process(), storage=storage)
    book = make_book(h=expected)
    book.fill(Batch(histogram="h", new_blocks=[block("w")]))  # Each call numbers its own blocks.
    names = np.array(["tt", "w", "empty"])
    n, blocks = rng.integers(-1, 9, ROWS), rng.integers(0, 2, ROWS)
    w = weights(rng, storage=storage)
    rows = Sparse(indices=array((blocks * 10 + n + 1).astype("uint16")), weight=column(w))
    book.fill(
        Batch(histogram="h", new_blocks=[block("tt")]),
        Batch(histogram="h", new_blocks=[block("w"), block("empty")], sparse=rows),
    )
    expected.fill(n, names[blocks], weight=w)
    book.assert_equals(expected.fill(0, "empty", weight=0))


def test_sparse_rows_with_a_spread(make_book, rng):
    expected = weighted(bh.axis.Integer(0, 3), bh.axis.Integer(0, 8))
    book = make_book(h=expected)
    n, w = rng.integers(-1, 9, ROWS), weights(rng, (ROWS, 3))
    rows = Sparse(indices=array(20 + n + 1), weight=column(w), spread=[-10, 0, 10])
    book.fill(Batch(histogram="h", sparse=rows))
    for k in range(3):
        expected.fill(k, n, weight=w[:, k])
    book.assert_equals(expected)


@every_storage
def test_sparse_and_dense_cells_add_up(make_book, rng, storage):
    summed = bh.Histogram(process(), regular(), storage=storage)
    book = make_book(h=summed)
    names = rng.choice(["tt", "w"], ROWS)
    summed.fill(names, rng.normal(0, 3, ROWS), weight=weights(rng, storage=storage))
    cells = np.asarray(summed.view(flow=True)).ravel()
    order = rng.permutation(len(cells))
    book.fill(
        Batch(histogram="h", new_blocks=[block(name) for name in summed.axes[0]]),
        Batch(histogram="h", dense=Dense(first=5, cells=cells[5:].tobytes())),  # Into block 1.
        Batch(histogram="h", dense=Dense(cells=cells[:5].tobytes())),
        Batch(histogram="h", sparse=Sparse(indices=array(order), cells=cells[order].tobytes())),
    )
    book.assert_equals(summed + summed)


def test_a_fill_and_a_read_larger_than_a_message(make_book, rng):
    expected = weighted(regular("x", 1000), regular("y", 1000))
    book = make_book(h=expected)
    parts = rng.uniform(-4.1, 4.1, (16, 2, 65536))
    book.fill(*(events(x=x, y=y) for x, y in parts))
    book.assert_equals(expected.fill(*np.hstack(parts)))


def test_batches_of_one_task_change_in_size_and_form(make_book, rng):
    """The coordinator joins the rows of batches, as long as their weights have one form."""
    expected = weighted(regular("x", 1000), regular("y", 1000))
    book = make_book(h=expected)
    forms = [None, 2.0, 2.0, 0.5, 3, "float32", "float32", "int32", "float64", "float64", None]
    sizes = [1, 30, 300, 5, 9000, 200_000, 100_000, 7, 1, 20_000, 2]
    batches = []
    for form, rows in zip(forms, sizes, strict=True):
        x, y = rng.uniform(-4.1, 4.1, (2, rows))
        w = rng.integers(1, 32, rows).astype(form) if isinstance(form, str) else form
        batches.append(events(x=x, y=y, weight=w))
        expected.fill(x, y, weight=w)
    book.fill(*batches)
    book.assert_equals(expected)


def test_a_task_counts_once_in_all_its_histograms(make_book, rng):
    first, second = weighted(regular()), bh.Histogram(regular())
    book = make_book(first=first, second=second)
    x = rng.normal(size=ROWS)
    batches = events("first", x=x), events("second", x=-x)
    answers = [book.fill(*batches, key=TaskKey(name="a.root")).duplicate for _ in range(3)]
    assert answers == [False, True, True]
    assert book.keys() == ["a.root"]
    book.assert_equals(first.fill(x), "first")
    book.assert_equals(second.fill(-x), "second")
