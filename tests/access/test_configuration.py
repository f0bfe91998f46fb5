"""binfleetd's flags from the environment and from a file, and its JSON log."""

import json
import re

import pytest
from daemons import call, eventually, outcome


def test_a_flag_outranks_the_environment_and_that_the_file(programs):
    coordinator = programs.coordinator()
    text = f'\ufeff# A worker\r\ncoordinator = "{coordinator.address}"\r\n\r\nmemory = "1MiB"\r\n'
    (programs.folder / "worker.toml").write_text(text + 'device = "cpu"\r\n')
    worker = "binfleetd", "worker"
    programs.start(*worker, "--config", "worker.toml", BINFLEET_MEMORY="")
    programs.start(*worker, BINFLEET_CONFIG="worker.toml", BINFLEET_MEMORY="2MiB")
    programs.start(*worker, "--config=worker.toml", "--memory", "3MiB", BINFLEET_MEMORY="2MiB")
    with coordinator.channel() as channel:
        workers = call(channel, "GetStatus")[0].workers
    assert [worker.memory_budget / 2**20 for worker in workers] == [1, 2, 3]


@pytest.mark.parametrize("role", ["coordinator", "worker"])
def test_every_flag_with_a_checked_value_is_read_from_both(programs, role):
    page = programs.run("binfleetd", role, "--help").stdout
    flags = re.findall(r"^ +--([a-z-]+) (?:SIZE|SECONDS|INT|FLOAT|PID|TEXT:\{)", page, re.MULTILINE)
    assert len(flags) >= 6
    command = ["binfleetd", role, "--listen", "nowhere"]
    command += ["--coordinator", "nowhere"] if role == "worker" else []
    for flag in flags:
        variable = "BINFLEET_" + flag.upper().replace("-", "_")
        assert f"--{flag}" in programs.error(*command, **{variable: "wrong"})
        assert f"--{flag}" in programs.error(*command, **{variable: "nan"})
        (programs.folder / "flags.toml").write_text(f'{flag} = "wrong"')
        assert f"--{flag}" in programs.error(*command, "--config", "flags.toml")


def test_a_missing_file_and_an_unknown_key_are_named(programs):
    command = "binfleetd", "coordinator", "--listen", "127.0.0.1:0"
    assert "absent.toml" in programs.error(*command, "--config", "absent.toml")
    (programs.folder / "flags.toml").write_text('credentails = "keys"')
    assert "credentails" in programs.error(*command, "--config", "flags.toml")


def test_a_local_fleet_ignores_the_daemons_variables(programs):
    up = "binfleet", "up", "--listen", "127.0.0.1:0", "--workers", "1", "--device", "cpu"
    fleet = programs.start(*up, BINFLEET_CREDENTIALS="absent", BINFLEET_LISTEN="nowhere")
    with fleet.channel() as channel:
        assert len(call(channel, "GetStatus")[0].workers) == 1


def test_a_json_log_holds_any_text(programs):
    odd = b'a"b\\c\nd\x1b{}%s\xc3\xa9\xff'
    log = programs.error("binfleetd", "coordinator", "--log-format", "json", "--listen", odd)
    _, entry = map(json.loads, log.splitlines())
    assert odd.decode(errors="replace") in entry.pop("message")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", entry.pop("time"))
    assert entry == {"level": "error", "role": "coordinator"}


def test_grpcs_own_messages_are_json_too(programs):
    programs.cli("secure", "keys")
    coordinator = programs.coordinator("--credentials", "keys", "--log-format", "json")
    with coordinator.channel() as plain:
        assert outcome(plain, "GetStatus")[0] == "UNAVAILABLE"
    eventually(lambda: "andshake" in coordinator.log())
    assert {json.loads(line)["role"] for line in coordinator.log().splitlines()} == {"coordinator"}


@pytest.mark.parametrize(
    "arguments",
    [[], ["boss"], ["worker"], ["coordinator", "--listen=nowhere", "--read-timeout=5s"]],
)
def test_a_wrong_command_line_ends_with_2_and_a_short_message(programs, arguments):
    done = programs.run("binfleetd", *arguments)
    assert done.returncode == 2
    assert 0 < len(done.stderr) < 200
