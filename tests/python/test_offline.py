"""Books with no fleet, against hist and against a fleet's ledger."""

import copy
import logging
import operator
import pickle
import signal
import subprocess
import sys
import textwrap
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hist
import numpy as np
import pytest
from random_hists import STORAGES, random_axis, random_fill
from same_hist import assert_same
from uhi_files import write_uhi

import binfleet
from binfleet import _ledger

ONE = hist.Hist.new.Reg(4, 0, 4, name="x").Weight()
TEMPLATES = {"h": ONE}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def count(book, keys, weight=1):
    """Returns the keys that were not skipped."""
    ran = []
    for key in keys:
        with book.task(f"file{key}") as task:
            if not task.counted:
                task["h"].fill(key + 0.5, weight=weight)
                ran.append(key)
    return ran


def job(path, keys, weight=1, **options):
    with binfleet.offline(path, TEMPLATES, **options) as book:
        return count(book, keys, weight)


def values(path):
    return binfleet.load(path)["h"].values().tolist()


def run_script(body):
    head = "import os, hist, binfleet\ntemplates = {'h': hist.Hist.new.Reg(4, 0, 4).Weight()}\n"
    Path("script.py").write_text(head + textwrap.dedent(body))
    return subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("storage", STORAGES)
def test_random_books_equal_hist_and_a_fleet(fleet, new_book, storage):
    rng = np.random.default_rng(STORAGES.index(storage))
    templates = {
        f"h{i}": hist.Hist(*(random_axis(rng, n) for n in "abc"[: 1 + i % 3]), storage=storage)
        for i in range(12)
    }
    tasks = [{name: random_fill(rng, h) for name, h in templates.items()} for _ in range(4)]
    expected = copy.deepcopy(templates)
    for fills in tasks:
        for name, (_, plain) in fills.items():
            expected[name].fill(**plain)

    def run(book, stop=None):
        duplicates = []
        for key, fills in enumerate(tasks[:stop]):
            with book.task("a.root", key, key + 1) as task:
                for name, (given, _) in fills.items():
                    task[name].fill(**given)
            duplicates.append(task.duplicate)
        return duplicates

    with binfleet.offline("job.h5", templates) as book:
        assert run(book, 2) == [False, False]
    with binfleet.offline("job.h5", templates) as book:
        assert run(book) == [True, True, False, False]
    live, added = new_book(templates), new_book(templates)
    run(live)
    live.snapshot("live.json")
    assert binfleet.merge("sum.h5", ["job.h5", "live.json"]) == [Path("live.json")]
    fleet.restore(live.name, "job.h5", add=True)
    fleet.restore(added.name, "job.h5", add=True)
    assert run(added) == [True] * 4
    assert book.tasks() == live.tasks() == added.tasks()
    assert book.coverage() == live.coverage() == added.coverage()
    results = book.to_hists(), binfleet.load("job.h5"), binfleet.load("sum.h5"), live.to_hists()
    for name, wanted in expected.items():
        for result in *results, {name: book[name].to_hist()}:
            assert_same(result[name], wanted)
            assert (result[name].variances() is None) == (wanted.variances() is None)


@pytest.mark.parametrize("storage", ["Weight", "WeightedMean"])
def test_long_tasks_of_rows_with_weight_tensors(fleet, new_book, storage):
    """The rows are too scattered to be summed at once, but outgrow the tiles that they touch."""
    rng = np.random.default_rng(0)
    small, large = (
        [
            hist.axis.StrCategory([], growth=True),
            hist.axis.Integer(0, bins),
            hist.axis.Integer(0, 8),
        ]
        for bins in (50, 10**9)
    )
    expected = hist.Hist(*small, storage=storage)
    templates = {"h": binfleet.Spec(*large, storage=storage)}
    x, weight = rng.integers(0, 50, 40_000), rng.integers(1, 9, (40_000, 2, 8)).astype(float)
    sample = {"sample": rng.normal(size=len(x))} if "Mean" in storage else {}
    work = {"first": ["a", "b"], "second": ["c", "a"]}

    def run(book):
        for key, labels in work.items():
            with book.task(key) as task:
                task["h"].fill(binfleet.each(labels), x, binfleet.each(), weight=weight, **sample)
        return task.duplicate

    for labels in work.values():
        for i, k in np.ndindex(2, 8):
            expected.fill([labels[i]] * len(x), x, k, weight=weight[:, i, k], **sample)
    with binfleet.offline("job.h5", templates) as book:
        assert not run(book)
    live = fleet.restore(new_book(templates).name, "job.h5", add=True)
    assert run(live)
    for one in book, live:
        assert_same(one["h"][:, :50, :].to_hist(), expected)


def test_reproducible_sums_and_nan_bins_are_a_fleets(new_book):
    options = {"reproducible": True, "nanflow": ["x"]}
    templates = {"h": hist.Hist.new.Reg(4, 0, 4, name="x").StrCat([], growth=True).Weight()}
    x, weight = np.random.default_rng(0).normal(2, 1, (2, 500))
    x[0] = np.nan
    live = new_book(templates, **options)
    live["h"].fill(x, "z", weight=weight).fill(x, "a")
    for label, weights in ("z", weight), ("a", None):
        with binfleet.offline("job.json", templates, **options) as book, book.task(label) as task:
            task["h"].fill(x, label, weight=weights)
    assert_same(binfleet.load("job.json")["h"], live["h"].to_hist())
    assert_same(book["h"].nan_bin("x").to_hist(), live["h"].nan_bin("x").to_hist())


def test_tasks_follow_the_rules_of_a_fleet():
    with binfleet.offline("job.h5", {"h": ONE, "n": hist.Hist.new.Bool().Int64()}) as book:
        with book.task("a", 0, 5) as task:
            task["h"] += ONE.copy().fill([0.5, 1.5])
            book["n"].fill(True, weight=2**62)
            assert book["h"].sum().value == 0
        with pytest.raises(binfleet.ConflictError, match="'a'"), book.task("a", 0, 5) as task:
            task["h"].fill(2.5)
        with book.task("a", 0, 5, allow_changes=True) as task:
            task["h"].fill(2.5)
        assert task.duplicate
        with pytest.raises(ValueError, match="overlap"), book.task("a", 4, 9) as task:
            task["h"].fill(2.5)
        with pytest.raises(ZeroDivisionError), book.task("b") as task:
            task["h"].fill(2.5).fill(1 / 0)
        with pytest.raises(binfleet.OutOfRangeError), book.task("c") as task:  # noqa: PT012
            task["h"].fill(2.5)
            task["n"].fill(True, weight=2**62)
        book["h"].fill(3.5).fill(3.5)
        assert book.missing([("a", 0, 5), "b"]) == [binfleet.TaskKey("b")]
        assert (2 * book["h"][2:]).values().tolist() == [0, 4]
        assert book["h"][:2].poisson_nll(book["h"][:2]) == pytest.approx(2)
        for edit in book.reset, book.delete, lambda: book.remove("h"), lambda: book.drop(x=1):
            with pytest.raises(binfleet.StateError, match="offline"):
                edit()
    with pytest.raises(binfleet.StateError, match="closed"):
        book["h"].fill(0.5)
    assert values("job.h5") == [1, 1, 0, 2]


def test_operations_on_its_histograms(new_book):
    template = hist.Hist.new.StrCat([], growth=True, name="process").Reg(4, 0, 4, name="x").Weight()
    x, expected = [0.5, 1.5, 1.5, 2.5, 3.5], template.copy()
    with binfleet.offline("job.h5", {"h": template, "all": ONE}) as book:
        for weight, process in enumerate(["tt", "tw", "dy"], 1):
            for one in book["h"], expected:
                one.fill(process=process, x=x, weight=weight)
        book["all"].fill(x, weight=2)
    h, values = book["h"], expected.values()
    top = h.group("process", {"top": ["tt", "tw"]}).to_hist()
    assert list(top.axes["process"]) == ["top"]
    assert top["top", :] == expected["tt", :] + expected["tw", :]
    assert h.scale("process", {"tt": 2, "tw": 1, "dy": 1})["tt", :].to_hist() == 2 * expected[0, :]
    assert h.max("process").values().tolist() == values.max(axis=0).tolist()
    assert (h / book["all"]).values().tolist() == (values / [2, 4, 2, 2]).tolist()
    assert binfleet.allclose(h["tw", :], book["all"])
    assert not binfleet.allclose(h["tt", :], book["all"])
    assert "'tw'" in repr(h)
    assert "'top'" in repr(h.group("process", {"top": ["tt", "tw"]}))
    with binfleet.offline("other.h5", {"all": ONE}) as other:
        for foreign in other["all"], new_book({"all": ONE})["all"]:
            for combine in operator.truediv, operator.add:
                with pytest.raises(ValueError, match="in one fleet"):
                    combine(book["all"], foreign)
            assert not binfleet.allclose(book["all"], foreign)


def test_threads_share_a_book():
    with binfleet.offline("job.h5", TEMPLATES) as book, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: count(book, range(4)), range(40)))
    assert values("job.h5") == [1, 1, 1, 1]


def test_a_rerun_fills_a_histogram_that_was_added(fleet):
    job("job.h5", [0, 1])
    with binfleet.offline("job.h5", {"new": ONE}) as book:
        assert sorted(book) == ["h", "new"]
        with book.task("file0") as task:
            assert not task.counted
            book.add({"later": ONE, "h": ONE})
            for name in "h", "new", "later":
                task[name].fill(0.5, weight=1)
        with pytest.raises(binfleet.ExistsError, match="'h'"):
            book.add({"other": ONE, "h": hist.Hist.new.Reg(5, 0, 4, name="x").Weight()})
    restored = fleet.restore(uuid.uuid4().hex, "job.h5")
    for one in book, restored:
        assert one.coverage() == {"new": 1, "h": 2, "later": 1}
        assert one.missing(["file0", "file1"]) == [binfleet.TaskKey("file1")]
        assert [h.sum().value for h in one.values()] == [1, 2, 1]
    restored.delete()


def test_numbers_are_kept_and_compared():
    for path, total in ("a.h5", 1.5), ("a.h5", 1.5), ("retry.h5", 1.5 + 1e-8), ("other.h5", 1.6):
        with binfleet.offline(path, TEMPLATES) as book, book.task("file") as task:
            task["h"].fill(0.5)
            task._add_numbers({"sumw": total})
        assert _ledger.numbers(book._open().core) == {binfleet.TaskKey("file"): {"sumw": total}}
    assert binfleet.merge("sum.h5", ["a.h5", "retry.h5"]) == [Path("retry.h5")]
    with pytest.raises(binfleet.ConflictError, match="sumw"):
        binfleet.merge("sum.h5", ["a.h5", "other.h5"])


def test_a_fleet_drops_the_labels_of_fills_without_a_key(fleet, new_book):
    templates = {"h": hist.Hist.new.StrCat([], growth=True, name="s").Double()}
    with binfleet.offline("job.h5", templates) as book:
        book["h"].fill("a").fill("a").fill(["b", "c"])
    live = fleet.restore(new_book(templates).name, "job.h5", add=True)
    live.drop(s="a")
    with pytest.raises(binfleet.ConflictError, match="without a key"):
        live.drop(s="b")
    assert live["h"].sum() == 2


def test_a_failed_job_keeps_its_tasks_and_says_so(fleet, new_book, caplog):
    with pytest.raises(KeyboardInterrupt), binfleet.offline("job.h5", TEMPLATES) as book:  # noqa: PT012
        count(book, [0, 1])
        with book.task("file2") as task:
            task["h"].fill(2.5)
            raise KeyboardInterrupt
    for read in (
        lambda: binfleet.load("job.h5"),
        lambda: binfleet.merge("sum.h5", ["job.h5"]),
        lambda: fleet.restore(new_book(TEMPLATES).name, "job.h5", add=True),
        lambda: fleet.restore(uuid.uuid4().hex, "job.h5").delete(),
    ):
        caplog.clear()
        read()
        (record,) = caplog.records
        assert (record.levelno, "'job.h5': unfinished" in record.message) == (logging.WARNING, True)
    assert values("job.h5") == [1, 1, 0, 0]
    job("retry.h5", range(3))
    caplog.clear()
    assert binfleet.merge("sum.h5", ["job.h5", "retry.h5"]) == [Path("job.h5")]
    assert job("job.h5", range(3)) == [2]
    assert values("job.h5") == [1, 1, 1, 0]
    assert "unfinished" not in caplog.text


def test_a_rerun_that_conflicts_leaves_the_file():
    job("job.h5", [0])
    before = Path("job.h5").read_bytes()
    with (
        pytest.raises(binfleet.ConflictError, match="force"),
        binfleet.offline("job.h5", TEMPLATES) as book,
        book.task("file0") as task,
    ):
        task["h"].fill(0.5, weight=2)
    assert Path("job.h5").read_bytes() == before
    assert job("job.h5", [0], weight=2, force=True) == [0]
    assert values("job.h5") == [2, 0, 0, 0]


def test_a_killed_job_resumes_from_its_last_save():
    script = """
        with binfleet.offline("job.h5", templates, save_every=0) as book:
            for key in range(4):
                with book.task(f"file{key}") as task:
                    if not task.counted:
                        task["h"].fill(key + 0.5)
                        print(key, end="", flush=True)
                        if key == 2 and not os.path.exists("killed"):
                            os.mkdir("killed")
                            os.kill(os.getpid(), 9)
            files = [os.readlink(fd) for fd in os.scandir("/proc/self/fd") if int(fd.name) > 2]
            assert not any("socket" in file for file in files)
            assert not open(f"/proc/self/task/{os.getpid()}/children").read()
    """
    first, second = run_script(script), run_script(script)
    assert (first.returncode, first.stdout) == (-signal.SIGKILL, "012")
    assert (second.returncode, second.stdout) == (0, "23"), second.stderr
    assert values("job.h5") == [1, 1, 1, 1]


def test_a_book_that_is_never_closed_is_saved():
    done = run_script("book = binfleet.offline('job.h5', templates)\nbook['h'].fill(0.5)")
    assert "was not closed" in done.stderr
    assert values("job.h5") == [1, 0, 0, 0]


def test_a_file_that_cannot_be_resumed_is_kept():
    with binfleet.offline("unkeyed.h5", TEMPLATES) as book:
        book["h"].fill(0.5)
    with binfleet.offline("axes.h5", {"h": hist.Hist.new.Reg(5, 0, 4, name="x").Weight()}):
        pass
    write_uhi("plain.json", TEMPLATES)
    Path("text.json").write_text("notes")
    for path, cause in [
        ("unkeyed.h5", "without a key"),
        ("axes.h5", "number of bins"),
        ("plain.json", "another program"),
        ("text.json", "not JSON"),
    ]:
        before = Path(path).read_bytes()
        with pytest.raises(FileExistsError, match=f"{path} exists.*{cause}.*force"):
            binfleet.offline(path, TEMPLATES)
        assert Path(path).read_bytes() == before
        job(path, [1], force=True)
        assert values(path) == [0, 1, 0, 0]


def test_a_bad_path_fails_at_the_start():
    Path("folder.h5").mkdir()
    with pytest.raises(FileNotFoundError):
        binfleet.offline("absent/job.h5", TEMPLATES)
    for path, cause in ("job.root", "must end in"), ("folder.h5", "not a file"):
        with pytest.raises(ValueError, match=cause):
            binfleet.offline(path, TEMPLATES)
    assert list(Path().iterdir()) == [Path("folder.h5")]


def test_two_jobs_at_one_path_lose_nothing(monkeypatch, tmp_path):
    with binfleet.offline("job.h5", TEMPLATES) as book:
        job("job.h5", [0])
        count(book, [0, 1])
    with pytest.raises(FileExistsError, match="meanwhile") as raised:  # noqa: PT012, SIM117
        with binfleet.offline("job.h5", TEMPLATES) as book:
            job("job.h5", [2])
            count(book, [3])
            monkeypatch.chdir("/")
    (beside,) = tmp_path.glob("job.*.h5")
    assert str(beside) in str(raised.value)
    assert (values(tmp_path / "job.h5"), values(beside)) == ([1, 1, 1, 0], [1, 1, 0, 1])


def test_fills_without_a_key_are_neither_skipped_nor_doubled():
    for path in "a.h5", "b.h5":
        with binfleet.offline(path, TEMPLATES) as book:
            book["h"].fill(0.5)
    book.snapshot("b.json")
    assert binfleet.merge("sum.h5", ["a.h5", "b.h5", "b.json"]) == [Path("b.json")]
    assert values("sum.h5") == [2, 0, 0, 0]
    job("keyed.h5", [1])
    with binfleet.offline("mixed.h5", TEMPLATES) as book:
        count(book, [1])
        book["h"].fill(0.5)
    assert binfleet.merge("other.h5", ["keyed.h5", "mixed.h5"]) == [Path("keyed.h5")]


def test_another_process_cannot_fill():
    with binfleet.offline("job.h5", TEMPLATES) as book:
        for handle in book, book["h"]:
            with pytest.raises(TypeError, match="one process"):
                pickle.dumps(handle)
        assert copy.deepcopy(book) is book
    done = run_script("""
        with binfleet.offline("forked.h5", templates) as book:
            if os.fork() == 0:
                book["h"].fill(0.5)
            os.wait()
            assert not os.path.exists("forked.h5")
            book["h"].fill(1.5)
    """)
    assert "StateError: an offline book lives in one process" in done.stderr
    assert values("forked.h5") == [0, 1, 0, 0]
