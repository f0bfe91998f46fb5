"""A hash of what a processor is made of, beyond the source that a book's fingerprint covers.

Equal hashes permit a skip, so whatever cannot be hashed gets a random one, which only costs time.
"""

import hashlib
import os
import sys
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from binfleet import Book
from binfleet._fingerprint import _current_sources, file_version, stable_hash

# Python keeps these in a class for its own use, and some appear only once it has been pickled.
_CLASS_CACHES = {"__dict__", "__weakref__", "__slotnames__", "_abc_impl"}


def hash_processor(processor: Any) -> int:
    return stable_hash(hash_state(processor), *_installed_versions(processor))


def version_of(configuration: int) -> int:
    """32 bits that, unlike a fingerprint, are the same for jobs with other arguments or inputs."""
    sources = sorted({module.source for module in _current_sources().modules.values()})
    return stable_hash(configuration, sources) >> 32


def with_version(fingerprint: int, version: int) -> int:
    """A fingerprint from which version_in() gets the version back."""
    return version << 32 | stable_hash(fingerprint) >> 32


def version_in(fingerprint: int) -> int:
    return fingerprint >> 32


def hash_state(value: Any) -> int:
    digest = hashlib.blake2b()
    try:
        _StablePickler(SimpleNamespace(write=digest.update)).dump(value)
    except Exception:  # Pickling runs the user's code, which may raise anything.
        digest.update(os.urandom(8))
    return stable_hash(digest.digest())


def _installed_versions(processor: Any) -> list[int]:
    """An analysis may be an installed package, and a book's fingerprint passes over those."""
    code = getattr(processor, "func", processor)  # Of a functools.partial.
    code = getattr(code, "__func__", code)  # Of a bound method.
    owners = [code] if isinstance(code, FunctionType) else type(code).__mro__
    packages = {str(owner.__module__).partition(".")[0] for owner in owners} - {"coffea"}
    modules = (m for name, m in sys.modules.copy().items() if name.partition(".")[0] in packages)
    paths = {str(getattr(module, "__file__", "")) for module in modules}
    return [file_version(path) for path in sorted(paths) if "-packages/" in path]


def _is_importable(code: type | FunctionType) -> bool:
    return code.__module__ != "__main__" and "<" not in code.__qualname__


class _StablePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes equal bytes for equal objects in every process. They are never loaded."""

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, set | frozenset):  # Their order changes with Python's hash seed.
            return sorted(map(hash_state, value))
        if isinstance(value, type | FunctionType) and _is_importable(value):
            return f"{value.__module__}.{value.__qualname__}"
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, Book):  # Its pickle has the run.
            return "binfleet.Book"
        return None

    def reducer_override(self, value: Any) -> Any:
        """cloudpickle gives a class that it copies a random id. A state may refer to its owner."""
        if isinstance(value, type):
            members = {name: v for name, v in vars(value).items() if name not in _CLASS_CACHES}
            return tuple, (), (value.__bases__, members)
        if isinstance(value, FunctionType):
            defaults = value.__defaults__, value.__kwdefaults__
            return tuple, (), (value.__code__, defaults, value.__closure__)
        if isinstance(value, CodeType):
            return tuple, (), (value.co_code, value.co_consts, value.co_names)
        return super().reducer_override(value)
