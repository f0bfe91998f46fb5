"""What a client may send and hold."""

import re
import socket
import time
from pathlib import Path

import grpc
import hist
import pytest
from daemons import REFLECTION, SPEC, WAIT_SECONDS, booking, call, eventually, outcome, start

import binfleet

MIB = 2**20
OPENING = {"task": {"book": {"name": "book"}}}


def task_of(rows):
    column = {"axis": "x", "array": {"type": "TYPE_FLOAT64", "data": bytes(8 * rows)}}
    batch = {"histogram": "h", "events": {"columns": [column]}}
    return OPENING | {"batches": [batch], "commit": True}


def serve_a_book(programs, *flags):
    coordinator = programs.coordinator(*flags)
    programs.worker(coordinator)
    channel = programs.enter_context(coordinator.channel())
    call(channel, "CreateBook", booking("book"))
    return coordinator, channel


def tasks_counted(channel):
    return call(channel, "ListBooks")[0].tasks


def peak_bytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


def test_the_size_of_a_message(programs):
    _, channel = serve_a_book(programs)
    code, message = outcome(channel, "Fill", task_of(8 * MIB))
    assert code == "RESOURCE_EXHAUSTED"
    assert str(64 * MIB) in message
    assert outcome(channel, "Fill", task_of(8 * MIB - 100)) == ("OK", "")
    assert tasks_counted(channel) == 1


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_message_is_refused_and_not_inflated(programs, compression):
    coordinator, channel = serve_a_book(programs)
    before = peak_bytes(coordinator)
    large = "a" * (80 * MIB)
    for method, request in ("Fill", task_of(10 * MIB)), ("GetBook", {"book": {"name": large}}):
        code, message = outcome(channel, method, request, compression=compression)
        assert code == "UNIMPLEMENTED"
        assert compression.name.lower() in message
    assert peak_bytes(coordinator) - before < 32 * MIB
    assert tasks_counted(channel) == 0


def test_a_strangers_message_is_not_taken_in(secured):
    before = peak_bytes(secured.coordinator)
    large = "a" * (60 * MIB)
    assert outcome(secured.channel, "GetBook", {"book": {"name": large}})[0] == "UNAUTHENTICATED"
    assert outcome(secured.channel, "grpc.health.v1.Health/Check", {"service": large})[0] == "OK"
    reflection = secured.channel.stream_stream(REFLECTION)
    assert reflection(iter([large.encode()]), timeout=WAIT_SECONDS).code().name == "UNAUTHENTICATED"
    assert peak_bytes(secured.coordinator) - before < 32 * MIB


def test_names_labels_keys_and_axes(programs):
    _, channel = serve_a_book(programs)

    def book_with(name, *axes):
        return {"name": name, "histograms": [{"name": "h", "spec": {"axes": axes}}]}

    def requests(extra):
        text = "a" * (4096 + extra)
        axes = [{"name": f"x{i}", "boolean": {}} for i in range(32 + extra)]
        yield "4096", "CreateBook", book_with(text, *SPEC["axes"])
        yield "4096", "CreateBook", book_with(f"l{extra}", {"str_category": {"labels": [text]}})
        yield "4096", "Fill", {"task": OPENING["task"] | {"key": {"name": text}}, "commit": True}
        yield "32", "CreateBook", book_with(f"x{extra}", *axes)

    for _, method, request in requests(0):
        assert outcome(channel, method, request) == ("OK", "")
    for limit, method, request in requests(1):
        code, message = outcome(channel, method, request)
        assert code == "INVALID_ARGUMENT"
        assert limit in message


def test_open_streams(programs, silence):
    coordinator, channel = serve_a_book(programs, "--stream-limit", "3", "--worker-timeout", "1")
    fills = []

    def full():
        # One that met the probe, or the end of an earlier call, has been refused.
        fills[:] = [fill for fill in fills if not fill.done()]
        fills.extend(start(channel, "Fill", silence(OPENING)) for _ in range(3 - len(fills)))
        time.sleep(0.2)
        return outcome(channel, "GetStatus")[0] != "OK"

    eventually(full)
    refusal = "UNAVAILABLE", "3 calls are open, which is the coordinator's --stream-limit"
    with coordinator.channel() as another:
        assert outcome(another, "Fill", task_of(1)) == refusal
        assert outcome(another, "grpc.health.v1.Health/Check") == ("OK", "")
        programs.worker(coordinator)
    time.sleep(2)  # Past the --worker-timeout.

    for fill in fills:
        fill.cancel()
    eventually(lambda: outcome(channel, "Fill", task_of(1))[0] == "OK")
    workers = call(channel, "GetStatus")[0].workers
    assert [(worker.id, worker.away) for worker in workers] == [(1, False), (2, False)]


def test_calls_that_send_nothing_are_ended(programs, silence):
    flags = "--read-timeout", "0.5", "--task-timeout", "0.5", "--idle-timeout", "1"
    coordinator = programs.coordinator(*flags)
    worker = programs.worker(coordinator, "--idle-timeout", "1")
    with coordinator.channel() as channel, worker.channel() as worker_channel:
        call(channel, "CreateBook", booking("book"))
        stalled = [
            start(channel, "GetBook", silence()),
            start(channel, "Read", silence()),
            start(channel, "Fill", silence()),
            start(channel, "Fill", silence(OPENING)),
            start(channel, "Fill", silence(task_of(1) | {"commit": False})),
            start(channel, "binfleet.worker.v1.Registry/Heartbeat", silence()),
            start(worker_channel, "binfleet.worker.v1.Worker/Apply", silence()),
            channel.stream_stream(REFLECTION)(silence(), timeout=WAIT_SECONDS),
        ]
        assert [each.code().name for each in stalled] == ["CANCELLED"] * len(stalled)
        assert tasks_counted(channel) == 0


@pytest.mark.parametrize(
    "greeting",
    [b"", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])],
    ids=["silent", "greeted"],
)
def test_an_idle_connection_is_closed(programs, greeting):
    host, port = programs.coordinator("--idle-timeout", "1").address.split(":")
    with socket.create_connection((host, port), timeout=WAIT_SECONDS) as connection:
        connection.sendall(greeting)
        received = b""
        while piece := connection.recv(4096):
            received += piece
            # gRPC pings before it hangs up, and gives a peer that does not answer 20 s.
            if piece[-17:-8] == bytes([0, 0, 8, 6, 0, 0, 0, 0, 0]):
                connection.sendall(bytes([0, 0, 8, 6, 1, 0, 0, 0, 0]) + piece[-8:])
    settings_accepted = bytes([0, 0, 0, 4, 1, 0, 0, 0, 0])
    assert (settings_accepted in received) == bool(greeting)


def test_clients_and_workers_come_back_after_idling(programs):
    coordinator = programs.coordinator("--idle-timeout", "1")
    programs.worker(coordinator, "--idle-timeout", "1")
    book = binfleet.connect(coordinator.address).book(
        "b", {"h": hist.Hist.new.Reg(2, 0, 1).Int64()}
    )
    book["h"].fill([0.1])
    time.sleep(2.5)
    book["h"].fill([0.7])
    assert book["h"].values().tolist() == [1, 1]


def test_the_number_of_books_is_limited(programs):
    fleet = binfleet.connect(programs.coordinator().address)
    templates = {"h": binfleet.Spec(hist.axis.Boolean())}
    for number in range(10_000):
        fleet.book(str(number), templates)
    with pytest.raises(binfleet.Error, match="limit of 10000 books"):
        fleet.book("one more", templates)
    fleet.book("0", templates, exist_ok=True).delete()
    fleet.book("one more", templates)
