"""What tells apart the values that meet at a join, and what passes through its cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codegen.expr import INT64, Expr
from dataflow.compiler.algebra import Poly, total
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed
from dataflow.numpy_frontend.core.arrays import View, view_axes
from dataflow.numpy_frontend.core.mixed import Scalar, limits_of, types_of, widest
from dataflow.numpy_frontend.core.trees import parts_of, with_parts
from dataflow.numpy_frontend.core.values import Fork, type_code
from dataflow.numpy_frontend.operations.shapes import flat_position, unravelled


@dataclass
class Number:
    """The cells that a variable's numbers pass through. If they differ in type, they come out as a `Mixed`."""

    cell: str
    """For the value, cast to the widest type."""
    values: dict[Type, list[Typed]] = field(default_factory=dict)
    tags: list[tuple[int, Poly]] = field(default_factory=list)
    """Each path with its type tag. Variables whose types always agree share a tag."""
    loaded: set[Expr] = field(default_factory=set)
    """What a loop's iterations have started with. Such a value brings nothing new when it comes round again."""
    iterated: set[Type] = field(default_factory=set)
    """The types that a loop's iterations end with."""
    is_count: bool = True
    """See `Builder.counts`."""

    @property
    def wide(self) -> Type:
        return max(self.values, key=type_code)

    @property
    def is_even(self) -> bool:
        """Whether every value is provably even, as is the size of a block that doubles in each stage of an FFT."""
        values = [value for values in self.values.values() for value in values]
        integers = [as_index(value.expr) if value.nature is Nature.WEAK else None for value in values]
        is_doubled = any(one is not None and one.degree for one in integers)
        return is_doubled and all(one is not None and one % 2 == 0 for one in integers)

    def takes(self, value: Scalar) -> bool:
        return widest(types_of(value) | self.values.keys()) is not None

    def holding(self, kind: Type, value: Expr) -> Typed:
        """The value with this type. A Python integer gets the limits of those that have reached the join."""
        if kind != (INT64, Nature.WEAK):
            return Typed(value, kind.nature)
        ends = [end for one in self.values[kind] for end in limits_of(one)]
        return Typed(value, kind.nature, limits=(min(ends), max(ends)))


def _is_packed(view: View) -> bool:
    """Whether its shape alone says where it lies in flat memory."""
    return view.ndim > 1 and view.index == (flat_position(view_axes(view.ndim), view.shape),)


def _lines(view: View) -> list[Poly] | None:
    """For each axis of the memory, a start and a step along each axis of the view. None if it is not that simple."""
    found: list[Poly] = []
    for at in view.index:
        if (line := ir.start_and_strides(at, view.ndim)) is None:
            return None
        found += [line[0], *line[1]]
    return found


def layout(view: View) -> list[Poly]:
    """All integers that describe a view: its shape, then where it lies."""
    if (lines := [] if _is_packed(view) else _lines(view)) is None:
        if not view.memory.container.is_contiguous or (strides := view.strides()) is None:
            raise CodeError("this reshaped view cannot leave a branch or a loop. Take a .copy() of it.")
        lines = [strides[0], *strides[1]]
    return [*view.shape, *lines]


def with_layout(like: View, integers: Sequence[Poly]) -> View:
    """The opposite of `layout`."""
    shape, lines, axes = tuple(integers[: like.ndim]), integers[like.ndim :], view_axes(like.ndim)

    def line(start: Poly, *steps: Poly) -> Poly:
        return start + total(step * axis for step, axis in zip(steps, axes, strict=True))

    if _is_packed(like):
        index: tuple[Poly, ...] = (flat_position(axes, shape),)
    elif _lines(like) is None:
        index = unravelled(line(*lines), like.memory.container.shape)
    else:
        index = tuple(line(*lines[at : at + like.ndim + 1]) for at in range(0, len(lines), like.ndim + 1))
    return View(like.memory, shape, index, like.part, like.writable)


def outline(value: Any) -> object:
    """Equal for values that one piece of code can serve."""
    if (parts := parts_of(value)) is not None:
        return _blank(value), [outline(part) for part in parts]
    if isinstance(value, View):
        moves = [[ir.view_axis(axis) in at.symbols for axis in range(value.ndim)] for at in value.index]
        return value.memory, value.ndim, moves, _is_packed(value), _lines(value) is None, value.part, value.writable
    return (type(value), value) if isinstance(value, str | int | range | np.dtype) else id(value)


def _blank(value: Any) -> object:
    """What a container is, apart from its items. None for any other value."""
    if (parts := parts_of(value)) is None:
        return None
    return type(value), with_parts(value, [None] * len(parts)), list(value) if isinstance(value, dict) else None


def either(tag: Poly, options: list[Any]) -> Any:
    """The option that the tag names, with a `Choice` only for the parts that differ."""
    first = options[0]
    if _blank(first) is not None and all(_blank(one) == _blank(first) for one in options):
        parts = zip(*(parts_of(one) or () for one in options), strict=True)
        return with_parts(first, [either(tag, list(part)) for part in parts])
    same = all(outline(one) == outline(first) for one in options)
    if same and isinstance(first, View):
        same = all(layout(one) == layout(first) for one in options)
    return first if same else Fork(tag, tuple(options))
