"""Dead-code, dead-store and dead-branch elimination."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from codegen.expr import negated
from dataflow.compiler.algebra import Facts
from dataflow.compiler.analysis.liveness import Flow, is_among
from dataflow.compiler.analysis.summaries import Summaries
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import is_proved
from dataflow.compiler.ir.renaming import containers_in
from dataflow.compiler.ir.traversal import Exits, allocated_in, bound_by, map_blocks, walk
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.rewrites.forwarding import forward_stores
from dataflow.compiler.rewrites.fusion import aligned_body, common_depth
from dataflow.compiler.rewrites.legality import RewriteContext


def only_stores(statement: ir.Statement, summaries: Summaries, exits: Exits) -> bool:
    """Whether all that a statement can do is write containers, and come to an end."""
    declares = bound_by(statement) is not None or isinstance(statement, ir.Allocate)
    return not declares and not exits.of(statement) and not summaries.of(statement).has_effects


def eliminate_dead_code(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Dead-code elimination in a flat program: drop the values, loads, cells and local scalars that nothing reads."""
    block = eliminate_dead_values(block, loads_too=True)
    dead = {name for name in never_read(block, context) if context.containers[name].kind == "scalar"}
    return eliminate_dead_values(remove_stores_to(block, dead), loads_too=True) if dead else block


def never_read(block: ir.Block, context: RewriteContext) -> set[str]:
    """The transients that are allocated in the block, at any depth, and that nothing reads."""
    statements = list(walk(block))
    read = {access.element.container for s in statements for access in s.accesses if access.reads}
    read |= {s.container for s in statements if isinstance(s, ir.Touch) and not s.writes}
    return allocated_in(block) - read - context.pinned


def remove_stores_to(block: ir.Block, dead: set[str]) -> ir.Block:
    """Drop the stores to these containers, and the loops and branches that this leaves with nothing to do.

    The caller has shown that the stores are dead. A region goes whole or not at all.
    """
    summaries, exits = Summaries(), Exits()

    def stripped(old: ir.Block) -> ir.Block:
        inner = [s if isinstance(s, ir.Region) else map_blocks(s, stripped) for s in old]
        kept = tuple([s for s in inner if summaries.of(s).written - dead or not only_stores(s, summaries, exits)])
        used = containers_in(kept) if any(isinstance(s, ir.Allocate) for s in kept) else set()
        return tuple(
            s for s in kept if not isinstance(s, ir.Allocate) or s.container.name in used or summaries.of(s).has_effects
        )

    return stripped(block)


def is_overwritten(statement: ir.Statement, name: str, users: Iterable[ir.Statement], context: RewriteContext) -> bool:
    """Whether `users`, the container's next users, overwrite all that a statement writes to it before reading it."""
    container = context.containers[name]
    if container.role == "mask":
        return False  # the stores beside an activation need their blocks
    left = [use for use in context.accesses((statement,)).uses.get(name, ()) if use.writes]
    for later in users:
        flow = Flow((later,), container, context.facts)
        if flow.reads_old_values:
            return False
        left = [
            use
            for use in left
            if not is_among(use.element.index, flow.overwritten, container, context.facts.given(*use.facts.known))
        ]
        if not left:
            return True
    return False


def overwritten(earlier: ir.Block, later: ir.Block, context: RewriteContext) -> set[str]:
    """The containers of which `later`, run next, overwrites all that `earlier` writes, without reading it first.

    Where both are loops over one range or branches on one condition, their bodies are compared iteration by iteration.
    """
    first, second = context.accesses(earlier), context.accesses(later)
    written = first.shared | second.shared
    while (inner := _align_bodies(earlier, later, written, context)) is not None:
        earlier, later, context = inner
    return {
        name
        for name in first.shared & second.shared
        if context.containers[name].kind != "stream"
        and not Flow(second.block, context.containers[name], Facts()).reads_old_values
        and is_overwritten(ir.Labelled("", earlier), name, [ir.Labelled("", later)], context)
    }


def _align_bodies(
    earlier: ir.Block, later: ir.Block, written: set[str], context: RewriteContext
) -> tuple[ir.Block, ir.Block, RewriteContext] | None:
    """The bodies of two maps over one range, or of two branches on one condition, in terms of the same symbols."""
    heads = (*earlier[:-1], *later[:-1])
    steady = (isinstance(s, ir.Let) or (isinstance(s, ir.Load) and s.source.container not in written) for s in heads)
    if not earlier or not later or not all(steady) or any(map(context.exits.of, later)):
        return None
    if not isinstance(earlier[-1], ir.Map | ir.Branch) or type(earlier[-1]) is not type(later[-1]):
        return None
    context = replace(context, containers=dict(context.containers), access_cache={})
    match forward_stores((*heads, earlier[-1], later[-1]), context)[-2:]:
        case ir.Branch(condition, body, ()), ir.Branch(same, other) if condition == same:
            return body, other, context
        case ir.Map() as first, ir.Map() as second if common_depth(first, second) == len(first.axes):
            return first.body, aligned_body(first, second, context), context.inside(first)
    return None


def eliminate_dead_branches(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Branch folding: keep only the side that runs, where the loops and conditions around a branch decide it.

    for i in 0:N: if i < N: A else: B   ->   for i in 0:N: A
    """

    def fold(statement: ir.Statement, here: RewriteContext) -> ir.Block:
        if isinstance(statement, ir.Branch) and is_proved(statement.condition, here.facts):
            return statement.body
        if isinstance(statement, ir.Branch) and is_proved(negated(statement.condition), here.facts):
            return statement.otherwise
        return (statement,)

    return context.rewrite(block, fold)
