"""binfleet.Hist follows UHI's protocols: indexing, plotting and serialization."""

import pickle

import hist
import numpy as np
import pytest
import uhi.testing.indexing
from random_hists import STORAGES, random_axis, random_fill
from same_hist import assert_same
from uhi.typing.plottable import PlottableHistogram

import binfleet


class OnDevice:
    device = None

    @classmethod
    def make_histogram(cls):
        return binfleet.Hist(cls.get_uhi(), device=OnDevice.device)


@pytest.fixture(scope="module", autouse=True)
def _choose_device(device):
    OnDevice.device = device


class TestIndexing1D(OnDevice, uhi.testing.indexing.Indexing1D):
    pass


class TestIndexing2D(OnDevice, uhi.testing.indexing.Indexing2D):
    pass


class TestIndexing3D(OnDevice, uhi.testing.indexing.Indexing3D):
    pass


def filled(storage, seed):
    made = (
        hist.Hist.new.Reg(4, 0, 1, name="x")
        .StrCat(["a", "b", "c"], growth=True, name="s")
        .Int(0, 3, underflow=False, name="n")
    )
    made, rng = getattr(made, storage)(), np.random.default_rng(seed)
    sample = {"sample": rng.normal(size=500)} if made.kind == "MEAN" else {}
    columns = rng.normal(0.5, 0.5, 500), rng.choice(["a", "b", "c"], 500), rng.integers(0, 5, 500)
    return made.fill(*columns, **sample)


@pytest.mark.parametrize("storage", STORAGES)
def test_assignment_equals_hists(device, storage):
    expected, other = filled(storage, 0), filled(storage, 1)
    actual = binfleet.Hist(expected, device=device)
    for index, value in [
        (np.s_[1, "b", 2], other[0, 0, 0]),
        (np.s_[hist.overflow, "a", :], other[1, 1, :].view(flow=True)),
        (np.s_[0.3j:, 1:3, 0], other[1:, 0:2, 1].view()),
        ({"s": "c"}, other[:, "a", :]),
        (np.s_[:2, :, 1:3], other[:2, :1, 0:2].view()),
    ]:
        expected[index] = actual[index] = value
        assert_same(actual.to_hist(), expected)


def test_assignment_makes_missing_blocks_and_later_fills_add(device):
    template = hist.Hist.new.StrCat([], growth=True).IntCat([], growth=True).Reg(9000, 0, 1).Int64()
    actual = binfleet.Hist(template, device=device)
    for one in actual, template:
        one.fill(["a", "b"], [1, 2], [0.5, 0.5])
        one["a", 1, 0] = 7
        one.fill(["a", "a"], [2, 2], [0.0, 0.99])
    assert_same(actual.to_hist(), template)
    assert actual["a", 1, 0] == 8


def test_setting_overflow_replaces_the_nan_bin_too(device):
    actual = binfleet.Hist(hist.axis.Regular(2, 0, 1, name="x"), nanflow="x", device=device)
    actual.fill([np.nan, 5])[hist.overflow] = 7
    assert actual[hist.overflow] == 7


def test_a_wrong_assignment_changes_nothing(device):
    actual = binfleet.Hist(filled("Double", 0), device=device)
    for index, value, error in [
        (np.s_[4, 0, 0], 1, IndexError),
        (np.s_[0, 0, hist.underflow], 1, IndexError),
        (np.s_[::sum, 0, 0], 1, IndexError),
        (np.s_[0, "z", 0], 1, KeyError),
        (np.s_[:, :, 0], [1, 2, 3], ValueError),
    ]:
        with pytest.raises(error):
            actual[index] = value
    assert actual == filled("Double", 0)


def test_results_are_copies_on_the_same_device(device):
    whole = binfleet.Hist(hist.axis.Regular(4, 0, 1), device=device).fill([0.1, 0.6])
    part, twice, same = whole[:2], 2 * whole, whole[...]
    assert same == whole == pickle.loads(pickle.dumps(whole))
    whole.fill([0.1])
    assert same != whole
    assert part.device == twice.device == whole.device
    assert (part.values().tolist(), twice.values().tolist()) == ([1, 0], [2, 0, 2, 0])


@pytest.mark.parametrize("storage", STORAGES)
def test_serialization_is_hists(device, storage):
    rng = np.random.default_rng(STORAGES.index(storage))
    for _ in range(10):
        source = hist.Hist(random_axis(rng, "a"), random_axis(rng, "b"), storage=storage)
        source.fill(**random_fill(rng, source)[1])
        expected = hist.Hist(source._to_uhi_())
        assert_same(hist.Hist(binfleet.Hist(source, device=device)._to_uhi_()), expected)
        taken = binfleet.Hist(source._to_uhi_(), device=device)
        assert list(taken.axes) == list(expected.axes)
        for name in "values", "counts":
            np.testing.assert_allclose(getattr(taken, name)(True), getattr(expected, name)(True))
        several = expected.counts(True) > 1
        if storage not in ("Double", "Int64"):
            np.testing.assert_allclose(
                taken.variances(True)[several], expected.variances(True)[several]
            )


def test_mplhep_draws_it(create):
    pytest.importorskip("matplotlib").use("Agg")
    mplhep = pytest.importorskip("mplhep")
    from matplotlib.figure import Figure

    actual = create(hist.Hist.new.Reg(3, 0, 3, name="x", label="mass").Weight())
    actual.fill([0.5, 1.5, 1.5], weight=2)
    assert isinstance(actual, PlottableHistogram)
    axes = Figure().subplots()
    (drawn,) = mplhep.histplot(actual, ax=axes)
    values, edges, _ = drawn.stairs.get_data()
    assert (values.tolist(), edges.tolist()) == ([2, 4, 0], [0, 1, 2, 3])
    assert axes.get_xlabel() == "mass"
