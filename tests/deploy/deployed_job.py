"""What a user does with a fleet, whichever way it was deployed."""

import http.client
import ssl

import boost_histogram as bh
import hist
import numpy as np

import binfleet

AXES = hist.axis.Regular(2000, 0, 1, name="x"), hist.axis.Regular(500, 0, 1, name="y")


def rows(task):
    random = np.random.default_rng(task)
    return random.random(5000), random.random(5000), random.integers(1, 9, 5000) / 4


def run_job(fleet, tasks):
    """Fills tasks 0 to `tasks`, of which some may count already, and checks the sum."""
    specs = {"large": binfleet.Spec(*AXES), "small": binfleet.Spec(AXES[0])}
    book = fleet.book("job", specs, exist_ok=True)
    expected = bh.Histogram(*(bh.axis.Regular(len(axis), 0, 1) for axis in AXES))
    for number in range(tasks):
        x, y, weight = rows(number)
        expected.fill(x, y, weight=weight)
        with book.task(f"task {number}") as task:
            task["large"].fill(x=x, y=y, weight=weight)
            task["small"].fill(x=x, weight=weight)
    for name, cells in ("large", expected), ("small", expected.project(0)):
        assert np.array_equal(book[name].to_hist().values(flow=True), cells.values(flow=True))


def resume_job(fleet, done):
    assert len(fleet["job"].tasks()) == done
    run_job(fleet, done + 1)


def large_job(fleet, name):
    """A task that is too large for the log, so that its coordinator routes and stores it."""
    x, y = np.random.default_rng(0).random((2, 100_000))
    histogram = fleet.book(name, {"h": binfleet.Spec(*AXES)})["h"]
    histogram.fill(x=x, y=y)
    expected = hist.Hist(*AXES).fill(x=x, y=y)
    assert np.array_equal(histogram.to_hist().values(flow=True), expected.values(flow=True))


def metrics_status(address, tls_ca, token=None, name="localhost"):
    """The HTTP status of /metrics, for a client that knows the coordinator as `name`."""
    connection = http.client.HTTPConnection(address, timeout=60)
    connection.connect()
    tls = ssl.create_default_context(cafile=tls_ca)
    with tls.wrap_socket(connection.sock, server_hostname=name) as connection.sock:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request("GET", "/metrics", headers=headers)
        return connection.getresponse().status
