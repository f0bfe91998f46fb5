"""A task beyond the client's 64 MiB of memory is sent again from a temporary file."""

import contextlib
import os
import resource
import shutil
import tempfile
from pathlib import Path

import hist
import numpy as np
import pytest

import binfleet

BINS, ROWS, FILLS = 6_000_000, 500_000, 14


@pytest.fixture
def cluster(start):
    return start(workers=1)


@pytest.fixture
def book(cluster):
    axis = hist.axis.Integer(0, BINS, name="x", underflow=False, overflow=False)
    return cluster.fleet.book("book", {"h": hist.Hist(axis)})


@pytest.fixture
def folder(tmp_path, monkeypatch, cluster):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def fill(task, fills=FILLS):
    """Returns the sums. The weights need all of a double, and yet add up exactly."""
    random, sums = np.random.default_rng(fills), np.zeros(BINS)
    for _ in range(fills):
        x, weight = random.integers(BINS, size=ROWS), random.integers(2**40, size=ROWS) / 8
        task["h"].fill(x=x, weight=weight)
        np.add.at(sums, x, weight)
    return sums


def open_files(folder):
    found = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if link.readlink().parent == folder:
                found.append(link)
    return found


def restart_coordinator(cluster):
    cluster.stop(0)
    cluster.start(0)


@pytest.mark.parametrize(("key", "wait"), [(None, True), ("a", False)])
def test_it_survives_kills_of_the_coordinator(cluster, book, folder, key, wait):
    with book.task(key) as task:
        expected = fill(task)
        assert len(open_files(folder)) == 1
        assert list(folder.iterdir()) == []
        restart_coordinator(cluster)
        expected += fill(task, 2)
        restart_coordinator(cluster)
        task.commit(wait=wait)
    assert task.bytes_sent > 80 << 20
    assert np.array_equal(book["h"].values(), expected)
    assert open_files(folder) == []


def test_a_tmpdir_in_memory_is_used_too(cluster, book, monkeypatch):
    if shutil.disk_usage("/dev/shm").free < 256 << 20:
        pytest.skip("/dev/shm is too small")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, book.task() as task:
        monkeypatch.setenv("TMPDIR", folder)
        expected = fill(task)
        assert len(open_files(Path(folder).resolve())) == 1
        restart_coordinator(cluster)
    assert np.array_equal(book["h"].values(), expected)


def test_a_smaller_task_needs_no_file(book, folder):
    with book.task() as task:
        fill(task, 10)
        assert open_files(folder) == []
    assert 50 << 20 < task.bytes_sent < 64 << 20


def test_a_file_that_cannot_grow_matters_only_for_a_resend(cluster, book, folder):
    @contextlib.contextmanager
    def small_files():
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    broken = book.task("a")
    with small_files():
        fill(broken)
    assert open_files(folder) == []
    restart_coordinator(cluster)
    with pytest.raises(binfleet.UnavailableError, match=r"scratch.*ulimit -f.*TMPDIR"):
        broken.commit()
    with small_files(), book.task("a") as task:
        expected = fill(task)
    assert np.array_equal(book["h"].values(), expected)


def test_a_damaged_file_is_not_sent(cluster, book, folder):
    task = book.task("a")
    fill(task)
    with open_files(folder)[0].open("r+b") as file:
        os.pwrite(file.fileno(), bytes(64), 100_000)
    restart_coordinator(cluster)
    with pytest.raises(binfleet.UnavailableError, match="damaged"):
        task.commit()
    assert book.tasks() == []
