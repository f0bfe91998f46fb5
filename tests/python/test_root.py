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
        return dict(file.items(cycle=False, filter_classname=["TH*", "TProfile*"]))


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
        ([X, axis.Boolean(), axis.Boolean(), axis.Boolean()], "h", "leaves 4 axes"),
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


def test_a_missing_folder_and_a_list_are_refused(path):
    with pytest.raises(FileNotFoundError, match=r"no folder.*a\.root"):
        binfleet.to_root(hist.Hist(X), path / "a.root", "h")
    with pytest.raises(TypeError, match="a dict of them or a book, not list"):
        binfleet.to_root([hist.Hist(X)], path, "h")


@pytest.mark.parametrize("storage", ["Mean", "WeightedMean"])
@pytest.mark.parametrize("kept", [[X], [X, axis.Variable([0, 1, 3], name="y")]], ids=["1D", "2D"])
def test_means_become_profiles(create, path, kept, storage):
    rng = np.random.default_rng(1)
    columns = {one.name: rng.uniform(-1, 5, 999) for one in kept}
    y, w = rng.normal(5, 2, 999), np.ones(999)
    if storage == "WeightedMean":
        w = columns["weight"] = rng.uniform(0.5, 2, 999)
    filled = create(hist.Hist(*kept, storage=storage)).fill(**columns, sample=y)
    binfleet.to_root(filled, path, "h")
    actual = read(path)["h"]
    assert actual.classname == ["TProfile", "TProfile2D"][len(kept) - 1]
    bins = np.transpose([np.digitize(columns[one.name], one.edges) for one in kept])
    for place in np.ndindex(actual.values(flow=True).shape):
        rows = (bins == place).all(axis=1)
        mean, count = (
            np.average(y[rows], weights=w[rows]),
            w[rows].sum() ** 2 / (w[rows] ** 2).sum(),
        )
        error = np.sqrt(np.average((y[rows] - mean) ** 2, weights=w[rows]) / count)
        found = [read_out(flow=True)[place] for read_out in (actual.values, actual.errors)]
        assert_allclose([*found, actual.counts(flow=True)[place]], [mean, error, count], rtol=1e-10)
    inner = ((bins > 0) & (bins <= [one.size for one in kept])).all(axis=1)
    assert actual.member("fEntries") == pytest.approx(w.sum() ** 2 / (w * w).sum())
    assert actual.member(f"fTsumw{'yz'[len(kept) - 1]}2") == pytest.approx((w * y * y)[inner].sum())


def test_entries_and_statistics(path):
    x, y, w = np.array([[0.5, 1.5, 3.5, 9], [2.5, 0.5, 0.5, 0.5], [1, 2, -0.5, 4]])
    plane = hist.Hist(X, axis.Regular(4, 0, 4, name="y"), storage="Weight")
    binfleet.to_root(plane.fill(x, y, weight=w), path, "h")
    terms = {"": 1, "2": w, "x": x, "x2": x * x, "y": y, "y2": y * y, "xy": x * y}
    actual = read(path)["h"]
    for name, term in terms.items():
        assert actual.member(f"fTsumw{name}") == (w * term)[:3].sum()
    assert actual.member("fEntries") == pytest.approx(w.sum() ** 2 / (w * w).sum())
    binfleet.to_root(
        hist.Hist(axis.Variable([0, 1, np.inf])).fill([-1, 0.5, 7]), path, "h", force=True
    )
    assert [read(path)["h"].member(name) for name in ("fEntries", "fTsumwx")] == [3, 1.5]


def test_errors_that_would_be_wrong_are_refused(create, path):
    counts = create(hist.Hist(X)).fill([0.5])
    negative = hist.Hist(X, storage="Weight")
    negative[0] = (1, -1)
    for h, way_out in [
        (create(hist.Hist(X)).fill([0], weight=3), "Weight storage"),
        (counts - counts, "Weight storage"),
        (counts * 2, "Weight storage"),
        (negative, "negative variance"),
        (create(hist.Hist(X, storage="Mean")).fill([0], weight=3, sample=1), "WeightedMean"),
        (hist.Hist(X, storage="Mean").fill([0], weight=0.5, sample=[1]), "WeightedMean"),
        (hist.Hist(X, storage="Mean").fill([0, 0], sample=[1e9, 1e9 + 1]), "offset"),
    ]:
        with pytest.raises(ValueError, match=way_out):
            binfleet.to_root(h, path, "h")
    assert not list(path.parent.iterdir())


def test_entries_without_a_label_are_written(path):
    h = hist.Hist(axis.IntCategory([7], name="m"), axis.StrCategory(["a"], name="cut"))
    binfleet.to_root(h.fill([7, 7, 7, 8], ["a", "b", "b", "a"]), path, "m{m:02d}")
    assert {key: one.values(flow=True).tolist() for key, one in read(path).items()} == {
        "m07": [0, 1, 2],
        "moverflow": [0, 1, 0],
    }


@pytest.mark.parametrize("overflow", [True, False])
def test_nan_bins_are_written(create, path, overflow):
    h = create(hist.Hist(axis.Regular(1, 0, 1, name="x", overflow=overflow)), nanflow=["x"])
    binfleet.to_root(h.fill([0.5, np.nan, np.nan]), path, "h")
    assert read(path)["h"].values(flow=True).tolist() == [0, 1, 2]


def shapes(*processes):
    return hist.Hist(X, labels("p")).fill(0, list(processes))


def test_its_own_output_is_replaced_if_nothing_is_lost(path):
    binfleet.to_root(shapes("a"), path, "d/{p}")
    binfleet.to_root(shapes("a", "a", "b"), path, "d/{p}")
    with pytest.raises(FileExistsError, match=r"'d/b'.*force=True"):
        binfleet.to_root(shapes("a"), path, "d/{p}")
    assert {key: one.values().sum() for key, one in read(path).items()} == {"d/a": 2, "d/b": 1}
    binfleet.to_root(shapes("a"), path, "d/{p}", force=True)
    assert list(read(path)) == ["d/a"]


def test_another_variable_of_the_same_name_needs_force(path):
    def of(variable, bins):
        return hist.Hist(hist.axis.Regular(bins, 0, 1, name=variable)).fill([0.5])

    binfleet.to_root(of("pt", 2), path, "h")
    binfleet.to_root(of("pt", 4), path, "h")
    with pytest.raises(FileExistsError, match="would be lost"):
        binfleet.to_root(of("met", 4), path, "h")


@pytest.mark.parametrize("other", ["text", "uproot's", "added to", "edited"])
def test_other_files_need_force(path, other):
    binfleet.to_root(shapes("a"), path, "{p}")
    if other == "text":
        path.write_text("root of the matter")
    else:
        with (uproot.recreate if other == "uproot's" else uproot.update)(path) as file:
            file["fit" if other == "added to" else "a"] = hist.Hist(X).fill([1])
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="force=True"):
        binfleet.to_root(shapes("a", "fit"), path, "{p}")
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
    binfleet.to_root(shapes("b"), path, "{p}", force=True)
    assert list(read(path)) == ["b"]


def test_a_link_is_followed_and_the_mode_is_kept(path):
    link = path.with_name("link.root")
    link.symlink_to(path.name)
    path.touch(0o600)
    for _ in range(2):
        binfleet.to_root(shapes("a"), link, "{p}")
        assert link.is_symlink()
        assert (list(read(path)), path.stat().st_mode & 0o777) == (["a"], 0o600)
    with pytest.raises(FileExistsError, match="regular file"):
        binfleet.to_root(shapes("a"), path.parent, "{p}", force=True)


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    binfleet.to_root(hist.Hist(X), path, "old")

    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr(uproot.WritableDirectory, "update", full_disk)
    with pytest.raises(OSError, match="no space"):
        binfleet.to_root(hist.Hist(X), path, "new")
    assert list(read(path)) == ["old"]
    assert list(path.parent.iterdir()) == [path]


@pytest.fixture
def analysis(new_book):
    """Histograms with different category axes. Data has no variations."""
    book = new_book(
        {
            "sr/jets": hist.Hist(labels("syst"), X, labels("process"), storage="Weight"),
            "met": hist.Hist(X, labels("process"), storage="Weight"),
            "cuts": hist.Hist(labels("cut"), labels("process")),
            "plain": hist.Hist(X),
        }
    )
    book["sr/jets"].fill(x=1, syst=["nominal", "up", "nominal"], process=["tt", "tt", "data"])
    book["met"].fill(x=1, process="tt", weight=[2, -2])
    book["cuts"].fill(cut=["all", "all", "b"], process="tt")
    return book


def totals(path):
    return {key: (h.values().sum(), h.variances().sum()) for key, h in read(path).items()}


@pytest.mark.parametrize("form", [lambda book: book, dict, lambda book: book.to_hists()])
def test_a_book_has_default_names(analysis, path, form):
    filled = {f"sr/jets/{name}": (1, 1) for name in ("tt_nominal", "tt_up", "data_nominal")}
    filled |= {"met/tt": (0, 8), "cuts/tt": (3, 3)}
    binfleet.to_root(form(analysis), path, skip_empty=True)
    assert totals(path) == filled
    binfleet.to_root(form(analysis), path)
    assert totals(path) == filled | {"sr/jets/data_up": (0, 0), "plain": (0, 0)}


def test_a_function_names_the_input_of_a_fit(analysis, path):
    def name(histogram, process, syst):
        if histogram == "cuts" or process is None:
            return None
        process = {"data": "data_obs"}.get(process, process)
        return f"{histogram}/{process}" + ("" if syst in (None, "nominal") else f"_{syst}")

    analysis["plain"].fill([1], weight=2)  # Its errors are unknown, but it is left out.
    binfleet.to_root(analysis, path, name=name, skip_empty=True)
    assert set(read(path)) == {"sr/jets/tt", "sr/jets/tt_up", "sr/jets/data_obs", "met/tt"}


@pytest.mark.parametrize(
    ("name", "key"),
    [
        (None, "tt"),
        ("{histogram}_{process}", "met_tt"),
        (lambda process, syst="nominal": f"{process}_{syst}", "tt_nominal"),
        (lambda **given: "_".join(sorted(given.values())), "met_tt"),
    ],
)
def test_names_of_one_histogram(analysis, path, name, key):
    binfleet.to_root(analysis["met"], path, name)
    assert totals(path) == {key: (0, 8)}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("{histogram}/{process}_{syst}", "histogram 'met': .* unknown axis 'syst'"),
        (lambda histogram, proces: "", "takes 'proces'"),
        (lambda histogram, process: f"{histogram}{process}", "'sr/jets': .* lacks axis 'syst'"),
        (lambda process, syst: None if syst == "up" else process, "one name, 'tt'"),
        (lambda histogram, process: {"met": "a", "cuts": "a/b"}.get(histogram), "the directory"),
    ],
)
def test_bad_names_of_a_book_write_nothing(analysis, path, name, message):
    with pytest.raises(ValueError, match=message):
        binfleet.to_root(analysis, path, name)
    assert not list(path.parent.iterdir())


def test_a_book_keeps_its_nan_bins(new_book, path):
    template = hist.Hist(axis.Regular(1, 0, 1, name="x", overflow=False))
    book = new_book({"h": template}, nanflow=["x"])
    book["h"].fill([0.5, np.nan, np.nan])
    binfleet.to_root(book, path)
    assert read(path)["h"].values(flow=True).tolist() == [0, 1, 2]
