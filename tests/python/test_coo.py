"""`to_coo`, and all else that follows the filled cells of a vast histogram."""

import copy
import math
import pickle

import h5py
import hist
import numpy as np
import pytest
import uhi.io
import uhi.io.hdf5
from hist import axis
from random_hists import STORAGES, random_axis, random_fill
from uhi_files import write_uhi

import binfleet

# 1e15 cells, and the most that a histogram may have.
SHAPES = {"ten axes": (32,) * 10, "limit": (2**16, 2**16, 2**16 - 1, 2**16 + 1)}

# A replica would have to fit a worker.
unreplicated = pytest.mark.parametrize("create", ["local", "sharded"], indirect=True)


def assert_agrees_with_to_hist(histogram):
    dense = histogram.to_hist()
    for flow in False, True:
        coo = histogram.to_coo(flow)
        indices, cells = coo
        view = dense.view(flow)
        assert (coo.shape, coo.axes) == (view.shape, dense.axes)
        assert (type(cells), cells.dtype, indices.dtype) == (type(view), view.dtype, np.int64)
        array = np.ascontiguousarray(view)
        filled = array.view(np.uint64).reshape(*array.shape, array.itemsize // 8).any(axis=-1)
        assert np.array_equal(indices, np.nonzero(filled))
        assert cells.tobytes() == array[filled].tobytes()


def vast(shape):
    axes = [axis.Integer(0, n, name=f"x{i}", flow=False) for i, n in enumerate(shape)]
    return binfleet.Spec(*axes, storage=hist.storage.Weight())


def scatter(shape, rows, seed=0):
    """Different cells in C order, with the first and the last, and a weight for each."""
    rng = np.random.default_rng(seed)
    total = math.prod(shape)
    numbers = rng.integers(0, total, rows, np.uint64)
    numbers = np.unique(np.append(numbers, np.array([0, total - 1], np.uint64)))
    bins = []
    for extent in reversed(shape):
        numbers, rest = np.divmod(numbers, np.uint64(extent))
        bins.insert(0, rest.astype(np.int64))
    return np.array(bins), rng.random(len(numbers))


def assert_holds(histogram, bins, weight, times=1):
    indices, cells = histogram.to_coo()
    assert np.array_equal(indices, bins)
    assert np.array_equal(cells.value, times * weight)
    assert np.array_equal(cells.variance, times * weight**2)


@pytest.mark.parametrize("seed", range(10))
def test_every_kind_of_axis_and_storage(create, seed):
    rng = np.random.default_rng(seed)
    template = hist.Hist(*(random_axis(rng, name) for name in "abc"), storage=STORAGES[seed % 5])
    histogram = create(template)
    assert histogram.to_coo().indices.shape == (3, 0)
    for _ in range(2):
        histogram.fill(**random_fill(rng, template)[0])
    for result in histogram, histogram.project("c", "a", "b"), histogram + histogram:
        assert_agrees_with_to_hist(result)


@pytest.mark.parametrize("storage", ["Weight", "WeightedMean", "reproducible"])
def test_nan_bins_fold_to_the_same_bits(create, storage):
    axes = [axis.Regular(2, 0, 2, name=name, overflow=name != "c") for name in "abcd"]
    reproducible = storage == "reproducible"
    template = hist.Hist(*axes, storage="Weight" if reproducible else storage)
    histogram = create(template, nanflow=list("abcd"), reproducible=reproducible)
    rng = np.random.default_rng(1)
    sample = {"sample": rng.normal(size=900)} if template.kind == "MEAN" else {}
    columns = rng.choice([-1, 0.5, 1.5, 7, np.nan], (4, 900))
    histogram.fill(*columns, weight=rng.uniform(0.5, 2, 900), **sample)
    assert_agrees_with_to_hist(histogram)
    assert_agrees_with_to_hist(histogram.project("d", "c", "b", "a"))


def test_operations_and_offline_books(new_book, tmp_path):
    template = hist.Hist.new.Reg(9, 0, 9, name="x").StrCat([], growth=True, name="s").Weight()
    with binfleet.offline(tmp_path / "job.h5", {"h": template}) as own:
        for book in own, new_book({"h": template}):
            h = book["h"].fill([1.5, 4.5, 4.5, 20], ["b", "a", "b", "a"], weight=[1, 2, 3, 4])
            for result in h, h * h, h.max("s"), h[::3j, ["a"]] * 2:
                assert_agrees_with_to_hist(result)
            assert h.project().to_coo().cells.value.tolist() == [10]
    coo = pickle.loads(pickle.dumps(h.to_coo()))
    assert [coo.axes["s"][i] for i in coo.indices[1]] == ["b", "b", "a"]


def test_growing_ranges(create, new_book):
    axes = [axis.Regular(2, 0, 2, growth=True, name="x"), axis.Integer(0, 2, growth=True, name="n")]
    rows = [-3.5, 0.5, np.inf, 6.5], [5, -2, 0, 1]
    assert_agrees_with_to_hist(create(hist.Hist(*axes)).fill(*rows))
    spec = binfleet.Spec(axis.Integer(0, 2**22, name="wide"), *axes)
    local = binfleet.Hist(spec).fill([3, 2, 1, 0], *rows)
    book = new_book({"h": spec})
    with book.task() as task:
        task["h"] += local
    assert binfleet.Hist(book["h"]) == local.copy() == local


def test_many_cells_are_sorted_in_parts():
    rng = np.random.default_rng(2)
    template = hist.Hist.new.Reg(900, 0, 1, name="x").Reg(700, 0, 1, name="y").Double()
    histogram = binfleet.Hist(template, nanflow=["y"])
    x, y = rng.uniform(-0.1, 1.1, (2, 500_000))
    histogram.fill(x, np.where(y < -0.05, np.nan, y))
    assert_agrees_with_to_hist(histogram)


@unreplicated
def test_labels_that_span_more_than_64_bits(create, tmp_path):
    growing = [axis.IntCategory([], growth=True, name=name) for name in "abcd"]
    fixed = [axis.Integer(0, 2**20, name=name, flow=False) for name in "xy"]
    histogram = create(binfleet.Spec(fixed[0], *growing, fixed[1]))
    columns = np.random.default_rng(3).integers(0, 2**20, (6, 200))
    coo = histogram.fill(*columns).to_coo()
    assert math.prod(coo.shape) > 2**64
    assert coo.indices.T.tolist() == sorted(coo.indices.T.tolist())
    rows = [
        [along[i] for along, i in zip(coo.axes, bins, strict=True)]
        for bins in coo.indices.T.tolist()
    ]
    assert sorted(rows) == sorted(columns.T.tolist())
    with pytest.raises(binfleet.CapacityError, match="to_coo"):
        histogram.to_hist()
    with binfleet.offline(tmp_path / "job.h5", {"h": histogram.spec}) as own, own.task() as task:
        task["h"] += histogram
    loaded = binfleet.load(tmp_path / "job.h5", sparse=True)["h"]
    assert np.array_equal(loaded.to_coo().indices, coo.indices)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@unreplicated
def test_a_vast_histogram_is_read_and_copied(create, shape):
    bins, weight = scatter(shape, 300)
    histogram = create(vast(shape)).fill(*bins, weight=weight)
    assert_holds(histogram, bins, weight)
    assert_holds(histogram + histogram, bins, weight, times=2)
    order = np.lexsort(bins)
    backwards = histogram.project(*reversed(range(len(shape))))
    assert_holds(backwards, bins[::-1, order], weight[order])
    with pytest.raises(binfleet.CapacityError, match="to_coo"):
        histogram.to_hist()

    local = binfleet.Hist(histogram)
    assert_holds(local, bins, weight)
    for other in local.copy(), copy.deepcopy(local), pickle.loads(pickle.dumps(local)):
        assert other == local
        other += local
        assert other != local
        assert_holds(other, bins, weight, times=2)
    assert_holds(binfleet.Hist(histogram._to_uhi_()), bins, weight)


@pytest.mark.parametrize("suffix", ["h5", "json"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_files_of_a_vast_histogram(fleet, new_book, tmp_path, shape, suffix):
    bins, weight = scatter(shape, 300)
    local = binfleet.Hist(vast(shape)).fill(*bins, weight=weight)
    plain = write_uhi(str(tmp_path / f"plain.{suffix}"), {"h": local._to_uhi_()})
    book = new_book({"h": vast(shape)})
    with book.task("first") as task:
        task["h"] += local
    snapshot, total = tmp_path / f"snapshot.{suffix}", tmp_path / f"total.{suffix}"
    book.snapshot(snapshot)
    binfleet.merge(total, [plain, snapshot])
    assert_holds(binfleet.load(total, sparse=True)["h"], bins, weight, times=2)
    with pytest.raises(binfleet.CapacityError, match="sparse=True"):
        binfleet.load(total)

    book.delete()
    restored = fleet.restore(book.name, snapshot)
    assert_holds(restored["h"], bins, weight)
    assert_holds(fleet.restore(book.name, plain, add=True)["h"], bins, weight, times=2)


def test_a_vast_addend_is_matched_by_label(new_book):
    wide = axis.Integer(0, 2**25, name="x", flow=False)
    booked = [axis.StrCategory(["a", "b", "c"], name="s"), wide]
    book = new_book({"h": binfleet.Spec(*booked, axis.IntCategory([], growth=True, name="n"))})
    given = [axis.IntCategory([7, 5], name="n"), wide, axis.StrCategory(["c", "a"], name="s")]
    local = binfleet.Hist(*given).fill([5, 7], [9, 2**25 - 1], ["c", "a"])
    with book.task() as task:
        task["h"] += local
        with pytest.raises(ValueError, match="unknown labels in overflow"):
            task["h"] += local.fill(5, 9, "z")
    coo = book["h"].to_coo()
    assert list(coo.axes["n"]) == [7, 5]
    assert coo.indices.T.tolist() == [[0, 2**25 - 1, 0], [2, 9, 1]]


@pytest.mark.parametrize("storage", STORAGES)
def test_a_hist_is_made_of_sparse_uhi(storage):
    rng = np.random.default_rng(4)
    dense = hist.Hist(axis.Regular(5, 0, 5), axis.Integer(0, 4), storage=storage)
    sample = {"sample": rng.normal(size=24)} if dense.kind == "MEAN" else {}
    document = dense.fill(*rng.integers(-1, 6, (2, 8)).repeat(3, axis=1), **sample)._to_uhi_()
    sparse = uhi.io.to_sparse(document)
    assert binfleet.Hist(sparse) == binfleet.Hist(document)
    sparse["storage"]["index"][1, 0] = 6
    with pytest.raises(ValueError, match="bin 6 of axis 1"):
        binfleet.Hist(sparse)


@pytest.mark.parametrize(("shape", "rows"), [((32,) * 10, 1_500_000), (SHAPES["limit"], 999)])
def test_a_merge_through_the_scratch_file_is_small_and_valid_uhi(tmp_path, shape, rows):
    bins, weight = scatter(shape, rows)
    document = binfleet.Hist(vast(shape))._to_uhi_()
    document["storage"] |= {"values": weight[:1], "variances": weight[:1], "index": bins[:, :1]}
    # The later half of the cells comes first.
    cells = {"values": weight, "variances": weight**2, "index": bins.astype(np.uint16)}
    with h5py.File(write_uhi(str(tmp_path / "in.h5"), {"h": document}), "r+") as file:
        for key, array in cells.items():
            del file["h/storage"][key]
            file["h/storage"][key] = np.roll(array, rows // 2, axis=-1)
    binfleet.merge(tmp_path / "out.h5", [tmp_path / "in.h5"])
    with h5py.File(tmp_path / "out.h5") as file:
        storage = uhi.io.hdf5.read(file["h"])["storage"]
    assert all(np.array_equal(storage[key], array) for key, array in cells.items())
    assert (tmp_path / "out.h5").stat().st_size < 20 * rows + 50_000
