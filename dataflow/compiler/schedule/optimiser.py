"""The order in which the optimiser's decisions are taken."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.analysis.work import calls_library
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts
from dataflow.compiler.ir.passes import run_passes
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.ir.traversal import blocks_of, containers_of, holds_loops, map_blocks, written_by
from dataflow.compiler.rewrites import dead_code
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.rewrites.forwarding import eliminate_repeated_stores, forward_stores
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require, unused_numbers
from dataflow.compiler.rewrites.loops import collapse, loop_to_map, remove_unit_axes, sink
from dataflow.compiler.rewrites.reductions import recognise_reductions
from dataflow.compiler.rewrites.vectorisation import require_plain
from dataflow.compiler.schedule import fusion, memory
from dataflow.compiler.schedule.explanation import Explanation, name_of
from dataflow.compiler.schedule.finishing import finish
from dataflow.compiler.schedule.loop_order import order_by_strides
from dataflow.compiler.schedule.recomputation import recompute_cheap_maps
from dataflow.dtypes import ScheduleType

_MOST_SWEEPS = 4
"""Removing a store can leave another transient unread, but seldom far."""


@dataclass(frozen=True)
class Options:
    fusion: bool = True
    dead_stores: bool = True
    """Whether stores that are overwritten go. Those that nothing could ever read always do."""
    fuse_unrelated: bool = False
    """Whether maps fuse even if they share nothing, which saves no traffic but makes fewer of them."""
    for_cpu: bool = True
    """Whether to shape the loops for a few threads with vector units."""


def optimise(program: ir.Program, log: Explanation, options: Options = Options()) -> ir.Program:
    """Takes a flat program whose checks are placed. No transform then has to prove an access safe again."""
    observed = frozenset(one.name for one in program.arguments if not is_result(one.name))
    numbers = unused_numbers(program.body)
    context = RewriteContext(argument_facts(program), containers_of(program), numbers=numbers, observed=observed)
    context.declare(program.body)
    restructuring = _Restructuring(log, options)
    passes: list[tuple[str, Callable[[ir.Block], ir.Block]]] = [
        ("single-iteration loop removal", lambda body: _without_single_steps(body, context)),
        ("dead-branch elimination", lambda body: dead_code.eliminate_dead_branches(body, context)),
        ("dead-store elimination", lambda body: _without_dead_stores(body, context, log)),
        ("store forwarding", lambda body: restructuring.simplified(body, context)),
        (
            "reduction recognition",
            lambda body: eliminate_dead_values(recognise_reductions(body, context), loads_too=True),
        ),
        ("loop restructuring", lambda body: restructuring.block(body, context, True)),
        ("dead-store elimination", lambda body: _without_dead_stores(body, context, log)),
        ("memory planning and loop shaping", lambda body: finish(body, context, log, options.for_cpu)),
    ]
    return run_passes(program, [(name, partial(_with_body_changed, change)) for name, change in passes])


def _with_body_changed(change: Callable[[ir.Block], ir.Block], program: ir.Program) -> ir.Program:
    return replace(program, body=change(program.body))


def _without_single_steps(block: ir.Block, context: RewriteContext) -> ir.Block:
    inner = (map_blocks(statement, lambda part: _without_single_steps(part, context)) for statement in block)
    return tuple(
        new for s in inner for new in (remove_unit_axes(s, context) if isinstance(s, ir.Map | ir.Loop) else (s,))
    )


def _without_dead_stores(block: ir.Block, context: RewriteContext, log: Explanation) -> ir.Block:
    for _ in range(_MOST_SWEEPS):
        block = eliminate_dead_values(block, loads_too=True)
        dead = dead_code.never_read(block, context)
        written = written_by(block)
        for name in sorted(name for name in dead & written if context.containers[name].kind != "cell"):
            log.note("remove", f"the stores to {ir.user_name(name)!r}", "nothing reads them")
        block = dead_code.remove_stores_to(block, dead)
        if not dead:
            break
    return block


def _is_candidate(body: AccessSummary) -> bool:
    """Not the loops that checks and streams bring with them, which the user never wrote."""
    return bool(body.shared) and not any(isinstance(statement, ir.Pop) for statement in body.block)


class _Restructuring:
    """From the inside out: loops become maps, maps fuse, and transients follow their users inwards."""

    def __init__(self, log: Explanation, options: Options) -> None:
        self.log, self.options = log, options

    def simplified(self, block: ir.Block, context: RewriteContext) -> ir.Block:
        block = forward_stores(block, context)
        block = dead_code.merge_branches(block, context) if self.options.fusion else block
        return eliminate_repeated_stores(block, context) if self.options.dead_stores else block

    def block(self, block: ir.Block, context: RewriteContext, may_thread: bool) -> ir.Block:
        if not any(map(blocks_of, block)):
            return block
        checks = len(list(takewhile(lambda s: isinstance(s, ir.Check | ir.Let), block)))
        for statement in block[:checks]:
            context = context.after(statement)
        block = memory.contract_arrays(block, context, self.log)
        there, result = context, list[ir.Statement]()
        for statement in block:
            new = self.statement(statement, there, may_thread)
            result += fusion.gather_products(new, there, self.log) if isinstance(new, ir.Map) else [new]
            there = there.after(statement)
        block = self.merged(tuple(result), context)
        return memory.place_in_results(block, context, self.log) if self.options.fusion else block

    def statement(self, statement: ir.Statement, context: RewriteContext, may_thread: bool) -> ir.Statement:
        if isinstance(statement, ir.Offer):
            return statement  # it only runs where it is small
        may_thread = may_thread and not (
            isinstance(statement, ir.Map) and statement.schedule is not ScheduleType.Default
        )
        statement = context.within(statement, lambda block, inner: self.block(block, inner, may_thread))
        if isinstance(statement, ir.Loop) and may_thread and _is_candidate(context.accesses(statement.body)):
            with self.log.trying("parallelise", f"the loop over {ir.user_name(statement.name)}"):
                # A loop that only reduces is left to the vector units, and stays quick to interrupt.
                statement = loop_to_map(statement, context, reductions=False)
                self.log.note("parallelise", statement.origin.what, "its iterations are independent")
        if isinstance(statement, ir.Loop) and may_thread and any(isinstance(s, ir.Map) for s in statement.body):
            with self.log.trying("sink", subject := f"the loop over {ir.user_name(statement.name)}"):
                require_plain(statement.body, context)
                require(not fusion.holds_library_call(statement.body, context), "it calls a routine")
                is_costly = any(isinstance(s, ir.Let) and calls_library(s.value) for s in statement.body)
                require(not is_costly, "what it works out before the map would be worked out again and again")
                statement = sink(statement, context)
                self.log.note("sink", subject, f"each iteration of {name_of(statement.origin)} can sweep by itself")
        statement = self.collapsed(statement, context)
        is_free = isinstance(statement, ir.Map) and statement.schedule is ScheduleType.Default
        if is_free and isinstance(statement, ir.Map) and not holds_loops(statement.body):
            return order_by_strides(statement, context, self.log)
        return statement

    def collapsed(self, statement: ir.Statement, context: RewriteContext) -> ir.Statement:
        if isinstance(statement, ir.Map):
            with suppress(Refusal):
                statement = collapse(statement, context)
                self.log.note("collapse", name_of(statement.origin), "its body is just another map")
        return statement

    def merged(self, block: ir.Block, context: RewriteContext) -> ir.Block:
        if self.options.dead_stores:
            block = memory.eliminate_overwritten_stores(block, context, self.log)
        if not self.options.fusion or sum(isinstance(statement, ir.Map) for statement in block) < 2:
            return memory.contract_arrays(block, context, self.log)
        unchanged = {id(statement) for statement in block}
        new = fusion.fuse_maps(
            recompute_cheap_maps(block, context, self.log), context, self.log, self.options.fuse_unrelated
        )
        new = memory.contract_arrays(new, context, self.log)
        return tuple(s if id(s) in unchanged else self.collapsed(context.within(s, self.joined), context) for s in new)

    def joined(self, block: ir.Block, context: RewriteContext) -> ir.Block:
        """A block that was several: its parts share their values, then their branches and their maps."""
        block = self.simplified(block, context)
        block = tuple([context.within(s, self.joined) if isinstance(s, ir.Branch) else s for s in block])
        return self.merged(block, context)
