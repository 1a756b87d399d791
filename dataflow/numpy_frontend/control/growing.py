"""Lists that are appended to under a condition or in a loop, as histories and results are. They live in an array."""

import ast
from collections.abc import Collection
from typing import Any

import numpy as np

from codegen.expr import FLOAT64
from dataflow.compiler.algebra import Poly, as_poly, maximum, multiplied
from dataflow.compiler.python.typed import CodeError, Nature, Type, literal
from dataflow.numpy_frontend.control.buffers import room_for_growth
from dataflow.numpy_frontend.control.joins import CaseJoin, JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, View, cell, empty
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.decisions import Growth
from dataflow.numpy_frontend.core.mixed import common_of, is_scalar, types_of, widest
from dataflow.numpy_frontend.core.mixed_lists import MixedItems
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.core.values import Series
from dataflow.numpy_frontend.library.sequences import listed
from dataflow.numpy_frontend.operations.elementwise import as_array

_CHANGED = "this array is also an item of a list that grows in a loop, so it cannot be written. Append a .copy()."


def note_types(b: Builder, maker: object, known: Collection[Type], item: Any, since: int) -> bool:
    """Whether a list of numbers can take the item. If that needs room for more types, the walker goes back."""
    if widest(types := types_of(item).union(known)) is None:
        return False
    if len(types) > len(known):
        b.decisions.item_types.setdefault(maker, set()).update(types)
        b.revise(since)
    return True


def growth_for(b: Builder, node: ast.expr, item: Any) -> Growth | None:
    """How a list of such items is stored. None unless it is a number, or an array whose shape the arguments give."""
    if is_scalar(item):
        return Growth(node, common_of(item).dtype, (), common_of(item).nature is Nature.WEAK)
    shape = tuple(map(b.simplified, item.shape)) if isinstance(item, Array) else ()
    known = shape and all(b.assumptions.value_of(size) is not None for size in shape)
    return Growth(node, item.dtype, shape, False) if known else None


class Growing(Series):
    def __init__(self, b: JoiningBuilder, growth: Growth, first: list[Any]) -> None:
        self.b, self.growth, self.born = b, growth, next(b.clock)
        self.room = room_for_growth(b, growth.dtype.itemsize) // maximum(1, multiplied(growth.inner))
        nature = Nature.WEAK if growth.is_weak else Nature.STRONG
        self.types = set(b.decisions.item_types.get(growth.node, [Type(growth.dtype, nature)]))
        if len(self.types) > 1:
            self.mixed = MixedItems.allocated(b, self.types, (self.room,))
            self.holds = self.mixed.arrays
        else:
            shape = self.room, *(maximum(0, size) for size in growth.inner)
            self.holds = (empty(b, growth.dtype, shape, name="items"),)
        for array in self.holds:
            array.memory.is_roomy = True
        self.items: View = self.holds[-1]
        self.count = cell(b, literal(np.int64(0)), "length")
        self.is_weak = growth.is_weak
        self.least = 0
        self.filled_by: list[CaseJoin] = []
        """Constructs that are sure to append an item."""
        for item in first:
            self.append(item)
        self.least = len(first)

    @property
    def length(self) -> Poly:  # type: ignore[override]
        length = as_integer(self.b, self.count.at(()))
        self.b.assume(length - max(self.least, any(join.is_over for join in self.filled_by)))
        self.b.reach[str(length)] = (as_poly(1 << 40),)
        return length

    @property
    def array(self) -> View | None:  # type: ignore[override]
        return None if self.mixed else self._filled()

    def _filled(self) -> View:
        return self.items.remapped((self.length, *self.growth.inner), lambda index: index)

    def item(self, at: Poly) -> Any:
        return self.mixed.item(at) if self.mixed else listed(self.b, self._filled(), self.is_weak).item(at)

    def append(self, item: Any) -> None:
        """An array is copied in. So neither it nor the copy may be written from now on."""
        b, (_, dtype, inner, *_) = self.b, self.growth
        value = as_array(b, common_of(item) if is_scalar(item) else item)
        if is_scalar(item) and not inner:
            fits = note_types(b, self.growth.node, self.types, item, self.born)
        else:
            fits = (value.dtype, value.ndim) == (dtype, len(inner)) and all(map(b.same, value.shape, inner))
        if not fits:
            raise CodeError("a list that grows in a loop or a branch must hold items of one type and shape")
        if isinstance(value, View):
            value.memory.forbid_writes(self.born, _CHANGED)
        at = self.length
        b.require_non_negative(self.room - 1 - at, MemoryError, "a list has outgrown its ", self.room, " items")
        if self.mixed:
            self.mixed.put((at,), item if is_scalar(item) else value.at(()))
        else:
            with self.items.memory.filling(), b.each(inner) as index:
                self.items.put((at, *index), value.at(index))
            self.items.memory.write_error = _CHANGED
        self.count.put((), literal(np.int64(1)), "add")
        around = [join for join in b.open_joins if join.start > self.born]
        shows_if_empty = not self.least and (len(self.types), dtype, inner) != (1, FLOAT64, ())
        if shows_if_empty and all(join.is_sure_to_get_here() for join in around):
            self.filled_by += [join for join in around if join.forks][:1]
