"""A fleet on loopback, run from any build's programs, whose coordinator can be measured."""

import argparse
import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import binfleet

ROOT = Path(__file__).resolve().parents[2]
WORKERS = 2


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--programs", type=Path, default=ROOT / "build/bin", help="holds binfleet and binfleetd"
    )
    parser.add_argument("--device", default="cpu", help="of the workers: cpu or cuda:N")
    parser.add_argument("--scratch", type=Path, default=Path(), help="on the disk to measure")
    return parser


class MeasuredFleet(contextlib.ExitStack):
    """`flags` are for the coordinator. Leaving `with` ends the processes and removes the files."""

    def __init__(self, arguments: argparse.Namespace, *flags: str, durable: bool = False) -> None:
        super().__init__()
        self.programs: Path = arguments.programs.resolve()
        self._durable = durable
        self._started = 0
        with contextlib.ExitStack() as unless_started:
            unless_started.callback(self.close)
            folder = self.enter_context(tempfile.TemporaryDirectory(dir=arguments.scratch))
            self.folder = Path(folder).resolve()
            self._pid, self.address = self._start("coordinator", "--listen=127.0.0.1:0", *flags)
            for _ in range(WORKERS):
                joining = "--coordinator", self.address, "--device", arguments.device
                self._start("worker", *joining, "--memory=2GiB")
            self.fleet = binfleet.connect(self.address)
            unless_started.pop_all()

    def _start(self, *flags: str) -> tuple[int, str]:
        """The daemon's process id and address."""
        self._started += 1
        # Variables, since builds from before --in-memory would refuse that flag, and only the
        # workers of earlier builds keep a directory.
        environment = os.environ | {"NCCL_HOSTID": f"host-{self._started}"}
        if self._durable:
            environment["BINFLEET_DATA_DIR"] = str(self.folder / f"daemon-{self._started}")
        else:
            environment["BINFLEET_IN_MEMORY"] = "true"
        command = [str(self.programs / "binfleetd"), *flags, "--log-level=error"]
        command.append(f"--parent={os.getpid()}")
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        self.enter_context(process)
        self.callback(process.kill)
        line = process.stdout.readline() if process.stdout else ""
        if not line.startswith("ready "):
            raise SystemExit(f"the {flags[0]} did not start")
        return process.pid, line.split()[1]

    def coordinator_status(self, field: str) -> int:
        """The number in a line of /proc/PID/status, such as Threads, or VmRSS in KiB."""
        lines = Path(f"/proc/{self._pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))
