"""Clients and workers that are given several coordinators."""

import contextlib
import json
import pickle
import socket
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import hist
import numpy as np
import pytest
from daemons import eventually
from relays import TcpRelay, grpc_server

import binfleet

UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
WIDE = hist.Hist.new.Reg(1 << 23, 0, 1, name="x").Double  # Too wide for a client to sum its rows.


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def relays(stack, fleet_address):
    return [stack.enter_context(TcpRelay(fleet_address)) for _ in range(3)]


@pytest.fixture
def book(fleet_address):
    book = binfleet.connect(fleet_address).book(uuid.uuid4().hex, {"h": WIDE()})
    yield book
    book.delete()


def addresses(relays):
    return [relay.address for relay in relays]


def connections(relays):
    return [relay.connections for relay in relays]


def mocks(stack, count, serve):
    """`serve` also gets the number of the server."""
    return [stack.enter_context(grpc_server(partial(serve, number))) for number in range(count)]


def status_of(number):
    return b"\x0a\x01" + str(number).encode()  # A FleetStatus with that as its version.


def test_each_connection_takes_the_next_address_and_keeps_it(relays):
    for opened in range(1, 4):
        fleet = binfleet.connect(addresses(relays), patience=opened)  # So that it is a new one.
        for _ in range(3):
            fleet.status()
        assert sorted(connections(relays)) == [0] * (3 - opened) + [1] * opened


def test_forked_children_spread_with_the_handle_that_they_inherit(relays):
    script = """
import binfleet, os, sys
fleet = binfleet.connect(sys.argv[1:])
fleet.status()
for _ in range(24):
    if os.fork() == 0:
        fleet.status()
        os._exit(0)
    assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script, *addresses(relays)], check=True, timeout=60)
    assert sum(connections(relays)) == 25
    assert max(connections(relays)) < 24


def test_a_list_is_taken_wherever_an_address_is(relays, programs, monkeypatch):
    plain = ",".join(addresses(relays))
    spaced = " " + " , ".join(addresses(relays)) + "\n"
    for relay in relays[:2]:
        relay.close()
    monkeypatch.setenv("BINFLEET_ADDRESS", spaced)
    for fleet in binfleet.connect(), binfleet.connect(tuple(addresses(relays))):
        copy = pickle.loads(pickle.dumps(fleet))
        assert (copy.address, len(copy.status().workers)) == (plain, 4)
    assert json.loads(programs.cli("status", "--json"))["address"] == plain


@pytest.mark.parametrize(
    ("address", "error", "message"),
    [
        ("127.0.0.1:1,", ValueError, "HOST:PORT,HOST:PORT"),
        ("127.0.0.1:1,head", ValueError, "'head' is not"),
        ("127.0.0.1:1 127.0.0.1:2", ValueError, "HOST:PORT"),
        ([], ValueError, "HOST:PORT"),
        ([("127.0.0.1", 1)], TypeError, "a sequence of those"),
        (7460, TypeError, "a sequence of those"),
    ],
)
def test_a_malformed_list_is_refused(address, error, message):
    with pytest.raises(error, match=message):
        binfleet.connect(address)


def test_a_token_needs_tls_if_any_address_is_beyond_loopback():
    with pytest.raises(ValueError, match=r"not sent to head\.invalid:1 without TLS"):
        binfleet.connect("127.0.0.1:1,head.invalid:1", token="secret")


def test_without_patience_every_address_is_tried(relays):
    fleet = binfleet.connect(addresses(relays), patience=0)
    left = list(relays)
    while left:
        fleet.status()
        (used,) = (relay for relay in left if relay.connections)
        used.close()
        left.remove(used)
    with pytest.raises(binfleet.UnavailableError) as error:
        fleet.status()
    assert all(f"{address}: " in str(error.value) for address in addresses(relays))


def test_threads_that_fail_together_move_on_once(stack):
    together, failing = threading.Barrier(3), []

    def serve(number, path, requests, context):
        if number in failing and path.endswith("GetStatus"):
            together.wait(60)
            context.abort(UNAVAILABLE, "no lead")
        yield status_of(number)

    fleet = binfleet.connect(mocks(stack, 4, serve), patience=0)
    failing.append(int(fleet.status().version))
    with ThreadPoolExecutor(3) as pool:
        answers = set(pool.map(lambda _: fleet.status().version, range(3)))
    assert answers == {fleet.status().version} == {str((failing[0] + 1) % 4)}


def test_a_failover_waits_for_a_frozen_coordinator_only_once(stack):
    frozen, calls, thawed = [], [], threading.Event()

    def serve(number, path, requests, context):
        if frozen and path.endswith("DrainWorker"):
            calls.append(number)
        if number in frozen:
            thawed.wait()
        elif frozen and len(calls) <= 3:
            context.abort(UNAVAILABLE, "no lead")
        yield status_of(number) if path.endswith("GetStatus") else b""

    fleet = binfleet.connect(mocks(stack, 2, serve), patience=3600)
    stack.callback(thawed.set)
    frozen.append(int(fleet.status().version))
    assert fleet.drain(1) == 0
    assert calls == frozen + [1 - frozen[0]] * 3


def test_a_slow_call_stays_with_a_coordinator_that_answers_probes(stack):
    probes, calls = threading.Semaphore(0), []

    def serve(number, path, requests, context):
        if path.endswith("Check"):
            probes.release()
        elif path.endswith("DrainWorker"):
            calls.append(number)
            assert all(probes.acquire(timeout=60) for _ in range(4))
        yield b""

    assert binfleet.connect(mocks(stack, 2, serve)).drain(1) == 0
    assert len(calls) == 1


@pytest.mark.parametrize("fault", ["cut", "frozen"])
def test_a_task_is_sent_again_elsewhere(relays, book, fault):
    handle = binfleet.connect(addresses(relays), patience=0)[book.name]
    (first,) = (relay for relay in relays if relay.connections)
    x = np.random.default_rng(1).random(1 << 22)
    with handle.task() as task:
        task["h"].fill(x[: len(x) // 2])
        assert len(first.sent) > 0
        if fault == "cut":
            first.close()
        else:
            first.freeze_at = 0
        task["h"].fill(x[len(x) // 2 :])
    assert sorted(connections(relays)) == [0, 1, 1]
    assert book["h"].to_hist() == WIDE().fill(x)


def test_an_open_task_stays_where_it_began(stack, fleet_address, book):
    channel = stack.enter_context(grpc.insecure_channel(fleet_address))
    fills, refusing = [], []

    def serve(number, path, requests, context):
        if path.endswith("Fill"):
            fills.append(number)
        elif number in refusing:
            context.abort(UNAVAILABLE, "not now")
        yield from channel.stream_stream(path)(requests)

    fleet = binfleet.connect(mocks(stack, 2, serve))
    x = np.random.default_rng(2).random(1 << 19)
    with fleet[book.name].task() as task:
        task["h"].fill(x)
        eventually(lambda: fills)
        refusing += fills
        fleet.status()
        task["h"].fill(x)
    assert fills == refusing
    assert book["h"].sum() == 2 * len(x)


def test_a_listener_that_never_answers_is_left(fleet_address):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = f"127.0.0.1:{silent.getsockname()[1]}", fleet_address
        for patience in 0, 0.1:  # One of the two connections starts there.
            assert len(binfleet.connect(both, patience=patience).status().workers) == 4


def test_health_checks_each_address(relays, programs):
    check = "health", "--address", ",".join(addresses(relays))
    ready = [f"ready {address}" for address in addresses(relays)]
    assert programs.cli(*check).splitlines() == ready
    relays[0].close()
    done = programs.run("binfleet", *check)
    assert (done.returncode, done.stdout.splitlines()) == (1, ready[1:])
    assert f"no coordinator answers at {relays[0].address}" in done.stderr


def test_a_worker_goes_on_past_a_frozen_coordinator(stack, programs):
    coordinator = programs.start(
        "binfleetd", "coordinator", "--listen=127.0.0.1:0", "--data-dir=data"
    )
    relays = [stack.enter_context(TcpRelay(coordinator.address)) for _ in range(2)]
    flags = "--coordinator", ", ".join(addresses(relays)), "--device=cpu", "--memory=256MiB"
    worker = programs.start("binfleetd", "worker", *flags)
    fleet = binfleet.connect(coordinator.address)
    handle = fleet.book("b", {"h": WIDE()})["h"]
    x = np.random.default_rng(3).random(1000)
    handle.fill(x)
    frozen, other = sorted(relays, key=lambda relay: b"Register" not in relay.sent)
    frozen.freeze_at = 0

    def moved_on():
        assert not fleet.status().workers[0].away
        return b"Heartbeat" in other.sent

    eventually(moved_on)
    # The checkpoint goes through the worker's connections for objects, and back through another's.
    assert fleet.drain(1) > 0
    assert worker.process.wait(60) == 0
    programs.start("binfleetd", "worker", *flags)
    assert handle.to_hist() == WIDE().fill(x)


def test_a_balancers_lost_host_is_left(stack, programs):
    coordinator = programs.start(
        "binfleetd", "coordinator", "--listen=127.0.0.1:0", "--data-dir=data"
    )
    lost = stack.enter_context(TcpRelay(coordinator.address))
    backends = [lost.address]
    balancer = stack.enter_context(TcpRelay(lambda _: backends[0]))
    flags = "--coordinator", balancer.address, "--device=cpu", "--memory=256MiB"
    programs.start("binfleetd", "worker", *flags)
    fleet = binfleet.connect(balancer.address)
    handle = fleet.book("b", {"h": WIDE()})["h"]
    x = np.random.default_rng(4).random(1000)
    backends[0], lost.freeze_at = coordinator.address, 0
    handle.fill(x)
    assert handle.to_hist() == WIDE().fill(x)
    assert [worker.id for worker in fleet.status().workers] == [1]
