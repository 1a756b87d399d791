"""The last passes, once it is settled which loops there are: the memory of transients, and the shape of each nest."""

from dataflow.compiler.analysis.idioms import as_product_over_zeros
from dataflow.compiler.explanation import name_of
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import holds_loops
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.compiler.schedule import memory, vectorisation
from dataflow.compiler.schedule.fusion import is_routine_idiom
from dataflow.compiler.schedule.loop_order import order_and_tile
from dataflow.dtypes import ScheduleType


def shape_outer_loops(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Memory planning and outer-loop vectorisation. They share a walk, since the second widens what the first keeps."""
    result: list[ir.Statement] = []
    for given, here in context.along(memory.elide_zeroing(memory.copy_out_early(block, context), context)):
        new = here.within(given, shape_outer_loops)
        if isinstance(new, ir.Map) and new.schedule is not ScheduleType.Default:
            here.note("rearrange", name_of(new.origin), f"its schedule was set to {new.schedule.name}", applied=False)
            result.append(new)
        elif isinstance(new, ir.Map) and _is_for_cpu(here) and holds_loops(new.body):
            result += vectorisation.vectorise_outer_loops(new, here)
        else:
            result.append(new)
    return memory.reuse_buffers(memory.hoist_allocations(tuple(result), context), context)


def shape_inner_loops(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Shape innermost maps for vectors and caches. It comes last: the analyses cannot see through its results."""
    result: list[ir.Statement] = []
    for (given, here), following in zip(context.along(block), (*block[1:], None), strict=False):
        new = here.within(given, shape_inner_loops)
        if isinstance(new, ir.Map) and not _clears_product(new, following, here):
            new = new if holds_loops(new.body) else _shape_innermost(new, here)
            if _is_for_cpu(here) and new.schedule is ScheduleType.Default:
                new = vectorisation.jam_rows(new, here)
        result.append(new)
    return tuple(result)


def _shape_innermost(nest: ir.Map, context: RewriteContext) -> ir.Map:
    nest = vectorisation.if_convert_branches(nest, context) if _is_for_cpu(context) else nest
    if nest.schedule is not ScheduleType.Default:
        return nest
    if _is_for_cpu(context) and not is_routine_idiom(nest, context):
        nest = vectorisation.coalesce_axes(vectorisation.split_divided_axes(nest, context), context)
    return nest if nest.disjoint else order_and_tile(nest, context)


def _clears_product(nest: ir.Map, following: ir.Statement | None, context: RewriteContext) -> bool:
    """Whether the map zeroes the result of the matrix product after it. Lowering must still recognise that pair."""
    return isinstance(following, ir.Map) and as_product_over_zeros(nest, following, context.containers) is not None


def _is_for_cpu(context: RewriteContext) -> bool:
    return not context.options.machine.is_fine_grained
