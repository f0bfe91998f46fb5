"""Making credentials, and running the programs with them."""

import json
import shutil
import ssl
import stat
import subprocess
from pathlib import Path

import pytest
from daemons import eventually

UP = "binfleet", "up", "--workers", "2", "--device", "cpu", "--memory", "256MiB"
# From a range that is kept for documentation.
ELSEWHERE = "192.0.2.1:7460"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_secure_makes_private_files_and_overwrites_nothing(programs):
    assert "bft_" not in programs.cli("secure", "keys")
    keys = programs.folder / "keys"
    for path in keys, *keys.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    before = contents(keys)
    tokens = [text for path, text in before.items() if path.name.endswith("token")]
    assert len(set(tokens)) == 5
    assert sum(text.count(b"bft_") for text in before.values()) == 5

    assert "nothing is overwritten" in programs.error("binfleet", "secure", "keys")
    for name, cause in ("admin", "already"), ("worker", "already"), ("../up", "letters"):
        assert cause in programs.error("binfleet", "token", "keys", name, "--right", "read")
    for prefix in "a\nx admin", "a*", " a":
        command = "binfleet", "token", "keys", "new", "--right", "read", "--prefix", prefix
        assert "a prefix is" in programs.error(*command)
    assert "DNS name" in programs.error("binfleet", "secure", "more", "--host", "a,DNS:b")
    assert contents(programs.folder) == before


def test_the_certificate_names_the_hosts_and_passes_a_strict_check(programs):
    programs.cli("secure", "keys", "--host", "head.example", "--host", "192.0.2.1")
    host, port = programs.coordinator("--credentials", "keys").address.split(":")
    context = ssl.create_default_context(cafile=programs.folder / "keys" / "ca.crt")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2"])

    def shake_hands(name):
        with ssl.create_connection((host, port)) as plain:
            context.wrap_socket(plain, server_hostname=name).close()

    for name in "head.example", "192.0.2.1", "localhost", "coordinator.binfleet":
        shake_hands(name)
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands("worker.binfleet")


def test_up_runs_a_secured_fleet(programs):
    programs.cli("secure", "keys")
    token = (programs.folder / "keys" / "fill.token").read_text()
    fleet = programs.start(
        *UP, "--listen", "127.0.0.1:0", "--credentials", "keys", BINFLEET_TOKEN=token
    )
    where = {"BINFLEET_ADDRESS": fleet.address, "BINFLEET_TLS_CA": "keys/ca.crt"}
    (programs.folder / "rows.csv").write_text("x\n0.1\n0.7\n0.8\n")
    (programs.folder / "saved.token").write_text(f"\ufeff{token.strip()}\r\n\r\n")
    programs.cli("book", "b", "h=x:2:0:1", **where, BINFLEET_TOKEN=token)
    programs.cli("fill", "b", "rows.csv", **where, BINFLEET_TOKEN_FILE="saved.token")
    flags = "--address", fleet.address, "--tls-ca", "keys/ca.crt", "--token-file", "keys/read.token"
    shown = json.loads(programs.cli("show", "b/h", "--json", *flags, BINFLEET_TOKEN="outranked"))
    assert shown["storage"]["values"] == [0, 1, 2, 0]

    assert "lacks the admin right" in programs.error("binfleet", "delete", "b", *flags)
    assert "BINFLEET_TOKEN" in programs.error("binfleet", "ls", **where)
    assert "not known" in programs.error("binfleet", "ls", **where, BINFLEET_TOKEN="bft_wrong")
    assert "one word" in programs.error("binfleet", "ls", **where, BINFLEET_TOKEN="bft_a\nb")
    assert "cannot read" in programs.error("binfleet", "ls", "--token-file", token.strip(), **where)
    assert "ca.crt" in programs.error("binfleet", "ls", "--address", fleet.address)

    pid = fleet.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    assert len(children) == 3
    for child in children:
        for part in "cmdline", "environ":
            assert b"bft_" not in Path(f"/proc/{child}/{part}").read_bytes()
    assert "bft_" not in fleet.log()


def test_a_client_trusts_only_its_fleets_coordinator(programs, secured):
    programs.cli("secure", "other")
    token = "--token-file", secured.token_file("admin")
    for address, ca in (secured.address, "other/ca.crt"), (secured.worker.address, secured.ca):
        assert "TLS" in programs.error(
            "binfleet", "ls", "--address", address, "--tls-ca", ca, *token
        )


@pytest.mark.parametrize("foreign", ["token", "grants"])
def test_a_worker_with_other_credentials_does_not_join(programs, secured, foreign):
    programs.cli("secure", "other")
    shutil.copytree(secured.keys / "worker", programs.folder / "mixed" / "worker")
    shutil.copy(programs.folder / "other/worker" / foreign, programs.folder / "mixed/worker")
    flags = "--coordinator", secured.address, "--device", "cpu", "--credentials", "mixed"
    assert "cannot join" in programs.error("binfleetd", "worker", *flags)


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("tls.key", "worker/tls.key", "not the unencrypted key"),
        ("tls.crt", "admin.token", "tls.crt holds no PEM"),
        ("ca.crt", "admin.token", "ca.crt holds no PEM"),
        ("token", "ca.crt", "one word"),
        ("grants", "admin.token", "grants: line 1"),
    ],
)
def test_a_wrong_file_is_named(programs, name, source, cause):
    programs.cli("secure", "keys")
    keys = programs.folder / "keys"
    shutil.copy(keys / source, keys / "coordinator" / name)
    command = "binfleetd", "coordinator", "--listen", "127.0.0.1:0", "--credentials", "keys"
    assert cause in programs.error(*command)


@pytest.fixture
def isolated(programs):
    """Runs a program where loopback is the only network."""
    unshare = "unshare", "--user", "--map-root-user", "--net"
    if not shutil.which("ip") or subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("this takes a network namespace and iproute2")
    script = 'ip link set lo up && exec "$@"'
    return lambda program, *arguments: (
        *(shutil.which("unshare"), *unshare[1:], "sh", "-c", script, "sh"),
        *(programs.bin_dir / program, *arguments),
    )


@pytest.mark.parametrize(
    "command",
    [UP, ("binfleetd", "coordinator"), ("binfleetd", "worker", "--coordinator", "127.0.0.1:1")],
    ids=["up", "coordinator", "worker"],
)
def test_listening_beyond_loopback_is_refused(programs, isolated, command):
    for listen in "0.0.0.0:0", "[::]:0", "127.0.0.1.example:0":
        assert "--insecure" in programs.error(*isolated(*command, "--listen", listen))


@pytest.mark.parametrize("flag", ["--insecure", "--credentials=keys"])
def test_listening_beyond_loopback_when_asked(programs, isolated, flag):
    programs.cli("secure", "keys")
    fleet = programs.start(*isolated(*UP, "--listen", "0.0.0.0:0", flag))
    assert fleet.address.startswith("0.0.0.0:")
    eventually(lambda: "joined" in fleet.log())
    assert ("no TLS and no tokens" in fleet.log()) == (flag == "--insecure")


def test_a_token_does_not_leave_the_host_in_the_clear(programs, isolated):
    command = isolated("binfleet", "ls", "--address", ELSEWHERE)
    assert "without TLS" in programs.error(*command, BINFLEET_TOKEN="bft_secret")
