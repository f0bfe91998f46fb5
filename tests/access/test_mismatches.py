"""Programs that meet another release, or the wrong kind of server."""

import pytest
from daemons import call, outcome


@pytest.mark.parametrize("protocol", [0, 3, 5])
def test_a_worker_with_another_protocol_is_refused(programs, protocol):
    request = {"protocol": protocol, "version": "9.8.7"}
    with programs.coordinator().channel() as channel:
        code, message = outcome(channel, "binfleet.worker.v1.Registry/Register", request)
        (status,) = call(channel, "GetStatus")
    assert code == "FAILED_PRECONDITION"
    assert f"worker (binfleet 9.8.7) speaks protocol {protocol}" in message
    assert f"coordinator (binfleet {status.version}) protocol 4" in message
    assert not status.workers


def test_the_address_of_the_wrong_daemon_is_named_as_such(programs):
    coordinator = programs.coordinator()
    worker = programs.worker(coordinator)
    joining = "binfleetd", "worker", "--device", "cpu", "--coordinator"
    for command, method in (
        (("binfleet", "status", "--address", worker.address), "Fleet/GetStatus"),
        ((*joining, worker.address), "Registry/Register"),
        ((*joining, coordinator.address, "--advertise", coordinator.address), "Worker/Apply"),
    ):
        assert f"{method}; it is another kind of server" in programs.error(*command)
