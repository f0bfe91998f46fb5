"""The package among other libraries, signals and forks. Each test has an interpreter of its own."""

import itertools
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import hist
import pytest

import binfleet


@pytest.fixture
def run_with_book(new_book, run_python):
    """Runs a script in which `book` is open, and has the histogram "h" of a billion cells."""
    axes = hist.axis.Regular(2, 0, 1), hist.axis.Integer(0, 250_000_000)
    book = new_book({"h": binfleet.Spec(*axes)})
    preamble = f"""
        import multiprocessing, os, signal, threading, time
        import numpy as np
        import binfleet
        book = binfleet.connect()[{book.name!r}]

        def in_child(call):
            if (pid := os.fork()) == 0:
                signal.alarm(60)
                try:
                    print(call(), flush=True)
                except binfleet.StateError as error:
                    print("refused" if "fork" in str(error) else error, flush=True)
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
    """

    def run(script):
        output = run_python(textwrap.dedent(preamble) + textwrap.dedent(script))
        return output.split(), book["h"].project(0).to_hist().sum()

    return run


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["binfleet", "grpc", "pyarrow, h5py"]))
)
def test_import_order(run_python, order):
    output = run_python(f"""
        import {", ".join(order)}
        import os
        with grpc.insecure_channel(os.environ["BINFLEET_ADDRESS"]) as channel:
            check = channel.unary_unary("/grpc.health.v1.Health/Check")
            check(b"", timeout=60)
            workers = binfleet.connect().status().workers
            serving = check(b"", timeout=60) == b"\\x08\\x01"
        with h5py.File("a.h5", "w") as file:
            file["x"] = pyarrow.array([1, 2]).to_numpy()
            print(len(workers), serving, file["x"][1])
    """)
    assert output == "4 True 2"


def test_forked_pools_work_after_the_parent_has_booked(run_with_book):
    output, total = run_with_book("""
        def work(i):
            with book.task("chunk", i, i + 1) as task:
                task["h"].fill(0.5, [i])

        book["h"].fill(0.5, [0])
        with multiprocessing.get_context("fork").Pool(3, maxtasksperchild=1) as pool:
            pool.map(work, range(12), chunksize=1)
        for _ in range(20):
            book["h"].fill(0.5, [0])
            in_child(lambda: len(book.tasks()))
    """)
    assert (output, total) == (["12"] * 20, 33)


def test_a_child_forked_during_a_large_task_raises_and_the_parent_goes_on(run_with_book):
    output, total = run_with_book("""
        with book.task("large") as task:
            task["h"].fill(0.5, np.arange(1_000_000), weight=np.ones(1_000_000))
            in_child(book.tasks)
            in_child(lambda: binfleet.connect(patience=99).status())
            in_child(task.commit)
            in_child(task.abandon)
        in_child(lambda: len(book.tasks()))
    """)
    assert (output, total) == (["refused"] * 3 + ["None", "1"], 1_000_000)


def test_forks_beside_busy_threads_never_hang(run_with_book):
    output, total = run_with_book("""
        stop = threading.Event()
        def poll():
            while not stop.is_set():
                book.tasks()
        threads = [threading.Thread(target=poll) for _ in range(2)]
        for thread in threads:
            thread.start()
        for _ in range(20):
            in_child(lambda: book["h"].fill(0.5, [1]) and "filled")
        stop.set()
    """)
    assert len(output) == 20
    assert set(output) <= {"filled", "refused"}
    assert total == output.count("filled") > 0


def test_a_forked_child_has_its_own_copy_of_a_hist(run_with_book):
    output, _ = run_with_book("""
        local = binfleet.Hist(book["h"].spec.axes[0]).fill([0.5])
        in_child(lambda: local.fill([0.5]).to_hist().sum())
        print(local.to_hist().sum())
    """)
    assert output == ["2.0", "1.0"]


def test_ctrl_c_ends_a_call_that_waits_and_other_threads_run_meanwhile(run_python):
    output = run_python("""
        import os, signal, socket, threading
        import binfleet
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with socket.create_server(("127.0.0.1", 0)) as silent:
            def interrupt():
                threading.current_thread().connection = silent.accept()
                os.kill(os.getpid(), signal.SIGINT)
            thread = threading.Thread(target=interrupt)
            thread.start()
            try:
                binfleet.connect(f"127.0.0.1:{silent.getsockname()[1]}", patience=1e9).status()
            except KeyboardInterrupt:
                print("interrupted", len(binfleet.connect().status().workers))
    """)
    assert output == "interrupted 4"


def test_python_exits_cleanly_while_daemon_threads_call(run_with_book):
    output, _ = run_with_book("""
        def poll():
            while True:
                book.tasks()
        for _ in range(4):
            threading.Thread(target=poll, daemon=True).start()
        print(book.tasks())
    """)
    assert output == ["[]"]


def children(pid):
    """The daemons whose parent is `pid`, as their status files."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, rest = stat.read_text().rsplit(")", 1)
        except OSError:
            continue
        if name.endswith("(binfleetd") and int(rest.split()[1]) == pid:
            found.append(stat)
    return found


def running(stat):
    try:
        return stat.read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("ending", ["close", "exit", "kill"])
def test_a_local_fleet_ends_with_its_owner(ending):
    script = """
        import os, sys
        import binfleet
        fleet = binfleet.local(workers=2, device="cpu")
        if os.fork() == 0:
            sys.exit()  # A child's exit handlers must leave the fleet alone.
        os.wait()
        print(len(fleet.status().workers), flush=True)
        if input() == "close":
            fleet.close()
            print("closed", flush=True)
            input()
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as owner:
        try:
            assert owner.stdout.readline() == "2\n"
            daemons = children(owner.pid)
            assert len(daemons) == 3
            if ending == "kill":
                owner.kill()
            else:
                print(ending, file=owner.stdin)
            assert owner.stdout.readline() == ("closed\n" if ending == "close" else "")
            deadline = time.monotonic() + 60
            while any(map(running, daemons)):
                assert time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            owner.kill()


def test_handles_on_a_closed_fleet_fail_at_once():
    with binfleet.local(workers=1, device="cpu", memory=1 << 20) as fleet:
        book = fleet.book("b", {"h": binfleet.Spec(hist.axis.Integer(0, 10**9))})
        with pytest.raises(binfleet.CapacityError):
            book["h"].fill(range(0, 10**9, 10**4))
    with pytest.raises(binfleet.StateError, match="closed"):
        book.tasks()
    with pytest.raises(ValueError, match="workers"):
        binfleet.local(workers=0)


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_a_fill_with_no_key_warns_once_within_dask(run_with_book, scheduler):
    pytest.importorskip("dask.delayed")  # The folder tests/dask would pass for plain `dask`.
    output, total = run_with_book(f"""
        import dask, warnings
        def keyed():
            with book.task("key") as task:
                task["h"].fill(0.5, [1])
        def keyless():
            book["h"].fill(0.5, [1])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", binfleet.UnkeyedFillWarning)
            keyless()
            for job in (keyed, keyless, keyless):
                dask.delayed(job)().compute(scheduler={scheduler!r})
                print(len(caught))
        print(caught[0].category.__name__, os.path.basename(caught[0].filename))
    """)
    assert (output, total) == (["0", "1", "1", "UnkeyedFillWarning", "script.py"], 4)
