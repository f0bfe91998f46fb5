"""Snapshots, and what loads, restores and merges them."""

import json
import uuid

import hist
import numpy as np
import pytest
from random_hists import STORAGES, random_axis, random_fill
from same_hist import assert_same

import binfleet


@pytest.fixture
def name(fleet):
    free = uuid.uuid4().hex
    yield free
    if free in fleet:
        fleet[free].delete()


def run_task(book, key, expected, rng):
    with book.task(key) as task:
        for name, histogram in expected.items():
            given, plain = random_fill(rng, histogram)
            task[name].fill(**given)
            histogram.fill(**plain)


def assert_all_same(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, histogram in actual.items():
        is_hist = isinstance(histogram, hist.Hist)
        assert_same(histogram if is_hist else histogram.to_hist(), expected[name])


@pytest.mark.parametrize("suffix", ["h5", "json"])
def test_round_trips(fleet, new_book, name, tmp_path, suffix):
    rng = np.random.default_rng(len(suffix))
    templates = {
        storage: hist.Hist(*(random_axis(rng, name) for name in "abc"), storage=storage)
        for storage in STORAGES
    }
    expected = {key: template.copy() for key, template in templates.items()}
    first, second, merged = (tmp_path / f"{stem}.{suffix}" for stem in ("1", "2", "sum"))
    book, other = new_book(templates), new_book(templates)
    run_task(book, "first", expected, rng)
    book.snapshot(first)
    assert_all_same(binfleet.load(first), expected)
    restored = fleet.restore(name, first)
    assert_all_same(restored, expected)

    run_task(other, "second", expected, rng)
    other.snapshot(str(second))
    binfleet.merge(merged, [first, second])
    assert_all_same(binfleet.load(merged), expected)
    assert fleet.restore(name, second, add=True) == restored
    run_task(restored, "third", expected, rng)
    assert_all_same(restored, expected)
    assert [key.name for key in restored.tasks()] == ["first", "second", "third"]


def test_refusals_name_their_cause_and_leave_nothing(fleet, new_book, name, tmp_path):
    book = new_book({"h": hist.Hist.new.Reg(2, 0, 1).Double()})
    with book.task("once") as task:
        task["h"].fill([0.1])
    good, bad, out = tmp_path / "good.h5", tmp_path / "bad.json", tmp_path / "out.h5"
    book.snapshot(good)
    bad.write_text("{")
    for call, error, cause in [
        (lambda: binfleet.load(out), FileNotFoundError, "out.h5"),
        (lambda: binfleet.load(tmp_path), IsADirectoryError, "folder"),
        (lambda: binfleet.load(bad), ValueError, "bad.json"),
        (lambda: fleet.restore(name, bad), ValueError, "bad.json"),
        (lambda: fleet.restore(name, good, add=True), KeyError, name),
        (lambda: fleet.restore(book.name, good), binfleet.ExistsError, book.name),
        (lambda: binfleet.merge(bad, [good]), FileExistsError, "force=True"),
        (lambda: binfleet.merge(out, good), TypeError, "list"),
        (lambda: binfleet.merge(out, []), ValueError, "no files"),
        (lambda: book.snapshot(tmp_path / "out.txt"), ValueError, "h5"),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert sorted(tmp_path.iterdir()) == [bad, good]
    assert name not in fleet


@pytest.mark.parametrize("imports", ["h5py, binfleet", "binfleet, h5py"])
def test_it_works_beside_h5py(run_python, new_book, imports):
    book = new_book({"h": hist.Hist.new.Reg(2, 0, 1).Double()})
    book["h"].fill([0.1, 0.9, 0.9])
    script = f"""
        import {imports}
        import hist, uhi.io.hdf5

        binfleet.connect()["{book.name}"].snapshot("ours.h5")
        with h5py.File("ours.h5") as ours, h5py.File("theirs.h5", "w") as theirs:
            uhi.io.hdf5.write(theirs.create_group("h"), hist.Hist(uhi.io.hdf5.read(ours["h"])))
        print(binfleet.load("theirs.h5")["h"].values().tolist())
    """
    assert run_python(script) == "[1.0, 2.0]"


def test_a_snapshot_that_lost_its_cells_is_refused(fleet, new_book, tmp_path):
    book = new_book({"h": hist.Hist.new.Reg(1, 0, 1).Double()})
    book.snapshot(path := tmp_path / "cut.json")
    snapshot = json.loads(path.read_text())
    del snapshot["h"]["storage"]["values"]
    path.write_text(json.dumps(snapshot))
    with pytest.raises(ValueError, match="no cells"):
        fleet.restore("cut", path)


def test_a_tilde_is_the_home_folder(new_book, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    book = new_book({"h": hist.Hist.new.Reg(1, 0, 1).Double()})
    book["h"].fill([0.5])
    book.snapshot("~/a.json")
    binfleet.merge("~/b.h5", ["~/a.json"])
    binfleet.to_root(binfleet.load("~/b.h5")["h"], "~/c.root", "h")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "b.h5", "c.root"]
