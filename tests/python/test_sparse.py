"""Histograms that are nearly empty, against NumPy's sums over their rows."""

import math
import sys

import hist
import numpy as np
import pytest
from same_hist import assert_same

import binfleet

NAMES = "abcdefghij"
STORAGES = ["Double", "Int64", "Weight", "Mean", "WeightedMean"]


@pytest.fixture(params=["local", "fleet"])
def create(request, device):
    """No replica could hold these."""
    if request.param == "local":
        return lambda spec: binfleet.Hist(spec, device=device)
    new_book = request.getfixturevalue("new_book")
    return lambda spec: new_book({"h": spec})["h"]


def wide(names=NAMES, bins=30, storage="Weight", **options):
    axes = [hist.axis.Regular(bins, 0, bins, name=name) for name in names]
    return binfleet.Spec(*axes, storage=storage, **options)


def scattered(seed, rows, rank=10, bins=30):
    """Bins for each axis, of which a third repeat, and weights whose sums are exact."""
    rng = np.random.default_rng(seed)
    distinct = rng.integers(0, bins, (rank, rows))
    return distinct[:, rng.integers(0, rows, rows)], rng.integers(1, 9, rows) / 4


def filled(create, spec, bins, weight):
    h = create(spec)
    for part in np.array_split(np.arange(len(weight)), 3):
        h.fill(*(bins[:, part] + 0.5), weight=weight[part])
    return h


def summed(bins, *columns):
    """The distinct bins in C order, and each column's sum for each."""
    order = np.lexsort(bins[::-1])
    starts = np.flatnonzero(np.r_[True, np.diff(bins[:, order]).any(axis=0)])
    return bins[:, order[starts]], *(np.add.reduceat(one[order], starts) for one in columns)


def assert_cells(selection, bins, values, variances=None):
    indices, cells = selection.to_coo()
    np.testing.assert_array_equal(indices, bins)
    np.testing.assert_allclose(cells.value if cells.dtype.names else cells, values, rtol=1e-14)
    if variances is not None:
        np.testing.assert_allclose(cells.variance, variances, rtol=1e-14)


def test_a_scattered_row_costs_a_few_words_once_the_workers_have_reported(fleet, new_book):
    bins, weight = scattered(1, 100_000)
    book = new_book({"h": wide()})
    for _ in range(4):
        book["h"].fill(*(bins + 0.5), weight=weight)
    distinct, values, variances = summed(bins, 4 * weight, 4 * weight**2)
    assert_cells(book["h"], distinct, values, variances)
    (summary,) = (one for one in fleet.books() if one.name == book.name)
    assert 24 <= summary.histograms[0].bytes / len(values) <= 43


@pytest.mark.parametrize("placement", ["sharded", "replicated"])
def test_crowded_lists_turn_dense_and_outlive_a_restart_and_a_snapshot(device, tmp_path, placement):
    """The label's last range has a tile beyond the cells of any label."""
    label = hist.axis.StrCategory([], growth=True, name="label")
    expected = hist.Hist(label, *wide("xy", 1047).axes, storage="Weight")
    options = {"workers": 1, "device": device, "memory": "1GiB", "data_dir": tmp_path / "fleet"}
    with binfleet.local(**options) as own:
        book = own.book("book", {"h": expected}, placement=placement)
        bins, weight = scattered(10, 300_000, rank=2, bins=1047)
        for _ in range(2):
            book["h"].fill("a", *(bins + 0.5), weight=weight)
            expected.fill("a", *(bins + 0.5), weight=weight)
            assert book["h"].sum() == expected.sum()
        assert own.books()[0].histograms[0].bytes >= 1047**2 * 16
    with binfleet.local(**options) as own:
        book = own["book"]
        assert_same(book["h"].to_hist(), expected)
        assert len(book["h"].to_coo().cells) == np.count_nonzero(expected.values())
        book.snapshot(tmp_path / "book.h5")
        assert_same(binfleet.load(tmp_path / "book.h5")["h"], expected)
        np.testing.assert_array_equal(book["h"].max("x").values(), expected.values().max(axis=1))


def test_a_running_sum_of_nearly_empty_histograms_stays_small(device):
    spec = binfleet.Spec(
        hist.axis.IntCategory([], growth=True), *wide("xy", 400).axes, storage="Weight"
    )
    total, rows = binfleet.Hist(spec, device=device), []
    for label in range(20):
        bins, weight = scattered(label, 10, rank=2, bins=400)
        part = binfleet.Hist(spec, device=device)
        part.fill(label, *(bins + 0.5), weight=weight)
        assert sys.getsizeof(part) > 400 * 400 * 16  # It is small enough to be dense.
        total = total + part
        rows.append(np.vstack([np.full(10, label), bins, weight]))
    *bins, weight = np.hstack(rows)
    assert_cells(total, *summed(np.array(bins, int), weight, weight**2))
    assert sys.getsizeof(total) < 400 * 400 * 16


def test_selections_of_ten_axes(create):
    bins, weight = scattered(2, 30_000)
    h = filled(create, wide(), bins, weight)
    assert h.sum().value == weight.sum()
    assert_cells(h, *summed(bins, weight, weight**2))
    for kept in "a", "bj", "abcdef", "cdefghij", "acegi", "jihgfe":
        rows = [NAMES.index(name) for name in kept]
        assert_cells(h.project(*kept), *summed(bins[rows], weight, weight**2))

    chosen = (bins[0] == 7) & (bins[4] >= 10) & (bins[4] < 20)
    rest = bins[1:, chosen]
    rest[3] -= 10
    rest[8] //= 3
    selection = h[{"a": 7, "e": slice(10, 20), "j": hist.rebin(3)}]
    assert_cells(selection, *summed(rest, weight[chosen], weight[chosen] ** 2))
    assert h[tuple(bins[:, 0].tolist())].value == weight[(bins == bins[:, :1]).all(axis=0)].sum()


def test_a_result_of_several_pieces_has_each_cell_once(create):
    """Summing the first axes reorders the cells, and there are more than a read holds at once."""
    rng = np.random.default_rng(3)
    bins = rng.integers(0, 1000, (4, 1_300_000))
    h = create(wide("abcd", 1000, "Int64"))
    h.fill(*(bins + 0.5))
    numbers, counts = np.unique(np.ravel_multi_index(bins[1:], [1000] * 3), return_counts=True)
    assert_cells(h.project("b", "c", "d"), np.unravel_index(numbers, [1000] * 3), counts)


def test_arithmetic_and_reductions_visit_only_filled_cells(create):
    bins, weight = scattered(4, 6000)
    first, second = slice(0, 4000), slice(2000, 6000)
    a = filled(create, wide(), bins[:, first], weight[first])
    b = filled(create, wide(), bins[:, second], weight[second])
    in_a, in_b = weight * (np.arange(6000) < 4000), weight * (np.arange(6000) >= 2000)
    cells, x, y, vx, vy = summed(bins, in_a, in_b, in_a**2, in_b**2)

    assert_cells(a + 2 * b, cells, x + 2 * y, vx + 4 * vy)
    assert_cells((a + b).without(b), cells[:, x > 0], x[x > 0], vx[x > 0])
    both = x * y > 0
    assert_cells(a * b, cells[:, both], (x * y)[both], (vx * y**2 + vy * x**2)[both])
    assert (a * b).sum().value == (x * y).sum()
    assert binfleet.allclose(a + b, b + a)
    assert not binfleet.allclose(a, b)

    along = np.bincount(cells[9], y)[cells[9]]
    assert_cells(a * b.project("j"), cells[:, x > 0], (x * along)[x > 0])
    coefficients = np.arange(1.0, 31.0)
    dotted = summed(np.delete(cells, 2, 0)[:, x > 0], (x * coefficients[cells[2]])[x > 0])
    assert_cells(a.dot("c", coefficients), *dotted)

    # Five axes are left, so that cells meet along the first.
    cells, x = summed(bins[:5, first], weight[first])
    rest, squares = summed(cells[1:], x**2)
    assert_cells(a.project(*"abcde").rss("a"), rest, np.sqrt(squares))
    greatest = np.zeros([30] * 4)
    np.maximum.at(greatest, tuple(cells[1:]), x)
    assert_cells(a.project(*"abcde").max("a"), rest, greatest[tuple(rest)])
    assert a.max("a").sum() == summed(bins[1:, first], weight[first])[1].sum()
    assert a.min("a").sum() == 0

    with pytest.raises(ValueError, match="select less"):
        (a / b).sum()


def test_the_likelihood_of_wide_histograms(create):
    bins, weight = scattered(5, 3000)
    counts = np.arange(3000) < 1000
    observed = filled(create, wide(storage="Double"), bins[:, counts], np.ones(1000))
    expected = filled(create, wide(), bins, weight)
    _, n, mu = summed(bins, counts * 1.0, weight)
    terms = mu - n * np.log(mu) + [math.lgamma(k + 1) for k in n]
    assert observed.poisson_nll(expected) == pytest.approx(math.fsum(terms), rel=1e-13)


def test_a_sum_of_tiles_and_lists_keeps_what_its_terms_cancel(new_book):
    spec, cells = wide("xy", 600), np.arange(600 * 600)
    book = new_book({"model": spec, "huge": spec, "counts": wide("xy", 600, "Int64")})
    model, huge, counts = book["model"], book["huge"], book["counts"]
    small = 0.25 + cells % 5
    kept = (cells < 200_000) | (cells % 997 == 0)  # Tiles, and then a list.
    centres = np.array(np.divmod(cells, 600)) + 0.5
    model.fill(*centres[:, kept], weight=small[kept])
    huge.fill(*centres[:, ::997], weight=1e17)
    counts.fill(*centres[:, ::997])

    for same in model + huge - huge, huge + model - huge, huge - (huge - model):
        np.testing.assert_array_equal(same.values().ravel(), small * kept)
        terms = small * kept - (cells % 997 == 0) * np.log(small)
        assert counts.poisson_nll(same) == pytest.approx(math.fsum(terms), rel=1e-14)
    variances = small**2 * kept + (cells % 997 == 0) * 1e34
    np.testing.assert_allclose((model - huge).variances().ravel(), variances, rtol=1e-15)


@pytest.mark.parametrize("storage", STORAGES)
def test_cells_equal_hists_while_their_tiles_turn_dense(create, storage):
    rng = np.random.default_rng(6)
    axes = hist.axis.Regular(700, 0, 1, name="x"), hist.axis.Regular(900, -4, 4, name="y")
    expected = hist.Hist(*axes, storage=getattr(hist.storage, storage)())
    h = create(expected)
    for step, rows in enumerate([1, 50, 3000, 3000, 9000, 20_000, 40_000]):
        columns = rng.exponential(0.02, rows), rng.uniform(-4.1, 4.1, rows)
        extra = {"sample": rng.integers(0, 9, rows)} if "Mean" in storage else {}
        if "Weight" in storage:
            extra["weight"] = rng.integers(1, 9, rows)
        h.fill(*columns, **extra)
        expected.fill(*columns, **extra)
        if step % 3 == 0:
            assert_same(h.to_hist(), expected)
            assert_same(h.project("y").to_hist(), expected.project("y"))


def test_reproducible_bits_do_not_depend_on_when_tiles_turn_dense(create):
    rng = np.random.default_rng(7)
    x, weight = rng.exponential(4000, 90_000), rng.normal(size=90_000)
    spec = binfleet.Spec(hist.axis.Regular(10**6, 0, 10**6), storage="Weight", reproducible=True)
    at_once, by_parts = create(spec), create(spec)
    at_once.fill(x, weight=weight)
    for part in np.array_split(np.argsort(weight), 30):
        by_parts.fill(x[part], weight=weight[part])
    assert at_once.to_coo().cells.tobytes() == by_parts.to_coo().cells.tobytes()
    assert at_once.sum() == by_parts.sum()
    assert at_once.sum().value == pytest.approx(math.fsum(weight), rel=1e-12)


def test_labels_of_wide_blocks_are_read_and_dropped_apart(new_book):
    label = hist.axis.StrCategory([], growth=True, name="label")
    book = new_book({"h": binfleet.Spec(label, *wide().axes, storage="Weight")})
    rows = {name: scattered(seed, 2000) for seed, name in enumerate("xyz")}
    for name, (bins, weight) in rows.items():
        with book.task(name) as task:
            task["h"].fill(name, *(bins + 0.5), weight=weight)
    book.drop(label="y")
    assert_cells(book["h"][{"label": "z"}], *summed(*rows["z"]))
    bins = np.hstack([np.vstack([np.full(2000, i), rows[name][0]]) for i, name in enumerate("xz")])
    assert_cells(book["h"], *summed(bins, np.r_[rows["x"][1], rows["z"][1]]))


def test_a_histogram_may_have_nearly_two_to_the_64_cells(create):
    axes = [
        hist.axis.Regular(254 - (name == "a"), 0, 254 - (name == "a"), name=name)
        for name in "abcdefgh"
    ]
    bins, weight = scattered(8, 5000, rank=8, bins=253)
    h = filled(create, binfleet.Spec(*axes, storage="Weight"), bins, weight)
    assert_cells(h, *summed(bins, weight, weight**2))
    assert_cells(h + h, *summed(bins, 2 * weight))
    assert_cells(h.project("a", "h"), *summed(bins[[0, 7]], weight))
    cells, values = summed(bins, weight)
    assert_cells(h * h, cells, values**2)
    with pytest.raises(ValueError, match="64-bit index"):
        create(wide("abcdefgh", 254))


def test_an_offline_book_keeps_scattered_rows(tmp_path, fleet, new_book):
    bins, weight = scattered(9, 400_000)  # More than a task holds before it sums them.
    path = tmp_path / "job.h5"
    with binfleet.offline(path, {"h": wide()}) as book, book.task("all") as task:
        for part in np.array_split(np.arange(400_000), 8):
            task["h"].fill(*(bins[:, part] + 0.5), weight=weight[part])
        task["h"].fill(*(bins[:, :5] + 0.5), weight=0.0)
    with binfleet.offline(path, {"h": wide()}) as book:
        assert_cells(book["h"], *summed(bins, weight, weight**2))
