"""binfleet.dask.fill_files against plain hist."""

import importlib
from functools import partial

import awkward as ak
import dask
import numpy as np
import pytest
import uproot
from dask_samples import assert_same, rows

from binfleet import ConflictError
from binfleet.dask import Summary, fill_files

ROWS = rows(1000)


def fill_a(task, events):
    task["a"].fill("tt", events.x, weight=events.w)


def write(path, table):
    if path.suffix == ".parquet":
        table.to_parquet(path, row_group_size=100)
        return
    with uproot.recreate(path) as file:
        file.mktree("Events", {"x": "float64", "w": "float64"})
        if len(table):
            file["Events"].extend({name: table[name].to_numpy() for name in ("x", "w")})


@pytest.fixture(params=[".root", ".parquet"])
def files(request, tmp_path):
    """Three files, of which one is empty."""
    paths = [tmp_path / f"part {index}{request.param}" for index in range(3)]
    for path, table in zip(paths, [ROWS[:700], ROWS[:0], ROWS[700:]], strict=True):
        write(path, table)
    return paths


@pytest.fixture
def fill(book, files):
    tree = "Events" if files[0].suffix == ".root" else None
    return partial(fill_files, book, tree=tree, chunk_rows=200)


def test_files_count_once(book, template, files, fill, client):
    assert fill("mc", files[:1], fill_a) == Summary(counted=4, skipped=0)
    assert fill("mc", files[::-1], fill_a) == Summary(counted=2, skipped=4)
    assert_same(book["a"], template.fill("tt", ROWS.x, weight=ROWS.w))


def test_a_rerun_does_one_chunk_again_and_sees_changed_corrections(book, files, fill, tmp_path):
    def corrected(task, events):
        with (tmp_path / "calls").open("a") as calls:
            calls.write(".")
        task["a"].fill("tt", events.x, weight=float((tmp_path / "scale").read_text()))

    (tmp_path / "scale").write_text("2")
    fill("mc", files[:1], corrected)
    assert fill("mc", files[:1], corrected) == Summary(counted=0, skipped=4)
    assert (tmp_path / "calls").read_text() == "." * 5
    (tmp_path / "scale").write_text("2.01")
    with pytest.raises(ConflictError, match="other contents"):
        fill("mc", files, corrected)
    assert book["a"].sum(flow=True).value == 1400


def test_unseeded_random_numbers_pass_only_within_their_run(book, fleet, tmp_path):
    def smeared(task, events):
        task["a"].fill("tt", events.x + np.random.default_rng().normal(size=len(events)))

    write(path := tmp_path / "a.parquet", ROWS)
    assert fill_files(book, "mc", [path], smeared) == Summary(counted=1, skipped=0)
    assert fill_files(book, "mc", [path], smeared) == Summary(counted=0, skipped=1)
    with pytest.raises(ConflictError, match="allow_changes"):
        fill_files(fleet[book.name], "mc", [path], smeared)


def test_another_spelling_is_the_same_file(files, fill, monkeypatch):
    fill("mc", files, fill_a)
    monkeypatch.chdir(files[0].parent)
    assert fill("mc", [f"./{files[0].name}"], fill_a) == Summary(counted=0, skipped=4)
    assert fill("twice", [files[0], files[0].name], fill_a) == Summary(counted=4, skipped=4)


def test_other_spellings_of_a_tree_or_a_path_count_once(book, tmp_path):
    write(tmp_path / "a.root", ROWS)
    for tree, counted in ("Events", 1), ("/Events", 0), ("Events;1", 0):
        assert fill_files(book, "mc", [tmp_path / "a.root"], fill_a, tree=tree).counted == counted
    write(path := tmp_path / "a.parquet", ROWS)
    assert fill_files(book, "mc", [path, f"file://{path}"], fill_a) == Summary(1, 1)


@pytest.mark.parametrize(("columns", "cause"), [([], "empty"), (["x", "wieght"], "'wieght'")])
def test_wrong_columns_are_refused(book, tmp_path, columns, cause):
    write(tmp_path / "a.root", ROWS)
    with pytest.raises(ValueError, match=cause):
        fill_files(book, "mc", [tmp_path / "a.root"], fill_a, tree="Events", columns=columns)


def test_an_edit_to_an_imported_function_is_noticed(book, tmp_path, monkeypatch):
    write(tmp_path / "a.parquet", ROWS)
    monkeypatch.syspath_prepend(tmp_path)
    source = 'def fill(task, events):\n    task["a"].fill("tt", events.x[events.x > {}])\n'
    (tmp_path / "analysis.py").write_text(source.format(0))
    module = importlib.import_module("analysis")
    with dask.config.set(scheduler="synchronous"):
        fill_files(book, "mc", [tmp_path / "a.parquet"], module.fill)
        (tmp_path / "analysis.py").write_text(source.format(0.5))
        with pytest.raises(ValueError, match="other contents"):
            fill_files(book, "mc", [tmp_path / "a.parquet"], importlib.reload(module).fill)


def test_allow_changes_resumes_a_file_that_has_grown(book, template, tmp_path):
    write(path := tmp_path / "a.parquet", ROWS[:500])
    fill_files(book, "mc", [path], fill_a, chunk_rows=100)
    write(path, ROWS)
    assert fill_files(book, "mc", [path], fill_a, chunk_rows=100, allow_changes=True).counted == 5
    assert_same(book["a"], template.fill("tt", ROWS.x, weight=ROWS.w))


def test_a_key_is_refused_for_another_function(book, template, files, fill):
    def filler(name):
        return lambda task, events: task[name].fill("tt", events.x)

    fill("mc", files, filler("a"))
    with pytest.raises(ValueError, match="other contents"):
        fill("mc", files, filler("b"))
    assert fill("mc", files, filler("b"), allow_changes=True) == Summary(counted=0, skipped=6)
    assert fill("mc b", files, filler("b")) == Summary(counted=6, skipped=0)
    template.fill("tt", ROWS.x)
    assert_same(book["a"], template)
    assert_same(book["b"], template)


def test_other_chunks_are_refused_before_any_counts(book, files, fill):
    fill("mc", files[:1], fill_a)
    with pytest.raises(ValueError, match="other chunks"):
        fill("mc", files[::-1], fill_a, chunk_rows=300, allow_changes=True)
    assert len(book.tasks()) == 4


def test_only_the_columns_are_read(files, fill):
    seen = []
    fill("mc", files, lambda task, events: seen.append(events.fields), columns=["w"])
    assert seen == [["w"]] * 6


def test_jagged_columns(book, template, shared_dir):
    def muons(task, events):
        task["a"].fill_flattened(process="zz", x=events.Muon_Px / 50)

    path = shared_dir / "data" / "uproot-HZZ.root"
    options = {"tree": "events", "columns": ["Muon_*"], "chunk_rows": 1000}
    assert fill_files(book, "zz", [path], muons, **options).counted == 3
    with uproot.open({path: "events"}) as tree:
        assert_same(book["a"], template.fill("zz", ak.flatten(tree["Muon_Px"].array() / 50)))


def test_bad_arguments_are_named(book, tmp_path):
    path = tmp_path / "a.root"
    write(path, ROWS)
    for files, options, error, message in [
        (str(path), {"tree": "Events"}, TypeError, "must be lists"),
        ([path], {"tree": "Events", "columns": "x"}, TypeError, "must be lists"),
        ([path], {"tree": "Events", "chunk_rows": 0}, ValueError, "chunk_rows"),
        ([path], {"tree": "Muons"}, KeyError, "Muons"),
        ([path], {}, ValueError, "ROOT needs tree="),
        ([path, tmp_path / "b.root"], {"tree": "Events"}, FileNotFoundError, "b.root"),
    ]:
        with pytest.raises(error, match=message):
            fill_files(book, "mc", files, fill_a, **options)
    assert book.tasks() == []
