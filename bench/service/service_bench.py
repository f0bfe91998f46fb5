"""Times the service beside its peers, and prints Markdown tables.

The default groups need a GPU with 40 GB, 16 cores and 10 GB of disk. It fails if a result is wrong,
and marks each missed target.

`--groups fills` holds one client's rate, the cost of labels and the coordinator's CPU time against
their targets, beside a bare gRPC server. It takes about 30 s on 16 cores.

`--groups contents` measures what the ledger's check of contents costs. Within each case, passes
with keys alternate with passes without, for which the coordinator computes no summary and keeps
no ledger entry. The target is at most 5% of the rows a second. It takes about 30 s on 16 cores.

`--against DIR` compares this build with the one whose service_bench and binfleetd are in DIR. The
two take turns on new fleets, and each figure is the median of the warm passes of all rounds. The
target is to be no slower. It takes about 90 s on 16 cores, and works with `--device cpu` too.
`--durable-only` leaves out the cases in memory.
"""

import argparse
import functools
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Row = dict[str, str | float]

INPUTS = ("uniform", "gaussian")
SMALL_TASKS = "--clients 64 --bins 100 --auto-placement --task-rows 1000 --rows 100000 --passes 4"
REPLICATED = "--bins 100 --auto-placement --rows 4194304 --repeat 2"
# 1.6 GB of cells, and passes of a few tenths of a second.
ROW_CASES = {
    f"{client}, clients: {n}": f"--client {client} --clients {n} --bins 1000 1000 100 {rows}"
    for client in ("library", "plain")
    for n, rows in ((1, "--rows 8388608"), (8, "--rows 4194304"))
}
STAGES = {"client_cpu": "clients", "server_cpu": "coordinator", "worker_cpu": "workers"}


class Bench:
    def __init__(self, program: Path, device: str, scratch: Path) -> None:
        self.command = [str(program), "--device", device]
        self.scratch = scratch
        self.runs: list[Json] = []

    def run(self, fleet: str, *cases: str, durable: bool = False) -> list[Json]:
        """Runs the cases one after another on a new fleet."""
        command = self.command + fleet.split() + " ".join(f"case {case}" for case in cases).split()
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            command[1:1] = ["--data-dir", f"{folder}/fleet"] if durable else []
            done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
        results = [
            {"fleet": fleet, "durable": durable, "case": case} | json.loads(line)
            for case, line in zip(cases, done.stdout.splitlines(), strict=True)
        ]
        self.runs += results
        return results


def warm(result: Json, field: str, passes: str = "passes") -> list[float]:
    """Leaves out the first pass, which allocates the tiles and starts NCCL."""
    return [one[field] for one in result[passes][1:]]


def rate(result: Json, passes: str = "passes") -> float:
    """Bytes a second, in the median pass."""
    seconds = statistics.median(warm(result, "seconds", passes))
    return float(result[passes][0]["bytes"] / seconds)


def figures(result: Json, unit: str = "rows") -> Row:
    """Millions of rows a second and CPU nanoseconds a row, or tasks and microseconds."""
    count, fine = (result["rows"] / 1e6, 1e3) if unit == "rows" else (result["tasks"], 1e6)
    rates = [count / seconds for seconds in warm(result, "seconds")]
    row: Row = {"rate": statistics.median(rates), "slowest": min(rates), "fastest": max(rates)}
    row["first pass"] = count / result["passes"][0]["seconds"]
    for field, stage in STAGES.items():
        row[f"CPU of {stage}"] = statistics.median(warm(result, field)) / count * fine
    return row


def judged(case: str, result: Json, target: float, peer: float = 0, unit: str = "rows") -> Row:
    """With a peer, which is in bytes a second, the target is a share of it."""
    row: Row = {"case": case, "input": "gaussian" if "gaussian" in result["case"] else "uniform"}
    row |= figures(result, unit)
    row |= {"GB/s": rate(result) / 1e9, "peer's GB/s": peer / 1e9 if peer else ""}
    row["share"] = rate(result) / peer if peer else ""
    missed = float(row["share" if peer else "rate"]) < target
    return row | {"target": f"{target:g}" + (", missed" if missed else "")}


def targets(bench: Bench) -> Iterator[Row]:
    def both(*cases: str) -> list[str]:
        return [f"{case} --input {shape}" for case in cases for shape in INPUTS]

    results = bench.run("", *both("", "--client plain"))
    for result in results[:2]:
        yield judged("in memory", result, 150)
    for result in results[2:]:
        yield judged("raw events", result, 0.3, rate(result, "sink_passes"))
    results = bench.run("", *both("--passes 4", SMALL_TASKS), durable=True)
    for result in results[:2]:
        yield judged("data directory", result, 0.6, result["disk"])
    for result in results[2:]:
        yield judged("small durable tasks", result, 5000, unit="tasks")


def checkpoints(bench: Bench) -> Iterator[Row]:
    """The durable case with a tenth of the cells and of the journal, so that it is soon full."""
    fleet = "--coordinator-flag=--journal-limit=1638MiB"
    (result,) = bench.run(fleet, "--bins 1000 1000 100 --passes 2 --repeat 3", durable=True)
    row: Row = {"case": "through checkpoints"} | figures(result)
    row |= {"GB/s": rate(result) / 1e9, "peer's GB/s": result["disk"] / 1e9}
    row["share"] = rate(result) / result["disk"]
    yield row | {"saved GB": result["checkpoint_bytes"] / 1e9}


def sweeps(bench: Bench) -> Iterator[Row]:
    cases = {f"clients: {n}": f"--clients {n}" for n in (1, 2, 4, 8)} | {
        "10 x the rows": "--repeat 10 --passes 2",
        "tasks of 100,000 rows": "--task-rows 100000",
        "tasks of 10 million rows": "--task-rows 10000000 --rows 20000000",
        "1e8 cells": "--bins 1000 1000 100",
        "100 labels x 1e6 cells": "--bins 100 100 100 --labels 100",
        "1,000 labels x 1e6 cells": "--bins 100 100 100 --labels 1000",
    }
    flags = [case if "--passes" in case else f"{case} --passes 4" for case in cases.values()]
    for name, result in zip(cases, bench.run("", *flags), strict=True):
        yield {"case": name} | figures(result)
    for workers in (1, 2, 8):
        (result,) = bench.run(f"--workers {workers}", "--passes 4")
        yield {"case": f"workers: {workers}"} | figures(result)


def fills(bench: Bench) -> Iterator[Row]:
    one = "--clients 1 --passes 6"
    cases = {
        "one client": one,
        "one client, commits in the background": f"{one} --commit-async",
        "eight clients": "--passes 4",
        "eight clients, 1,000 labels": "--bins 100 100 100 --labels 1000 --passes 4",
    }
    plain = f"{ROW_CASES['plain, clients: 1']} --passes 4"
    *results, peer = bench.run("", *cases.values(), plain)

    def costs(result: Json, passes: str, rows: float) -> Row:
        def nanoseconds(field: str) -> float:
            return statistics.median(warm(result, field, passes)) / rows * 1e9

        row: Row = {"M rows/s": 1e3 / nanoseconds("seconds")}
        row["until acknowledged"] = 1e3 / nanoseconds("acknowledged")
        row |= {f"ns a row, {stage}": nanoseconds(field) for field, stage in STAGES.items()}
        row["coordinator's in the kernel"] = nanoseconds("server_kernel_cpu")
        return row | {"its page faults in 1,000 rows": nanoseconds("server_page_faults") / 1e6}

    alone, overlapped, eight, labelled = (costs(r, "passes", r["rows"]) for r in results)
    share = float(labelled["M rows/s"]) / float(eight["M rows/s"])
    verdicts = (
        (alone, "100 M rows/s", float(alone["M rows/s"]) >= 100),
        (overlapped, "", True),
        (eight, "15 ns of the coordinator", float(eight["ns a row, coordinator"]) <= 15),
        (labelled, f"0.8 of the unlabelled rate; it is {share:.2f}", share >= 0.8),
    )
    for name, (row, target, met) in zip(cases, verdicts, strict=True):
        yield {"case": name} | row | {"target": target + ("" if met else ", missed")}
    # It only receives, and is given as many bytes for a row as the library sends.
    row_bytes = results[0]["passes"][0]["bytes"] / results[0]["rows"]
    bare = costs(peer, "sink_passes", peer["sink_passes"][0]["bytes"] / row_bytes)
    yield {"case": "one client, gRPC alone"} | bare | {"target": ""}


def contents(bench: Bench) -> Iterator[Row]:
    # The rows of a replicated histogram are binned by the coordinator only for the check.
    cases = ROW_CASES | {
        f"{client}, clients: 8, replicated": f"--client {client} {REPLICATED}"
        for client in ("library", "plain")
    }
    flags = [f"{case} --half-unkeyed --passes 17" for case in cases.values()]
    for name, result in zip(cases, bench.run("", *flags), strict=True):
        first, *passes = result["passes"]
        keyed, unkeyed = (
            figures(result | {"passes": [first, *(one for one in passes if one["keyed"] == kind)]})
            for kind in (True, False)
        )
        cost = 100 * (1 - float(keyed["rate"]) / float(unkeyed["rate"]))
        yield {
            "case": name,
            "M rows/s, checked": keyed["rate"],
            "unchecked": unkeyed["rate"],
            "coordinator's ns a row, checked": keyed["CPU of coordinator"],
            "ns, unchecked": unkeyed["CPU of coordinator"],
            "cost, %": cost,
            "target": "5" + (", missed" if cost > 5 else ""),
        }


def against(bench: Bench, other: Bench, rounds: int, durable_only: bool) -> Iterator[Row]:
    in_memory = {f"M rows/s, {name}": f"{case} --passes 4" for name, case in ROW_CASES.items()}
    in_memory["small tasks/s, in memory"] = SMALL_TASKS
    on_disk = {"small tasks/s, durable": SMALL_TASKS}
    on_disk["M rows/s, durable"] = ROW_CASES["library, clients: 8"] + " --passes 4"
    for cases, durable in (in_memory, False), (on_disk, True):
        if durable_only and not durable:
            continue
        rates: dict[Bench, dict[str, list[float]]] = {
            build: {name: [] for name in cases} for build in (bench, other)
        }
        for turn in range(rounds):
            for build in (bench, other) if turn % 2 else (other, bench):
                results = build.run("", *cases.values(), durable=durable)
                for name, result in zip(cases, results, strict=True):
                    count = result["tasks"] if cases[name] == SMALL_TASKS else result["rows"] / 1e6
                    rates[build][name] += [count / seconds for seconds in warm(result, "seconds")]
        for name in cases:
            row: Row = {"case": name}
            for label, own in ("this", rates[bench][name]), ("other", rates[other][name]):
                row[f"{label} build"] = statistics.median(own)
                row[f"range of {label}"] = f"{text(min(own))} to {text(max(own))}"
            ratio = float(row["this build"]) / float(row["other build"])
            yield row | {"ratio": ratio, "target": "0.9" + (", missed" if ratio < 0.9 else "")}


GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    group.__name__: group for group in (targets, checkpoints, sweeps, fills, contents)
}


def text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_row(row: Row, with_header: bool) -> None:
    if with_header:
        print("\n|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
    print("|", " | ".join(map(text, row.values())), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    choice.add_argument("--against", type=Path, metavar="DIR", help="another build's programs")
    parser.add_argument("--rounds", type=int, default=3, help="of each build, with --against")
    parser.add_argument("--durable-only", action="store_true", help="with --against")
    program = Path(__file__).resolve().parents[2] / "build/bin/service_bench"
    parser.add_argument("--program", type=Path, default=program, help="the built service_bench")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scratch", type=Path, default=Path(), help="on the disk to measure")
    parser.add_argument("--json", type=Path, help="also write the rows, and every pass, here")
    arguments = parser.parse_args()
    if arguments.durable_only and not arguments.against:
        parser.error("--durable-only needs --against")
    bench = Bench(arguments.program, arguments.device, arguments.scratch)
    groups = {name: GROUPS[name] for name in arguments.groups}
    if arguments.against:
        program = arguments.against.resolve() / "service_bench"
        other = Bench(program, arguments.device, arguments.scratch)
        choices = {"rounds": arguments.rounds, "durable_only": arguments.durable_only}
        groups = {"against": functools.partial(against, other=other, **choices)}
    tables: dict[str, list[Row]] = {}
    for name, group in groups.items():
        rows = tables[name] = []
        for row in group(bench):
            print_row(row, with_header=not rows)
            rows.append(row)
            if arguments.json:
                arguments.json.write_text(json.dumps(tables | {"runs": bench.runs}, indent=1))


if __name__ == "__main__":
    main()
