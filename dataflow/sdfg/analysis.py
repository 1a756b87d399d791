"""Questions about the order of a region's blocks. DaCe's users import this as `sdfg.analysis.cfg`."""

from collections.abc import Iterator
from typing import Any

import networkx

from dataflow import lazy
from dataflow.sdfg.graph import Edge, in_order
from dataflow.sdfg.inlining import live_blocks
from dataflow.sdfg.regions import ConditionalBlock, ControlFlowRegion

__all__ = ["all_dominators", "back_edges", "blockorder_topological_sort"]


def all_dominators(cfg: ControlFlowRegion) -> dict[Any, set[Any]]:
    """For each block that can be reached, the others that every path to it passes."""
    flow = networkx.DiGraph((edge.src, edge.dst) for edge in cfg.edges())
    flow.add_node(start := cfg.start_block)
    parents, found = networkx.immediate_dominators(flow, start), {start: set[Any]()}
    for _, block in networkx.bfs_edges(flow, start):
        found[block] = found[parents[block]] | {parents[block]}
    return found


def back_edges(cfg: ControlFlowRegion) -> list[Edge]:
    """The transitions that close a loop: every path to their source passes their destination."""
    dominators = all_dominators(cfg)
    return [edge for edge in cfg.edges() if edge.dst is edge.src or edge.dst in dominators.get(edge.src, ())]


def _in_program_order(blocks: list[Any], pairs: list[tuple[Any, Any]]) -> Iterator[Any]:
    """Each cycle whole, from its entry on, before what follows it. The first block is where control starts."""
    flow = networkx.DiGraph(pairs)
    flow.add_nodes_from(blocks)
    component = {block: one for one in map(frozenset, networkx.strongly_connected_components(flow)) for block in one}
    between = [(component[src], component[dst]) for src, dst in pairs if component[src] is not component[dst]]
    for cycle in in_order(list(dict.fromkeys(component[block] for block in blocks)), between):
        entry = next((dst for src, dst in pairs if dst in cycle and src not in cycle), blocks[0])
        members = sorted((block for block in blocks if block in cycle), key=lambda block: block is not entry)
        inner = [(src, dst) for src, dst in pairs if src in cycle and dst in cycle and dst is not members[0]]
        yield from members if len(members) == 1 else _in_program_order(members, inner)


def blockorder_topological_sort(
    cfg: ControlFlowRegion, recursive: bool = True, ignore_nonstate_blocks: bool = False
) -> Iterator[Any]:
    """The blocks that can be reached, as a program's text would list them. With `recursive`, those in regions too."""
    blocks = sorted(live_blocks(cfg), key=lambda block: block is not cfg.start_block)
    live = set(blocks)
    for block in _in_program_order(blocks, [(e.src, e.dst) for e in cfg.edges() if {e.src, e.dst} <= live]):
        if block.kind == "state" or not ignore_nonstate_blocks:
            yield block
        for region in block.nodes() if isinstance(block, ConditionalBlock) else [block]:
            if recursive and isinstance(region, ControlFlowRegion):
                yield from blockorder_topological_sort(region, recursive, ignore_nonstate_blocks)


lazy.submodules(__name__, "cfg")
