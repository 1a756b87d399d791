"""Lists that change under a condition or in a loop, as histories, stacks and results do. They live in arrays."""

import ast
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from codegen.expr import FLOAT64
from dataflow.compiler.algebra import Poly, as_poly, maximum, multiplied
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed, literal
from dataflow.numpy_frontend.control.buffers import NO_ROOM, room_for_growth
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.control.joins import CaseJoin, Changeable
from dataflow.numpy_frontend.core.arrays import Array, View, cell, copied, empty
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.decisions import Growth
from dataflow.numpy_frontend.core.lists import listed, recorded
from dataflow.numpy_frontend.core.mixed import common_of, is_scalar, types_of, widest
from dataflow.numpy_frontend.core.mixed_lists import MixedItems
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.core.trees import leaves_of, mapped, parts_of
from dataflow.numpy_frontend.core.values import Series
from dataflow.numpy_frontend.operations.elementwise import as_array

_CHANGED = "this array is also an item of a list that grows in a loop, so it cannot be written. Append a .copy()."


class MisfitError(CodeError):
    """An item is unlike those that the list has room for."""

    def __init__(self) -> None:
        super().__init__("a list that changes in a loop or a branch must hold items of one type and shape")


def note_types(b: Builder, maker: object, known: Collection[Type], item: Any, since: int) -> bool:
    """Whether a list of numbers can take the item. If that needs room for more types, the walker goes back."""
    if widest(types := types_of(item).union(known)) is None:
        return False
    if len(types) > len(known):
        b.decisions.item_types.setdefault(maker, set()).update(types)
        b.revise(since)
    return True


def _is_row(item: Any) -> bool:
    """Whether it is a list in an array, which no later statement can change."""
    return type(item) is Series and item.array is not None and item.maker is None


def growth_for(b: Builder, node: ast.expr, item: Any) -> Any:
    """How a list of such items is stored: the item, with a `Growth` for each number and array. None if it cannot be.

    The arguments must give the shape of each array.
    """
    positions = count()

    def growth(leaf: Any) -> Any:
        key = node, next(positions)
        if is_scalar(leaf):
            return Growth(key, common_of(leaf).dtype, (), common_of(leaf).nature is Nature.WEAK)
        array, is_weak, depth = (leaf.array, leaf.is_weak, leaf.depth + 1) if _is_row(leaf) else (leaf, False, 1)
        shape = tuple(map(b.simplified, array.shape)) if isinstance(array, Array) else ()
        is_known = shape and all(b.assumptions.value_of(size) is not None for size in shape)
        return Growth(key, array.dtype, shape, is_weak, depth) if is_known else leaf

    leaves = list(leaves_of(found := mapped(item, growth)))
    others = [leaf for leaf in leaves if not isinstance(leaf, Growth)]
    return found if len(others) < len(leaves) and all(isinstance(leaf, str | None) for leaf in others) else None


class _Column:
    """The numbers or arrays at one place in the items."""

    def __init__(self, b: Builder, growth: Growth) -> None:
        self.b, self.growth = b, growth
        self.room = room_for_growth(b, growth.dtype.itemsize) // maximum(1, multiplied(growth.inner))
        nature = Nature.WEAK if growth.is_weak else Nature.STRONG
        self.types = set(b.decisions.item_types.get(growth.key, [Type(growth.dtype, nature)]))
        self.mixed = MixedItems.allocated(b, self.types, (self.room,)) if len(self.types) > 1 else None
        shape = self.room, *(maximum(0, size) for size in growth.inner)
        self.arrays = self.mixed.arrays if self.mixed else (empty(b, growth.dtype, shape, name="items"),)
        for array in self.arrays:
            array.memory.is_roomy = True

    def series(self, length: Poly) -> Series:
        if self.mixed:
            return self.mixed.series(length)
        filled = self.arrays[0].remapped((length, *self.growth.inner), lambda index: index)
        return listed(self.b, filled, self.growth.is_weak, self.growth.depth)

    def checked(self, item: Any, since: int) -> Any:
        """What to store. An array is copied in, so neither it nor the copy may be written from now on."""
        b, growth = self.b, self.growth
        if is_scalar(item) and not growth.inner:
            if not note_types(b, growth.key, self.types, item, since):
                raise MisfitError
            return item if self.mixed else as_array(b, common_of(item))
        if growth.depth > 1:
            is_alike = _is_row(item) and (item.is_weak, item.depth + 1) == (growth.is_weak, growth.depth)
            item = item.array if is_alike else None
        is_alike = isinstance(item, Array) and (item.dtype, item.ndim) == (growth.dtype, len(growth.inner))
        if not is_alike or not item.ndim or not all(map(b.same, item.shape, growth.inner)):
            raise MisfitError
        if isinstance(item, View):
            item.memory.forbid_writes(since, _CHANGED)
        return item

    def put(self, at: Poly, value: Any) -> None:
        if self.mixed:
            self.mixed.put((at,), value)
            return
        with self.arrays[0].memory.filling(), self.b.each(self.growth.inner) as index:
            self.arrays[0].put((at, *index), value.at(index))
        self.arrays[0].memory.write_error = _CHANGED

    def move(self, to: Poly, source: Poly) -> None:
        for array in self.arrays:
            with array.memory.filling(), self.b.each(self.growth.inner) as index:
                array.put((to, *index), array.at((source, *index)))


def _paired(columns: Any, item: Any) -> Iterator[tuple[_Column, Any]]:
    if isinstance(columns, _Column):
        yield columns, item
        return
    parts, given = parts_of(columns), parts_of(item) or []
    if type(item) is not type(columns) or len(parts or []) != len(given):
        raise MisfitError
    if (parts is None and item != columns) or (isinstance(item, dict) and list(item) != list(columns)):
        raise MisfitError
    for column, part in zip(parts or [], given, strict=True):
        yield from _paired(column, part)


class Growing(Series):
    def __init__(self, b: JoiningBuilder, node: ast.expr, first: Sequence[Any] | Series) -> None:
        self.b, self.node, self.born = b, node, next(b.clock)
        with b.outside_loops():
            growths = b.decisions.growths[node]
            self._tree = mapped(growths, lambda one: _Column(b, one) if isinstance(one, Growth) else one)
        self._columns = [leaf for leaf in leaves_of(self._tree) if isinstance(leaf, _Column)]
        self.holds = tuple(array for column in self._columns for array in column.arrays)
        if isinstance(only := self._tree, _Column):
            self.mixed, self.is_weak, self.depth = only.mixed, only.growth.is_weak, only.growth.depth
        b.changeable[id(self)] = Changeable(self, self.born, node)
        self.count = cell(b, literal(np.int64(0)), "length")
        self.is_rewritten = node in b.decisions.rewritten
        self.least = 0
        self.filled_by: list[CaseJoin] = []
        """Constructs that are sure to append an item."""
        self.extend(first)
        self.least = 0 if isinstance(first, Series) else len(first)

    @property
    def length(self) -> Poly:  # type: ignore[override]
        length = as_integer(self.b, self.count.at(()))
        least = 0 if self.is_rewritten else max(self.least, any(join.is_over for join in self.filled_by))
        self.b.assume(length - least)
        self.b.reach[str(length)] = (as_poly(1 << 40),)
        return length

    def _now(self) -> Any:
        length = self.length
        return mapped(self._tree, lambda leaf: leaf.series(length) if isinstance(leaf, _Column) else leaf)

    @property
    def array(self) -> View | None:  # type: ignore[override]
        return self._now().array if isinstance(self._tree, _Column) and not self.mixed else None

    @property
    def fields(self) -> Any:
        return None if isinstance(self._tree, _Column) else self._now()

    def item(self, at: Poly) -> Any:
        if self.mixed:
            return self.mixed.item(at)
        found = (self._now() if isinstance(self._tree, _Column) else recorded(self._now())).item(at)
        return mapped(found, self._detached) if self.is_rewritten else found

    def _detached(self, leaf: Any) -> Any:
        """Another item may take this one's place, so an array is copied out."""
        if not isinstance(array := leaf.array if isinstance(leaf, Series) else leaf, Array):
            return leaf
        (copy := copied(self.b, array)).memory.write_error = _CHANGED
        return listed(self.b, copy, leaf.is_weak, leaf.depth) if isinstance(leaf, Series) else copy

    def _checked(self, item: Any) -> list[tuple[_Column, Any]]:
        values = [(column, column.checked(part, self.born)) for column, part in _paired(self._tree, item)]
        self.b.freeze(item)
        return values

    def _lengthened(self) -> Poly:
        length = self.length
        for room in dict.fromkeys(column.room for column in self._columns):
            message = "a list has outgrown its ", room, " items", NO_ROOM
            self.b.require_non_negative(room - 1 - length, MemoryError, *message)
        return length

    def append(self, item: Any) -> None:
        values, at = self._checked(item), self._lengthened()
        for column, value in values:
            column.put(at, value)
        self.count.put((), literal(np.int64(1)), "add")
        around = [join for join in self.b.open_joins if join.start > self.born]
        is_floats = self._tree is self._columns[0] and [(one.dtype, one.ndim) for one in self.holds] == [(FLOAT64, 1)]
        if not self.least and not is_floats and all(join.is_sure_to_get_here() for join in around):
            self.filled_by += [join for join in around if join.forks][:1]

    def extend(self, items: Sequence[Any] | Series) -> None:
        if not isinstance(items, Series):
            for item in items:
                self.append(item)
            return
        length = items.length
        with self.b.joining(self.b.scope, (), forks=True), self.b.loop(length) as at:
            self.append(items.item(at))

    # What needs the list to be among `Decisions.rewritten`. Positions are inside it.

    def put(self, at: Poly, item: Any) -> None:
        for column, value in self._checked(item):
            column.put(at, value)

    def insert(self, at: Poly, item: Any) -> None:
        values, length = self._checked(item), self._lengthened()
        with self.b.loop(length - at) as done:
            self._move(length - done, length - done - 1)
        for column, value in values:
            column.put(at, value)
        self.resize(length + 1)

    def remove(self, at: Poly) -> None:
        length = self.length
        if length - 1 - at != 0:
            with self.b.loop(length - 1 - at) as done:
                self._move(at + done, at + done + 1)
        self.resize(length - 1)

    def resize(self, length: Poly) -> None:
        self.count.put((), Typed(ir.Index(length)))

    def _move(self, to: Poly, source: Poly) -> None:
        for column in self._columns:
            column.move(to, source)
