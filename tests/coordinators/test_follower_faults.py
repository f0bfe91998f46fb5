"""Followers that fail, that are set up wrongly, or whose lead does not answer."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cluster import PATIENT, Ramp, Twin, flip
from daemons import WAIT_SECONDS, eventually, outcome
from several import BINS, Several, counts, create, events, frozen, messages, send

import binfleet


@pytest.fixture
def joined(programs):
    """Its workers call the lead alone."""
    several = Several(programs, flags=PATIENT).start(1, 2)
    several.add_coordinator()
    return several


@pytest.fixture
def ramp(joined):
    return Ramp(joined.connect(joined.coordinators[1]), "ramp", 1).run().check()


def new_segments(joined, ramp):
    """Runs a task through the follower, and leaves the ramp with the lead."""
    before = set(joined.store.iterdir())
    with joined.routed_by(joined.coordinators[1]):
        ramp.run()
    ramp.book = joined.connect(joined.coordinators[0])["ramp"]
    return set(joined.store.iterdir()) - before


def test_workers_fetch_from_the_followers_memory(joined, ramp):
    with frozen(*joined.workers):
        (segment,) = new_segments(joined, ramp)
        segment.unlink()
    ramp.check()


def test_a_follower_is_killed_before_the_workers_fetch(joined, ramp):
    with frozen(*joined.workers):
        new_segments(joined, ramp)
        joined.stop(joined.coordinators[1])
    ramp.check().run().check()


def test_a_follower_freezes_before_the_workers_fetch(joined, ramp):
    follower = joined.coordinators[1]
    with frozen(*joined.workers):
        new_segments(joined, ramp)
        follower.process.send_signal(signal.SIGSTOP)
    ramp.check().run().check()
    follower.process.send_signal(signal.SIGCONT)
    ramp.book = joined.connect(follower)["ramp"]
    ramp.run().check()


def test_a_damaged_segment_of_a_lost_follower_costs_its_book_alone(joined, ramp):
    spared = Twin(joined.connect(joined.coordinators[0])).run()
    with frozen(*joined.workers):
        (segment,) = new_segments(joined, ramp)
        joined.stop(joined.coordinators[1])
        flip(segment, 100_000)
        spared.run()
    with pytest.raises(binfleet.DataLossError, match=segment.name):
        ramp.check()
    spared.run().check()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_the_lead_restarts_under_an_open_task(joined, ramp, how):
    lead, follower = joined.coordinators
    with ramp.book.task("1") as task:
        task["h"].fill(np.arange(len(ramp.expected)) + 0.5, weight=ramp.weights())
        joined.stop(lead, how=how)
        joined.coordinators.clear()
        joined.add_coordinator(listen=lead.address)
    with joined.routed_by(follower):
        ramp.expect().run().check()


def test_a_frozen_lead_is_named_and_then_followed_again(joined):
    lead, follower = joined.coordinators
    rows = np.arange(BINS)
    with follower.channel() as channel, ThreadPoolExecutor() as pool:
        book = create(channel, "book")
        with frozen(lead):
            fill = pool.submit(send, channel, messages(book, events(rows), key="a"))
            code, message = outcome(channel, "GetBook", {"book": book})
            assert (code, lead.address in message) == ("UNAVAILABLE", True)
            assert fill.result().startswith("UNAVAILABLE")
        eventually(lambda: send(channel, messages(book, events(rows), key="a")) == "counted")
    assert np.array_equal(joined.connect(follower)["book"]["h"].values(), counts(rows))


def test_a_follower_stops_while_its_calls_wait_for_a_frozen_lead(joined):
    lead, follower = joined.coordinators
    with follower.channel() as channel, ThreadPoolExecutor() as pool:
        book = create(channel, "book")
        with frozen(lead):
            fill = pool.submit(send, channel, messages(book, events(np.arange(BINS))))
            read = pool.submit(outcome, channel, "Read", {"book": book})
            assert outcome(channel, "GetBook", {"book": book}, timeout=0.3)[0] != "OK"
            joined.stop(follower, how=signal.SIGTERM)
            assert fill.result(WAIT_SECONDS).startswith("UNAVAILABLE")
            assert read.result(WAIT_SECONDS)[0] == "UNAVAILABLE"


@pytest.mark.parametrize("shape", ["join", "postgres"])
def test_a_wrong_store_is_refused(programs, request, shape):
    several = Several(programs, request.getfixturevalue(shape) if shape != "join" else None)
    several.start(1, 0)
    several.store = programs.folder / "wrong"
    assert "--store is not the lead's" in several.refusal()


def test_a_task_in_a_copy_of_the_store_does_not_count(joined, ramp, tmp_path):
    lead, follower = joined.coordinators
    joined.stop(follower)
    joined.store = shutil.copytree(joined.store, tmp_path / "copy")
    follower = joined.add_coordinator(listen=follower.address)
    ramp.book = joined.connect(follower, patience=0)["ramp"]
    with pytest.raises(binfleet.UnavailableError, match=f"--store of .* {follower.address} is not"):
        ramp.run()
    ramp.book = joined.connect(lead)["ramp"]
    ramp.check().run().check()


def test_a_lead_in_memory_has_no_followers(programs):
    several = Several(programs)
    several.coordinators.append(programs.coordinator())
    assert "--in-memory" in several.refusal()


def test_a_secured_fleet(programs, postgres):
    keys = programs.folder / "keys"
    programs.cli("secure", keys)
    programs.cli("token", keys, "a-read", "--right", "read", "--prefix", "a-")
    fill, read, limited = (
        (keys / f"{name}.token").read_text().strip() for name in ("fill", "read", "a-read")
    )
    several = Several(programs, postgres, keys=keys).start(2)
    follower = several.coordinators[1]
    fleet = several.connect(follower, tls_ca=keys / "ca.crt", token=fill)
    with several.routed_by(follower, read):
        Ramp(fleet, "secret", 1).run(2).check()
    assert "reading the store" not in several.workers[0].log()
    assert several.get(follower, "/")[0] == 200
    worker = (keys / "worker" / "token").read_text().strip()
    for path in "/metrics", "/data/status", "/data/histograms?book=secret":
        tokens = None, read + "x", worker, read
        assert [several.get(follower, path, one)[0] for one in tokens] == [401, 401, 403, 200]
    assert "secret" in several.get(follower, "/data/status", read)[1]
    assert "secret" not in several.get(follower, "/data/status", limited)[1]
    assert several.get(follower, "/data/histograms?book=secret", limited)[0] == 403
    assert not any("bft_" in one.log() for one in several.coordinators)
