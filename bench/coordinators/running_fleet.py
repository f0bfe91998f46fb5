"""Starts coordinators and workers on loopback, and has service_bench drive them."""

import contextlib
import json
import os
import select
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from servers import Postgres  # type: ignore[import-not-found]
from service_bench import Json

import binfleet

WORKERS = 4
START_SECONDS = 60


@dataclass(frozen=True)
class Setup:
    programs: Path
    device: str
    folder: Path
    memory_folder: Path
    one_by_one: bool
    tiny: bool
    runs: list[Json]


def start_postgres(setup: Setup) -> Any:
    """With its default settings, under which every commit is synced."""
    return Postgres(setup.folder / "postgres")


def on_cpus(cpus: Collection[int]) -> list[str]:
    """The start of a command that is held to these CPUs, if there are any."""
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(cpus)))] if cpus else []


class Daemon:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.address = ""

    def await_ready(self) -> None:
        output = self.process.stdout
        assert output is not None
        line = output.readline() if select.select([output], [], [], START_SECONDS)[0] else ""
        if not line.startswith("ready "):
            raise RuntimeError(f"{self.process.args!r} did not start")
        self.address = line.split()[1]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class RunningFleet(contextlib.ExitStack):
    """Its log is in a new database of `postgres`, or else in SQLite. The lead comes first.

    Workers and clients are held to `cpus`, if there are any.
    """

    def __init__(
        self, setup: Setup, store: Path, postgres: Any = None, cpus: Collection[int] = ()
    ) -> None:
        super().__init__()
        self.setup, self.store, self.cpus = setup, store, cpus
        self.coordinators: list[Daemon] = []
        self.workers: list[Daemon] = []
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith("BINFLEET_")}
        self._log = f"--data-dir={setup.folder / 'sqlite'}"
        if postgres:
            self._environment |= postgres.env
            self._log = f"--database={postgres.new_database()}"

    @property
    def addresses(self) -> str:
        return ",".join(one.address for one in self.coordinators)

    def add_coordinator(self, *flags: str, cpus: Collection[int] = ()) -> None:
        daemon = self._start(cpus, "coordinator", self._log, *flags)
        daemon.await_ready()
        self.coordinators.append(daemon)

    def add_workers(self) -> None:
        flags = f"--coordinator={self.addresses}", f"--device={self.setup.device}", "--memory=2GiB"
        self.workers = [
            self._start(self.cpus, "worker", *flags, "--threads=2") for _ in range(WORKERS)
        ]
        for worker in self.workers:
            worker.await_ready()

    def find_lead(self) -> Daemon:
        with binfleet.connect(self.addresses) as fleet:
            lead = fleet.status().coordinators[0].address
        return next(one for one in self.coordinators if one.address == lead)

    def run(self, case: str, through: Sequence[Daemon] = ()) -> Json:
        """Runs a case of service_bench, which checks it. By default it uses all coordinators."""
        command = [*on_cpus(self.cpus), str(self.setup.programs / "service_bench")]
        command += ["--addresses", ",".join(one.address for one in through or self.coordinators)]
        for kind, daemons in ("coordinator", self.coordinators), ("worker", self.workers):
            command += [f"--{kind}-pids", ",".join(str(one.process.pid) for one in daemons)]
        command += ["case", *case.split()]
        limit = None if self.setup.one_by_one else 60
        output = subprocess.check_output(command, env=self._environment, timeout=limit)
        result: Json = {"command": command} | json.loads(output)
        self.setup.runs.append(result)
        return result

    def _start(self, cpus: Collection[int], *arguments: str) -> Daemon:
        command = [*on_cpus(cpus), str(self.setup.programs / "binfleetd"), *arguments]
        command += [f"--store={self.store}", "--listen=127.0.0.1:0", "--log-level=error"]
        command += [f"--parent={os.getpid()}"]
        process = subprocess.Popen(
            command, env=self._environment, stdout=subprocess.PIPE, text=True
        )
        self.enter_context(process)
        self.callback(process.kill)
        return Daemon(process)
