"""The same numbers as boost-histogram, in this process and in both placements."""

import subprocess
import sys

import hist
import numpy as np
import pytest
from hist import axis
from same_hist import assert_same

import binfleet

STORAGES = ["Double", "Int64", "Weight", "Mean", "WeightedMean"]
WORDS = np.array(["a", "bb", "", "é", "日本", "last"])


def test_acceptance_cases(shared_dir, device):
    script = shared_dir / "acceptance" / "check_cases.py"
    done = subprocess.run(
        [sys.executable, script, "--device", device], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr


def random_axis(rng, name):
    bins = int(rng.integers(1, 7))
    low, high = np.sort(rng.uniform(0.01, 1, 2) * 10.0 ** rng.integers(-3, 4, 2))
    edges = np.cumsum(rng.uniform(0.1, 1, bins + 1)) - 1
    flow = {"underflow": rng.random() < 0.7, "overflow": rng.random() < 0.7, "name": name}
    transform = [axis.transform.log, axis.transform.sqrt, axis.transform.Pow(rng.uniform(0.2, 3))]
    makers = [
        lambda: axis.Regular(bins, -low, high, **flow),
        lambda: axis.Regular(bins, high, low, **flow),
        lambda: axis.Regular(bins, low, high, circular=True, name=name),
        lambda: axis.Regular(bins, low, high, transform=transform[rng.integers(3)], name=name),
        lambda: axis.Variable(edges, **flow),
        lambda: axis.Integer(-2, bins, **flow),
        lambda: axis.Integer(-2, bins, circular=True, name=name),
        lambda: axis.Boolean(name=name),
        lambda: axis.IntCategory([3, -1, 0][:bins], overflow=flow["overflow"], name=name),
        lambda: axis.IntCategory([3][: bins % 2], growth=True, name=name),
        lambda: axis.StrCategory(WORDS[:bins].tolist(), overflow=flow["overflow"], name=name),
        lambda: axis.StrCategory(["z"][: bins % 2], growth=True, name=name),
    ]
    return makers[rng.integers(len(makers))]()


def random_column(rng, along, rows):
    if isinstance(along, axis.StrCategory):
        return rng.choice(WORDS, rows)
    if not along.traits.continuous:
        return rng.integers(-4, 9, rows).astype(rng.choice(["i1", "i2", "i4", "i8"]))
    edges = along.edges
    near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), along.centers]
    pool = np.concatenate([*near, [np.nan, np.inf, -np.inf, 0, -1e4, 1e4]])
    return rng.choice(pool, rows).astype(rng.choice(["f4", "f8"]))


def random_fill(rng, template):
    """Arguments for binfleet, and the same in the plain form that boost-histogram reads right."""
    rows = int(rng.choice([1, 7, 3000]))
    given, plain = {}, {}
    for along in template.axes:
        column = random_column(rng, along, rows)
        form = rng.integers(5)
        if form == 0 and given:
            column = np.full(rows, column[0])
            given[along.name] = column[0]
        else:
            swapped = column.astype(column.dtype.newbyteorder())
            given[along.name] = [column, column, column.tolist(), swapped, column.repeat(2)[::2]][
                form
            ]
        plain[along.name] = column.tolist()
    if rng.random() < 0.7:
        # Sums of these are exact in any order. Boost's means need positive ones.
        whole = rng.integers(1 if template.kind == "MEAN" else -3, 9, rows)
        weight = whole if template.storage_type is hist.storage.Int64 else whole / 4
        given["weight"], plain["weight"] = weight.astype(rng.choice(["f4", "f8"])), weight
    if template.kind == "MEAN":
        given["sample"] = plain["sample"] = rng.normal(5, 2, rows)
    return given, plain


@pytest.mark.parametrize("storage", STORAGES)
def test_random_histograms(create, storage):
    for seed in range(30):
        rng = np.random.default_rng([seed, STORAGES.index(storage)])
        names = ["a", "b", "c", "d"][: rng.integers(1, 5)]
        expected = hist.Hist(*(random_axis(rng, name) for name in names), storage=storage)
        actual = create(expected)
        for _ in range(3):
            given, plain = random_fill(rng, expected)
            actual.fill(**given)
            expected.fill(**plain)
        assert_same(actual.to_hist(), expected)
        kept = rng.permutation(names)[: rng.integers(1, len(names) + 1)].tolist()
        assert_same(actual.project(*kept).to_hist(), expected.project(*kept))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kind", ["growing", "fixed", "all bins"])
def test_each_equals_a_fill_for_every_label(create, storage, kind):
    rng = np.random.default_rng(1)
    labels = ["up", "nominal", "down"]
    listed = {"growing": [], "fixed": ["down", "up"], "all bins": labels}[kind]
    expected = hist.Hist(
        axis.Regular(5, -1, 1, name="x"),
        axis.StrCategory(listed, growth=kind == "growing", name="syst"),
        axis.IntCategory([], growth=True, name="run"),
        storage=storage,
    )
    actual = create(expected)
    weights = np.asfortranarray(rng.integers(1, 9, (500, 3)), np.float32)
    rows = {"x": rng.normal(size=500), "run": rng.integers(0, 3, 500)}
    if "Mean" in storage:
        rows["sample"] = rng.normal(size=500)
    spread = binfleet.each() if kind == "all bins" else binfleet.each(labels)
    actual.fill(syst=spread, weight=weights, **rows)
    for k, label in enumerate(labels):
        expected.fill(syst=label, weight=weights[:, k].astype(float), **rows)
    assert_same(actual.to_hist(), expected)


def test_means_are_stable_at_large_offsets_and_with_negative_weights(create):
    actual = create(binfleet.Spec(axis.Boolean(), storage="WeightedMean"))
    weight, spread = np.array([1.0, -1, 2, 3, -2, 1]), np.array([1.0, 2, 3, 5, 8, 13])
    for part in (slice(0, 2), slice(2, 6)):  # The first part's weights cancel.
        actual.fill(True, weight=weight[part], sample=1e12 + spread[part])
    cell = actual.to_hist()[1]
    mean = np.average(spread, weights=weight)
    assert cell.value == 1e12 + mean
    deltas = np.sum(weight * (spread - mean) ** 2)
    assert cell._sum_of_weighted_deltas_squared == pytest.approx(deltas, rel=1e-12)


@pytest.mark.parametrize("storage", STORAGES)
def test_nan_bins_fold_into_overflow_and_can_be_read_apart(create, storage):
    rng = np.random.default_rng(2)
    axes = axis.Regular(3, 0, 1, name="x"), axis.Variable([0, 1, 2], overflow=False, name="y")
    expected = hist.Hist(*axes, storage=storage)
    actual = create(expected, nanflow=["x", "y"])
    x, y = rng.choice([np.nan, 0.5, 1.5, -1], (2, 200))
    sample = rng.normal(size=200)

    def extra(rows):
        return {"sample": sample[rows]} if "Mean" in storage else {}

    actual.fill(x, y, **extra(...))
    assert_same(actual.to_hist(), expected.fill(x, y, **extra(...)))
    for name, nan, other, values in (
        ("x", np.isnan(x), axes[1], y),
        ("y", np.isnan(y), axes[0], x),
    ):
        apart = hist.Hist(other, storage=storage).fill(values[nan], **extra(nan))
        assert_same(actual.nan_bin(name).to_hist(), apart)
    both = actual.nan_bin("y").nan_bin("x").to_hist()
    assert both.counts() == np.sum(np.isnan(x) & np.isnan(y))


@pytest.mark.parametrize("create", ["local", "sharded"], indirect=True)
def test_a_trillion_cells_take_a_thousand_rows(create):
    axes = [axis.Regular(10_000, 0, 1, name=name) for name in "xyz"]
    actual = create(binfleet.Spec(*axes))
    x, y, z = np.random.default_rng(3).random((3, 1000))
    actual.fill(x, y, z)
    assert_same(actual.project("y").to_hist(), hist.Hist(axes[1]).fill(y))
    with pytest.raises(binfleet.CapacityError, match=r"select.*snapshot"):
        actual.to_hist()


def test_a_histogram_that_was_never_filled_reads_as_empty(create):
    expected = hist.Hist.new.StrCat([], growth=True, name="s").Reg(3, 0, 1, name="x").Weight()
    actual = create(expected).fill([], [])
    assert_same(actual.to_hist(), expected)
    assert_same(actual.project("x").to_hist(), hist.Hist(expected.axes[1], storage="Weight"))
