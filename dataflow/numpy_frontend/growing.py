"""Lists that are appended to under a condition or in a loop, as histories and results are. They live in an array."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import DType
from dataflow.algebra.poly import Poly, as_poly, maximum, multiplied
from dataflow.frontend.typed import CodeError, Nature, literal
from dataflow.numpy_frontend.arrays import Array, View, cell, empty
from dataflow.numpy_frontend.builder import Builder, Shape
from dataflow.numpy_frontend.elementwise import as_array
from dataflow.numpy_frontend.homes import room_for_growth
from dataflow.numpy_frontend.scalars import as_integer, as_scalar, is_number
from dataflow.numpy_frontend.sequences import listed
from dataflow.numpy_frontend.values import Series

_CHANGED = "this array is also an item of a list that grows in a loop, so it cannot be written. Append a .copy()."


class Growth(NamedTuple):
    """What an earlier attempt has found out about the list that an expression makes."""

    node: ast.expr
    dtype: DType
    inner: Shape
    is_weak: bool


def growth_for(b: Builder, node: ast.expr, item: Any) -> Growth | None:
    """None unless it is a number, or an array whose shape the arguments give."""
    if is_number(item):
        return Growth(node, as_scalar(item).dtype, (), as_scalar(item).nature is Nature.WEAK)
    shape = tuple(map(b.simplified, item.shape)) if isinstance(item, Array) else ()
    known = shape and all(b.assumptions.value_of(size) is not None for size in shape)
    return Growth(node, item.dtype, shape, False) if known else None


class Growing(Series):
    def __init__(self, b: Builder, growth: Growth, first: list[Any]) -> None:
        self.b, self.growth, self.born = b, growth, next(b.clock)
        self.room = room_for_growth(b, growth.dtype.itemsize) // maximum(1, multiplied(growth.inner))
        self.items = empty(b, growth.dtype, (self.room, *(maximum(0, size) for size in growth.inner)), name="items")
        self.items.memory.is_roomy = True
        self.count = cell(b, literal(np.int64(0)), "length")
        self.holds, self.is_weak = (self.items,), growth.is_weak
        for item in first:
            self.append(item)

    @property
    def length(self) -> Poly:  # type: ignore[override]
        length = as_integer(self.b, self.count.at(()))
        self.b.assume(length)
        self.b.reach[str(length)] = (as_poly(1 << 40),)
        return length

    @property
    def array(self) -> View:  # type: ignore[override]
        return self.items.remapped((self.length, *self.growth.inner), lambda index: index)

    def item(self, at: Poly) -> Any:
        return listed(self.b, self.array, self.is_weak).item(at)

    def append(self, item: Any) -> None:
        """An array is copied in. So neither it nor the copy may be written from now on."""
        b, (_, dtype, inner, *_) = self.b, self.growth
        value = as_array(b, item)
        is_literal = is_number(item) and as_scalar(item).literal is not None
        fits = value.dtype == dtype or (is_literal and np.result_type(value.dtype, dtype) == dtype)
        if not fits or value.ndim != len(inner) or not all(map(b.same, value.shape, inner)):
            raise CodeError("a list that grows in a loop or a branch must hold items of one type and shape")
        if isinstance(value, View):
            value.memory.freeze(self.born, _CHANGED)
        at = self.length
        b.require_non_negative(self.room - 1 - at, MemoryError, "a list has outgrown its ", self.room, " items")
        with self.items.memory.filling(), b.each(inner) as index:
            self.items.put((at, *index), value.at(index))
        self.items.memory.frozen = _CHANGED
        self.count.put((), literal(np.int64(1)), "add")
