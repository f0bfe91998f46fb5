"""`binfleet book --reproducible`, and the files of such a book."""

import json

import pytest

ROWS = "x,w\n0.5,1e6\n0.5,1e-6\n0.5,-1e6\n"


@pytest.fixture
def filled(cli, book):
    cli("book", book, "h=x:2:0:2", "--storage", "weight", "--reproducible")
    cli("fill", book, cli.write("a.csv", ROWS), "--weight", "w")
    return book


def test_show_and_snapshot_give_the_exact_sum(cli, filled):
    assert cli.read(f"{filled}/h").values().tolist() == [1e-6, 0]
    assert "sum of weights 1e-06" in cli("show", f"{filled}/h")
    snapshot = cli.snapshot(filled)["h"]
    assert snapshot["storage"]["values"] == [0, 1e-6, 0, 0]
    assert snapshot["writer_info"]["binfleet"]["max_weight"] == 1e6


def test_a_large_weight_needs_the_option(cli, filled):
    large = cli.write("b.csv", "x,w\n1.5,2e6\n")
    assert "max_weight is 1000000" in cli.error("fill", filled, large, "--weight", "w")
    cli("delete", filled)
    cli("book", filled, "h=x:2:0:2", "--reproducible", "--max-weight", "1e7")
    cli("fill", filled, large, "--weight", "w")
    assert cli.read(f"{filled}/h").values().tolist() == [0, 2e6]


def test_tiny_weights_need_the_option(cli, filled):
    tiny = cli.write("b.csv", "x,w\n1.5,1e-25\n")
    assert "too small" in cli.error("fill", filled, tiny, "--weight", "w")
    cli("delete", filled)
    cli("book", filled, "h=x:2:0:2", "--reproducible", "--max-weight", "1e-20")
    cli("fill", filled, tiny, "--weight", "w")
    assert cli.read(f"{filled}/h").values().tolist() == [0, 1e-25]


def test_means_are_refused(cli, book):
    message = cli.error("book", book, "h=x:2:0:2", "--storage", "mean", "--reproducible")
    assert "mean storage cannot be reproducible" in message


def test_rounded_sums_do_not_pass_for_exact_ones(cli, filled):
    snapshot = cli.snapshot(filled)
    plain = cli.save("plain.json", {"h": cli.read(f"{filled}/h")})
    assert "not reproducible" in cli.error("merge", "-o", "sum.json", "snapshot.json", plain)
    assert "not reproducible" in cli.error("restore", filled, plain, "--add")

    snapshot["h"]["writer_info"]["binfleet"]["max_weight"] = 8
    other = cli.write("other.json", json.dumps(snapshot))
    assert "max_weight differs" in cli.error("merge", "-o", "sum.json", "snapshot.json", other)

    del snapshot["h"]["writer_info"]["binfleet"]["cells"]
    cut = cli.write("cut.json", json.dumps(snapshot))
    assert "'cells' are missing" in cli.error("merge", "-o", "sum.json", cut)
