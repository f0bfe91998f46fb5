"""Times CuPy, PyTorch and cuda-histogram on input that is on the GPU, and checks their results."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cuda_histogram  # type: ignore[import-not-found,unused-ignore]
import cupy  # type: ignore[import-not-found,unused-ignore]
import torch  # type: ignore[import-not-found,unused-ignore]

LIMIT = 4.0  # Every axis spans [-LIMIT, LIMIT), as in helpers.h.
RUNS = 6  # The first warms up, and the median of the others counts.
KEEPS_SUMS = "cuda-histogram"  # This peer adds each run to the last, as binfleet does.

Array = Any
Peer = Callable[[], Array]


@dataclass(frozen=True)
class Input:
    coordinates: list[Array]
    weights: Array | None
    bins: int


def make_input(
    rows: int, bins: int, rank: int, distribution: str, dtype: str, weighted: bool
) -> Input:
    torch.manual_seed(1)
    coordinates = [torch.empty(rows, dtype=torch.float64, device="cuda") for _ in range(rank)]
    for x in coordinates:
        if distribution == "gaussian":
            x.normal_()
        else:
            x.uniform_(-LIMIT, LIMIT)
    weights = torch.empty_like(coordinates[0]).uniform_(0.5, 1.5) if weighted else None
    return Input([x.to(getattr(torch, dtype)) for x in coordinates], weights, bins)


def bin_numbers(x: Array, bins: int) -> Array:
    """Bins with two flow bins, in as few passes as PyTorch allows."""
    origin = torch.tensor(bins / 2 + 1, dtype=x.dtype, device="cuda")
    return torch.add(origin, x, alpha=bins / (2 * LIMIT)).clamp_(0, bins + 1).long()


def peers_for(data: Input) -> dict[str, Peer]:
    """Each returns the inner bins. Given weights, only cuda-histogram sums w^2 too."""
    x, w, bins = data.coordinates[0], data.weights, data.bins
    columns = [cupy.from_dlpack(column) for column in data.coordinates]
    cupy_w = None if w is None else cupy.from_dlpack(w)
    span = (-LIMIT, LIMIT)
    kept = cuda_histogram.Hist(*[cuda_histogram.axis.Regular(bins, *span) for _ in columns])

    def fill_kept() -> Array:
        kept.fill(*columns, weight=cupy_w)
        return kept.values()

    peers: dict[str, Peer] = {KEEPS_SUMS: fill_kept}
    if len(columns) > 1:
        sample = cupy.stack(columns, axis=1)
        spans = [span] * len(columns)
        return peers | {
            "cupy.histogramdd": lambda: cupy.histogramdd(sample, bins, spans, weights=cupy_w)[0]
        }
    peers["cupy.histogram"] = lambda: cupy.histogram(columns[0], bins, span, weights=cupy_w)[0]
    peers["torch.bincount"] = lambda: torch.bincount(bin_numbers(x, bins), w, bins + 2)[1:-1]
    if w is None:
        peers["torch.histc"] = lambda: torch.histc(x, bins, *span)
    return peers


def expected_sums(data: Input) -> Array:
    """The inner bins by sorting, which none of the peers does."""
    cells = torch.zeros_like(data.coordinates[0], dtype=torch.int64)
    inside = torch.ones_like(cells, dtype=torch.bool)
    for x in data.coordinates:
        index = ((x.double() + LIMIT) / (2 * LIMIT) * data.bins).floor().long()
        inside &= (index >= 0) & (index < data.bins)
        cells = cells * data.bins + index
    cells, order = cells[inside].sort()
    count = data.bins ** len(data.coordinates)
    starts = torch.searchsorted(cells, torch.arange(count + 1, device="cuda"))
    if data.weights is None:
        return starts.diff().double()
    return torch.nn.functional.pad(data.weights[inside][order].cumsum(0), (1, 0))[starts].diff()


def time_peers(data: Input) -> dict[str, float]:
    """Seconds for each peer."""
    expected = expected_sums(data)
    times = {}
    for name, peer in peers_for(data).items():
        seconds = []
        torch.cuda.synchronize()
        for _ in range(RUNS):
            start = time.perf_counter()
            result = peer()
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
        sums = torch.from_dlpack(result).flatten().double() / (RUNS if name == KEEPS_SUMS else 1)
        # Each rounds in its own way, which moves a few entries that lie on edges.
        moved = (sums - expected).abs().sum()
        if not moved <= 1e-4 * expected.sum():
            raise SystemExit(f"{name} is wrong for {data.bins} bins")
        times[name] = statistics.median(seconds[1:])
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
    return times
