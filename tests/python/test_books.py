"""Books, tasks and handles."""

import json
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import hist
import numpy as np
import pytest

import binfleet


@pytest.fixture
def book(new_book):
    labelled = hist.Hist.new.StrCat([], growth=True, name="s").Double()
    return new_book({"x": hist.Hist.new.Reg(2, 0, 1, name="x").Double(), "s": labelled})


def total(histogram):
    return histogram.to_hist().sum(flow=True)


def test_a_key_counts_once(book):
    seen = []
    for _ in range(2):
        with book.task("a.root", np.int64(0), 10) as task:
            before = task.counted
            task["x"].fill([0.1, 0.9])
            task["s"].fill(s="a")
        seen.append((before, task.counted, task.duplicate))
    assert seen == [(False, True, False), (True, True, True)]
    assert (total(book["x"]), total(book["s"])) == (2, 1)
    assert book.tasks() == [("a.root", 0, 10)]
    assert book.tasks()[0].stop == 10


def test_an_exception_abandons_the_task(book):
    def fail():
        with book.task("a") as task:
            task["s"].fill("label")
            raise OSError("unreadable")

    with pytest.raises(OSError, match="unreadable"):
        fail()
    assert book.tasks() == []
    assert list(book["s"].to_hist().axes[0]) == []


def test_a_task_goes_on_after_a_wrong_fill_and_ends_once(book):
    task = book.task()
    with pytest.raises(ValueError, match="length"):
        task["x"].fill([0.1], weight=[1, 2])
    with pytest.raises(KeyError, match="no histogram 'y'"):
        task["y"]
    task["x"].fill([0.1])
    task.commit()
    for call in (task.commit, lambda: task["x"].fill([0.1])):
        with pytest.raises(binfleet.StateError, match="ended"):
            call()
    assert (total(book["x"]), book.tasks()) == (1, [])


def test_a_task_that_is_dropped_with_fills_warns(book):
    with pytest.warns(RuntimeWarning, match="never committed"):
        book.task("a")["x"].fill([0.1])
    assert total(book["x"]) == 0


def test_host_arrays_may_be_reused_at_once(new_book):
    book = new_book({"h": binfleet.Spec(hist.axis.Integer(0, 100_000))})
    x, weight = np.array([1, 2]), np.array([1.0, 2.0])
    with book.task("a") as task:
        task["h"].fill(x, weight=weight)
        x[:], weight[:] = 0, 9
    assert book["h"].to_hist().values()[:3].tolist() == [0, 1, 2]


def test_a_small_histogram_travels_as_cells(book):
    with book.task() as task:
        task["x"].fill(np.random.default_rng(0).random(200_000))
    assert 0 < task.bytes_sent < 200


def test_wrong_keys_are_refused(book):
    book.task("a", 0, 10).commit()
    for key in [
        ("a", 5, 15),
        ("a",),
        ("", 0, 1),
        ("b", 1),
        ("b", -1, 1),
        ("b", 2, 1),
        (None, 0, 1),
    ]:
        with pytest.raises(ValueError, match=r"task|overlap"):
            book.task(*key).commit()
    with pytest.raises(TypeError, match="string"):
        book.task(7)
    assert book.tasks() == [("a", 0, 10)]


def test_missing_lists_what_has_not_counted_in_full(book):
    for key in [("a", 10, 20), ("a", 0, 10), ("a", 30, 40), ("whole",)]:
        book.task(*key).commit()
    counted = [("a", 0, 10), ("a", 5, 20), ("a", 30, 40), "whole", ("whole", 3, 4)]
    missing = [("a", 20, 30), ("a", 15, 35), ("a", 35, 41), ("b", 0, 10), ("a", None, None)]
    assert book.missing([*counted, *missing, "c"]) == [*missing, binfleet.TaskKey("c")]


def test_booking_a_name_twice(fleet, book):
    same = {name: histogram.spec for name, histogram in book.items()}
    assert fleet.book(book.name, same, exist_ok=True) == fleet[book.name] == book
    with pytest.raises(binfleet.ExistsError, match="exists"):
        fleet.book(book.name, same)
    with pytest.raises(ValueError, match="different spec"):
        fleet.book(book.name, same | {"x": same["s"]}, exist_ok=True)
    for name, options, message in [
        ("a/b", {}, "/"),
        ("a", {"placement": "here"}, "placement"),
        ("a", {"nanflow": ["y"]}, "nanflow"),
    ]:
        with pytest.raises(ValueError, match=message):
            fleet.book(name, same, **options)


def test_reset_and_delete_make_other_handles_stale(fleet, book):
    other, histogram = fleet[book.name], book["x"]
    with book.task("a") as task:
        task["x"].fill([0.1])
    book.reset()
    assert (total(histogram), book.tasks()) == (0, [])
    with pytest.raises(binfleet.StateError, match="reset"):
        other["x"].fill([0.1])
    book.delete()
    assert book.name not in fleet
    with pytest.raises(KeyError, match="no book"):
        fleet[book.name]
    with pytest.raises(binfleet.Error, match="no book"):
        histogram.fill([0.1])


def test_status_and_listing(fleet, book, device):
    book.task("a").commit()
    assert [worker.device.split(":")[0] for worker in fleet.status().workers] == [device] * 4
    assert fleet.status().version == binfleet.__version__
    assert book.name in list(fleet)
    [summary] = [summary for summary in fleet.books() if summary.name == book.name]
    assert summary.tasks == 1
    assert {h.name: h.placement for h in summary.histograms} == {"x": "replicated", "s": "sharded"}
    assert sorted(book) == sorted(book.task()) == ["s", "x"]
    assert book["x"] == fleet[book.name]["x"] != book["s"]


def test_projections_check_their_axes_at_once(book):
    for select in (
        lambda: book["x"].project("y"),
        lambda: book["x"].project(1),
        lambda: book["x"].project("x", 0),
        lambda: book["x"].project().project("x"),
        lambda: book["x"].nan_bin("x"),
    ):
        with pytest.raises(ValueError, match="axis"):
            select()
    lazy = book["x"].project()
    book["x"].fill([0.1, 7])
    assert lazy.to_hist().sum() == 2


def test_a_snapshot_opens_in_hist(book, tmp_path):
    book["x"].fill([0.1, 0.9, 0.9])
    book.snapshot(tmp_path / "book.json")
    saved = json.loads((tmp_path / "book.json").read_text())
    assert hist.Hist(saved["x"]).values().tolist() == [1, 2]
    with pytest.raises(FileNotFoundError):
        book.snapshot(tmp_path / "absent" / "book.json")


def test_handles_pickle_small_and_work_in_another_process(fleet, new_book, run_python):
    book = new_book({"h": binfleet.Spec(hist.axis.Variable(np.arange(10_000.0)))})
    pickled = pickle.dumps((fleet, book, book["h"]))
    assert len(pickled) < 400
    loaded = run_python(f"""
        import pickle, sys
        fleet, book, histogram = pickle.loads({pickled!r})
        histogram.fill([1.5])
        print([m for m in ("hist", "boost_histogram", "pandas", "dask") if m in sys.modules])
    """)
    assert (loaded, total(book["h"])) == ("[]", 1)
    with pytest.raises(TypeError, match="send the book"):
        pickle.dumps(book.task())


def test_connecting_is_lazy_and_gives_up_after_its_patience():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        fleet = binfleet.connect(f"127.0.0.1:{unused.getsockname()[1]}", patience=0.2)
        fleet = pickle.loads(pickle.dumps(fleet))
        with pytest.raises(binfleet.UnavailableError, match=fleet.address):
            fleet.status()
    with pytest.raises(ValueError, match="HOST:PORT"):
        binfleet.connect("no port")


def test_threads_share_books_tasks_and_hists(book, device):
    local = binfleet.Hist(book["s"].spec, device=device)

    def work(i):
        with book.task(f"chunk {i % 32}") as own:
            own["x"].fill(np.full(1000, 0.5))
        shared["s"].fill([f"label {i % 5}"] * 100)
        local.fill([f"label {i % 5}"] * 100)
        return total(book["x"]) % 1000, total(local) % 100

    with book.task("shared") as shared, ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, range(64))) == {(0, 0)}
    assert (total(book["x"]), total(book["s"]), total(local)) == (32_000, 6400, 6400)
