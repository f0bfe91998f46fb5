"""What makes a task, and how it reports."""

import contextlib
import os
import pty
import subprocess

import hist
import numpy as np
import pytest
from program import assert_same

ROWS = b"x,w,v\n0.5,2,10\n1.5,3,20\n"


@pytest.fixture(autouse=True)
def booked(cli, book):
    cli("book", book, "a=x:2:0:2:noflow", "b=x:1:0:2:noflow")


def values(cli, book):
    return [cli.json("show", f"{book}/{name}")["storage"]["values"] for name in "ab"]


def test_same_content_counts_once(cli, book):
    first = cli("fill", book, cli.write("one.csv", ROWS), cli.write("copy.csv", ROWS))
    key = cli("tasks", book).strip()
    assert first.splitlines() == [
        f"one.csv: counted 2 rows as task {key}",
        f"copy.csv: skipped, already counted as task {key}",
    ]
    assert "stdin: skipped" in cli("fill", book, stdin=ROWS)
    assert "stdin: skipped" in cli("fill", book, "-", "--separator", "comma", stdin=ROWS)
    assert "skipped" in cli("fill", book, "--hist", "b", "--hist", "a", "one.csv")
    assert values(cli, book) == [[1, 1], [2]]


def test_files_of_one_name_count_apart_and_a_moved_one_once(cli, book):
    (cli.folder / "other").mkdir()
    cli("fill", book, cli.write("one.csv", ROWS))
    cli("fill", book, cli.write("other/one.csv", ROWS.replace(b"1.5", b"0.5")))
    (cli.folder / "one.csv").rename(cli.folder / "moved.txt")
    assert "skipped" in cli("fill", book, "moved.txt")
    cli.write("moved.txt", ROWS + b"0.5,1,1\n")
    assert "rewritten or has grown" in cli.error("fill", book, "moved.txt")
    assert values(cli, book) == [[3, 1], [4]]


def test_a_file_that_has_grown_at_its_path_is_refused(cli, book):
    cli("fill", book, cli.write("run.csv", ROWS))
    cli.write("run.csv", ROWS + b"0.5,1,1\n")
    assert "rewritten or has grown" in cli.error("fill", book, "./run.csv")
    with (cli.folder / "run.csv").open() as file, cli.start("fill", book, stdin=file) as fill:
        assert fill.wait() == 1
    assert values(cli, book) == [[1, 1], [2]]
    assert "counted 3 rows" in cli("fill", book, "run.csv", "--key", "tuesday")


@pytest.mark.parametrize("order", ["a*ab", "*ab", "ab*"])
def test_a_file_counts_once_in_each_histogram(cli, book, order):
    for name in order:
        cli("fill", book, *([] if name == "*" else ["--hist", name]), stdin=ROWS)
    assert values(cli, book) == [[1, 1], [2]]
    assert len(cli("tasks", book).split()) == 1


def test_other_weights_for_a_counted_file_are_refused(cli, book):
    assert "counted 2 rows" in cli("fill", book, "--weight", "w", stdin=ROWS)
    assert "skipped" in cli("fill", book, "--weight", "W", stdin=ROWS)
    for options in ["--weight", "v"], [], ["--hist", "a"]:
        assert "other contents" in cli.error("fill", book, *options, stdin=ROWS)
    assert "skipped" in cli("fill", book, "--allow-changes", stdin=ROWS)
    assert values(cli, book) == [[2, 3], [5]]


def test_named_tasks(cli, book):
    for key in "monday", "tuesday", "monday":
        cli("fill", book, "--key", key, stdin=ROWS)
    assert "other contents" in cli.error("fill", book, "--key", "monday", stdin=b"x\n0.5\n")
    assert cli("tasks", book) == "monday\ntuesday\n"
    assert values(cli, book) == [[2, 2], [4]]
    assert "takes one file" in cli.error("fill", book, "--key", "k", "a.csv", "b.csv")


def test_attempts_at_once_count_once(cli, book):
    cli.write("rows.csv", b"x\n" + b"0.5\n" * 200_000)
    fills = [cli.start("fill", book, "rows.csv", stdout=subprocess.PIPE) for _ in range(4)]
    assert sorted(b"skipped" in fill.communicate()[0] for fill in fills) == [0, 1, 1, 1]
    assert values(cli, book) == [[200_000, 0], [200_000]]


def test_a_bad_file_stops_the_run_and_a_rerun_goes_on(cli, book):
    files = cli.write("good.csv", ROWS), "later.csv"
    assert "later.csv: No such file" in cli.error("fill", book, *files)
    assert ".: Is a directory" in cli.error("fill", book, ".")
    cli.write("later.csv", b"x\n0.1\n")
    assert "good.csv: skipped" in cli("fill", book, *files)
    assert values(cli, book) == [[2, 1], [3]]


def test_a_killed_fill_leaves_nothing(cli, book):
    with cli.start("fill", book, "--key", "k", stdin=subprocess.PIPE, bufsize=0) as fill:
        fill.stdin.write(b"x\n" + b"0.5\n" * 2_000_000)
        fill.kill()
    assert values(cli, book) == [[0, 0], [0]]
    assert cli("tasks", book) == ""


@pytest.mark.parametrize("options", [[], ["--key", "k"]])
def test_long_stream_with_late_labels(cli, book, options):
    random = np.random.default_rng(5)
    x = random.normal(size=300_000)
    tags = [f"t{i // 20_000}" for i in range(len(x))]
    expected = hist.Hist.new.StrCat([], name="tag", growth=True).Reg(999, -3, 3, name="x").Int64()
    cli("delete", book)
    cli.book(book, {"h": expected})
    content = (cli.folder / cli.write_csv("rows.csv", x=x, tag=tags)).read_bytes()
    assert "counted 300,000 rows" in cli("fill", book, *options, stdin=content)
    assert_same(cli.read(book), expected.fill(tags, x))


def test_progress_shows_on_a_terminal(cli, book):
    reader, writer = pty.openpty()
    with cli.start("fill", book, cli.write("rows.csv", b"x\n" + b"0.5\n" * 500_000), stderr=writer):
        os.close(writer)
        shown = b""
        with contextlib.suppress(OSError):  # Raised once the program has closed its end.
            while piece := os.read(reader, 4096):
                shown += piece
    os.close(reader)
    assert "% of 1.9 MiB" in shown.decode()
    assert shown.endswith(b" \r")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--weight", "nope"], "no column 'nope' for the weight"),
        (["--sample", "v"], "--sample is for mean storages"),
        (["--hist", "nope"], "nope"),
    ],
)
def test_wrong_options(cli, book, options, cause):
    assert cause in cli.error("fill", book, *options, stdin=ROWS)
    assert values(cli, book) == [[0, 0], [0]]


def test_sample_goes_to_the_means_alone(cli, book):
    cli("delete", book)
    axis = hist.Hist.new.Reg(1, 0, 2, name="x", flow=False)
    cli.book(book, {"a": axis.Double(), "b": axis.Mean(), "c": hist.Hist.new.Bool().Double()})
    assert "histogram 'b' holds means" in cli.error("fill", book, stdin=ROWS)
    assert "histogram 'c' has no name" in cli.error("fill", book, "--sample", "v", stdin=ROWS)
    cli("fill", book, "--sample", "v", "--hist", "a", "--hist", "b", stdin=ROWS)
    assert values(cli, book) == [[2], [15]]
