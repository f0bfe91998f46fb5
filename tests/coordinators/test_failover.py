"""Another coordinator takes the lead, and no client notices."""

import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import numpy as np
import pytest
from cluster import Ramp, Twin
from daemons import call, eventually, outcome, start
from several import Several, create, events, frozen, messages, send


@contextlib.contextmanager
def filling(fleet):
    """Runs small and large tasks, and gives a function that waits until more have counted."""
    books, done = (Twin(fleet), Ramp(fleet, "ramp", 0.5)), threading.Event()

    def fill(book):
        while not done.wait(0.02):
            book.run()

    def await_tasks():
        small, large = len(books[0].keys) + 2, books[1].tasks + 2
        eventually(
            lambda: (
                any(one.done() for one in fills)
                or (len(books[0].keys) >= small and books[1].tasks >= large)
            )
        )

    with ThreadPoolExecutor() as pool:
        fills = [pool.submit(fill, book) for book in books]
        try:
            await_tasks()
            yield await_tasks
            await_tasks()
        finally:
            done.set()
    for one, book in zip(fills, books, strict=True):
        one.result()
        book.check()


# A lease that never runs out shows that SIGTERM hands it over.
@pytest.mark.parametrize(
    ("how", "lease"), [(signal.SIGKILL, 1.5), (signal.SIGTERM, 600)], ids=["kill", "term"]
)
def test_the_lead_ends_twice(programs, postgres, s3, how, lease):
    several = Several(programs, postgres, s3, ["--checkpoint-interval=0.5"], lease).start(3, 2)
    with filling(several.connect()) as await_tasks:
        for _ in range(2):
            several.stop(several.lead(), how=how)
            await_tasks()
    assert several.connect().status().term >= 3
    several.check_no_secret_shows()


def test_a_woken_lead_answers_nothing_stale(programs, postgres):
    several = Several(programs, postgres, lease=1.5).start(2)
    old = several.lead()
    (other,) = (one for one in several.coordinators if one is not old)
    fleet, row = several.connect(other), events(np.array([1]))
    with old.channel() as channel:
        book, gone = create(channel, "book", id=7), create(channel, "gone")
        assert send(channel, messages(book, row, key="a")) == "counted"
        assert fleet["book"]["h"].sum() == 1
        with frozen(old):
            eventually(lambda: several.metric(other, "lead") == 1)
            with other.channel() as new:
                assert create(new, "book", id=7) == book
                assert send(new, messages(book, row, key="b")) == "counted"
                create(new, "new")
            fleet["gone"].delete()
            # These wait in its socket.
            requests = [(one, {"book": book}) for one in ("GetBookSummary", "ListTasks", "Read")]
            requests += [("GetBook", {"book": {"name": name}}) for name in ("gone", "new")]
            requests += [("ListBooks", {}), ("FindTask", {"book": book, "key": {"name": "b"}})]
            requests += [("Fill", {"task": {"book": gone}, "commit": True})]
            waiting = [start(channel, method, [fields]) for method, fields in requests]
            assert outcome(channel, "GetStatus", timeout=0.2)[0] == "DEADLINE_EXCEEDED"
        for request, answers in zip(requests, waiting, strict=True):
            try:
                given = list(answers)
            except grpc.RpcError as error:
                given = error.code().name, error.details()
                if given[0] == "UNAVAILABLE":
                    continue
            with other.channel() as new:
                ended = outcome(new, *request)
                assert given == (call(new, *request) if ended[0] == "OK" else ended), request
    several.await_followers()
    Ramp(several.connect(old), "ramp", 1).run().check()
    assert fleet["book"]["h"].sum() == 2


def test_the_database_restarts(programs, own_postgres):
    def says_why(channel):
        code, message = outcome(channel, "ListBooks")
        assert code == "UNAVAILABLE"
        cause = f"no coordinator leads just now: postgresql://{own_postgres.address}"
        return cause in several.without_secrets(message)

    several = Several(programs, own_postgres).start(2)
    with filling(several.connect()) as await_tasks:
        own_postgres.restart()
        await_tasks()
        own_postgres.kill()
        for coordinator in several.coordinators:
            with coordinator.channel() as channel:
                eventually(partial(says_why, channel))
        own_postgres.start()
    several.check_no_secret_shows()


def test_coordinators_stop_while_the_database_is_away(programs, own_postgres):
    several = Several(programs, own_postgres).start(2)
    Twin(several.connect()).run()
    own_postgres.kill()
    several.stop(*several.coordinators, how=signal.SIGTERM)
    assert own_postgres.address in several.refusal()


def test_a_read_that_a_failover_cuts_off_may_be_tried_again(programs, postgres):
    several = Several(programs, postgres).start(2)
    lead, follower = several.coordinators
    Ramp(several.connect(lead), "ramp", 8).run()
    small_window = [("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(follower.address, small_window) as channel:
        answers = start(channel, "Read", [{"book": {"name": "ramp"}}])
        next(answers), next(answers)
        several.stop(lead, how=signal.SIGTERM)
        eventually(lambda: several.metric(follower, "lead") == 1)
        with pytest.raises(grpc.RpcError):
            list(answers)
        assert answers.code() == grpc.StatusCode.UNAVAILABLE
