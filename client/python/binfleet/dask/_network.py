"""Which of this host's addresses the daemons listen on."""

import ipaddress
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def any_port(host: str) -> str:
    return f"[{host}]:0" if ":" in host else f"{host}:0"


def own_host_towards(host: str) -> str:
    """The address of the interface that leads to `host`. Nothing is sent."""
    routes = socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM)
    family, kind, _, _, target = min(routes, key=lambda route: route[0] != socket.AF_INET)
    with socket.socket(family, kind) as probe:
        probe.connect(target)
        return str(probe.getsockname()[0])


def own_host_in_cluster(dask_addresses: Iterable[str]) -> str:
    """Loopback, unless one of the cluster's processes listens elsewhere."""
    for url in map(urlsplit, dask_addresses):
        if url.scheme != "inproc" and url.hostname:
            own = own_host_towards(url.hostname)
            if not ipaddress.ip_address(own).is_loopback:
                return own
    return "127.0.0.1"


def refuses(address: str) -> bool:
    """Whether the host is there, and says that nothing listens on the port."""
    try:
        socket.create_connection(split(address), timeout=2).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False
