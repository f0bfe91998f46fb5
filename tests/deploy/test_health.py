"""`binfleet health`."""

import signal
import socket

import pytest
from daemons import SecuredFleet


def test_a_secured_daemon_is_checked_with_the_authority_alone(programs):
    fleet = SecuredFleet(programs)
    coordinator, worker = fleet.coordinator.address, fleet.worker.address
    assert programs.cli("health", "--address", coordinator, "--tls-ca", fleet.ca) == "ready\n"
    environment = {"BINFLEET_ADDRESS": worker, "BINFLEET_TLS_CA": str(fleet.ca)}
    assert programs.cli("health", "worker", **environment) == "ready\n"

    programs.cli("secure", "other")
    for message, *words in [
        (f"no coordinator answers at {worker} with TLS", "coordinator"),
        (f"no worker answers at {coordinator} with TLS", "worker", "--address", coordinator),
        (f"no worker answers at {worker} with TLS", "worker", "--tls-ca", "other/ca.crt"),
    ]:
        done = programs.run("binfleet", "health", *words, "--alive", **environment)
        assert (done.returncode, done.stdout) == (1, "")
        assert message in done.stderr
    assert "without TLS" in programs.error("binfleet", "health", "--address", coordinator)


def test_a_frozen_daemon_fails_after_the_timeout(programs):
    coordinator = programs.coordinator()
    check = "health", "--address", coordinator.address
    assert programs.cli(*check) == "ready\n"
    coordinator.process.send_signal(signal.SIGSTOP)
    try:
        assert "no answer within 1s" in programs.error("binfleet", *check, "--timeout", "1")
    finally:
        coordinator.process.send_signal(signal.SIGCONT)


def test_a_closed_port_fails(programs):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        done = programs.run("binfleet", "health", "--address", address)
    assert done.returncode == 1
    assert f"no coordinator answers at {address}" in done.stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["client"], 2, "client not in"),
        (["--timeout", "0"], 2, "--timeout"),
        (["--timeout", "nan"], 2, "--timeout"),
        (["--address", "head"], 1, "HOST:PORT"),
        (["--tls-ca", "missing.crt"], 1, "cannot read missing.crt"),
    ],
)
def test_bad_arguments_are_named(programs, words, status, message):
    done = programs.run("binfleet", "health", *words, BINFLEET_ADDRESS="127.0.0.1:0")
    assert done.returncode == status
    assert message in done.stderr
