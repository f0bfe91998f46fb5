"""Files that declare far more than they hold, or that do not fit in memory."""

import resource
import subprocess

import h5py
import hist
import pytest

BINS = 100_000
SHAPE = (BINS + 2,) * 3


def declare(cli, storage, **arrays):
    """A file of 10^15 cells. Each array has h5py's options, and the cells that are set."""
    axes = [hist.axis.Regular(2, 0, 1)] * 3
    with h5py.File(
        cli.folder / cli.save("in.h5", {"h": hist.Hist(*axes, storage=storage)}), "r+"
    ) as file:
        for axis in file["h/ref_axes"].values():
            axis.attrs["bins"] = BINS
        for key, (options, cells) in arrays.items():
            file["h/storage"].pop(key, None)
            array = file["h/storage"].create_dataset(
                key, **{"shape": SHAPE, "dtype": "f8"} | options
            )
            for bins, value in cells.items():
                array[bins] = value
    return "in.h5"


def filled_cells(histogram, key):
    storage = histogram["storage"]
    cells = zip(zip(*storage["index"], strict=True), storage[key], strict=True)
    return {bins: value for bins, value in cells if value}


@pytest.mark.parametrize("fill", [None, 0])
def test_only_stored_chunks_are_read(cli, book, fill):
    values = {(1, 1, 1): 1, (2, 1, 1): 2, (BINS + 1, 77, BINS): 3}
    variances = {(1, 1, 1): 4, (5000, 31, 40): 5}
    file = declare(
        cli,
        "weight",
        values=({"chunks": (32, 32, 32), "compression": "gzip", "fillvalue": fill}, values),
        variances=({"chunks": (7, 50, 9)}, variances),
    )
    cli("merge", "-o", "out.json", file)
    cli("restore", book, file)
    for result in cli.load("out.json")["h"], cli.snapshot(book)["h"]:
        assert filled_cells(result, "values") == values
        assert filled_cells(result, "variances") == variances


def test_an_array_that_was_never_written(cli):
    cli("merge", "-o", "out.json", declare(cli, "double", values=({}, {})))
    assert cli.load("out.json")["h"]["storage"]["values"] == []


@pytest.mark.parametrize(
    "arrays",
    [
        {"values": ({"chunks": (32, 32, 32), "fillvalue": 1}, {(1, 1, 1): 2})},
        {"values": ({"shape": (10**14,)}, {}), "index": ({"shape": (3, 10**14)}, {})},
    ],
    ids=["fill value", "sparse"],
)
def test_numbers_that_are_only_declared(cli, arrays):
    message = cli.error("merge", "-o", "out.h5", declare(cli, "double", **arrays))
    assert "that the file does not store" in message


def test_an_endless_string(cli):
    cli.write("big.json", '{"h": "' + "1" * (65 << 20) + '"}')
    assert "longer than 64 MiB" in cli.error("merge", "-o", "out.h5", "big.json")


def test_running_out_of_memory_leaves_nothing(cli):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (128 << 20, 128 << 20))

    options = {"preexec_fn": limit_memory, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with cli.start("--version", **options) as probe:
        probe.communicate()
    if probe.returncode != 0:
        pytest.skip("a sanitizer needs more memory than the limit")
    cli.write("big.json", '{"h": "' + "1" * (60 << 20) + '"}')
    with cli.start("merge", "-o", "out.h5", "big.json", **options) as merge:
        assert b"big.json: there is not enough memory" in merge.stderr.read()
    assert merge.returncode == 1
    assert [file.name for file in cli.folder.iterdir()] == ["big.json"]
