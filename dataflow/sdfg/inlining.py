"""Dissolves a region into the one around it, as plain blocks and transitions."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dataflow.errors import InvalidSDFGError
from dataflow.sdfg.blocks import JumpBlock
from dataflow.sdfg.conditions import exhaustive, integer_test, parsed
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.transition import InterstateEdge

if TYPE_CHECKING:
    from dataflow.sdfg.regions import ConditionalBlock, ControlFlowRegion, LoopRegion
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def may_take_none(sdfg: SDFG, edges: list[Edge]) -> bool:
    """Whether all of these transitions' conditions may be false at once."""
    if any(edge.data.is_unconditional() for edge in edges):
        return False
    return not edges or not exhaustive([parsed(e.data.condition, e) for e in edges], integer_test(sdfg), True)


def live_blocks(region: ControlFlowRegion) -> list[Any]:
    """The blocks that a path from the start leads to."""
    if not region.number_of_nodes():
        return []
    live = region.reachable_from(region.start_block, lambda edge: not isinstance(edge.src, JumpBlock))
    return [block for block in region.nodes() if block in live]


def redirect(graph: ControlFlowRegion, edge: Edge, src: Any, dst: Any) -> None:
    """Give a transition other ends. Its source's transitions keep their order, which says which is tried first."""
    graph.add_nodes_from(block for block in (src, dst) if block not in graph)
    for old in graph.out_edges(edge.src) if src is edge.src else [edge]:
        graph.remove_edge(old)
        if old is edge:
            edge.src, edge.dst = src, dst
        graph._link(old)


def mark_start(graph: ControlFlowRegion) -> ControlFlowRegion:
    """Before blocks are added, which would leave it unclear. A graph that is still being built may have none."""
    with suppress(InvalidSDFGError):
        graph.marked_start = graph.start_block
    return graph


def replace_block(old: Any, first: Any, last: Any) -> None:
    """Put the blocks from `first` to `last` in the place of a block. They are in its region, whose start is marked."""
    graph = old.parent_graph
    start = graph.marked_start
    for edge in graph.out_edges(old):
        redirect(graph, edge, last, edge.dst)
    for edge in graph.in_edges(old):
        redirect(graph, edge, edge.src, first)
    graph.remove_node(old)
    graph.marked_start = first if start is old else start
    if last is not first and not graph.degree(last):  # every path jumps elsewhere
        graph.remove_node(last)


def move_out(region: ControlFlowRegion, end: SDFGState, jumps: dict[str, SDFGState]) -> Any:
    """Move a region's blocks next to it, and lead them to `end`. Returns the first."""
    graph, moved = region.parent_graph, {}
    for block in live_blocks(region):
        label = f"{region.label}_{block.label}"
        if block.kind in jumps or (block.kind == "return" and graph is graph.sdfg):
            moved[block] = graph.add_state(label)
        else:
            block.label, moved[block] = label, block
            graph.add_node(block, ensure_unique_name=True)
    for block, new in moved.items():
        if block.kind in jumps:
            graph.add_edge(new, jumps[block.kind], InterstateEdge())
        elif not isinstance(block, JumpBlock):
            for edge in region.out_edges(block):
                graph.add_edge(new, moved[edge.dst], edge.data).debuginfo = edge.debuginfo
            if may_take_none(graph.sdfg, region.out_edges(block)):
                graph.add_edge(new, end, InterstateEdge())
    return moved[region.start_block] if moved else end


def inline_region(region: ControlFlowRegion) -> SDFGState:
    """Returns the state where it ends."""
    end = mark_start(region.parent_graph).add_state(f"{region.label}_end")
    replace_block(region, move_out(region, end, {}), end)
    return end


def _assign(graph: ControlFlowRegion, src: Any, dst: Any, steps: list[Edge], condition: Any = None) -> None:
    """One transition for each statement, since each may read what the one before has set."""
    for step in steps[:-1]:
        between = graph.add_state(src.label)
        graph.add_edge(src, between, InterstateEdge(condition, step.data.assignments))
        src, condition = between, None
    graph.add_edge(src, dst, InterstateEdge(condition, steps[-1].data.assignments if steps else None))


def expose_jumps(loop: LoopRegion) -> None:
    """Inline what lies between a loop and its breaks and continues."""
    while hidden := [jump for jump in loop.jumps() if jump.parent_graph is not loop]:
        next(block for block in hidden[0].enclosing_blocks() if block.parent_graph is loop).inline()


def inline_loop(loop: LoopRegion) -> tuple[SDFGState, SDFGState, SDFGState]:
    """Returns the states where it starts, tests and ends."""
    graph, (first, test, updates) = mark_start(loop.parent_graph), loop.clauses()
    expose_jumps(loop)
    init, guard, end, latch = (graph.add_state(f"{loop.label}_{role}") for role in ("init", "guard", "end", "latch"))
    body, condition = move_out(loop, latch, {"break": end, "continue": latch}), test.data.condition
    updates_last = loop.inverted and not loop.update_before_condition
    _assign(graph, init, body if loop.inverted else guard, first)
    _assign(graph, latch, guard, [] if updates_last else updates)
    _assign(graph, guard, body, updates if updates_last else [], condition)
    graph.add_edge(guard, end, InterstateEdge(f"not ({condition})"))
    replace_block(loop, init, end)
    return init, guard, end


def inline_conditional(conditional: ConditionalBlock) -> tuple[SDFGState, SDFGState]:
    """Its branches stay regions. Returns the states where it tests and ends."""
    graph = mark_start(conditional.parent_graph)
    guard, end = (graph.add_state(f"{conditional.label}_{role}") for role in ("guard", "end"))
    failed: list[str] = []

    def lead(target: Any, test: InterstateEdge) -> None:
        parts = failed if test.is_unconditional() else [*failed, f"({test.condition})"]
        graph.add_edge(guard, target, InterstateEdge(" and ".join(parts)))

    for test, branch in zip(conditional.transitions(), conditional.nodes(), strict=True):
        graph.add_node(branch, ensure_unique_name=True)
        lead(branch, test.data)
        graph.add_edge(branch, end, InterstateEdge())
        if test.data.is_unconditional():
            break
        failed.append(f"not ({test.data.condition})")
    else:
        lead(end, InterstateEdge())
    replace_block(conditional, guard, end)
    return guard, end


def _inline_all(sdfg: SDFG, kinds: Iterable[str]) -> int:
    """Inner ones first, in nested graphs too."""
    blocks = [block for block in sdfg.all_control_flow_blocks(recursive=True) if block.kind in kinds]
    for block in reversed(blocks):
        block.inline()
    return len(blocks)


def inline_loop_blocks(sdfg: SDFG, permissive: bool = False, progress: bool | None = None) -> int:
    """Turn each loop region into a cycle of states. Returns how many there were."""
    return _inline_all(sdfg, ["loop"])


def inline_conditional_blocks(sdfg: SDFG, permissive: bool = False, progress: bool | None = None) -> int:
    """Turn each conditional block into transitions to its branches. Returns how many there were."""
    return _inline_all(sdfg, ["conditional block"])


def inline_control_flow_regions(sdfg: SDFG, permissive: bool = False, progress: bool | None = None) -> int:
    """Dissolve the regions of every kind, so that only states are left. Returns how many there were."""
    return inline_conditional_blocks(sdfg) + inline_loop_blocks(sdfg) + _inline_all(sdfg, ["region"])
