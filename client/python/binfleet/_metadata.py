"""Attributes of hist's objects as UHI's flat metadata, and back."""

import ast
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from binfleet import _core

Metadata: TypeAlias = dict[str, bool | int | float | str]

# hist's key, which is False once a histogram has been filled with weights. See core/variance.h.
_VARIANCE_KNOWN = "_variance_known"

# Ends the key of a value that is not flat, and is kept as the text of a Python literal.
_LITERAL = ":python"
_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)


def flatten(attributes: Mapping[str, Any]) -> Metadata:
    flat: Metadata = {}
    for key, value in attributes.items():
        value = _without_numpy(value)
        if value is None or key == _VARIANCE_KNOWN:
            continue
        if isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**63):
            flat[key] = value
            continue
        flat[key + _LITERAL] = text = repr(value)
        try:
            ast.literal_eval(text)
        except _NOT_A_LITERAL:
            raise TypeError(
                f"metadata {key!r} must be made of strings, numbers, lists, tuples and dicts, "
                f"but is {text:.80}"
            ) from None
    return flat


def _without_numpy(value: Any) -> Any:
    """NumPy's scalars equal Python's, but do not print as literals."""
    if isinstance(value, np.generic):
        return value.item()
    if type(value) is dict:
        return dict(map(_without_numpy, value.items()))
    if type(value) in (list, tuple, set):
        return type(value)(map(_without_numpy, value))
    return value


def unflatten(flat: Metadata) -> dict[str, Any]:
    return dict(_parse(key, value) for key, value in flat.items())


def _parse(key: str, value: object) -> tuple[str, object]:
    if key.endswith(_LITERAL) and isinstance(value, str):
        try:
            return key.removesuffix(_LITERAL), ast.literal_eval(value)
        except _NOT_A_LITERAL:
            pass  # Another client wrote it.
    return key, value


def is_weighted(spec: _core.Spec) -> bool:
    return not spec.metadata.get(_VARIANCE_KNOWN, True)


def with_weighted(spec: _core.Spec, weighted: bool) -> _core.Spec:
    """A copy of the spec, for which is_weighted() gives `weighted`."""
    metadata = {key: value for key, value in spec.metadata.items() if key != _VARIANCE_KNOWN}
    if weighted:
        metadata[_VARIANCE_KNOWN] = False
    return _core.Spec(spec.copy_axes(), spec.storage, metadata, spec.reproducible, spec.max_weight)
