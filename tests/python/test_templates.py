"""What survives the way from hist and back."""

import copy
import ctypes
import math
import pickle

import boost_histogram as bh
import hist
import numpy as np
import pytest
from hist import axis
from same_hist import assert_same

import binfleet


def test_names_labels_metadata_and_transforms_survive(create):
    x = axis.Regular(3, 1, 1000, transform=axis.transform.log, name="x", label="$p_T$")
    x.unit = "GeV"
    y = axis.Regular(10, -1, 0.1, metadata={"cuts": (1, 2.5), 3: [None, 2**70]})
    template = hist.Hist(x, y, name="jets", label="Jets", metadata=True)
    template.year = np.int64(2018)
    result = create(template).to_hist()
    assert result == template
    assert vars(result) == vars(template)
    assert result.metadata is True
    assert [vars(a) for a in result.axes] == [vars(a) for a in template.axes]
    assert repr(result.axes) == repr(template.axes)


def test_any_regular_axis_comes_back_bit_for_bit():
    rng = np.random.default_rng(0)
    for _ in range(500):
        start, stop = rng.uniform(0.1, 1, 2) * 10.0 ** rng.integers(-30, 30, 2)
        power = axis.transform.Pow(rng.choice([-1, 1]) * rng.uniform(0.1, 4))
        transform = rng.choice([None, axis.transform.log, axis.transform.sqrt, power])
        original = axis.Regular(7, start, stop, transform=transform, name="x")
        assert binfleet.Spec(original).axes["x"] == original


def test_a_spec_is_the_same_template_as_a_hist(fleet, new_book):
    axes = axis.Regular(3, 0, 1), axis.Integer(0, 3, name="n")
    spec = binfleet.Spec(*axes, storage=hist.storage.Weight(), label="L")
    book = new_book({"h": hist.Hist(*axes, storage="weight", label="L")})
    assert book["h"].spec == spec == pickle.loads(pickle.dumps(spec))
    assert spec == binfleet.Spec(*axes, hist.storage.Weight(), label="L")
    assert (spec.name, spec.label, spec.metadata) == (None, "L", None)
    assert fleet.book(book.name, {"h": spec}, exist_ok=True) == book


@pytest.mark.parametrize(
    ("storage", "mapped", "weight"),
    [("AtomicInt64", hist.storage.Int64, 2**60 + 1), ("Unlimited", hist.storage.Double, 0.5)],
)
def test_other_storages_map_to_one_that_loses_nothing(create, storage, mapped, weight):
    template = bh.Histogram(bh.axis.Regular(1, 0, 1), storage=getattr(bh.storage, storage)())
    result = create(template).fill([0.5], weight=weight).to_hist()
    assert result.storage_type is mapped
    assert result.values().tolist() == [weight]


def test_weighted_doubles_claim_no_variances(create):
    actual = create(hist.Hist.new.Reg(1, 0, 1).Double())
    assert actual.fill([0.5, 0.5]).to_hist().variances().tolist() == [2]
    assert actual.fill([0.5], weight=0.5).to_hist().variances() is None


@pytest.mark.parametrize("rows", [1, 1000])  # They travel as rows, or as cells.
def test_whole_weights_claim_no_variances_either(create, rows):
    actual = create(hist.Hist.new.Reg(100, 0, 1).Double())
    assert actual.fill([0.5] * rows, weight=2).to_hist().variances() is None


@pytest.mark.parametrize("suffix", ["h5", "json"])
def test_files_remember_that_there_were_weights(fleet, new_book, tmp_path, suffix):
    paths = [tmp_path / f"{name}.{suffix}" for name in ("plain", "weighted", "both")]
    template = {"h": hist.Hist.new.Reg(1, 0, 1).Double()}
    for path, weight in zip(paths, [None, 2], strict=False):
        book = new_book(template)
        book["h"].fill([0.5], weight=weight)
        book.snapshot(path)
    binfleet.merge(paths[2], paths[:2])
    known = [binfleet.load(path)["h"].variances() is not None for path in paths]
    assert known == [True, False, False]
    book = new_book(template)
    fleet.restore(book.name, paths[2], add=True)
    assert book["h"].variances() is None


def test_templates_that_cannot_be_kept_are_refused(new_book):
    function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    custom = axis.transform.Function(function(math.sinh), function(math.asinh))
    regular = axis.Regular(2, 0, 1, name="x")
    for make, error, message in [
        (lambda: hist.Hist(regular).fill([5.0]), ValueError, "is filled"),
        (lambda: binfleet.Spec(axis.Variable([0, 1], growth=True)), ValueError, "axes grow"),
        (lambda: binfleet.Spec(axis.Regular(2, 0, 1, transform=custom)), ValueError, "Variable"),
        (lambda: binfleet.Spec(regular, regular), ValueError, "two axes"),
        (lambda: binfleet.Spec(regular, metadata=object()), TypeError, "metadata"),
        (lambda: binfleet.Spec(regular, storage="float"), TypeError, "storage"),
        (lambda: binfleet.Spec(regular, nanflow=["y"]), ValueError, "nanflow"),
        (lambda: binfleet.Spec(axis.Boolean(name="b"), nanflow="b"), ValueError, "nanflow"),
        (lambda: binfleet.Spec((2, 0, 1)), TypeError, "axis"),
        (lambda: binfleet.Hist(regular), TypeError, "book its .spec"),
        (lambda: regular, TypeError, "not a Spec"),
    ]:
        with pytest.raises(error, match=message):
            new_book({"h": make()})


@pytest.mark.parametrize("storage", ["Double", "Int64", "Weight", "Mean", "WeightedMean"])
def test_hist_copies_contents_and_goes_on(device, storage):
    rng = np.random.default_rng(1)

    def rows(labels):
        extra = {"sample": rng.normal(size=99)} if "Mean" in storage else {}
        columns = rng.normal(size=99), rng.choice(labels, 99), rng.integers(0, len(labels), 99)
        return dict(zip("xsn", columns, strict=True)) | extra

    builder = hist.Hist.new.Reg(4, -1, 1, name="x").StrCat([], growth=True, name="s")
    expected = getattr(builder.IntCat([], growth=True, name="n"), storage)().fill(
        **rows(["a", "b"])
    )
    first = binfleet.Hist(expected, device=device, nanflow=["x"])
    before = expected.copy()
    more = rows(["c", "a", "b"])
    expected.fill(**more)
    for other in (binfleet.Hist(first), copy.copy(first), pickle.loads(pickle.dumps(first))):
        assert_same(other.fill(**more).to_hist(), expected)
        assert other.spec.nanflow == ("x",)
        assert list(other.spec.axes["s"]) == list(expected.axes["s"])
    assert_same(first.to_hist(), before)


def test_hist_takes_axes_and_a_storage(device):
    actual = binfleet.Hist(axis.Regular(2, 0, 1), storage=hist.storage.Weight(), device=device)
    assert actual.fill([0.1], weight=3).to_hist().variances().tolist() == [9, 0]
    with pytest.raises(ValueError, match="unknown device"):
        binfleet.Hist(axis.Boolean(), device="tpu")
    with pytest.raises(binfleet.StateError, match=r"(?i)cuda"):
        binfleet.Hist(axis.Boolean(), device="cuda:99")


def test_a_label_too_wide_for_hist_is_refused_on_reading(create):
    template = hist.Hist.new.IntCat([], growth=True, name="event").Bool(name="b").Double()
    actual = create(template).fill(2**40, True)
    with pytest.raises(ValueError, match="32 bits"):
        actual.to_hist()
    assert actual.project("b").to_hist().values().tolist() == [0, 1]
