"""Arrays on a GPU, which are taken through DLPack."""

import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from binfleet import _core
from binfleet._errors import StateError

_DLPACK_CUDA = (2, 13)  # Device and managed memory.

# Each with the process that opened it.
_backends: dict[str, tuple[_core.Backend, int]] = {}


def backend(device: str) -> _core.Backend:
    """The one backend of "cpu" or "cuda:N" in this process."""
    if device != "cpu" and any(
        name != "cpu" and pid != os.getpid() for name, (_, pid) in list(_backends.items())
    ):
        raise StateError(
            "CUDA cannot be used in a process that was forked after its parent had used it; "
            "start processes with the 'spawn' method"
        )
    if device not in _backends:
        _backends.setdefault(device, (_core.open_backend(device), os.getpid()))
    return _backends[device][0]


def device_of(array: Any) -> str | None:
    """The GPU that holds an array, as "cuda:N", or None for anything on the host."""
    if isinstance(array, np.ndarray) or library(array) == "pyarrow":
        return None
    if not hasattr(type(array), "__dlpack_device__"):
        return None
    kind, ordinal = array.__dlpack_device__()
    return f"cuda:{ordinal}" if kind in _DLPACK_CUDA else None


def library(array: object) -> str:
    """The package that an object's class, or the class that it extends, comes from."""
    packages = [kind.__module__.partition(".")[0] for kind in type(array).__mro__]
    known = (name for name in packages if name in ("awkward", "cupy", "pandas", "pyarrow", "torch"))
    return next(known, packages[0])


def widen(tensor: Any) -> Any:
    """A PyTorch tensor, on any device, in a form that can be handed out."""
    tensor = tensor.detach().resolve_neg()
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def contiguous(array: Any) -> Any:
    """The array itself, unless its strides or its type call for a copy on the GPU."""
    if library(array) == "torch":
        return array.contiguous()
    if library(array) == "cupy":
        with array.device:
            dtype = np.float32 if array.dtype == np.float16 else array.dtype
            return array.astype(dtype, order="C", copy=False)
    return array


def export(array: Any, stream: int) -> object:
    """A DLPack capsule. The stream waits for the work that the producer has queued."""
    if library(array) == "cupy":
        with array.device:
            return array.__dlpack__(stream=stream)
    if library(array) == "torch":
        with sys.modules["torch"].cuda.device(array.device):
            return array.__dlpack__(stream=stream)
    return array.__dlpack__(stream=stream)


def hand_back(arrays: Iterable[Any], stream: int) -> None:
    """Makes the producers' streams wait for ours, so that they may overwrite the arrays.

    DLPack orders the two streams in the other direction only. Where a library's stream is out of
    reach, the host waits instead.
    """
    for name, array in {library(array): array for array in arrays}.items():
        if name == "cupy":
            cuda = sys.modules["cupy"].cuda
            with array.device:
                event = cuda.Event(disable_timing=True)
                cuda.runtime.eventRecord(event.ptr, stream)
                cuda.get_current_stream().wait_event(event)
        elif name == "torch":
            cuda = sys.modules["torch"].cuda
            ours = cuda.ExternalStream(stream, device=array.device)
            cuda.current_stream(array.device).wait_stream(ours)
        else:
            backend(str(device_of(array))).synchronize()
