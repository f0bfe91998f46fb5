"""A store in S3 that cannot be reached."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import Ramp, Twin
from daemons import eventually
from relays import TcpRelay
from several import Several

import binfleet


@pytest.fixture
def relay(s3):
    with TcpRelay(s3.address) as relay:
        yield relay


@pytest.fixture
def relayed(programs, postgres, s3, relay):
    several = Several(programs, postgres, s3)
    several.env["AWS_ENDPOINT_URL"] = f"http://{relay.address}"
    return several.start(2)


def test_small_tasks_go_on_and_large_ones_wait(relayed, relay, s3):
    fleets = [relayed.connect(one) for one in relayed.coordinators]
    twin = Twin(fleets[1]).run()
    ramps = [Ramp(fleet, f"ramp {i}", 1).run() for i, fleet in enumerate(fleets)]
    relay.close()
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(ramp.run) for ramp in ramps]
        eventually(lambda: all(one.store_errors for one in fleets[0].status().coordinators))
        twin.run(3).check()
        assert all(relay.address in one.store_error for one in fleets[1].status().coordinators)
        assert all(relayed.metric(one, "store_errors_total") for one in relayed.coordinators)
        relayed.check_no_secret_shows()
        assert not any(one.done() for one in waiting)
        with TcpRelay(s3.address, port=relay.port):
            for one in waiting:
                one.result().check()


def test_a_follower_stops_while_it_waits_for_the_store(relayed, relay):
    lead, follower = relayed.coordinators
    ramp = Ramp(relayed.connect(follower, patience=0), "ramp", 1).run().check()
    relay.close()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ramp.run)
        eventually(lambda: relayed.metric(follower, "store_errors_total"))
        relayed.stop(follower, how=signal.SIGTERM)
        with pytest.raises(binfleet.UnavailableError):
            waiting.result()
    ramp.book = relayed.connect(lead)["ramp"]
    ramp.check()
