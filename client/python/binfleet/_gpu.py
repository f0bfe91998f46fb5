"""Arrays on a GPU, which are taken through DLPack."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from binfleet import _core, _fork
from binfleet._errors import StateError

_DLPACK_CUDA = (2, 13)  # Device and managed memory.
_NO_WAIT = -1  # As DLPack's stream.
_LEGACY_STREAMS = (0, 1)  # The null stream, and cudaStreamLegacy.

# Each with the process that opened it.
_backends: dict[str, tuple[_core.Backend, int]] = {}


def backend(device: str) -> _core.Backend:
    """The one backend of "cpu" or "cuda:N" in this process."""
    if (known := _backends.get(device)) and known[1] == _fork.pid:
        return known[0]
    if device != "cpu" and any(
        name != "cpu" and pid != _fork.pid for name, (_, pid) in list(_backends.items())
    ):
        raise StateError(
            "CUDA cannot be used in a process that was forked after its parent had used it; "
            "start processes with the 'spawn' method"
        )
    if device not in _backends:
        _backends.setdefault(device, (_core.open_backend(device), _fork.pid))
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
    return _library_of(type(array).__mro__)


@lru_cache(maxsize=256)
def _library_of(classes: tuple[type, ...]) -> str:
    packages = [kind.__module__.partition(".")[0] for kind in classes]
    known = (name for name in packages if name in ("awkward", "cupy", "pandas", "pyarrow", "torch"))
    return next(known, packages[0])


def widen(tensor: Any) -> Any:
    """A PyTorch tensor, on any device, in a form that can be handed out."""
    tensor = tensor.detach().resolve_neg()
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def contiguous(array: Any) -> Any:
    """The array itself, unless its strides or its type call for a copy on the GPU."""
    name = library(array)
    if name == "torch":
        return array.contiguous()
    if name == "cupy" and (array.dtype.char == "e" or not array.flags.c_contiguous):
        with array.device:
            dtype = np.float32 if array.dtype == np.float16 else array.dtype
            return array.astype(dtype, order="C", copy=False)
    return array


def export(array: Any, stream: int) -> object:
    """A DLPack capsule. The stream waits for the work that the producer has queued."""
    if library(array) == "cupy":
        ordered = is_cupy_stream_default(array.data.device_id)
        with array.device:
            return array.__dlpack__(stream=_NO_WAIT if ordered else stream)
    if library(array) == "torch":
        with sys.modules["torch"].cuda.device(array.device):
            return array.__dlpack__(stream=stream)
    return array.__dlpack__(stream=stream)


def describe_cupy(array: Any) -> tuple[int, tuple[int, ...], str, int] | None:
    """A contiguous array's address, shape, type code and GPU. DLPack takes ten times as long."""
    if type(array) is not sys.modules["cupy"].ndarray:
        return None
    if array.size == 0 or not array.flags.c_contiguous:
        return None
    memory = array.data
    return memory.ptr, array.shape, array.dtype.char, memory.device_id


def is_cupy_stream_default(ordinal: int) -> bool:
    """Whether CuPy works on the legacy default stream, which takes turns with ours by itself."""
    return sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr in _LEGACY_STREAMS


def hand_back(arrays: Iterable[Any], stream: int) -> None:
    """Makes the producers' streams wait for ours, so that they may overwrite the arrays.

    DLPack orders the two streams in the other direction only. Where a library's stream is out of
    reach, the host waits instead.
    """
    for name, array in {library(array): array for array in arrays}.items():
        if name == "cupy":
            if is_cupy_stream_default(array.data.device_id):
                continue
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
