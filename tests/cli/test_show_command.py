"""The plots, read back as a person would read them."""

import re

import numpy as np
import pytest


def drawn_rows(plot):
    """What stands to the right of the vertical axis, from the top."""
    return re.findall(r"[│┤](.*)", plot)


@pytest.mark.parametrize("columns", [40, 80, 200])
def test_peak_stands_over_its_place_on_the_ruler(cli, book, columns):
    cli.env["COLUMNS"] = str(columns)
    cli("book", book, "h=m:120:60:120", "--storage", "int64")
    masses = [*np.arange(60.25, 120, 0.5), *[90.1] * 1000, 10, 500, 500]
    cli("fill", book, cli.write_csv("rows.csv", m=masses))
    plot = cli("show", book)
    assert plot.startswith(f"{book}/h: 1,123 entries\n")
    assert plot.endswith("highest bin: 1,001 in [90, 90.5)\nunderflow 1, overflow 2\n")
    assert max(map(len, plot.splitlines())) <= columns
    rows = drawn_rows(plot)
    peak = rows[len(rows) // 2]
    assert peak.strip() == "█"
    assert peak.index("█") == len(rows[-1]) // 2


def test_negative_bins_hang_below_zero(cli, book):
    cli("book", book, "h=x:2:0:2", "--storage", "weight")
    cli("fill", book, "--weight", "w", stdin=b"x,w\n0.5,4\n1.5,-2\n")
    rows = "\n".join(drawn_rows(cli("show", book)))
    up, down = len(re.findall("^█", rows, re.M)), len(re.findall("▒$", rows, re.M))
    assert up == 2 * down > 0
    assert rows.rindex("█") < rows.index("▒")


@pytest.mark.parametrize("weight", ["nan", "inf", "1e308", "-1e308", "1e-320", "0"])
def test_extreme_cells_are_drawn(cli, book, weight):
    cli("book", book, "line=x:4:0:4", "bars=x:int:0:4", "map=x:4:0:4,w:2:0:1")
    cli("fill", book, "--weight", "w", stdin=f"x,w\n1,{weight}\n".encode())
    for name in "line", "bars", "map":
        assert f"sum of weights {float(weight):g}"[:19] in cli("show", f"{book}/{name}")[:60]


def test_categories_are_bars(cli, book):
    cli("book", book, "h=c:strcat:e:mu:tau")
    cli("fill", book, stdin=b"c\ne\nmu\nmu\nmu\nmu\nother\n")
    plot = cli("show", book)
    assert re.findall(r"(\w+) +(\d+) │", plot) == [("e", "1"), ("mu", "4"), ("tau", "0")]
    short, long, none = map(len, drawn_rows(plot))
    assert (short, none) == (pytest.approx(long / 4, abs=1), 0)
    assert "other labels 1" in plot


def test_heat_map_has_y_upwards(cli, book):
    cli("book", book, "h=x:2:0:2,y:2:0:2")
    cli("fill", book, "--weight", "w", stdin=b"x,y,w\n0,0,1\n1,1,9\n5,1,7\n")
    plot = cli("show", book)
    top, bottom = drawn_rows(plot)
    assert (top, bottom) == (" " * len(bottom) + "█" * len(bottom), "·" * len(bottom))
    assert plot.endswith("x: underflow 0, overflow 7\ny: underflow 0, overflow 0\n")


def test_advice(cli, book):
    cli("book", book, "a=x:bool,y:bool,z:bool", "b=x:bool")
    assert "--project, from x, y, z" in cli.error("show", f"{book}/a")
    assert "the book has a, b" in cli.error("show", book)
    assert "unknown axis 'q'" in cli.error("show", f"{book}/a", "--project", "q")
    assert "twice" in cli.error("show", f"{book}/a", "--project", "x", "x")
    assert "nope" in cli.error("show", f"{book}/nope")


def test_names_and_labels_stay_text(cli, book):
    odd = "\x1b[31m\x07\x9b\u202e"
    outputs = [
        cli("book", book, f"{odd}={odd}:strcat"),
        cli("fill", book, "--key", odd, cli.write(odd, f"{odd}\n{odd}!\n")),
        cli("show", book),
        cli("ls"),
        cli("tasks", book),
        cli.error("show", f"{book}/{odd}?"),
        cli.error("ls", odd, code=2),
    ]
    for output in outputs[1:]:
        assert r"\x1b[31m\x07\xc2\x9b\xe2\x80\xae" in output
    assert not set("\x1b\x07\x9b\u202e") & set("".join(outputs))
    assert not set("\x1b\x07\x9b") & set(cli("show", book, "--json"))
    assert cli.json("show", book)["axes"][0]["categories"] == [f"{odd}!"]
