"""With the structure of a program fixed: the memory of each transient, and the order within each nest."""

from __future__ import annotations

from dataflow.compiler.analysis.idioms import as_product_over_zeros
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import holds_loops
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.compiler.schedule import memory, vectorisation
from dataflow.compiler.schedule.explanation import Explanation, name_of
from dataflow.compiler.schedule.fusion import is_library_call
from dataflow.compiler.schedule.loop_order import order_and_tile
from dataflow.dtypes import ScheduleType


def finish(block: ir.Block, context: RewriteContext, log: Explanation, for_cpu: bool) -> ir.Block:
    """Innermost loops come last, since their final shapes hide from the analyses what they do."""
    finishing = _Finishing(log, for_cpu)
    return finishing.innermost(finishing.outer(block, context), context)


def _clears_for(nest: ir.Map, following: ir.Statement | None, context: RewriteContext) -> bool:
    return isinstance(following, ir.Map) and as_product_over_zeros(nest, following, context.containers) is not None


class _Finishing:
    def __init__(self, log: Explanation, for_cpu: bool) -> None:
        self.log, self.for_cpu = log, for_cpu

    def outer(self, block: ir.Block, context: RewriteContext) -> ir.Block:
        result: list[ir.Statement] = []
        there = context
        for given in memory.elide_zeroing(memory.copy_out_early(block, context), context):
            statement = given if isinstance(given, ir.Offer) else there.within(given, self.outer)
            if (
                isinstance(statement, ir.Map)
                and self.is_free(statement)
                and self.for_cpu
                and holds_loops(statement.body)
            ):
                result += vectorisation.vectorise_outer_loops(statement, there, self.log)
            else:
                result.append(statement)
            there = there.after(given)
        return memory.reuse_buffers(memory.hoist_allocations(tuple(result), self.log), context, self.log)

    def is_free(self, nest: ir.Map) -> bool:
        if nest.schedule is not ScheduleType.Default:
            self.log.note("rearrange", name_of(nest.origin), f"its schedule was set to {nest.schedule.name}", False)
        return nest.schedule is ScheduleType.Default

    def innermost(self, block: ir.Block, context: RewriteContext) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, following in zip(block, (*block[1:], None), strict=False):
            new = statement if isinstance(statement, ir.Offer) else context.within(statement, self.innermost)
            if isinstance(new, ir.Map) and not _clears_for(new, following, context):
                new = new if holds_loops(new.body) else self.shaped(new, context)
                if self.for_cpu and new.schedule is ScheduleType.Default:
                    new = vectorisation.jam_rows(new, context, self.log)
            result.append(new)
            context = context.after(statement)
        return tuple(result)

    def shaped(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        nest = vectorisation.if_convert_branches(nest, context) if self.for_cpu else nest
        if nest.schedule is not ScheduleType.Default:
            return nest
        if self.for_cpu and not is_library_call(nest, context):
            nest = vectorisation.coalesce_axes(vectorisation.split_divided_axes(nest, context), context)
        return nest if nest.disjoint else order_and_tile(nest, context, self.log)
