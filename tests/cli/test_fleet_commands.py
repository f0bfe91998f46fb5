"""up, demo, status, ls, reset, delete, and the command line itself."""

import re
import signal
import socket
import subprocess

import pytest
from program import TIMEOUT_SECONDS


def test_version_and_help(cli):
    assert cli("--version") == f"binfleet {cli.json('status')['version']}\n"
    assert "snapshot" in cli()
    assert "'shw' is not a command" in cli.error("shw", "book", code=2)
    assert "NAME:BINS:START:STOP" in cli("book", "--help")


@pytest.mark.parametrize(
    "arguments",
    [
        ["frobnicate"],
        ["show"],
        ["book", "b", "h=x:bool", "--placement", "anywhere"],
        ["book", "b", "--spec", "s.json", "--storage", "int64"],
        ["up", "--listen", "127.0.0.1:0", "--workers", "many"],
        ["up", "--listen", "127.0.0.1:0", "--memory", "plenty"],
        ["up", "--listen", "127.0.0.1:0", "--in-memory", "--data-dir", "kept"],
    ],
)
def test_bad_usage(cli, arguments):
    assert "see --help" in cli.error(*arguments, code=2)


def test_nothing_listens(cli):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert address in cli.error("status", "--address", address)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_up_serves_until_stopped(cli, stop):
    arguments = ["--workers", "3", "--device", "cpu", "--memory", "64MiB"]
    options = {"stdout": subprocess.PIPE, "text": True}
    with cli.start("up", *arguments, "--listen", "127.0.0.1:0", **options) as up:
        try:
            address = re.fullmatch(r"ready (127\.0\.0\.1:\d+)\n", up.stdout.readline())[1]
            workers = cli.json("status", "--address", address)["workers"]
            assert [(w["device"], w["memory_budget"]) for w in workers] == [("cpu", 64 << 20)] * 3
            assert cli("ls", "--address", address) == "no books\n"
            up.send_signal(stop)
            assert up.wait(TIMEOUT_SECONDS) == 0
        finally:
            up.kill()
    for daemon in [address, *(worker["address"] for worker in workers)]:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", int(daemon.rpartition(":")[2])))


def test_up_fails_on_a_taken_port(cli, fleet_address):
    done = cli.run("up", "--device", "cpu", "--listen", fleet_address)
    assert (done.returncode, done.stdout) == (1, b"")
    assert fleet_address in done.stderr.decode()


def test_demo(cli, device):
    done = cli.run("demo", "--device", device)
    assert done.returncode == 0, done.stderr
    output = done.stdout.decode()
    assert "was skipped" in output
    assert "demo/mass: 4,000,000 entries" in output
    assert "in [91, 92)" in output


def test_status(cli, fleet_address):
    status = cli.json("status")
    text = cli("status")
    assert status["address"] == fleet_address
    assert len(status["workers"]) == 4
    for worker in status["workers"]:
        assert worker["memory_used"] <= worker["memory_budget"] == 2 << 30
        assert re.search(rf"{worker['address']} +{worker['device']} +up .* of 2.0 GiB", text)


def test_status_says_how_replicas_were_merged(cli, book):
    cli("book", book, "h=x:int:0:8:noflow", "--placement", "replicated")
    cli("fill", book, *(cli.write(f"{i}.csv", f"x\n0\n{i}\n") for i in range(8)))
    before = cli.json("status")["merges"]
    assert cli.json("show", book)["storage"]["values"] == [9, 1, 1, 1, 1, 1, 1, 1]
    status = cli.json("status")
    on_gpus = status["workers"][0]["device"] != "cpu"
    used = [way for way in ("nccl", "grpc") if status["merges"][way] > before[way]]
    assert used == ["nccl" if on_gpus else "grpc"]
    assert ("NCCL with 4 ranks" in cli("status")) == on_gpus


def test_life_of_a_book(cli, book):
    def listed():
        return [entry for entry in cli.json("ls") if entry["name"] == book]

    cli("book", book, "h=x:1000:0:1", "--storage", "weight", "--placement", "sharded")
    cli("fill", book, stdin=b"x\n0.5\n")
    assert cli.read(book).sum().value == 1
    (entry,) = listed()
    assert (entry["tasks"], entry["histograms"][0]["cells"]) == (1, 1002)
    assert re.search(rf"{book}/h +weight +sharded +1,002 .* 1\n", cli("ls"))

    cli("reset", book)
    assert cli.read(book).sum().value == 0
    assert cli.json("tasks", book) == []
    assert "counted 1 row " in cli("fill", book, stdin=b"x\n0.5\n")

    cli("delete", book)
    assert listed() == []
    for command in "fill", "show", "tasks", "reset", "delete":
        assert book in cli.error(command, book)
