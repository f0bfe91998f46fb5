"""Settings that could lose tasks, databases that have lost some, and the stored format."""

import re
import signal

import pytest
from cluster import QUICK, Ramp, Twin, twin_of_sample, unpack_sample
from daemons import WAIT_SECONDS, eventually, outcome
from relays import TcpRelay
from several import Several, frozen

import binfleet


def set_now(postgres, name, value):
    postgres.sql(f"ALTER SYSTEM SET {name} = {value}; SELECT pg_reload_conf()")
    eventually(lambda: postgres.sql(f"SHOW {name}") == value)


def test_settings_that_could_lose_tasks_are_refused_also_later(programs, own_postgres):
    several = Several(programs, own_postgres).start(1)
    twin = Twin(several.connect()).run()
    with several.coordinators[0].channel() as channel:
        for name in "fsync", "full_page_writes":
            set_now(own_postgres, name, "off")
            cause = f"{name} = off"
            assert cause in several.refusal()
            eventually(lambda cause=cause: cause in outcome(channel, "ListBooks")[1])
            request = {"task": {"book": {"name": "book"}}, "commit": True}
            assert outcome(channel, "Fill", request)[0] == "UNAVAILABLE"
            set_now(own_postgres, name, "on")
            twin.run().check()


def test_several_hosts_need_a_synchronous_standby(programs, postgres):
    several = Several(programs, postgres)
    several.database = postgres.url(several.database, postgres)
    assert "synchronous_standby_names" in several.refusal()


def test_commits_are_synchronous_whatever_the_url_says(programs, postgres):
    several = Several(programs, postgres)
    name = several.database
    several.database += "?options=-c%20synchronous_commit%3Doff"
    several.start(1)
    check = "CHECK (current_setting('synchronous_commit') = 'on') NOT VALID"
    postgres.sql(f"ALTER TABLE binfleet.fleet ADD {check}", name)
    Twin(several.connect()).run().check()


def accept_loss(several):
    """Each start is refused until it has the position."""
    message = several.refusal()
    position = int(re.search(r"--accept-loss-until (\d+)", message)[1])
    assert f"--accept-loss-until {position}" in several.refusal(
        f"--accept-loss-until={position - 1}"
    )
    several.add_coordinator(f"--accept-loss-until={position}")
    several.add_worker()
    return several.connect()


def test_an_asynchronous_standby_is_promoted(programs, own_postgres):
    several = Several(programs, own_postgres, lease=1)
    standby, serving = own_postgres.standby(synchronous=False), [own_postgres]
    with TcpRelay(lambda _: serving[0].address) as relay:
        several.database = several.database.replace(own_postgres.address, relay.address)
        twin = Twin(several.start(1).connect()).run(2)
        written = own_postgres.sql("SELECT pg_current_wal_flush_lsn()")
        eventually(lambda: standby.sql(f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == "t")
        standby.promote()
        twin.run(5)  # They are small, and leave no trace in the store.
        serving[0] = standby
        own_postgres.kill()
        coordinator = several.coordinators.pop()
        assert coordinator.process.wait(WAIT_SECONDS) == 1
        assert "has lost acknowledged tasks" in coordinator.log()
        several.stop_all()
        twin.book = accept_loss(several)["book"]
        assert len(twin.book.tasks()) == 2
        for number in range(7):
            twin.send(number)
        twin.check()


def test_a_backup_is_restored(programs, postgres, s3):
    several = Several(programs, postgres, s3, [*QUICK, "--keep-garbage=600"], lease=1).start(1)
    fleet = several.connect()
    ramp = Ramp(fleet, "ramp", 1)
    for backed_up in True, False:
        ramp.run(2)
        eventually(lambda: fleet.status().journal_bytes == 0)
        if backed_up:
            backup = postgres.dump(several.database)
    several.stop_all()
    several.database = postgres.new_database()
    postgres.sql(backup, several.database)
    fleet = accept_loss(several)
    Ramp(fleet, "ramp", 1).expect().expect().check()
    rerun = Ramp(fleet, "ramp", 1).run(4).check()
    several.stop(*several.workers, *several.coordinators, how=signal.SIGTERM)
    rerun.book = several.start(1).connect()["ramp"]
    rerun.check()


def test_a_coordinator_stops_if_its_database_gets_another_fleet(programs, postgres):
    several = Several(programs, postgres).start(1)
    empty = Several(programs, postgres)
    empty.start(1, 0).stop(*empty.coordinators, how=signal.SIGTERM)
    Twin(several.connect()).run()
    other = postgres.dump(empty.database)
    with frozen(*several.coordinators):
        disconnect = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        disconnect += " WHERE datname = current_database() AND pid != pg_backend_pid();"
        postgres.sql(f"{disconnect} DROP SCHEMA binfleet CASCADE; {other}", several.database)
    assert several.coordinators[0].process.wait(WAIT_SECONDS) == 1
    assert "another fleet" in several.coordinators[0].log()


def test_the_sample_of_the_format_opens(programs, postgres):
    """See make_sample.py."""
    unpack_sample("v2_postgres", programs.folder)
    several = Several(programs, postgres, lease=1)
    several.store = programs.folder / "coordinator" / "store"
    postgres.sql((programs.folder / "coordinator" / "dump.sql").read_text(), several.database)
    fleet = several.start(1, 2).connect()
    twin = twin_of_sample(fleet)
    twin.check()
    Ramp(fleet, "ramp", 1).expect().expect().check().run().check()
    twin.send(0, rows=20)
    twin.send(5, rows=20)
    with pytest.raises(binfleet.ConflictError):
        twin.send(0, rows=21)
    twin.run(2).check()
