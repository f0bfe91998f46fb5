"""Gives the worker beside each Dask worker a device, and memory that Dask was not promised."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from binfleet.dask._slot import Pool, Slot

MIN_MEMORY = 32 << 20
_GPU_OVERHEAD = 1 << 30  # A worker's CUDA context, working memory and NCCL.
_MIN_GPU_MEMORY = 256 << 20
# Cells get half of what is left. The rest is for the daemons themselves, nannies and the system.
_CELL_SHARE = 0.5
# A budget changes only by a restart, so it may be this far above its share as the cluster grows.
_SLACK = 1.5


@dataclass(frozen=True)
class Allotment:
    memory: int  # 0 means that there is no room for a worker.
    gpu: Pool | None = None
    ordinal: int = 0
    shares_gpu: bool = False


def allot(
    slots: Mapping[str, Slot],
    earlier: Mapping[str, Allotment],
    host_used: Mapping[str, int],
    memory: int | None = None,
) -> dict[str, Allotment]:
    """By Dask worker. An earlier allotment stays as long as there is room for it.

    `host_used` has the memory that other programs use, by pool. `memory` is the user's own choice.
    """
    gpu_room = _gpu_room(list(slots.values()))
    gpus = _choose_gpus(slots, earlier, gpu_room, memory or _MIN_GPU_MEMORY)
    on_gpu = Counter(gpus.values())
    members: dict[Pool, list[Slot]] = defaultdict(list)
    for slot in slots.values():
        for pool in set(slot.pools):
            members[pool].append(slot)
    shares = {
        pool: _CELL_SHARE * _left(pool, those, host_used.get(pool.name, 0)) / len(those)
        for pool, those in members.items()
    }

    allotments = {}
    seen: set[Pool] = set()
    for address, slot in slots.items():
        if gpu := gpus.get(address):
            share = max(gpu_room[gpu] // on_gpu[gpu] - _GPU_OVERHEAD, _MIN_GPU_MEMORY)
            fresh = Allotment(memory or share, gpu, slot.gpus.index(gpu), gpu in seen)
            seen.add(gpu)
        else:
            share = int(min(shares[pool] for pool in slot.pools))
            fresh = Allotment(memory or (share if share >= MIN_MEMORY else 0))
        old = earlier.get(address, fresh)
        stays = old.gpu == fresh.gpu and 0 < old.memory <= _SLACK * fresh.memory
        allotments[address] = old if stays else fresh
    return allotments


def _left(pool: Pool, slots: Sequence[Slot], used: int) -> float:
    """What the Dask workers in a pool can never use.

    By default Dask divides all memory among its workers, but kills each at 95% of its part. So the
    last 5% is left even then.
    """
    size = pool.size or sum(slot.limit or 0 for slot in slots)
    limits = [(slot.limit or size / 2 / len(slots), slot.usable) for slot in slots]
    total = sum(limit for limit, _ in limits)
    promised = sum(limit * usable for limit, usable in limits)
    margin = (total - promised) * size / max(total, size, 1)
    return max(size - used - promised, margin) - sum(slot.taken for slot in slots) / _CELL_SHARE


def _gpu_room(slots: Sequence[Slot]) -> dict[Pool, int]:
    """What the workers on each GPU may take together, since Dask's tasks may need it too."""
    left = {gpu: gpu.size or 0 for slot in slots for gpu in slot.gpus}
    for slot in slots:
        if slot.gpus:
            left[slot.gpus[0]] -= slot.gpu_limit
    return {gpu: size // 2 for gpu, size in left.items()}


def _choose_gpus(
    slots: Mapping[str, Slot],
    earlier: Mapping[str, Allotment],
    room: Mapping[Pool, int],
    least: int,
) -> dict[str, Pool]:
    """The emptiest that each sees. Ties go to its first, which dask-cuda makes its own."""
    chosen = {
        address: old.gpu
        for address, old in earlier.items()
        if old.gpu and address in slots and old.gpu in slots[address].gpus
    }
    counts = Counter(chosen.values())
    for address, slot in slots.items():
        if address in earlier or not slot.gpus:
            continue
        gpu = min(slot.gpus, key=counts.__getitem__)
        # A size that the user chose is tried on each GPU at least once.
        needed = (counts[gpu] + 1) * (_GPU_OVERHEAD + (least if counts[gpu] else _MIN_GPU_MEMORY))
        if needed <= room[gpu]:
            chosen[address] = gpu
            counts[gpu] += 1
    return chosen
