"""Every kind of axis and storage, through book, fill, show --json and snapshot."""

import hist
import numpy as np
import pytest
from hist.axis import Boolean, IntCategory, Integer, Regular, StrCategory, Variable, transform
from program import assert_same, to_hist

ROWS = 600
RANDOM = np.random.default_rng(1)
REALS = np.append(RANDOM.normal(1, 4, ROWS - 7), [0, 1, 8, -0.0, np.inf, -np.inf, np.nan])
INTEGERS = RANDOM.integers(-6, 9, ROWS)
LABELS = RANDOM.choice(["a", "b", "µµ", "with, comma", 'a "quote"', "two\nlines", ""], ROWS)
NO_FLOW = {"underflow": False, "overflow": False}

# The axis, its inline form, and values for it.
AXES = {
    "regular": (Regular(7, -2, 8, name="x"), "x:7:-2:8", REALS),
    "reversed": (Regular(5, 8, -2, name="x"), "x:5:8:-2", REALS),
    "noflow": (Regular(7, -2, 8, name="x", **NO_FLOW), "x:7:-2:8:noflow", REALS),
    "circular": (Regular(4, 0, 8, name="x", circular=True), "x:4:0:8:circular", REALS),
    "log": (Regular(4, 1, 16, name="x", transform=transform.log), "x:4:1:16:log", REALS),
    "sqrt": (Regular(3, 0, 9, name="x", transform=transform.sqrt), "x:3:0:9:sqrt", REALS),
    "pow": (Regular(4, 1, 7, name="x", transform=transform.Pow(2)), "x:4:1:7:pow=2", REALS),
    "variable": (Variable([-1, 0, 0.5, 8], name="x"), "x:edges:-1:0:0.5:8", REALS),
    "infinite": (Variable([-np.inf, 0, np.inf], name="x"), "x:edges:-inf:0:inf", REALS),
    "integer": (Integer(-2, 5, name="x"), "x:int:-2:5", INTEGERS),
    "wrapped": (Integer(0, 4, name="x", circular=True), "x:int:0:4:circular", INTEGERS),
    "growing-integer": (Integer(0, 2, name="x", growth=True), "x:int:0:2:growth", INTEGERS),
    "growing-regular": (
        Regular(2, 0, 32, name="x", growth=True),
        "x:2:0:32:growth",
        INTEGERS + 32.5,
    ),
    "boolean": (Boolean(name="x"), "x:bool", INTEGERS > 0),
    "intcat": (IntCategory([3, -1, 7], name="x"), "x:intcat:3:-1:7", INTEGERS),
    "growing-intcat": (IntCategory([], name="x", growth=True), "x:intcat", INTEGERS),
    "strcat": (StrCategory(["b", "µµ"], name="x"), "x:strcat:b:µµ", LABELS),
    "closed-strcat": (StrCategory(["b"], name="x", overflow=False), " x:strcat:b:noflow", LABELS),
    "growing-strcat": (StrCategory([], name="x", growth=True), "x:strcat", LABELS),
}
STORAGES = {
    "double": hist.storage.Double,
    "int64": hist.storage.Int64,
    "weight": hist.storage.Weight,
    "mean": hist.storage.Mean,
    "weighted_mean": hist.storage.WeightedMean,
}


def check_reads(cli, book, expected, tolerance=0.0):
    assert_same(cli.read(f"{book}/h"), expected, tolerance)
    assert_same(to_hist(cli.snapshot(book)["h"]), expected, tolerance)


def test_show_selects_beyond_the_booked_range(cli, book):
    cli("book", book, "h=x:2:0:1:growth")
    cli("fill", book, cli.write_csv("rows.csv", x=[0.25, 5.25, 5.75, 9.25]))
    assert "2 in [4, 6)" in cli("show", book, "--select", "x=4:8", "--rebin", "x=4")


@pytest.mark.parametrize("form", ["spec", "inline"])
@pytest.mark.parametrize("kind", AXES)
def test_axis(cli, book, kind, form):
    axis, inline, values = AXES[kind]
    expected = hist.Hist(axis)
    if form == "spec":
        cli.book(book, {"h": expected})
    else:
        cli("book", book, f"h={inline}")
    check_reads(cli, book, expected)
    assert "sum of weights 0\n" in cli("show", book)

    cli("fill", book, cli.write_csv("rows.csv", x=values, unused=INTEGERS))
    expected.fill(values)
    check_reads(cli, book, expected)
    assert f"sum of weights {expected.sum(flow=True):.0f}\n" in cli("show", book)


@pytest.mark.parametrize("placement", ["sharded", "replicated"])
@pytest.mark.parametrize("storage", STORAGES)
def test_storage(cli, book, storage, placement):
    axes = Regular(5, -2, 8, name="x"), StrCategory([], name="c", growth=True)
    expected = hist.Hist(*axes, storage=STORAGES[storage]())
    cli.book(book, {"h": expected}, "--placement", placement)
    random = np.random.default_rng(2)
    mean = "mean" in storage
    for i in range(3):
        weights = random.integers(1, 9, ROWS) / (1 if storage in {"int64", "mean"} else 4)
        samples = random.normal(50, 3, ROWS)
        file = cli.write_csv(f"rows{i}.csv", x=REALS, c=LABELS, w=weights, s=samples)
        cli("fill", book, file, "--weight", "w", *(["--sample", "s"] if mean else []))
        expected.fill(REALS, LABELS, weight=weights, sample=samples if mean else None)
    tolerance = 1e-9 if mean else 0
    check_reads(cli, book, expected, tolerance)
    assert_same(cli.read(book, "--project", "x"), expected.project("x"), tolerance)
    assert_same(cli.read(book, "--project", "1", "0"), expected.project("c", "x"), tolerance)
    assert "shades:" in cli("show", book)
    assert "highest bin:" in cli("show", book, "--project", "x")


def test_integers_stay_exact(cli, book):
    big = 2**60 + 1
    cli("book", book, "h=id:intcat", "--storage", "int64")
    cli("fill", book, "--weight", "w", stdin=f"id,w\n{big},{big}\n{big},2\n-1,-3".encode())
    for document in cli.json("show", book), cli.snapshot(book)["h"]:
        assert document["axes"][0]["categories"] == [big, -1]
        assert document["storage"]["values"] == [big + 2, -3]
    assert f"{big - 1:,} entries" in cli("show", book)


def test_no_axes(cli, book):
    cli.book(book, {"h": hist.Hist(storage=hist.storage.Int64())})
    cli("fill", book, stdin=b"a,b\n1,2\n3,4\n5,6\n")
    assert cli.json("show", book)["storage"]["values"] == [3]
    assert cli.snapshot(book)["h"]["storage"]["values"] == [3]
    assert cli("show", book) == f"{book}/h: 3 entries\n"


@pytest.mark.parametrize("bins", [4, 800], ids=["dense", "sparse"])
def test_nan_folds_into_overflow(cli, book, bins):
    cli("book", book, f"h=x:{bins}:0:4:nanflow,y:{bins}:0:4:nanflow,z:2:0:4:noflow:nanflow")
    x, y, z = np.random.default_rng(3).choice([-1, 0.5, 3.5, 9, np.nan], (3, ROWS))
    cli("fill", book, cli.write_csv("rows.csv", x=x, y=y, z=z))
    axes = [Regular(bins, 0, 4, name=name) for name in "xy"]
    check_reads(cli, book, hist.Hist(*axes, Regular(2, 0, 4, name="z", **NO_FLOW)).fill(x, y, z))
    assert ("index" in cli.snapshot(book)["h"]["storage"]) == (bins > 4)
    # A sum over z leaves its NaN bin out, as folding does, since z has no overflow.
    nans = np.count_nonzero(np.isnan(x) & (z >= 0) & (z < 4))
    assert f"NaN {nans}\n" in cli("show", book, "--project", "x")


def test_names_labels_and_metadata_survive(cli, book):
    axis = Regular(2, 0, 1, name="x", label="p\N{SUBSCRIPT ZERO} [GeV]", metadata="NaN")
    template = hist.Hist(axis, label='"quoted" \\ Infinity', metadata=2.5)
    cli.book(book, {"h": template})
    result = cli.json("show", book)
    assert result["metadata"]["label"] == template.label
    assert result["metadata"]["metadata"] == 2.5
    assert result["axes"][0]["metadata"] == {"name": "x", "label": axis.label, "metadata": "NaN"}
