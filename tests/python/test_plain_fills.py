"""Fills that skip the conversion of their columns, and fills on several threads."""

import os

import awkward as ak
import hist
import numpy as np
import pytest
from same_hist import assert_same

import binfleet
from binfleet import _core
from binfleet._columns import plain_array
from binfleet._fill import Each

X = np.array([0, 1, 1, 3, 2, 100])
W = np.arange(24.0).reshape(6, 4)


def template(storage="Weight", bins=4):
    return hist.Hist(
        hist.axis.StrCategory([], growth=True, name="process"),
        hist.axis.Regular(bins, 0, 4, name="x"),
        storage=storage,
    )


def outcome(columns):
    h = binfleet.Hist(template())
    try:
        result = h.fill(**columns).to_hist()
    except (ValueError, TypeError, IndexError) as error:
        return type(error), str(error)
    return list(result.axes), result.view(flow=True).tobytes()


def indexed(index, content, **options):
    return ak.Array(ak.contents.IndexedArray(ak.index.Index64(index), content.layout, **options))


PLAIN = [
    *({"x": X.astype(code), "weight": X.astype(code)} for code in "?bBhHiIlLqQfd"),
    {"x": X[:0]},
    {"x": np.frombuffer(X.tobytes(), X.dtype)},
    {"x": 1.5, "weight": -(2**63)},
    {"x": 1, "weight": X},
    {"process": "Z→μμ\0"},
    {"x": ak.Array(X), "weight": ak.with_parameter(ak.Array(X / 2), "__doc__", "weights")},
    {"x": indexed([5, 0, 0, 3], ak.Array(X))},
    {"process": binfleet.each(list("abca")), "weight": W},
    {"x": binfleet.each(), "weight": W},
    {"x": binfleet.each([0.5, 7, 2, 2]), "weight": W.astype("f4")},
    {"x": binfleet.each(), "weight": W[:0]},
    # The caller refuses these.
    {"x": binfleet.each(), "weight": W.reshape(12, 2)},
    {"process": binfleet.each(), "weight": W},
    {"y": binfleet.each(), "weight": W},
    # The library refuses these.
    {"process": binfleet.each(list("abcd")), "weight": W[1:]},
    {"process": 1},
    {"process": "long" * 10_000},
    {"x": "a"},
    {"y": X},
    {"weight": X[1:]},
    {"sample": X},
]
CONVERTED = [
    *({"x": X.astype(code)} for code in (">f8", ">i2", "e", "g", "D", "O", "U3", "M8[s]")),
    {"x": X[::2]},
    {"x": X[::-1]},
    {"x": np.broadcast_to(1.0, 6)},
    {"x": np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1)},
    {"x": X.reshape(3, 2)},
    {"x": np.array(1.0)},
    {"x": np.ma.masked_equal(X, 1)},
    {"x": None},
    {"x": True},
    {"weight": 2**63},
    {"weight": "a"},
    {"process": "\ud800"},
    {"process": binfleet.each(["a", "b"])},
    {"process": binfleet.each(["a", "b"]), "weight": 1.0},
    {"process": binfleet.each(["a", "b"]), "weight": W[:, :2]},
    {"process": binfleet.each(["a", "b"]), "weight": W.reshape(12, 2).ravel()},
    {"process": binfleet.each(["a", "b"]), "x": 1, "weight": W},
    {"process": binfleet.each(["a", "b"]), "x": binfleet.each(), "weight": W.reshape(3, 2, 4)},
    {"process": binfleet.each(["a", "b"]), "x": binfleet.each(), "weight": W.reshape(3, 8)},
    {"process": binfleet.each(list("abcd")), "weight": np.asfortranarray(W)},
    {"weight": W},
    {"": binfleet.each(), "weight": W},
    {"x": ak.Array([1, None])},
    {"x": ak.Array([[1], []])},
    {"x": ak.Array(X.reshape(3, 2))},
    {"x": ak.Array(X[::2])},
    {"x": ak.Array(["ab"]).layout.content},
    {"x": indexed([0, -1], ak.Array(X))},
    {"x": indexed([0, 6], ak.Array(X))},
    {"x": indexed([0, 1], ak.Array(X), parameters={"__array__": "categorical"})},
]


@pytest.mark.parametrize(("plain", "cases"), [(True, PLAIN), (False, CONVERTED)])
def test_both_paths_give_the_same_cells_or_error(monkeypatch, plain, cases):
    for case in cases:
        columns = {"process": "a", "x": X} | case
        named = {name: data for name, data in columns.items() if name not in ("weight", "sample")}
        weight, sample = case.get("weight"), case.get("sample")
        viewed, *_ = _core.view_plain((), named, weight, sample, plain_array, Each)
        assert (viewed is not None) == plain, case
        with monkeypatch.context() as patch:
            patch.setattr(_core, "view_plain", lambda *_: (None, None, None))
            expected = outcome(columns)
        assert outcome(columns) == expected, case


def test_a_lazy_awkward_array_is_plain_once_it_has_been_read():
    form, length, buffers = ak.to_buffers(ak.Array(X))
    lazy = ak.from_buffers(form, length, dict.fromkeys(buffers, lambda: X))
    assert plain_array(lazy) is None
    first = outcome({"process": "a", "x": lazy})
    assert plain_array(lazy) is not None
    assert outcome({"process": "a", "x": lazy}) == first == outcome({"process": "a", "x": X})


@pytest.mark.parametrize("storage", ["Int64", "Weight", "WeightedMean"])
def test_many_small_fills_with_scalar_labels(new_book, storage):
    """Their blocks straddle tiles, and a task sends some as rows and some as cells."""
    rng = np.random.default_rng(0)
    expected = template(storage, bins=25)
    local, book = binfleet.Hist(expected), new_book({"h": expected})
    with book.task() as task:
        for call in range(200):
            rows = rng.choice([1, 10, 100])
            columns = {"x": rng.normal(2, 1, rows), "weight": rng.integers(1, 5, rows)}
            if "Mean" in storage:
                columns["sample"] = rng.normal(size=rows)
            for h in (expected, local, task["h"] if call % 2 else book["h"]):
                h.fill(process=f"process {call % 60}", **columns)
    assert_same(local.to_hist(), expected)
    assert_same(book["h"].to_hist(), expected)


def test_a_label_counts_though_its_rows_are_dropped(create):
    expected = hist.Hist.new.StrCat([], growth=True).Reg(1000, 0, 1, flow=False).Double()
    assert_same(create(expected).fill("a", 2.0).to_hist(), expected.fill("a", 2.0))


@pytest.mark.parametrize("storage", ["Int64", "Weight", "WeightedMean"])
@pytest.mark.parametrize("bins", [10, 8000, 100_000])  # Threads have copies, or own cells.
def test_threads_fill_what_one_does(storage, bins):
    rng = np.random.default_rng(0)
    rows = 200_001
    columns = {"x": rng.uniform(-1, 5, rows), "weight": rng.integers(1, 5, rows)}
    if "Mean" in storage:
        columns["sample"] = rng.normal(size=rows)
    expected = template(storage, bins)
    actual = binfleet.Hist(expected)
    for process, threads in zip("abca", (3, 0, 1000, 2), strict=True):
        actual.fill(process=process, **columns, threads=threads)
        expected.fill(process=process, **columns)
    assert_same(actual.to_hist(), expected)


def test_threads_must_be_a_count():
    h = binfleet.Hist(template())
    with pytest.raises(ValueError, match="threads must be positive"):
        h.fill("a", X, threads=-1)
    with pytest.raises(TypeError):
        h.fill_flattened("a", X, threads=1.5)
    assert h.sum().value == 0


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_threads_start_once_and_again_after_a_fork(run_python):
    output = run_python("""
        import os, signal
        import binfleet, hist, numpy as np

        def started(threads):
            before = len(os.listdir("/proc/self/task"))
            h.fill(np.zeros(100_000), threads=threads)
            return len(os.listdir("/proc/self/task")) - before

        h = binfleet.Hist(hist.axis.Regular(2, 0, 1))
        print(started(None), started(2), started(2), flush=True)
        if os.fork() == 0:
            signal.alarm(60)
            print(started(2), h.sum(), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """)
    assert output.split() == ["0", "1", "0", "1", "400000.0", "0"]
