"""The processes of the fault test, and what their logs say that they are doing."""

import collections
import multiprocessing
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import time

import fault_clients as clients
import fault_model as model

import binfleet

WAIT_SECONDS = 120
# Small, so that checkpoints, cuts of the log, full backlogs and workers given up are frequent.
COORDINATOR_FLAGS = (
    "--journal-limit=16MiB",
    "--backlog-limit=4MiB",
    "--worker-timeout=7",
)
# What a daemon logs as it begins something, and as it ends it.
SPANS = {
    "checkpoint": ("a checkpoint of book \\d+ begins", "a checkpoint of book \\d+ ends"),
    "all-reduce": ("an all-reduce begins", "an all-reduce (ends|was aborted)"),
    "drain": ("draining worker", "was drained"),
    "term": ("taking the lead", "giving up the lead|cannot take the lead"),
    "takeover": ("taking the lead", "this coordinator leads|cannot take the lead"),
}


class Process:
    def __init__(self, name, host):
        self.name, self.host = name, host
        self.process, self.frozen, self.stopping = None, False, False

    @property
    def running(self):
        return self.process is not None and not self.stopping and self.exit_code() is None

    def send(self, number):
        if self.process is not None and self.exit_code() is None:
            os.kill(self.process.pid, number)
        self.frozen = number == signal.SIGSTOP
        self.stopping = self.stopping or number in (signal.SIGKILL, signal.SIGTERM)


class Daemon(Process):
    def __init__(self, name, host, folder, command, environment):
        super().__init__(name, host)
        self.command = [*command, f"--parent={os.getpid()}", "--insecure", "--log-level=debug"]
        self.cwd, self.scratch = folder / "empty", folder / "scratch" / name
        self.environment = os.environ | environment | {"TMPDIR": str(self.scratch)}
        self.log, self.read_bytes = folder / f"{name}.log", 0
        self.log.touch()
        self.id, self.ready, self.inside = None, False, set()
        self.begun, self.aborted = collections.Counter(), 0

    def start(self):
        self.follow()
        assert not list(self.cwd.iterdir()), "a worker has left something on its disk"
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)
        self.id, self.ready, self.inside, self.stopping = None, False, set(), False
        with self.log.open("a") as log:
            command = self.host.command([*self.command, f"--listen={self.host.address}"])
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=self.environment, cwd=self.cwd
            )

    def exit_code(self):
        return self.process.poll()

    def forget(self):
        self.follow()
        self.inside.clear()

    def follow(self):
        with self.log.open("rb") as log:
            log.seek(self.read_bytes)
            text = log.read()
        text = text[: text.rfind(b"\n") + 1]
        self.read_bytes += len(text)
        for line in text.decode(errors="replace").splitlines():
            assert "has lost cells" not in line, line
            self.ready = self.ready or line.startswith("ready ")
            self.aborted += "an all-reduce was aborted" in line
            if joined := re.search(r"worker (\d+) holds up to", line):
                self.id = int(joined[1])
            for span, (begins, ends) in SPANS.items():
                if re.search(begins, line):
                    self.inside.add(span)
                    self.begun[span] += 1
                elif re.search(ends, line):
                    self.inside.discard(span)


class Client(Process):
    context = multiprocessing.get_context("forkserver")  # It saves importing hist each time.
    context.set_forkserver_preload(["fault_clients", "fault_fleet"])

    def __init__(self, role, index, host, fleet):
        super().__init__(f"{role}{index}", host)
        self.role, self.index, self.fleet = role, index, fleet

    def start(self):
        fleet, self.stopping = self.fleet, False
        self.forget()
        arguments = self.role, self.index, fleet.board, fleet.address
        arguments += self.host.namespace, fleet.seeds.random(), fleet.PATIENT_CLIENTS
        self.process = self.context.Process(target=clients.run, args=arguments, daemon=True)
        self.process.start()

    def exit_code(self):
        return self.process.exitcode

    def forget(self):
        self.fleet.board.activity[self.index] = 0

    @property
    def activity(self):
        return clients.ACTIVITIES[self.fleet.board.activity[self.index]]


class Fleet:
    WORKERS = 3
    ROLES = ("filler",) * clients.FILLERS + ("reader", "reader", "operator")
    PATIENT_CLIENTS = False

    def __init__(self, folder, bin_dir, device, network, capacity, seeds):
        self.folder, self.device, self.network, self.seeds = folder, device, network, seeds
        self.daemon = str(bin_dir / "binfleetd")
        for name in "inbox", "empty":
            (folder / name).mkdir()
        self.board, self.model = clients.Board(folder, capacity), model.Model(capacity)
        self.checked, self.gone, self.leaving = collections.Counter(), [], None
        self.heard = set()  # The readers whose reads have come in.
        self.store, self.environment = folder / "store", {}
        self.coordinators, self.workers = [], []
        self.worker_hosts = [network.add_host() for _ in range(self.WORKERS + 3)]
        self.clients = [Client(r, i, network.add_host(), self) for i, r in enumerate(self.ROLES)]

    def start(self):
        self.start_coordinators()
        for _ in range(self.WORKERS):
            self.add_worker()
        self.wait("the fleet's start", lambda: all(daemon.ready for daemon in self.daemons))
        self.handle = binfleet.connect(self.address, patience=WAIT_SECONDS)
        self.glance = binfleet.connect(self.address, patience=0)
        self.books = clients.make_books(self.handle, self.board.capacity)
        # Before Python 3.13 the fork server does not take over this process's path.
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        for client in self.clients:
            client.start()

    def start_coordinators(self):
        data = self.folder / "coordinator"
        self.add_coordinator("coordinator", f"--data-dir={data}", "--checkpoint-interval=1.5")

    def add_coordinator(self, name, *flags):
        command = [self.daemon, "coordinator", *COORDINATOR_FLAGS, f"--store={self.store}", *flags]
        host = self.network.add_host()
        self.coordinators.append(Daemon(name, host, self.folder, command, self.environment))
        self.coordinators[-1].start()

    def stop(self):
        for process in self.processes:
            process.send(signal.SIGKILL)

    @property
    def address(self):
        return ",".join(coordinator.host.address for coordinator in self.coordinators)

    @property
    def daemons(self):
        return self.coordinators + self.workers

    @property
    def processes(self):
        return self.daemons + self.clients

    def free_hosts(self):
        return [host for host in self.worker_hosts if all(w.host != host for w in self.workers)]

    def add_worker(self):
        number = len(self.workers) + len(self.gone) + 1
        name = f"worker{number}"
        command = [self.daemon, "worker", f"--coordinator={self.address}"]
        command += [f"--device={self.device}", "--memory=256MiB", "--threads=1"]
        command += [f"--store={self.store}"] * (number % 2)
        # NCCL lets ranks share a GPU only if it takes them for different hosts.
        nccl = {"NCCL_HOSTID": name, "NCCL_SOCKET_IFNAME": f"={self.network.interface}"}
        nccl |= {"NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
        host, environment = self.free_hosts()[0], self.environment | nccl
        self.workers.append(Daemon(name, host, self.folder, command, environment))
        self.workers[-1].start()

    def in_flight(self):
        for daemon in self.daemons:
            daemon.follow()
        spans = {span for daemon in self.daemons for span in daemon.inside}
        activities = {client.activity for client in self.clients} - {None}
        if any(client.activity and self.board.large[client.index] for client in self.clients):
            activities.add("large task")
        # A drain that has failed logs no end, and one that is asked for may not have begun.
        return (spans | activities) - ({"drain"} - (spans & activities))

    def watch(self):
        """Fails if a process has ended by itself."""
        for daemon in self.daemons:
            daemon.follow()
        for process in self.processes:
            if process.process is None or process.stopping or process.exit_code() is None:
                continue
            drained = process is self.leaving and process.exit_code() == 0
            assert drained, f"{process.name} ended with {process.exit_code()}"

    def check(self, observation):
        self.board.seen[list(self.model.check(observation))] = 1
        self.checked["reads" if len(observation.histograms) == 1 else "snapshots"] += 1

    def check_inbox(self):
        for path in sorted((self.folder / "inbox").iterdir()):
            self.check(pickle.loads(path.read_bytes()))
            self.heard.add(int(path.name.split("-")[1]))
            path.unlink()

    def wait(self, what, condition, seconds=WAIT_SECONDS):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
            self.watch()
            self.check_inbox()
            time.sleep(0.02)

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.wait("time", lambda: time.monotonic() >= end)

    def stays(self, seconds, condition):
        end = time.monotonic() + seconds
        while condition():
            if time.monotonic() >= end:
                return True
            time.sleep(0.005)
            self.watch()
        return False

    def is_whole(self):
        """Whether the coordinator has just these workers, and all are present."""
        if self.board.draining[0]:  # First, so that the list is from after the drain.
            return False
        try:
            listed = self.glance.status().workers
        except binfleet.UnavailableError:
            return False
        if any(w.away or w.checkpoint_error for w in listed):
            return False
        # One that was killed before it heard of its drain comes back as a new worker.
        if self.leaving is not None and self.leaving.exit_code() == 0:
            self.workers.remove(self.leaving)
            self.gone.append(self.leaving)
        elif {(w.id, w.address) for w in listed} != {(w.id, w.host.address) for w in self.workers}:
            return False
        self.leaving = None
        return {w.id for w in listed} == {w.id for w in self.workers}

    def holders(self):
        """The workers that have cells, as far as the coordinator says."""
        try:
            ids = {w.id for w in self.glance.status().workers if w.memory_used}
        except binfleet.UnavailableError:
            return []
        return [worker for worker in self.workers if worker.running and worker.id in ids]

    def await_recovery(self):
        self.wait("all workers", self.is_whole)
        self.await_progress()

    def await_progress(self):
        self.allow(4 * clients.FILLERS)
        tasks, reads = self.board.acknowledged.sum(), self.checked.total()
        self.wait("a commit", lambda: self.board.acknowledged.sum() > tasks)
        self.wait("a read", lambda: self.checked.total() > reads)

    def await_every_client(self):
        """One that hangs would otherwise hide behind the others."""
        self.heard.clear()
        kept = [task for task in range(self.board.allowed[0]) if not model.is_abandoned(task)]
        due = [task for task in kept if self.PATIENT_CLIENTS or model.has_key(task)]
        self.wait("every task that must count", lambda: self.board.acknowledged[due].all())
        readers = {client.index for client in self.clients if client.role == "reader"}
        self.wait("every reader", lambda: self.heard == readers)

    def allow(self, tasks):
        begun = self.board.begun.nonzero()[0]
        self.board.allowed[0] = (begun[-1] if len(begun) else 0) + tasks

    def check_all(self):
        for book in self.books.values():
            self.check(clients.observe(self.board, book, clients.snapshot, self.folder / "last.h5"))
            self.check(clients.observe(self.board, book, clients.read_all))
