import hist
import numpy as np
import pytest
from daemons import Programs
from program import Program, assert_same, to_hist, without_origin
from test_axes_and_storages import AXES, STORAGES
from test_snapshot_command import DATA, exact_cells

FORMATS = ["h5", "json"]


@pytest.fixture(scope="module")
def other_address(bin_dir, device, tmp_path_factory):
    """A fleet with another number of workers."""
    flags = "--workers", "1", "--device", device, "--listen", "127.0.0.1:0", "--memory", "1GiB"
    with Programs(bin_dir, tmp_path_factory.mktemp("other")) as programs:
        yield programs.start("binfleet", "up", *flags).address


@pytest.fixture
def other(cli, other_address):
    return Program(cli.path, other_address, cli.folder)


@pytest.mark.parametrize("suffix", FORMATS)
def test_restore_then_fill_equals_an_uninterrupted_run(cli, other, book, suffix):
    templates, columns = {}, {}
    for kind, (axis, _, values) in AXES.items():
        columns[kind] = values
        for storage, make in STORAGES.items():
            document = hist.Hist(axis, storage=make())._to_uhi_()
            document["axes"][0]["metadata"]["name"] = kind
            if kind in {"log", "noflow"}:
                document["axes"][0].setdefault("writer_info", {})["binfleet"] = {"nanflow": True}
            templates[f"{kind}-{storage}"] = document
    columns |= {"w": np.arange(len(values)) % 3 + 1, "s": 1e6 + np.arange(len(values))}
    # So few rows come first that many means have one entry.
    for name, rows in ("first.csv", slice(-8, None)), ("rest.csv", slice(-8)):
        cli.write_csv(name, **{key: column[rows] for key, column in columns.items()})
    options = "--weight", "w", "--sample", "s"
    cli.book(book, templates)
    cli("fill", book, "first.csv", *options)
    written = cli.snapshot(book, suffix)
    for name in "log-mean", "growing-strcat-weight", "integer-int64":
        assert_same(to_hist(written[name]), cli.read(f"{book}/{name}"), 1e-15 * ("mean" in name))

    other("restore", book, f"snapshot.{suffix}")
    assert without_origin(other.snapshot(book)) == without_origin(cli.snapshot(book))
    other.book(book, templates, "--exist-ok")
    cli("fill", book, "rest.csv", *options)
    assert "skipped" in other("fill", book, "first.csv", "rest.csv", *options)
    assert other.json("tasks", book) == cli.json("tasks", book)
    restored = other.snapshot(book)
    for name, document in cli.snapshot(book).items():
        assert_same(to_hist(restored[name]), to_hist(document), 1e-9 * ("mean" in name))
        if name == "log-weight":
            assert exact_cells(restored[name]) == exact_cells(document)


@pytest.mark.parametrize("suffix", FORMATS)
def test_samples_of_version_1_restore(cli, book, suffix):
    cli("restore", book, DATA / f"snapshot_v1.{suffix}")
    restored = without_origin(cli.snapshot(book))
    for histogram in restored.values():
        section = histogram["writer_info"]["binfleet"]
        for added in "arrays_checksum", "cells_checksum", "filled":
            section.pop(added, None)
        section["snapshot_version"] -= 1
    assert restored == without_origin(cli.load(str(DATA / "snapshot_v1.json")))
    assert "skipped" in cli("restore", book, DATA / f"snapshot_v1.{suffix}", "--add")


@pytest.mark.parametrize("suffix", FORMATS)
def test_samples_of_version_2_restore(cli, book, suffix):
    cli("restore", book, DATA / f"snapshot_v2.{suffix}")
    kept = cli.load(str(DATA / "snapshot_v2.json"))
    assert without_origin(cli.snapshot(book)) == without_origin(kept)
    assert "skipped" in cli("fill", book, DATA / "sample.csv", "--weight", "w", "--sample", "s")
    assert "skipped" in cli("restore", book, DATA / "snapshot_v2.json", "--add")


def test_huge_and_mostly_empty(cli, other, book):
    cube = "cube=" + ",".join(f"{name}:10000:0:10000:noflow" for name in "xyz")
    cli("book", book, cube, "labels=x:25:0:10000,a:intcat,b:intcat,c:intcat")
    x, y, z, a, b, c = np.random.default_rng(7).integers(0, 10_000, (6, 1000))
    cli("fill", book, cli.write_csv("rows.csv", x=x + 0.5, y=y + 0.5, z=z + 0.5, a=a, b=b, c=c))
    index = cli.snapshot(book, "h5")["cube"]["storage"]["index"]
    assert sorted(zip(*index, strict=True)) == sorted(zip(x, y, z, strict=True))
    assert (cli.folder / "snapshot.h5").stat().st_size < 100_000
    other("restore", book, "snapshot.h5")
    assert without_origin(other.snapshot(book)) == without_origin(cli.snapshot(book))


def test_restore_in_several_tasks(cli, book):
    histogram = hist.Hist.new.StrCat(["a", "b", "c"], growth=True).Reg(1_200_000, 0, 1).Double()
    histogram.view()[...] = np.arange(1_200_000) % 5 + np.arange(1, 4)[:, None]
    cli("restore", book, cli.save("plain.h5", {"h": histogram}))
    assert_same(to_hist(cli.snapshot(book, "h5")["h"]), histogram)


def test_add_counts_once(cli, book):
    cli("book", book, "h=c:strcat")
    cli("fill", book, stdin=b"c\na\nb\nb\n")
    cli.snapshot(book, "h5")
    assert "exists" in cli.error("restore", book, "snapshot.h5")
    cli("reset", book)
    cli("fill", book, stdin=b"c\nb\n")
    cli("restore", book, "snapshot.h5", "--add")
    assert "skipped" in cli("restore", book, "snapshot.h5", "--add")
    plain = hist.Hist.new.StrCat([], growth=True, name="c").Double().fill(["z", "a"])
    assert "added" in cli("restore", book, cli.save("plain.json", {"h": plain}), "--add")
    assert "skipped" in cli("restore", book, "plain.json", "--add")
    wrong = cli.save("wrong.json", {"h": hist.Hist.new.Bool(name="c").Double()})
    assert "differs in its kind" in cli.error("restore", book, wrong, "--add")
    result = cli.read(book)
    assert (list(result.axes[0]), list(result.values())) == (["b", "a", "z"], [3, 2, 1])
    assert len(cli.json("tasks", book)) == 3


def test_failed_restore_leaves_no_book(cli, book):
    bad = {
        "uhi_schema": 1,
        "axes": [{"type": "boolean"}],
        "storage": {"type": "int", "values": [1]},
    }
    assert "bad.json: histogram 'h'" in cli.error("restore", book, cli.save("bad.json", {"h": bad}))
    assert book not in [entry["name"] for entry in cli.json("ls")]


def test_a_pipe_takes_json_alone(cli, book):
    hdf5, json = ((DATA / f"snapshot_v1.{suffix}").read_bytes() for suffix in FORMATS)
    assert "a pipe must hold JSON" in cli.error("restore", book, "/dev/stdin", stdin=hdf5)
    assert "restored" in cli("restore", book, "/dev/stdin", stdin=json)
