"""The Python client and Dask with a secured fleet."""

import copy
import pickle
import subprocess
import sys
import uuid

import dask.array
import hist
import numpy as np
import pytest
from daemons import WAIT_SECONDS
from distributed import Client

import binfleet
import binfleet.dask

TEMPLATE = hist.Hist.new.Reg(10, 0, 1, name="x").Int64()


def connect(secured, name, **options):
    token_file = secured.token_file(name)
    return binfleet.connect(secured.address, tls_ca=secured.ca, token_file=token_file, **options)


def new_book(fleet):
    return fleet.book(f"a-{uuid.uuid4().hex}", {"h": TEMPLATE}, exist_ok=True)


def fill_elsewhere(handle):
    script = "import pickle, sys; pickle.load(sys.stdin.buffer)['h'].fill(x=[0.5])"
    done = subprocess.run(
        [sys.executable, "-c", script], input=handle, capture_output=True, timeout=WAIT_SECONDS
    )
    return done.stderr.decode()


def test_rights_and_their_errors(secured):
    book = new_book(connect(secured, "a-fill"))
    book["h"].fill(x=[0.1, 0.2])
    readable = connect(secured, "read")[book.name]
    with pytest.raises(binfleet.PermissionDeniedError, match="fill right"):
        readable["h"].fill(x=np.zeros(10))
    with pytest.raises(binfleet.PermissionDeniedError, match="admin right"):
        book.delete()
    with pytest.raises(binfleet.PermissionDeniedError, match="book 'b'"):
        connect(secured, "a-fill").book("b", {"h": TEMPLATE})
    assert readable["h"].to_hist() == TEMPLATE.copy().fill([0.1, 0.2])
    for token in None, "bft_wrong":
        with pytest.raises(binfleet.AuthenticationError):
            binfleet.connect(secured.address, tls_ca=secured.ca, token=token).status()


def test_credentials_from_the_environment(secured, monkeypatch):
    monkeypatch.setenv("BINFLEET_TLS_CA", str(secured.ca))
    monkeypatch.setenv("BINFLEET_TOKEN_FILE", str(secured.token_file("a-read")))
    with pytest.raises(binfleet.PermissionDeniedError, match="'a-read'"):
        new_book(binfleet.connect(secured.address))
    monkeypatch.setenv("BINFLEET_TOKEN", secured.token("fill"))
    assert new_book(binfleet.connect(secured.address))["h"].sum() == 0
    with binfleet.local(1, "cpu") as unrelated:
        assert new_book(unrelated)["h"].sum() == 0


def test_a_pickle_leaves_the_token_out(secured, monkeypatch):
    fleet = connect(secured, "fill")
    book = new_book(fleet)
    for handle in fleet, book, book["h"], book["h"][2:], copy.deepcopy(book):
        assert b"bft_" not in pickle.dumps(handle)
        assert "bft_" not in repr(handle)
    pickle.loads(pickle.dumps(book))["h"].fill(x=[0.5])
    assert "AuthenticationError" in fill_elsewhere(pickle.dumps(book))
    monkeypatch.setenv("BINFLEET_TOKEN_FILE", str(secured.token_file("a-fill")))
    assert fill_elsewhere(pickle.dumps(book)) == ""
    assert book["h"].sum() == 2


def test_a_pickle_holds_the_token_when_asked(secured):
    book = new_book(connect(secured, "a-fill", pickle_token=True))
    assert fill_elsewhere(pickle.dumps(pickle.loads(pickle.dumps(book)))) == ""
    assert book["h"].sum() == 1


def test_dask_workers_find_the_token_in_their_environment(secured):
    book = new_book(connect(secured, "a-fill"))
    x = np.random.default_rng(1).random(1000)
    environment = {"BINFLEET_TOKEN_FILE": str(secured.token_file("a-fill"))}
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": environment}
    with Client(n_workers=1, threads_per_worker=1, **options):
        binfleet.dask.fill(book["h"], "x", x=dask.array.from_array(x, chunks=250))
    assert book["h"].to_hist() == TEMPLATE.copy().fill(x)


def test_a_secured_local_fleet(secured):
    with binfleet.local(1, "cpu", credentials=secured.keys) as fleet:
        new_book(fleet).delete()
        with pytest.raises(binfleet.AuthenticationError):
            binfleet.connect(fleet.address, tls_ca=secured.ca).status()


def test_wrong_arguments(secured):
    # connect() opens no socket.
    with pytest.raises(ValueError, match="without TLS"):
        binfleet.connect("192.0.2.1:7460", token="bft_secret")
    with pytest.raises(ValueError, match="one word"):
        binfleet.connect(secured.address, token="bft_a\r\nb: c")
    with pytest.raises(ValueError, match="not both"):
        connect(secured, "read", token="bft_secret")
    with pytest.raises(ValueError, match=r"absent\.token: No such file"):
        connect(secured, "absent")
    with pytest.raises(ValueError, match="no PEM certificate"):
        binfleet.connect(secured.address, tls_ca=secured.token_file("read"))
