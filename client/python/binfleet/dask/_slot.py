"""What a Dask worker was promised, and which memory and GPUs it shares with others."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import dask.config
import psutil
from distributed import Worker

# HTCondor, PBS, LSF and Grid Engine.
_JOB_VARIABLES = "_CONDOR_SCRATCH_DIR", "PBS_JOBID", "LSB_JOBID", "SGE_JOB_SPOOL_DIR"


@dataclass(frozen=True)
class Pool:
    """Memory that processes share: a host, a cgroup, a batch job or a GPU."""

    name: str  # The same for all who share it.
    size: int | None  # None is a batch job that is taken to have just its Dask workers' limits.


@dataclass(frozen=True)
class Slot:
    worker_id: str
    limit: int | None  # Dask's memory_limit.
    usable: float  # The share of the limit at which Dask kills the worker.
    pools: tuple[Pool, ...]  # The host comes first.
    host_used: int = 0  # By all processes.
    taken: int = 0  # Host memory of other fleets' workers beside this Dask worker.
    gpus: tuple[Pool, ...] = ()
    gpu_limit: int = 0  # dask-cuda's device_memory_limit, which is for the first GPU.


def describe(worker: Worker, taken: int, with_gpus: bool) -> Slot:
    memory = psutil.virtual_memory()
    gpu_limit = getattr(getattr(worker.data, "device_buffer", None), "n", 0)
    return Slot(
        worker_id=worker.id,
        limit=worker.memory_manager.memory_limit,
        usable=dask.config.get("distributed.worker.memory.terminate") or 1.0,
        pools=own_pools(),
        host_used=memory.total - memory.available,
        taken=taken,
        gpus=_list_gpus() if with_gpus else (),
        gpu_limit=int(gpu_limit or 0),
    )


def own_pools(
    root: Path = Path("/"), variables: Mapping[str, str] = os.environ
) -> tuple[Pool, ...]:
    host = (root / "proc/sys/kernel/random/boot_id").read_text().strip()
    pools = [("host", psutil.virtual_memory().total), *_cgroups(root), *_batch_jobs(variables)]
    return tuple(Pool(f"{host} {name}", size) for name, size in pools)


def _cgroups(root: Path) -> list[tuple[str, int | None]]:
    """Those with a limit. Containers all call theirs "/", so the name is that of the inode."""
    found: list[tuple[str, int | None]] = []
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for folder in own, *own.parents:
            for name in "memory.max", "memory.limit_in_bytes":
                file = root / "sys/fs/cgroup" / controllers / folder / name
                with contextlib.suppress(OSError, ValueError):  # No limit is "max".
                    if 0 < (size := int(file.read_text())) < psutil.virtual_memory().total:
                        found.append((f"cgroup {file.parent.stat().st_ino}", size))
    return found


def _batch_jobs(variables: Mapping[str, str]) -> list[tuple[str, int | None]]:
    """Many sites set no cgroup, and the rest of the host still belongs to other jobs."""
    if job := variables.get("SLURM_JOB_ID"):
        per_node, per_cpu, cpus = (
            int(variables.get(f"SLURM_{name}") or 0)
            for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
        )
        return [(f"job {job}", (per_node or per_cpu * cpus) << 20 or None)]
    return [(f"job {variables[name]}", None) for name in _JOB_VARIABLES if name in variables]


def _list_gpus() -> tuple[Pool, ...]:
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_list_gpus.py"))]
    lines = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.splitlines()
    return tuple(Pool(uuid, int(size)) for uuid, size in map(str.split, lines))
