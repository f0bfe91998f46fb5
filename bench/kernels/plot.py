"""Draws the rows that `run.py --json` wrote, for docs/performance.md."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

PEERS = {
    "CUB": ("CUB", "s"),
    "torch": ("PyTorch", "^"),
    "cupy": ("CuPy", "D"),
    "cuda-histogram": ("cuda-histogram", "v"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    rows = [
        row
        for row in json.loads(args.rows.read_text())["fills"]
        if row["input"] == "gaussian" and row["fill"].startswith(("counts", "weighted"))
    ]

    figure, axes = plt.subplots(figsize=(8, 4.6), layout="constrained")
    places = range(len(rows))
    axes.scatter([row["binfleet"] for row in rows], places, s=80, label="binfleet", zorder=3)
    for prefix, (name, marker) in PEERS.items():
        best = {
            place: max(rates)
            for place, row in enumerate(rows)
            if (rates := [rate for peer, rate in row["peers"].items() if peer.startswith(prefix)])
        }
        axes.scatter(list(best.values()), list(best), s=24, marker=marker, label=name, zorder=4)
    axes.set_yticks(places, [row["fill"] for row in rows])
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="billions of entries a second, Gaussian input", ylabel="fill, bins")
    axes.grid(color="0.9")
    axes.legend(loc="lower right")
    figure.savefig(args.picture, dpi=110)


if __name__ == "__main__":
    main()
