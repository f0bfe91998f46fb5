import pytest

pytest.register_assert_rewrite("cluster")
from cluster import Cluster  # noqa: E402


@pytest.fixture
def start(programs, device):
    """Starts a fleet with a log and a store. Flags are for its coordinator."""
    return lambda *flags, **options: Cluster(programs, device, flags, **options)
