"""Books a histogram, streams raw events into it and reads it back, with stock grpcio alone.

usage: python make_stubs.py && python stream_events.py [HOST:PORT]
"""

import random
import struct
import sys
from collections.abc import Iterator

import grpc
from binfleet_v1.batch_pb2 import Array, Batch, Column, Events
from binfleet_v1.fleet_pb2 import (
    Booking,
    BookRef,
    CreateBookRequest,
    FillRequest,
    ReadRequest,
    Task,
    TaskKey,
)
from binfleet_v1.fleet_pb2_grpc import FleetStub
from binfleet_v1.histogram_pb2 import STORAGE_INT64, Axis, RegularAxis, Spec

MASS = RegularAxis(bins=20, start=80, stop=100)
BATCHES = 10
ROWS_PER_BATCH = 100_000


def fill_requests(book: BookRef) -> Iterator[FillRequest]:
    """One task. gRPC asks for the next message only as fast as the fleet takes them."""
    yield FillRequest(task=Task(book=book, key=TaskKey(name="run-1")))
    generator = random.Random(1)
    for _ in range(BATCHES):
        masses = [generator.gauss(91.2, 2.5) for _ in range(ROWS_PER_BATCH)]
        array = Array(type=Array.TYPE_FLOAT64, data=struct.pack(f"<{len(masses)}d", *masses))
        events = Events(columns=[Column(axis="mass", array=array)])
        yield FillRequest(batches=[Batch(histogram="mass", events=events)])
    yield FillRequest(commit=True)


def read_counts(fleet: FleetStub, book: BookRef) -> list[int]:
    """The cells of the book's one histogram: underflow, the bins, then overflow."""
    counts = [0] * (MASS.bins + 2)
    for response in fleet.Read(ReadRequest(book=book)):
        dense, sparse = response.batch.dense, response.batch.sparse  # At most one has cells.
        for index, (count,) in enumerate(struct.iter_unpack("<q", dense.cells), dense.first):
            counts[index] = count
        indices = struct.iter_unpack("<Q", sparse.indices.data)
        for (index,), (count,) in zip(indices, struct.iter_unpack("<q", sparse.cells), strict=True):
            counts[index] = count
    return counts


def main(address: str = "127.0.0.1:7460") -> None:
    with grpc.insecure_channel(address) as channel:
        fleet = FleetStub(channel)
        spec = Spec(axes=[Axis(name="mass", regular=MASS)], storage=STORAGE_INT64)
        booking = Booking(name="mass", spec=spec)
        request = CreateBookRequest(name="example", histograms=[booking], exist_ok=True)
        book = fleet.CreateBook(request).ref
        answer = fleet.Fill(fill_requests(book))
        print("run-1 was counted before" if answer.duplicate else "run-1 is counted")
        print(read_counts(fleet, book))


if __name__ == "__main__":
    main(*sys.argv[1:])
