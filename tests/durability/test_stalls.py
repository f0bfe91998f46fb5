"""Workers of a fleet in memory that fall silent."""

import signal
import time

import pytest
from cluster import Twin
from daemons import eventually

import binfleet


def test_a_fleet_that_is_suspended_whole_and_wakes_in_turn_loses_nothing(programs):
    coordinator = programs.coordinator("--worker-timeout", "0.5")
    worker = programs.worker(coordinator)
    fleet = binfleet.connect(coordinator.address)
    twin = Twin(fleet).run(2)
    for daemon in worker, coordinator:
        programs.callback(daemon.process.kill)
        daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    coordinator.process.send_signal(signal.SIGCONT)
    eventually(lambda: fleet.status().workers[0].away)
    time.sleep(1)  # The coordinator looks at its workers twice a second.
    worker.process.send_signal(signal.SIGCONT)
    twin.run().check()


def test_a_worker_on_another_host_is_given_up_and_returns_empty(programs):
    coordinator = programs.coordinator("--worker-timeout", "2")
    # This leads to loopback, but the coordinator takes it for another host's address.
    worker = programs.worker(coordinator, "--advertise", "[::ffff:127.0.0.1]:0")
    programs.callback(worker.process.kill)
    fleet = binfleet.connect(coordinator.address)
    twin = Twin(fleet).run()
    worker.process.send_signal(signal.SIGSTOP)
    eventually(lambda: not fleet.status().workers)
    worker.process.send_signal(signal.SIGCONT)
    Twin(fleet, "fresh").run().check()
    with pytest.raises(binfleet.DataLossError, match="out of reach"):
        twin.check()
