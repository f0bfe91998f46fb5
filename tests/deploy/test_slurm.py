"""deploy/slurm/fleet.sh, with a network namespace for each node and mocks of Slurm's commands."""

import os
import re
import signal
import subprocess

import pytest
from containers import ROOT, ip_of
from daemons import WAIT_SECONDS, eventually
from deployed_job import resume_job, run_job

import binfleet

SCRIPT = ROOT / "deploy/slurm/fleet.sh"
FLEET_DIR = "the fleet's $DIR"
MOCKS = {
    # One task on each node. SIGTERM kills them all, and so may a task that fails.
    "srun": """
        failed=end
        while [[ $1 == --* ]]; do [[ $1 != --kill-on-bad-exit=0 ]] || failed=true; shift; done
        end() { sed 's/^/-/' "$JOB/tasks" | xargs kill -KILL -- 2>/dev/null; exit 1; }
        trap end TERM
        rank=0
        for node in $NODES; do
          SLURM_NODEID=$rank NODE=${node%=*} setsid nsenter --net="${node#*=}" "$@" &
          echo $! >>"$JOB/tasks"
          ((++rank))
        done
        for node in $NODES; do wait -n || $failed; done""",
    "scancel": """
        [[ $* == "--signal=TERM $SLURM_JOB_ID" ]] || exit 1
        xargs kill -TERM <"$JOB/tasks" || true  # A node may be gone.""",
    "hostname": "echo $NODE",
    # It notes each worker's device, and gives it the CPU.
    "binfleetd": """
        [[ ! $* =~ --device\\ ([^ ]+) ]] || echo "$NODE ${BASH_REMATCH[1]} $$" >>"$JOB/workers"
        exec "$PROGRAMS/binfleetd" "${@/#cuda:*/cpu}" """,
}


class Job:
    """A batch script that is running, on nodes that no earlier job has had."""

    def __init__(self, network, bin_dir, folder, fleet_dir, nodes, gpus, variables):
        folder.mkdir()
        for name, body in MOCKS.items():
            (folder / name).write_text(f"#!/bin/bash\n{body}\n")
            (folder / name).chmod(0o755)
        hosts = [network.add_host() for _ in range(nodes)]
        self.folder, self.nodes = folder, [ip_of(host) for host in hosts]
        self.client_env = fleet_dir / "client.env"
        environment = {
            "PATH": f"{folder}:{bin_dir}:{os.environ['PATH']}",
            "PROGRAMS": bin_dir,
            "JOB": folder,
            "NODE": self.nodes[0],
            "NODES": " ".join(f"{ip_of(host)}={host.namespace}" for host in hosts),
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_NUM_NODES": str(nodes),
            "SLURM_CPUS_PER_TASK": "1",
            "SLURM_MEM_PER_NODE": "1024",
            **variables,
        } | ({"SLURM_GPUS_ON_NODE": str(gpus)} if gpus else {})
        with (folder / "log").open("w") as log:
            command = hosts[0].command([SCRIPT, fleet_dir])
            self.process = subprocess.Popen(command, env=environment, stderr=log)
        network.enter_context(self.process)
        network.callback(self.process.terminate)

    def log(self):
        return (self.folder / "log").read_text()

    def workers(self):
        """The process of each (node, device)."""
        lines = map(str.split, (self.folder / "workers").read_text().splitlines())
        return {(node, device): int(process) for node, device, process in lines}

    def connect(self):
        eventually(lambda: "have joined" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        script = '. "$0"; printenv BINFLEET_ADDRESS BINFLEET_TLS_CA BINFLEET_TOKEN_FILE'
        printed = subprocess.check_output(["bash", "-c", script, self.client_env], text=True)
        address, ca, token_file = printed.splitlines()
        return binfleet.connect(address, tls_ca=ca, token_file=token_file)

    def wait(self):
        return self.process.wait(WAIT_SECONDS)


@pytest.fixture
def sbatch(network, bin_dir, tmp_path):
    def submit(nodes, gpus=0, **variables):
        folder = tmp_path / f"job-{len(list(tmp_path.iterdir()))}"
        return Job(network, bin_dir, folder, tmp_path / FLEET_DIR, nodes, gpus, variables)

    return submit


def test_a_worker_for_each_gpu_comes_back_on_other_nodes(sbatch):
    job = sbatch(nodes=2, gpus=2)
    fleet = job.connect()
    assert set(job.workers()) == {(node, f"cuda:{gpu}") for node in job.nodes for gpu in (0, 1)}
    run_job(fleet, 3)

    twin = sbatch(nodes=2, gpus=2)
    assert twin.wait() == 1
    assert "another process is using the data directory" in twin.log()
    assert job.client_env.exists()

    job.process.send_signal(signal.SIGUSR1)
    assert job.wait() == 0
    assert {path.name for path in job.client_env.parent.iterdir()} == {"coordinator", "keys"}

    fleet = sbatch(nodes=1, gpus=3).connect()
    assert fleet.status().checkpoint_bytes > 0, "the coordinator left before the workers"
    resume_job(fleet, 3)


def test_the_job_outlives_a_cpu_worker_and_a_node(sbatch):
    job = sbatch(nodes=2, BINFLEET_WORKER_TIMEOUT="6")
    fleet = job.connect()
    run_job(fleet, 2)
    assert [worker.memory_budget for worker in fleet.status().workers] == [512 * 2**20] * 2
    assert set(job.workers()) == {(node, "cpu") for node in job.nodes}
    killed = job.workers()[job.nodes[0], "cpu"]
    os.kill(killed, signal.SIGKILL)
    eventually(lambda: job.workers()[job.nodes[0], "cpu"] != killed)
    resume_job(fleet, 2)
    os.killpg(os.getpgid(job.workers()[job.nodes[1], "cpu"]), signal.SIGKILL)
    resume_job(fleet, 3)

    job.process.terminate()  # As at the time limit.
    assert job.wait() == 0
    resume_job(sbatch(nodes=1).connect(), 4)


def test_workers_that_cannot_start_end_the_job(sbatch):
    job = sbatch(nodes=1, BINFLEET_THREADS="0")
    assert job.wait() == 1
    assert "no worker is left" in job.log()
    assert not job.client_env.exists()


def test_every_old_worker_directory_needs_a_worker(sbatch, tmp_path):
    old = tmp_path / FLEET_DIR / "worker-2"
    old.mkdir(parents=True)
    (old / "identity").touch()
    job = sbatch(nodes=1, gpus=2)
    assert job.wait() == 1
    assert "importing them takes 3 workers" in job.log()


def test_no_warning_of_the_time_limit_can_end_a_short_job_at_once():
    assert not re.search(r"^#SBATCH --signal", SCRIPT.read_text(), re.M)
