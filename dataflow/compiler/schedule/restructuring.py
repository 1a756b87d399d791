"""Loop restructuring: loops become maps, maps fuse, and transients move into the loops that use them.

Each of these opens chances for the others, so they share one walk, from the innermost blocks outwards.
"""

from contextlib import suppress
from itertools import takewhile

from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.analysis.work import calls_library
from dataflow.compiler.explanation import name_of
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import blocks_of, holds_loops
from dataflow.compiler.rewrites.forwarding import eliminate_repeated_stores, forward_stores
from dataflow.compiler.rewrites.fusion import merge_branches
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require
from dataflow.compiler.rewrites.loops import collapse, loop_to_map, sink
from dataflow.compiler.rewrites.vectorisation import require_plain
from dataflow.compiler.schedule import fusion, memory
from dataflow.compiler.schedule.loop_order import order_by_strides
from dataflow.compiler.schedule.recomputation import recompute_cheap_maps
from dataflow.dtypes import ScheduleType


def simplify(block: ir.Block, context: RewriteContext) -> ir.Block:
    """The clean-up that is also repeated after each fusion: store forwarding, branch merging, repeated stores."""
    block = forward_stores(block, context)
    block = merge_branches(block, context) if context.options.fusion else block
    return eliminate_repeated_stores(block, context) if context.options.dead_stores else block


def restructure_loops(block: ir.Block, context: RewriteContext, may_thread: bool = True) -> ir.Block:
    """`may_thread` is false inside a map whose schedule the user has set: the loops there stay loops."""
    if not any(map(blocks_of, block)):
        return block
    for statement in takewhile(lambda s: isinstance(s, ir.Check | ir.Let), block):
        context = context.after(statement)
    result: list[ir.Statement] = []
    for statement, here in context.along(memory.contract_arrays(block, context)):
        new = _restructure(statement, here, may_thread)
        result += fusion.gather_products(new, here) if isinstance(new, ir.Map) else [new]
    block = _fuse_block(tuple(result), context)
    return memory.place_in_results(block, context) if context.options.fusion else block


def _restructure(statement: ir.Statement, context: RewriteContext, may_thread: bool) -> ir.Statement:
    may_thread = may_thread and not (isinstance(statement, ir.Map) and statement.schedule is not ScheduleType.Default)
    statement = context.within(statement, lambda block, inner: restructure_loops(block, inner, may_thread))
    if isinstance(statement, ir.Loop) and may_thread:
        statement = _parallelise(statement, context)
    statement = _try_collapse(statement, context)
    if isinstance(statement, ir.Map) and statement.schedule is ScheduleType.Default and not holds_loops(statement.body):
        return order_by_strides(statement, context)
    return statement


def _parallelise(loop: ir.Loop, context: RewriteContext) -> ir.Loop | ir.Map:
    """Make the loop a map, or else move it inside the map that is its body."""
    subject = f"the loop over {ir.user_name(loop.name)}"
    if _is_users_loop(context.accesses(loop.body)):
        with context.trying("parallelise", subject):
            # A loop that only reduces is left to the vector units, and stays quick to interrupt.
            nest = loop_to_map(loop, context, reductions=False)
            context.note("parallelise", subject, "its iterations are independent")
            return nest
    if any(isinstance(s, ir.Map) for s in loop.body):
        with context.trying("sink", subject):
            require_plain(loop.body, context)
            require(not any(fusion.is_routine_idiom(s, context) for s in loop.body), "it calls a routine")
            is_costly = any(isinstance(s, ir.Let) and calls_library(s.value) for s in loop.body)
            require(not is_costly, "what it works out before the map would be worked out again and again")
            nest = sink(loop, context)
            context.note("sink", subject, f"each iteration of {name_of(nest.origin)} can sweep by itself")
            return nest
    return loop


def _is_users_loop(body: AccessSummary) -> bool:
    """False for the loops that only run checks or drain a stream, which the user never wrote."""
    return bool(body.shared) and not any(isinstance(statement, ir.Pop) for statement in body.block)


def _try_collapse(statement: ir.Statement, context: RewriteContext) -> ir.Statement:
    if isinstance(statement, ir.Map):
        with suppress(Refusal):
            statement = collapse(statement, context)
            context.note("collapse", name_of(statement.origin), "its body is just another map")
    return statement


def _fuse_block(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Fuse the maps of one block, and then whatever that has made neighbours inside them."""
    if context.options.dead_stores:
        block = memory.eliminate_overwritten_stores(block, context)
    if not context.options.fusion or sum(isinstance(statement, ir.Map) for statement in block) < 2:
        return memory.contract_arrays(block, context)
    unchanged = {id(statement) for statement in block}
    new = memory.contract_arrays(fusion.fuse_maps(recompute_cheap_maps(block, context), context), context)
    return tuple(s if id(s) in unchanged else _try_collapse(context.within(s, _fuse_bodies), context) for s in new)


def _fuse_bodies(block: ir.Block, context: RewriteContext) -> ir.Block:
    """For the body of a fused map, whose parts can now share their values, their branches and their inner maps."""
    block = simplify(block, context)
    block = tuple([context.within(s, _fuse_bodies) if isinstance(s, ir.Branch) else s for s in block])
    return _fuse_block(block, context)
