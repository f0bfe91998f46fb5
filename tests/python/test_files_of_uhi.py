"""Zip files, and snapshots that uhi's tools have copied or changed."""

import json
import shutil
import zipfile
from pathlib import Path

import hist
import numpy as np
import pytest
import uhi.io
from random_hists import STORAGES, random_axis, random_fill
from same_hist import assert_same
from uhi.__main__ import main as uhi_command
from uhi_files import write_uhi

import binfleet

X = hist.axis.Regular(2, 0, 1, name="x")
DATA = Path(__file__).parents[1] / "cli" / "data"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ledger_of(path):
    binfleet.merge("ledger.json", [path], force=True)
    first = next(iter(json.loads(Path("ledger.json").read_text()).values()))
    ledger = json.loads(first["writer_info"]["binfleet"]["ledger"])
    return [entry["name"].split(":")[0] for entry in ledger]


@pytest.mark.parametrize("sparse", [False, True])
def test_zip_holds_what_json_does(sparse):
    rng = np.random.default_rng(sparse)
    written = {}
    for storage in STORAGES:
        histogram = hist.Hist(*(random_axis(rng, name) for name in "abc"), storage=storage)
        document = histogram.fill(**random_fill(rng, histogram)[1])._to_uhi_()
        written[f"é/{storage}"] = uhi.io.to_sparse(document) if sparse else document
    expected = binfleet.load(write_uhi("a.json", written))
    loaded = binfleet.load(write_uhi("a.zip", written))
    assert list(loaded) == list(written)
    for name, histogram in loaded.items():
        assert_same(histogram, expected[name])


@pytest.mark.parametrize("shape", [(), (3, 70_000), (70_000, 3), (50, 40, 30)], ids=str)
def test_zip_arrays_of_any_order_and_type(shape):
    axes = [hist.axis.Variable(np.arange(n + 1), flow=False) for n in shape]
    document = hist.Hist(*axes, storage="weight")._to_uhi_()
    numbers = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    for first, second in "CF", "FC":
        document["storage"]["values"] = np.array(numbers, ">f4", order=first)
        document["storage"]["variances"] = np.array(2 * numbers, "<u4", order=second)
        loaded = binfleet.load(write_uhi("a.zip", {"h": document}))["h"]
        assert np.array_equal(loaded.values(), numbers)
        assert np.array_equal(loaded.variances(), 2 * numbers)


def test_damaged_zip():
    with zipfile.ZipFile(write_uhi("a.zip", {"h": hist.Hist(X).fill([0.1])})) as file:
        members = {name: file.read(name) for name in file.namelist()}
    values = members["h_storage_values.npy"]

    def refused(replacement, cause, spoil=lambda content: content):
        with zipfile.ZipFile("bad.zip", "w") as file:
            file.writestr("h.json", members["h.json"])
            if replacement:
                file.writestr("h_storage_values.npy", replacement)
        Path("bad.zip").write_bytes(spoil(Path("bad.zip").read_bytes()))
        with pytest.raises(ValueError, match=rf"bad\.zip: .*{cause}"):
            binfleet.load("bad.zip")

    refused(None, "No such file")
    refused(values[:-8], "does not fit its shape")
    refused(values.replace(b"<f8", b"<U2"), "must hold numbers")
    refused(values, "CRC", lambda content: content.replace(values, values[:-1] + b"\1"))
    refused(values, "damaged", lambda content: content[:-9])


@pytest.mark.parametrize("output", ["json", "h5", "zip"])
@pytest.mark.parametrize("suffix", ["json", "h5"])
@pytest.mark.parametrize(
    ("storage", "nanflow", "reproducible"),
    [("double", [], False), ("weight", ["x"], True), ("int64", ["x"], False), ("mean", [], False)],
)
def test_after_uhi_add(new_book, storage, nanflow, reproducible, suffix, output):
    expected = hist.Hist(X, storage=storage)
    spec = binfleet.Spec(X, storage=storage, nanflow=nanflow)
    for name, x in ("a", [0.1, 0.1, np.nan]), ("b", [0.1, 0.9, 0.9, 7]):
        sample = {"sample": np.arange(len(x))} if storage == "mean" else {}
        book = new_book({"h": spec}, reproducible=reproducible)
        with book.task(name) as task:
            task["h"].fill(x=x, **sample)
        book.snapshot(f"{name}.{suffix}")
        expected.fill(x=x, **sample)
    uhi_command(["add", f"sum.{output}", f"a.{suffix}", f"b.{suffix}"])
    uhi_command(["add", f"copy.{output}", f"a.{suffix}"])
    assert np.allclose(binfleet.load(f"sum.{output}")["h"].values(True), expected.values(True))
    assert ledger_of(f"sum.{output}") == ["file"]
    assert_same(binfleet.load(f"copy.{output}")["h"], binfleet.load(f"a.{suffix}")["h"])
    assert ledger_of(f"copy.{output}") == ["a"]


@pytest.mark.parametrize("output", ["json", "h5", "zip"])
@pytest.mark.parametrize("suffix", ["json", "h5"])
@pytest.mark.parametrize("name", ["nan", "profile"])
def test_version_1_after_uhi_add(name, suffix, output):
    snapshot = json.loads((DATA / "snapshot_v1.json").read_text())
    snapshot[name]["writer_info"]["binfleet"] |= {"position": 0, "histograms": 1, "ledger": "[]"}
    Path("old.json").write_text(json.dumps({name: snapshot[name]}))
    source = "old.json" if suffix == "json" else f"{DATA}/snapshot_v1.h5:{name}"
    target = f"sum.{output}" if suffix == "json" else f"sum.{output}:{name}"
    uhi_command(["add", target, source, source])
    once = binfleet.load("old.json")[name]
    assert np.array_equal(binfleet.load(f"sum.{output}")[name].counts(True), 2 * once.counts(True))


def test_histograms_that_join_or_leave_a_snapshot():
    uhi_command(["add", "a.json", f"{DATA}/snapshot_v2.json:nan"])
    with pytest.raises(ValueError, match="have been removed"):
        binfleet.load("a.json")
    snapshot = json.loads((DATA / "snapshot_v2.json").read_text())
    assert ledger_of(write_uhi("b.json", snapshot)) == ["csv"]
    assert ledger_of(write_uhi("c.json", snapshot | {"extra": hist.Hist(X)})) == ["file"]


def test_damaged_exact_cells_are_no_edit():
    text = Path(shutil.copy(DATA / "snapshot_v2.json", "a.json")).read_text()
    cells = json.loads(text)["profile"]["writer_info"]["binfleet"]["cells"]
    Path("a.json").write_text(text.replace(cells, cells[:14] + "B" + cells[15:]))
    with pytest.raises(ValueError, match="'profile': damaged"):
        binfleet.merge("b.json", ["a.json"])
