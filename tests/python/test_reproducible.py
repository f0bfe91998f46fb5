"""Reproducible sums, against rational arithmetic."""

import math
import pickle
from fractions import Fraction

import h5py
import hist
import numpy as np
import pytest
import uhi.io.hdf5

import binfleet

LABELS = ["b", "é", "a", "Z"]
ROWS = 4000


def template(bins=6, storage="Weight", labels=(), **options):
    return binfleet.Spec(
        hist.axis.StrCategory(labels, growth=True, name="c"),
        hist.axis.Regular(bins, 0, bins, name="x"),
        storage=storage,
        **options,
    )


def make_rows(seed=0, low=-6, high=6):
    """The larger weights of the first half come again with the other sign."""
    rng = np.random.default_rng(seed)
    half = ROWS // 2
    w = rng.choice([-1, 1], half) * 10 ** rng.uniform(low, high, half)
    w = np.concatenate([w, np.where(np.abs(w) > 10.0 ** (low + 2), -w, w)])
    c, x = rng.choice(LABELS, half), rng.integers(0, 6, half) + 0.5
    return {"c": np.tile(c, 2), "x": np.tile(x, 2), "weight": w}


def part(rows, index):
    return {name: column[index] for name, column in rows.items()}


def sums(weights):
    return math.fsum(weights), math.fsum(weights * weights)


def assert_exact(result, rows):
    assert list(result.axes["c"]) == sorted(LABELS)
    for i, label in enumerate(sorted(LABELS)):
        for x in range(6):
            value, variance = sums(rows["weight"][(rows["c"] == label) & (rows["x"] == x + 0.5)])
            assert result.values()[i, x] == value
            if result.storage_type is hist.storage.Weight:
                assert result.variances()[i, x] == variance


@pytest.mark.parametrize("storage", ["Double", "Weight"])
@pytest.mark.parametrize("bins", [6, 20_000], ids=["summed", "sparse"])
def test_any_order_and_batch_size_gives_the_exact_sums(create, storage, bins):
    rows = make_rows()
    for batches in (1, 23):
        h = create(template(bins, storage), reproducible=True)
        for index in np.array_split(np.random.default_rng(batches).permutation(ROWS), batches):
            h.fill(**part(rows, index))
        result = h.to_hist()
        assert result.storage_type is getattr(hist.storage, storage)
        assert_exact(result, rows)
    assert (result.variances() is None) == (storage == "Double")


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e6 / 3])
def test_the_error_bound(create, size):
    w = size * np.random.default_rng(1).uniform(1, 3, 500)
    total = create(template(), reproducible=True).fill(c="a", x=0.5, weight=w).sum()
    assert total.value == float(sum(map(Fraction, w)))
    assert abs(Fraction(total.variance) / sum(Fraction(one) ** 2 for one in w) - 1) < 2.3e-16


def test_weights_below_the_range_are_rounded_to_its_grid(create):
    w = np.random.default_rng(2).uniform(-1e-13, 1e-13, 500)
    total = create(template(), reproducible=True).fill(c="a", x=0.5, weight=w).sum()
    assert total.value == float(Fraction(sum(round(Fraction(one) * 2**72) for one in w), 2**72))


@pytest.mark.parametrize("storage", ["Double", "Weight"])
@pytest.mark.parametrize("bins", [6, 20_000], ids=["summed", "sparse"])
def test_small_weights_hold_to_a_millionth_or_are_refused(create, storage, bins):
    least = {"Double": 2e-16, "Weight": 3e-15}[storage]
    for size in (1e-10, 1e-14, least, least / 4, 1e-18, 1e-38, 1e-200):
        h = create(template(bins, storage), reproducible=True)
        w = size * np.random.default_rng(3).uniform(0.9, 1.1, 500)
        if size < least:
            for weight in w, size:
                with pytest.raises(ValueError, match=r"too small.*max_weight"):
                    h.fill(c="a", x=[0.5] * 500, weight=weight)
            assert list(h.axes["c"]) == []
            continue
        total = h.fill(c="a", x=0.5, weight=w).sum()
        found = (total.value, total.variance) if storage == "Weight" else (total,)
        assert found == pytest.approx(sums(w)[: len(found)], rel=1e-6, abs=0)


def test_zeros_cancelling_weights_and_a_few_tiny_ones_are_fine(create):
    for w in [0.0] * 99, [0.1, 0.2, -0.3] + [0.0] * 99, [1e-30] * 99 + [1e-5]:
        h = create(template(storage="Double"), reproducible=True).fill(c="a", x=0.5, weight=w)
        assert h.sum() == pytest.approx(math.fsum(w), rel=1e-15, abs=0)


def test_tiny_weights_are_judged_by_task_and_histogram(new_book):
    book = new_book({"a": template(), "b": template()}, reproducible=True)
    with book.task("mixed") as task:
        task["a"].fill(c="tiny", x=0.5, weight=1e-30)
        task["a"].fill(c="plain", x=[0.5] * 99)
    task = book.task("apart")
    task["a"].fill(c="plain", x=0.5)
    task["b"].fill(c="tiny", x=0.5, weight=1e-30)
    with pytest.raises(ValueError, match=r"histogram 'b'.*too small"):
        task.commit()
    assert (book["a"].sum().value, [key.name for key in book.tasks()]) == (99, ["mixed"])


def test_tiny_contents_are_not_copied_or_assigned():
    tiny = hist.Hist(*template().axes, storage="Weight").fill(c="a", x=0.5, weight=1e-18)
    with pytest.raises(ValueError, match="too small"):
        binfleet.Hist(tiny, reproducible=True)
    h = binfleet.Hist(tiny, reproducible=True, max_weight=1e-15)
    assert h.sum().variance == pytest.approx(1e-36, rel=1e-15, abs=0)
    with pytest.raises(ValueError, match="too small"):
        binfleet.Hist(h, max_weight=1e6)
    with pytest.raises(ValueError, match="too small"):
        h["a", 0] = (1e-60, 0)


@pytest.mark.parametrize("exponent", [-20, 18])
def test_the_range_is_an_option(create, exponent):
    rows = make_rows(low=exponent - 12, high=exponent)
    h = create(template(), reproducible=True, max_weight=10.0**exponent)
    assert_exact(h.fill(**rows).to_hist(), rows)
    assert (h.spec.reproducible, h.spec.max_weight) == (True, 10.0**exponent)


@pytest.mark.parametrize(
    ("weight", "words"),
    [
        (-1000000.5, "max_weight is 1000000"),
        (1e300, "large"),
        (np.nan, "finite"),
        (np.inf, "finite"),
    ],
)
def test_a_weight_out_of_range_changes_nothing(create, weight, words):
    h = create(template(), reproducible=True).fill(c="a", x=0.5, weight=1e6)
    for weights in ([1.0, weight], weight):
        with pytest.raises(ValueError, match=words):
            h.fill(c="b", x=[0.5, 1.5], weight=weights)
    assert (list(h.axes["c"]), h.sum().value) == (["a"], 1e6)


def test_reads_and_sums_are_exact(create):
    rows = make_rows()
    h = create(template(), reproducible=True).fill(**rows)
    w = rows["weight"]
    assert (h.sum().value, h.sum().variance) == sums(w)
    by_pairs = h[sum, :: hist.rebin(2)].values()
    assert list(by_pairs) == [math.fsum(w[rows["x"] // 2 == i]) for i in range(3)]
    rest = h.project("x").without(h["a", :]).sum()
    assert (rest.value, rest.variance) == sums(w[rows["c"] != "a"])
    assert list(h[["b", "a"], :].axes["c"]) == ["b", "a"]
    assert list((h[["b"], :] + h[["a"], :]).axes["c"]) == ["a", "b"]


def test_scaled_sums_and_likelihoods_are_in_floating_point(create):
    rows = make_rows()
    h = create(template(), reproducible=True, max_weight=3e6).fill(**rows)
    total = (h.project() * 0.3).sum()
    value, variance = sums(rows["weight"])
    assert (total.value, total.variance) == pytest.approx((0.3 * value, 0.09 * variance), rel=1e-15)

    counts = create(template(storage="Double"), reproducible=True).fill(c="a", x=[0.5] * 3)
    assert counts.poisson_nll(counts * 0.5) == pytest.approx(1.5 - 3 * math.log(1.5) + math.log(6))


def test_other_storages_and_ranges_add_in_floating_point(new_book):
    specs = {
        "fixed": template(storage="Double", reproducible=True),
        "other": template(storage="Double", reproducible=True, max_weight=8),
        "plain": template(storage="Double"),
        "whole": template(storage="Int64"),
    }
    book = new_book(specs)
    for i, h in enumerate(book.values()):
        h.fill(c="a", x=0.5, weight=2**i)
    for name, expected in (("other", 3), ("plain", 5), ("whole", 9)):
        assert (book["fixed"] + book[name]).sum() == (book[name] + book["fixed"]).sum() == expected


def test_weight_vectors_and_nan_bins(create):
    w = make_rows()["weight"].reshape(4, -1).T.copy()
    h = create(template(), reproducible=True, nanflow=["x"])
    h.fill(c=binfleet.each(LABELS), x=np.resize([np.nan, 99], len(w)), weight=w)
    result = h.to_hist()
    for label, column in zip(LABELS, w.T, strict=True):
        assert result[label, hist.overflow].value == math.fsum(column)


def test_int64_sorts_its_labels_and_means_are_refused(create):
    h = create(template(storage="Int64", labels=["m"]), reproducible=True)
    h.fill(c=["z", "a"], x=0.5, weight=[2**60, 1])
    assert (list(h.axes["c"]), list(h.values()[:, 0])) == (["a", "m", "z"], [1, 0, 2**60])
    for storage in ("Mean", "WeightedMean"):
        with pytest.raises(ValueError, match="mean storage cannot be reproducible"):
            create(template(storage=storage), reproducible=True)


def test_bad_options(new_book):
    for max_weight in (0, -1, np.nan, np.inf, 1e31):
        with pytest.raises(ValueError, match="max_weight must be"):
            template(reproducible=True, max_weight=max_weight)
    with pytest.raises(ValueError, match="for reproducible histograms"):
        new_book({"h": template()}, max_weight=10)


def test_exist_ok_compares_the_options(fleet, new_book):
    name = new_book({"h": template()}, reproducible=True).name
    fleet.book(name, {"h": template(reproducible=True, max_weight=1e6)}, exist_ok=True)
    for options, words in (({}, "reproducible"), ({"reproducible": True, "max_weight": 5}, "max_")):
        with pytest.raises(binfleet.Error, match=words):
            fleet.book(name, {"h": template()}, exist_ok=True, **options)


def test_copies_and_pickles_keep_every_bit(create):
    rows = make_rows()
    h = create(template(), reproducible=True).fill(**part(rows, slice(ROWS // 2)))
    copy = pickle.loads(pickle.dumps(binfleet.Hist(h)))
    assert_exact(copy.fill(**part(rows, slice(ROWS // 2, None))).to_hist(), rows)
    assert copy == copy.to_hist()


def test_assigned_and_copied_values_join_the_sums():
    source = hist.Hist(*template(labels=["b", "a"]).axes, storage="Weight")
    h = binfleet.Hist(source.fill(c="b", x=0.5, weight=1e9), reproducible=True)
    h.fill(c="c", x=0.5)
    h["a", 1] = (1e-6, 1e-12)
    assert h.values()[:, :2].tolist() == [[0, 1e-6], [1e9, 0], [1, 0]]
    assert binfleet.Hist(h, max_weight=1e5) == h
    for value in (np.nan, 1e17):
        with pytest.raises(ValueError, match="cannot hold"):
            h["a", 1] = (value, 0)


@pytest.mark.parametrize("suffix", ["json", "h5"])
@pytest.mark.parametrize("bins", [6, 300_000], ids=["dense", "sparse"])
def test_snapshots_merge_and_restore_exactly(fleet, new_book, tmp_path, suffix, bins):
    rows = make_rows()
    specs = {
        "h": template(bins, labels=["é", "b"], nanflow=["x"] * (bins == 6)),
        "empty": template(),
    }
    early = (np.arange(ROWS) < ROWS // 2) & (rows["c"] != "a")
    files = [tmp_path / f"{name}.{suffix}" for name in ("early", "late")]
    for file, index, placement in zip(files, (early, ~early), ("sharded", "auto"), strict=True):
        book = new_book(specs, reproducible=True, placement=placement)
        book["h"].fill(**part(rows, index))
        book.snapshot(file)

    merged = tmp_path / f"merged.{suffix}"
    binfleet.merge(merged, files)
    assert_exact(binfleet.load(merged)["h"], rows)

    book.delete()
    restored = fleet.restore(book.name, files[0])
    fleet.restore(book.name, files[1], add=True)
    assert_exact(restored["h"].to_hist(), rows)
    fleet.book(book.name, specs, reproducible=True, exist_ok=True)


def test_any_uhi_reader_gets_the_rounded_sums(new_book, tmp_path):
    rows = make_rows()
    book = new_book({"h": template(nanflow=["x"])}, reproducible=True)
    book["h"].fill(**rows)
    book.snapshot(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert_exact(hist.Hist(uhi.io.hdf5.read(file["h"])), rows)


def test_a_total_that_could_wrap_is_refused():
    h = binfleet.Hist(template(), reproducible=True, max_weight=1).fill(c="a", x=0.5, weight=-1)
    for _ in range(34):
        h += h
    assert h.sum().value == -(2**34)
    with pytest.raises(ValueError, match=r"2\^35 times max_weight"):
        h += h


def test_it_stays_reproducible_in_place_or_refuses():
    h = binfleet.Hist(template(), reproducible=True).fill(c="a", x=0.5, weight=3)
    with pytest.raises(ValueError, match="in place"):
        h *= 2
    with pytest.raises(ValueError, match="in place"):
        h += binfleet.Hist(template())
    assert (h.spec.reproducible, h.sum().value, (h * 2).sum().value) == (True, 3, 6)


def test_a_sum_takes_the_larger_max_weight():
    a, b = (binfleet.Hist(template(), reproducible=True, max_weight=m) for m in (6e5, 1e6))
    assert (a + b).spec.max_weight == (b + a).spec.max_weight == 1e6


def test_a_restart_and_a_drain_keep_every_bit(tmp_path):
    rows = make_rows()
    with binfleet.local(workers=2, device="cpu", data_dir=tmp_path) as fleet:
        book = fleet.book("b", {"h": template(20_000)}, reproducible=True)
        book["h"].fill(**part(rows, slice(ROWS // 2)))
    with binfleet.local(workers=2, device="cpu", data_dir=tmp_path) as fleet:
        fleet["b"]["h"].sum()  # Shards load on use.
        fullest = max(fleet.status().workers, key=lambda worker: worker.memory_used)
        assert fleet.drain(fullest.id) > 0
        fleet["b"]["h"].fill(**part(rows, slice(ROWS // 2, None)))
        assert_exact(fleet["b"]["h"].to_hist(), rows)
