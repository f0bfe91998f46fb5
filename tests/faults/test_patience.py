"""A call gives up by its own patience, and not by gRPC's or the coordinator's timeouts."""

import contextlib
import signal
import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import hist
import pytest

import binfleet

TEMPLATES = {"h": hist.Hist.new.Reg(2, 0, 1, name="x").Double()}


def serving(function_of):
    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.unary_unary_rpc_method_handler(function_of(details.method))

    return running(Handler())


@contextlib.contextmanager
def running(handler):
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


def test_a_listener_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        fleet = binfleet.connect(f"127.0.0.1:{silent.getsockname()[1]}", patience=0.5)
        with pytest.raises(binfleet.UnavailableError, match="it does not answer"):
            fleet.status()


def test_a_stopped_coordinator(programs):
    coordinator = programs.coordinator()
    programs.worker(coordinator)
    programs.callback(coordinator.process.send_signal, signal.SIGCONT)
    book = binfleet.connect(coordinator.address).book("b", TEMPLATES)
    hasty = binfleet.connect(coordinator.address, patience=2)["b"]

    def commit(book):
        with book.task("key") as task:
            task["h"].fill([0.5])

    coordinator.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(3) as pool:
        calls = hasty["h"].sum, lambda: commit(hasty), lambda: hasty.task("other").counted
        for call in [pool.submit(call) for call in calls]:
            with pytest.raises(binfleet.UnavailableError, match="it does not answer"):
                call.result()
    coordinator.process.send_signal(signal.SIGCONT)
    commit(book)
    assert book["h"].sum() == 1


def test_a_worker_for_which_the_coordinator_would_wait_for_long(programs):
    coordinator = programs.coordinator("--worker-timeout=3600")
    worker = programs.worker(coordinator)
    programs.callback(worker.process.send_signal, signal.SIGCONT)
    binfleet.connect(coordinator.address).book("b", TEMPLATES)["h"].fill([0.5]).sum()
    worker.process.send_signal(signal.SIGSTOP)
    with pytest.raises(binfleet.UnavailableError, match=r"worker 1 .* is away"):
        binfleet.connect(coordinator.address, patience=2)["b"]["h"].sum()


def test_the_time_of_the_first_attempt_counts():
    attempts = []

    def serve(request, context):
        attempts.append(request)
        time.sleep(0.75)
        context.abort(grpc.StatusCode.UNAVAILABLE, "not now")

    def refuse_late(request, context):
        time.sleep(0.6)
        context.abort(grpc.StatusCode.UNAVAILABLE, "no connection")

    with serving(
        lambda method: serve if method.endswith("DrainWorker") else refuse_late
    ) as address:
        fleet = binfleet.connect(address, patience=0.7)
        with pytest.raises(binfleet.UnavailableError):
            fleet.drain(1)
    assert len(attempts) == 1


def test_a_slow_call_to_a_live_fleet_outlasts_the_patience():
    def slow(request, context):
        time.sleep(3)
        return b""

    with serving(lambda method: slow if "DrainWorker" in method else lambda *_: b"") as address:
        assert binfleet.connect(address, patience=2).drain(1) == 0


@contextlib.contextmanager
def breaking_reads(address, breaks):
    """A proxy whose first reads break off before their end. It also gives a list of the reads."""
    reads = []

    def forward(method, requests, context):
        answers = list(channel.stream_stream(method)(requests))
        if method.endswith("/Read"):
            reads.append(method)
        yield from answers
        if method.endswith("/Read") and len(reads) <= breaks:
            context.abort(grpc.StatusCode.UNAVAILABLE, "the line broke")

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.stream_stream_rpc_method_handler(partial(forward, details.method))

    with grpc.insecure_channel(address) as channel, running(Handler()) as proxy:
        yield proxy, reads


@pytest.mark.parametrize("patience", [0, 60])
def test_a_read_that_breaks_off_is_repeated_within_one_patience(fleet_address, request, patience):
    template = hist.Hist.new.Reg(3, 0, 1, name="x").Reg(2, 0, 1, name="y").Weight()
    book = binfleet.connect(fleet_address).book(uuid.uuid4().hex, {"h": template})
    request.addfinalizer(book.delete)
    columns = {"x": [0.1, 0.9, 2], "y": [0.9, 0.1, 0.1], "weight": [1, 2, 3]}
    book["h"].fill(**columns)
    with breaking_reads(fleet_address, breaks=2) as (address, reads):
        handle = binfleet.connect(address, patience=patience)[book.name]["h"]
        if patience:
            assert handle.to_hist() == template.fill(**columns)
        else:
            with pytest.raises(binfleet.UnavailableError, match="the line broke"):
                handle.to_hist()
    assert len(reads) == (3 if patience else 1)
