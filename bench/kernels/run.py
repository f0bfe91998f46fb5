"""Times binfleet's CUDA kernels beside their peers, and prints Markdown tables.

It needs CuPy, PyTorch, cuda-histogram and a GPU with 80 GB. It fails if a result is wrong, and
marks each target that is missed.
"""

import argparse
import json
import subprocess
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

Times = dict[str, float]


@dataclass(frozen=True)
class Case:
    kind: str
    bins: int
    ratio: float = 0  # The target, as a multiple of the best peer's rate,
    ratios: dict[str, float] = field(default_factory=dict)  # or of named peers' rates,
    rate: float = 0  # or in billions of entries a second.
    rank: int = 1
    dtype: str = "float64"
    distributions: tuple[str, ...] = ("gaussian", "uniform")

    def key(self, distribution: str) -> str:
        return f"{self.kind},{self.bins},{self.rank},{distribution},{self.dtype}"

    def label(self) -> str:
        bins = f"{self.bins:,}" + (f"^{self.rank}" if self.rank > 1 else "")
        return f"{self.kind}, {bins}" + (", float32" if self.dtype == "float32" else "")

    def target(self) -> str:
        if self.ratios:
            return " and ".join(f"{ratio:g} x {who}" for who, ratio in self.ratios.items())
        return f"{self.ratio:g} x" if self.ratio else f"{self.rate:g}" if self.rate else ""


@dataclass(frozen=True)
class Fill:
    """Rates are in billions of entries a second, and the best peer comes first."""

    fill: str
    input: str
    binfleet: float
    peers: dict[str, float]
    ratio: float | None
    target: str
    missed: bool

    def markdown(self) -> str:
        peers = ", ".join(f"{who} {rate:.3g}" for who, rate in self.peers.items())
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}"
        target = self.target + (", missed" if self.missed else "")
        return (
            f"| {self.fill} | {self.input} | {self.binfleet:.3g} | {peers} | {ratio} | {target} |"
        )


FILLS = [
    Case("counts", 100, ratio=0.95, dtype="float32"),
    Case("counts", 100, ratio=0.95),
    Case("counts", 10**4, ratio=4),
    Case("counts", 10**6, ratio=1.1),
    Case("counts", 10**8, ratio=2),
    Case("weighted", 100, ratio=3),
    Case("weighted", 10**4, ratio=1.8),
    Case("weighted", 10**6, ratio=1.8),
    Case("weighted", 10**8, ratio=2.7),
    Case("weighted", 100, ratios={"cuda-histogram": 8, "cupy.histogramdd": 12}, rank=3),
    Case("weighted", 3 * 10**9, rate=13),
    Case("weighted", 10**8, rate=20, distributions=("constant",)),
    Case("pinned", 10**6, ratio=0.8, distributions=("gaussian",)),
    Case("pageable", 10**6, distributions=("gaussian",)),
]
# The peer of each is the same fill with the default sums.
REPRODUCIBLE = [
    *(Case("reproducible", bins, ratio=0.4) for bins in (100, 10**4, 10**6, 10**8)),
    Case("reproducible", 100, ratio=0.4, rank=3),
    *(
        Case("reproducible", bins, ratio=0.4, distributions=("constant",))
        for bins in (100, 10**4, 10**6, 10**8)
    ),
]
READS = {
    "1,000^3 Weight (16 GB), a quarter filled": Case(
        "project", 998, rank=3, distributions=("uniform",)
    ),
    "2,000^3 Double (64 GB), built to cancel": Case(
        "cancel", 1998, rank=3, distributions=("uniform",)
    ),
    "2,000^3 Double (64 GB), against itself": Case(
        "likelihood", 1998, rank=3, distributions=("uniform",)
    ),
}


def default_twin(case: Case) -> Case:
    return replace(case, kind="weighted")


def run_program(program: Path, rows: int, cases: list[Case]) -> dict[str, Times]:
    keys = dict.fromkeys(case.key(name) for case in cases for name in case.distributions)
    done = subprocess.run([program, str(rows), *keys], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{program} failed")
    times: dict[str, Times] = defaultdict(dict)
    for line in done.stdout.splitlines():
        key, who, seconds = line.split("\t")
        times[key][who] = float(seconds)
    return times


def run_peers(case: Case, distribution: str, rows: int, times: dict[str, Times]) -> Times:
    if case in REPRODUCIBLE:
        return {"the default sums": times[default_twin(case).key(distribution)]["binfleet"]}
    import peers  # Late, so that --help works without a GPU.

    if case.kind not in ("counts", "weighted") or case.rate:
        return {}
    weighted = case.kind == "weighted"
    return peers.time_peers(
        peers.make_input(rows, case.bins, case.rank, distribution, case.dtype, weighted)
    )


def judge(case: Case, distribution: str, rows: int, times: Times) -> Fill:
    rates = {who: rows / times[who] / 1e9 for who in sorted(times, key=times.__getitem__)}
    ours = rates.pop("binfleet")
    best = max(rates.values(), default=0)
    wanted = [case.rate, case.ratio * best, *(r * rates[who] for who, r in case.ratios.items())]
    ratio = ours / best if rates else None
    return Fill(case.label(), distribution, ours, rates, ratio, case.target(), ours < max(wanted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "build/bin/kernel_bench"
    parser.add_argument("--program", type=Path, default=default, help="the built kernel_bench")
    parser.add_argument("--rows", type=int, default=2**28, help="entries in each fill")
    parser.add_argument("--json", type=Path, help="a file for the rows of both tables")
    parser.add_argument(
        "--reproducible", action="store_true", help="only those fills, which need no other library"
    )
    args = parser.parse_args()
    if not args.program.is_file():
        parser.error(f"{args.program} is missing; build it where nvcc is on the PATH")
    cases = REPRODUCIBLE if args.reproducible else FILLS + REPRODUCIBLE
    read_cases = {} if args.reproducible else READS
    twins = map(default_twin, REPRODUCIBLE)
    times = run_program(args.program.resolve(), args.rows, [*cases, *twins, *read_cases.values()])

    print(f"Billions of entries a second, {args.rows:,} entries in each fill.\n")
    print("| Fill, bins | Input | binfleet | Peers | x the best | Target |")
    print("|---|---|--:|---|--:|---|")
    fills = []
    for case in cases:
        for name in case.distributions:
            measured = times[case.key(name)] | run_peers(case, name, args.rows, times)
            fills.append(judge(case, name, args.rows, measured))
            print(fills[-1].markdown(), flush=True)
    reads = [
        {"cells": cells, "reduced_to": result, "milliseconds": seconds * 1e3}
        for cells, case in read_cases.items()
        for result, seconds in times[case.key("uniform")].items()
    ]
    if reads:
        print("\n| Cells | Reduced to | Milliseconds |\n|---|---|--:|")
    for read in reads:
        print(f"| {read['cells']} | {read['reduced_to']} | {read['milliseconds']:.1f} |")
    if args.json:
        report = {"entries": args.rows, "fills": [asdict(fill) for fill in fills], "reads": reads}
        args.json.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
