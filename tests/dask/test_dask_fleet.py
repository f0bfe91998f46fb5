"""binfleet.dask.fleet on real clusters. test_coffea_example.py runs an analysis on one."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import dask
import hist
import numpy as np
import psutil
import pytest
from daemons import eventually
from dask_samples import daemons_of, has_ended
from distributed import Client

import binfleet
import binfleet.dask

AXIS = hist.axis.Regular(500_000, 0, 1, name="x")
CALLER = """
import sys, binfleet.dask, distributed
with binfleet.dask.fleet(distributed.Client(sys.argv[1]), sys.argv[2], device=sys.argv[3]) as fleet:
    print(fleet.credentials, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def start(client, tmp_path, device):
    def start(client=client, folder="books", **options):
        options.setdefault("device", device.partition(":")[0])
        return binfleet.dask.fleet(client, data_dir=tmp_path / folder, **options)

    return start


def values(number):
    return np.random.default_rng(number).random(2000)


def fill(book, number):
    with book.task(f"task {number}") as task:
        task["h"].fill(x=values(number))


def run_job(client, fleet, tasks):
    """Fills tasks 0 to `tasks` on the Dask workers, some perhaps again, and checks the sum."""
    book = fleet.book("job", {"h": binfleet.Spec(AXIS)}, exist_ok=True)
    client.gather([client.submit(fill, book, number, pure=False) for number in range(tasks)])
    expected = hist.Hist(AXIS).fill(np.concatenate([values(n) for n in range(tasks)]))
    assert np.array_equal(book["h"].to_hist().values(), expected.values())


def dask_workers(client):
    return [psutil.Process(pid) for pid in client.run(os.getpid).values()]


def workers_of(client):
    return [daemon for process in dask_workers(client) for daemon in daemons_of(process)]


def coordinators(process=None):
    return [d for d in daemons_of(process or psutil.Process()) if "coordinator" in d.cmdline()]


def ids(fleet):
    return {worker.id for worker in fleet.status().workers if not worker.away}


def test_it_is_secured_keeps_its_books_and_leaves_nothing(start, client, device, caplog, capfd):
    before = coordinators()
    with start(log_level="debug") as fleet:
        status = fleet.status()
        assert status.durable
        assert [worker.device[:3] for worker in status.workers] == [device[:3]] * 2
        run_job(client, fleet, 4)

        daemons = [*workers_of(client), *set(coordinators()) - set(before)]
        assert len(daemons) == 3
        tokens = [path.read_text().strip() for path in fleet.credentials.rglob("*token")]
        shown = str(
            [capfd.readouterr(), caplog.text, client.get_worker_logs(), pickle.dumps(fleet)]
        )
        folders = []
        for daemon in daemons:
            shown += str([daemon.cmdline(), daemon.environ()])
            listening = [c.laddr.ip for c in daemon.net_connections() if c.status == "LISTEN"]
            assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
            flags = dict(word.split("=", 1) for word in daemon.cmdline()[2:])
            folders.append(folder := Path(flags["--credentials"]))
            assert not any(path.stat().st_mode & 0o077 for path in [folder, *folder.rglob("*")])
        assert len(tokens) == 5
        assert not any(token in shown for token in tokens)
        with pytest.raises(binfleet.AuthenticationError):
            binfleet.connect(fleet.address, tls_ca=fleet.credentials / "ca.crt", token="x").books()

    assert all(map(has_ended, daemons))
    assert not any(folder.exists() for folder in folders)
    assert not any("binfleet" in name for name in client.cluster.scheduler.worker_plugins)
    with start(memory="64MiB") as fleet:
        assert [worker.memory_budget for worker in fleet.status().workers] == [64 << 20] * 2
        assert len(fleet["job"].tasks()) == 4
        run_job(client, fleet, 5)


def test_it_follows_the_cluster(start):
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"}),
        Client(n_workers=0, threads_per_worker=1, **options) as client,
        start(client) as fleet,
    ):
        assert ids(fleet) == set()
        client.cluster.scale(1)
        eventually(lambda: ids(fleet) == {1})
        run_job(client, fleet, 2)

        with pytest.warns(RuntimeWarning, match="the worker ended with status -9"):  # noqa: PT031
            workers_of(client)[0].kill()
            eventually(lambda: ids(fleet) == {2})

        (orphan,) = workers_of(client)
        dask_workers(client)[0].kill()
        eventually(lambda: has_ended(orphan) and ids(fleet) == {3})
        run_job(client, fleet, 3)

        (last,) = workers_of(client)
        client.cluster.scale(0)
        eventually(lambda: has_ended(last) and ids(fleet) == set())
        assert fleet.status().unloaded_bytes > 0
        client.cluster.scale(1)
        run_job(client, fleet, 4)


def test_nothing_outlives_a_caller_that_is_killed(start, client, tmp_path, device):
    words = [client.scheduler.address, tmp_path / "books", device.partition(":")[0]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", CALLER, *words], env=environment, **pipes
    ) as caller:
        assert caller.stdout.readline()
        daemons = [*workers_of(client), *coordinators(psutil.Process(caller.pid))]
        assert len(daemons) == 3
        with pytest.raises(binfleet.Error, match="another process is using the data directory"):
            start()
        caller.kill()
    eventually(lambda: all(map(has_ended, daemons)))
    with start() as fleet:
        run_job(client, fleet, 1)
    assert not any("binfleet" in name for name in client.cluster.scheduler.worker_plugins)


def test_a_batch_slot_with_no_room_is_an_error_unless_memory_is_given(start, client):
    slot = {"SLURM_JOB_ID": "7", "SLURM_MEM_PER_NODE": "1024"}
    client.run(lambda: __import__("os").environ.update(slot))
    before = coordinators()
    try:
        with pytest.raises(binfleet.CapacityError, match=r"Dask worker at tcp.*with memory="):
            start(device="cpu")
        assert (workers_of(client), coordinators()) == ([], before)
        with start(device="cpu", memory=1 << 25) as fleet:
            run_job(client, fleet, 1)
    finally:
        client.run(lambda: [__import__("os").environ.pop(name) for name in slot])


def test_a_worker_that_cannot_start_says_why(start, client):
    def set_folder(path, dask_worker):
        dask_worker.local_directory, old = path, dask_worker.local_directory
        return old

    address = min(client.nthreads())
    old = client.run(set_folder, "/no/such/folder", workers=[address])[address]
    try:
        with pytest.raises(binfleet.Error, match=rf"(?s){address}.*No such file"):
            start()
    finally:
        client.run(set_folder, old, workers=[address])
    assert workers_of(client) == []


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"client": "tcp://127.0.0.1:0"}, TypeError, "expected a distributed.Client"),
        ({"device": "cuda:1"}, ValueError, "auto, cpu or cuda"),
        ({"memory": 0}, ValueError, "positive number of bytes"),
        ({"host": "0.0.0.0"}, ValueError, "at which Dask's workers find this host"),
        ({"coordinator_flags": ["--journal-limit=lots"]}, binfleet.Error, "--journal-limit"),
    ],
)
def test_bad_arguments_are_named(start, options, error, message):
    with pytest.raises(error, match=message):
        start(**options)


def test_cuda_is_refused_without_a_gpu(start, device):
    if device != "cpu" or Path("/dev/nvidiactl").exists():
        pytest.skip("this host has a GPU")
    with pytest.raises(binfleet.StateError, match="no GPU"):
        start(device="cuda")


def test_old_workers_directories_are_not_passed_over(start, tmp_path):
    (tmp_path / "books/worker-1").mkdir(parents=True)
    (tmp_path / "books/worker-1/identity").touch()
    with pytest.raises(binfleet.StateError, match="binfleet up --data-dir"):
        start()
