"""Notices a key that the same line of code uses for other work, as for two files of one name.

The fingerprint is the same for both, so `task.counted` alone would skip the second.
"""

from pathlib import PurePath
from types import FrameType

_MAX_USES = 1 << 18
_first_uses: dict[int, int] = {}


def is_other_use(book: object, key: object, caller: FrameType) -> bool:
    """Whether the caller's text variables, such as a dataset's name, differ from its first time.

    A false alarm only costs the work, since the contents then decide.
    """
    texts = frozenset(
        (name, value)
        for name, value in caller.f_locals.copy().items()
        if issubclass(type(value), str | PurePath) and not name.startswith("_")
    )
    if len(_first_uses) >= _MAX_USES:
        _first_uses.clear()
    use = hash((book, key, caller.f_code, caller.f_lineno))
    return _first_uses.setdefault(use, hash(texts)) != hash(texts)
