"""`binfleet fill` from ROOT trees, RNTuples and Parquet, and ROOT files in other commands."""

import subprocess
import sys
from decimal import Decimal

import awkward as ak
import hist
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import uproot
from program import assert_same

from binfleet import _table_reader

ENTRIES = 120_000  # More than one chunk.


def events(entries=ENTRIES):
    rng = np.random.default_rng(0)
    counts = rng.poisson(1.5, entries)
    return {
        "pt": ak.unflatten(rng.exponential(30, counts.sum()).astype("f4"), counts),
        "w": rng.integers(1, 9, entries) / 4,
        "n": counts.astype("u2"),
        "good": rng.random(entries) < 0.5,
        "tag": ak.Array(["a", "bb"])[rng.integers(0, 2, entries)],
    }


def write(path, kind, columns):
    if kind == "parquet":
        ak.to_parquet(ak.Array(columns), path, row_group_size=50_000)
        return
    with uproot.recreate(path) as file:
        make = file.mktree if kind == "tree" else file.mkrntuple
        table = make("d/Events", {name: array[:70] for name, array in columns.items()})
        table.extend({name: array[70:] for name, array in columns.items()})


@pytest.mark.parametrize("kind", ["tree", "rntuple", "parquet"])
def test_a_file_counts_once(installed, book, kind):
    columns = events()
    write(installed.folder / "a", kind, columns)
    jets = hist.Hist.new.Reg(9, 0, 90, name="pt").StrCat(["a", "bb"], name="tag").Weight()
    flat = hist.Hist.new.Int(0, 4, name="n").Bool(name="good").Weight()
    installed.book(book, {"jets": jets, "flat": flat})
    assert "counted 120,000 rows" in installed("fill", book, "a", "--weight=W", "--hist=flat")
    copy = installed.write("copy", (installed.folder / "a").read_bytes())
    first, second = installed("fill", book, "a", copy, "--weight=w").splitlines()
    assert "counted 120,000 rows" in first
    assert "skipped" in second
    assert "other contents" in installed.error("fill", book, "a")
    write(installed.folder / "a", kind, events(100))
    assert "a: " in installed.error("fill", book, "a", "--weight=w")

    def each_jet(name):
        return np.repeat(np.array(columns[name].tolist()), columns["n"])

    jets.fill(ak.flatten(columns["pt"]).to_numpy(), each_jet("tag"), weight=each_jet("w"))
    assert_same(installed.read(f"{book}/jets"), jets)
    flat.fill(columns["n"], columns["good"], weight=columns["w"])
    assert_same(installed.read(f"{book}/flat"), flat)


@pytest.mark.parametrize("kind", ["rntuple", "parquet"])
def test_fields_of_records_from_a_pipe(installed, book, kind):
    pt = events(100)["pt"]
    write(installed.folder / "a", kind, {"Jet": ak.zip({"eta": -pt, "pt": pt})})
    installed("book", book, "h=Jet.pt:9:0:90")
    installed("fill", book, "--key=k", stdin=(installed.folder / "a").read_bytes())
    expected = hist.Hist.new.Reg(9, 0, 90, name="Jet.pt").Double().fill(ak.flatten(pt))
    assert_same(installed.read(book), expected)


def test_missing_values_dictionaries_and_arrays_of_a_fixed_size(installed, book):
    table = {
        "x": pa.array([[0, 1], [1, 1], [0, 0]], pa.list_(pa.float64(), 2)),
        "tag": pa.array(["b", None, "a"]).dictionary_encode(),
        "w": [1.0, 2.0, 4.0],
    }
    pyarrow.parquet.write_table(pa.table(table), installed.folder / "a")
    installed("book", book, "h=tag:strcat,x:int:0:2")
    installed("fill", book, "a", "--weight=w")
    assert installed.read(book).values().tolist() == [[1, 1], [8, 0]]


def test_a_data_frame_keeps_its_categories_and_its_nans(installed, book):
    frame = pd.DataFrame(
        {
            "tag": pd.Categorical(["b", "a", "b", "a"], categories=["unused", "a", "b"]),
            "x": [0.5, np.nan, 1.5, 0.5],
            "w": pd.array([1, 2, 4, None], "Float64"),
        }
    )
    frame.to_parquet(installed.folder / "a", row_group_size=3)
    expected = hist.Hist.new.StrCat([], name="tag", growth=True).Reg(2, 0, 2, name="x").Weight()
    installed.book(book, {"h": expected})
    installed("fill", book, "a", "--weight=w")
    assert_same(installed.read(book), expected.fill(["b", "a", "b"], frame.x[:3], weight=[1, 2, 4]))


def test_types_of_arrow_that_awkward_lacks(installed, book):
    table = {
        "tag": pa.array(["b", "a", "b"], pa.string_view()),
        "jet": [[{"x": Decimal("0.3"), "other": Decimal(1)}, None], None, [{"x": Decimal("0.1")}]],
        "unused": pa.array([[("a", 1)], [], []], pa.map_(pa.string(), pa.int8())),
    }
    pyarrow.parquet.write_table(pa.table(table), installed.folder / "a")
    axes = hist.Hist.new.StrCat(["a", "b"], name="tag").Var([0.1, 0.3, 0.30001], name="jet.x")
    installed.book(book, {"h": axes.Double()})
    installed("fill", book, "a")
    assert installed.read(book).values().tolist() == [[0, 0], [1, 1]]


def test_a_list_of_records_with_no_name(installed, book):
    ak.to_parquet(ak.Array([[{"x": 0}, {"x": 0}], [], [{"x": 1}]]), installed.folder / "a")
    installed("book", book, "h=x:int:0:2")
    installed("fill", book, "a")
    assert installed.read(book).values().tolist() == [2, 1]


def test_branches_of_one_name_keep_their_own_values(tmp_path):
    """As those of two split objects have, which uproot cannot write."""
    with uproot.recreate(tmp_path / "a.root", compression=None) as file:
        file.mktree("T", {"pt_one": np.array([1.0]), "pt_two": np.array([2.0])})
    (tmp_path / "b.root").write_bytes((tmp_path / "a.root").read_bytes().replace(b"_two", b"_one"))
    table = _table_reader.open_table("root", str(tmp_path / "b.root"), "")
    ((_, columns),) = table.chunks({0, 1})
    assert [column.tolist() for column in columns.values()] == [[1], [2]]


def test_trees_and_columns_are_named(installed, book):
    with uproot.recreate(installed.folder / "a.root") as file:
        file.mktree("one", {"x": np.array([0.5]), "n": np.array([1.0])})
        file.mktree("two", {"x": np.array([0.5, 0.5]), "n": np.array([1.0, 1.5])})
        file.mktree("odd", {"x": ak.Array([[1.0], [2, 3]]), "n": ak.Array([[1, 2], [3]])})
    installed("book", book, "h=x:1:0:1", "both=x:1:0:1,n:int:0:2")
    fill = "fill", book, "a.root"
    assert "'one', 'two', 'odd'; choose one with --tree" in installed.error(*fill)
    assert "no tree 'three'" in installed.error(*fill, "--tree=three")
    assert "no column 'w' for the weight" in installed.error(*fill, "--tree=one", "--weight=w")
    assert "column 'n': 1.5 is not an integer" in installed.error(*fill, "--tree=two")
    assert "['x', 'n'] make no rows" in installed.error(*fill, "--tree=odd")
    whole = (installed.folder / "a.root").read_bytes()
    assert "cut short" in installed.error("fill", book, "--tree=one", stdin=whole[:400])
    assert installed("tasks", book) == ""
    for tree in "one", "two":
        installed(*fill, "--tree", tree, "--hist=h")
    assert installed.read(f"{book}/h").sum() == 3


def test_the_message_says_what_to_install(cli, book):
    write(cli.folder / "a.root", "tree", events(100))
    cli("book", book, "h=n:int:0:9")
    for command in ("fill", book), ("merge", "-o", "sum.h5"):
        assert "pip install 'binfleet[files]'" in cli.error(*command, "a.root")
    assert "binfleet restore" in cli.error("show", "a.root")
    cli.write("sitecustomize.py", "import sys; sys.modules['uproot'] = None")
    cli.env["PYTHONPATH"] = f"{cli.folder}:{cli.env.get('PYTHONPATH', '')}"
    cli.env["BINFLEET_PYTHON"] = sys.executable
    assert "takes uproot: pip install" in cli.error("fill", book, "a.root")


def test_the_entry_point_reads_a_real_file(cli, book, shared_dir):
    path = shared_dir / "data" / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    cli("book", book, "h=Jet_pt:20:0:200,nMuon:int:0:3")
    cli.write("uproot.py", "raise SystemExit('imported from the working folder')")
    entry_point = [sys.executable, "-Pc", "from binfleet._programs import binfleet; binfleet()"]
    subprocess.run([*entry_point, "fill", book, path], cwd=cli.folder, env=cli.env, check=True)
    with uproot.open(path) as file:
        columns = file["Events"].arrays(["Jet_pt", "nMuon"])
    expected = hist.Hist.new.Reg(20, 0, 200, name="Jet_pt").Int(0, 3, name="nMuon").Double()
    assert_same(cli.read(book), expected.fill_flattened(columns.Jet_pt, columns.nMuon))


def test_merge_and_restore_take_root_files(installed, book):
    for name, values in ("a.root", [0.1]), ("b.root", [0.1, 0.7, 2]):
        with uproot.recreate(installed.folder / name) as file:
            file["h"] = hist.Hist.new.Reg(2, 0, 1).Double().fill(values)
    assert "merged 2 files" in installed("merge", "-o", "sum.h5", "a.root", "b.root", "a.root")
    assert installed.load("sum.h5")["h"]["storage"]["values"].tolist() == [0, 2, 1, 1]
    installed("restore", book, "sum.h5")
    assert "skipped" in installed("restore", book, "b.root", "--add")
