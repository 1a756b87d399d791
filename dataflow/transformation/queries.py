"""Finding a graph's nodes in its lifted states, and asking the dependence questions about them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import containers_in
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.rewrites import legality
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext
from dataflow.nodes import MapEntry, NestedSDFG, Node
from dataflow.transformation.lift import lift
from dataflow.transformation.rebuild import rebuild_state

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

MapChange = Callable[[ir.Map, RewriteContext], ir.Map | ir.Block]
Change = Callable[[ir.Block, int, RewriteContext], ir.Block]
"""From the block that a node is in and its position there, the new block."""


def state_of(sdfg: SDFG, node: Node) -> SDFGState:
    states = (state for graph in sdfg.all_sdfgs_recursive() for state in graph.states())
    if (state := next((state for state in states if node in state), None)) is None:
        raise Refusal(f"{node.describe()} is not in the graph")
    return state


def maps_in(sdfg: SDFG) -> Iterator[tuple[SDFGState, MapEntry]]:
    return ((state, node) for state in sdfg.states() for node in state.nodes() if isinstance(node, MapEntry))


def position_of(block: ir.Block, element: Any) -> int | None:
    found = (at for at, s in enumerate(block) if isinstance(s, ir.Map | ir.Region) and s.origin.element is element)
    return next(found, None)


def _at(block: ir.Block, element: Any, context: RewriteContext, change: Change) -> ir.Block:
    if (position := position_of(block, element)) is not None:
        return change(block, position, context)
    return tuple(
        context.within(statement, lambda body, inner: _at(body, element, inner, change))
        if isinstance(statement, ir.Map)
        else statement
        for statement in block
    )


def rewrite(
    state: SDFGState, element: Any, change: Change, inline: NestedSDFG | None = None, must_change: bool = True
) -> None:
    """Transform a state at one of its nodes, or at the edge of a copy."""
    lifted = lift([state], inline, keep_views=True)
    block = _at(lifted.block, element, lifted.context, change)
    legality.require(not must_change or block != lifted.block, "it would change nothing")
    rebuild_state(lifted, block, state)


def spliced(block: ir.Block, position: int, new: ir.Statement | ir.Block) -> ir.Block:
    return (*block[:position], *(new if isinstance(new, tuple) else (new,)), *block[position + 1 :])


def users_of(name: str, block: ir.Block) -> list[int]:
    """The positions of the statements that use a container."""
    return [at for at, statement in enumerate(block) if name in containers_in((statement,))]


def require_allocated(name: str, block: ir.Block) -> None:
    """It is a transient that only this block uses, and that starts here as zeros."""
    is_own = any(isinstance(statement, ir.Allocate) and statement.container.name == name for statement in block)
    legality.require(is_own, f"{ir.user_name(name)!r} is also used elsewhere")


def rewrite_map(state: SDFGState, entry: Any, change: MapChange, **options: Any) -> None:
    rewrite(state, entry, partial(change_map, change), **options)


def change_map(change: MapChange, block: ir.Block, position: int, context: RewriteContext) -> ir.Block:
    """Given the first argument, this is the `Change` that replaces one map."""
    nest = block[position]
    assert isinstance(nest, ir.Map)
    return spliced(block, position, change(nest, context))


def require_independent(sdfg: SDFG, map_entry: MapEntry, reductions: bool = True) -> None:
    """Raise `Refusal` unless it is proved that the map's iterations may run in any order.

    With `reductions=False`, they may not even reduce into the same element.
    """

    def ask(nest: ir.Map, context: RewriteContext) -> ir.Map:
        legality.require_independent(nest.axes, nest.body, context, reductions)
        return nest

    with deep_recursion():
        lifted = lift([state_of(sdfg, map_entry)], keep_views=True)
        _at(lifted.block, map_entry, lifted.context, partial(change_map, ask))
