"""The order in which the optimiser's decisions are taken."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from dataflow.analysis.collisions import Body
from dataflow.dtypes import ScheduleType
from dataflow.ir import nodes as ir
from dataflow.ir.affine import argument_facts
from dataflow.ir.traversal import blocks_of, containers_of, walk
from dataflow.optimize import memory, merging
from dataflow.optimize.explanation import Explanation, name_of
from dataflow.optimize.ordering import arranged
from dataflow.passes.prune import pruned
from dataflow.transforms import dead_code
from dataflow.transforms.loops import collapse, loop_to_map
from dataflow.transforms.questions import Refusal, Where

_MOST_SWEEPS = 4
"""Removing a store can leave another transient unread, but seldom far."""


def optimised(program: ir.Program, log: Explanation) -> ir.Program:
    """Takes a flat program whose checks are placed. No transform then has to prove an access safe again."""
    where = Where(argument_facts(program), containers_of(program))
    body = _without_dead_stores(dead_code.without_dead_branches(program.body, where), where, log)
    body = _Restructuring(log).block(body, where, True)
    body = _finished(_without_dead_stores(body, where, log), where, log)
    return replace(program, body=body)


def _without_dead_stores(block: ir.Block, where: Where, log: Explanation) -> ir.Block:
    for sweep in range(_MOST_SWEEPS):
        block = pruned(block, loads_too=True)
        dead = dead_code.never_read(block, where)
        if sweep and not dead:
            break
        written = {statement.target.container for statement in walk(block) if isinstance(statement, ir.Store)}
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

    def __init__(self, log: Explanation) -> None:
        self.log = log

    def block(self, block: ir.Block, where: Where, may_thread: bool) -> ir.Block:
        if not any(map(blocks_of, block)):
            return block
        block = memory.shrunk(block, where, self.log)
        block = tuple([self.statement(statement, where, may_thread) for statement in block])
        return self.merged(memory.without_overwritten(block, where, self.log), where)

    def statement(self, statement: ir.Statement, where: Where, may_thread: bool) -> ir.Statement:
        may_thread = may_thread and not (
            isinstance(statement, ir.Map) and statement.schedule is not ScheduleType.Default
        )
        statement = where.within(statement, lambda block, inner: self.block(block, inner, may_thread))
        if isinstance(statement, ir.Loop) and may_thread and _is_candidate(where.body(statement.body)):
            with self.log.trying("parallelise", f"the loop over {ir.user_name(statement.name)}"):
                # A loop that only reduces is left to the vector units, and stays quick to interrupt.
                statement = loop_to_map(statement, where, reductions=False)
                self.log.note("parallelise", statement.origin.what, "its iterations are independent")
        return self.collapsed(statement)

    def collapsed(self, statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.Map):
            with suppress(Refusal):
                statement = collapse(statement)
                self.log.note("collapse", name_of(statement.origin), "its body is just another map")
        return statement

    def merged(self, block: ir.Block, where: Where) -> ir.Block:
        if sum(isinstance(statement, ir.Map) for statement in block) < 2:
            return memory.shrunk(block, where, self.log)
        unchanged = {id(statement) for statement in block}
        new = merging.fused(merging.recomputed(block, where, self.log), where, self.log)
        new = memory.shrunk(new, where, self.log)
        return tuple(s if id(s) in unchanged else self.collapsed(where.within(s, self.merged)) for s in new)


def _finished(block: ir.Block, where: Where, log: Explanation) -> ir.Block:
    """With the structure fixed: the order within each nest, and the memory of each transient."""
    block = memory.without_zeroing(block, where)
    block = tuple([where.within(statement, lambda inner, there: _finished(inner, there, log)) for statement in block])
    block = tuple([arranged(s, where, log) if isinstance(s, ir.Map) else s for s in block])
    return memory.reused(memory.hoisted(block, log), where, log)
