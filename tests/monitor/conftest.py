import os

import pytest
from daemons import Programs

pytest.register_assert_rewrite("monitored")
from monitored import Monitored  # noqa: E402


@pytest.fixture(autouse=True)
def no_credentials_from_outside(monkeypatch):
    for name in "BINFLEET_TOKEN", "BINFLEET_TOKEN_FILE", "BINFLEET_TLS_CA":
        monkeypatch.delitem(os.environ, name, raising=False)


@pytest.fixture(scope="module")
def open_fleet(bin_dir, tmp_path_factory, device):
    with Programs(bin_dir, tmp_path_factory.mktemp("open")) as programs:
        yield Monitored(programs, workers=2, device=device)


@pytest.fixture(scope="module")
def locked_fleet(bin_dir, tmp_path_factory):
    """No token may have reached its log."""
    with Programs(bin_dir, tmp_path_factory.mktemp("locked")) as programs:
        monitored = Monitored(programs, secured=True)
        yield monitored
        assert "bft_" not in monitored.coordinator.log()
