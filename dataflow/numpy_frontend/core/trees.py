"""Walks over nested values. Tuples, lists, dicts and slices have parts; anything else is a leaf."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from dataflow.compiler.python.typed import Typed


def parts_of(value: Any) -> list[Any] | None:
    """Of a tuple, a list, a dict or a slice."""
    if isinstance(value, slice):
        return [value.start, value.stop, value.step]
    if type(value) is dict:
        return list(value.values())
    is_tuple = isinstance(value, tuple) and not isinstance(value, Typed)
    return list(value) if type(value) in (tuple, list) or (is_tuple and hasattr(value, "_make")) else None


def with_parts(value: Any, parts: list[Any]) -> Any:
    if isinstance(value, slice):
        return slice(*parts)
    if isinstance(value, dict):
        return dict(zip(value, parts, strict=True))
    return getattr(value, "_make", type(value))(parts)


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """With each leaf changed. What holds no changed leaf stays the same object."""
    if (parts := parts_of(value)) is None:
        return change(value)
    new = [mapped(part, change) for part in parts]
    return value if all(a is b for a, b in zip(parts, new, strict=True)) else with_parts(value, new)


def leaves_of(value: Any) -> Iterator[Any]:
    if (parts := parts_of(value)) is None:
        yield value
    for part in parts or ():
        yield from leaves_of(part)


def containers_in(value: Any, closed: Collection[int] = ()) -> Iterator[Any]:
    """Its lists and dicts, at any depth, but not inside those whose `id` is among the `closed`."""
    if type(value) in (list, dict):
        yield value
    for part in () if id(value) in closed else parts_of(value) or ():
        yield from containers_in(part, closed)
