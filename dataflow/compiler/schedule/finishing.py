"""With the structure of a program fixed: the memory of each transient, and the order within each nest."""

from __future__ import annotations

from dataflow.compiler.analysis.idioms import as_product_over_zeros
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import holds_loops
from dataflow.compiler.rewrites.legality import Where
from dataflow.compiler.schedule import memory, vectorisation
from dataflow.compiler.schedule.explanation import Explanation, name_of
from dataflow.compiler.schedule.fusion import is_library_call
from dataflow.compiler.schedule.loop_order import arranged
from dataflow.dtypes import ScheduleType


def finished(block: ir.Block, where: Where, log: Explanation, for_cpu: bool) -> ir.Block:
    """Innermost loops come last, since their final shapes hide from the analyses what they do."""
    finishing = _Finishing(log, for_cpu)
    return finishing.innermost(finishing.outer(block, where), where)


def _clears_for(nest: ir.Map, following: ir.Statement | None, where: Where) -> bool:
    return isinstance(following, ir.Map) and as_product_over_zeros(nest, following, where.containers) is not None


class _Finishing:
    def __init__(self, log: Explanation, for_cpu: bool) -> None:
        self.log, self.for_cpu = log, for_cpu

    def outer(self, block: ir.Block, where: Where) -> ir.Block:
        result: list[ir.Statement] = []
        there = where
        for given in memory.without_zeroing(memory.emptied_early(block, where), where):
            statement = given if isinstance(given, ir.Offer) else there.within(given, self.outer)
            if (
                isinstance(statement, ir.Map)
                and self.is_free(statement)
                and self.for_cpu
                and holds_loops(statement.body)
            ):
                result += vectorisation.with_lanes(statement, there, self.log)
            else:
                result.append(statement)
            there = there.after(given)
        return memory.reused(memory.hoisted(tuple(result), self.log), where, self.log)

    def is_free(self, nest: ir.Map) -> bool:
        if nest.schedule is not ScheduleType.Default:
            self.log.note("rearrange", name_of(nest.origin), f"its schedule was set to {nest.schedule.name}", False)
        return nest.schedule is ScheduleType.Default

    def innermost(self, block: ir.Block, where: Where) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, following in zip(block, (*block[1:], None), strict=False):
            new = statement if isinstance(statement, ir.Offer) else where.within(statement, self.innermost)
            if isinstance(new, ir.Map) and not _clears_for(new, following, where):
                new = new if holds_loops(new.body) else self.shaped(new, where)
                if self.for_cpu and new.schedule is ScheduleType.Default:
                    new = vectorisation.with_rows_together(new, where, self.log)
            result.append(new)
            where = where.after(statement)
        return tuple(result)

    def shaped(self, nest: ir.Map, where: Where) -> ir.Map:
        nest = vectorisation.with_selects(nest, where) if self.for_cpu else nest
        if nest.schedule is not ScheduleType.Default:
            return nest
        if self.for_cpu and not is_library_call(nest, where):
            nest = vectorisation.coalesced(vectorisation.undivided(nest, where), where)
        return nest if nest.disjoint else arranged(nest, where, self.log)
