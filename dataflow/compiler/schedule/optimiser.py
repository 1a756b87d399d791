"""The order in which the optimiser's decisions are taken."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from dataflow.compiler.analysis.dependences import Body
from dataflow.compiler.analysis.work import calls_library
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts
from dataflow.compiler.ir.passes import run_passes
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.ir.traversal import blocks_of, containers_of, holds_loops, map_blocks, written_by
from dataflow.compiler.rewrites import dead_code
from dataflow.compiler.rewrites.dead_values import pruned
from dataflow.compiler.rewrites.forwarding import forwarded, without_repeated_stores
from dataflow.compiler.rewrites.legality import Refusal, Where, require, unused_numbers
from dataflow.compiler.rewrites.loops import collapse, loop_to_map, sink, without_single_steps
from dataflow.compiler.rewrites.reductions import with_reductions
from dataflow.compiler.rewrites.vectorisation import require_plain
from dataflow.compiler.schedule import fusion, memory
from dataflow.compiler.schedule.explanation import Explanation, name_of
from dataflow.compiler.schedule.finishing import finished
from dataflow.compiler.schedule.loop_order import reordered
from dataflow.compiler.schedule.recomputation import recomputed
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


def optimised(program: ir.Program, log: Explanation, options: Options = Options()) -> ir.Program:
    """Takes a flat program whose checks are placed. No transform then has to prove an access safe again."""
    observed = frozenset(one.name for one in program.arguments if not is_result(one.name))
    numbers = unused_numbers(program.body)
    where = Where(argument_facts(program), containers_of(program), numbers=numbers, observed=observed)
    where.declare(program.body)
    restructuring = _Restructuring(log, options)
    passes: list[tuple[str, Callable[[ir.Block], ir.Block]]] = [
        ("single-iteration loop removal", lambda body: _without_single_steps(body, where)),
        ("dead-branch elimination", lambda body: dead_code.without_dead_branches(body, where)),
        ("dead-store elimination", lambda body: _without_dead_stores(body, where, log)),
        ("store forwarding", lambda body: restructuring.simplified(body, where)),
        ("reduction recognition", lambda body: pruned(with_reductions(body, where), loads_too=True)),
        ("loop restructuring", lambda body: restructuring.block(body, where, True)),
        ("dead-store elimination", lambda body: _without_dead_stores(body, where, log)),
        ("memory planning and loop shaping", lambda body: finished(body, where, log, options.for_cpu)),
    ]
    return run_passes(program, [(name, partial(_with_body_changed, change)) for name, change in passes])


def _with_body_changed(change: Callable[[ir.Block], ir.Block], program: ir.Program) -> ir.Program:
    return replace(program, body=change(program.body))


def _without_single_steps(block: ir.Block, where: Where) -> ir.Block:
    inner = (map_blocks(statement, lambda part: _without_single_steps(part, where)) for statement in block)
    return tuple(
        new for s in inner for new in (without_single_steps(s, where) if isinstance(s, ir.Map | ir.Loop) else (s,))
    )


def _without_dead_stores(block: ir.Block, where: Where, log: Explanation) -> ir.Block:
    for _ in range(_MOST_SWEEPS):
        block = pruned(block, loads_too=True)
        dead = dead_code.never_read(block, where)
        written = written_by(block)
        for name in sorted(name for name in dead & written if where.containers[name].kind != "cell"):
            log.note("remove", f"the stores to {ir.user_name(name)!r}", "nothing reads them")
        block = dead_code.without_stores_to(block, dead)
        if not dead:
            break
    return block


def _is_candidate(body: Body) -> bool:
    """Not the loops that checks and streams bring with them, which the user never wrote."""
    return bool(body.shared) and not any(isinstance(statement, ir.Pop) for statement in body.block)


class _Restructuring:
    """From the inside out: loops become maps, maps fuse, and transients follow their users inwards."""

    def __init__(self, log: Explanation, options: Options) -> None:
        self.log, self.options = log, options

    def simplified(self, block: ir.Block, where: Where) -> ir.Block:
        block = forwarded(block, where)
        block = dead_code.with_branches_merged(block, where) if self.options.fusion else block
        return without_repeated_stores(block, where) if self.options.dead_stores else block

    def block(self, block: ir.Block, where: Where, may_thread: bool) -> ir.Block:
        if not any(map(blocks_of, block)):
            return block
        checks = len(list(takewhile(lambda s: isinstance(s, ir.Check | ir.Let), block)))
        for statement in block[:checks]:
            where = where.after(statement)
        block = memory.shrunk(block, where, self.log)
        there, result = where, list[ir.Statement]()
        for statement in block:
            new = self.statement(statement, there, may_thread)
            result += fusion.with_products_gathered(new, there, self.log) if isinstance(new, ir.Map) else [new]
            there = there.after(statement)
        block = self.merged(tuple(result), where)
        return memory.placed(block, where, self.log) if self.options.fusion else block

    def statement(self, statement: ir.Statement, where: Where, may_thread: bool) -> ir.Statement:
        if isinstance(statement, ir.Offer):
            return statement  # it only runs where it is small
        may_thread = may_thread and not (
            isinstance(statement, ir.Map) and statement.schedule is not ScheduleType.Default
        )
        statement = where.within(statement, lambda block, inner: self.block(block, inner, may_thread))
        if isinstance(statement, ir.Loop) and may_thread and _is_candidate(where.body(statement.body)):
            with self.log.trying("parallelise", f"the loop over {ir.user_name(statement.name)}"):
                # A loop that only reduces is left to the vector units, and stays quick to interrupt.
                statement = loop_to_map(statement, where, reductions=False)
                self.log.note("parallelise", statement.origin.what, "its iterations are independent")
        if isinstance(statement, ir.Loop) and may_thread and any(isinstance(s, ir.Map) for s in statement.body):
            with self.log.trying("sink", subject := f"the loop over {ir.user_name(statement.name)}"):
                require_plain(statement.body, where)
                require(not fusion.holds_library_call(statement.body, where), "it calls a routine")
                is_costly = any(isinstance(s, ir.Let) and calls_library(s.value) for s in statement.body)
                require(not is_costly, "what it works out before the map would be worked out again and again")
                statement = sink(statement, where)
                self.log.note("sink", subject, f"each iteration of {name_of(statement.origin)} can sweep by itself")
        statement = self.collapsed(statement, where)
        is_free = isinstance(statement, ir.Map) and statement.schedule is ScheduleType.Default
        if is_free and isinstance(statement, ir.Map) and not holds_loops(statement.body):
            return reordered(statement, where, self.log)
        return statement

    def collapsed(self, statement: ir.Statement, where: Where) -> ir.Statement:
        if isinstance(statement, ir.Map):
            with suppress(Refusal):
                statement = collapse(statement, where)
                self.log.note("collapse", name_of(statement.origin), "its body is just another map")
        return statement

    def merged(self, block: ir.Block, where: Where) -> ir.Block:
        if self.options.dead_stores:
            block = memory.without_overwritten(block, where, self.log)
        if not self.options.fusion or sum(isinstance(statement, ir.Map) for statement in block) < 2:
            return memory.shrunk(block, where, self.log)
        unchanged = {id(statement) for statement in block}
        new = fusion.fused(recomputed(block, where, self.log), where, self.log, self.options.fuse_unrelated)
        new = memory.shrunk(new, where, self.log)
        return tuple(s if id(s) in unchanged else self.collapsed(where.within(s, self.joined), where) for s in new)

    def joined(self, block: ir.Block, where: Where) -> ir.Block:
        """A block that was several: its parts share their values, then their branches and their maps."""
        block = self.simplified(block, where)
        block = tuple([where.within(s, self.joined) if isinstance(s, ir.Branch) else s for s in block])
        return self.merged(block, where)
