"""A test that takes `network` is run again by a pytest that has a network namespace of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "faults"))
pytest.register_assert_rewrite("containers", "deployed_job")

import fault_network  # noqa: E402
from containers import Engine, why_no_containers  # noqa: E402
from site_storage import SiteStorage  # noqa: E402

OUTER = "FAULTS_OUTER_NETWORK"


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if "network" not in pyfuncitem.fixturenames or OUTER in os.environ:
        return None
    done = subprocess.run(
        [*fault_network.UNSHARE, sys.executable, "-m", "pytest", "-q", "-rs", pyfuncitem.nodeid],
        cwd=pyfuncitem.config.rootpath,
        env=os.environ | {OUTER: str(Path("/proc/self/ns/net").readlink())},
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode == 0 and "1 skipped" in done.stdout:
        pytest.skip(done.stdout)
    if done.returncode != 0 or "1 passed" not in done.stdout:
        pytest.fail(done.stdout, pytrace=False)
    return True


@pytest.fixture
def network():
    if OUTER in os.environ:
        with fault_network.Bridge() as bridge:
            yield bridge
    elif why := fault_network.why_no_namespaces():
        pytest.skip(f"no network namespaces: {why}")
    else:
        yield None


@pytest.fixture
def engine(network, bin_dir, tmp_path):
    if why := why_no_containers():
        pytest.skip(f"bubblewrap cannot make a container: {why}")
    with Engine(network, bin_dir, tmp_path) as engine:
        yield engine


@pytest.fixture
def storage(network, tmp_path):
    """In the outer pytest, which only starts the inner one, it is None."""
    if network is None:
        yield None
        return
    with SiteStorage(tmp_path / "site") as storage:
        yield storage
