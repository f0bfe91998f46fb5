"""binfleet.coffea.Processor, against the same processors run with plain hist."""

import enum
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import uuid
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import hist
import numpy as np
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema
from coffea.nanoevents.trace import trace, trace_with_length_one_array
from dask_samples import assert_same, rows

import binfleet
from binfleet.coffea import Processor, chunk_key, missing

ROWS = rows(100)


def new_hist(labels=()):
    axes = hist.Hist.new.StrCat(list(labels), name="process", growth=True)
    return axes.Reg(20, -2, 2, name="x").Weight()


def filled(events, scale=1.0, labels=()):
    return new_hist(labels).fill(events.metadata["dataset"], events.x, weight=scale * events.w)


def note(events):
    """Records the chunk beside its file, and fails if a file there says so."""
    metadata = events.metadata
    if "entrystart" in metadata:
        folder, chunk = (
            Path(metadata["filename"]).parent,
            "{dataset} {entrystart}".format(**metadata),
        )
        if (folder / f"fail {chunk}").exists():
            raise OSError("the disk has gone")
        with (folder / "ran").open("a") as log:
            print(chunk, file=log)


class Analysis(processor.ProcessorABC):
    def __init__(self, names=("a",), **scales):
        self.names, self.scales = names, scales

    def process(self, events):
        dataset = events.metadata["dataset"]
        scale = self.scales.get(dataset, 1.0) * events.metadata.get("scale", 1)
        hists = {name: filled(events, scale) for name in self.names}
        note(events)
        return {"h": hists, "n": len(events), "sumw": {dataset: scale * np.sum(events.w)}}

    def postprocess(self, accumulator):
        return accumulator


class ByDataset(Analysis):
    def process(self, events):
        return {events.metadata["dataset"]: super().process(events)}


class Bench:
    """Two datasets of four chunks each."""

    def __init__(self, folder):
        self.folder, self.path = folder, str(folder / "a.root")
        with uproot.recreate(self.path) as file:
            file.mktree("Events", {"x": "float64", "w": "float64"}).extend(dict(ROWS))
        self.files = {dataset: {"files": {self.path: "Events"}} for dataset in ("tt", "dy")}

    def runner(self, executor=None, **options):
        executor = executor or processor.IterativeExecutor(status=False, retries=0)
        options = {"chunksize": 25, "schema": BaseSchema, "metadata_cache": {}} | options
        return processor.Runner(executor, **options)

    def run(self, analysis, work=None, **options):
        (self.folder / "ran").write_text("")
        return self.runner(**options)(work or self.files, analysis)

    def ran(self):
        """How many chunks of each dataset the latest run has processed."""
        return Counter(line.split()[0] for line in (self.folder / "ran").read_text().splitlines())

    def missing(self, book, key="k"):
        return missing(book, self.runner().preprocess(self.files), key)

    def failing(self, chunk):
        (self.folder / f"fail {chunk}").touch()
        return (self.folder / f"fail {chunk}").unlink

    def check(self, analysis, book, ran, *, key="k", allow_changes=False, **options):
        """Runs it wrapped and then plain, and compares the outputs."""
        wrapped = Processor(analysis, book, key, allow_changes=allow_changes)
        result = self.run(wrapped, **options)
        assert self.ran() == ran
        assert wrapped.chunks_run == sum(ran.values())
        assert_equal(result, self.run(analysis))
        return result


ALL = {"tt": 4, "dy": 4}
SAMPLES = {"tt": 2, "dy": 2}  # What a rerun does again, to compare.


def assert_equal(result, expected):
    if isinstance(expected, dict):
        assert result.keys() == expected.keys()
        for key in expected:
            assert_equal(result[key], expected[key])
    elif isinstance(expected, hist.Hist):
        assert_same(result, expected)
    else:
        np.testing.assert_array_equal(*(getattr(v, "value", v) for v in (result, expected)))


@contextmanager
def raised(kind, match):
    """coffea wraps what a processor raises."""
    with pytest.raises(Exception, match=match) as caught:
        yield
    assert isinstance(caught.value.__cause__, kind)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def book(fleet):
    book = fleet.book(uuid.uuid4().hex, {})
    yield book
    book.delete()


@pytest.mark.parametrize("compression", [1, None])
@pytest.mark.parametrize("kind", ["iterative", "futures", "dask"])
def test_a_run_equals_hist_and_a_rerun_does_only_samples(bench, book, request, kind, compression):
    executor = None
    if kind == "futures":
        executor = processor.FuturesExecutor(pool=request.getfixturevalue("pool"), status=False)
    elif kind == "dask":
        executor = processor.DaskExecutor(client=request.getfixturevalue("client"), status=False)
    options = {"executor": executor, "processor_compression": compression}
    result = bench.check(Analysis(), book, ALL, **options)
    assert result["h"]["a"] == book["h/a"]
    assert type(result["n"]) is int
    bench.check(Analysis(), book, SAMPLES, **options)
    bench.check(Analysis(), book, {}, allow_changes=True, **options)


@pytest.mark.parametrize("analysis", [Analysis(), ByDataset()], ids=["shared", "by dataset"])
def test_a_resumed_run_returns_the_whole_result(bench, book, analysis):
    wrapped = Processor(analysis, book, "k")
    repair = bench.failing("dy 50")
    with raised(OSError, "disk"):
        bench.run(wrapped)
    repair()
    left = bench.missing(book)
    assert [(item.dataset, item.entrystart) for item in left] == [("dy", 50), ("dy", 75)]
    bench.run(wrapped, left[:1])
    bench.check(analysis, book, {"tt": 2, "dy": 3})
    assert bench.missing(book) == []
    assert len(bench.missing(book, "another key")) == 8
    expected = bench.run(analysis)
    assert_equal(bench.run(wrapped, left), expected)
    assert_equal(wrapped.result(), expected)


def test_the_numbers_come_back_from_a_snapshot(bench, book, fleet, request):
    bench.check(Analysis(), book, ALL)
    book.snapshot(bench.folder / "book.h5")
    copy = fleet.restore(uuid.uuid4().hex, bench.folder / "book.h5")
    request.addfinalizer(copy.delete)
    bench.check(Analysis(), copy, SAMPLES)


def fills_its_task(events, task):
    task["a"].fill(events.metadata["dataset"], events.x, weight=events.w)
    note(events)
    return {"n": len(events), "b": filled(events)}


def test_a_skipped_bad_chunk_leaves_nothing(bench, book):
    book.add({"a": new_hist()})
    repair = bench.failing("tt 25")
    with pytest.warns(UserWarning, match="Skipping bad file"):
        result = bench.run(Processor(fills_its_task, book, "k"), skipbadfiles=True)
    assert result["n"] == 175
    total = 2 * ROWS.w.sum() - ROWS.w[25:50].sum()
    assert book["a"].sum(flow=True).value == result["b"].sum(flow=True).value == total
    repair()
    assert bench.run(Processor(fills_its_task, book, "k"))["n"] == 200
    assert bench.ran() == {"tt": 3, "dy": 2}
    assert_same(book["a"], bench.run(filled))


def test_a_processor_may_return_its_task_but_no_handle(bench, book):
    def process(events, out):
        out["a"].fill(events.metadata["dataset"], events.x, weight=events.w)
        return out

    book.add({"a": new_hist()})
    with raised(TypeError, "in a book already"):
        bench.run(Processor(lambda events: {"a": book["a"]}, book, "k"))
    assert bench.run(Processor(process, book, "k")) == {"a": book["a"]}
    assert_same(book["a"], bench.run(filled))


def test_a_returned_binfleet_hist_is_booked_with_its_options(bench, book):
    def process(events):
        return {"a": binfleet.Hist(filled(events), reproducible=True)}

    assert_same(bench.run(Processor(process, book, "k"))["a"], bench.run(filled))
    assert book["a"].spec == binfleet.Hist(new_hist(), reproducible=True).spec


def test_skipbadfiles_does_not_hide_a_conflict(bench, book):
    bench.check(Analysis(), book, ALL)
    for skipped in (Exception,), (ValueError,):
        with pytest.raises(binfleet.ConflictError):
            bench.run(Processor(Analysis(dy=2), book, "k"), skipbadfiles=skipped)
    wrapped = Processor(Analysis(dy=2), book, "k")
    assert bench.run(wrapped, skipbadfiles=(ValueError,), use_result_type=True).is_err()


def test_metrics_and_result_types_pass_through(bench, book):
    options = {"savemetrics": True, "use_result_type": True, "skipbadfiles": True}
    wrapped = Processor(Analysis(), book, "k", allow_changes=True)
    for columns in {"x-data", "w-data"}, set():
        result, metrics = bench.run(wrapped, **options).unwrap()
        assert (result["n"], metrics["chunks"], set(metrics["columns"])) == (200, 8, columns)


def test_another_configuration_is_compared_and_not_skipped(bench, book):
    def scaled(scale):
        return lambda events: {"h": filled(events, scale)}

    for key, first, other in [
        ("attribute", Analysis(), Analysis(dy=1.01)),
        ("closure", scaled(1), scaled(2)),
        ("partial", partial(filled, scale=1), partial(filled, scale=2)),
    ]:
        bench.run(Processor(first, book, key))
        with raised(binfleet.ConflictError, "other contents"):
            bench.run(Processor(other, book, key))
    bench.check(Analysis(unused=2), book, ALL, key="attribute")
    bench.files["dy"]["metadata"] = {"scale": 2}
    with raised(binfleet.ConflictError, "other contents"):
        bench.run(Processor(Analysis(unused=2), book, "attribute"))
    assert bench.ran() == {"tt": 2, "dy": 2}  # Two samples, and two attempts on one chunk.


SCRIPT = """
import sys, binfleet.coffea, dataclasses, installed_analysis
from coffea import processor
from coffea.nanoevents import BaseSchema

@dataclasses.dataclass
class Mine(installed_analysis.Base):
    triggers: set
    def process(self, events):
        return super().process(events) | {"n": len(events)}

wrapped = binfleet.coffea.Processor(Mine(set("abcdefg")), binfleet.connect()[sys.argv[1]], "k")
executor = processor.IterativeExecutor(status=False, retries=0)
runner = processor.Runner(executor, schema=BaseSchema, chunksize=25)
runner({"tt": {"files": {"a.root": "Events"}}}, wrapped)
print("ran", wrapped.chunks_run)
"""
INSTALLED = """
from coffea import processor
class Base(processor.ProcessorABC):
    def process(self, events):
        return {"scale": %s}
"""


def test_a_new_process_skips_until_an_installed_analysis_changes(bench, book, fleet):
    packages = bench.folder / "site-packages"
    packages.mkdir()
    (bench.folder / "script.py").write_text(SCRIPT)
    path = os.pathsep.join([str(packages), *sys.path])
    variables = os.environ | {"BINFLEET_ADDRESS": fleet.address, "PYTHONPATH": path}

    def run():
        command = [sys.executable, "script.py", book.name]
        done = subprocess.run(command, cwd=bench.folder, env=variables, capture_output=True)
        return (done.stdout + done.stderr).decode()

    (packages / "installed_analysis.py").write_text(INSTALLED % 1)
    assert "ran 4" in run()
    assert "ran 2" in run()
    (packages / "installed_analysis.py").write_text(INSTALLED % 1.5)
    assert "ConflictError" in run()


def test_a_histogram_is_added_reset_and_removed(bench, book):
    bench.check(Analysis(), book, ALL)
    both = Analysis(("a", "b"))
    bench.check(both, book, ALL)
    for edit in book.reset, book.remove:
        edit("h/b")
        repair = bench.failing("dy 0")
        with raised(OSError, "disk"):
            bench.run(Processor(both, book, "k"))
        repair()
        assert len(bench.missing(book)) == 4
        bench.check(both, book, {"tt": 2, "dy": 4})
    book.remove("h/b")
    bench.check(Analysis(), book, ALL)
    bench.check(Analysis(), book, SAMPLES)


def test_allow_changes_leaves_no_new_histogram_partly_filled(bench, book):
    bench.check(Analysis(), book, ALL)
    book.drop(process="dy")
    both = Analysis(("a", "b"), dy=2)
    with pytest.raises(binfleet.StateError, match=r"'h/b'.*lacks chunks"):
        bench.run(Processor(both, book, "k", allow_changes=True))
    bench.check(both, book, {"tt": 4}, allow_changes=True)


class Selective(Analysis):
    """It lists its labels in advance, or else has chunks with no entries."""

    def process(self, events):
        out = super().process(events)
        scale = self.scales.get(events.metadata["dataset"], 1)
        kept = events if events.metadata["entrystart"] else events[:0]
        out["h"] = {
            name: filled(kept, scale, ["dy", "tt"] * (name == "listed")) for name in out["h"]
        }
        return out


@pytest.mark.parametrize("name", ["grown", "listed"])
def test_a_correction_runs_one_dataset_with_its_empty_chunks(bench, book, name):
    bench.check(Selective([name]), book, ALL)
    book.drop(process="dy")
    assert {item.dataset for item in bench.missing(book)} == {"dy"}
    bench.check(Selective([name], dy=3), book, {"dy": 4}, allow_changes=True)


def test_a_dataset_with_its_own_histograms_is_reset_or_added_alone(bench, book):
    bench.check(ByDataset(), book, ALL)
    book.reset("dy/h/a")
    assert len(bench.missing(book)) == 4
    bench.check(ByDataset(dy=3), book, {"dy": 4}, allow_changes=True)
    bench.files["wz"] = bench.files["tt"]
    bench.check(ByDataset(dy=3, wz=2), book, {"wz": 4}, allow_changes=True)
    assert bench.missing(book) == []


def test_two_processors_share_a_book(bench, book):
    for ran in ALL, SAMPLES:
        bench.check(Analysis(["a"]), book, ran, key="first")
        bench.check(Analysis(["b"], tt=2), book, ran, key="second")
    assert bench.missing(book, "first") == []


class Region(enum.StrEnum):
    SIGNAL = "signal"


def varied(events):
    note(events)
    cutflow = defaultdict(int, {f"from {events.metadata['entrystart']}": 1})
    return {
        "/A/B": {2018: filled(events), ("mu", np.int64(1)): filled(events, 2)},
        Region.SIGNAL: {None: len(events), 0.5: np.float32(0.25), "nothing": {}},
        "cutflow": cutflow,
        "counter": Counter(a=2**55 + 1),
        "pdf": np.outer([1, 2], [np.sum(events.w), 3]) if events.metadata["entrystart"] else 0,
        "old": processor.value_accumulator(float, 0.5),
        "many": {f"cut {i:0100}": i for i in range(100)},
    }


def test_the_result_has_the_keys_and_types_that_the_processor_returned(bench, book):
    bench.check(varied, book, ALL)
    assert set(book) == {"/A/B/2018", "/A/B/('mu', 1)"}
    result = bench.check(varied, book, SAMPLES)
    assert result["cutflow"]["never"] == 0
    assert result["counter"].most_common() == [("a", 8 * (2**55 + 1))]
    assert result["old"].value == 4
    assert list(result["many"]) == sorted(result["many"])


def test_a_lone_histogram_takes_the_key_and_keeps_its_description(bench, book):
    def process(events):
        notes = {"a": 1, "cross sections": [np.float64(0.5)]}
        h = hist.Hist(hist.axis.Regular(4, -2, 2, label="$x$"), label="Events", metadata=notes)
        return h.fill(events.x)

    assert bench.run(Processor(process, book, "k")).to_hist() == bench.run(process)
    assert list(book) == ["k"]


@pytest.mark.parametrize(
    ("output", "kind", "complaint"),
    [
        ({"a/b": 1, "a": {"b": 2}}, ValueError, "would both be named"),
        ({1: new_hist(), "1": new_hist()}, ValueError, "would both be named"),
        ({frozenset(): 1}, TypeError, "keys of a processor"),
        ({"a": hist.Hist.new.Var([0, 1], growth=True).Double()}, ValueError, "grow"),
        (
            {"b": new_hist().fill("tt", 0), "h": hist.Hist.new.Bool().Double()},
            ValueError,
            "cannot add",
        ),
    ],
)
def test_an_output_that_a_book_cannot_take_is_refused(bench, book, output, kind, complaint):
    book.add({"h": new_hist()})
    with raised(kind, complaint):
        bench.run(Processor(lambda events: output, book, "k"))
    assert book.tasks() == []
    assert all(h.sum(flow=True).value == 0 for h in book.values())


def with_columns(events):
    note(events)
    out = {"h": filled(events)}
    if events.metadata["dataset"] == "tt":
        out["x"] = processor.column_accumulator(events.x.to_numpy())
    return out


def test_other_results_are_whole_or_absent(bench, book):
    bench.check(with_columns, book, ALL)
    bench.check(with_columns, book, {"tt": 4}, allow_changes=True)
    some = list(bench.runner().preprocess(bench.files))[1:]
    with pytest.warns(UserWarning, match="leaves out x"):
        assert list(bench.run(Processor(with_columns, book, "k"), some)) == ["h"]


class Normalizing(Analysis):
    def postprocess(self, accumulator):
        accumulator["h"]["a"].view().value /= accumulator["n"]


def test_postprocess_gets_the_whole_result_as_hists(bench, book):
    expected = bench.run(Normalizing())
    wrapped = Processor(Normalizing(), book, "k")
    for copy in wrapped, pickle.loads(pickle.dumps(wrapped)):
        assert bench.run(copy)["h"]["a"] == expected["h"]["a"]
        assert bench.ran() == (ALL if copy is wrapped else SAMPLES)


class KeepsItsHist(processor.ProcessorABC):
    def __init__(self):
        self.out = {"h": new_hist(), "n": 0}

    def process(self, events):
        self.out["h"].fill(events.metadata["dataset"], events.x)
        self.out["n"] += len(events)
        note(events)
        return self.out


@pytest.mark.parametrize("compression", [1, None])
def test_a_processor_may_fill_what_it_keeps(bench, book, compression):
    bench.check(KeepsItsHist(), book, ALL, processor_compression=compression)


def test_a_processor_that_cannot_be_pickled_is_always_compared(bench, book):
    analysis = Analysis(lock=threading.Lock())
    for _ in range(2):
        assert bench.run(Processor(analysis, book, "k"), processor_compression=None)["n"] == 200
        assert bench.ran() == ALL


def call_directly(function, events):
    function(events)
    return {"x", "w"}


@pytest.mark.filterwarnings("ignore:Exception during")
@pytest.mark.parametrize("tracer", [trace, trace_with_length_one_array, call_directly])
@pytest.mark.parametrize("analysis", [Analysis(), KeepsItsHist(), fills_its_task])
def test_tracing_finds_the_columns_and_commits_nothing(bench, book, analysis, tracer):
    book.add({"a": new_hist()})
    wrapped = Processor(analysis, book, "k")
    items = list(bench.runner().preprocess(bench.files, trace=tracer, processor_instance=wrapped))
    assert all("x" in item.preload for item in items)
    assert (list(book), book.tasks(), book["a"].axes["process"].size) == (["a"], [], 0)
    assert bench.runner()(bench.files, wrapped, trace=tracer)["n"] == 200


def test_a_checkpointer_may_skip_only_what_the_book_has(bench, book):
    def run(analysis, folder="saved"):
        checkpointer = processor.SimpleCheckpointer(str(bench.folder / folder))
        return bench.run(analysis, checkpointer=checkpointer)

    for ran in ALL, {}:
        assert run(Processor(Analysis(), book, "k"))["n"] == 200
        assert bench.ran() == ran
    with pytest.raises(binfleet.StateError, match="lacks 8 of"):
        run(Processor(Analysis(), book, "another key"))
    book.add({"h/b": new_hist()})
    with pytest.raises(binfleet.StateError, match=r"'h/b'.*checkpointer"):
        run(Processor(Analysis(("a", "b")), book, "k"))
    book.reset()
    with pytest.raises(binfleet.StateError, match=r"lacks 8 of.*checkpointer"):
        run(Processor(Analysis(), book, "k"))
    run(Analysis(), "plain")
    with pytest.raises(binfleet.StateError, match="checkpointer"):
        run(Processor(Analysis(), book, "k"), "plain")


def test_chunks_from_chunk_key_gain_their_numbers(bench, book):
    def by_hand(events):
        with book.task(*chunk_key(events, "k")) as task:
            task["h/a"] += filled(events)
        return {}

    book.add({"h/a": new_hist()})
    items = list(bench.runner().preprocess(bench.files))
    bench.run(by_hand, items[:6])
    assert bench.missing(book) == items[6:]
    with pytest.raises(binfleet.StateError, match="6 chunks have counted"):
        bench.run(Processor(Analysis(), book, "k"), items[6:])
    bench.check(Analysis(), book, ALL, allow_changes=True)


def test_wrong_arguments_are_refused_at_once(book):
    for arguments in (
        (Analysis, book, "k"),
        (3, book, "k"),
        (Analysis(), {}, "k"),
        (filled, book, 1),
    ):
        with pytest.raises(TypeError):
            Processor(*arguments)


class Ranges(Analysis):
    def process(self, events):
        note(events)
        start = events.metadata.get("entrystart", 0)
        axes = hist.Hist.new.Reg(4, 0, 1, growth=True, name="x").Int(0, 1, growth=True, name="n")
        return {"h": axes.Weight().fill(events.x * (1 + start), start - 30, weight=events.w)}


def test_ranges_that_grow_differently_in_each_chunk(bench, book):
    """hist itself cannot add these."""
    result = bench.run(Processor(Ranges(), book, "k"))["h"]
    starts = np.arange(100) // 25 * 25
    expected = hist.Hist.new.Reg(4, 0, 1, growth=True).Int(0, 1, growth=True).Weight()
    for _ in bench.files:
        expected.fill(ROWS["x"] * (1 + starts), starts - 30, weight=ROWS["w"])
    for ours, theirs in zip(result.axes, expected.axes, strict=True):
        np.testing.assert_allclose(ours.edges, theirs.edges, atol=1e-12)
    np.testing.assert_allclose(result.values(flow=True), expected.values(flow=True))
