"""Host names, and the name under which a fleet is published."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import sys

import pytest
from relays import TcpRelay

import binfleet

# Reads NAME ADDRESS pairs from the file `hosts` each time, and never asks a name server.
RESOLVER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char* name, const char* port, const struct addrinfo* hints,
                struct addrinfo** found) {
  __typeof__(getaddrinfo)* real = dlsym(RTLD_NEXT, "getaddrinfo");
  struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  const int error = real(name, port, &numeric, found);
  if (error == 0 || (hints->ai_flags & AI_NUMERICHOST)) return error;
  while (strcmp(name, "stalled.test") == 0) pause();
  FILE* hosts = fopen("hosts", "r");
  struct addrinfo** next = found;
  for (char key[64], address[64]; fscanf(hosts, "%63s %63s", key, address) == 2;) {
    if (strcmp(key, name) == 0 && real(address, port, &numeric, next) == 0) {
      next = &(*next)->ai_next;
    }
  }
  fclose(hosts);
  return next == found ? EAI_NONAME : 0;
}
"""


@pytest.fixture
def resolver(programs):
    """The environment for a process whose names are those of the file `hosts`."""
    (programs.folder / "hosts").touch()
    preloads = os.environ.get("LD_PRELOAD", ""), programs.preload(RESOLVER)
    return {"LD_PRELOAD": " ".join(preloads).strip()}


@pytest.mark.parametrize("first", ["127.0.0.2", "::1"])
def test_each_address_of_a_name_is_tried_under_that_name(programs, resolver, first):
    relay = programs.enter_context(TcpRelay(programs.coordinator().address))
    (programs.folder / "hosts").write_text(f"head.test {first}\nhead.test 127.0.0.1\n")
    address = f"head.test:{relay.port}"
    assert programs.cli("health", "--address", address, **resolver) == "ready\n"
    assert address.encode() in relay.sent  # As HTTP/2's authority.


def test_localhost_is_loopback_whatever_the_resolver_says(programs, resolver):
    address = programs.coordinator().address.replace("127.0.0.1", "localhost")
    (programs.folder / "hosts").write_text("localhost 127.0.0.2\n")
    assert programs.cli("health", "--address", address, **resolver) == "ready\n"


def test_a_name_that_does_not_resolve_is_named(programs, resolver):
    message = programs.error("binfleet", "health", "--address", "typo.test:1", **resolver)
    assert "cannot resolve the host name 'typo.test': Name or service not known" in message


def test_a_stalled_lookup_holds_up_neither_its_caller_nor_other_channels(programs, resolver):
    address = programs.coordinator().address
    check = "health", "--timeout=1", "--address", f"stalled.test:1,{address}"
    done = programs.run("binfleet", *check, **resolver)
    assert (done.returncode, done.stdout) == (1, f"ready {address}\n")
    assert "no answer within 1s" in done.stderr


def test_a_name_is_resolved_again_when_its_connection_has_broken(programs, resolver):
    target = programs.coordinator().address
    old = programs.enter_context(TcpRelay(target, "127.0.0.2"))
    new = programs.enter_context(TcpRelay(target, "127.0.0.3", old.port))
    script = f"""
import binfleet, sys
fleet = binfleet.connect("head.test:{old.port}")
for line in sys.stdin:
    print(fleet.books(), flush=True)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=programs.folder,
        env=os.environ | resolver,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as client:
        for relay in old, new:
            (programs.folder / "hosts").write_text(f"head.test {relay.address.split(':')[0]}\n")
            print(file=client.stdin, flush=True)
            assert (client.stdout.readline(), relay.connections) == ("[]\n", 1)
            relay.close()


def server_name(hello):
    """The SNI of a ClientHello, as OpenSSL reads it."""
    names, incoming = [], ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda _, name, __: names.append(name)
    incoming.write(hello)
    with pytest.raises(ssl.SSLError):  # It has no certificate.
        context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
    return names[0]


def test_a_proxy_tells_fleets_apart_by_their_names(programs):
    routes = {}
    proxy = programs.enter_context(TcpRelay(lambda hello: routes[server_name(hello)]))
    names = {"a": "a.example.org", "b": "b.example.org", "plain": "coordinator.binfleet"}
    workers = {}
    for keys, name in names.items():
        programs.cli("secure", keys, *([] if keys == "plain" else ["--name", name]))
        routes[name] = programs.coordinator("--credentials", keys).address
        workers[keys] = programs.worker(proxy, "--credentials", keys).address
    for keys, address in workers.items():
        ca, token = programs.folder / keys / "ca.crt", programs.folder / keys / "read.token"
        fleet = binfleet.connect(proxy.address, tls_ca=ca, token_file=token)
        assert [worker.address for worker in fleet.status().workers] == [address]
        flags = "--address", proxy.address, "--tls-ca", ca, "--token-file", token
        assert json.loads(programs.cli("status", "--json", *flags))["workers"][0]["id"] == 1
        message = programs.error("binfleet", "health", "--address", address, "--tls-ca", ca)
        assert "is not in peer certificate" in message


def test_other_programs_accept_the_named_authority(programs):
    programs.cli("secure", "keys", "--name", "a.example.org")
    address, ca = (
        programs.coordinator("--credentials=keys").address,
        programs.folder / "keys/ca.crt",
    )
    for source in {"cafile": ca}, {"cadata": ca.read_text()}:
        context = ssl.create_default_context(**source)
        context.set_alpn_protocols(["h2"])
        with socket.create_connection(address.split(":")) as plain:
            context.wrap_socket(plain, server_hostname="a.example.org").close()
    if shutil.which("grpcurl"):
        token = (programs.folder / "keys/read.token").read_text().strip()
        command = "grpcurl", "-cacert", ca, "-authority", "a.example.org"
        command += "-H", f"authorization: Bearer {token}", address, "list"
        assert b"binfleet.v1.Fleet" in subprocess.check_output(command)


def test_a_list_may_hold_an_address_that_has_passed_to_another_fleet(programs, secured):
    programs.cli("secure", "other")
    stranger = programs.coordinator("--credentials", "other").address
    credentials = {"tls_ca": secured.ca, "token": secured.token("read")}
    for patience in 0, 0.1:  # One of the two connections starts there.
        fleet = binfleet.connect([stranger, secured.address], patience=patience, **credentials)
        assert len(fleet.status().workers) == 1
    with pytest.raises(binfleet.AuthenticationError, match="not the coordinator"):
        binfleet.connect([stranger, secured.worker.address], **credentials).status()


@pytest.mark.parametrize(
    "name", ["Worker.Binfleet", "worker.binfleet.", "192.0.2.1", "*.binfleet", "a,DNS:b", ""]
)
def test_a_bad_name_is_refused(programs, secured, name):
    assert "fleet" in programs.error("binfleet", "secure", "keys", "--name", name)
    assert not (programs.folder / "keys").exists()
    (programs.folder / "ca.crt").write_text(f"binfleet-name: {name}\n{secured.ca.read_text()}")
    check = "health", "--address", secured.worker.address, "--tls-ca", "ca.crt"
    assert programs.error("binfleet", *check).startswith("binfleet: ca.crt: ")
