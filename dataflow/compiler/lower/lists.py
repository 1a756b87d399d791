"""Maps over all of a pointer's list. They mean a look at every block, and become a walk over the active ones."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from codegen import loops, pools
from codegen.expr import INT64, TRUE, Expr, Var, integer, op
from dataflow.compiler.algebra import ZERO, Poly, Span, var
from dataflow.compiler.analysis.work import work
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.pages import Level
from dataflow.compiler.ir.traversal import element_of
from dataflow.compiler.lower.pages import Paging, Slot, Slots, list_of, pool_of
from dataflow.compiler.lower.values import index
from dataflow.compiler.schedule.threads import Threading


class Listed(NamedTuple):
    level: Level
    block: tuple[Poly, ...]
    body: ir.Block | None
    """What is done for a listed block. None if the map is the one that fills the list."""


def as_listed(nest: ir.Map, containers: Mapping[str, ir.Container]) -> Listed | None:
    for statement in nest.body:
        if isinstance(statement, ir.Load | ir.Store):
            element = element_of(statement)
            pages = containers[element.container].pages
            if pages and element.container == pages.levels[-1].listed:
                body = _for_listed(nest, element) if isinstance(statement, ir.Load) else None
                return Listed(pages.levels[-1], element.index, body)
    return None


def _for_listed(nest: ir.Map, element: ir.Element) -> ir.Block:
    """The body, given that its block is listed. It must do nothing for the others."""
    answers: set[Expr] = set()
    body: list[ir.Statement] = []
    for statement in nest.body:
        if isinstance(statement, ir.Load) and statement.source == element:
            answers.add(Var(statement.name, statement.dtype))
            statement = ir.Let(statement.name, TRUE)
        elif isinstance(statement, ir.Branch) and statement.condition in answers and not statement.otherwise:
            statement = ir.Branch(TRUE, statement.body)
        elif not isinstance(statement, ir.Let | ir.Load | ir.Allocate):
            raise TypeError(f"cannot lower {nest.origin.what}, which does something for blocks that are not listed")
        body.append(statement)
    return tuple(body)


def generation(level: Level) -> loops.Statement:
    key_bytes = -(-(math.prod(level.grid) - 1).bit_length() // 8)
    row = math.prod(level.grid[1:])
    return loops.Call("pool_list", (pool_of(level), list_of(level), integer(key_bytes), integer(row)))


class ListWalk:
    """The loop over the items of a list, which are sorted as the map's iterations are."""

    def __init__(self, nest: ir.Map, listed: Listed, paging: Paging) -> None:
        self.nest, self.level, self.block = nest, listed.level, listed.block
        self.count, self.item, self.key, self.slot = map(paging.fresh, ("count", "item", "key", "slot"))

    @property
    def slots(self) -> Slots:
        return {(self.level, self.block): Slot(var(self.slot.name), True)}

    def opening(self) -> loops.Statement:
        return loops.Declare(self.count, loops.Load(list_of(self.level), integer(0)))

    def _word(self, item: Var, which: int) -> loops.Load:
        return loops.Load(list_of(self.level), index(var(item.name) * pools.ITEM + which + 1))

    def loop(self, body: loops.Block, part: tuple[Var, Var] | None = None) -> loops.Statement:
        """Over all items, or over a part. Parts are cut between rows of blocks, as the proof for threads has it."""
        grid, key = self.level.grid, var(self.key.name)
        coordinates = {at: key // math.prod(grid[axis + 1 :]) % grid[axis] for axis, at in enumerate(self.block)}
        counters = {name: _counter(name, span, coordinates) for name, span in self.nest.axes}
        start = (
            loops.Declare(self.key, self._word(self.item, pools.ITEM_KEY)),
            loops.Declare(self.slot, self._word(self.item, pools.ITEM_SLOT)),
            *(loops.Declare(Var(name, INT64), index(at)) for name, at in counters.items()),
        )
        begin, end = map(self._row_start, part) if part else (integer(0), self.count)
        return loops.For(self.item, begin, end, integer(1), (*start, *body))

    def _row_start(self, item: Var) -> Expr:
        return op("where", op("less", item, self.count), self._word(item, pools.ITEM_ROW), self.count)

    def adapted(self, plan: Threading) -> Threading | None:
        """A plan for the whole map, with the work of only the listed blocks."""
        if plan.axis != 0:
            return None
        axes, body = self.nest.axes, self.nest.body
        one = work([(name, Span.point(span.last // 2)) for name, span in axes], body)
        surplus = plan.surplus - work(axes, body) + one * var(self.count.name)
        return plan if plan.surplus == ZERO else plan._replace(surplus=surplus)


def _counter(name: str, span: Span, coordinates: dict[Poly, Poly]) -> Poly:
    if span.first == span.last:
        return span.first
    if var(name) not in coordinates:
        raise TypeError(f"cannot lower a map over a list, whose counter {name} is not one of the list's axes")
    return coordinates[var(name)]
