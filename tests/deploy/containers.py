"""Stands in for a container engine, with bubblewrap and the built programs in place of an image."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from daemons import WAIT_SECONDS

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
USER, GROUP = re.search(r"^USER (\d+):(\d+)$", DOCKERFILE, re.M).groups()
PROGRAMS = Path(re.search(r"^ENV PATH=(.*):\$PATH$", DOCKERFILE, re.M)[1])

CONFINED = [
    *("bwrap", "--unshare-user", "--uid", USER, "--gid", GROUP, "--cap-drop", "ALL"),
    *("--unshare-pid", "--as-pid-1", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"),
    *("--ro-bind", "/usr", "/usr", "--ro-bind", "/etc/ld.so.cache", "/etc/ld.so.cache"),
    *(word for name in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{name}", name)),
]


def why_no_containers():
    if not shutil.which("bwrap"):
        return "it is not installed"
    done = subprocess.run([*CONFINED, "/bin/true"], capture_output=True, text=True)
    return (done.stderr.strip() or "the probe failed") if done.returncode else None


def output_of(tool, *arguments, **environment):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not on the PATH; conda-forge has it")
    command = [tool, *arguments]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | environment, text=True)


@dataclass
class Container:
    """Its root is read-only, and holds nothing but programs and its `mounts`."""

    name: str
    command: list
    environment: dict = field(default_factory=dict)
    mounts: list = field(default_factory=list)  # (folder, or None for a tmpfs; target; read-only)
    memory: int | None = None
    host: object = None  # With none, it has no network.


class Engine(contextlib.ExitStack):
    def __init__(self, network, bin_dir, folder):
        super().__init__()
        self.network, self.bin_dir, self.folder = network, bin_dir, folder
        self.names = {"localhost": "127.0.0.1"}
        self.running = {}

    def add_host(self, name=None):
        host = self.network.add_host()
        if name:
            self.names[name] = ip_of(host)
        self.publish_names()
        return host

    def publish_names(self):
        self.volume("etc").joinpath("hosts").write_text(
            "".join(f"{ip} {name}\n" for name, ip in self.names.items())
        )

    def volume(self, name):
        path = self.folder / "volumes" / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def _sandbox(self, container):
        words = [*CONFINED, "--ro-bind", self.bin_dir.parent, PROGRAMS.parent, "--clearenv"]
        for name, value in ({"PATH": f"{PROGRAMS}:/usr/bin"} | container.environment).items():
            words += "--setenv", name, value
        for source, target, read_only in sorted(container.mounts, key=lambda mount: mount[1]):
            bind = "--ro-bind" if read_only else "--bind"
            words += (bind, source, target) if source else ("--tmpfs", target)
        if container.memory:
            # The limit is only shown, to either version of cgroups, and nothing enforces it.
            limit = self.volume(f"cgroup-{container.name}") / "limit"
            limit.write_text(f"{container.memory}\n")
            for name in "memory.max", "memory/memory.limit_in_bytes":
                words += "--ro-bind", limit, f"/sys/fs/cgroup/{name}"
        if container.host:
            words += "--ro-bind", self.volume("etc") / "hosts", "/etc/hosts"
            return container.host.command([*words, "--remount-ro", "/"])
        return [*words, "--remount-ro", "/", "--unshare-net"]

    def run(self, container, command=None):
        """To its end, beside the container's own command if that is running."""
        words = [*self._sandbox(container), *(command or container.command)]
        return subprocess.run(words, capture_output=True, text=True, timeout=WAIT_SECONDS)

    def passes(self, container, probe):
        assert self.running[container.name][0].poll() is None, f"{container.name} has ended"
        return self.run(container, probe).returncode == 0

    def start(self, container):
        reader, writer = os.pipe()
        words = [*self._sandbox(container), "--info-fd", str(writer), *container.command]
        process = self.enter_context(subprocess.Popen(words, pass_fds=[writer]))
        self.callback(process.kill)
        os.close(writer)
        with os.fdopen(reader) as info:
            self.running[container.name] = process, json.load(info)["child-pid"]

    def stop(self, container, how=signal.SIGTERM):
        os.kill(self.running[container.name][1], how)
        return self.wait(container)

    def wait(self, container):
        return self.running.pop(container.name)[0].wait(WAIT_SECONDS)


def ip_of(host):
    return host.address.rpartition(":")[0]
