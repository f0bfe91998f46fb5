"""binfleet.dask.fill against plain hist."""

import os
import pty
import subprocess
import sys
import uuid

import dask
import dask.array as da
import dask.dataframe as dd
import hist
import numpy as np
import pytest
from dask_samples import assert_same, rows

import binfleet
from binfleet.dask import Summary, fill

ROWS = rows(1000)
X, W = ROWS.x.to_numpy(), ROWS.w.to_numpy()


def guarded(x, flag):
    """`x`, whose last chunk cannot be computed while the file `flag` exists."""

    def check(block, block_id):
        if block_id[0] == last and flag.exists():
            raise OSError("the disk is gone")
        return block

    last = x.numblocks[0] - 1
    return x.map_blocks(check, meta=x._meta)


def test_arrays_count_once_and_a_rerun_computes_one_chunk(book, template, scheduler, tmp_path):
    x = guarded(da.from_array(X, chunks=300), tmp_path / "flag")
    columns = {"process": "tt", "x": x, "weight": da.from_array(W, chunks=450)}
    assert fill(book["a"], "mc", **columns) == Summary(counted=4, skipped=0)
    (tmp_path / "flag").touch()
    assert fill(book["a"], "mc", **columns) == Summary(counted=0, skipped=4)
    assert_same(book["a"], template.fill(process="tt", x=X, weight=W))
    assert sorted(task[1:] for task in book.tasks()) == [
        (0, 300),
        (300, 600),
        (600, 900),
        (900, 1000),
    ]


def test_a_rerun_adds_the_chunk_that_failed(book, template, client, tmp_path):
    x = guarded(da.from_array(X, chunks=250), tmp_path / "flag")
    (tmp_path / "flag").touch()
    with pytest.raises(OSError, match="the disk is gone"):
        fill(book["a"], "mc", "tt", x)
    assert_same(book["a"], template.copy().fill("tt", X[:750]))
    (tmp_path / "flag").unlink()
    assert fill(book["a"], "mc", "tt", x) == Summary(counted=1, skipped=3)
    assert_same(book["a"], template.fill("tt", X))


def test_a_weight_matrix_is_spread_by_each(book, template):
    weights = W[:, None] * np.arange(1, 4)
    labels = ["down", "nominal", "up"]
    x, weight = da.from_array(X, chunks=400), da.from_array(weights, chunks=(400, 2))
    fill(book["a"], "mc", process=binfleet.each(labels), x=x, weight=weight)
    for label, column in zip(labels, weights.T, strict=True):
        template.fill(process=label, x=X, weight=column)
    assert_same(book["a"], template)


def test_a_weight_tensor_follows_the_order_of_the_call(fleet):
    expected = hist.Hist.new.Reg(4, -2, 2, name="x").Int(0, 2, name="a").Bool(name="z").Weight()
    h = fleet.book(uuid.uuid4().hex, {"h": expected})["h"]
    weights = W[:, None, None] * np.array([[1, 2], [3, 4]])
    columns = {
        "x": da.from_array(X, chunks=400),
        "weight": da.from_array(weights, chunks=(300, 1, 1)),
    }
    fill(h, "mc", z=binfleet.each(), a=binfleet.each(), **columns)
    for z, a in np.ndindex(2, 2):
        expected.fill(x=X, a=a, z=z, weight=weights[:, z, a])
    np.testing.assert_allclose(h.values(), expected.values())
    with pytest.raises(binfleet.ConflictError):
        fill(h, "mc", a=binfleet.each(), z=binfleet.each(), **columns)


def test_arrays_of_unknown_length(book, template):
    x, w = da.from_array(X, chunks=300), da.from_array(W, chunks=300)
    assert fill(book["a"], "mc", "tt", x[x > 0], weight=w[x > 0]).counted == 4
    assert_same(book["a"], template.fill("tt", X[X > 0], weight=W[X > 0]))


def test_empty_chunks_are_left_out(book, template):
    assert fill(book["a"], "mc", "tt", da.from_array(X, chunks=((0, 400, 0, 0, 600),))).counted == 2
    assert_same(book["a"], template.fill("tt", X))


def test_a_dataframe_supplies_the_axes(book, template, client):
    table = ROWS.assign(process=np.where(W > 1, "tt", "wjets"))
    frame = dd.from_pandas(table, npartitions=5)
    frame, table = frame[frame.x > -1], table[table.x > -1]
    assert fill(book["a"], "mc", frame, weight=frame.w * 2) == Summary(counted=5, skipped=0)
    assert fill(book["a"], "mc", frame, weight=frame.w * 2) == Summary(counted=0, skipped=5)
    assert_same(book["a"], template.fill(table.process.to_numpy(str), table.x, weight=table.w * 2))


def test_columns_stay_together_when_dask_fuses_files(book, template, tmp_path):
    dd.from_pandas(ROWS.assign(u=0, v=1, y=2), npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    labels = binfleet.each(["w", "y"])
    fill(book["a"], "mc", process=labels, x=frame.x, weight=frame[["w", "y"]])
    assert_same(book["a"], template.fill("w", X, weight=W).fill("y", X, weight=2))


def test_a_key_is_refused_for_another_dataframe(book, tmp_path):
    path = tmp_path / "rows.parquet"
    ROWS.to_parquet(path)
    frame = dd.read_parquet(path)
    fill(book["a"], "mc", "tt", frame.x * 2)
    rows(999).to_parquet(path)
    for other in (frame.w * 2, frame.x * 3, dd.read_parquet(path).x * 2):
        with pytest.raises(ValueError, match="other contents"):
            fill(book["a"], "mc", "tt", other)


def test_histograms_and_datasets_have_keys_of_their_own(book, template):
    x = da.from_array(X, chunks=500)
    for name, key in [("a", "mc"), ("b", "mc"), ("a", "data")]:
        assert fill(book[name], key, "tt", x) == Summary(counted=2, skipped=0)
    assert_same(book["b"], template.fill("tt", X))
    assert_same(book["a"], template.fill("tt", X))


def test_a_key_is_refused_for_other_arguments(book, template):
    x = da.from_array(X, chunks=500)
    fill(book["a"], "mc", "tt", x)
    for other in [("wjets", x), ("tt", x + 1), ("tt", da.from_array(-X, chunks=500))]:
        with pytest.raises(ValueError, match="other contents"):
            fill(book["a"], "mc", *other)
    assert_same(book["a"], template.fill("tt", X))


def test_allow_changes_adds_only_what_is_missing(book, template):
    fill(book["a"], "mc", "tt", da.from_array(X[:500], chunks=250))
    longer = da.from_array(X, chunks=250)
    assert fill(book["a"], "mc", "tt", longer, allow_changes=True) == Summary(counted=2, skipped=2)
    assert_same(book["a"], template.fill("tt", X))


@pytest.mark.parametrize("allow_changes", [False, True])
def test_other_chunks_are_refused(book, template, allow_changes):
    def by_array(size):
        fill(book["a"], "mc", "tt", da.from_array(X, chunks=size), allow_changes=allow_changes)

    def by_frame(frame):
        fill(book["b"], "mc", "tt", frame.x, allow_changes=allow_changes)

    by_array(500)
    frame = dd.from_pandas(ROWS, npartitions=2)
    by_frame(frame)
    for size in (250, 1000):
        with pytest.raises(ValueError, match="other chunks"):
            by_array(size)
    for divisions in ([0, 999], [0, 100, 999], [0, 500, 700, 999]):
        with pytest.raises(ValueError, match=r"has (already )?counted"):
            by_frame(frame.repartition(divisions=divisions))
    template.fill("tt", X)
    assert_same(book["a"], template)
    assert_same(book["b"], template)


def test_a_clash_during_the_call_is_reported(book):
    def clash(block):
        fill(book["a"], "mc", "wjets", da.ones(1000))
        return block

    x = da.from_array(X).map_blocks(clash, meta=X[:0])
    with (
        dask.config.set(scheduler="synchronous"),
        pytest.raises(ValueError, match="other contents"),
    ):
        fill(book["a"], "mc", "tt", x)


def test_an_edit_that_changes_nothing_costs_only_time(book, template):
    x = da.from_array(X, chunks=250)
    fill(book["a"], "mc", "tt", x[:500])
    assert fill(book["a"], "mc", "tt", x + 0) == Summary(counted=2, skipped=2)
    assert_same(book["a"], template.fill("tt", X))


def test_bad_arguments_are_named(book):
    x = da.from_array(X, chunks=500)
    frame = dd.from_pandas(ROWS, npartitions=2)
    for args, kwargs, error, message in [
        (("", "tt", x), {}, ValueError, "key is empty"),
        ((x, x), {}, TypeError, "key must be a string"),
        (("mc", "tt", 1.0), {}, TypeError, "no argument is a dask"),
        (("mc", "tt", x), {"weight": W[:500]}, TypeError, "'weight' must be a scalar or a dask"),
        (("mc", "tt", x), {"weight": x[:1]}, ValueError, "1000 and 1 rows"),
        (("mc", "tt", x[x > 0]), {"weight": x}, ValueError, "length is unknown"),
        (("mc", "tt", x), {"weight": x.sum()}, TypeError, "must be computed"),
        (("mc", "tt", x), {"weight": frame.w}, TypeError, "all dask arrays"),
        (
            ("mc", "tt", frame.x),
            {"weight": frame.w.repartition(npartitions=1)},
            ValueError,
            "partitions",
        ),
        (("mc", frame), {}, KeyError, "process"),
    ]:
        with pytest.raises(error, match=message):
            fill(book["a"], *args, **kwargs)
    assert book.tasks() == []


SCRIPT = """
import sys
import binfleet.dask, dask.array as da, dask.dataframe as dd

def fill_chunk(task, events):
    task["a"].fill("files", events.x)

address, name, path = sys.argv[1:]
book = binfleet.connect(address)[name]
x = da.random.default_rng(1).normal(size=100, chunks=25).map_blocks(lambda block: block / 2)
frame = dd.read_parquet(path)
for summary in (
    binfleet.dask.fill(book["a"], "array", process=binfleet.each(["u"]), x=x, weight=x[:, None]),
    binfleet.dask.fill(book["a"], "frame", "frame", frame[frame.w > 1].x * 2),
    binfleet.dask.fill_files(book, "files", [path], fill_chunk),
):
    print(summary.counted, summary.skipped)
"""


def test_a_second_run_of_a_script_skips_and_only_a_terminal_gets_a_bar(
    book, fleet_address, tmp_path
):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    command = [sys.executable, "-c", SCRIPT, fleet_address, book.name, tmp_path / "rows.parquet"]

    def run(hash_seed, stderr):
        env = os.environ | {"PYTHONHASHSEED": hash_seed, "TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=stderr, text=True)

    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stderr:
        first = run("1", stderr)
        stderr.write(b"end\n")
        stderr.flush()
        text = b"".join(iter(shown.readline, b"end\r\n")).decode()
    assert first.stdout == "4 0\n1 0\n1 0\n", text
    assert "array: 100%" in text
    assert "4/4" in text
    second = run("2", subprocess.PIPE)
    assert (second.stdout, second.stderr) == ("0 4\n0 1\n0 1\n", "")
