import os
import threading

import pytest
from daemons import Programs, SecuredFleet


@pytest.fixture(autouse=True)
def no_credentials_from_outside(monkeypatch):
    for name in "BINFLEET_TOKEN", "BINFLEET_TOKEN_FILE", "BINFLEET_TLS_CA":
        monkeypatch.delitem(os.environ, name, raising=False)


@pytest.fixture(scope="session")
def secured(bin_dir, tmp_path_factory):
    """A coordinator and a worker with credentials. No token may have reached their logs."""
    with Programs(bin_dir, tmp_path_factory.mktemp("secured")) as programs:
        fleet = SecuredFleet(programs)
        yield fleet
        assert "bft_" not in fleet.coordinator.log() + fleet.worker.log()


class WithFollower(Programs):
    """The coordinator that it gives is a follower."""

    def coordinator(self, *flags):
        command = "binfleetd", "coordinator", "--listen=127.0.0.1:0", "--store=store", *flags
        self.lead = self.start(*command, "--data-dir=lead")
        return self.start(*command, "--join", self.lead.address)


@pytest.fixture(scope="session")
def followed(bin_dir, tmp_path_factory):
    """Like `secured`, but the worker and the channel reach the lead through a follower."""
    with WithFollower(bin_dir, tmp_path_factory.mktemp("followed")) as programs:
        fleet = SecuredFleet(programs)
        yield fleet
        assert "bft_" not in programs.lead.log() + fleet.coordinator.log() + fleet.worker.log()


@pytest.fixture
def silence():
    """Makes streams of requests that stall, after those given, until the test ends."""
    ended = threading.Event()

    def requests(*first):
        yield from first
        ended.wait()

    yield requests
    ended.set()
