"""What a task does when its key has counted before."""

import concurrent.futures
import dataclasses
import importlib
import pickle
import subprocess
import sys
import types

import hist
import numpy as np
import pytest

import binfleet

X = hist.axis.Regular(25, 0, 1, name="x")
PROCESS = hist.axis.StrCategory([], name="process", growth=True)
RANDOM = np.random.default_rng(3)
VALUES, WEIGHTS = RANDOM.random(60_000), RANDOM.normal(0.1, 1, 60_000)


def run(book, *fills, name="a.root", **options):
    with book.task(name, **options) as task:
        for histogram, columns in fills:
            task[histogram].fill(**columns)
    return task


@pytest.fixture
def book(new_book):
    return new_book({"h": binfleet.Spec(X), "g": binfleet.Spec(X), "p": binfleet.Spec(X, PROCESS)})


@pytest.mark.parametrize("bins", [25, 5_000_000], ids=["summed", "rows"])
@pytest.mark.parametrize(
    ("storage", "options"),
    [
        ("double", {}),
        ("weight", {}),
        ("weighted_mean", {}),
        ("weight", {"reproducible": True}),
        ("double", {"placement": "sharded"}),
    ],
)
def test_rounding_passes_and_other_work_conflicts(new_book, bins, storage, options):
    storage = hist.storage.WeightedMean() if storage == "weighted_mean" else storage
    spec = binfleet.Spec(hist.axis.Regular(bins, 0, 1, name="x"), PROCESS, storage=storage)
    book = new_book({"h": spec}, **options)
    rows = {"x": VALUES, "weight": WEIGHTS}
    if not isinstance(storage, str):
        rows["sample"] = 5 + VALUES[::-1]

    def send(pieces=1, process="tt", **changes):
        columns = {name: np.array_split(v, pieces)[::-1] for name, v in (rows | changes).items()}
        parts = [{name: v[i] for name, v in columns.items()} for i in range(pieces)]
        return run(book, *(("h", part | {"process": process}) for part in parts))

    assert not send().duplicate
    before = book["h"].to_coo()
    assert send(pieces=300).duplicate
    assert send(weight=WEIGHTS.astype("f4"), x=VALUES + (np.arange(60_000) < 3) / bins).duplicate
    others = [{"weight": WEIGHTS * 1.001}, {"x": VALUES[::-1]}, {"process": "dy"}]
    if "sample" in rows:
        others += [{"sample": rows["sample"] * 1.001}]
    for changes in others:
        with pytest.raises(binfleet.ConflictError, match=r"'a\.root'.*another key.*allow_changes"):
            send(**changes)
    after = book["h"].to_coo()
    np.testing.assert_array_equal(after.indices, before.indices)
    assert after.cells.tobytes() == before.cells.tobytes()
    assert list(book["h"].axes["process"]) == ["tt"]


def test_one_row_more_or_less_conflicts(book):
    run(book, ("h", {"x": VALUES}))
    for x in VALUES[1:], np.append(VALUES, 0.5), []:
        with pytest.raises(ValueError, match="other contents"):
            run(book, ("h", {"x": x}))


def test_equal_sums_with_other_variances_conflict(new_book):
    book = new_book({"h": binfleet.Spec(X, storage="weight")})
    run(book, ("h", {"x": [0.5, 0.5], "weight": [1, 3]}))
    with pytest.raises(binfleet.ConflictError):
        run(book, ("h", {"x": [0.5, 0.5], "weight": [2, 2]}))


def test_allow_changes_keeps_what_counted_first(book):
    run(book, ("h", {"x": [0.5]}))
    assert run(book, ("h", {"x": [0.5] * 7}), allow_changes=True).duplicate
    assert book["h"].sum() == 1


def test_a_repeat_adds_only_the_histograms_that_are_new_to_its_key(book):
    h, g = ("h", {"x": [0.5] * 2}), ("g", {"x": [0.5] * 3})
    run(book, h)
    with pytest.raises(binfleet.ConflictError, match="histogram 'h' was filled then"):
        run(book, g)
    assert not run(book, h, g).duplicate
    assert run(book, g, h).duplicate
    with pytest.raises(binfleet.ConflictError):
        run(book, h, ("g", {"x": [0.5]}))
    assert (book["h"].sum(), book["g"].sum(), book.tasks()) == (2, 3, [("a.root", None, None)])


def test_nan_weights_repeat_and_hide_no_other_histogram(book):
    h = ("h", {"x": [0.1, 0.9], "weight": [np.nan, 1]})
    run(book, h, ("g", {"x": 0.5}))
    assert run(book, h, ("g", {"x": 0.5})).duplicate
    for other in (h, ("g", {"x": 0.1})), (("h", {"x": [0.1, 0.9]}), ("g", {"x": 0.5})):
        with pytest.raises(binfleet.ConflictError):
            run(book, *other)


def test_the_secrets_of_a_url_stay_out_of_the_ledger_and_of_errors(book):
    url = "https://me:{0}@storage.invalid/a.root?authz={0}"
    run(book, ("h", {"x": 0.5}), name=url.format("SECRET1"))
    assert run(book, ("h", {"x": 0.5}), name=url.format("SECRET2")).duplicate
    assert [key.name for key in book.tasks()] == ["https://me@storage.invalid/a.root"]
    assert book.missing([url.format("SECRET3")]) == []
    with book.task(url.format("SECRET3")) as task:
        assert not task.counted  # The query might have named another file.
        task["h"].fill(x=0.1)
        with pytest.raises(binfleet.ConflictError) as raised:
            task.commit()
    assert "SECRET" not in f"{raised.value} {task!r}"


JOB = """
import binfleet, weights
book = binfleet.connect()[{book!r}]
try:
    with book.task("a.root", allow_changes={allow}) as task:
        print(task.counted)
        if not task.counted:
            task["h"].fill(x=0.5, weight=weights.SCALE)
except binfleet.ConflictError:
    print("conflict")
"""


def test_work_is_skipped_only_while_the_code_is_the_same(book, run_python, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def job(module, allow=False):
        (tmp_path / "weights.py").write_text(module)
        return run_python(JOB.format(book=book.name, allow=allow)).split()

    assert job("SCALE = 2") == ["False"]
    assert job("SCALE = 2") == ["True"]
    assert job("SCALE = 2  # A comment.") == ["False"]
    assert job("SCALE = 2  # A comment.") == ["True"]
    assert job("SCALE = 3") == ["False", "conflict"]
    assert job("SCALE = 3", allow=True) == ["True"]
    assert book["h"].sum() == 2


def test_a_task_that_is_named_after_a_file_is_not_skipped_once_that_changes(book, tmp_path):
    (path := tmp_path / "skim.root").write_text("events")
    run(book, ("h", {"x": 0.5}), name=str(path))
    assert book.task(str(path)).counted
    path.write_text("more events")
    assert not book.task(str(path)).counted


def test_an_edited_cell_of_a_notebook_is_noticed_by_an_old_handle(book, run_python):
    pytest.importorskip("IPython")
    said = run_python(f"""
        from IPython import InteractiveShell
        from traitlets.config import Config
        shell = InteractiveShell.instance(config=Config(HistoryManager={{"hist_file": ":memory:"}}))
        shell.run_cell("import binfleet; book = binfleet.connect()[{book.name!r}]", True)
        cell = "with book.task('a') as t: print(t.counted); t.counted or t['h'].fill(0.5, weight=W)"
        for weight in "112":
            result = shell.run_cell(cell.replace("W", weight) + ";", True)
        print(type(result.error_in_exec).__name__)
    """).split()
    assert (said[:3], said[-1]) == (["False", "True", "False"], "ConflictError")


def test_two_files_of_one_name_conflict_behind_counted(book):
    def job(process):
        with book.task("nano_1.root", 0, 1) as task:
            if not task.counted:
                task["h"].fill(x=0.5, weight=len(process))
        return task.duplicate

    assert [job("ttbar"), job("ttbar")] == [False, True]
    with pytest.raises(binfleet.ConflictError):
        job("dy")
    assert book["h"].sum() == 5


@pytest.mark.parametrize(
    "record",
    [
        dict,
        types.SimpleNamespace,
        dataclasses.make_dataclass("Sample", ["process"], slots=True),
        lambda process: (process, 1.0),
    ],
)
def test_two_files_of_one_name_conflict_if_their_datasets_are_records(book, record):
    def job(sample, weight):
        with book.task("nano_1.root") as task:
            if not task.counted:
                task["h"].fill(x=0.5, weight=weight)

    job(record(process="ttbar"), 1)
    job(record(process="ttbar"), 2)
    with pytest.raises(binfleet.ConflictError):
        job(record(process="dy"), 2)


def test_other_arguments_skip_no_work(book, fleet):
    script = f"""if True:
        import sys, binfleet
        with binfleet.connect({fleet.address!r})[{book.name!r}].task("a.root") as task:
            print(task.counted)
            if not task.counted:
                task["h"].fill(x=0.5, weight=float(sys.argv[1]))"""
    runs = [
        subprocess.run(
            [sys.executable, "-c", script, w], capture_output=True, text=True, check=False
        )
        for w in "112"
    ]
    assert [run.stdout.strip() for run in runs] == ["False", "True", "False"]
    assert "ConflictError" in runs[2].stderr


def test_no_work_is_skipped_at_the_prompt(book, monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    run(book, ("h", {"x": 0.5}))
    assert not book.task("a.root").counted
    run(book, ("h", {"x": 0.5}))
    assert book["h"].sum() == 1


def test_a_reload_is_noticed_and_a_pickle_keeps_its_code(book, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "cuts.py").write_text("")
    monkeypatch.setitem(sys.modules, "cuts", importlib.import_module("cuts"))
    run(book, ("h", {"x": 0.5}))
    sent = pickle.loads(pickle.dumps(book))
    assert book.task("a.root").counted
    importlib.reload(sys.modules["cuts"])
    assert not book.task("a.root").counted
    assert sent.task("a.root").counted


def test_a_fill_through_the_book_joins_its_block(book):
    for _ in range(2):
        with book.task("a.root"):
            book["h"].fill(x=[0.5] * 3)
    with book.task() as task:
        book["h"].fill(x=0.5)
        task.abandon()
    assert book["h"].sum() == 3
    assert book["h"].fill(x=0.5).sum() == 4


def test_a_fill_that_cannot_join_its_block_is_refused(book, new_book):
    other = new_book({"h": binfleet.Spec(X)})
    pool = concurrent.futures.ThreadPoolExecutor(1)
    pool.submit(int).result()  # Its thread is older than the block.
    with book.task("a.root"), pool:
        with pytest.raises(binfleet.StateError, match="cannot join"):
            other["h"].fill(x=0.5)
        with pytest.raises(binfleet.StateError, match="main thread is within"):
            pool.submit(book["h"].fill, x=0.5).result()
    assert book["h"].sum() == other["h"].sum() == 0


def test_a_restored_book_still_compares(book, fleet, tmp_path):
    fills = ("h", {"x": VALUES}), ("p", {"x": 0.5, "process": "tt"})
    run(book, fills[0])
    run(book, *fills)
    book.snapshot(tmp_path / "book.h5")
    book.delete()
    restored = fleet.restore(book.name, tmp_path / "book.h5")
    assert restored.task("a.root").counted
    assert run(restored, *fills).duplicate
    with pytest.raises(binfleet.ConflictError, match="label 'dy'"):
        run(restored, fills[0], ("p", {"x": 0.5, "process": "dy"}))
