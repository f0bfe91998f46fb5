"""`binfleet show` with selections, against hist's indexing."""

import hist
import numpy as np
import pytest
from hist import loc, rebin


@pytest.fixture
def expected(cli, book):
    cli("book", book, "h=pt:20:0:100,n:int:0:5,process:strcat", "--storage", "weight")
    random = np.random.default_rng(1)
    pt, n = random.uniform(-10, 110, 500), random.integers(-1, 7, 500)
    process = random.choice(["tt", "a=b:c", "dy"], 500)
    rows = "".join(f"{a},{b},{c}\n" for a, b, c in zip(pt, n, process, strict=True))
    cli("fill", book, cli.write("rows.csv", "pt,n,process\n" + rows))
    start = hist.Hist.new.Reg(20, 0, 100, name="pt").Int(0, 5, name="n")
    return start.StrCat([], name="process", growth=True).Weight().fill(pt, n, process)


@pytest.mark.filterwarnings("ignore:List indexing")
@pytest.mark.parametrize(
    ("options", "index"),
    [
        ("--select process=a=b:c", {"process": "a=b:c"}),
        ("--select process=dy --select process=tt", {"process": ["dy", "tt"]}),
        ("--select pt=20:75 --rebin pt=3", {"pt": slice(loc(20), loc(75), rebin(3))}),
        ("--select pt=42 --select n=:3", {"pt": loc(42), "n": slice(None, loc(3))}),
        ("--select n=overflow --sum pt=50:", {"n": hist.overflow, "pt": slice(loc(50), None, sum)}),
    ],
)
def test_selections_equal_hists(cli, book, expected, options, index):
    found, wanted = cli.read(book, *options.split()), expected[index]
    assert [list(axis) for axis in found.axes] == [list(axis) for axis in wanted.axes]
    np.testing.assert_array_equal(found.view(flow=True), wanted.view(flow=True))


@pytest.mark.usefixtures("expected")
def test_wrong_selections_name_the_cause(cli, book):
    for options, cause in [
        ("--select process=ww --project pt", "no label 'ww'"),
        ("--select eta=1", "unknown axis 'eta'"),
        ("--select pt", "AXIS="),
        ("--select pt=low:9", "'low' is not a number"),
        ("--rebin n=2", "rebinned"),
        ("--rebin process=2 --project process", "rebinned"),
        ("--select pt=50:20", "no bins"),
        ("--select pt=5 --project pt", "removed"),
    ]:
        assert cause in cli.error("show", book, *options.split())
    assert "pt" in cli("show", book, "--select", "process=tt", "--sum", "n=:")


def test_a_huge_axis_is_plotted_after_a_rebin_on_the_workers(cli, book):
    cli("book", book, "h=x:1000000000:0:1")
    cli("fill", book, cli.write("rows.csv", "x\n0.25\n0.25\n0.99\n"))
    assert "--rebin" in cli.error("show", book)
    assert list(cli.read(book, "--rebin", "x=100000000").values()) == [0, 0, 2, 0, 0, 0, 0, 0, 0, 1]


def test_booleans_are_selected_as_they_are_written(cli, book):
    cli("book", book, "h=b:bool")
    cli("fill", book, stdin=b"b\ntrue\ntrue\nfalse\n")
    for text, count in ("true", 2), ("False", 1), ("1", 2):
        assert cli.json("show", book, "--select", f"b={text}")["storage"]["values"] == [count]
