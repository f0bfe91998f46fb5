"""Measures the coordinator's threads and resident memory under 10,000 open fill streams.

Stock gRPC clients open the streams over several connections. Each stream sends its header with a
key, and 100 rows for each of a small and a sharded histogram. Then all commit at once, and the
histograms and the ledger are checked against NumPy. It fails if a result is wrong, and marks a
missed target: under 100 threads and 1 GB. It needs grpcio-tools, and takes about 15 seconds.

    PYTHONPATH=build/python python bench/load/open_streams.py [--programs OTHER_BUILD/bin]
"""

import asyncio
import contextlib
import importlib
import runpy
import sys
import time
from typing import Any

import grpc
import hist
import numpy as np
import numpy.typing as npt
from measured_fleet import ROOT, MeasuredFleet, make_parser

import binfleet

runpy.run_path(str(ROOT / "examples/grpc/make_stubs.py"), run_name="__main__")
sys.path.append(str(ROOT / "examples/grpc"))
api = importlib.import_module("binfleet_v1.fleet_pb2")
stubs = importlib.import_module("binfleet_v1.fleet_pb2_grpc")

Bins = dict[str, npt.NDArray[np.int32]]  # For each histogram, a row of bins for each stream.

BOOK = "streams"
BINS = {"small": 100, "sharded": 1_000_000}
ROWS = 100
MAX_THREADS, MAX_BYTES = 100, 1e9
# A gRPC server cancels calls when over a thousand wait to be accepted.
OPENED_AT_ONCE = 500


def opening(stream: int, bins: Bins) -> Any:
    batches = [
        {
            "histogram": name,
            "events": {"columns": [{"array": {"type": "TYPE_INT32", "data": x[stream].tobytes()}}]},
        }
        for name, x in bins.items()
    ]
    task = {"book": {"name": BOOK}, "key": {"name": f"stream {stream}"}}
    return api.FillRequest(task=task, batches=batches)


async def await_staged(fleet: MeasuredFleet) -> None:
    """Until the coordinator has taken in what was sent, so that its staged bytes stay the same."""
    before = -1
    while (now := fleet.fleet.status().staged_bytes) != before:
        before = now
        await asyncio.sleep(0.5)


async def commit(call: Any) -> None:
    await call.write(api.FillRequest(commit=True))
    await call.done_writing()
    await call


def report(when: str, threads: int, kibibytes: int, seconds: float) -> None:
    missed = "missed" if threads >= MAX_THREADS or kibibytes * 1024 >= MAX_BYTES else ""
    print(f"| {when} | {threads} | {kibibytes * 1024 / 1e6:.0f} | {seconds:.1f} | {missed} |")


async def run_streams(fleet: MeasuredFleet, bins: Bins, streams: int, connections: int) -> None:
    status = fleet.coordinator_status
    print("| coordinator | threads | resident MB | seconds | target |\n|---|---|---|---|---|")
    report("idle", status("Threads"), status("VmRSS"), 0)
    async with contextlib.AsyncExitStack() as stack:
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        channels = [grpc.aio.insecure_channel(fleet.address, options) for _ in range(connections)]
        clients = [stubs.FleetStub(await stack.enter_async_context(one)) for one in channels]

        start, calls = time.perf_counter(), []
        for first in range(0, streams, OPENED_AT_ONCE):
            numbers = range(first, min(first + OPENED_AT_ONCE, streams))
            calls += [clients[number % connections].Fill() for number in numbers]
            await asyncio.gather(*(calls[n].write(opening(n, bins)) for n in numbers))
        seconds = time.perf_counter() - start
        await await_staged(fleet)
        if any(call.done() for call in calls):
            raise SystemExit("a stream ended before its commit")
        report(f"{streams:,} open streams", status("Threads"), status("VmRSS"), seconds)

        start, threads = time.perf_counter(), 0
        commits = asyncio.gather(*map(commit, calls))
        while not commits.done():
            threads = max(threads, status("Threads"))
            await asyncio.wait([commits], timeout=0.02)
        await commits
        report("peak, while all commit", threads, status("VmHWM"), time.perf_counter() - start)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--connections", type=int, default=16)
    parser.add_argument("--durable", action="store_true", help="give the fleet data directories")
    arguments = parser.parse_args()
    streams = arguments.streams
    random = np.random.default_rng(0)
    bins = {name: random.integers(0, n, (streams, ROWS), np.int32) for name, n in BINS.items()}
    limit = f"--stream-limit={streams + 100}"
    with MeasuredFleet(arguments, limit, durable=arguments.durable) as fleet:
        templates = {name: binfleet.Spec(hist.axis.Integer(0, n)) for name, n in BINS.items()}
        book = fleet.fleet.book(BOOK, templates)
        asyncio.run(run_streams(fleet, bins, streams, arguments.connections))
        for name, x in bins.items():
            expected = np.bincount(x.ravel(), minlength=BINS[name])
            if not np.array_equal(book[name].to_hist().values(), expected):
                raise SystemExit(f"the histogram {name!r} is wrong")
        if sorted(key.name for key in book.tasks()) != sorted(
            f"stream {number}" for number in range(streams)
        ):
            raise SystemExit("the ledger is wrong")


if __name__ == "__main__":
    main()
