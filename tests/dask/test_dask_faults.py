"""Results stay exact on a cluster of processes, whatever happens to its tasks."""

import os
import signal
import time
import uuid
import warnings

import dask
import pytest
from dask_samples import assert_same, rows
from distributed import wait

from binfleet.dask import Summary, fill_files

CHUNKS = 6
ROWS = rows(100 * CHUNKS).assign(chunk=lambda table: table.index // 100)
WAIT_SECONDS = 120


@pytest.fixture
def path(tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet", row_group_size=100)
    return tmp_path / "rows.parquet"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "attempts").mkdir()
    return tmp_path / "attempts"


def attempts(log, chunk="*"):
    return len(list(log.glob(f"{chunk}-*")))


def fill_both(task, events, log, halfway=lambda chunk, attempt: None):
    """Notes the attempt in `log`, and calls `halfway` between the fills of the two histograms."""
    chunk = int(min(events.chunk))
    (log / f"{chunk}-{uuid.uuid4().hex}").touch()
    task["a"].fill(f"chunk {chunk}", events.x, weight=events.w)
    halfway(chunk, attempts(log, chunk))
    task["b"].fill(f"chunk {chunk}", events.x, weight=events.w)


def job(chunk, book, *args):
    """Fills without asking whether the task has counted, which leaves it all to the fleet."""
    with book.task("rows", 100 * chunk, 100 * (chunk + 1)) as task:
        fill_both(task, ROWS[ROWS.chunk == chunk], *args)


def assert_holds(book, template, chunks):
    expected = template.copy()
    for chunk in chunks:
        table = ROWS[ROWS.chunk == chunk]
        expected.fill(f"chunk {chunk}", table.x, weight=table.w)
    assert_same(book["a"], expected)
    assert_same(book["b"], expected)
    assert sorted(task.start for task in book.tasks()) == [100 * chunk for chunk in chunks]


def run_files(book, path, log, halfway, **options):
    def function(task, events):
        fill_both(task, events, log, halfway)

    return fill_files(book, "mc", [path], function, chunk_rows=100, **options)


def test_tasks_fail_halfway_and_retry(book, template, client, path, log):
    def fail_twice(chunk, attempt):
        if attempt <= 2:
            raise OSError("try again")

    assert run_files(book, path, log, fail_twice, retries=2) == Summary(CHUNKS, 0)
    assert attempts(log) == 3 * CHUNKS
    assert_holds(book, template, range(CHUNKS))


def test_tasks_that_fail_for_good_leave_nothing(book, template, client, path, log):
    def fail(chunk, attempt):
        if chunk in (0, 3):
            raise ZeroDivisionError("a bug")

    with pytest.raises(ZeroDivisionError, match="a bug"):
        run_files(book, path, log, fail, retries=1)
    assert attempts(log) == CHUNKS + 2
    assert_holds(book, template, [1, 2, 4, 5])

    mended = run_files(book, path, log, lambda chunk, attempt: None, allow_changes=True)
    assert mended == Summary(counted=2, skipped=4)
    assert attempts(log) == CHUNKS + 4
    assert_holds(book, template, range(CHUNKS))


def test_tasks_run_twice_at_once(book, template, client, log):
    def meet(chunk, attempt):
        deadline = time.monotonic() + WAIT_SECONDS
        while attempts(log, chunk) < 2:
            assert time.monotonic() < deadline, "the other attempt never came"
            time.sleep(0.01)

    for chunk in range(CHUNKS):
        twins = [
            client.submit(job, chunk, book, log, meet, workers=[worker], pure=False)
            for worker in client.nthreads()
        ]
        client.gather(twins)
    assert attempts(log) == 2 * CHUNKS
    assert_holds(book, template, range(CHUNKS))


def test_a_worker_is_killed_after_finishing_its_tasks(book, template, client, log):
    futures = [client.submit(job, chunk, book, log, pure=False) for chunk in range(CHUNKS)]
    wait(futures, WAIT_SECONDS)
    assert attempts(log) == CHUNKS
    holders = client.who_has(futures)
    (victim,) = holders[futures[0].key]
    lost = sum(victim in workers for workers in holders.values())

    os.kill(client.run(os.getpid)[victim], signal.SIGKILL)
    deadline = time.monotonic() + WAIT_SECONDS
    while attempts(log) < CHUNKS + lost:
        assert time.monotonic() < deadline, "Dask did not run the tasks again"
        time.sleep(0.1)
    client.gather(futures)
    assert_holds(book, template, range(CHUNKS))


def test_a_worker_is_killed_halfway(book, template, client, path, log):
    def die(chunk, attempt):
        if (chunk, attempt) == (3, 1):
            os.kill(os.getpid(), signal.SIGKILL)

    run_files(book, path, log, die)
    assert (attempts(log, 3), attempts(log)) == (2, CHUNKS + 1)
    assert_holds(book, template, range(CHUNKS))


def test_a_fill_with_no_key_warns_once(book, template, client):
    def warnings_of(function):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            function()
        return [str(warning.message) for warning in caught]

    def keyed():
        with book.task("key") as task:
            task["b"].fill("tt", 0.5)

    def keyless():
        book["a"].fill("tt", 0.5)
        book["a"].fill("tt", 0.5)

    worker = min(client.nthreads())
    with_key, first, second = (
        client.submit(warnings_of, function, workers=[worker], pure=False).result()
        for function in (keyed, keyless, keyless)
    )
    assert with_key == second == warnings_of(keyless) == []
    assert len(first) == 1
    assert "takes that of its Dask task" in first[0]
    assert_same(book["a"], template.fill("tt", [0.5] * 6))


@pytest.mark.filterwarnings("ignore::binfleet.UnkeyedFillWarning")
def test_fills_with_no_key_count_once_in_a_task_that_is_retried(book, template, client, log):
    def unkeyed(book, log):
        (log / f"0-{uuid.uuid4().hex}").touch()
        book["a"].fill("tt", [0.5, 1.5])
        book["a"].fill("tt", [0.5, 1.5])
        if len(list(log.iterdir())) < 3:
            raise OSError("the next file cannot be read")
        with book.task() as task:
            task["a"].fill("dy", 0.5)

    client.submit(unkeyed, book, log, retries=2).result(WAIT_SECONDS)
    assert attempts(log) == 3
    assert_same(book["a"], template.fill("tt", [0.5, 1.5] * 2).fill("dy", 0.5))


@pytest.mark.filterwarnings("ignore::binfleet.UnkeyedFillWarning")
def test_fills_with_no_key_count_once_in_a_graph_that_is_computed_twice(book, template, scheduler):
    def unkeyed(histogram, x):
        histogram.fill("tt", x)

    jobs = [dask.delayed(unkeyed)(book["a"], 0.5) for _ in range(3)]
    for _ in range(2):
        dask.compute(*jobs)
    assert_same(book["a"], template.fill("tt", [0.5] * 3))
