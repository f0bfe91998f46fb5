"""A fleet without credentials, and a second user of its host."""

import contextlib
import http.client
import os
import select
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import pytest
from daemons import REFLECTION, WAIT_SECONDS, Daemon, booking, call, outcome

import binfleet

OTHER = 4242
AS_OTHER = {"user": OTHER, "group": OTHER, "extra_groups": [], "cwd": "/", "text": True}
takes_root = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be a second user")

WITHOUT_NETLINK = """
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
int socket(int family, int type, int protocol) {
  if (family != AF_NETLINK) return syscall(SYS_socket, family, type, protocol);
  errno = EPROTONOSUPPORT;
  return -1;
}
"""
LOG_READS = """
#include <stdio.h>
FILE* fopen64(const char* path, const char* mode) {
  fputs(path, stderr);
  return fopen(path, mode);
}
"""
WITHOUT_PROC_NET = """
#include <stdio.h>
#include <string.h>
FILE* fopen64(const char* path, const char* mode) {
  return fopen(strncmp(path, "/proc/net/", 10) == 0 ? "/dev/null" : path, mode);
}
"""


@pytest.fixture(params=["netlink", "proc"])
def lookup(request, programs, monkeypatch):
    """How the programs that the test starts ask the kernel."""
    if request.param == "proc":
        monkeypatch.setenv("LD_PRELOAD", programs.preload(WITHOUT_NETLINK))


@pytest.fixture(scope="module")
def public_bin(bin_dir):
    """Copies of the programs, since the checkout may be closed to other users."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        for name in "binfleet", "binfleetd":
            Path(shutil.copy(bin_dir / name, folder)).chmod(0o755)
        yield Path(folder)


def split(address):
    parts = urlsplit(f"//{address}")
    return parts.hostname, parts.port


def connect_as(user, address, port=0):
    host, _ = split(address)
    os.seteuid(user)  # A socket belongs to the user who made it.
    try:
        end = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    finally:
        os.seteuid(0)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # No TIME_WAIT.
    end.bind(("::1" if ":" in host else "127.0.0.1", port))
    end.connect(split(address))
    return end


@contextlib.contextmanager
def channel_over(end):
    """A plain gRPC channel whose bytes reach the daemon through this socket."""

    def relay():
        with listener.accept()[0] as near, contextlib.suppress(ConnectionError):
            while True:
                source = select.select([near, end], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                (end if source is near else near).sendall(data)

    with end, socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        with grpc.insecure_channel(f"127.0.0.1:{listener.getsockname()[1]}") as channel:
            yield channel
        thread.join(WAIT_SECONDS)


def get_as(user, url, path):
    address = urlsplit(url).netloc
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.sock = connect_as(user, address)
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def run_as_other(*command, **environment):
    return subprocess.run(command, capture_output=True, env=environment, **AS_OTHER)


def start_as_other(programs, *command):
    log = programs.folder / "other.log"
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=file, **AS_OTHER)
    programs.enter_context(process)
    programs.callback(process.terminate)
    return Daemon(process, log)


@takes_root
@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "[::1]"])
def test_every_port_serves_its_own_user_alone(programs, lookup, host):
    if host == "[::1]" and not Path("/proc/net/if_inet6").exists():
        pytest.skip("this host has no IPv6")
    coordinator = programs.coordinator(f"--listen={host}:0", f"--http-listen={host}:0")
    worker = programs.worker(coordinator, f"--listen={host}:0")
    with channel_over(connect_as(0, coordinator.address)) as own:
        call(own, "CreateBook", booking("blinded"))
        url = call(own, "GetStatus")[0].http_url
        assert list(own.stream_stream(REFLECTION)(iter([b"\x3a\x00"])))

    for daemon, method in (
        (coordinator, "ListBooks"),
        (coordinator, "binfleet.worker.v1.Registry/Register"),
        (worker, "binfleet.worker.v1.Worker/Collect"),
    ):
        with channel_over(connect_as(OTHER, daemon.address)) as other:
            for name in method, "grpc.health.v1.Health/Check":
                code, message = outcome(other, name)
                assert code == "PERMISSION_DENIED"
                assert "serves only user 0" in message
            with pytest.raises(grpc.RpcError):
                next(other.stream_stream(REFLECTION)(iter([b"\x3a\x00"])))

    for path in "/", "/metrics", "/data/status":
        assert get_as(0, url, path)[0] == 200
        status, text = get_as(OTHER, url, path)
        assert (status, "--credentials" in text, "blinded" in text) == (403, True, False)


@takes_root
def test_a_port_that_the_owner_has_just_used_is_no_way_in(programs, lookup):
    address = programs.coordinator().address
    port = 0
    for user, expected in [(0, "OK"), (OTHER, "PERMISSION_DENIED")] * 3:
        end = connect_as(user, address, port)
        port = end.getsockname()[1]
        with channel_over(end) as channel:
            assert outcome(channel, "GetStatus")[0] == expected


def test_the_kernel_is_asked_once_for_a_connection(programs):
    command = "binfleetd", "coordinator", "--in-memory", "--listen=127.0.0.1:0"
    coordinator = programs.start(*command, LD_PRELOAD=programs.preload(WITHOUT_NETLINK + LOG_READS))
    with coordinator.channel() as channel:
        call(channel, "GetStatus")
        scans = coordinator.log().count("/proc/net/tcp")
        for _ in range(20):
            call(channel, "GetStatus")
    assert coordinator.log().count("/proc/net/tcp") == scans > 0


def test_localhost_serves_its_own_user(programs, lookup):
    coordinator = programs.coordinator("--listen=localhost:0")
    programs.worker(coordinator, "--listen=localhost:0")
    assert len(binfleet.connect(coordinator.address).status().workers) == 1


@takes_root
@pytest.mark.parametrize("shared", [False, True], ids=["default", "insecure"])
def test_another_users_command(programs, public_bin, shared):
    with binfleet.local(1, "cpu", insecure=shared) as fleet:
        with grpc.insecure_channel(fleet.address) as channel:
            call(channel, "CreateBook", booking("b"))
        done = run_as_other(public_bin / "binfleet", "delete", "b", "--address", fleet.address)
        assert done.returncode == (0 if shared else 1)
        assert ("--credentials" in done.stderr) != shared
        assert programs.cli("ls", "--address", fleet.address).startswith("no books") == shared


@takes_root
def test_nothing_is_sent_to_another_users_fleet_unasked(programs, public_bin, monkeypatch):
    first = programs.coordinator()
    fleet = binfleet.connect(first.address)
    fleet.status()
    first.process.terminate()
    first.process.wait()
    flags = "--in-memory", "--insecure", "--listen", first.address
    start_as_other(programs, public_bin / "binfleetd", "coordinator", *flags)

    way_out = f"BINFLEET_FLEET_OWNER={OTHER}"
    with pytest.raises(binfleet.Error, match=way_out):
        fleet.status()
    with pytest.raises(binfleet.Error, match=way_out):
        binfleet.connect(["127.0.0.1:0", first.address]).status()
    joining = "--device", "cpu", "--coordinator", first.address
    assert way_out in programs.error("binfleetd", "worker", *joining)
    named = first.address.replace("127.0.0.1", "localhost")
    preload = programs.preload(WITHOUT_NETLINK)
    assert way_out in programs.error("binfleet", "ls", "--address", named, LD_PRELOAD=preload)

    programs.start("binfleetd", "worker", *joining, "--insecure")
    monkeypatch.setenv("BINFLEET_FLEET_OWNER", str(OTHER))
    assert len(fleet.status().workers) == 1


def test_a_system_that_cannot_tell_takes_a_choice(programs):
    blind = {"LD_PRELOAD": programs.preload(WITHOUT_NETLINK + WITHOUT_PROC_NET)}
    up = "binfleet", "up", "--in-memory", "--device=cpu", "--listen=127.0.0.1:0"
    error = programs.error(*up, **blind)
    assert "cannot tell which user" in error
    assert "--insecure" in error
    fleet = programs.start(*up, "--insecure", **blind)
    assert programs.cli("ls", "--address", fleet.address, **blind) == "no books\n"


def test_a_user_namespace_that_maps_nobody_cannot_tell(programs):
    unshare = shutil.which("unshare"), "--user"
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("this takes a user namespace")
    command = programs.bin_dir / "binfleetd", "coordinator", "--in-memory", "--listen=127.0.0.1:0"
    assert "this user namespace" in programs.error(*unshare, *command)
