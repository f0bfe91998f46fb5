import base64
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import uhi.schema
from program import without_origin

DATA = Path(__file__).parent / "data"
CELL_WORDS = {"weighted": 2, "mean": 4, "weighted_mean": 5}


def exact_cells(histogram):
    """Decodes the binfleet section as docs/formats.md describes it: {bins: words}."""
    words = CELL_WORDS[histogram["storage"]["type"]]
    record = np.dtype([("bins", "<u8", (len(histogram["axes"]),)), ("words", "<f8", (words,))])
    records = np.frombuffer(base64.b64decode(histogram["writer_info"]["binfleet"]["cells"]), record)
    return {tuple(one["bins"].tolist()): one["words"].tolist() for one in records}


def test_version_2_is_written_as_ever(cli):
    cli("book", "sample", "--spec", DATA / "sample_spec.json")
    try:
        cli("fill", "sample", DATA / "sample.csv", "--weight", "w", "--sample", "s")
        written = cli.snapshot("sample")
    finally:
        cli("delete", "sample")
    kept = json.loads((DATA / "snapshot_v2.json").read_text())
    for snapshot in written, kept:  # The order of these records is free.
        for name in "nan", "profile":
            snapshot[name]["writer_info"]["binfleet"]["cells"] = exact_cells(snapshot[name])
        section = snapshot["counts"]["writer_info"]["binfleet"]
        section["ledger"] = json.loads(section["ledger"])
        del section["ledger"][0]["location"]  # It depends on where the tests are.
    # The sample is from before a summary ended in four bytes for each histogram.
    entry = kept["counts"]["writer_info"]["binfleet"]["ledger"][0]
    checks = bytes.fromhex("8b425e13f051da2030f0becb7be8e206")
    entry["summary"] = base64.b64encode(base64.b64decode(entry["summary"]) + checks).decode()
    assert without_origin(written) == without_origin(kept)


def test_the_checksum_is_as_documented():
    for histogram in json.loads((DATA / "snapshot_v2.json").read_text()).values():
        storage = histogram["storage"]
        keys = "values", "variances", "counts", "sum_of_weights", "sum_of_weights_squared"
        fields = [np.ravel(storage[key]) for key in keys if key in storage]
        cells = storage["index"][0] if "index" in storage else range(len(fields[0]))
        total = 0
        for i, cell in enumerate(cells):
            for position, field in enumerate(fields, start=cell * len(fields) + 1):
                bits = (int(field.view("u8")[i]) + position * 0x9E3779B97F4A7C15) % 2**64
                bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
                bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
                total += bits ^ bits >> 31 if field[i] else 0
        assert histogram["writer_info"]["binfleet"]["arrays_checksum"] == f"{total % 2**64:016x}"


def test_schema(cli, book):
    pytest.importorskip("fastjsonschema")
    uhi.schema.validate(json.loads((DATA / "snapshot_v2.json").read_text()))
    cli("book", book, "a=c:strcat,x:bool", "b=c:strcat,x:2000000:0:1", "--storage", "mean")
    uhi.schema.validate(cli.snapshot(book))
    cli("fill", book, "--sample", "x", stdin=b"c,x\na,0\n")
    uhi.schema.validate(cli.snapshot(book))
    uhi.schema.validate({"a": cli.json("show", f"{book}/a")})


def test_nan_bin_can_be_told_from_overflow(cli, book):
    cli("book", book, "h=x:2:0:1:nanflow", "--storage", "weight")
    cli("fill", book, "--weight", "w", stdin=b"x,w\n0,1\n5,2\nnan,3\n")
    histogram = cli.snapshot(book)["h"]
    assert histogram["storage"]["values"] == [0, 1, 0, 5]
    assert exact_cells(histogram) == {(3,): [2, 4], (4,): [3, 9]}


def test_means_keep_their_state(cli, book):
    cli("book", book, "h=i:int:0:2000:noflow", "--storage", "weighted_mean")
    bins = np.arange(2000)
    file = cli.write_csv("rows.csv", i=bins, w=np.full(2000, 0.5), s=1e9 + bins)
    cli("fill", book, file, "--weight", "w", "--sample", "s")
    assert exact_cells(cli.snapshot(book)["h"]) == {
        (i,): [0.5, 1e9 + i, 0, 0, 0.25] for i in range(2000)
    }


def test_thresholds_say_where_values_land(cli, book):
    cli("book", book, "h=x:3:1:1000:log")
    axis = cli.snapshot(book)["h"]["axes"][0]
    assert axis["writer_info"]["boost-histogram"]["upper"] == 1000
    steps = base64.b64decode(axis["writer_info"]["binfleet"]["thresholds"])
    starts = {i: x for x, i in np.frombuffer(steps, "<f8,<i8").tolist()}
    cli("fill", book, cli.write_csv("rows.csv", x=[starts[2], np.nextafter(starts[2], 0)]))
    assert cli.json("show", book)["storage"]["values"] == [0, 0, 1, 1, 0]


def test_huge_histogram_stays_small(cli, book):
    cli("book", book, "h=" + ",".join(f"{name}:10000:0:10000:noflow" for name in "xyz"))
    x, y, z = np.random.default_rng(6).integers(0, 10_000, (3, 300))
    cli("fill", book, cli.write_csv("rows.csv", x=x + 0.5, y=y + 0.5, z=z + 0.5))
    storage = cli.snapshot(book)["h"]["storage"]
    assert sorted(zip(*storage["index"], strict=True)) == sorted(zip(x, y, z, strict=True))
    assert storage["values"] == [1] * 300
    assert "memory" in cli.error("show", book, "--json")


@pytest.mark.parametrize("suffix", ["json", "h5"])
def test_ledger_matches_the_cells_during_fills(cli, book, suffix):
    cli("book", book, "a=x:intcat", "b=x:int:0:20:noflow")
    files = [cli.write(f"{i}.csv", f"x\n{i}\n") for i in range(20)]
    with cli.start("fill", book, *files, stdout=subprocess.DEVNULL) as fill:
        snapshots = [cli.snapshot(book, suffix) for _ in range(5)]
    assert fill.returncode == 0
    tasks = cli.json("tasks", book)
    for snapshot in [*snapshots, cli.snapshot(book, suffix)]:
        ledger = json.loads(snapshot["a"]["writer_info"]["binfleet"]["ledger"])
        assert [{"name": entry["name"]} for entry in ledger] == tasks[: len(ledger)]
        assert snapshot["a"]["axes"][0]["categories"] == list(range(len(ledger)))
        assert list(snapshot["a"]["storage"]["values"]) == [1] * len(ledger)
        assert list(snapshot["b"]["storage"]["values"]) == [i < len(ledger) for i in range(20)]
    assert len(ledger) == 20


@pytest.mark.parametrize("old", ["old.json", "old.h5"])
def test_failure_leaves_the_folder_as_it_was(cli, book, old):
    cli("book", book, "h=x:100000:0:1")
    cli.write(old, "old")
    assert "must end in .h5, .hdf5 or .json" in cli.error("snapshot", book, "-o", "out.root")
    assert "no/out.json: No such file" in cli.error("snapshot", book, "-o", "no/out.json")

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    options = {"preexec_fn": limit_file_size, "stderr": subprocess.PIPE}
    with cli.start("snapshot", book, "-o", old, "--force", **options) as snapshot:
        assert f"{old}: File too large".encode() in snapshot.stderr.read()
    assert snapshot.returncode == 1
    assert {file.name: file.read_text() for file in cli.folder.iterdir()} == {old: "old"}


def test_progress_shows_on_a_terminal(cli, book):
    cli("book", book, "h=x:2:0:1")
    cli("fill", book, stdin=b"x\n0.5\n")
    screen, terminal = os.openpty()
    with cli.start("snapshot", book, "-o", "out.h5", stderr=terminal) as snapshot:
        os.close(terminal)
        assert b" B" in os.read(screen, 4096)
    os.close(screen)
    assert snapshot.returncode == 0
