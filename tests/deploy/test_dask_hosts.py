"""binfleet.dask.fleet on a cluster whose scheduler and worker are on other hosts."""

import subprocess
import sys

from containers import ip_of
from deployed_job import run_job
from distributed import Client

import binfleet.dask


def test_each_daemon_listens_on_its_interface_towards_the_cluster(network, tmp_path):
    def dask(host, *words):
        command = [sys.executable, "-m", "dask", *words, "--host", ip_of(host), "--no-dashboard"]
        process = network.enter_context(subprocess.Popen(host.command(command), cwd=tmp_path))
        network.callback(process.terminate)

    head, node = network.add_host(), network.add_host()
    scheduler = f"tcp://{ip_of(head)}:8786"
    dask(head, "scheduler")
    dask(node, "worker", scheduler, "--no-nanny", "--nthreads=1", "--memory-limit=1GiB")
    with Client(scheduler, timeout=120) as client:
        client.wait_for_workers(1, timeout=120)
        with binfleet.dask.fleet(client, tmp_path / "books", device="cpu") as fleet:
            assert fleet.address.startswith("192.0.2.1:")
            (worker,) = fleet.status().workers
            assert worker.address.startswith(f"{ip_of(node)}:")
            run_job(fleet, 2)
            assert client.submit(lambda book: len(book.tasks()), fleet["job"]).result() == 2
