"""Runs clang-tidy in parallel over a finished build, and remembers which inputs were clean.

A result is reused only if clang-tidy, its settings, the compile command and every file that the
source includes are the same. Paths count from the repository, so checkouts share results.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLEAN = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "binfleet" / "tidy"


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


@functools.cache
def version() -> str:
    return subprocess.check_output(["clang-tidy", "--version"], text=True)


def inputs(build: Path, command: str) -> list[Path]:
    """The source that `command` compiled, and all that it included."""
    words = shlex.split(command)
    target = words[words.index("-o") + 1]
    record = subprocess.check_output(["ninja", "-t", "deps", target], cwd=build, text=True)
    heading, *paths = record.strip().splitlines()
    if not heading.endswith("(VALID)"):
        sys.exit(f"{target} is not built")
    return [build / path.strip() for path in paths]


def sources_in(unit: Path) -> list[Path]:
    """The files that CMake has joined in a unity build, or else the file itself."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name).resolve() for name in re.findall(r'#include "(.*)"', unit.read_text())]


def is_clean(build: Path, source: Path, command: str) -> bool:
    files = [ROOT / ".clang-tidy", *inputs(build, command)]
    key = [version(), command.replace(str(ROOT), ""), *map(digest, files)]
    mark = CLEAN / hashlib.sha256("\n".join(key).encode()).hexdigest()
    if mark.exists():
        return True
    result = subprocess.run(
        ["clang-tidy", "--quiet", "-p", build, source], capture_output=True, text=True
    )
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return False
    mark.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("build", type=Path)
    parser.add_argument("sources", type=Path, nargs="+")
    args = parser.parse_args()

    entries = json.loads((args.build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    unit_of = {source: unit for unit in commands for source in sources_in(unit)}
    for source in args.sources:
        if source.resolve() not in unit_of:
            print(f"skipped {source}, which this build does not compile")
    built = sorted({unit_of[path] for path in map(Path.resolve, args.sources) if path in unit_of})

    CLEAN.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        clean = sum(pool.map(lambda s: is_clean(args.build, s, commands[s]), built))
    print(f"{clean} of {len(built)} translation units are clean")
    return 0 if clean == len(built) else 1


if __name__ == "__main__":
    sys.exit(main())
