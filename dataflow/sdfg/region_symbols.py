"""The names that a block may read before it has assigned them. A name that some path assigns counts as assigned."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dataflow.sdfg.graph import Edge

if TYPE_CHECKING:
    from dataflow.sdfg.regions import ControlFlowRegion, LoopRegion


def read_unassigned(block: Any) -> set[str]:
    if block.kind == "state":
        return set(block.free_symbols)
    if block.kind == "conditional block":
        tests = (test.data.free_symbols for test in block.transitions())
        return set[str]().union(*tests, *map(read_unassigned, block.nodes()))
    return _in_loop(block) if block.kind == "loop" else _in_region(block)


def _assigned(transitions: Iterable[Edge]) -> set[str]:
    return {name for edge in transitions for name in edge.data.assignments}


def _in_region(region: ControlFlowRegion) -> set[str]:
    inside = {block: _assigned(block.all_transitions()) for block in region.nodes()}
    reads = {block: read_unassigned(block) for block in region.nodes()}
    for edge in region.edges():
        reads[edge.src] |= edge.data.free_symbols - inside[edge.src]

    def is_free(name: str) -> bool:
        def leaves_unassigned(edge: Edge) -> bool:
            return name not in inside[edge.src] and name not in edge.data.assignments

        return any(name in reads[block] for block in region.reachable_from(region.start_block, leaves_unassigned))

    return set(filter(is_free, set[str]().union(*reads.values())))


def _in_loop(loop: LoopRegion) -> set[str]:
    first, test, updates = loop.clauses()
    in_body = _assigned(edge for edge in loop.all_transitions() if edge.src is not loop)
    free = _in_region(loop) | (test.data.free_symbols - (in_body if loop.inverted else set()))
    free = free.union(*(step.data.free_symbols - in_body for step in updates))
    for step in reversed(first):
        free = free.difference(step.data.assignments) | step.data.free_symbols
    return free
