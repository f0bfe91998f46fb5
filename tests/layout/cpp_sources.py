"""The product's C++ and CUDA files."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("client", "core", "kernels", "proto", "rpc", "server")


def sources():
    """Each file's path from the root, and its text."""
    for folder in FOLDERS:
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".h", ".cc", ".cu", ".cuh"):
                yield path.relative_to(ROOT), path.read_text()
