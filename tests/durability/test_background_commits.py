"""`commit(wait=False)`. A frozen coordinator keeps commits pending for as long as a test needs."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent import futures

import dask
import hist
import pytest
from cluster import Twin
from daemons import WAIT_SECONDS, eventually
from distributed import Client

import binfleet
from binfleet import _pending_commits

TEMPLATE = hist.Hist(hist.axis.Integer(0, 4, name="x"))


@pytest.fixture
def cluster(start):
    return start(workers=1)


@pytest.fixture
def book(cluster):
    return cluster.fleet.book("book", {"h": TEMPLATE})


@contextlib.contextmanager
def frozen(cluster):
    process = cluster.daemons[0].process
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def commit(book, key, x=0, **options):
    with book.task(key, **options) as task:
        task["h"].fill(x=[x])
        return task.commit(wait=False)


def is_done_at_once(book, key, x):
    return commit(book, key, x).done()


def fail(book):
    """The future of a commit that has failed, and that nothing has looked at."""
    commit(book, "a", 0).result()
    future = commit(book, "a", 1)
    futures.wait([future])
    return future


def run(cluster, script):
    head = f"""
        import os, signal, sys, threading, binfleet
        book = binfleet.connect({cluster.address!r})["book"]
        def commit(key, x=0):
            with book.task(key) as task:
                task["h"].fill(x=[x])
                return task.commit(wait=False)
        def freeze():
            pid = {cluster.daemons[0].process.pid}
            os.kill(pid, signal.SIGSTOP)
            thaw = threading.Timer(0.7, os.kill, (pid, signal.SIGCONT))
            thaw.daemon = True
            thaw.start()
    """
    command = [sys.executable, "-c", textwrap.dedent(head) + textwrap.dedent(script)]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=WAIT_SECONDS)
    finally:
        cluster.daemons[0].process.send_signal(signal.SIGCONT)


def test_neither_the_commit_nor_its_block_waits(cluster, book):
    with frozen(cluster):
        with book.task() as task:
            book["h"].fill(x=[1])
            future = task.commit(wait=False)
        assert isinstance(future, futures.Future)
        assert not future.cancel()
        assert not future.done()
        with pytest.raises(binfleet.StateError, match="ended"):
            task.commit()
    assert not task.duplicate
    assert future.result(0) is None
    assert book["h"].values().tolist() == [0, 1, 0, 0]


def test_pending_commits_survive_a_kill_of_the_coordinator(cluster):
    twin = Twin(cluster.fleet)
    for number in range(40):
        if number == 20:
            cluster.stop(0)
        with twin.book.task(f"file {number}" if number % 2 else None) as task:
            twin.fill(task, number, 200)
            task.commit(wait=False)
        twin.expect()
    cluster.start(0)
    assert twin.book["counts"].to_hist() == twin.expected["counts"]
    assert twin.book["wide"].project("x").to_hist() == twin.expected["wide"].project("x")
    assert len(twin.book.tasks()) == 20


def test_reads_and_edits_follow_pending_commits(cluster, book, tmp_path, monkeypatch):
    finish, gate = binfleet.Task._finish, threading.Semaphore(0)
    monkeypatch.setattr(binfleet.Task, "_finish", lambda *a: gate.acquire() and finish(*a))

    def snapshot():
        book.snapshot(tmp_path / "book.h5")
        return binfleet.load(tmp_path / "book.h5")["h"].sum()

    def reset():
        book.reset()
        return book["h"].sum()

    other = binfleet.connect(cluster.address, patience=40)["book"]
    reads = [
        (lambda: other["h"].sum(), 1),
        (lambda: len(book.tasks()), 2),
        (snapshot, 3),
        (lambda: book.task("3").counted, True),
        (reset, 0),
    ]
    with futures.ThreadPoolExecutor(1) as pool:
        for number, (read, expected) in enumerate(reads):
            future = commit(book, str(number))
            answer = pool.submit(read)
            early = futures.wait([answer], 0.2).done
            gate.release()
            assert not early
            assert answer.result() == expected
            assert future.result(0) is None


@pytest.mark.parametrize(("bound", "value", "room"), [("MAX_COMMITS", 3, 3), ("MAX_BYTES", 1, 1)])
def test_a_commit_beyond_the_bounds_waits(cluster, book, monkeypatch, bound, value, room):
    monkeypatch.setattr(_pending_commits, bound, value)
    with futures.ThreadPoolExecutor(1) as pool, frozen(cluster):
        for _ in range(room):
            commit(book, None)
        further = pool.submit(commit, book, None)
        assert not futures.wait([further], 0.2).done
    assert book["h"].sum() == room + 1


def test_attempts_at_one_key_count_in_order(book):
    for number in range(20):
        commit(book, str(number), 0, allow_changes=True)
        commit(book, str(number), 1, allow_changes=True)
    assert book["h"].values().tolist() == [20, 0, 0, 0]


def test_a_callback_may_read_and_commit(cluster, book):
    sums = []
    with frozen(cluster):
        commit(book, "a").add_done_callback(
            lambda _: (commit(book, "b"), sums.append(book["h"].sum()))
        )
    eventually(lambda: sums == [2])


def test_a_failure_that_was_checked_is_not_raised_again(book, caplog):
    with pytest.raises(binfleet.ConflictError):
        fail(book).result()
    assert book["h"].sum() == 1
    assert caplog.text == ""


def test_an_unchecked_failure_is_logged_and_raised_by_the_next_read(book, caplog):
    fail(book)
    eventually(lambda: "ConflictError" in caplog.text)
    assert "cannot be read" not in repr(book["h"])
    with pytest.raises(binfleet.ConflictError) as raised:
        book.to_hists()
    assert "wait=False" in raised.value.__notes__[0]
    assert book["h"].sum() == 1


def test_after_many_unchecked_failures_a_commit_raises(book, monkeypatch):
    monkeypatch.setattr(_pending_commits, "MAX_FAILURES", 1)
    future = fail(book)
    eventually(lambda: _pending_commits._unseen)
    with pytest.raises(binfleet.ConflictError):
        commit(book, "a", 2)
    assert future.exception()


def test_the_exit_waits(cluster, book):
    done = run(
        cluster,
        """
        import atexit
        atexit.register(commit, "late")
        freeze()
        for _ in range(5):
            commit(None)
        """,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert book["h"].sum() == 6


@pytest.mark.parametrize(("status", "expected"), [(0, 1), (3, 3)])
def test_an_unchecked_failure_fails_the_process(cluster, book, status, expected):
    done = run(cluster, f"kept = commit('a'), commit('a', 1); print('out'); sys.exit({status})")
    assert (done.returncode, done.stdout) == (expected, "out\n")
    assert done.stderr.count("failed: ConflictError") == 1


def test_a_fork_waits_so_that_the_child_can_connect(cluster, book):
    done = run(
        cluster,
        """
        freeze()
        future = commit(None)
        if os.fork() == 0:
            future.result(0)
            commit(None, 1)
            sys.exit()
        assert os.wait()[1] == 0
        """,
    )
    assert done.returncode == 0, done.stderr
    assert book["h"].values().tolist() == [1, 1, 0, 0]


def test_closing_a_local_fleet_waits(tmp_path):
    with binfleet.local(1, "cpu", data_dir=tmp_path / "data") as fleet:
        book = fleet.book("book", {"h": TEMPLATE})
        pending = [commit(book, None) for _ in range(30)]
    assert [future.result(0) for future in pending] == [None] * 30
    with binfleet.local(1, "cpu", data_dir=tmp_path / "data") as fleet:
        assert fleet["book"]["h"].sum() == 30


def check_that_it_waits(call):
    assert call("a", 0)
    with pytest.raises(binfleet.ConflictError):
        call("a", 1)


def test_it_waits_in_a_pool_that_will_kill_its_processes(book):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        check_that_it_waits(lambda *task: pool.apply(is_done_at_once, (book, *task)))


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_it_waits_in_a_dask_task(book, scheduler):
    delayed = dask.delayed(is_done_at_once, traverse=False)
    check_that_it_waits(lambda *task: delayed(book, *task).compute(scheduler=scheduler))


def test_it_waits_in_a_thread_of_a_dask_task(book):
    def in_thread(*task):
        with futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(is_done_at_once, book, *task).result()

    options = {"processes": False, "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=1, host="127.0.0.1", protocol="tcp", **options) as client:
        check_that_it_waits(lambda *task: client.submit(in_thread, *task).result())


def test_it_waits_on_an_offline_book(tmp_path):
    with binfleet.offline(tmp_path / "job.h5", {"h": TEMPLATE}) as book:
        check_that_it_waits(lambda *task: is_done_at_once(book, *task))
    assert binfleet.load(tmp_path / "job.h5")["h"].sum() == 1
