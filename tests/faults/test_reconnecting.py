"""Single faults that a client must ride out."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import fault_network
import grpc
import pytest

import binfleet


def test_a_call_that_the_daemon_cancels_is_made_again():
    calls = []

    def stopping(request, context):
        calls.append(request)
        if len(calls) == 1:
            context.abort(grpc.StatusCode.CANCELLED, "CANCELLED")
        return b""

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.unary_unary_rpc_method_handler(stopping)

    server = grpc.server(ThreadPoolExecutor(1), [Handler()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        assert binfleet.connect(f"127.0.0.1:{port}").status().workers == []
    finally:
        server.stop(None).wait()
    assert len(calls) == 2


def test_a_coordinator_that_is_back_is_found_by_the_next_call(bin_dir):
    address = fault_network.Loopback().add_host().address
    fleet = binfleet.connect(address, patience=0)
    command = [bin_dir / "binfleetd", "coordinator", "--in-memory", "--listen", address]
    for _ in range(2):
        for _ in range(3):
            with pytest.raises(binfleet.UnavailableError):
                fleet.status()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as coordinator:
            try:
                assert coordinator.stdout.readline() == f"ready {address}\n"
                assert fleet.status().workers == []
            finally:
                coordinator.send_signal(signal.SIGKILL)
