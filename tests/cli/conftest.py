import sys
import uuid

import pytest

pytest.register_assert_rewrite("program")
from program import Program  # noqa: E402


@pytest.fixture
def cli(bin_dir, fleet_address, tmp_path):
    return Program(bin_dir / "binfleet", fleet_address, tmp_path)


@pytest.fixture
def book(cli):
    """A name that no book has. The book is deleted afterwards, if the test made it."""
    name = f"cli-{uuid.uuid4().hex[:8]}"
    yield name
    cli.run("delete", name)


@pytest.fixture
def installed(cli):
    """The program as the Python package runs it."""
    cli.env["BINFLEET_PYTHON"] = sys.executable
    return cli
