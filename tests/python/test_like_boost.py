"""The same numbers as boost-histogram, in this process and in both placements."""

import subprocess
import sys

import hist
import numpy as np
import pytest
from hist import axis
from random_hists import STORAGES, random_axis, random_fill
from same_hist import assert_same

import binfleet


def test_acceptance_cases(shared_dir, device):
    script = shared_dir / "acceptance" / "check_cases.py"
    done = subprocess.run(
        [sys.executable, script, "--device", device], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr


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
