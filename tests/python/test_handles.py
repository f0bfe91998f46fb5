"""Comparing, showing and copying histograms, as with hist's."""

import hist
import numpy as np
import pytest
from hist import axis
from same_hist import assert_same

import binfleet


def template(storage="Weight"):
    labels = axis.StrCategory([], growth=True, name="s")
    return hist.Hist(axis.Regular(4, 0, 4, name="x"), labels, storage=storage)


ROWS = {"x": [-1, 0, 1, 1, 3, 9], "s": ["a", "a", "b", "b", "c", "c"], "weight": [1, 2, 3, 4, 5, 6]}


@pytest.mark.parametrize(
    ("change", "close"),
    [
        ({}, True),
        ({name: column[::-1] for name, column in ROWS.items()}, True),
        ({"weight": np.multiply(ROWS["weight"], 1 + 1e-7)}, True),
        ({"weight": np.multiply(ROWS["weight"], 1.001)}, False),
        ({"weight": [1, 2, 3.5, 3.5, 5, 6]}, False),  # A variance.
        ({"weight": [1, 2, 3, 4, 5, 7]}, False),  # A flow bin.
        ({"s": ["a", "a", "b", "b", "c", "d"]}, False),
    ],
)
def test_allclose_compares_contents(create, change, close):
    a, b = create(template()).fill(**ROWS), create(template()).fill(**ROWS | change)
    plain = template().fill(**ROWS | change)
    for other in b, plain:
        assert binfleet.allclose(a, other) is binfleet.allclose(other, a) is close


def test_allclose_takes_tolerances_other_axes_and_means(create):
    a = create(template("Double")).fill(**ROWS)
    assert binfleet.allclose(a, a * 1.01, rtol=0.02)
    assert binfleet.allclose(a, a * 1.01, rtol=0, atol=0.071)
    assert not binfleet.allclose(a, a * 1.01, rtol=0, atol=0.069)
    assert binfleet.allclose(a / a, a / a)
    assert not binfleet.allclose(a, a[1:, :])
    assert not binfleet.allclose(a, a.project("x"))
    mean = create(template("WeightedMean")).fill(**ROWS, sample=range(6))
    assert binfleet.allclose(mean, template("WeightedMean").fill(**ROWS, sample=range(6)))
    assert not binfleet.allclose(mean, template("WeightedMean").fill(**ROWS, sample=range(1, 7)))
    assert not binfleet.allclose(mean, a)


@pytest.mark.parametrize("placement", ["sharded", "replicated"])
def test_to_hists_copies_a_whole_book(new_book, placement):
    storages = ["Weight", "Double", "Int64", "WeightedMean"] * 10
    expected = {f"h{40 - i}": template(storage) for i, storage in enumerate(storages)}
    expected["large"] = hist.Hist(axis.Regular(300_000, 0, 4, name="x"), template().axes["s"])
    expected["empty"] = template()
    book = new_book(expected, placement=placement)
    with book.task() as task:
        for i, name in enumerate(list(expected)[:-1]):
            rows = ROWS | {"weight": np.add(ROWS["weight"], i)}
            rows |= {"sample": np.arange(6)} if expected[name].kind == "MEAN" else {}
            task[name].fill(**rows)
            expected[name].fill(**rows)
    copies = book.to_hists()
    assert list(copies) == list(expected)
    for name, copy in copies.items():
        assert_same(copy, expected[name])
    assert binfleet.allclose(book, expected)
    assert not binfleet.allclose(book, expected | {"empty": template().fill(**ROWS)})


def test_projections_without_flow_bins(create):
    expected = hist.Hist(axis.Regular(4, 0, 4, name="x"), axis.Integer(0, 2, name="i"))
    rows = {"x": ROWS["x"], "i": [0, 1, 5, 1, -1, 0]}
    actual = create(expected).fill(**rows)
    expected.fill(**rows)
    for names in ["x"], ["i"], ["i", "x"]:
        for flow in False, True:
            assert_same(
                actual.project(*names, flow=flow).to_hist(), expected.project(*names, flow=flow)
            )


def test_handles_stack_and_plot(create):
    matplotlib = pytest.importorskip("matplotlib.figure")
    pytest.importorskip("mplhep")
    actual, expected = create(template()).fill(**ROWS), template().fill(**ROWS)
    for got, wanted in zip(actual.stack("s"), expected.stack("s"), strict=True):
        assert_same(got, wanted)
    (artists,) = actual[:, "b"].plot(ax=matplotlib.Figure().subplots(), flow="none")
    assert artists.stairs.get_data().values.tolist() == [0, 7, 0, 0]


def test_a_repr_shows_the_axes_with_their_labels(new_book):
    handle = new_book({"h": template()})["h"].fill(**ROWS)
    assert "Regular(4, 0, 4, name='x')" in repr(handle)
    assert "['a', 'b', 'c']" in repr(handle)
    grouped = repr(handle.group("s", {"ab": ["a", "b"]})[sum, :])
    assert "['ab']" in grouped
    assert "Regular" not in grouped
    assert "cannot be read" in repr(handle[:, ["d"]])
