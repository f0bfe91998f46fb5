"""Stands in for micromamba where that is missing: install_from_conda.py PREFIX PACKAGE..."""

import asyncio
import sys

import rattler


async def install(prefix: str, *packages: str) -> None:
    host = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=host)
    # Given none as installed, it removes nothing that is in the prefix.
    await rattler.install(records, prefix, installed_packages=[], show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
