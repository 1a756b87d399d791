"""Removes what can make no difference."""

from __future__ import annotations

from dataclasses import replace

from codegen.expr import negated
from dataflow.analysis.liveness import Flow, is_among
from dataflow.ir import nodes as ir
from dataflow.ir.affine import facts_after, is_proved
from dataflow.ir.renaming import containers_in
from dataflow.ir.traversal import Exits, bound_by, map_blocks, walk
from dataflow.transforms.questions import Where, require

_EFFECTS = (ir.Check, ir.Print, ir.Pop, ir.Repeat)


def only_stores(statement: ir.Statement) -> bool:
    """Whether all that a statement can do is write containers, and come to an end."""
    declares = bound_by(statement) is not None or isinstance(statement, ir.Allocate)
    return not declares and not Exits().of(statement) and not any(isinstance(s, _EFFECTS) for s in walk((statement,)))


def never_read(block: ir.Block, where: Where) -> set[str]:
    """The transients that are allocated in the block, at any depth, and that nothing reads."""
    statements = list(walk(block))
    read = {s.source.container for s in statements if isinstance(s, ir.Load | ir.Pop)}
    read |= {s.container for s in statements if isinstance(s, ir.Touch) and not s.writes}
    return {s.container.name for s in statements if isinstance(s, ir.Allocate)} - read - where.pinned


def without_stores_to(block: ir.Block, dead: set[str]) -> ir.Block:
    """Also drops the loops and branches that this leaves with nothing to do. A region goes whole or not at all."""
    kept = []
    for given in block:
        statement = (
            given if isinstance(given, ir.Region) else map_blocks(given, lambda inner: without_stores_to(inner, dead))
        )
        inner = list(walk((statement,)))
        private = {s.container.name for s in inner if isinstance(s, ir.Allocate)}
        written = {s.target.container for s in inner if isinstance(s, ir.Store)}
        if written - private - dead or not only_stores(statement):
            kept.append(statement)
    used = containers_in(tuple(kept)) if any(isinstance(s, ir.Allocate) for s in kept) else set()
    return tuple(s for s in kept if not isinstance(s, ir.Allocate) or s.container.name in used)


def require_overwritten(statement: ir.Statement, later: ir.Statement, where: Where) -> None:
    """All that the statement does is undone by a later one, before anything reads it."""
    uses = where.body((statement,))
    require(only_stores(statement) and not uses.has_ordered_effects, "it does more than write")
    for name in sorted(uses.shared):
        container, what = where.containers[name], repr(ir.user_name(name))
        flow = Flow((later,), container, where.facts)
        require(not flow.reads_old_values, f"{what} is read again")
        for use in (use for use in uses.uses[name] if use.writes):
            facts = where.facts.given(*use.facts.known)
            require(
                is_among(use.element.index, flow.overwritten, container, facts), f"{what} is not sure to be overwritten"
            )


def without_dead_branches(block: ir.Block, where: Where) -> ir.Block:
    """Where a condition is decided by the loops and conditions around it, only the side that runs."""
    result: list[ir.Statement] = []
    for given in block:
        statement = where.within(given, without_dead_branches)
        if isinstance(statement, ir.Branch) and is_proved(statement.condition, where.facts):
            result += statement.body
        elif isinstance(statement, ir.Branch) and is_proved(negated(statement.condition), where.facts):
            result += statement.otherwise
        else:
            result.append(statement)
        if (facts := facts_after(given, where.facts)) is not where.facts:
            where = replace(where, facts=facts)
    return tuple(result)
