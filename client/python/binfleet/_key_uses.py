"""Notices a key that the same line of code uses for other work, as for two files of one name.

The fingerprint is the same for both, so `task.counted` alone would skip the second.
"""

import dataclasses
from collections.abc import Iterable
from pathlib import PurePath
from types import FrameType, SimpleNamespace

_MAX_USES = 1 << 18
_MAX_FIELDS = 64  # A larger dictionary or tuple is a collection, and not one dataset's record.
_first_uses: dict[int, int] = {}


def is_other_use(book: object, key: object, caller: FrameType) -> bool:
    """Whether the texts in the caller's variables, such as a dataset's name, differ from at first.

    A false alarm only costs the work, since the contents then decide. So a variable that is left
    over from the last task counts too: it may be the only sign of the dataset.
    """
    texts = frozenset(
        (name, position, field)
        for name, value in caller.f_locals.copy().items()
        if not name.startswith("_")
        for position, field in enumerate(_fields(value))
        if issubclass(type(field), str | PurePath)
    )
    if len(_first_uses) >= _MAX_USES:
        _first_uses.clear()
    use = hash((book, key, caller.f_code, caller.f_lineno))
    return _first_uses.setdefault(use, hash(texts)) != hash(texts)


def _fields(value: object) -> Iterable[object]:
    """Those of a record, or else the value itself."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return [getattr(value, field.name, None) for field in dataclasses.fields(kind)]
    if issubclass(kind, SimpleNamespace):
        return _fields(vars(value))
    if issubclass(kind, dict | tuple) and isinstance(value, dict | tuple):
        if len(value) > _MAX_FIELDS:
            return ()
        return list(value.values()) if isinstance(value, dict) else value
    return (value,)
