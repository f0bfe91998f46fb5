"""Times scattered fills of a binfleet.Hist on one core, beside ROOT's THnSparse in C++.

micromamba create -p ./root -c conda-forge root_base
python bench/sparse/thnsparse_bench.py --root ./root
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from scattered import (
    BINS,
    RANK,
    check_ends,
    chunks,
    draw,
    report,
    resident_bytes,
    sum_onto_ends,
    wide_spec,
)

import binfleet


def run_root(prefix: Path, rows: np.ndarray) -> list[float]:
    """What thnsparse_fill.cc prints."""
    flags = subprocess.check_output([prefix / "bin/root-config", "--cflags", "--libs"], text=True)
    source = Path(__file__).with_name("thnsparse_fill.cc")
    with tempfile.TemporaryDirectory() as folder:
        program, data = Path(folder) / "fill", Path(folder) / "rows"
        subprocess.run(["c++", "-O2", source, "-o", program, *flags.split()], check=True)
        rows.tofile(data)
        return list(map(float, subprocess.check_output([program, data]).split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="where ROOT is installed")
    parser.add_argument("--rows", type=float, default=2e7)
    parser.add_argument("--call-rows", type=int, default=100_000)
    options = parser.parse_args()
    rows = int(options.rows)
    narrow, weight = draw(1, rows)
    columns = narrow.astype(np.float64)

    h = binfleet.Hist(wide_spec())
    before, start = resident_bytes(), time.process_time()
    for first, size in chunks(rows, options.call_rows):
        h.fill(*columns[:, first : first + size], weight=weight[first : first + size])
    h[(0,) * RANK]  # A read finishes what the fills have put off.
    seconds, memory = time.process_time() - start, resident_bytes() - before

    peer_seconds, peer_memory, count, *sums = run_root(
        options.root.resolve(), np.column_stack([*columns, weight])
    )
    check_ends(h.project("a", "j").to_hist(), sum_onto_ends(columns, weight))
    indices, cells = h.to_coo()
    numbers = np.unique(np.ravel_multi_index(tuple(narrow.astype(np.uint8)), (BINS,) * RANK))
    np.testing.assert_array_equal(np.ravel_multi_index(tuple(indices), (BINS,) * RANK), numbers)
    np.testing.assert_array_equal(len(cells), count)
    np.testing.assert_allclose([cells.value.sum(), cells.variance.sum()], sums, rtol=1e-10)

    print("| Case | Result | Target |\n|---|--:|---|")
    report("binfleet", rows / seconds / 1e6, "M rows/s")
    report("THnSparse", rows / peer_seconds / 1e6, "M rows/s")
    report("their ratio", peer_seconds / seconds, "times", above=5)
    report("binfleet's memory", memory / count, "B a cell", below=round(peer_memory / count, 1))
    report("THnSparse's", peer_memory / count, "B a cell")


if __name__ == "__main__":
    main()
