"""The numbers that the page plots, against boost-histogram's."""

import itertools

import hist
import numpy as np
import pytest
from hist import axis, storage

import binfleet

ROWS = 3000
NAMES = (f"book {number} & more?" for number in itertools.count())


def plot_of(monitored, book, **query):
    return monitored.json("/data/plot", {"book": book.name, "histogram": "h", **query})


def points(plot):
    """Values and errors, flow bins included."""
    flow = plot["flow"]
    below, above = (
        [flow[n] for n in ns if n in flow] for ns in (["underflow"], ["overflow", "NaN"])
    )
    return np.array(below + plot["points"] + above, dtype=float).T


@pytest.fixture
def new_book(open_fleet):
    def make(template, **options):
        return open_fleet.fleet.book(next(NAMES), {"h": template}, **options)

    return make


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (storage.Double, {"placement": "replicated"}),
        (storage.Int64, {}),
        (storage.Weight, {}),
        (storage.Weight, {"reproducible": True}),
        (storage.Mean, {}),
        (storage.WeightedMean, {}),
    ],
)
@pytest.mark.filterwarnings("ignore:List indexing")
def test_every_kind_of_axis_and_storage(open_fleet, new_book, kind, options):
    rng = np.random.default_rng(2)
    real, whole = (lambda: rng.normal(2, 2, ROWS)), (lambda: rng.integers(-2, 6, ROWS))
    columns = [
        (axis.StrCategory([], growth=True), rng.choice(["a", "b", "c"], ROWS)),
        (axis.Regular(5, 4, 0), real()),
        (axis.Regular(3, 0.1, 10, transform=axis.transform.log), abs(real())),
        (axis.Regular(2, 0, 3, circular=True), real()),
        (axis.Variable([-np.inf, 0, 1, 5], underflow=False), real()),
        (axis.Integer(0, 3, flow=False), whole()),
        (axis.Boolean(), whole() > 3),
        (axis.IntCategory([4, -1]), whole()),
    ]
    expected = hist.Hist(*(one for one, _ in columns), storage=kind())
    book = new_book(expected, **options)
    extras = {}
    if kind in (storage.Weight, storage.WeightedMean):
        extras["weight"] = rng.uniform(0.5, 2, ROWS)
    if kind in (storage.Mean, storage.WeightedMean):
        extras["sample"] = rng.normal(100, 3, ROWS)
    for target in expected, book["h"]:
        target.fill(*(values for _, values in columns), **extras)

    def check(plot, wanted):
        (along,) = wanted.axes
        if along.traits.growth:
            wanted = wanted[plot["axes"][0]["labels"]]
        values, errors = points(plot)
        filled = wanted.counts(flow=True) > 0
        np.testing.assert_allclose(values[filled], wanted.values(flow=True)[filled], 1e-12)
        assert not np.nan_to_num(values[~filled]).any()
        variances = wanted.variances(flow=True)
        if kind is storage.WeightedMean:
            # boost-histogram divides by the sum of weights, so its errors follow their scale.
            variances[filled] *= (
                wanted.view(flow=True).sum_of_weights[filled] / wanted.counts(flow=True)[filled]
            )
        np.testing.assert_allclose(errors**2, variances, 1e-9)
        if "edges" in plot:
            np.testing.assert_allclose(np.array(plot["edges"], dtype=float), along.edges, 1e-14)

    for position in range(len(columns)):
        check(plot_of(open_fleet, book, axis=position), expected.project(position))
    picked = plot_of(open_fleet, book, **{"0": "b", "6": "false", "7": "-1"})
    assert picked["axis"] == 1
    assert [one["labels"] for one in picked["axes"][6:]] == [["false", "true"], ["4", "-1"]]
    check(picked, expected[{0: "b", 6: 0, 7: hist.loc(-1)}].project(0))


@pytest.mark.parametrize(
    "long",
    [
        axis.Regular(2_000_000, 0, 2e6),
        axis.Regular(1_000_003, 0, 1_000_003, underflow=False),
        axis.Regular(100_003, 0, 100_003, circular=True),
        axis.Integer(0, 2_000_003),
    ],
)
def test_a_long_axis_is_merged_and_loses_nothing(open_fleet, new_book, long):
    expected = hist.Hist(axis.Boolean(), long)
    book = new_book(expected)
    x = np.append(np.random.default_rng(3).integers(-9000, 1.1 * len(long), ROWS), len(long) - 1)
    for target in expected, book["h"]:
        target.fill(x % 2 == 0, x if isinstance(long, axis.Integer) else x + 0.5)
    plot = plot_of(open_fleet, book)
    expected = expected.project(1)
    starts = np.arange(0, len(long), plot["merge"])
    assert 250 <= len(plot["points"]) <= 1000
    assert [value for value, _ in plot["points"]] == list(
        np.add.reduceat(expected.values(), starts)
    )
    assert plot["flow"]["overflow"][0] == expected[hist.overflow]
    assert points(plot)[0].sum() == expected.sum(flow=True)
    np.testing.assert_allclose(plot["edges"], [*starts, len(long)], 1e-12)


def test_a_range_is_plotted_as_it_has_grown(open_fleet, new_book):
    book = new_book(hist.Hist(axis.Regular(2, 0, 1, growth=True), axis.Integer(0, 1, growth=True)))
    book["h"].fill([-0.25, 1.25, np.nan, -np.inf], [0, 0, 0, 1999], weight=[1, 2, 3, 4])
    plot = plot_of(open_fleet, book)
    assert plot["edges"] == [-0.5, 0, 0.5, 1, 1.5]
    assert points(plot)[0].tolist() == [4, 1, 0, 0, 2, 3]
    assert points(plot_of(open_fleet, book, axis=1))[0].tolist() == [6] + [0] * 998 + [4]


@pytest.mark.parametrize("growth", [False, True])
def test_labels_past_the_limit_share_the_last_bin(open_fleet, new_book, growth):
    book = new_book(binfleet.Spec(axis.IntCategory(range(500), growth=growth), axis.Boolean()))
    book["h"].fill(np.arange(500)[::-1], True, weight=np.arange(500)[::-1])
    plot = plot_of(open_fleet, book)
    assert plot["axes"][0]["labels"] == [str(label) for label in range(200)]
    # The variance of weighted counts is not known.
    assert plot["points"] == [[value, None] for value in [*range(199), sum(range(199, 500))]]


def test_what_is_not_finite_and_what_is_empty(open_fleet, new_book):
    book = new_book(binfleet.Spec(axis.Regular(3, 0, 3, name="x")), nanflow=["x"])
    book["h"].fill(x=[0, 1, 2, np.nan, np.inf], weight=[np.nan, np.inf, -np.inf, 5, 7])
    np.testing.assert_equal(
        points(plot_of(open_fleet, book))[0], [0, np.nan, np.inf, -np.inf, 7, 5]
    )
    assert (
        plot_of(open_fleet, new_book(hist.Hist(axis.StrCategory([], growth=True))))["points"] == []
    )
    assert plot_of(open_fleet, new_book(binfleet.Spec()))["points"] == [[0, 0]]


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ({"histogram": "h\0"}, 404, "histogram"),
        ({"axis": 2}, 400, "axis 2"),
        ({"axis": "x"}, 400, "by its position"),
        ({"1": "b"}, 404, "no label 'b'"),
        ({"0": "b"}, 400, "no label 'b'"),
        ({"9": "a"}, 400, "axis 9"),
        ({"axis": 1, "1": "a"}, 400, "removed"),
    ],
)
def test_a_wrong_query_names_its_fault(open_fleet, new_book, query, status, cause):
    book = new_book(hist.Hist(axis.Regular(2, 0, 1), axis.StrCategory(["a"])))
    answer = open_fleet.get("/data/plot", {"book": book.name, "histogram": "h"} | query)
    assert answer.status == status
    assert cause in answer.text
