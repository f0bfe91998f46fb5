"""The example, the health service and grpcurl."""

import base64
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from binfleet_v1 import fleet_pb2 as api
from grpc_health.v1 import health_pb2, health_pb2_grpc
from wire import TIMEOUT_SECONDS

EXAMPLE = Path(__file__).parents[2] / "examples" / "grpc" / "stream_events.py"
SERVICE = "binfleet.v1.Fleet"


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS, **options)


def test_the_example_counts_once_and_agrees_with_numpy(fleet, fleet_address, tmp_path):
    generator = random.Random(1)
    masses = [generator.gauss(91.2, 2.5) for _ in range(1_000_000)]
    expected, _ = np.histogram(masses, [-np.inf, *range(80, 101), np.inf])
    # The example must neither need nor be hidden by a package of the client library's name.
    (tmp_path / "binfleet.py").write_text("raise ImportError('the example imported binfleet')")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}

    for verdict in "run-1 is counted", "run-1 was counted before":
        lines = output_of(sys.executable, EXAMPLE, fleet_address, env=environment).splitlines()
        assert lines == [verdict, str(expected.tolist())]
    fleet.DeleteBook(api.DeleteBookRequest(book={"name": "example"}))


def test_health(channel):
    answer = health_pb2_grpc.HealthStub(channel).Check(
        health_pb2.HealthCheckRequest(), timeout=TIMEOUT_SECONDS
    )
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
class TestGrpcurl:
    def test_lists_and_describes(self, fleet_address):
        grpcurl = "grpcurl", "-plaintext", fleet_address
        assert SERVICE in output_of(*grpcurl, "list").split()
        methods = [m.full_name for m in api.DESCRIPTOR.services_by_name["Fleet"].methods]
        assert output_of(*grpcurl, "list", SERVICE).split() == sorted(methods)
        assert "rpc Fill ( stream .binfleet.v1.FillRequest )" in output_of(*grpcurl, "describe")
        assert "bool each" in output_of(*grpcurl, "describe", "binfleet.v1.Column")

    def test_checks_health(self, fleet_address):
        answer = output_of("grpcurl", "-plaintext", fleet_address, "grpc.health.v1.Health/Check")
        assert json.loads(answer) == {"status": "SERVING"}

    def test_books_fills_and_reads(self, fleet_address):
        def call(method, **request):
            command = "grpcurl", "-plaintext", "-d", "@", fleet_address, f"{SERVICE}/{method}"
            text = output_of(*command, input=json.dumps(request))
            return json.loads("[" + text.replace("}\n{", "},{") + "]")

        book = {"name": "grpcurl"}
        spec = {"axes": [{"name": "x", "regular": {"bins": 2, "start": 0, "stop": 1}}]}
        call("CreateBook", **book, histograms=[{"name": "h", "spec": spec}])
        column = {"axis": "x", "numbers": {"values": [-1, 0.1, 0.7, 0.8, 2, 3, "NaN"]}}
        batch = {"histogram": "h", "events": {"columns": [column]}}
        assert call("Fill", task={"book": book}, batches=[batch], commit=True) == [{}]
        header, cells = call("Read", book=book)
        call("DeleteBook", book=book)

        assert header["header"]["spec"]["axes"][0]["regular"] == {"bins": "2", "stop": 1}
        dense = base64.b64decode(cells["batch"]["dense"]["cells"])
        assert np.frombuffer(dense).tolist() == [1, 1, 2, 3]
