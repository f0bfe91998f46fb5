"""A fleet on a running Dask cluster."""

import contextlib
import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from distributed import Client

from binfleet import _connection, _core, _files, _pending_commits, _programs
from binfleet._errors import Error, StateError
from binfleet._fleet import PATIENCE, Fleet, check_log_level, parse_memory
from binfleet.dask import _network, _slot
from binfleet.dask._daemon import STOP_SECONDS, Daemon
from binfleet.dask._follower import Follower
from binfleet.dask._plugin import FleetPlugin, Invitation


class DaskFleet(Fleet):
    """From fleet(). Its processes end with close() or `with`, or else with this process.

    `credentials` is the folder with its ca.crt and tokens, as `binfleet secure` makes it.
    """

    def __init__(
        self, settings: _connection.Settings, credentials: Path, parts: contextlib.ExitStack, /
    ) -> None:
        super().__init__(_connection.connect(settings))
        self.credentials = credentials
        # The connection holds the parts, since handles on its books may outlive this object.
        self._close = weakref.finalize(self._connection, _close_parts, parts, os.getpid())

    def close(self) -> None:
        """Stops the fleet. Its books stay in the data directory, and the Dask cluster goes on."""
        if self._close.alive:
            try:
                self._connection.close()
            finally:
                self._close()

    def __exit__(self, *_: object) -> None:
        self.close()


def fleet(
    client: Client,
    data_dir: _files.FilePath | None = None,
    *,
    device: str = "auto",
    memory: int | str | None = None,
    host: str | None = None,
    patience: float = PATIENCE,
    log_level: str = "warning",
    coordinator_flags: Sequence[str] = (),
) -> DaskFleet:
    """Starts a secured fleet: a coordinator here, and a worker beside every Dask worker.

    Books are kept in `data_dir`, by default ./binfleet-data. `device` is "auto", "cpu" or "cuda".
    `memory` is each worker's budget, as bytes or "0.5GiB"; by default the workers share half of
    what Dask's were not promised. `host` is this host's address for the Dask workers, by default
    that of the interface towards them. `patience` is as in connect().
    """
    if not isinstance(client, Client) or client.asynchronous:
        raise TypeError(f"expected a distributed.Client that is not asynchronous, not {client!r}")
    if client.status != "running":
        raise StateError(f"the Dask client is {client.status}")
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f"the device is auto, cpu or cuda, not {device!r}")
    if not patience >= 0:
        raise ValueError(f"patience is a number of seconds, not {patience}")
    if isinstance(coordinator_flags, str):
        raise TypeError("coordinator_flags is a list of flags, not one string")
    budget = parse_memory(memory)
    check_log_level(log_level)
    folder = Path(os.fsdecode(_files.expand("binfleet-data" if data_dir is None else data_dir)))
    if any(folder.glob("worker-*/identity")):
        raise StateError(
            f"{folder} has cells of release 0.1.0; open it once with `binfleet up --data-dir` first"
        )
    cluster = client.scheduler_info(n_workers=-1)
    if host is None:
        host = _network.own_host_in_cluster([cluster["address"], *cluster["workers"]])
    elif host in ("", "0.0.0.0", "::", "[::]"):
        raise ValueError(f"host is an address at which Dask's workers find this host, not {host!r}")

    with contextlib.ExitStack() as parts:
        credentials = Path(tempfile.mkdtemp(prefix="binfleet-keys-"))
        parts.callback(shutil.rmtree, credentials, ignore_errors=True)
        _secure(credentials, host)
        flags = [
            f"--listen={_network.any_port(host.strip('[]'))}",
            f"--credentials={credentials}",
            f"--log-level={log_level}",
            *([] if data_dir is None else [f"--data-dir={folder / 'coordinator'}"]),
            *_memory_flags(cluster["workers"], host),
        ]
        coordinator = Daemon("coordinator", [*flags, *coordinator_flags], {})
        parts.callback(coordinator.stop)
        settings = _connection.Settings(
            coordinator.await_ready(),
            float(patience),
            _core.read_authority(bytes(credentials / "ca.crt")),
            _core.find_token(bytes(credentials / "admin.token")),
        )
        # One fleet at a time has the folder, so this replaces the plugin that a killed caller left.
        place = os.fsencode(f"{socket.gethostname()}:{folder.resolve()}")
        name = f"binfleet-{hashlib.sha256(place).hexdigest()[:16]}"
        files = {file.name: file.read_bytes() for file in (credentials / "worker").iterdir()}
        plugin = FleetPlugin(Invitation(name, settings, files, log_level, budget is not None))
        follower = Follower(client, name, device, budget)

        parts.callback(_leave_cluster, client, name, follower)
        client.subscribe_topic(name, follower.on_event)
        with contextlib.suppress(OSError):  # A Dask worker has just left. The others have it.
            client.register_plugin(plugin, name=name)
        client.sync(follower.start)
        parts.callback(_pending_commits.wait_for_fleet, settings.address)
        return DaskFleet(settings, credentials, parts.pop_all())


def _secure(folder: Path, host: str) -> None:
    hosts = [
        f"--host={name}" for name in dict.fromkeys(["localhost", "127.0.0.1", host.strip("[]")])
    ]
    command = [str(_programs.path("binfleet")), "secure", str(folder), *hosts]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise Error(f"cannot make the fleet's credentials: {done.stderr.strip()}")


def _memory_flags(dask_workers: Mapping[str, Any], host: str) -> list[str]:
    """The coordinator takes up to 2.25 times its staging limit, of half of what is left here."""
    size = min(pool.size for pool in _slot.own_pools() if pool.size)
    here = [worker for worker in dask_workers.values() if worker["host"] == host]
    left = size - sum(worker["memory_limit"] or 0 for worker in here)
    staging = min(max(left // 5, 512 << 20), 8 << 30)
    return [f"--staging-limit={staging}", f"--backlog-limit={staging // 4}"]


def _leave_cluster(client: Client, name: str, follower: Follower) -> None:
    """Workers that this does not reach stop once they find that the coordinator has."""
    if client.status != "running":
        return

    async def leave() -> None:
        await follower.stop()
        client.unsubscribe_topic(name)
        await client.unregister_worker_plugin(name)

    # KeyError and ValueError come from where the plugin never arrived.
    with contextlib.suppress(OSError, KeyError, ValueError):
        client.sync(leave, callback_timeout=STOP_SECONDS + 10)


def _close_parts(parts: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # A forked copy leaves the fleet alone.
        parts.close()
