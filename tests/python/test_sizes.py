"""Sizes are spelt alike in Python, flags, the environment and configuration files."""

import pytest

import binfleet
from binfleet import _core

SIZES = {
    "4096": 4096,
    "4096b": 4096,
    "0.5GiB": 2**29,
    "0.1 GB": 10**8,
    " 2.0 GiB ": 2**31,
    ".5ki": 512,
    "512Mi": 2**29,
    "3k": 3000,
    "2G": 2 * 10**9,
    "1e9": 10**9,
    "1e": 10**18,
    "0x10MiB": 2**24,
    "010MiB": 10 * 2**20,
    "GiB": 2**30,
    "1.1KiB": 1126,
    str(2**64 - 1): 2**64 - 1,
}
FAULTS = {
    "": "not a size",
    "plenty": "not a size",
    "2 GiBs": "not a size",
    "2iB": "not a size",
    "1,5GiB": "not a size",
    "nan GiB": "not a size",
    "-1GiB": "not a positive size",
    "0.5": "not a whole number of bytes",
    "1e-9kB": "not a whole number of bytes",
    "16EiB": "too large",
    "1e30": "too large",
    str(2**64): "too large",
}


def test_spellings():
    assert {text: _core.parse_size(text) for text in SIZES} == SIZES


@pytest.mark.parametrize("text", FAULTS)
def test_faults_have_one_message_everywhere(programs, text):
    with pytest.raises(ValueError, match=FAULTS[text]) as raised:
        binfleet.local(memory=text)
    assert str(raised.value) in programs.error("binfleet", "up", "--memory", text)
    assert str(raised.value) in programs.error("binfleetd", "coordinator", "--read-memory", text)


@pytest.mark.parametrize("memory", ["0.5GiB", 2**29, 2.0**29])
def test_python(memory):
    with binfleet.local(1, "cpu", memory=memory) as fleet:
        assert fleet.status().workers[0].memory_budget == 2**29


def test_programs(programs):
    up = "up", "--in-memory", "--listen=127.0.0.1:0", "--workers=1", "--device=cpu"
    address = programs.start("binfleet", *up, "--memory=1.5 MiB").address
    worker = "binfleetd", "worker", "--device=cpu", "--coordinator", address
    programs.start(*worker, "--memory=1.5MiB")
    programs.start(*worker, BINFLEET_MEMORY="1.5mi")
    for value in '"1.5 MiB"', "1.5 MiB":
        (programs.folder / "flags.toml").write_text(f"memory = {value}\n")
        programs.start(*worker, "--config=flags.toml")
    budgets = [one.memory_budget for one in binfleet.connect(address).status().workers]
    assert budgets == [3 << 19] * 5
