"""Times binfleet's CUDA kernels beside CUB, CuPy and PyTorch, and prints Markdown tables.

It needs CuPy, PyTorch and a GPU with 80 GB. It fails if a result is wrong, and marks each target
that is missed.
"""

import argparse
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

Times = dict[str, float]


@dataclass(frozen=True)
class Case:
    kind: str
    bins: int
    ratio: float = 0  # The target, as a multiple of the best peer's rate,
    rate: float = 0  # or in billions of entries a second.
    rank: int = 1
    dtype: str = "float64"
    distributions: tuple[str, ...] = ("gaussian", "uniform")

    def key(self, distribution: str) -> str:
        return f"{self.kind},{self.bins},{self.rank},{distribution},{self.dtype}"

    def label(self) -> str:
        bins = f"{self.bins:,}" + (f"^{self.rank}" if self.rank > 1 else "")
        return f"{self.kind}, {bins}" + (", float32" if self.dtype == "float32" else "")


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
    Case("weighted", 100, ratio=12, rank=3),
    Case("weighted", 3 * 10**9, rate=13),
    Case("weighted", 10**8, rate=20, distributions=("constant",)),
    Case("pinned", 10**6, ratio=0.8, distributions=("gaussian",)),
    Case("pageable", 10**6, distributions=("gaussian",)),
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


def run_program(program: Path, rows: int) -> dict[str, Times]:
    keys = [case.key(name) for case in [*FILLS, *READS.values()] for name in case.distributions]
    done = subprocess.run([program, str(rows), *keys], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{program} failed")
    times: dict[str, Times] = defaultdict(dict)
    for line in done.stdout.splitlines():
        key, who, seconds = line.split("\t")
        times[key][who] = float(seconds)
    return times


def run_peers(case: Case, distribution: str, rows: int) -> Times:
    import peers  # Late, so that --help works without a GPU.

    if case.kind not in ("counts", "weighted") or not case.ratio:
        return {}
    weighted = case.kind == "weighted"
    return peers.time_peers(
        peers.make_input(rows, case.bins, case.rank, distribution, case.dtype, weighted)
    )


def table_row(case: Case, distribution: str, rows: int, times: Times) -> str:
    rates = {who: rows / seconds / 1e9 for who, seconds in times.items()}
    ours = rates.pop("binfleet")
    ranked = sorted(rates.items(), key=lambda item: -item[1])
    ratio = ours / ranked[0][1] if ranked else 0
    target = f"{case.ratio:g} x" if case.ratio else f"{case.rate:g}" if case.rate else ""
    if ratio < case.ratio or ours < case.rate:
        target += ", missed"
    others = ", ".join(f"{who} {rate:.3g}" for who, rate in ranked)
    cells = [case.label(), distribution, f"{ours:.3g}", others, f"{ratio:.2f}" if ranked else ""]
    return f"| {' | '.join([*cells, target])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "build/bin/kernel_bench"
    parser.add_argument("--program", type=Path, default=default, help="the built kernel_bench")
    parser.add_argument("--rows", type=int, default=2**28, help="entries in each fill")
    args = parser.parse_args()
    if not args.program.is_file():
        parser.error(f"{args.program} is missing; build it where nvcc is on the PATH")
    times = run_program(args.program.resolve(), args.rows)

    print(f"Billions of entries a second, {args.rows:,} entries in each fill.\n")
    print("| Fill, bins | Input | binfleet | Peers | x the best | Target |")
    print("|---|---|--:|---|--:|---|")
    for case in FILLS:
        for name in case.distributions:
            measured = times[case.key(name)] | run_peers(case, name, args.rows)
            print(table_row(case, name, args.rows, measured), flush=True)
    print("\n| Cells | Reduced to | Milliseconds |\n|---|---|--:|")
    for cells, case in READS.items():
        for result, seconds in times[case.key("uniform")].items():
            print(f"| {cells} | {result} | {seconds * 1e3:.1f} |")


if __name__ == "__main__":
    main()
