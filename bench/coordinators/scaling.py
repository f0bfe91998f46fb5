"""Rows a second through four coordinators against one, with each held to one core."""

import contextlib
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from running_fleet import Daemon, RunningFleet, Setup, start_postgres
from servers import children_of  # type: ignore[import-not-found]
from service_bench import Json, Row, text, warm

TARGET = 3.2
COORDINATORS = 4
# A client waits for each commit, so several are needed to keep a coordinator busy.
CLIENTS_EACH = 4
# CPU clocks tick coarsely in some sandboxes.
MOST_CORES = 1.1
GIB = 1 << 30
# Beside the journal, the store holds up to two checkpoints of 3.2 GB of cells.
CHECKPOINT_BYTES = 6 * GIB


def divide_cpus() -> tuple[list[int], set[int]]:
    """A CPU for each coordinator, and those that share a core with none of them."""
    allowed = os.sched_getaffinity(0)
    own: list[int] = []
    rest = set(allowed)
    while rest and len(own) < COORDINATORS:
        own.append(max(rest))
        rest.remove(own[-1])
        siblings = Path(f"/sys/devices/system/cpu/cpu{own[-1]}/topology/thread_siblings_list")
        with contextlib.suppress(OSError, ValueError):
            for span in siblings.read_text().split(","):
                first, _, last = span.partition("-")
                rest -= set(range(int(first), int(last or first) + 1))
    if not rest:
        print("There are too few cores, so the processes share them and the ratios mean nothing.")
        return (own * COORDINATORS)[:COORDINATORS], allowed
    idle = sorted(allowed - rest - set(own)) or "none is shown"
    print(f"Coordinators' CPUs: {own}. Idle siblings: {idle}. All else: {sorted(rest)}.")
    return own, rest


def choose_store(setup: Setup) -> tuple[Path, int]:
    """A folder, and the --journal-limit that it has room for."""
    free = shutil.disk_usage(setup.memory_folder).free
    folder, limit = setup.memory_folder, min(16 * GIB, (free - CHECKPOINT_BYTES) // 2)
    if limit < GIB:
        print(f"{folder} has only {free / GIB:.1f} GiB, so THE STORE IS ON DISK.")
        folder, limit = setup.folder, 16 * GIB
    print(f"The store is in {folder}, with a --journal-limit of {limit / GIB:.1f} GiB.")
    return folder, limit


def cpu_seconds(result: Json, daemons: Sequence[Daemon]) -> list[float]:
    """Of each, in the median pass."""
    passes = result["passes"][1:]
    return [
        statistics.median(one["process_cpu"][str(daemon.process.pid)] for one in passes)
        for daemon in daemons
    ]


def idle_cores(daemon: Daemon) -> float:
    """The CPU that its heartbeats and polls take."""
    clock = ~daemon.process.pid << 3 | 2  # As clock_getcpuclockid gives it, which Python lacks.
    before = time.clock_gettime(clock)
    time.sleep(1)
    return time.clock_gettime(clock) - before


def measure(fleet: RunningFleet, client: str, through: Sequence[Daemon], idle: float = 0) -> Row:
    case = f"--client {client} --clients {CLIENTS_EACH * len(through)} --passes 4 --share-work"
    if fleet.setup.tiny:
        case += " --bins 500 100 100 --rows 65536 --repeat 3"
    else:
        # The log stays under twice the cells, so that neither side is stopped for a checkpoint.
        case += " --bins 1000 1000 200 --rows 1048576 --repeat 9"
    result = fleet.run(case, through)
    millions = result["rows"] / 1e6
    seconds = statistics.median(warm(result, "seconds"))
    coordinators = cpu_seconds(result, fleet.coordinators)
    clients, workers = (
        statistics.median(warm(result, field)) for field in ("client_cpu", "worker_cpu")
    )

    def nanoseconds(cpu: Sequence[float]) -> str:
        return " ".join(text(one / millions * 1e3) for one in cpu)

    lead_is_used = fleet.coordinators[0] in through
    sendings = [
        sum(own) for own in zip(*(one["sendings"] for one in result["passes"][1:]), strict=True)
    ]
    shares = [sum(sendings[i :: len(through)]) / sum(sendings) for i in range(len(through))]
    routing = [cpu / share for cpu, share in zip(cpu_seconds(result, through), shares, strict=True)]
    gross, net = ((coordinators[0] - x) / result["tasks"] * 1e6 for x in (0, idle * seconds))
    return {
        "clients": f"{CLIENTS_EACH * len(through)} {client}",
        "through": f"{len(through)}" + " followers" * (not lead_is_used),
        "M rows/s": millions / seconds,
        "by the busiest's CPU": millions / max(coordinators),
        "cores of each, lead first": " ".join(f"{one / seconds:.2f}" for one in coordinators),
        "% of the rows": " ".join(f"{100 * one:.0f}" for one in shares),
        "ns a row that it routed": nanoseconds(routing),
        "ns of clients": nanoseconds([clients]),
        "ns of each worker": nanoseconds(cpu_seconds(result, fleet.workers)),
        "their cores": f"{(clients + workers) / seconds:.1f} of {len(fleet.cpus)}",
        "lead's µs a task": "" if lead_is_used else gross,
        "less its idle CPU": "" if lead_is_used else net,
        "taskset": "held" if max(coordinators) / seconds <= MOST_CORES else "DID NOT HOLD",
    }


def compare(row: Row, one: Row) -> Row:
    """If a coordinator had more than its core, only the CPU times can be compared."""
    ratio, by_cpu = (float(row[x]) / float(one[x]) for x in ("M rows/s", "by the busiest's CPU"))
    held = row["taskset"] == one["taskset"] == "held"
    target = f"{TARGET}" + " by CPU" * (not held)
    target += ", missed" * ((ratio if held else by_cpu) < TARGET)
    return {"ratio": ratio, "by CPU": by_cpu, "target": target}


def scaling(setup: Setup) -> Iterator[Row]:
    own, rest = divide_cpus()
    folder, journal_limit = choose_store(setup)
    flag = f"--journal-limit={journal_limit}"
    no_ratio: Row = {"ratio": "", "by CPU": "", "target": ""}
    with start_postgres(setup) as postgres, tempfile.TemporaryDirectory(dir=folder) as store:
        for process in postgres.process.pid, *children_of(postgres.process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(process, rest)
        with RunningFleet(setup, Path(store).resolve(), postgres, rest) as fleet:
            fleet.add_coordinator(flag, cpus=own[:1])
            fleet.add_workers()
            idle = idle_cores(fleet.coordinators[0])
            print(f"The idle lead takes {idle:.3f} cores.")
            alone = {}
            for client in "library", "plain":
                alone[client] = measure(fleet, client, fleet.coordinators)
                yield alone[client] | no_ratio
            for cpu in own[1:]:
                fleet.add_coordinator(flag, cpus=[cpu])
            for client, one in alone.items():
                row = measure(fleet, client, fleet.coordinators)
                yield row | compare(row, one)
            yield measure(fleet, "library", fleet.coordinators[1:], idle) | no_ratio
