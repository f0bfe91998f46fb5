"""Times fleets of several coordinators beside their peers, and prints Markdown tables.

  failover     kills the lead of three, with a million tasks in the ledger and with next to none
  small_tasks  commits from 64 clients on PostgreSQL, at the lead and spread, and on SQLite
  scaling      fills through one coordinator and through four, each held to one core

It starts PostgreSQL itself, needs 16 cores, and marks each missed target. A part fails if a result
is wrong, and the others still run. `--tiny --device cpu` only shows that they work.
"""

import argparse
import json
import sys
import tempfile
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "bench/service"), str(ROOT / "tests")]

from failover import failover  # noqa: E402
from running_fleet import Setup  # noqa: E402
from scaling import scaling  # noqa: E402
from service_bench import Json, Row, print_row  # noqa: E402
from small_tasks import small_tasks  # noqa: E402

PARTS = {part.__name__: part for part in (failover, small_tasks, scaling)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--programs", type=Path, default=ROOT / "build/bin", help="binfleetd and service_bench")
    add("--device", default="cuda", help="the workers'")
    add("--scratch", type=Path, default=Path(), help="on the disk to measure")
    add("--memory-folder", type=Path, default=Path("/dev/shm"), help="for the store of scaling")
    add("--one-by-one", action="store_true", help="failover commits each task of its ledger")
    add("--tiny", action="store_true", help="a hundredth of the work")
    add("--json", type=Path, help="also write the rows, and every pass, here")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    tables: dict[str, list[Row]] = {}
    runs: list[Json] = []
    failed = []
    for name in arguments.parts:
        print(f"\n## {name}\n", flush=True)
        rows = tables[name] = []
        start = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
                setup = Setup(
                    arguments.programs.resolve(),
                    arguments.device,
                    Path(folder).resolve(),
                    arguments.memory_folder,
                    arguments.one_by_one,
                    arguments.tiny,
                    runs,
                )
                for row in PARTS[name](setup):
                    print_row(row, with_header=not rows)
                    rows.append(row)
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"\nIt took {time.monotonic() - start:.0f} s.", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(tables | {"runs": runs}, indent=1))
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
