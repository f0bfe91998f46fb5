import sys
from pathlib import Path

import pytest
from daemons import Programs
from servers import Postgres, SeaweedFs

sys.path.append(str(Path(__file__).parents[1] / "durability"))
pytest.register_assert_rewrite("cluster", "several")
from several import Several  # noqa: E402


@pytest.fixture(scope="package")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def own_postgres(tmp_path):
    """For a test that stops it, or changes its settings."""
    with Postgres(tmp_path / "postgres") as server:
        yield server


@pytest.fixture(scope="package")
def s3(tmp_path_factory):
    with SeaweedFs(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module", params=["join and a folder", "PostgreSQL and S3"])
def several(request, bin_dir, tmp_path_factory):
    """A lead that stays, two followers and two workers, for all the tests of a module."""
    servers = () if "join" in request.param else map(request.getfixturevalue, ["postgres", "s3"])
    with Programs(bin_dir, tmp_path_factory.mktemp("several")) as programs:
        fleet = Several(programs, *servers, flags=["--worker-timeout=600"]).start(3, 2)
        yield fleet
        fleet.check_no_secret_shows()
