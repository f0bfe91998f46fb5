"""`binfleetd move` takes an embedded fleet to PostgreSQL and another store."""

import itertools
import signal

import pytest
from cluster import QUICK, Cluster, Ramp, Twin, twin_of_sample, unpack_sample
from daemons import call, eventually
from several import Several
from test_migration import KILLING, old_files

import binfleet


def move(several, *flags, **environment):
    places = "--data-dir=coordinator", "--database", several.database, "--store", several.store
    done = several.programs.run("binfleetd", "move", *places, *flags, **several.env, **environment)
    several.without_secrets(done.stdout + done.stderr)
    return done


def check_sample(several):
    fleet = several.start(1, 2).connect()
    twin_of_sample(fleet).run().check()
    Ramp(fleet, "ramp", 1).expect().expect().check().run().check()


def describe(coordinator):
    with coordinator.channel() as channel:
        return [
            (
                book.ref,
                call(channel, "GetBook", {"book": book.ref}),
                call(channel, "ListTasks", {"book": book.ref, "entries": True}),
            )
            for book in call(channel, "ListBooks")
        ]


def test_a_whole_fleet(programs, postgres, s3):
    unpack_sample("v1", programs.folder)
    old = Cluster(programs, "cpu", QUICK)
    imported, edited = twin_of_sample(old.fleet).run(), Twin(old.fleet, "edited").run(3)
    ramp = Ramp(old.fleet, "ramp of 2", 2).run(2)
    eventually(lambda: not old_files(programs.folder))
    old.await_checkpoints()
    old.flags = ()
    old.restart_all()
    ramp.run(2)  # These are in no checkpoint.
    edited.book.add({"extra": edited.expected["counts"].copy().reset()})
    edited.book.reset("counts")
    Twin(old.fleet, "deleted").run().book.delete()
    before = describe(old.daemons[0])

    new = Several(programs, postgres, s3)
    assert "another process is using" in move(new).stderr
    old.stop(0, 1, 2)
    done = move(new)
    assert (done.returncode, done.stdout.startswith(f"moved {len(before)} books")) == (0, True)
    assert "have been moved to" in old.refusal(0)
    assert "already" in move(new).stderr
    assert "have been moved to" in move(Several(programs, postgres, s3)).stderr
    old.store.rename(programs.folder / "gone")

    fleet = new.start(2, 2).connect()
    assert describe(new.coordinators[1]) == before
    for one in imported, edited, ramp:
        one.book = fleet[one.book.name]
        assert one is not edited or one.book["counts"].sum() == one.book["extra"].sum() == 0
    for number in range(3):  # A rerun fills only what was reset.
        edited.send(number)
    imported.send(0, rows=20)
    with pytest.raises(binfleet.ConflictError):
        imported.send(6, rows=199)
    for one in imported, edited, ramp:
        one.run().check()


def test_the_store_may_stay(programs, postgres):
    unpack_sample("v2", programs.folder)
    new = Several(programs, postgres)
    (programs.folder / "coordinator" / "store").rename(new.store)
    assert "not the store of the fleet's books" in move(new).stderr
    assert "copied 0 B" in move(new, "--from-store", new.store).stdout
    check_sample(new)


def test_it_can_be_run_again_after_each_interruption(programs, postgres):
    unpack_sample("v2", programs.folder)
    new, library = Several(programs, postgres), programs.preload(KILLING)
    marker = programs.folder / "coordinator" / "moved"
    for step in itertools.count(1, 2):
        assert move(new, LD_PRELOAD=library, KILL_AT=str(step)).returncode == -signal.SIGKILL
        if marker.exists():
            break
    postgres.sql("ALTER TABLE binfleet.ledger_parts ADD CONSTRAINT no CHECK (false)", new.database)
    assert "check constraint" in move(new).stderr
    postgres.sql("ALTER TABLE binfleet.ledger_parts DROP CONSTRAINT no", new.database)
    assert move(new).returncode == 0
    check_sample(new)


def test_a_database_with_another_fleet_is_left_alone(programs, postgres):
    unpack_sample("v2", programs.folder)
    other = Several(programs, postgres).start(1)
    twin = Twin(other.connect()).run()
    assert "has another fleet" in move(other).stderr
    twin.run().check()
    twin_of_sample(Cluster(programs, "cpu", ()).fleet).check()


def test_cells_of_the_first_release_must_have_been_imported(programs, postgres):
    unpack_sample("v1", programs.folder)
    assert "run the fleet once" in move(Several(programs, postgres)).stderr
    twin_of_sample(Cluster(programs, "cpu", ()).fleet).check()
