"""Accesses to paged containers. Each block is looked up once, and its slot is kept for as long as it cannot change."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from codegen import loops, pools
from codegen.expr import BOOL, FALSE, INT64, TRUE, Var, cast, integer, op
from dataflow.compiler.algebra import ZERO, Facts, Poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.pages import Level, flat, split
from dataflow.compiler.ir.traversal import element_of, walk
from dataflow.compiler.lower.values import index, value

Block = tuple[Poly, ...]
Levels = Sequence[Level]


class Slot(NamedTuple):
    value: Poly
    is_final: bool
    """Whether the block is known to have memory. Otherwise the slot may be 0, until an activation changes it."""


Slots = dict[tuple[Level, Block], Slot]
"""The slots that are in variables at some place in the code."""


def table_of(level: Level) -> loops.Buffer:
    return loops.Buffer(level.mask, np.dtype("int32"))


def pool_of(level: Level) -> loops.Buffer:
    return loops.Buffer(level.pool, INT64)


def list_of(level: Level) -> loops.Buffer:
    return loops.Buffer(level.listed, INT64)


def own_buffer(container: ir.Container) -> loops.Buffer | None:
    """The memory of a level's own containers, which is not made of their elements."""
    for level in container.pages.levels if container.pages else ():
        for buffer in (table_of(level), pool_of(level), list_of(level)):
            if buffer.name == container.name:
                return buffer
    return None


def _is_active(level: Level, slot: Poly) -> loops.Load:
    return loops.Load(pool_of(level), index(slot * pools.RECORD + pools.HEADER + pools.ACTIVE))


class Paging:
    def __init__(self, containers: Mapping[str, ir.Container]) -> None:
        self.containers, self.numbers = containers, count()

    def fresh(self, wish: str) -> Var:
        return Var(f"{wish}@page{next(self.numbers)}", INT64)

    def levels_of(self, statement: ir.Statement | None) -> Levels:
        """Those of the container that it accesses; none if that is not paged."""
        if not isinstance(statement, ir.Load | ir.Store):
            return ()
        pages = self.containers[element_of(statement).container].pages
        return pages.levels if pages else ()

    def activated(self, statement: ir.Statement | None) -> Levels:
        """If it activates a block, the levels down to that block's."""
        if isinstance(statement, ir.Store) and statement.reduction and (levels := self.levels_of(statement)):
            return levels if statement.target.container == levels[-1].mask else ()
        return ()

    def forget(self, statement: ir.Statement, slots: Slots) -> None:
        """Drop the slots that the statement may change."""
        for inner in walk((statement,)) if slots else ():
            if isinstance(inner, ir.Store) and self.containers[inner.target.container].role == "allocator":
                slots.clear()
            elif levels := self.activated(inner):
                for key in [key for key, slot in slots.items() if key[0] in levels and not slot.is_final]:
                    del slots[key]

    def is_implied(self, statement: ir.Statement, following: ir.Statement | None, facts: Facts) -> bool:
        """Whether it activates a block that the next statement activates a part of."""
        outer, inner = self.activated(statement), self.activated(following)
        if not outer or inner[:-1] != outer:
            return False
        assert isinstance(statement, ir.Store) and isinstance(following, ir.Store)
        block, _, _ = split(following.target.index, inner[-1].grid, outer)
        return tuple(map(facts.simplify, block)) == tuple(map(facts.simplify, statement.target.index))

    def access(self, statement: ir.Load | ir.Store, facts: Facts, slots: Slots) -> Iterator[loops.Statement]:
        element = element_of(statement)
        container, levels = self.containers[element.container], self.levels_of(statement)
        if container.role == "allocator":
            yield from (loops.Call("pool_collect", (pool_of(level), table_of(level))) for level in levels)
        elif container.name == levels[-1].listed:
            raise TypeError(f"cannot lower an access to {container.name} outside a map over all of it")
        elif container.name == levels[-1].mask:
            yield from self._mask(statement, levels, tuple(map(facts.simplify, element.index)), facts, slots)
        else:
            address = yield from self._address(levels, container.fixed_shape, element.index, facts, slots)
            place = loops.Load(loops.Buffer(container.name, container.dtype), index(address))
            if isinstance(statement, ir.Load):
                yield loops.Declare(Var(statement.name, statement.dtype), place)
            else:
                yield loops.Assign(place, value(statement.value), statement.reduction)

    def slot(self, levels: Levels, block: Block, facts: Facts, slots: Slots) -> Generator[loops.Statement, None, Poly]:
        """Yields what looks the block up, unless that has been done."""
        level = levels[-1]
        if (level, block) not in slots:
            entry = yield from self._address(levels[:-1], level.grid, block, facts, slots)
            yield loops.Declare(slot := self.fresh("slot"), loops.Load(table_of(level), index(entry)))
            slots[level, block] = Slot(var(slot.name), False)
        return slots[level, block].value

    def _address(
        self, levels: Levels, shape: Sequence[int], at: Block, facts: Facts, slots: Slots
    ) -> Generator[loops.Statement, None, Poly]:
        block, position, size = split(at, shape, levels)
        slot = (yield from self.slot(levels, tuple(map(facts.simplify, block)), facts, slots)) if levels else ZERO
        return slot * size + facts.simplify(ZERO + position)

    def _mask(
        self, statement: ir.Load | ir.Store, levels: Levels, block: Block, facts: Facts, slots: Slots
    ) -> Iterator[loops.Statement]:
        level = levels[-1]
        slot = yield from self.slot(levels, block, facts, slots)
        if isinstance(statement, ir.Load):
            yield loops.Declare(Var(statement.name, statement.dtype), cast(_is_active(level, slot), BOOL))
        elif (statement.value, statement.reduction) not in ((FALSE, None), (TRUE, "bitwise_or")):
            raise TypeError(f"cannot lower a store to {level.mask} that neither activates nor deactivates")
        elif statement.reduction is None:
            yield loops.Assign(_is_active(level, slot), integer(0))
            for flag in (pools.CHANGED, pools.GARBAGE):
                word = loops.Load(pool_of(level), integer(flag))
                yield loops.If(op("equal", word, integer(0)), (loops.Assign(word, integer(1)),))
        else:
            yield loops.Declare(final := self.fresh("slot"), index(slot), mutable=True)
            slow = tuple(self._activation(levels, block, facts, final))
            yield loops.If(op("equal", _is_active(level, slot), integer(0)), slow)
            slots[level, block] = Slot(var(final.name), True)

    def _activation(self, levels: Levels, block: Block, facts: Facts, result: Var) -> Iterator[loops.Statement]:
        """Of a block and of all that it lies in, the outermost first."""
        slots: Slots = {}
        for depth, level in enumerate(levels, 1):
            own = tuple(map(facts.simplify, split(block, levels[-1].grid, levels[:depth])[0]))
            entry = yield from self._address(levels[: depth - 1], level.grid, own, facts, slots)
            key = flat(own, level.grid)
            yield loops.Call("pool_activate", (pool_of(level), table_of(level), index(entry), index(key)))
            slot = yield from self.slot(levels[:depth], own, facts, slots)
        yield loops.Assign(result, index(slot))
