"""Fixtures for tests that run the built programs."""

import os
import select
import subprocess
from pathlib import Path

import pytest

# grpcio would start its poller again in a forked child, and abort once subprocess closes its files.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
pytest.register_assert_rewrite("daemons")
from daemons import Programs  # noqa: E402

WAIT_SECONDS = 120


@pytest.fixture(scope="session")
def bin_dir():
    """The folder that holds binfleet and binfleetd."""
    default = Path(__file__).parents[1] / "build" / "bin"
    return Path(os.environ.get("BINFLEET_BIN_DIR") or default).resolve()


@pytest.fixture
def programs(bin_dir, tmp_path):
    with Programs(bin_dir, tmp_path) as programs:
        yield programs


@pytest.fixture(scope="session")
def shared_dir():
    """The folder of data and acceptance cases that are kept outside the repository."""
    path = os.environ.get("BINFLEET_SHARED_DIR")
    if not path:
        pytest.skip("BINFLEET_SHARED_DIR is not set")
    return Path(path).resolve()


@pytest.fixture(scope="session")
def device():
    """What the workers run on, as `binfleet up --device` takes it."""
    return os.environ.get("BINFLEET_TEST_DEVICE") or "cpu"


@pytest.fixture(scope="session")
def fleet_address(bin_dir, device):
    """HOST:PORT of a fleet of four workers that all tests share."""
    command = [bin_dir / "binfleet", "up", "--workers", "4", "--device", device]
    command += ["--listen", "127.0.0.1:0", "--memory", "2GiB", "--in-memory"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as fleet:
        try:
            assert select.select([fleet.stdout], [], [], WAIT_SECONDS)[0], "the fleet is not ready"
            line = fleet.stdout.readline()
            assert line.startswith("ready "), f"`binfleet up` printed {line!r}"
            yield line.split()[1]
            assert fleet.poll() is None, "the fleet stopped during the tests"
            fleet.terminate()
            fleet.wait(WAIT_SECONDS)
        finally:
            fleet.kill()
