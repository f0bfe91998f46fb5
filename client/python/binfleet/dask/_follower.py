"""Follows a Dask cluster from the caller's side, and has a worker started beside each of its own.

All of it runs in the client's event loop.
"""

import asyncio
import dataclasses
import time
import warnings
from collections.abc import Callable
from typing import Any

from distributed import Client

from binfleet._errors import CapacityError, Error, StateError, UnavailableError
from binfleet.dask import _plugin
from binfleet.dask._allotment import MIN_MEMORY, Allotment, allot
from binfleet.dask._daemon import STOP_SECONDS
from binfleet.dask._slot import Slot

_POLL_SECONDS = 0.5
_DESCRIBE_SECONDS = 20
_ASSIGN_SECONDS = STOP_SECONDS + _plugin.START_SECONDS + 30

_NO_ROOM = (
    f"its host or batch slot has less than {MIN_MEMORY >> 20} MiB for cells beside the memory that "
    "Dask's workers were promised; lower their memory_limit, or say what to take with memory="
)


class Follower:
    def __init__(self, client: Client, name: str, device: str, memory: int | None) -> None:
        self._client, self._name, self._device, self._memory = client, name, device, memory
        self._slots: dict[str, Slot] = {}  # These three are by the Dask worker's address.
        self._allotted: dict[str, Allotment] = {}
        self._given_up: set[str] = set()
        self._host_used: dict[str, int] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._start_errors: list[Error] | None = []  # Later ones become warnings.
        self._stopped = False  # After Ctrl-C, start() is still running.

    async def start(self) -> None:
        """Returns once each present Dask worker has a worker, and goes on in the background."""
        waiting = set(await self._client.nthreads())
        deadline = time.monotonic() + _ASSIGN_SECONDS
        while waiting and not self._stopped:
            waiting &= await self._update()
            while self._tasks and not self._start_errors:
                await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
            if self._start_errors:
                raise self._start_errors[0]
            waiting -= self._allotted.keys()
            if waiting and time.monotonic() > deadline:
                raise UnavailableError(f"the Dask worker at {min(waiting)} does not answer")
            await asyncio.sleep(_POLL_SECONDS if waiting else 0)
        self._start_errors = None
        self._spawn(self._follow())

    async def stop(self) -> None:
        self._stopped = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def on_event(self, event: tuple[float, dict[str, str]]) -> None:
        message = event[1]
        address = message["worker"]
        if "trouble" in message:
            _warn(address, message["trouble"])
        elif address not in self._slots or self._slots[address].worker_id != message["id"]:
            self._forget(address)  # A nanny may restart its worker on the same port.

    def _spawn(self, work: Any) -> None:
        task = asyncio.create_task(work)
        if self._stopped:
            task.cancel()
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _forget(self, address: str) -> None:
        self._slots.pop(address, None)
        self._allotted.pop(address, None)
        self._given_up.discard(address)

    def _fail(self, address: str, error: Error) -> None:
        if self._start_errors is None:
            _warn(address, str(error))
        else:
            self._start_errors.append(type(error)(f"beside the Dask worker at {address}: {error}"))

    async def _follow(self) -> None:
        while self._client.status not in ("closing", "closed"):
            await asyncio.sleep(_POLL_SECONDS)
            try:
                if self._client.status == "running":
                    await self._update()
            except OSError:  # The client is reconnecting, or will close.
                continue

    async def _update(self) -> set[str]:
        present = set(await self._client.nthreads())
        for address in (self._slots.keys() | self._given_up) - present:
            self._forget(address)
        await asyncio.gather(*map(self._describe, present - self._slots.keys() - self._given_up))
        plan = allot(self._slots, self._allotted, self._host_used, self._memory)
        for address, allotment in plan.items():
            if allotment != self._allotted.get(address):
                self._allotted[address] = allotment
                self._spawn(self._assign(address, allotment))
        return present

    async def _run(self, address: str, seconds: float, call: Callable[..., Any], what: Any) -> Any:
        async with asyncio.timeout(seconds):
            return (await self._client.run(call, self._name, what, workers=[address]))[address]

    async def _describe(self, address: str) -> None:
        try:
            with_gpus = self._device != "cpu"
            slot = await self._run(address, _DESCRIBE_SECONDS, _plugin.describe, with_gpus)
        except OSError:  # It is busy or has left, which the next update shows.
            return
        except Exception as error:
            self._given_up.add(address)
            self._fail(address, Error(f"cannot find its memory and GPUs: {error!r}"))
            return
        if slot is not None:
            self._slots[address] = slot
            # The least, since later figures include what Dask and the fleet have filled.
            host = slot.pools[0].name
            self._host_used[host] = min(slot.host_used, self._host_used.get(host, slot.host_used))

    async def _assign(self, address: str, allotment: Allotment) -> None:
        if self._device == "cuda" and allotment.gpu is None:
            self._fail(address, StateError("it has no GPU with room; device='auto' takes the CPU"))
            return
        try:
            error = await self._run(address, _ASSIGN_SECONDS, _plugin.assign, allotment)
        except OSError:
            if self._allotted.get(address) == allotment:
                del self._allotted[address]  # The next update tries again.
            return
        if allotment.memory == 0:
            self._fail(address, CapacityError(_NO_ROOM))
        elif isinstance(error, StateError) and self._device == "auto" and address in self._slots:
            self._slots[address] = dataclasses.replace(self._slots[address], gpus=())
            self._allotted.pop(address, None)
            _warn(address, f"taking the CPU: {error}")
        elif error is not None:
            self._fail(address, error)


def _warn(address: str, trouble: str) -> None:
    message = f"binfleet, beside the Dask worker at {address}: {trouble}"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
