"""The commands report the files of jobs that were retried, or that failed."""

import contextlib

import hist
import pytest

binfleet = pytest.importorskip("binfleet")

TEMPLATES = {"h": hist.Hist.new.Reg(2, 0, 2).Double()}


def job(cli, name, keys, weight=1.5, fails=False):
    with contextlib.suppress(OSError), binfleet.offline(cli.folder / name, TEMPLATES) as book:
        for key in keys:
            with book.task(f"file{key}") as task:
                task["h"].fill(key + 0.5, weight=weight)
        if fails:
            raise OSError
    return name


def test_retried_and_failed_jobs(cli, book):
    failed, retry = job(cli, "failed.h5", [0], fails=True), job(cli, "retry.h5", [0, 1])
    assert "failed.h5: unfinished" in cli("merge", "-o", "part.h5", failed)
    report = cli("merge", "-o", "sum.json", failed, retry)
    assert "failed.h5: skipped" in report
    assert "unfinished" not in report
    assert list(cli.load("sum.json")["h"]["storage"]["values"]) == [0, 1.5, 1.5, 0]

    assert "failed.h5: unfinished" in cli("restore", book, failed)
    assert "again.h5: skipped" in cli("restore", "--add", book, job(cli, "again.h5", [0]))
    assert "other contents" in cli.error("restore", "--add", book, job(cli, "other.h5", [0], 2))
    assert "holds a part of it" in cli.error("restore", "--add", book, retry)
    assert cli.read(f"{book}/h").values().tolist() == [1.5, 0]
