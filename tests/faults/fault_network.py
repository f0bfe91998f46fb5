"""Hosts for the fault test: network namespaces on a bridge, or else ports on loopback."""

import contextlib
import ctypes
import itertools
import os
import random
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

UNSHARE = ["unshare", "--map-root-user", "--net"]
SUBNET = "192.0.2"


@dataclass(frozen=True)
class Host:
    address: str
    link: str | None = None
    namespace: str | None = None

    def command(self, words):
        return ["nsenter", f"--net={self.namespace}", *words] if self.namespace else words


def why_no_namespaces():
    probe = "ip link add name a0 type veth peer name a1 && ip link add name a2 type bridge"
    command = [*UNSHARE, "nsenter", "--net=/proc/self/ns/net", "sh", "-c", probe]
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return (done.stderr.strip() or "the probe failed") if done.returncode else None


def enter(namespace):
    if namespace:
        with Path(namespace).open() as file:
            assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0


def ip(*commands, host=None):
    words = ["ip", "-batch", "-"]
    words = host.command(words) if host else words
    subprocess.run(words, input="\n".join(commands) + "\n", text=True, check=True)


class Loopback(contextlib.ExitStack):
    interface = "lo"
    can_cut = False

    def __init__(self):
        super().__init__()
        # Below the ports that the kernel gives out, so none is taken while its daemon is down.
        self.ports = itertools.count(random.SystemRandom().randrange(20_000, 32_000))

    def add_host(self):
        while True:
            port = next(self.ports)
            with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
                return Host(f"127.0.0.1:{port}")


class Bridge(contextlib.ExitStack):
    """For a process that UNSHARE has started."""

    interface = "eth0"
    can_cut = True

    def __init__(self):
        super().__init__()
        assert Path("/proc/self/ns/net").readlink() != Path(os.environ["FAULTS_OUTER_NETWORK"])
        self.numbers = itertools.count(2)
        ip(
            "link set lo up",
            # A bridge would otherwise take its address from whichever links it has.
            "link add name hub address 02:00:00:00:00:01 type bridge",
            f"address add {SUBNET}.1/24 dev hub",
            "link set hub up",
        )

    def add_host(self):
        # It keeps the namespace until its input is closed.
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.enter_context(holder).stdout.readline()
        number = next(self.numbers)
        host = Host(f"{SUBNET}.{number}:7460", f"link{number}", f"/proc/{holder.pid}/ns/net")
        ip(
            f"link add name {host.link} type veth peer name eth0 netns {holder.pid}",
            f"link set {host.link} master hub up",
        )
        address = f"address add {SUBNET}.{number}/24 dev eth0"
        ip("link set lo up", address, "link set eth0 up", host=host)
        return host

    def cut(self, host):
        """Packets vanish, and neither side is told."""
        ip(f"link set {host.link} nomaster")

    def mend(self, host):
        ip(f"link set {host.link} master hub")
