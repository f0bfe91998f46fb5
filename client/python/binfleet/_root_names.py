"""What to_root calls its objects."""

import inspect
import re
import string
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from binfleet._root_objects import is_category

Name: TypeAlias = str | Callable[..., str | None] | None
Labels: TypeAlias = Mapping[str, str | int | None]  # By axis. None is the overflow bin.

# ROOT takes "/" for a directory and ";" for a cycle, and cannot look such names up.
_NOT_IN_NAMES = re.compile(r"[/;\x00-\x1f\x7f]")
_FIRST_AXES = ("process", "syst")


class Naming(NamedTuple):
    """Of the objects of one histogram."""

    split: list[int]  # The positions of the axes whose labels get objects of their own.
    key: Callable[[Labels], str | None]


def describe(name: Name) -> str:
    if name is None:
        return "the default name"
    return f"name={name!r}" if isinstance(name, str) else "the name function"


def naming(name: Name, histogram: str, source: Any, several: bool) -> Naming:
    if name is None:
        return _by_default(histogram, source, several)
    if isinstance(name, str):
        return _by_pattern(name, histogram, source)
    return _by_function(name, histogram, source)


def check_parameters(function: Callable[..., Any], sources: Collection[Any]) -> None:
    """A parameter that no histogram has is a slip, and would always get None."""
    known = {axis for source in sources for axis in _categories(source)}
    for name, parameter in _parameters(function).items():
        if parameter.default is parameter.empty and name not in known | {"histogram"}:
            raise ValueError(
                f"the name function takes {name!r}, which is neither 'histogram' nor one of the "
                f"category axes, {sorted(known)}"
            )


def check_paths(keys: Collection[str], name: Name) -> None:
    for key in keys:
        parts = key.split("/")
        if any(part in ("", ".", "..") or _NOT_IN_NAMES.search(part) for part in parts):
            raise ValueError(f"{describe(name)} gives {key!r}, which is no path in a ROOT file")
        for depth in range(1, len(parts)):
            if (parent := "/".join(parts[:depth])) in keys:
                raise ValueError(
                    f"{describe(name)} makes {parent!r} both an object and the directory of {key!r}"
                )


def _categories(source: Any) -> dict[str, int]:
    return {axis.name: i for i, axis in enumerate(source.axes) if is_category(axis) and axis.name}


def _default_axes(source: Any) -> list[str]:
    """All category axes. If there is no other kind, as in a cutflow, some must remain as bins."""
    names = list(_categories(source))
    first = [name for name in _FIRST_AXES if name in names]
    ordered = first + [name for name in names if name not in first]
    if len(names) < source.ndim:
        return ordered
    return ordered[: max(len(first), len(names) - 2)] if first != ordered else ordered[:-1]


def _positions(source: Any, axes: Sequence[str]) -> list[int]:
    return sorted({_categories(source)[name] for name in axes})


def _text(label: str | int | None) -> str:
    return "overflow" if label is None else _NOT_IN_NAMES.sub("_", str(label))


def _path(histogram: str) -> str:
    """A slash in a histogram's name is meant as a directory."""
    return "/".join(map(_text, histogram.split("/")))


def _by_default(histogram: str, source: Any, several: bool) -> Naming:
    axes = _default_axes(source)

    def key(labels: Labels) -> str:
        joined = "_".join(_text(labels[axis]) for axis in axes)
        if not axes:
            return _path(histogram)
        return f"{_path(histogram)}/{joined}" if several else joined

    return Naming(_positions(source, axes), key)


def _by_pattern(pattern: str, histogram: str, source: Any) -> Naming:
    formatter = string.Formatter()
    categories = _categories(source)
    fields = {field for _, field, _, _ in formatter.parse(pattern) if field is not None}
    if unknown := fields - categories.keys() - {"histogram"}:
        raise ValueError(
            f"name={pattern!r} has the unknown axis {min(unknown)!r}; the category axes are "
            f"{list(categories)}, and a function can name histograms that differ in them"
        )

    def key(labels: Labels) -> str:
        parts = []
        for literal, field, spec, conversion in formatter.parse(pattern):
            parts.append(literal)
            if field is None:
                continue
            value = labels.get(field, histogram)
            if value is not None:
                value = format(formatter.convert_field(value, conversion), spec or "")
            parts.append(_text(value) if field in labels else _path(str(value)))
        return "".join(parts)

    return Naming(_positions(source, [*fields & categories.keys()]), key)


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    every = inspect.signature(function).parameters.values()
    return {p.name: p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def _by_function(function: Callable[..., str | None], histogram: str, source: Any) -> Naming:
    parameters = _parameters(function)
    axes = [axis for axis in _categories(source) if axis in parameters]
    fixed: dict[str, Any] = {n: None for n, p in parameters.items() if p.default is p.empty}
    takes_any = any(
        p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values()
    )
    if takes_any:
        axes += _default_axes(source)
    if takes_any or "histogram" in parameters:
        fixed["histogram"] = histogram

    def key(labels: Labels) -> str | None:
        given = {axis: "overflow" if label is None else label for axis, label in labels.items()}
        result = function(**fixed | given)
        if result is not None and not isinstance(result, str):
            raise TypeError(f"the name function returns a string or None, not {result!r:.80}")
        return result

    return Naming(_positions(source, axes), key)
