"""What a variable can hold beside arrays, numbers and Python's own objects, and walks over nested values."""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from dataclasses import dataclass
from typing import Any

from codegen.expr import Const, Expr
from dataflow.algebra.poly import Poly
from dataflow.frontend.typed import Nature, Typed
from dataflow.ir import nodes as ir
from dataflow.ir.affine import equal
from dataflow.numpy_frontend.arrays import Array, View

CONTAINERS = (tuple, list, dict, set, frozenset, range, str, bytes, KeysView, ValuesView, ItemsView)


@dataclass(frozen=True, eq=False)
class Choice:
    """One of several values that cannot share a variable, such as two arrays. Only a run knows which."""

    tag: Poly
    options: tuple[Any, ...]

    @property
    def conditions(self) -> list[Expr]:
        """For all but the last option."""
        return [equal(self.tag, position) for position in range(len(self.options) - 1)]


@dataclass(eq=False)
class Series:
    """A sequence whose length is symbolic: a range, the rows of an array, or a `zip` of such."""

    length: Poly
    item: Callable[[Poly], Any]
    holds: tuple[Any, ...] = ()
    """What its items come from."""
    bounds: tuple[Poly, ...] = ()
    """Those of a `range`."""
    array: Array | None = None
    """Where the items of a list are kept."""
    is_weak: bool = False
    """Whether those are Python's own numbers."""
    depth: int = 1
    """How many of the array's axes are lists."""
    flat: View | None = None
    """For `array.flat`, the array as one line."""
    maker: object = None
    """For `[0] * n`, whose items may be assigned, where it was made."""
    factors: tuple[Series, ...] = ()
    """The ranges that it is the product of."""


@dataclass(frozen=True, eq=False)
class Method:
    function: Callable[..., Any]
    owner: Any
    name: str


def is_dynamic(value: Any) -> bool:
    return isinstance(value, Typed | Array | Choice | Series | Method)


def plain(value: Any) -> Any:
    """A scalar that is known when compiling, as Python has it."""
    if isinstance(value, Poly):
        value = Typed(ir.Index(value), Nature.WEAK)
    if not isinstance(value, Typed):
        return value
    number = value.expr.value if isinstance(value.expr, Const | ir.Index) else None
    if isinstance(number, Poly):
        number = number.value
    if number is None:
        return value
    return value.dtype.type(number) if value.nature is Nature.STRONG else value.dtype.type(number).item()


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


def containers_in(value: Any) -> Iterator[Any]:
    """Its lists and dicts, at any depth."""
    if type(value) in (list, dict):
        yield value
    for part in parts_of(value) or ():
        yield from containers_in(part)


def choice_in(value: Any) -> Choice | None:
    return next((leaf for leaf in leaves_of(value) if isinstance(leaf, Choice)), None)


def chosen(value: Any, tag: Poly, position: int) -> Any:
    """The value where it is known that the tag has this value."""
    return mapped(value, lambda leaf: leaf.options[position] if isinstance(leaf, Choice) and leaf.tag == tag else leaf)
