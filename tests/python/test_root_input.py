"""ROOT's histograms and profiles in load, merge and restore."""

import shutil
import uuid

import hist
import numpy as np
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal
from uproot.writing import identify

import binfleet

EDGES = [np.linspace(0, 1, 4), np.array([0, 0.2, 1]), np.linspace(0, 1, 5)]
STATISTICS = [
    "w w2 wx wx2",
    "w w2 wx wx2 wy wy2 wxy",
    "w w2 wx wx2 wy wy2 wxy wz wz2 wxz wyz",
]


def root_axes(ndim):
    return {
        f"f{x.upper()}axis": identify.to_TAxis(
            f"{x}axis", f"{x} [GeV]", len(edges) - 1, 0.0, 1.0, edges if x == "y" else None
        )
        for x, edges in zip("xyz"[:ndim], EDGES, strict=False)
    }


def root_object(axes, data, squares=None, **profile):
    """From raw members, so that nothing of hist or binfleet takes part."""
    ndim = len(axes)
    names = STATISTICS[ndim - 1].split()
    make = (identify.to_TH1x, identify.to_TH2x, identify.to_TH3x)[ndim - 1]
    if profile:
        names += ["w" + "yzt"[ndim - 1], "w" + "yzt"[ndim - 1] + "2"]
        make = (identify.to_TProfile, identify.to_TProfile2D, identify.to_TProfile3D)[ndim - 1]
    members = {f"fTsum{name}": 0.0 for name in names} | axes | profile
    squares = np.array([]) if squares is None else squares
    return make(fName=None, fTitle="A title", data=data, fEntries=0.0, fSumw2=squares, **members)


def sample(ndim, weighted, rows=300):
    """Columns, weights, and a function that sums by ROOT's global bin numbers."""
    rng = np.random.default_rng(ndim)
    columns = rng.uniform(-0.2, 1.2, (ndim, rows))
    shape = [len(edges) + 1 for edges in EDGES[:ndim]]
    bins = np.ravel_multi_index(tuple(map(np.digitize, columns, EDGES)), shape, order="F")
    w = rng.integers(1, 4, rows).astype(float) if weighted else np.ones(rows)
    return columns, w, lambda terms: np.bincount(bins, terms, np.prod(shape))


def reference(ndim, storage):
    return hist.Hist(*map(hist.axis.Variable, EDGES[:ndim]), storage=storage)


def save(path, objects):
    with uproot.recreate(path) as file:
        file.update(objects)
    return path


def assert_cells(actual, expected):
    got, wanted = np.asarray(actual.view(flow=True)), np.asarray(expected.view(flow=True))
    for field in wanted.dtype.names:
        assert_allclose(got[field], wanted[field], rtol=1e-10, atol=1e-12)


@pytest.fixture(params=["load", "merge", "restore"])
def read(request, fleet, tmp_path):
    def run(path):
        if request.param == "load":
            return binfleet.load(path)
        if request.param == "merge":
            binfleet.merge(tmp_path / "sum.h5", [path], force=True)
            return binfleet.load(tmp_path / "sum.h5")
        book = fleet.restore(uuid.uuid4().hex, path)
        request.addfinalizer(book.delete)
        return book.to_hists()

    return run


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_histograms_and_profiles(read, tmp_path, ndim, weighted):
    columns, w, total = sample(ndim, weighted)
    y = np.random.default_rng(9).normal(5, 2, len(w))
    squares = total(w * w) if weighted else np.array([])
    types = {"D": "f8", "F": "f4", "I": "i4", "S": "i2"} | ({} if weighted else {"C": "i1"})
    objects = {
        f"a/b/{letter}": root_object(root_axes(ndim), total(w).astype(kind), squares)
        for letter, kind in types.items()
    }
    assert [one.classname for one in objects.values()] == [f"TH{ndim}{x}" for x in types]
    objects["profile"] = root_object(
        root_axes(ndim), total(w * y), total(w * y * y), fBinEntries=total(w), fBinSumw2=squares
    )
    found = read(save(tmp_path / "a.root", objects))
    assert found.keys() == objects.keys()
    for name, actual in found.items():
        if name == "profile":
            assert_cells(actual, reference(ndim, "WeightedMean").fill(*columns, weight=w, sample=y))
        else:
            assert_cells(actual, reference(ndim, "Weight").fill(*columns, weight=w))
        assert actual.label == "A title"
        for axis, x, edges in zip(actual.axes, "xyz", EDGES, strict=False):
            assert (axis.name, axis.label) == (f"{x}axis", f"{x} [GeV]")
            assert_allclose(axis.edges, edges)


def labelled(labels, contents, bits=0):
    """`labels` are by bin number, in the order in which they were set."""
    texts = [identify.to_TObjString(text) for text in labels.values()]
    for text, number in zip(texts, labels, strict=True):
        text._bases[0]._members["@fUniqueID"] = number
    options = {"fLabels": identify.to_THashList(texts), "fBits2": bits}
    axis = identify.to_TAxis("xaxis", "", len(contents) - 2, 0.0, 3.0, **options)
    return root_object({"fXaxis": axis}, np.array(contents, float))


def test_labels(read, tmp_path):
    objects = {
        "shuffled": labelled({3: "c", 1: "a", 2: "b"}, [1, 2, 3, 4, 5]),
        "spare": labelled({1: "a", 2: "b"}, [0, 2, 3, 0, 0], bits=3),
        "partly": labelled({1: "a"}, [0, 2, 3, 4, 0]),
        "twice": labelled({1: "a", 2: "a", 3: "b"}, [0, 2, 3, 4, 0]),
    }
    numbered = [(0, 1), (1, 2), (2, 3)], [0, 2, 3, 4, 0]
    found = read(save(tmp_path / "a.root", objects))
    assert {name: (list(h.axes[0]), h.values(flow=True).tolist()) for name, h in found.items()} == {
        "shuffled": (["a", "b", "c"], [2, 3, 4, 6]),
        "spare": (["a", "b"], [2, 3]),
        "partly": numbered,
        "twice": numbered,
    }


def counts(*values):
    return hist.Hist.new.Reg(2, 0, 2).Double().fill(values)


def test_latest_cycles_and_other_objects(read, tmp_path, caplog):
    with uproot.recreate(tmp_path / "a.root") as file:
        for name, one in [("h", counts(0)), ("h", counts(1, 1)), ("d/x", counts(0)), ("d/x", "a")]:
            file[name] = one
        file.mktree("Events", {"x": "f8"})
    found = read(tmp_path / "a.root")
    assert {name: h.values().tolist() for name, h in found.items()} == {"h": [0, 2]}
    (message,) = caplog.messages
    assert "'d/x' (TObjString), 'Events' (TTree)" in message


def test_names_that_uproot_cannot_look_up(read, tmp_path):
    with uproot.recreate(tmp_path / "a.root", compression=None) as file:
        file.update({"d_e/S_B": counts(0), "pt_0": counts(1), "a:b": counts(1, 1)})
    whole = (tmp_path / "a.root").read_bytes()
    (tmp_path / "a.root").write_bytes(whole.replace(b"S_B", b"S/B").replace(b"pt_0", b"pt;0"))
    found = {name: h.values().tolist() for name, h in read(tmp_path / "a.root").items()}
    assert found == {"d_e/S/B": [1, 0], "pt;0": [0, 1], "a:b": [0, 2]}


def test_to_root_replaces_its_file_whatever_the_labels(tmp_path):
    for rows in 1, 2:
        h = hist.Hist.new.StrCat(["a:b"], name="p").Reg(2, 0, 2).Double().fill("a:b", [0] * rows)
        binfleet.to_root({"d:e/f": h}, tmp_path / "a.root")
    assert binfleet.load(tmp_path / "a.root")["d:e/f/a:b"].values().tolist() == [2, 0]
    with pytest.raises(TypeError, match="'hists' is of type dict"):
        binfleet.to_root({"hists": {"d": h}}, tmp_path / "a.root")


def test_cutflows_with_other_labels_add_up(tmp_path):
    paths = [tmp_path / "a.root", tmp_path / "b.root"]
    for path, cuts in zip(paths, (["all", "e"], ["mu", "all"]), strict=True):
        cutflow = hist.Hist.new.StrCat([], name="cut", growth=True).Double().fill(cuts)
        binfleet.to_root(cutflow, path)
    binfleet.merge(tmp_path / "sum.h5", paths)
    (h,) = binfleet.load(tmp_path / "sum.h5").values()
    assert dict(zip(h.axes[0], h.values(), strict=True)) == {"all": 2, "e": 1, "mu": 1}


def test_bad_files_are_named(read, tmp_path):
    with pytest.raises(ValueError, match=r"a\.root: it holds no histograms, only 'note'"):
        read(save(tmp_path / "a.root", {"note": "text"}))
    whole = save(tmp_path / "a.root", {"h": counts(0)}).read_bytes()
    (tmp_path / "a.root").write_bytes(whole[:1700])
    with pytest.raises(ValueError, match=r"a\.root: "):
        read(tmp_path / "a.root")


def test_a_file_counts_once(fleet, tmp_path):
    first = save(tmp_path / "a.root", {"h": counts(0, 0)})
    weighted = hist.Hist.new.Reg(2, 0, 2).Weight().fill([0, 1], weight=3)
    second = save(tmp_path / "b.root", {"h": weighted})
    copy = shutil.copy(first, tmp_path / "copy.root")
    assert binfleet.merge(tmp_path / "sum.h5", [first, second, copy]) == [copy]
    book = fleet.restore(uuid.uuid4().hex, first)
    for path in copy, second, second, tmp_path / "sum.h5":
        fleet.restore(book.name, path, add=True)
    for total in book["h"], binfleet.load(tmp_path / "sum.h5")["h"]:
        assert (total.values().tolist(), total.variances().tolist()) == ([5, 3], [11, 9])
    book.delete()


@pytest.mark.parametrize("storage", ["Weight", "Mean", "WeightedMean"])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_what_to_root_writes_comes_back(read, tmp_path, ndim, storage):
    columns, w, _ = sample(ndim, storage != "Mean")
    options = {"weight": w} if storage != "Mean" else {}
    options |= {"sample": columns[0] ** 2} if storage != "Weight" else {}
    original = reference(ndim, storage).fill(*columns, **options)
    binfleet.to_root({"h": original}, tmp_path / "a.root")
    found = read(tmp_path / "a.root")["h"]
    assert_array_equal(found.axes[-1].edges, EDGES[ndim - 1])
    with np.errstate(invalid="ignore"):
        for method in "values", "counts", "variances":
            got, wanted = (getattr(h, method)(flow=True) for h in (found, original))
            assert_allclose(got, wanted, rtol=1e-8)


@pytest.mark.parametrize("suffix", ["h5", "json", "root"])
def test_load_takes_names(new_book, tmp_path, suffix):
    book = new_book({name: counts() for name in ("a", "b", "d/c")})
    book["d/c"].fill([0.5, 1.5, 1.5])
    path = tmp_path / f"book.{suffix}"
    binfleet.to_root(book, path) if suffix == "root" else book.snapshot(path)
    found = binfleet.load(path, ["d/c", "b", "d/c"])
    assert [(n, h.values().tolist()) for n, h in found.items()] == [("d/c", [1, 2]), ("b", [0, 0])]
    assert binfleet.load(path, []) == {}
    with pytest.raises(binfleet.NotFoundError, match=r"no histogram 'c'; it has 'a', 'b', 'd/c'"):
        binfleet.load(path, names=["a", "c"])
    with pytest.raises(TypeError, match="list of names"):
        binfleet.load(path, "a")


def test_load_leaves_the_others_unread(new_book, tmp_path):
    axes = [hist.axis.Regular(10**4, 0, 1, name=name) for name in "xyz"]
    book = new_book({"huge": binfleet.Spec(*axes), "small": counts()})
    book.snapshot(tmp_path / "book.h5")
    with pytest.raises(binfleet.CapacityError):
        binfleet.load(tmp_path / "book.h5")
    assert list(binfleet.load(tmp_path / "book.h5", ["small"])) == ["small"]


BOOKED_AXES = {
    "regular": (hist.axis.Regular(3, 0.1, 0.7, name="x"), [0, 0.2, 0.25, 0.6, 1]),
    "log": (hist.axis.Regular(3, 1, 9, name="x", transform=hist.axis.transform.log), [0.5, 2, 2]),
    "falling": (hist.axis.Regular(3, 1, 0, name="x"), [2, 0.9, 0.9, 0.5]),
    "no flow": (hist.axis.Variable([0, 1, np.inf], name="x", flow=False), [0.5, 7, 7]),
    "integer": (hist.axis.Integer(-1, 2, name="x", underflow=False), [0, 0, 1, 5]),
    "circular": (hist.axis.Regular(3, 0, 3, name="x", circular=True), [0, 4, 4]),
    "boolean": (hist.axis.Boolean(name="x"), [True, True, False]),
    "labels": (hist.axis.StrCategory(["b", "a"], name="x"), ["a", "a", "other"]),
    "growing": (hist.axis.IntCategory([], name="x", growth=True), [7, 3, 3]),
}


@pytest.mark.parametrize("storage", ["Double", "Int64", "Weight", "Mean", "WeightedMean"])
def test_a_root_file_is_added_to_the_axes_and_storage_of_a_book(fleet, new_book, tmp_path, storage):
    templates = {name: hist.Hist(axis, storage=storage) for name, (axis, _) in BOOKED_AXES.items()}
    templates["2d"] = hist.Hist(BOOKED_AXES["integer"][0], hist.axis.Boolean(), storage=storage)
    columns = {name: [values] for name, (_, values) in BOOKED_AXES.items()}
    columns["2d"] = [[0, 1, 1], [True, False, False]]
    book, expected = new_book(templates), {}
    for name, values in columns.items():
        options = {"sample": np.arange(len(values[0]))} if "Mean" in storage else {}
        options |= {"weight": 0.5} if "Weight" in storage else {}
        book[name].fill(*values, **options)
        expected[name] = templates[name].copy().fill(*values, **options).fill(*values, **options)
    binfleet.to_root(book, tmp_path / "a.root")
    for _ in range(2):
        fleet.restore(book.name, tmp_path / "a.root", add=True)
    for name, found in book.to_hists().items():
        assert found.axes == expected[name].axes
        with np.errstate(invalid="ignore", divide="ignore"):
            for method in "values", "counts", "variances":
                got, wanted = (getattr(h, method)(flow=True) for h in (found, expected[name]))
                assert_allclose(got, wanted, rtol=1e-12, err_msg=name)


def test_a_weighted_root_file_leaves_double_storage_without_variances(fleet, new_book, tmp_path):
    book = new_book({"h": hist.Hist.new.Reg(2, 0, 2, name="x").Double()})
    weighted = hist.Hist.new.Reg(2, 0, 2).Weight().fill([0, 1], weight=3)
    fleet.restore(book.name, save(tmp_path / "a.root", {"h": weighted}), add=True)
    assert (book["h"].values().tolist(), book["h"].to_hist().variances()) == ([3, 3], None)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (hist.Hist.new.Reg(2, 0, 2.001, name="x").Weight(), "axis 'x': the edges differ"),
        (hist.Hist.new.Reg(2, 0, 2, flow=False).Weight(), "entries in overflow"),
        (hist.Hist.new.IntCat([0, 1]).Weight(), "only one of them has labels"),
        (hist.Hist.new.Reg(2, 0, 2).Int64(), "not integers"),
        (hist.Hist.new.Reg(2, 0, 2).Mean(), "is a profile"),
        (hist.Hist.new.Reg(2, 0, 2).Bool().Weight(), "it has 1 axes"),
    ],
)
def test_a_root_file_that_does_not_fit_is_refused(fleet, new_book, tmp_path, template, cause):
    book = new_book({"h": template})
    weighted = hist.Hist.new.Reg(2, 0, 2).Weight().fill([0, 3], weight=0.5)
    with pytest.raises(ValueError, match=rf"a\.root: histogram 'h': .*{cause}"):
        fleet.restore(book.name, save(tmp_path / "a.root", {"h": weighted}), add=True)
    assert book.tasks() == []
