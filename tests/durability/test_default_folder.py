"""Where books go when no flag says."""

import os
import signal

import pytest
from cluster import Twin
from daemons import WAIT_SECONDS

import binfleet

SMALL = "--device", "cpu", "--memory", "256MiB"
UP = "binfleet", "up", "--listen", "127.0.0.1:0", *SMALL


def stop(*daemons, how=signal.SIGINT):
    for daemon in daemons:
        daemon.process.send_signal(how)
        daemon.process.wait(WAIT_SECONDS)


def check_again(twin, daemon):
    twin.book = binfleet.connect(daemon.address)["book"]
    twin.check()


def test_up_keeps_its_books_through_ctrl_c_and_says_where(programs):
    folder = programs.folder / "binfleet-data"
    first = programs.start(*UP)
    assert f"binfleet: books are kept in {folder}\n" in first.log()
    assert folder.stat().st_mode & 0o777 == 0o700
    twin = Twin(binfleet.connect(first.address)).run(3)
    refusal = programs.error(*UP)
    assert f"another process is using the data directory: it has locked {folder}" in refusal
    stop(first)
    folder.chmod(0o755)
    check_again(twin, programs.start(*UP))
    assert folder.stat().st_mode & 0o777 == 0o700


def test_a_coordinator_shares_the_folder_with_up_and_workers_need_none(programs):
    def start_all():
        lead = programs.start("binfleetd", "coordinator", "--listen", "127.0.0.1:0")
        worker = "binfleetd", "worker", "--coordinator", lead.address, *SMALL
        return [lead, *(programs.start(*worker) for _ in range(3))]

    daemons = start_all()
    twin = Twin(binfleet.connect(daemons[0].address)).run(3)
    stop(*daemons, how=signal.SIGKILL)
    daemons = start_all()
    check_again(twin, daemons[0])
    stop(*daemons)
    check_again(twin, programs.start(*UP))
    names = sorted(path.name for path in (programs.folder / "binfleet-data").iterdir())
    assert names == ["coordinator"]


def test_fleets_in_memory_leave_nothing(programs, monkeypatch):
    assert "books are kept in memory" in programs.start(*UP, "--in-memory").log()
    monkeypatch.chdir(programs.folder)
    with binfleet.local(1, "cpu") as fleet:
        Twin(fleet).run()
    assert {path.suffix for path in programs.folder.iterdir()} == {".log"}


def test_a_folder_and_in_memory_exclude_each_other(programs):
    command = "binfleetd", "coordinator", "--listen", "127.0.0.1:0", "--data-dir", "kept"
    assert "--in-memory excludes --data-dir" in programs.error(*command, BINFLEET_IN_MEMORY="true")
    programs.start(*command, BINFLEET_IN_MEMORY="false")
    assert (programs.folder / "kept" / "catalog.sqlite").exists()


def test_a_file_in_the_folders_place_is_named(programs):
    (programs.folder / "binfleet-data").touch()
    assert "it is not a folder; give --data-dir DIR, or --in-memory" in programs.error(*UP)


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to give a folder to another user")
def test_another_users_folder_is_left_alone(programs):
    folder = programs.folder / "binfleet-data"
    folder.mkdir()
    os.chown(folder, 4242, 4242)
    assert "belongs to another user" in programs.error(*UP)
    assert list(folder.iterdir()) == []
