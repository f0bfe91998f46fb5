"""Whatever stops, and however, acknowledged tasks stay."""

import contextlib
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import hist
import numpy as np
import pytest
from cluster import PATIENT, QUICK, TILE, Ramp, Twin, twin_of_sample, unpack_sample
from daemons import eventually, outcome
from daemons import start as start_call

import binfleet


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_everything_is_there_after_a_restart_of_all(start, how):
    cluster = start()
    twin = Twin(cluster.fleet).run(4)
    with pytest.raises(ZeroDivisionError), twin.book.task("abandoned") as task:  # noqa: PT012
        task["wide"].fill(x=[1], label="never")
        raise ZeroDivisionError
    memory = cluster.memory_used()
    listing = cluster.fleet.books()

    cluster.restart_all(how)
    assert bool(cluster.objects()) == (how == signal.SIGTERM)
    assert cluster.fleet.books() == listing
    twin.send(2)  # Counts no more than before.
    twin.check()
    assert cluster.memory_used() == memory
    twin.run(3)
    cluster.restart_all()
    twin.check()


def test_axes_keep_what_they_have_grown_to(start):
    cluster = start()
    expected = hist.Hist.new.Reg(2, 0, 1, growth=True).Int(0, 2, growth=True).Double()
    book = cluster.fleet.book("book", {"h": expected})
    for how, x, n in (signal.SIGKILL, 1.75, -3), (signal.SIGTERM, -np.inf, 5):
        for target in expected, book["h"]:
            target.fill([x], [n])
        cluster.restart_all(how)
        assert book["h"].to_hist() == expected


def test_resets_and_deletes_last_even_if_a_worker_missed_them(start):
    cluster = start(*QUICK)
    old, gone = Twin(cluster.fleet).run(), Twin(cluster.fleet, "gone").run()
    cluster.await_checkpoints()
    cluster.stop(2)
    gone.book.delete()
    cluster.fleet["book"].reset()
    cluster.restart_all()
    cluster.start(2)
    assert list(cluster.fleet) == ["book"]
    eventually(lambda: not cluster.objects())
    with pytest.raises(binfleet.Error, match="reset"):
        old.run()
    assert cluster.fleet["book"].tasks() == []
    assert cluster.fleet["book"]["counts"].to_hist().sum(flow=True) == 0


def test_the_bound_on_int64_cells_lasts(start):
    cluster = start(workers=1)
    template = hist.Hist(hist.axis.Integer(0, 1), storage=hist.storage.Int64())
    counts = cluster.fleet.book("book", {"h": template})["h"]
    counts.fill([0], weight=np.array([2**62]))
    cluster.restart_all()
    with pytest.raises(ValueError, match=r"could pass 2\^63"):
        counts.fill([0], weight=np.array([2**62]))


def test_a_task_with_no_key_is_recognised_after_a_restart(start):
    cluster = start(workers=1)
    Twin(cluster.fleet)
    request = {"task": {"book": {"name": "book"}, "nonce": bytes(range(16))}, "commit": True}
    for _ in range(2):
        with grpc.insecure_channel(cluster.address) as channel:
            assert outcome(channel, "Fill", request, wait_for_ready=True) == ("OK", "")
        cluster.restart_all()
    assert cluster.fleet.books()[0].tasks == 1


def test_clients_ride_out_a_restart_of_the_coordinator(start):
    cluster = start()
    twin = Twin(cluster.fleet)
    with ThreadPoolExecutor() as pool:
        filling = pool.submit(twin.run, 300)
        eventually(lambda: len(twin.keys) > 5)
        cluster.stop(0)
        assert not filling.done()
        cluster.start(0)
        filling.result()
    twin.check()


def test_workers_keep_their_ids_and_shards_through_a_restart_of_the_coordinator(start):
    cluster = start(*QUICK)
    twin = Twin(cluster.fleet).run(4)
    cluster.await_checkpoints()
    before = cluster.fleet.status().workers
    cluster.stop(0)
    for path in cluster.objects():  # So a load would fail.
        path.write_bytes(b"")
    cluster.start(0)
    eventually(lambda: cluster.fleet.status().workers == before)
    twin.run().check()


def test_fills_go_on_while_a_worker_is_away_and_reads_name_it(start):
    cluster = start(*PATIENT)
    twin = Twin(cluster.fleet).run(3)
    cluster.send(2, signal.SIGSTOP)
    twin.run(2)
    eventually(lambda: cluster.worker(2).away)
    with grpc.insecure_channel(cluster.address) as channel:
        code, message = outcome(channel, "Read", {"book": {"name": "book"}}, timeout=2)
    assert (code, message[:8]) == ("DEADLINE_EXCEEDED", "worker 2")
    with pytest.raises(binfleet.Error, match=r"worker 2 .* is away"):
        binfleet.connect(cluster.address, patience=1)["book"]["wide"].to_hist()
    twin.run(2)
    cluster.send(2, signal.SIGCONT)
    twin.check()


def copy_of_log(cluster):
    for path in cluster.folder(0).glob("log.sqlite*"):
        shutil.copy(path, cluster.programs.folder)
    return cluster.programs.folder / "log.sqlite"


def test_the_log_stays_within_its_limit(start):
    limit = 1 << 20
    cluster = start("--journal-limit", str(limit))
    twin = Twin(cluster.fleet)
    for _ in range(80):  # Of 50 kB each.
        twin.run(rows=4000)
        assert cluster.fleet.status().journal_bytes < 1.1 * limit
    cluster.restart_all()
    # Rows that were released have been used again. The 80 tasks took four times the limit.
    with contextlib.closing(sqlite3.connect(copy_of_log(cluster))) as log:
        (pages,), (size,) = (log.execute(f"PRAGMA page_{x}").fetchone() for x in ("count", "size"))
    assert pages * size < 3 * limit
    twin.check()


def test_a_slow_read_does_not_keep_the_log_full(start):
    cluster = start("--journal-limit=256KiB", "--spill-limit=1MiB", "--read-timeout=1", workers=1)
    h = cluster.fleet.book("slow", {"h": hist.Hist(hist.axis.Integer(0, 200 * TILE))})["h"]
    h.fill(np.arange(200 * TILE))
    twin = Twin(cluster.fleet)

    def fill():
        for _ in range(30):
            h.fill(np.arange(20_000) * 37)
            twin.run(rows=2000)

    small_window = [("grpc.http2.bdp_probe", 0)]
    with (
        grpc.insecure_channel(cluster.address, small_window) as channel,
        ThreadPoolExecutor() as pool,
    ):
        reading = start_call(
            channel, "Read", [{"book": {"name": "slow"}, "selections": [{"histogram": "h"}] * 100}]
        )
        next(reading)
        filling = pool.submit(fill)
        with pytest.raises(grpc.RpcError, match="--journal-limit"):  # noqa: PT012
            for _ in reading:
                time.sleep(0.1)
        filling.result()
    twin.check()


def test_a_checkpoint_writes_only_the_tiles_that_changed(start):
    cluster = start(*QUICK, workers=1)
    axis = hist.axis.Integer(0, 64 * TILE, underflow=False, overflow=False)
    h = cluster.fleet.book("book", {"h": hist.Hist(axis)})["h"]
    sizes = []
    for x in np.arange(64 * TILE), [5], [TILE, 9 * TILE]:
        h.fill(x)
        cluster.await_checkpoints()
        sizes.append(sum(path.stat().st_size for path in cluster.objects()) // (8 * TILE))
    assert sizes == [64, 65, 67]
    cluster.restart_all()
    assert h.to_hist().values()[[0, 5, TILE, 9 * TILE, 63 * TILE]].tolist() == [1, 2, 2, 2, 1]


def test_a_local_fleet_starts_again_with_fewer_workers(tmp_path, device):
    options = {"device": device, "memory": 1 << 28, "data_dir": tmp_path / "a folder" / "kept"}
    with binfleet.local(workers=3, **options) as fleet:
        twin = Twin(fleet, "..").run(3)
    with binfleet.local(workers=1, **options) as fleet:
        assert len(fleet.status().workers) == 1
        twin.book = fleet[".."]
        twin.check()


def test_without_a_data_directory_the_log_says_so(programs):
    coordinator = programs.coordinator()
    assert "nothing is kept" in coordinator.log()
    assert "nothing is kept" in programs.cli("status", "--address", coordinator.address)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_contents_and_fingerprints_are_kept(start, how):
    cluster = start()
    twin = Twin(cluster.fleet).run(2)
    script = """if True:
        import sys, binfleet
        with binfleet.connect(sys.argv[1])["book"].task("script") as task:
            print(task.counted)
            task["counts"].fill(x=[1])"""

    def counted(edit):
        command = [sys.executable, "-c", script + edit, cluster.address]
        return subprocess.check_output(command, text=True).strip()

    assert (counted(""), counted("  # A comment.")) == ("False", "False")
    cluster.restart_all(how)
    assert counted("  # A comment.") == "True"
    twin.send(1)
    with pytest.raises(binfleet.ConflictError):
        twin.send(1, rows=199)


def test_the_sample_of_format_2_opens(start, programs):
    """See make_sample.py. test_migration.py has format 1."""
    unpack_sample("v2", programs.folder)
    cluster = start()
    twin = twin_of_sample(cluster.fleet)
    twin.check()
    Ramp(cluster.fleet, "ramp", 1).expect().expect().check()
    twin.send(0, rows=20)
    twin.send(5, rows=20)
    with pytest.raises(binfleet.ConflictError):
        twin.send(0, rows=21)
    twin.run(2).check()
    cluster.restart_all()
    twin.check()
