"""Stock stubs, made as a user makes them, and connected to the shared fleet."""

import importlib
import runpy
import sys
import uuid
from pathlib import Path

import grpc
import pytest

# The test modules import the stubs, so those must exist before any fixture runs.
EXAMPLES = Path(__file__).parents[2] / "examples" / "grpc"
runpy.run_path(str(EXAMPLES / "make_stubs.py"), run_name="__main__")
sys.path.append(str(EXAMPLES))
pytest.register_assert_rewrite("wire")
wire = importlib.import_module("wire")
stubs = importlib.import_module("binfleet_v1.fleet_pb2_grpc")


@pytest.fixture(scope="session")
def channel(fleet_address):
    with grpc.insecure_channel(fleet_address) as channel:
        yield channel


@pytest.fixture(scope="session")
def fleet(channel):
    return stubs.FleetStub(channel)


@pytest.fixture(params=["PLACEMENT_SHARDED", "PLACEMENT_REPLICATED"], ids=["sharded", "replicated"])
def make_book(request, fleet):
    """Books empty boost histograms, by name, in each placement in turn."""
    books = []

    def make(**histograms):
        books.append(wire.Book(fleet, uuid.uuid4().hex, histograms, request.param))
        return books[-1]

    yield make
    for book in books:
        book.delete()
