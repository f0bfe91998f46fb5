"""HTTP follows the same access rules as gRPC, and its limits hold."""

import http.client
import socket
from urllib.parse import urlsplit

import hist
import pytest
from daemons import eventually
from monitored import Monitored

SPEC = {"h": hist.Hist.new.Reg(2, 0, 1, name="x").Double()}
QUERY = {"book": "secret", "histogram": "h"}
DATA = "/metrics", "/data/status", "/data/histograms", "/data/plot"


@pytest.fixture(scope="module")
def locked(locked_fleet):
    for name in "a-1", "secret":
        locked_fleet.fleet.book(name, SPEC)
    return locked_fleet


@pytest.mark.parametrize("path", DATA)
def test_data_takes_a_token_that_may_read(locked, path):
    token = locked.token("read")
    assert locked.url.startswith("https://")
    assert locked.get(path, QUERY, token).status == 200
    assert locked.get(path, QUERY, Authorization=f"bearer {token}", Host="head").status == 200
    for answer in (
        locked.get(path, QUERY),
        locked.get(path, QUERY, token + "x"),
        locked.get(path, QUERY, Authorization=f"Basic {token}"),
        locked.get(path, QUERY | {"token": token, "access_token": token}),
    ):
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert "secret" not in answer.text
        assert "bft_" not in answer.text
    workers = (locked.keys / "worker" / "token").read_text().strip()
    assert locked.get(path, QUERY, workers).status == 403


def test_a_token_sees_only_its_books(locked):
    token = locked.token("a-read")
    for path in "/metrics", "/data/status":
        text = locked.get(path, token=token).text
        assert '"a-1"' in text
        assert "secret" not in text
    for path in "/data/histograms", "/data/plot":
        books = "a-1", "a-none", "secret", "none"
        codes = [locked.get(path, QUERY | {"book": book}, token).status for book in books]
        assert codes == [200, 404, 403, 403]


def test_the_page_is_public_and_holds_no_data(locked, open_fleet):
    page = locked.get("/")
    assert (page.status, page.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert page.text == open_fleet.get("/").text
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'; ")
    assert "unsafe" not in page.headers["Content-Security-Policy"]


def test_a_secured_fleet_speaks_no_plain_http(locked):
    connection = http.client.HTTPConnection(urlsplit(locked.url).netloc, timeout=60)
    connection.request("GET", "/")
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        connection.getresponse()
    connection.close()


def test_an_open_fleet_answers_only_to_loopback_names(open_fleet):
    for host in "localhost", "LocalHost:8080", "127.0.0.1", "[::1]", "[::1]:7461":
        assert open_fleet.get("/metrics", Host=host).status == 200
    for host in "site.example", "site.example:7461", "127.0.0.1.example", "localhost.example", "":
        assert [open_fleet.get(path, Host=host).status for path in ("/", *DATA)] == [403] * 5


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS", "HEAD"])
def test_only_get_is_served(open_fleet, method):
    answer = open_fleet.get("/metrics", method=method)
    assert (answer.status, answer.headers["Allow"]) == (405, "GET")


def test_an_address_that_cannot_serve_is_named(programs, open_fleet):
    def error(address):
        flags = "--listen", "127.0.0.1:0", "--http-listen", address
        return programs.error("binfleetd", "coordinator", *flags)

    assert "--http-listen: 0.0.0.0:0 is beyond loopback" in error("0.0.0.0:0")
    assert "HOST:PORT" in error("7461")
    assert "already in use" in error(urlsplit(open_fleet.url).netloc)


def test_limits_hold_and_the_server_outlasts_them(programs):
    monitored = Monitored(programs, workers=0)
    url = urlsplit(monitored.url)

    def status(**headers):
        try:
            return monitored.get("/metrics", **headers).status
        except ConnectionError:
            return None

    assert status(Padding="x" * (200 << 10)) in (431, None)
    assert monitored.get("/../etc/passwd").status == 404
    idle = [socket.create_connection((url.hostname, url.port)) for _ in range(70)]
    assert status() is None
    for connection in idle[1:]:
        connection.close()
    eventually(lambda: status() == 200)
    monitored.coordinator.process.terminate()  # With a connection open.
    assert monitored.coordinator.process.wait(20) == 0
    idle[0].close()
