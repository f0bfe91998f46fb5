"""The files of batch jobs that ran more than once."""

import itertools
from pathlib import Path

import hist
import numpy as np
import pytest

import binfleet

TEMPLATES = {
    "x": hist.Hist.new.Reg(20, 0, 1).StrCat([], growth=True).Weight(),
    "y": hist.Hist.new.Reg(20, 0, 1).Double(),
    "mean": hist.Hist.new.Reg(3, 0, 1).WeightedMean(),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(histograms, key, names=TEMPLATES, factor=1.0, seed=0, label="a"):
    x, weight = np.random.default_rng(key).random((2, 2000))
    x = np.random.default_rng([key, seed]).permutation(x) if seed else x
    for name in names:
        coordinates = (x, label) if name == "x" else (x,)
        sample = {"sample": x} if name == "mean" else {}
        histograms[name].fill(*coordinates, weight=weight * factor, **sample)


def run(book, keys, **options):
    for key in keys:
        with book.task(f"file{key}") as task:
            fill(task, key, **options)


@pytest.fixture
def job(new_book):
    paths = (Path(f"job{i}.json") for i in itertools.count())

    def make(keys, unkeyed=False, then=None, **options):
        book, path = new_book(TEMPLATES), next(paths)
        run(book, keys, **options)
        if then:
            run(book, keys, **then)
        if unkeyed:
            book["y"].fill(0.5)
        book.snapshot(path)
        return path

    return make


def assert_holds(histograms, keys):
    expected = {name: template.copy() for name, template in TEMPLATES.items()}
    for key in keys:
        fill(expected, key)
    for name, one in expected.items():
        np.testing.assert_allclose(histograms[name].values(), one.values(), rtol=1e-6)


def test_a_retried_job_is_skipped_and_named(fleet, new_book, job, caplog):
    first, other, retry = job([1, 2]), job([3]), job([2, 1], factor=1 + 1e-7)
    assert binfleet.merge("sum.h5", [first, other, retry]) == [retry]
    assert_holds(binfleet.load("sum.h5"), [1, 2, 3])
    assert f"{retry}': skipped" in caplog.text
    caplog.clear()
    book = new_book(TEMPLATES)
    run(book, [3])
    for path in first, other, retry:
        fleet.restore(book.name, path, add=True)
    assert_holds(book, [1, 2, 3])
    assert [record.args[0] for record in caplog.records] == [str(other), str(retry)]


@pytest.mark.parametrize(
    ("taken", "skipped"),
    [
        ([[1, 2]], [[1], [2]]),
        ([[1, 2], [3, 4]], [[2, 3]]),
        ([[1, 2], [3, 4]], [[1, 2, 3]]),
    ],
    ids=str,
)
def test_the_order_of_the_files_does_not_matter(job, taken, skipped):
    kept, spare = list(map(job, taken)), list(map(job, skipped))
    for files in itertools.permutations(kept + spare):
        assert sorted(binfleet.merge("sum.json", files)) == spare
        assert_holds(binfleet.load("sum.json"), itertools.chain(*taken))


def test_histograms_that_a_second_pass_added(job):
    split = job([1, 2], names=["x"], then={"factor": 1 - 1e-7})
    whole, part = job([1, 2]), job([1], names=["x"])
    assert binfleet.merge("a.h5", [whole, split]) == [split]
    assert binfleet.merge("b.h5", [part, split, whole]) == [part, whole]
    assert_holds(binfleet.load("b.h5"), [1, 2])


def offline_job(path, keys, names=TEMPLATES, **options):
    with binfleet.offline(path, {name: TEMPLATES[name] for name in names}) as book:
        run(book, keys, names=names, **options)
        with book.task(f"no rows {keys}") as task:
            task._add_numbers({"events": 7})
    return Path(path)


def test_a_file_from_before_a_histogram_was_added_is_skipped():
    old, new = offline_job("old.h5", [1, 2], ["x", "y"]), offline_job("new.h5", [1, 2])
    assert binfleet.merge("sum.h5", [old, new]) == [old]
    assert_holds(binfleet.load("sum.h5"), [1, 2])
    with pytest.raises(binfleet.ConflictError):
        binfleet.merge("other.h5", [offline_job("changed.h5", [1, 2], ["x"], factor=1.001), new])


def test_a_rerun_s_files_fill_just_what_an_edit_has_left_to_fill(fleet, new_book, caplog):
    book = new_book({"x": TEMPLATES["x"]})
    fleet.restore(book.name, offline_job("old.h5", [1, 2], ["x"]), add=True)
    book.add(TEMPLATES)
    with pytest.raises(binfleet.ConflictError):
        fleet.restore(book.name, offline_job("changed.h5", [1, 2], factor=1.001), add=True)
    with pytest.raises(ValueError, match="holds a part of it"):
        fleet.restore(book.name, offline_job("more.h5", [1, 3]), add=True)
    new = offline_job("new.h5", [1, 2])
    for reset in "x", "mean", None:
        caplog.clear()
        for _ in range(2):
            fleet.restore(book.name, new, add=True)
        assert len(caplog.records) == 1
        assert_holds(book, [1, 2])
        assert book.coverage() == dict.fromkeys(TEMPLATES, 3)
        assert book.missing(book.tasks()) == []
        if reset:
            book.reset(reset)
    run(book, [1, 2])
    assert_holds(book, [1, 2])


def test_a_total_that_rounds_to_either_side_of_a_power_of_two(job):
    unit = 1 / np.random.default_rng(1).random((2, 2000))[1].sum()
    below, above, other = (job([1], factor=unit * f) for f in (1 - 1e-7, 1 + 1e-7, 1.001))
    assert binfleet.merge("a.h5", [below, above]) == [above]
    assert binfleet.merge("b.h5", [above, below]) == [below]
    with pytest.raises(binfleet.ConflictError):
        binfleet.merge("c.h5", [below, other])


def test_weights_that_are_not_finite(job):
    first, retry = job([1], factor=np.nan), job([1], factor=np.nan)
    assert binfleet.merge("a.h5", [first, retry]) == [retry]
    with pytest.raises(binfleet.ConflictError):
        binfleet.merge("b.h5", [first, job([1])])


def assert_refused(fleet, book, first, second, error, message):
    for files in [first, second], [second, first]:
        with pytest.raises(error, match=message):
            binfleet.merge("sum.h5", files)
    assert not Path("sum.h5").exists()
    fleet.restore(book.name, first, add=True)
    with pytest.raises(error, match=f"{second}: .*{message}"):
        fleet.restore(book.name, second, add=True)
    assert_holds(book, [1, 2])


@pytest.mark.parametrize(
    "change", [{"factor": 1.001}, {"seed": 1}, {"label": "b"}, {"names": ["x", "y"]}], ids=str
)
def test_other_contents_are_a_conflict(fleet, new_book, job, change):
    first, second = job([1, 2]), job([2], **change)
    message = "task 'file2' has counted with other contents"
    assert_refused(fleet, new_book(TEMPLATES), first, second, binfleet.ConflictError, message)
    with pytest.raises(FileExistsError, match="file2"):
        binfleet.merge(second, [first])


def test_an_overlap_is_refused(fleet, new_book, job):
    files = job([1, 2]), job([2, 3])
    assert_refused(fleet, new_book(TEMPLATES), *files, ValueError, "'file2'.* would count twice")


def test_fills_without_a_key_are_not_skipped(fleet, new_book, job):
    first, second = job([1, 2]), job([1], unkeyed=True)
    assert_refused(fleet, new_book(TEMPLATES), first, second, ValueError, "would count twice")
    with pytest.raises(ValueError, match="fills without a key"):
        binfleet.merge("sum.h5", [second, job([1], unkeyed=True)])
    part = job([1])
    assert binfleet.merge("sum.h5", [part, second]) == [part]
