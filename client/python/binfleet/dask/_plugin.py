"""Keeps a binfleet worker running beside a Dask worker, for as long as the coordinator is there."""

import asyncio
import logging
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from distributed import Worker, WorkerPlugin

from binfleet import _connection, _core
from binfleet._errors import Error, NotFoundError, UnavailableError
from binfleet.dask import _network, _slot
from binfleet.dask._allotment import Allotment
from binfleet.dask._daemon import Daemon

START_SECONDS = 180  # The driver may first compile the kernels for its GPU.
_PROBE_SECONDS = 2
_SILENCE_SECONDS = 60
_MAX_RESTART_SECONDS = 60

_logger = logging.getLogger("distributed.worker")


@dataclass(frozen=True)
class Invitation:
    """All that a Dask worker needs to take part in a fleet."""

    name: str  # Of the plugin, and of the topic for its events.
    settings: _connection.Settings
    worker_files: Mapping[str, bytes] = field(repr=False)
    log_level: str
    exact_memory: bool


class FleetPlugin(WorkerPlugin):
    """It starts nothing until the caller sends an allotment, so it is idle once that is gone."""

    def __init__(self, invitation: Invitation) -> None:
        self._invitation = invitation
        self._allotment = Allotment(0)
        self._daemon: Daemon | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._credentials: str | None = None
        self._ended = False

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self._lock = asyncio.Lock()
        settings = self._invitation.settings
        _connection.connect(settings)  # Handles that arrive from now on find the token.
        self._probe = _core.connect(
            settings.address, _PROBE_SECONDS, settings.authority, settings.token or ""
        )
        worker.log_event(self._invitation.name, {"id": worker.id})

    async def teardown(self, worker: Worker) -> None:
        if self._watcher is not None:
            self._watcher.cancel()
        await self._end()

    @property
    def host_memory(self) -> int:
        return 0 if self._ended or self._allotment.gpu else self._allotment.memory

    async def run(self, allotment: Allotment) -> None:
        async with self._lock:
            if allotment == self._allotment and self._daemon is not None:
                return
            await self._stop()
            self._allotment = Allotment(0)
            if allotment.memory == 0:
                return
            try:
                await asyncio.to_thread(self._call_coordinator)
            except UnavailableError as error:
                advice = "if the caller has another address that this host can reach, give host="
                raise UnavailableError(f"{error}; {advice}") from None
            await self._start(allotment)
            self._allotment = allotment
            if self._watcher is None and not self._ended:
                self._watcher = asyncio.create_task(self._watch())

    async def _start(self, allotment: Allotment) -> None:
        if self._ended:
            return
        address = self._invitation.settings.address
        host = _network.own_host_towards(_network.split(address)[0])
        flags = [
            f"--coordinator={address}",
            f"--listen={_network.any_port(host)}",
            f"--credentials={self._write_credentials()}",
            f"--log-level={self._invitation.log_level}",
            f"--threads={self._worker.state.nthreads}",
            f"--device=cuda:{allotment.ordinal}" if allotment.gpu else "--device=cpu",
        ]
        if allotment.gpu and allotment.gpu.size and not self._invitation.exact_memory:
            # A share is of the free memory, so it gives way to what others hold already.
            flags.append(f"--memory-share={allotment.memory / allotment.gpu.size}")
        else:
            flags.append(f"--memory={allotment.memory}")
        # NCCL refuses two ranks on one GPU unless it takes them for different hosts.
        variables = {"NCCL_HOSTID": self._worker.id} if allotment.shares_gpu else {}
        self._daemon = Daemon("worker", flags, variables)
        try:
            await asyncio.to_thread(self._daemon.await_ready, START_SECONDS)
        except Error:
            await self._stop()
            if not self._ended:
                raise

    def _write_credentials(self) -> str:
        if self._credentials is None:
            folder = tempfile.mkdtemp(prefix="binfleet-", dir=self._worker.local_directory)
            Path(folder, "worker").mkdir(0o700)
            for name, content in self._invitation.worker_files.items():
                path = Path(folder, "worker", name)
                path.touch(0o600)
                path.write_bytes(content)
            self._credentials = folder
        return self._credentials

    async def _stop(self) -> None:
        if self._daemon is not None:
            await asyncio.to_thread(self._daemon.stop)
            self._daemon = None

    async def _end(self) -> None:
        """Takes no lock, so that it also cuts a start short."""
        self._ended = True
        await self._stop()
        if self._credentials is not None:
            shutil.rmtree(self._credentials, ignore_errors=True)

    def _call_coordinator(self) -> None:
        try:
            self._probe.open_book(("binfleet.dask", 0, 0), 0)  # Its status would list all workers.
        except NotFoundError:
            return

    async def _watch(self) -> None:
        """A worker would wait for its coordinator for ever, but this one never comes back."""
        heard = started = time.monotonic()
        pause = 0.0
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            try:
                await asyncio.to_thread(self._call_coordinator)
            except Error:
                if await asyncio.to_thread(_network.refuses, self._invitation.settings.address):
                    return await self._end()
                if time.monotonic() - heard > _SILENCE_SECONDS:  # Its host may yet come back.
                    async with self._lock:
                        await self._stop()
                continue
            heard = time.monotonic()
            if heard - started >= pause and await self._restart():
                soon = heard - started < 2 * _MAX_RESTART_SECONDS
                pause = min(2 * pause + 1, _MAX_RESTART_SECONDS) if soon else 0
                started = time.monotonic()

    async def _restart(self) -> bool:
        """Starts the worker again if it has failed or was stopped. A drained one stays away."""
        async with self._lock:
            if self._allotment.memory == 0 or (self._daemon and not self._daemon.status):
                return False
            if self._daemon is not None:
                self._report(self._daemon.explain(f"ended with status {self._daemon.status}"))
            try:
                await self._start(self._allotment)
            except (Error, OSError) as error:
                self._report(str(error))
            return True

    def _report(self, trouble: str) -> None:
        _logger.warning("binfleet: %s", trouble)
        self._worker.log_event(self._invitation.name, {"trouble": trouble})


async def describe(name: str, with_gpus: bool, dask_worker: Worker) -> _slot.Slot | None:
    """For Client.run. None means that the plugin has yet to arrive."""
    if name not in dask_worker.plugins:
        return None
    others = (plugin for key, plugin in dask_worker.plugins.items() if key != name)
    taken = sum(plugin.host_memory for plugin in others if isinstance(plugin, FleetPlugin))
    try:
        return await asyncio.to_thread(_slot.describe, dask_worker, taken, with_gpus)
    except OSError as error:  # The caller would take it for a broken connection.
        raise Error(str(error)) from None


async def assign(name: str, allotment: Allotment, dask_worker: Worker) -> Error | None:
    """For Client.run. An error is returned, which tells it from one of Dask's connections."""
    plugin = dask_worker.plugins.get(name)
    try:
        if isinstance(plugin, FleetPlugin):  # Or else the Dask worker is closing.
            await plugin.run(allotment)
    except Error as error:
        return error
    except Exception as error:
        return Error(f"cannot start the worker: {error!r}")
    return None
