"""Data directories of release 0.1.0 move into the log and the store."""

import itertools
import os
import shutil
import signal
import subprocess

import pytest
from cluster import Cluster, Ramp, Twin, flip, twin_of_sample, unpack_sample
from daemons import WAIT_SECONDS, Programs, eventually

import binfleet

HASTY = "--worker-timeout", "0.3"
# Kills the process before the call that KILL_AT counts to, of those that make a change last.
KILLING = """
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <fcntl.h>
#include <unistd.h>
static _Atomic int calls;
static void count(void) { if (++calls == atoi(getenv("KILL_AT"))) kill(getpid(), SIGKILL); }
int fsync(int file) { count(); return syscall(SYS_fsync, file); }
int fdatasync(int file) { count(); return syscall(SYS_fdatasync, file); }
int unlink(const char* path) { count(); return syscall(SYS_unlinkat, AT_FDCWD, path, 0); }
"""
# Changes a bit in each large write to the store.
CORRUPTING = """
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pwrite(int file, const void* bytes, size_t count, off_t at) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", file);
  ssize_t written = syscall(SYS_pwrite64, file, bytes, count, at);
  if (written > 10000 && readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/store/")) {
    char wrong = ((const char*)bytes)[5000] ^ 1;
    syscall(SYS_pwrite64, file, &wrong, 1, at + 5000);
  }
  return written;
}
"""


@pytest.fixture
def sample(programs):
    unpack_sample("v1", programs.folder)


def old_files(folder):
    patterns = "*.journal", "*.tiles", "*.manifest", "identity"
    return {path for pattern in patterns for path in folder.rglob(pattern)}


def contents(folder):
    return {path: path.read_bytes() for path in old_files(folder)}


def check_large(fleet):
    twin_of_sample(fleet).check()
    Ramp(fleet, "ramp", 1).expect().expect().check()


@pytest.mark.usefixtures("sample")
def test_separate_daemons(start, programs):
    cluster = start()
    twin = twin_of_sample(cluster.fleet)
    twin.check()
    for number in 0, 5:
        twin.send(number, rows=20)
    twin.send(0, rows=21)  # Format 1 has no contents to compare with.
    twin.run(2).check()
    eventually(lambda: not old_files(programs.folder))
    assert "another process is using" in cluster.refusal(1)
    cluster.stop(0, 1, 2)
    cluster.start(0, 3)
    twin.check()


def test_up_starts_the_old_workers_for_as_long_as_they_have_cells(programs, device):
    folder = programs.folder / "binfleet-data"
    unpack_sample("v1_large", folder)
    for workers in 2, 1:
        flags = "--listen=127.0.0.1:0", "--workers=1", "--memory=256MiB", "--device", device
        up = programs.start("binfleet", "up", *flags)
        fleet = binfleet.connect(up.address)
        check_large(fleet)
        assert len(fleet.status().workers) == workers
        eventually(lambda: not old_files(folder))
        up.process.send_signal(signal.SIGINT)
        assert up.process.wait(WAIT_SECONDS) == 0


@pytest.mark.usefixtures("sample")
def test_a_worker_that_comes_late(start):
    cluster = start(*HASTY, workers=1)
    twin, before = twin_of_sample(cluster.fleet), contents(cluster.folder(2))
    eventually(lambda: not old_files(cluster.folder(1)))
    for _ in range(2):
        twin.run(2)
        assert [worker.id for worker in cluster.fleet.status().workers if worker.away] == [2]
        with pytest.raises(binfleet.UnavailableError, match=r"worker 2 .* had in release 0\.1\.0"):
            cluster.hasty(twin.book)["wide"].sum()
        cluster.restart_all(signal.SIGTERM)
    Twin(cluster.fleet, "new").run().check()
    assert contents(cluster.folder(2)) == before
    cluster.start(2)
    twin.check()


@pytest.mark.usefixtures("sample")
def test_a_worker_that_never_comes_is_retired(start):
    cluster = start(workers=1)
    twin, spared = twin_of_sample(cluster.fleet).run(), Twin(cluster.fleet, "spared").run()
    assert cluster.cli("retire", "2") == "retired worker 2: 1 book lost cells\nbook\n"
    for _ in range(2):
        assert not any(worker.away for worker in cluster.fleet.status().workers)
        with pytest.raises(binfleet.DataLossError, match="worker 2 was retired"):
            twin.check()
        spared.check()
        cluster.restart_all()
    twin.book.delete()
    Twin(cluster.fleet).run().check()


@pytest.mark.usefixtures("sample")
def test_only_the_workers_own_files_go(start, programs):
    folder = programs.folder / "worker-1"
    strays = ["book-99.1.tiles", "book-99.manifest.new"]
    endings = "", ".h5", ".manifest.bak", ".old.manifest", ".old.tiles"
    others = {f"book-{number}{ending}" for number in range(1, 10) for ending in endings}
    for name in *strays, *others:
        (folder / name).touch()
    start()
    eventually(lambda: not (folder / "identity").exists())
    assert {path.name for path in folder.glob("book-*")} == others


@pytest.mark.usefixtures("sample")
@pytest.mark.parametrize("durable", [True, False])
def test_a_worker_keeps_its_files_from_another_fleet(start, programs, durable):
    shutil.rmtree(programs.folder / "coordinator")
    before = contents(programs.folder)
    assert "cells of another fleet" in start(workers=0, durable=durable).refusal(1)
    assert contents(programs.folder) == before


@pytest.mark.usefixtures("sample")
def test_a_copy_of_a_worker_that_lacks_its_checkpoint_does_not_stand_in(start, tmp_path):
    cluster = start(workers=1)
    copy = shutil.copytree(cluster.folder(2), tmp_path / "copy")
    (copy / "book-4.manifest").unlink()
    cluster.start(3, folder=copy)
    eventually(lambda: "must be an old copy" in cluster.daemons[0].log())
    cluster.start(2)
    twin_of_sample(cluster.fleet).check()


@pytest.mark.usefixtures("sample")
def test_a_damaged_checkpoint_is_named_and_kept(start, programs):
    (tiles,) = programs.folder.glob("worker-2/*.tiles")
    flip(tiles, 100_000)
    cluster = start()
    twin = twin_of_sample(cluster.fleet)
    with pytest.raises(binfleet.DataLossError, match=f"{tiles} is damaged"):
        twin.check()
    Twin(cluster.fleet, "spared").run().check()
    cluster.stop(0, 1, 2)
    flip(tiles, 100_000)
    cluster.start(0, 1, 2)
    twin.check()


@pytest.mark.usefixtures("sample")
def test_a_damaged_journal_is_named_and_kept(programs, start):
    (journal,) = programs.folder.glob("coordinator/*.journal")
    flip(journal, 200)
    command = "binfleetd", "coordinator", "--listen=127.0.0.1:0", "--data-dir", journal.parent
    assert f"{journal} is damaged" in programs.error(*command)
    flip(journal, 200)
    twin_of_sample(start().fleet).check()


def test_old_files_stay_while_their_copies_differ(start, programs):
    unpack_sample("v1_large", programs.folder)
    before, library = contents(programs.folder), programs.preload(CORRUPTING)
    command = "binfleetd", "coordinator", "--listen=127.0.0.1:0", "--data-dir", "coordinator"
    assert "is damaged" in programs.error(*command, LD_PRELOAD=library)
    assert contents(programs.folder) == before

    cluster = start(workers=0)
    before = contents(programs.folder)
    cluster.worker_flags = "--store", cluster.store
    cluster.start(1, LD_PRELOAD=library)
    eventually(lambda: "is damaged" in cluster.worker(1).checkpoint_error)
    cluster.stop(1, how=signal.SIGTERM)
    assert contents(programs.folder) == before
    cluster.start(1, 2)
    check_large(cluster.fleet)


def is_killed(programs, command, environment, is_done):
    command = [programs.bin_dir / command[0], *command[1:]]
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            eventually(lambda: process.poll() is not None or is_done())
            assert process.poll() in (None, -signal.SIGKILL)
            return not is_done()
        finally:
            process.kill()


def interrupt_coordinator(programs, device, environment):
    folder = programs.folder / "coordinator"
    command = "binfleetd", "coordinator", "--listen=127.0.0.1:0", "--data-dir", folder
    killed = is_killed(programs, command, environment, lambda: not old_files(folder))
    return killed, Cluster(programs, device, ())


def interrupt_worker(programs, device, environment):
    cluster = Cluster(programs, device, (), workers=1)
    command, folder = (*cluster.command(2), "--store", cluster.store), cluster.folder(2)
    killed = is_killed(programs, command, environment, lambda: not old_files(folder))
    cluster.stop(0, 1)
    cluster.start(0, 1, 2)
    return killed, cluster


@pytest.mark.parametrize("interrupt", [interrupt_coordinator, interrupt_worker])
def test_it_resumes_after_a_kill_at_each_step(programs, device, interrupt):
    library = programs.preload(KILLING)
    for step in itertools.count(1):
        folder = programs.folder / str(step)
        unpack_sample("v1_large", folder)
        with Programs(programs.bin_dir, folder) as own:
            killed, cluster = interrupt(own, device, {"LD_PRELOAD": library, "KILL_AT": str(step)})
            check_large(cluster.fleet)
            if not killed:
                eventually(lambda folder=folder: not old_files(folder))
                break
        shutil.rmtree(folder)
    assert step > 4
