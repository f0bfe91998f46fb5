"""`binfleet status --watch`."""

import json
import os
import pty
import signal
import subprocess

import hist
import numpy as np
import pytest
from daemons import WAIT_SECONDS

import binfleet


@pytest.fixture
def watch(programs):
    def start(daemon, *flags, stdout=subprocess.PIPE):
        command = [programs.bin_dir / "binfleet", "status", "--address", daemon.address, *flags]
        process = subprocess.Popen(
            ["timeout", str(WAIT_SECONDS), *command], stdout=stdout, text=True
        )
        programs.enter_context(process)
        programs.callback(process.terminate)
        return process

    return start


def test_json_lines_have_rates_and_outlive_a_restart(programs, watch):
    coordinator = programs.coordinator()
    programs.worker(coordinator)
    process = watch(coordinator, "--watch", "0.05", "--json")
    looks = map(json.loads, process.stdout)
    before = next(looks)
    assert "rates" not in before
    book = binfleet.connect(coordinator.address).book(
        "b", {"h": hist.Hist.new.Reg(2, 0, 1).Double()}
    )
    book["h"].fill(np.zeros(1000))
    rows = 0
    while before["fills"]["rows"] < 1000:
        look = next(looks)
        rows += look["rates"]["rows"] * (look["uptime_seconds"] - before["uptime_seconds"])
        before = look
    assert rows == pytest.approx(1000)

    coordinator.process.kill()
    lost = next(look for look in looks if "error" in look)
    assert lost.keys() == {"time", "address", "error"}
    coordinator.process.wait()
    programs.coordinator("--listen", coordinator.address)
    back = next(look for look in looks if "error" not in look)
    assert (back["fills"]["rows"], "rates" in back) == (0, False)
    assert next(looks)["rates"] == {"tasks": 0, "rows": 0, "bytes": 0}
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0


def test_it_appends_to_a_pipe(programs, watch):
    lines = []
    for line in watch(programs.coordinator(), "--watch", "0.05").stdout:
        lines.append(line)
        if "0.0 tasks/s, 0 rows/s, 0 B/s" in line:
            break
    assert sum(line.startswith("fleet") for line in lines) == 2
    assert "\x1b" not in "".join(lines)


def test_it_redraws_a_terminal_and_needs_no_interval(programs, watch):
    ours, theirs = pty.openpty()
    watch(programs.coordinator(), "--watch", stdout=theirs)
    os.close(theirs)
    with os.fdopen(ours) as screen:
        assert screen.readline().startswith("\x1b[H\x1b[J")
        assert screen.readline().startswith("fleet")
        assert any(line.startswith("\x1b[H\x1b[J") for line in screen)


@pytest.mark.parametrize("seconds", ["0", "-1", "soon", "nan"])
def test_a_wrong_interval_is_refused(programs, open_fleet, seconds):
    flags = f"--watch={seconds}", "--address", open_fleet.coordinator.address
    assert "--watch" in programs.error("binfleet", "status", *flags)
