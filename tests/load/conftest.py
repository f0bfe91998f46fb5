import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "durability"))
pytest.register_assert_rewrite("cluster", "grid", "loaded_fleet")
from loaded_fleet import LoadedFleet  # noqa: E402


@pytest.fixture
def start(programs, device):
    """Starts a LoadedFleet. Flags are for its coordinator."""
    return lambda *flags, **options: LoadedFleet(programs, device, flags, **options)


@pytest.fixture(params=[False, True], ids=["in memory", "durable"])
def durable(request):
    return request.param
