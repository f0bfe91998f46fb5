"""A book, and a Dask cluster of two processes."""

import uuid

import dask
import hist
import pytest
from distributed import Client

import binfleet


@pytest.fixture
def template():
    return hist.Hist(
        hist.axis.StrCategory([], name="process", growth=True),
        hist.axis.Regular(20, -2, 2, name="x"),
        storage=hist.storage.Weight(),
    )


@pytest.fixture
def fleet(fleet_address):
    return binfleet.connect(fleet_address)


@pytest.fixture
def book(fleet, template):
    return fleet.book(uuid.uuid4().hex, {"a": template, "b": template})


@pytest.fixture(scope="session")
def cluster_client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with (
        # By default, a killed worker is given up if it takes more than 15 s to start again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"}),
        Client(n_workers=2, threads_per_worker=1, **options) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    """The cluster, as Dask's default scheduler."""
    cluster_client.wait_for_workers(2, timeout=120)
    with cluster_client.as_current(), dask.config.set(scheduler="distributed"):
        yield cluster_client


@pytest.fixture(params=["synchronous", "threads", "processes", "distributed"])
def scheduler(request):
    if request.param == "distributed":
        request.getfixturevalue("client")
        yield
    else:
        with dask.config.set(scheduler=request.param, num_workers=2):
            yield
