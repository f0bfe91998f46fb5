"""Adding, removing and resetting histograms, and dropping labels, in a book that is in use."""

import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import hist
import numpy as np
import pytest
import uhi.io.json
from same_hist import assert_same

import binfleet
from binfleet import _ledger

DATASETS = ("ttbar", "wjets", "dy")


def template(bins=8, storage=None, years=False):
    axes = [hist.axis.StrCategory([], name="process", growth=True)]
    if years:
        axes.append(hist.axis.IntCategory([], name="year", growth=True))
    axes.append(hist.axis.Regular(bins, 0, 1, name="x"))
    return hist.Hist(*axes, storage=storage or hist.storage.Weight())


def plain():
    return hist.Hist(hist.axis.Regular(8, 0, 1, name="x"))


def fill(histogram, name, dataset, chunk, factor=1, rows=300):
    """Weights are multiples of 1/4, so their sums are exact in any order."""
    random = np.random.default_rng([*name.encode(), *dataset.encode(), chunk])
    x, weight = random.uniform(-0.1, 1.1, rows), random.integers(1, 9, rows) / 4 * factor
    histogram.fill(process=dataset, x=x, weight=weight)


def fill_all(task, names, *arguments):
    for name in names:
        fill(task[name], name, *arguments)


def run(book, names, datasets=DATASETS, factors=None, skip=True, **options):
    """Returns the chunks that it processed."""
    done = []
    for dataset in datasets:
        for chunk in range(2):
            with book.task(f"{dataset}.root", chunk, chunk + 1, **options) as task:
                if skip and task.counted:
                    continue
                done.append((dataset, chunk))
                fill_all(task, names, dataset, chunk, (factors or {}).get(dataset, 1))
    return done


def from_scratch(name, empty=None, datasets=DATASETS, factors=None):
    expected = template() if empty is None else empty.copy()
    for dataset in datasets:
        for chunk in range(2):
            fill(expected, name, dataset, chunk, (factors or {}).get(dataset, 1))
    return expected


def assert_complete(book, **options):
    for name in book:
        assert_same(book[name].to_hist(), from_scratch(name, **options))


def used(fleet):
    return sum(worker.memory_used for worker in fleet.status().workers)


@pytest.fixture
def book(new_book):
    book = new_book({"jets": template(), "met": template()})
    run(book, ["jets", "met"])
    return book


@pytest.mark.parametrize("seed", range(6))
def test_random_edits_and_reruns_equal_a_run_from_scratch(fleet, new_book, tmp_path, seed):
    random = np.random.default_rng(seed)
    placement = ["sharded", "replicated"][seed % 2]
    # Blocks that share a tile, that straddle tiles, and that span several.
    shapes = [template(5), template(700, hist.storage.Double()), template(9000)]
    specs = {"a": shapes[0], "b": shapes[1 + seed % 2]}
    book = new_book(specs, placement=placement)
    factors = dict.fromkeys(DATASETS, 1)
    counted = {name: set() for name in specs}  # The datasets that each histogram holds.
    for step in range(14):
        action = random.choice(["run", "run", "add", "remove", "reset", "drop", "restore"])
        name, dataset = str(random.choice(list("abc"))), str(random.choice(DATASETS))
        if action == "run":
            datasets = [one for one in DATASETS if random.random() < 0.7]
            done = run(book, specs, datasets, factors, allow_changes=step % 2 == 0)
            lacking = {one for one in datasets if any(one not in own for own in counted.values())}
            assert {one for one, _ in done} == lacking
            for own in counted.values():
                own.update(datasets)
        elif action == "add" and name not in specs:
            specs[name], counted[name] = shapes[random.integers(3)], set()
            book.add({name: specs[name]}, placement=placement)
        elif action == "remove" and name in specs and len(specs) > 1:
            book.remove(name)
            del specs[name], counted[name]
        elif action == "reset" and name in specs:
            book.reset(name)
            counted[name].clear()
        elif action == "drop" and any(dataset in own for own in counted.values()):
            book.drop(process=dataset)
            factors[dataset] += 1
            for own in counted.values():
                own.discard(dataset)
        elif action == "restore":
            path = tmp_path / f"{step}.{random.choice(['h5', 'json'])}"
            book.snapshot(path)
            book.delete()
            book = fleet.restore(book.name, path)

        assert list(book) == list(specs)
        assert book.coverage() == {name: 2 * len(own) for name, own in counted.items()}
        keys = [(f"{one}.root", chunk, chunk + 1) for one in DATASETS for chunk in range(2)]
        complete = set.intersection(*counted.values())
        assert book.missing(keys) == [key for key in keys if key[0][:-5] not in complete]
        for name, actual in book.to_hists().items():
            assert set(actual.axes["process"]) == counted[name]
            assert_same(actual, from_scratch(name, specs[name], actual.axes["process"], factors))
            assert book[name].sum(flow=True) == actual.sum(flow=True)


def test_a_rerun_fills_just_the_histogram_that_was_added(fleet, book):
    earlier, pickled = fleet[book.name], pickle.dumps(book)
    again = fleet.book(book.name, {"jets": template(), "ht": template()}, exist_ok=True)
    assert list(earlier) == list(pickle.loads(pickled)) == ["jets", "met", "ht"]
    assert again.coverage() == {"jets": 6, "met": 6, "ht": 0}
    assert "of 6 tasks, filled: 'ht' by 0" in repr(earlier)
    many = [("dy.root", 0, 1)] * 101
    assert again.missing(many) == many

    assert len(run(pickle.loads(pickled), ["jets", "met", "ht"], allow_changes=True)) == 6
    assert run(again, again) == []
    assert again.missing(many) == []
    assert_complete(earlier)
    assert "tasks" not in repr(earlier)
    assert len(book.tasks()) == 6


def test_a_job_that_leaves_an_added_histogram_alone_is_skipped_the_next_time(book):
    book.add({"ht": template()})
    assert len(run(book, ["jets", "met"])) == 6
    assert run(book, ["jets", "met"]) == []
    assert book.coverage() == {"jets": 6, "met": 6, "ht": 0}
    assert_same(book["jets"].to_hist(), from_scratch("jets"))


def test_many_jobs_add_the_same_to_an_empty_book(fleet, new_book):
    book = new_book({})
    assert (len(book), bool(book), book.to_hists()) == (0, True, {})

    def job(number):
        own = pickle.loads(pickle.dumps(book))
        with own.task(f"job {number}") as task:
            own.add({"all": plain(), f"h{number % 4}": plain()})
            task["all"].fill([0.5])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(job, range(32)))
    assert sorted(book) == ["all", "h0", "h1", "h2", "h3"]
    assert book["all"].sum() == 32
    with pytest.raises(binfleet.ExistsError, match="histogram 'all'"):
        book.add({"new": plain(), "all": template()})
    assert "new" not in book


def test_added_histograms_are_reproducible_like_the_book(new_book):
    book = new_book({"a": template()}, reproducible=True, max_weight=8)
    book.add({"a": template(), "b": template()})
    book.add({"c": template()}, reproducible=False)
    assert [book[name].spec.max_weight for name in book] == [8, 8, None]
    with pytest.raises(ValueError, match="belong to histograms"):
        new_book({}, reproducible=True)


def test_remove_frees_memory_and_a_rerun_that_fills_it_fails(fleet, book):
    before = used(fleet)
    size = next(one for one in fleet.books() if one.name == book.name).histograms[1].bytes
    book.remove("met")
    assert used(fleet) == before - size
    assert run(book, ["jets"]) == []
    with pytest.raises(binfleet.NotFoundError, match="no histogram 'met'"):
        run(book, ["jets", "met"], skip=False)
    with pytest.raises(binfleet.NotFoundError, match="no histogram 'met'"):
        book.remove(["jets", "met"])
    assert_complete(book)


@pytest.mark.parametrize("edit", ["remove", "reset"])
def test_repeats_are_compared_on_the_histograms_that_remain(new_book, edit):
    book = new_book({name: template() for name in ("jets", "met", "ht")})
    x, weight = np.random.default_rng(1).random((2, 40_000))

    def repeat(x, weight):
        with book.task("a") as task:
            for name in book:
                task[name].fill(process="a", x=x if name == "jets" else 0.5, weight=weight)

    repeat(x, weight)
    getattr(book, edit)("met")
    moved = x.copy()
    moved[:2] += 1 / 8
    longer = np.append(x, 0.5), np.append(weight, 1)
    for other in (x, weight * 1.001), (np.roll(x, 1), weight), longer:
        with pytest.raises(binfleet.ConflictError, match=r"other contents.*drop.*reset\(name\)"):
            repeat(*other)
    repeat(moved, weight.astype(np.float32))
    assert book.coverage() == dict.fromkeys(book, 1)


def test_reset_takes_other_contents_for_that_histogram_alone(book):
    book.reset("jets")
    assert list(book) == ["jets", "met"]
    assert book["jets"].to_hist().axes["process"].size == 0
    for dataset in DATASETS:
        for chunk in range(2):
            with book.task(f"{dataset}.root", chunk, chunk + 1) as task:
                assert not task.counted
                fill(task["jets"], "jets", dataset, chunk, factor=3)
                fill(task["met"], "met", dataset, chunk)
    assert_same(book["jets"].to_hist(), from_scratch("jets", factors=dict.fromkeys(DATASETS, 3)))
    assert_same(book["met"].to_hist(), from_scratch("met"))
    with pytest.raises(TypeError):
        book.reset(None)
    with pytest.raises(ValueError, match="names no histogram"):
        book.reset([])


def test_a_dropped_label_returns_to_its_place(book):
    book.drop(process=["wjets"])
    assert_complete(book, datasets=["ttbar", "dy"])
    assert book["met"].project("process").to_hist().axes[0].size == 2
    with pytest.raises(KeyError):
        book["met"][{"process": "wjets"}].to_hist()
    corrected = {"wjets": 2}
    assert run(book, book, factors=corrected, allow_changes=True) == [("wjets", 0), ("wjets", 1)]
    assert_complete(book, factors=corrected)


def test_a_variable_that_is_left_over_costs_no_work_after_a_drop(book):
    done = []
    for factor in 2, 3:
        book.drop(process="wjets")
        for dataset in DATASETS:
            with book.task(f"{dataset}.root", 0, 1, allow_changes=True) as task:
                if not task.counted:
                    done.append(dataset)
                    for name in book:
                        fill(task[name], name, dataset, 0, factor)
    assert done == ["wjets", "wjets"]


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("reproducible", [False, True])
def test_a_drop_after_a_restore_leaves_no_label_of_that_work(
    fleet, new_book, tmp_path, add, reproducible
):
    years = {"ttbar": [18, 19, 15], "wjets": [19], "dy": [14, 18]}
    templates = {"h": template(years=True)}
    book = new_book(templates, reproducible=reproducible)
    for process, own in years.items():
        with book.task(process) as task:
            task["h"].fill(process=process, year=own, x=0.5)
    book.snapshot(tmp_path / "book.h5")
    name = new_book(templates, reproducible=reproducible).name
    if not add:
        fleet[name].delete()
    restored = fleet.restore(name, tmp_path / "book.h5", add=add)
    assert_same(restored["h"].to_hist(), book["h"].to_hist())
    for process, left in ("ttbar", {14, 18, 19}), ("dy", {19}):
        for one in book, restored:
            one.drop(process=process)
        assert set(restored["h"].axes["year"]) == left
        assert_same(restored["h"].to_hist(), book["h"].to_hist())


def test_a_drop_is_refused_for_a_file_in_which_other_axes_grew(fleet, new_book, tmp_path):
    def templates(year, process):
        years = hist.axis.IntCategory([18], growth=year, overflow=False, name="year")
        processes = hist.axis.StrCategory(["dy"], growth=process, overflow=False, name="process")
        return {"h": hist.Hist(years, processes)}

    with binfleet.offline(tmp_path / "job.h5", templates(True, True)) as job, job.task("a") as task:
        task["h"].fill(year=18, process="dy")
    book = fleet.restore(new_book(templates(False, True)).name, tmp_path / "job.h5", add=True)
    with pytest.raises(binfleet.ConflictError, match=r"task 'a'.*other axes grew"):
        book.drop(process="dy")
    assert book["h"].sum() == 1
    book.snapshot(tmp_path / "book.h5")
    with pytest.raises(ValueError, match="other axes grow"):
        fleet.restore(new_book(templates(True, False)).name, tmp_path / "book.h5", add=True)


def test_the_files_of_all_jobs_can_be_added_again_after_a_drop(fleet, new_book, tmp_path):
    templates = {"jets": template()}
    book = new_book(templates)

    def add(dataset, factor):
        path = tmp_path / f"{dataset}{factor}.h5"
        with binfleet.offline(path, templates) as job:
            run(job, templates, [dataset], {dataset: factor})
            with job.task(f"no rows of {dataset}") as task:
                task._add_numbers({"events": 7})
        fleet.restore(book.name, path, add=True)

    for dataset in DATASETS:
        add(dataset, 1)
    book.drop(process="wjets")
    for dataset in DATASETS:
        add(dataset, 2 if dataset == "wjets" else 1)
    assert_complete(book, factors={"wjets": 2})
    assert list(_ledger.numbers(book._open().core).values()) == [{"events": 7}] * 3
    assert book.coverage() == {"jets": 9}


def test_a_drop_on_two_axes_takes_the_cells_that_match_both(new_book):
    book, expected = new_book({"h": template(years=True)}), template(years=True)
    for process, year in ("a", 17), ("a", 18), ("b", 18), ("b", 19):
        with book.task(f"{process} {year}") as task:
            task["h"].fill(process=process, year=year, x=0.5)
        if process == "a":
            expected.fill(process=process, year=year, x=0.5)
    book.drop(process="b", year=np.array([17, 18, 19]))
    assert_same(book["h"].to_hist(), expected)
    book.drop(process="a", year=18)
    assert [key.name for key in book.tasks()] == ["a 17"]


@pytest.mark.parametrize("key", ["mixed", None])
@pytest.mark.parametrize(
    ("labels", "other", "message"),
    [
        (["wjets", "dy"], False, "histogram 'jets', under process='dy'"),
        (["wjets"], True, "histogram 'total', which has no growing axis 'process'"),
        ([f"p{i}" for i in range(1025)], False, "histogram 'jets', under too many labels"),
    ],
)
def test_a_drop_that_cannot_be_exact_is_refused(book, key, labels, other, message):
    book.add({"total": plain()})
    with book.task(key) as task:
        task["jets"].fill(process=labels, x=0.5)
        task["total"].fill([0.5] if other else [])
    before = book.to_hists(), book.coverage()
    task = "task 'mixed'" if key else "a task without a key"
    with pytest.raises(binfleet.ConflictError, match=f"{task} also filled {message}"):
        book.drop(process="wjets")
    assert (book.to_hists(), book.coverage()) == before


def test_a_drop_takes_fills_without_a_key_also_after_a_restore(fleet, book, tmp_path):
    for _ in range(3):
        book["jets"].fill(process="signal", x=0.5)
    book["jets"].fill(process=["a", "b"], x=0.5)
    assert book.coverage() == {"jets": 10, "met": 6}
    book.snapshot(tmp_path / "book.h5")
    restored = fleet.restore(book.name + "-restored", tmp_path / "book.h5")
    for one in book, restored:
        with pytest.raises(binfleet.ConflictError, match="without a key"):
            one.drop(process="a")
        one.drop(process=["signal", "a", "b"])
        assert_complete(one)
        assert one.coverage() == {"jets": 6, "met": 6}
    restored.delete()


def test_what_a_drop_cannot_name(book):
    for labels, error, message in [
        ({"process": ["wjets", "wjet"]}, binfleet.NotFoundError, "label 'wjet' on axis 'process'"),
        ({"process": 3}, binfleet.NotFoundError, "label 3 on"),
        ({"dataset": "wjets"}, binfleet.NotFoundError, "an axis 'dataset'"),
        ({"x": 1}, ValueError, "axis 'x' of histogram 'jets' is not a growing"),
        ({"process": []}, ValueError, "no label"),
        ({"process": 0.5}, TypeError, "a string or an integer"),
        ({}, TypeError, "labels by axis"),
    ]:
        with pytest.raises(error, match=message):
            book.drop(**labels)
    assert_complete(book)


def test_a_plain_file_has_no_labels_to_drop_by(fleet, book, tmp_path):

    text = json.dumps({"met": from_scratch("met")}, default=uhi.io.json.default)
    (tmp_path / "plain.json").write_text(text)
    fleet.restore(book.name, tmp_path / "plain.json", add=True)
    with pytest.raises(binfleet.ConflictError, match=r"task 'file:.* histogram 'met'"):
        book.drop(process="wjets")
    book.reset("met")
    book.drop(process="wjets")
    assert [key.name for key in book.tasks()] == ["ttbar.root"] * 2 + ["dy.root"] * 2


def test_a_drop_forgets_the_empty_tasks_that_may_be_of_that_dataset(book):
    empty = [("wjets.root", 2, 3), ("dy.root", 2, 3), ("unknown.root", 0, 1)]
    for key in empty:
        with book.task(*key) as task:
            task["jets"].fill(process="any", x=[])
    for name, marker in ("w2.root", "n/wjets"), ("dy2.root", "n/dy"):
        for start in range(2):
            with book.task(f"{start} {name}") as task:
                task._add_numbers({marker: 1, "events": 5})
                if start:
                    task["jets"].fill(process=marker[2:], x=0.5)
    assert book.coverage() == {"jets": 13, "met": 8}
    book.drop(process="wjets")
    assert book.missing(empty) == [empty[0], empty[2]]
    assert book.missing(["0 w2.root", "0 dy2.root"]) == [("0 w2.root", None, None)]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda book: book.reset("met"), "histogram 'met' was reset"),
        (lambda book: book.remove("met"), "histogram 'met' was removed"),
        (lambda book: book.drop(process="wjets"), "process='wjets' was dropped"),
    ],
)
def test_work_from_before_an_edit_cannot_undo_it(fleet, book, edit, message):
    old, opened = pickle.loads(pickle.dumps(book)), book.task("open")
    fill(opened["met"], "met", "wjets", 0, rows=400_000)  # Enough to have been sent.
    edit(book)
    after = book.to_hists()
    old.add({"jets": template()})  # That must not make it current.
    with pytest.raises(binfleet.StateError, match=message):
        opened.commit()
    with pytest.raises(binfleet.StateError, match=message):
        old["met"].fill(process="wjets", x=0.5)
    assert old.to_hists() == after

    old["jets"].fill(process="dy", x=0.5)
    book["jets"].fill(process="wjets", x=0.5)
    assert old["jets"].sum().value == after["jets"].sum().value + 2


def test_an_old_handle_does_not_use_a_histogram_with_new_axes(fleet, book):
    old = fleet[book.name]
    book.remove("met")
    with pytest.raises(binfleet.StateError, match="'met' was removed"):
        old.add({"met": template()})
    book.add({"met": template(3)})
    with pytest.raises(binfleet.StateError, match="'met' was removed"):
        old["met"][{"x": 5}].to_hist()
    with pytest.raises(binfleet.StateError, match="'met' was removed"):
        old["met"].fill(process="a", x=0.9)


def test_reads_and_snapshots_beside_edits_see_whole_tasks(fleet, new_book, tmp_path):
    book = new_book({"jets": template(5000), "met": template(5000)})
    expected = {name: from_scratch(name, template(5000)) for name in book}
    stop = threading.Event()

    def read(number):
        reads = 0
        while reads == 0 or not stop.is_set():
            reads += 1
            own = fleet[book.name]
            own.snapshot(tmp_path / f"{number}.h5", force=True)
            copy = fleet.restore(f"{book.name}-{number}", tmp_path / f"{number}.h5")
            for name, actual in copy.to_hists().items():
                rows = len(actual.axes["process"])
                assert 2 * rows - 1 <= copy.coverage()[name] <= 2 * rows
                if copy.coverage()[name] == 2 * rows and name in expected:
                    for label in actual.axes["process"]:
                        assert actual[label, :] == expected[name][label, :]
            copy.delete()

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read, number) for number in range(2)]
        try:
            for step in range(6):
                run(book, ["jets", "met"])
                book.add({f"h{step}": template()})
                book.drop(process=DATASETS[step % 3]) if step % 2 else book.reset("met")
        finally:
            stop.set()
        for reader in readers:
            reader.result()


def test_snapshots_from_both_sides_of_a_drop_do_not_mix(fleet, book, tmp_path):
    before, after = tmp_path / "before.h5", tmp_path / "after.h5"
    book["jets"].fill(process="signal", x=0.5)
    book.snapshot(before)
    book.drop(process="wjets")
    book.snapshot(after)
    with pytest.raises(ValueError, match="hold a part of it"):
        binfleet.merge(tmp_path / "sum.h5", [before, after])
    with pytest.raises(ValueError, match="holds a part of it"):
        fleet.restore(book.name, before, add=True)
    with pytest.raises(FileExistsError, match=r"wjets\.root"):
        book.snapshot(before)

    run(book, book, factors={"wjets": 2}, allow_changes=True)
    with pytest.raises(FileExistsError, match=r"wjets\.root"):
        book.snapshot(before)
    book.snapshot(after)
    assert_same(binfleet.load(after)["met"], from_scratch("met", factors={"wjets": 2}))


def test_a_merge_of_books_with_other_histograms_leaves_those_to_fill(fleet, new_book, tmp_path):
    paths = []
    for names, datasets in (["jets"], DATASETS[:2]), (["jets", "met"], DATASETS[2:]):
        part = new_book(dict.fromkeys(names, template()))
        run(part, names, datasets)
        part.snapshot(path := tmp_path / f"{len(names)}.json")
        paths.append(path)
    binfleet.merge(tmp_path / "sum.h5", paths)
    part.delete()
    book = fleet.restore(part.name, tmp_path / "sum.h5")
    assert book.coverage() == {"jets": 6, "met": 2}
    assert {dataset for dataset, _ in run(book, book)} == set(DATASETS[:2])
    assert book["met"][{"process": list(DATASETS)}].values().tolist() == (
        from_scratch("met").values().tolist()
    )
    assert_same(book["jets"].to_hist(), from_scratch("jets"))


def test_tasks_count_for_what_their_own_code_adds_later(new_book):
    book = new_book({})

    def job(booker):
        done = []
        for dataset in DATASETS:
            options = book._options(dataset, True)._replace(booker=booker)
            with binfleet.Task(book._open(), binfleet.TaskKey(dataset), options) as task:
                if not task._ask_counted():
                    done.append(dataset)
                    book._add({dataset: plain()}, booker)
                    task[dataset].fill([0.5])
        return done

    assert (job(1), job(1), job(2)) == (list(DATASETS), [], [])
    book.remove("wjets")
    assert job(1) == ["wjets", "dy"]
    assert [book[name].sum() for name in DATASETS] == [1, 1, 1]
