"""Small durable tasks a second from 64 clients, and whether the fold keeps up with them."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from running_fleet import Daemon, RunningFleet, Setup, start_postgres
from service_bench import Row, figures

import binfleet

TARGET = 10_000
# The log is folded once a second, so a fold that keeps up is never much more than that behind.
FOLD_SECONDS = 2


def measure(fleet: RunningFleet, name: str, through: Sequence[Daemon], judged: bool = True) -> Row:
    case = "--clients 64 --bins 100 --auto-placement --task-rows 1000"
    case += " --rows 5000 --passes 3" if fleet.setup.tiny else " --rows 100000 --passes 9"
    peak = 0
    with binfleet.connect(fleet.coordinators[0].address) as client, ThreadPoolExecutor(1) as thread:
        running = thread.submit(fleet.run, case, through)
        while not wait([running], timeout=0.1).done:
            peak = max(peak, client.status().fold_lag_entries)
        result = running.result()
        end = time.monotonic()
        while (left := client.status().fold_lag_entries) and time.monotonic() - end < FOLD_SECONDS:
            time.sleep(0.05)
    found = figures(result, "tasks")
    rate = float(found.pop("rate"))
    keeps_up = left == 0 and peak <= FOLD_SECONDS * float(found["fastest"])
    row: Row = {"case": name, "tasks/s": rate}
    row |= {key + ", µs" * key.startswith("CPU"): value for key, value in found.items()}
    row["peak fold lag"] = f"{peak:,}, " + ("keeps up" if keeps_up else "falls behind")
    missed = rate < TARGET or not keeps_up
    return row | {"target": f"{TARGET:,}" + ", missed" * missed if judged else ""}


def small_tasks(setup: Setup) -> Iterator[Row]:
    with (
        start_postgres(setup) as postgres,
        RunningFleet(setup, setup.folder / "store", postgres) as fleet,
    ):
        for _ in range(3):
            fleet.add_coordinator()
        fleet.add_workers()
        yield measure(fleet, "PostgreSQL, at the lead", [fleet.find_lead()])
        yield measure(fleet, "PostgreSQL, over three", fleet.coordinators)
    with RunningFleet(setup, setup.folder / "sqlite-store") as fleet:
        fleet.add_coordinator()
        fleet.add_workers()
        yield measure(fleet, "SQLite", fleet.coordinators, judged=False)
