"""ROOT files, read back with uproot."""

import hist
import numpy as np
import pytest
import uproot
from hist import axis
from numpy.testing import assert_allclose, assert_array_equal

import binfleet

X = axis.Regular(4, 0, 4, name="x", label="p_{T} [GeV]")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shapes.root"


def labels(name, *values):
    return axis.StrCategory(values, name=name, growth=True)


def read(path):
    with path.open("rb") as stream, uproot.open(stream) as file:
        return dict(file.items(cycle=False, filter_classname="TH*"))


@pytest.mark.parametrize("kept", [[X], [X, axis.Variable([0, 1, 3], name="y")]], ids=["1D", "2D"])
def test_a_histogram_for_each_combination(create, path, kept):
    rng = np.random.default_rng(0)
    expected = hist.Hist(labels("syst"), *kept, labels("process"), storage="Weight")
    columns = {one.name: rng.uniform(-1, 5, 999) for one in kept} | {
        "process": rng.choice(["tt", "wjets", "data"], 999),
        "syst": rng.choice(["up", "down"], 999),
        "weight": rng.integers(-4, 20, 999) / 4,
    }
    binfleet.to_root(create(expected).fill(**columns), path)
    expected.fill(**columns)
    written = read(path)
    assert len(written) == 6
    for key, actual in written.items():
        process, syst = key.split("_")
        piece = expected[{"process": process, "syst": syst}]
        assert actual.classname == f"TH{len(kept)}D"
        assert_array_equal(actual.values(flow=True), piece.values(flow=True))
        assert_allclose(actual.errors(flow=True) ** 2, piece.variances(flow=True), rtol=1e-14)
        for i, one in enumerate(kept):
            assert_array_equal(actual.axis(i).edges(), one.edges)
            assert actual.axis(i).member("fTitle") == one.label


@pytest.mark.parametrize(
    ("one", "edges", "values"),
    [
        (axis.Regular(2, 1, 5, underflow=False), [1, 3, 5], [0, 2, 0, 3]),
        (axis.Regular(2, 1, 5, overflow=False), [1, 3, 5], [1, 2, 0, 0]),
        (axis.Regular(2, 5, 1), [1, 3, 5], [1, 2, 0, 3]),
        (axis.Regular(2, 1, 9, transform=axis.transform.sqrt), [1, 4, 9], [1, 2, 3, 0]),
        (axis.Regular(2, 0, 4, circular=True), [0, 2, 4], [0, 1, 5, 0]),
        (axis.Variable([1e-9, 2e-9, 9e-9]), [1e-9, 2e-9, 9e-9], [1, 0, 0, 5]),
        (axis.Integer(1, 3), [1, 2, 3], [1, 0, 2, 3]),
        (axis.Boolean(), [0, 1, 2], [0, 1, 5, 0]),
    ],
)
def test_axes_keep_their_flow(path, one, edges, values):
    binfleet.to_root(hist.Hist(one, storage="Int64").fill([0, 2, 2, 6, 6, 6]), path, "h")
    actual = read(path)["h"]
    assert_array_equal(actual.axis().edges(), edges)
    assert_array_equal(actual.values(flow=True), values)
    assert_array_equal(actual.variances(flow=True), values)


def test_a_projection_with_directories_and_integer_labels(path):
    mass = axis.IntCategory([125, 1000], name="mass")
    h = binfleet.Hist(X, labels("region"), mass, labels("syst"))
    h.fill(x=[1, 2], region="sr", mass=125, syst=["a", "b"])
    binfleet.to_root(h.project("region", "mass", "x"), path, "{region}/m{mass:04d}")
    assert {key: one.values().sum() for key, one in read(path).items()} == {
        "sr/m0125": 2,
        "sr/m1000": 0,
    }


def test_a_cutflow_has_labelled_bins(path):
    h = hist.Hist(labels("cut"), labels("process")).fill(["all", "all", "b tag"], "tt")
    binfleet.to_root(h, path, "{process}")
    actual = read(path)["tt"]
    assert dict(zip(actual.axis().labels(), actual.values(), strict=True)) == {"all": 2, "b tag": 1}


def test_labels_and_paths_stay_text(tmp_path):
    names = {"Z/γ*": "Z_γ*", "a;1": "a_1", "{x}": "{x}", "../\x1b": "..__", "c:d": "c:d"}  # noqa: RUF001
    path = tmp_path / "a.root:b"
    binfleet.to_root(hist.Hist(X, labels("p.q", *names)), path, "{p.q}")
    titles = {key: one.title for key, one in read(path).items()}
    assert titles == {key: f"p.q={label}" for label, key in names.items()}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("axes", "name", "message"),
    [
        ([X, labels("p", "a_b", "a"), labels("s", "c", "b_c")], "{p}_{s}", "one name, 'a_b_c'"),
        ([X, labels("p", "a/b", "a;b")], "{p}", "one name, 'a_b'"),
        ([X, labels("p", "a"), labels("s", "b", "c")], "{p}", "lacks axis 's'"),
        ([X, labels("p", "a")], "{process}", "unknown axis 'process'"),
        ([X, labels("p", "a")], "{p}{x}", "unknown axis 'x'"),
        ([X, labels("p", "a")], "{p.upper}", "unknown axis"),
        ([X, labels("p", "a")], "{}", "unknown axis"),
        ([X, axis.Boolean(), axis.Boolean()], "h", "leaves 3 axes"),
        ([labels("p", "a")], "{p}", "leaves 0 axes"),
        ([X, labels("p", "")], "{p}", "no path"),
        ([X, labels("p", "..")], "{p}/h", "no path"),
        ([X], "h;1", "no path"),
    ],
)
def test_bad_patterns_write_nothing(path, axes, name, message):
    with pytest.raises(ValueError, match=message):
        binfleet.to_root(hist.Hist(*axes), path, name)
    assert not list(path.parent.iterdir())


def test_a_missing_folder_and_several_histograms_are_refused(path):
    with pytest.raises(FileNotFoundError, match=r"no folder.*a\.root"):
        binfleet.to_root(hist.Hist(X), path / "a.root", "h")
    with pytest.raises(TypeError, match="one histogram, not dict"):
        binfleet.to_root({"h": hist.Hist(X)}, path, "h")


def test_means_are_refused(path):
    with pytest.raises(ValueError, match="Mean"):
        binfleet.to_root(hist.Hist(X, storage="Mean"), path, "h")


def test_what_root_cannot_have_is_warned_of(path):
    with pytest.warns(UserWarning, match="Weight storage"):
        binfleet.to_root(hist.Hist(X).fill([0], weight=-4), path, "h")
    assert read(path)["h"].errors()[0] == 2
    h = hist.Hist(X, axis.StrCategory(["a"], name="p")).fill(0, ["a", "other"])
    with pytest.warns(UserWarning, match="axis 'p' has entries"):
        binfleet.to_root(h, path, "{p}")
    assert read(path)["a"].values().sum() == 1


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    binfleet.to_root(hist.Hist(X), path, "old")

    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr(uproot.WritableDirectory, "update", full_disk)
    with pytest.raises(OSError, match="no space"):
        binfleet.to_root(hist.Hist(X), path, "new")
    assert list(read(path)) == ["old"]
    assert list(path.parent.iterdir()) == [path]
