"""The Z peak in real dimuon events."""

import csv
import json

import numpy as np
import pytest
from program import assert_same, to_hist


@pytest.fixture(scope="module")
def spec(shared_dir):
    return shared_dir / "data" / "zmumu_spec.json"


@pytest.fixture(scope="module")
def events(shared_dir):
    return shared_dir / "data" / "Zmumu_Run2011A_masses.csv"


@pytest.fixture(scope="module")
def expected(spec, events):
    with events.open(newline="") as file:
        rows = list(csv.DictReader(file))
    columns = {name: np.array([float(row[name]) for row in rows]) for name in ["M", "pt1", "eta1"]}
    columns["Run"] = np.array([int(row["Run"]) for row in rows])
    histograms = {name: to_hist(one) for name, one in json.loads(spec.read_text()).items()}
    histograms["mass"].fill(M=columns["M"])
    histograms["kinematics"].fill(**columns)
    return histograms


@pytest.fixture(params=["sharded", "replicated"])
def placement(request, cli, book, spec):
    cli("book", book, "--spec", spec, "--placement", request.param)
    return request.param


def check_reads(cli, book, placement, expected):
    plot = cli("show", f"{book}/mass")
    assert "10,851 entries" in plot
    assert "777 in [91, 91.5)" in plot
    snapshot = cli.snapshot(book)
    for name, histogram in expected.items():
        assert snapshot[name]["writer_info"]["binfleet"]["placement"] == placement
        assert_same(to_hist(snapshot[name]), histogram)
    projection = cli.read(f"{book}/kinematics", "--project", "Run", "M")
    assert_same(projection, expected["kinematics"].project("Run", "M"))


def test_z_peak(cli, book, placement, events, expected, device):
    assert "counted 10,851 rows" in cli("fill", book, events)
    assert "skipped" in cli("fill", book, events)
    assert len(cli.json("tasks", book)) == 1
    before = cli.json("status")["merges"]
    check_reads(cli, book, placement, expected)
    if device.startswith("cuda"):
        after = cli.json("status")["merges"]
        assert after["nccl"] > before["nccl"]
        assert (after["grpc"], after["nccl_ranks"]) == (before["grpc"], 4)


def test_workers_merge_their_parts(cli, book, placement, events, expected, device):
    # The whole file is one batch, which leaves three of the replicas empty.
    header, *rows = events.read_text().splitlines(keepends=True)
    parts = [header + "".join(part) for part in np.array_split(rows, 4)]
    cli("fill", book, *(cli.write(f"{i}.csv", part) for i, part in enumerate(parts)))
    before = cli.json("status")["merges"]
    check_reads(cli, book, placement, expected)
    after = cli.json("status")["merges"]
    used = [way for way in ("nccl", "grpc") if after[way] > before[way]]
    if device.startswith("cuda"):
        assert (used, after["nccl_ranks"]) == (["nccl"], 4)
        assert "NCCL with 4 ranks" in cli("status")
    else:
        assert len(used) == 1
