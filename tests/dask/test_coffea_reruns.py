"""A wrapped processor's rerun or resumed run never gives a stale or partial result in silence."""

import shlex
import time
import uuid
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import uproot
from coffea import processor
from test_coffea_processor import (
    ALL,
    Analysis,
    Bench,
    ByDataset,
    Selective,
    assert_equal,
    filled,
    new_hist,
    note,
    raised,
)

import binfleet
from binfleet.coffea import Processor

pytestmark = pytest.mark.filterwarnings("error:the result")


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "scale").write_text("1")
    return Bench(tmp_path)


@pytest.fixture
def book(fleet):
    book = fleet.book(uuid.uuid4().hex, {})
    yield book
    book.delete()


def correct(events):
    """From a file, and in place, as processors do it."""
    note(events)
    scale = Path(events.metadata["filename"]).with_name("scale").read_text()
    events["w"] = 2 * float(scale) * events.w


def corrected_hist(events):
    correct(events)
    return {"h": filled(events if events.metadata["entrystart"] else events[:0])}


def corrected_number(events):
    correct(events)
    return {"sumw": np.sum(events.w)}


def corrected_with_a_set(events):
    return corrected_hist(events) | {"starts": {events.metadata["entrystart"]}}


def corrected_task(events, task):
    correct(events)
    task["a"].fill(events.metadata["dataset"], events.x, weight=events.w)


@pytest.mark.parametrize("compression", [1, None])
@pytest.mark.parametrize(
    "process", [corrected_hist, corrected_number, corrected_with_a_set, corrected_task]
)
def test_a_changed_file_of_corrections_is_noticed(bench, book, fleet, process, compression):
    book.add({"a": new_hist()})
    bench.run(Processor(process, book, "k"), processor_compression=compression)
    (bench.folder / "scale").write_text("1.001")
    for handle in book, fleet[book.name]:
        with raised(binfleet.ConflictError, "other contents"):
            bench.run(Processor(process, handle, "k"), processor_compression=compression)


def test_chunks_from_a_file_that_was_changed_back_are_noticed(bench, book):
    items = list(bench.runner().preprocess(bench.files))
    bench.run(Processor(corrected_hist, book, "k"), items[:6])
    (bench.folder / "scale").write_text("2")
    with raised(binfleet.ConflictError, "other contents"):
        bench.run(Processor(corrected_hist, book, "k"), items[::-1])
    (bench.folder / "scale").write_text("1")
    with raised(binfleet.ConflictError, "other contents"):
        bench.run(Processor(corrected_hist, book, "k"))


def smeared(events):
    return {"h": filled(events, np.random.default_rng().uniform(1, 1e3))}


def smeared_task(events, task):
    task["h"] += smeared(events)["h"]


@pytest.mark.parametrize("process", [smeared, smeared_task])
def test_unseeded_random_numbers_pass_within_one_run(bench, book, fleet, process):
    book.add({"h": new_hist()})
    bench.run(Processor(process, book, "k"))
    first = book["h"].to_hist()
    bench.run(Processor(process, book, "k"))
    with pytest.raises(Exception, match="other contents") as caught:
        bench.run(Processor(process, fleet[book.name], "k"))
    assert "unseeded random numbers" in caught.value.__cause__.__notes__[0]
    bench.run(Processor(process, fleet[book.name], "k", allow_changes=True))
    assert book["h"].to_hist() == first


class Timed(Analysis):
    def process(self, events):
        events["w"] = 2 * events.w
        return super().process(events) | {"clocks": dict.fromkeys(self.names, time.time_ns() >> 8)}


def test_a_number_that_always_varies_is_no_conflict(bench, book, fleet):
    first = bench.run(Processor(Timed(), book, "k"))
    assert bench.run(Processor(Timed(), fleet[book.name], "k")) == first
    both = bench.run(Processor(Timed(("a", "b")), book, "k"))
    clocks = both.pop("clocks")
    assert first["clocks"]["a"] == clocks["a"] < clocks["b"]
    expected = bench.run(Timed(("a", "b")))
    del expected["clocks"]
    assert_equal(both, expected)
    with raised(binfleet.ConflictError, "other contents"):
        bench.run(Processor(Timed(("a", "b"), dy=2), book, "k"))


def test_a_number_that_varies_does_not_make_a_chunk_without_cells_a_retry(bench, book):
    def counting(*names):
        return lambda events: {"clock": time.time_ns() >> 8} | dict.fromkeys(names, len(events))

    bench.run(Processor(counting("n"), book, "k"))
    result = bench.run(Processor(counting("n", "m"), book, "k"))
    assert (result["n"], result["m"]) == (200, 200)


class Counting(Analysis):
    """An edit of Analysis."""

    def process(self, events):
        return super().process(events) | {"positive": int(np.sum(events.x > 0))}


def test_a_new_number_is_left_out_until_all_chunks_have_it(bench, book):
    bench.check(Analysis(), book, ALL)
    book.drop(process="dy")
    with pytest.warns(UserWarning, match="leaves out positive: .* without allow_changes"):
        result = bench.run(Processor(Counting(dy=2), book, "k", allow_changes=True))
    assert bench.ran() == {"dy": 4}
    assert_equal(result, bench.run(Analysis(dy=2)))
    with pytest.warns(UserWarning, match="leaves out positive"):
        assert "positive" not in Processor(Counting(dy=2), book, "k").result()
    expected = bench.check(Counting(dy=2), book, {"tt": 4, "dy": 2})
    assert Processor(Counting(dy=2), book, "k").result() == expected


@pytest.mark.parametrize(
    ("edited", "name"), [(Counting(), "positive"), (Analysis(("a", "b")), "h/b")]
)
@pytest.mark.parametrize("failed", [False, True])
def test_an_edit_that_reached_some_chunks_is_left_out(bench, book, edited, name, failed):
    items = list(bench.runner().preprocess(bench.files))
    bench.run(Processor(Analysis(), book, "k"), items if failed else items[:6])
    with pytest.warns(UserWarning, match=f"leaves out {name}:"):
        result = bench.run(Processor(edited, book, "k"), items[:3] if failed else items[6:])
    assert_equal(result, bench.run(Analysis()))
    assert_equal(bench.run(Processor(edited, book, "k")), bench.run(edited))


def test_a_histogram_that_was_reset_is_left_out_until_it_is_whole(bench, book):
    both = Analysis(("a", "b"))
    bench.check(both, book, ALL)
    book.reset("h/b")
    with pytest.warns(UserWarning, match="leaves out h/b: after a reset"):
        result = bench.run(Processor(both, book, "k"), bench.missing(book)[:2])
    assert_equal(result, bench.run(Analysis()))


class KeyedByProcess(Analysis):
    def process(self, events):
        out, dataset = super().process(events), events.metadata["dataset"]
        out["by process"] = {{"tt": "top", "dy": "z"}[dataset]: {"n": len(events)}}
        return out | {f"{dataset}_events": len(events)}


def test_a_correction_keeps_the_numbers_of_its_own_dataset(bench, book):
    bench.check(KeyedByProcess(), book, ALL)
    book.drop(process="dy")
    bench.check(KeyedByProcess(dy=2), book, {"dy": 4}, allow_changes=True)


class SelectiveByDataset(Selective):
    def process(self, events):
        return {events.metadata["dataset"]: super().process(events)}


def test_empty_chunks_do_not_make_other_datasets_run(bench, book):
    bench.check(SelectiveByDataset(), book, ALL)
    bench.files["wz"] = bench.files["tt"]
    bench.check(SelectiveByDataset(wz=2), book, {"wz": 4}, allow_changes=True)
    bench.check(SelectiveByDataset(wz=2), book, {}, allow_changes=True)


def test_a_reset_takes_the_numbers_of_empty_chunks_too(bench, book):
    bench.check(SelectiveByDataset(), book, ALL)
    book.reset("dy/h/a")
    bench.check(SelectiveByDataset(dy=3), book, {"dy": 4}, allow_changes=True)


@pytest.mark.parametrize("analysis", [Analysis(), ByDataset()])
def test_chunks_that_the_fileset_no_longer_has_are_reported(bench, book, analysis):
    bench.check(analysis, book, ALL)
    bench.files["DY"] = bench.files.pop("dy")
    with pytest.warns(UserWarning, match="also has 4 chunks that counted in other runs.* dy "):
        bench.run(Processor(analysis, book, "k"))


def sometimes_zero(events):
    """As from sum([]), in the first chunk of one dataset and the last of the other."""
    note(events)
    out = {"h": filled(events), "large": np.full(5000, np.sum(events.w)), "small": np.ones(2)}
    out |= {"value": processor.value_accumulator(int, 1), "cutflow": defaultdict(int)}
    if (events.metadata["dataset"], events.metadata["entrystart"]) in (("tt", 25), ("dy", 75)):
        out |= {"h": 0, "large": 0.5, "small": 0, "value": 1}
    return out


def test_kinds_that_differ_between_chunks_are_added_up(bench, book):
    assert bench.check(sometimes_zero, book, ALL)["value"].value == 8


def test_a_book_of_format_1_gets_its_numbers_from_a_whole_run(bench, fleet, request):
    identity = uuid.UUID(int=7)
    with uproot.recreate(bench.path, uuid_function=lambda: identity) as file:
        file.mktree("T", {"x": "float64"}).extend({"x": np.full(200, 0.5)})
    text = Path(__file__).with_name("ledger_v1.json").read_text()
    name = shlex.join(["coffea", "tt", "a.root:1-2", "T"])
    (bench.folder / "old.json").write_text(text.replace(name, name.replace("1-2", str(identity))))
    book = fleet.restore(uuid.uuid4().hex, bench.folder / "old.json")
    request.addfinalizer(book.delete)
    template = book["h"].to_hist().reset()

    def process(events):
        return {"h": template.copy().fill(events.x), "n": len(events)}

    bench.files = {"tt": {"files": {bench.path: "T"}}}
    wrapped = Processor(process, book, "coffea")
    for _ in range(2):
        result = bench.run(wrapped, chunksize=100)
        assert (result["n"], result["h"].sum()) == (200, 1111 + 100)
    with pytest.raises(binfleet.StateError, match=r"1 chunks .* lacks their numbers"):
        wrapped.result()
