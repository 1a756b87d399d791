"""Tools for users who walk and edit graphs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from dataflow import dtypes
from dataflow.data import View
from dataflow.errors import InvalidSDFGError
from dataflow.nodes import AccessNode, MapEntry, NestedSDFG, Node
from dataflow.sdfg import paths
from dataflow.sdfg.consolidation import consolidate_edges, consolidate_edges_scope
from dataflow.sdfg.graph import MultiConnectorEdge as Edge
from dataflow.sdfg.graph import node_path_graph, reached
from dataflow.sdfg.inlining import inline_conditional_blocks, inline_control_flow_regions, inline_loop_blocks, redirect
from dataflow.sdfg.queries import ScopeSubgraphView, StateSubgraphView
from dataflow.sdfg.scope import is_parallel
from dataflow.sdfg.traversal import (
    StopTraversal,
    dfs_conditional,
    dfs_topological_sort,
    nodes_in_all_simple_paths,
    postdominators,
    scope_aware_topological_sort,
)
from dataflow.transformation import interstate, passes

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

__all__ = [
    "StopTraversal", "change_edge_dest", "change_edge_src", "concurrent_subgraphs", "consolidate_edges",
    "consolidate_edges_scope", "dfs_conditional", "dfs_topological_sort", "dynamic_map_inputs", "find_input_arraynode",
    "find_output_arraynode", "fuse_states", "get_all_view_edges", "get_all_view_nodes", "get_global_memlet_path_dst",
    "get_global_memlet_path_src", "get_last_view_node", "get_next_nonempty_states", "get_view_edge", "get_view_node",
    "has_dynamic_map_inputs", "inline_conditional_blocks", "inline_control_flow_regions", "inline_loop_blocks",
    "inline_sdfgs", "is_parallel", "local_transients", "node_path_graph", "nodes_in_all_simple_paths",
    "postdominators", "prune_symbols", "remove_edge_and_dangling_path",
    "scope_aware_topological_sort", "trace_nested_access", "traverse_sdfg_with_defined_symbols",
    "weakly_connected_component",
]  # fmt: skip

# Where data comes from


def _access_node(node: Node, edge: Edge) -> AccessNode:
    if not isinstance(node, AccessNode):
        raise RuntimeError(f"the path of {edge.describe()} ends at {node.describe()}, not at an access node")
    return node


def find_input_arraynode(graph: SDFGState, edge: Edge) -> AccessNode:
    return _access_node(graph.memlet_path(edge)[0].src, edge)


def find_output_arraynode(graph: SDFGState, edge: Edge) -> AccessNode:
    return _access_node(graph.memlet_path(edge)[-1].dst, edge)


def _outer_edges(sdfg: SDFG, name: str) -> tuple[Edge | None, Edge | None]:
    """The edges that bring an array into a nested graph and take it out."""
    state, node = sdfg.parent, sdfg.parent_nsdfg_node
    if state is None or node is None or not sdfg.arrays[name].is_argument:
        return None, None
    return next(state.in_edges_by_connector(node, name), None), next(state.out_edges_by_connector(node, name), None)


def _global_end(state: SDFGState, edge: Edge, is_source: bool) -> Node:
    path = state.memlet_path(edge)
    end = path[0].src if is_source else path[-1].dst
    outer = _outer_edges(state.sdfg, end.data)[not is_source] if isinstance(end, AccessNode) else None
    return end if outer is None or state.sdfg.parent is None else _global_end(state.sdfg.parent, outer, is_source)


def get_global_memlet_path_src(sdfg: SDFG, state: SDFGState, edge: Edge) -> Node:
    """Where an edge's path starts, through maps and out of nested graphs."""
    return _global_end(state, edge, is_source=True)


def get_global_memlet_path_dst(sdfg: SDFG, state: SDFGState, edge: Edge) -> Node:
    """Where an edge's path ends, through maps and out of nested graphs."""
    return _global_end(state, edge, is_source=False)


def trace_nested_access(node: AccessNode, state: SDFGState, sdfg: SDFG) -> list[tuple[Any, Any, SDFGState, SDFG]]:
    """`((read node, written node), (read memlet, written memlet), state, graph)` for each graph, outermost first."""
    ins, outs = state.data_edges(node)
    memlets = (outs[0].data if outs else None, ins[0].data if ins else None)
    trace = [((node if outs else None, node if ins else None), memlets, state, sdfg)]
    while sdfg.parent is not None and any(edges := _outer_edges(sdfg, node.data)):
        state, (read, written) = sdfg.parent, edges
        ends = read and find_input_arraynode(state, read), written and find_output_arraynode(state, written)
        trace.append((ends, (read and read.data, written and written.data), state, sdfg := state.sdfg))  # type: ignore[arg-type]
        node = ends[0] or ends[1]  # type: ignore[assignment]
    return trace[::-1]


def get_view_edge(state: SDFGState, view: AccessNode) -> Edge | None:
    """The edge that ties a view to what it views, if there is one."""
    try:
        return next(iter(paths.view_edges(state, view)), None)
    except InvalidSDFGError:
        return None


def get_view_node(state: SDFGState, view: AccessNode) -> AccessNode | None:
    """The node that a view views."""
    if (edge := get_view_edge(state, view)) is None:
        return None
    return (find_input_arraynode if edge.dst is view else find_output_arraynode)(state, edge)


def get_all_view_nodes(state: SDFGState, view: AccessNode) -> list[AccessNode] | None:
    """The view, the views under it, and the container under those. None if one of them views nothing."""
    chain = [view]
    while isinstance(chain[-1].desc(state), View):
        if (under := get_view_node(state, chain[-1])) is None or under in chain:
            return None
        chain.append(under)
    return chain


def get_all_view_edges(state: SDFGState, view: AccessNode) -> list[Edge | None] | None:
    chain = get_all_view_nodes(state, view)
    return None if chain is None else [get_view_edge(state, one) for one, _ in pairwise(chain)]


def get_last_view_node(state: SDFGState, view: AccessNode) -> AccessNode | None:
    chain = get_all_view_nodes(state, view)
    return None if chain is None else chain[-1]


def dynamic_map_inputs(state: SDFGState, map_entry: MapEntry) -> list[Edge]:
    """The edges that feed a map's range."""
    return [edge for edge in state.in_edges(map_entry) if edge.dst_conn and not edge.dst_conn.startswith("IN_")]


def has_dynamic_map_inputs(state: SDFGState, map_entry: MapEntry) -> bool:
    return bool(dynamic_map_inputs(state, map_entry))


# Parts of a graph


def weakly_connected_component(dfg: SDFGState, node_in_component: Node) -> StateSubgraphView:
    return StateSubgraphView(dfg, reached(node_in_component, dfg.neighbors))


def concurrent_subgraphs(graph: SDFGState) -> list[ScopeSubgraphView]:
    """The parts that no edge joins. They may share access nodes that are only read."""
    inputs = {node for node in graph.source_nodes() if isinstance(node, AccessNode) and graph.out_degree(node)}
    parts: list[ScopeSubgraphView] = []
    for node in graph.nodes():
        if node not in inputs and not any(node in part for part in parts):
            members = reached(node, lambda one: [] if one in inputs else graph.neighbors(one))
            parts.append(ScopeSubgraphView(graph, members, None))
    return parts


def local_transients(
    sdfg: SDFG, dfg: SDFGState, entry_node: MapEntry | None, include_nested: bool = False
) -> list[str]:
    """The transients with an access node in a map, or for None outside all maps, that have none further out."""
    around, outer, entry = dfg.scope_dict(), set(), entry_node
    while entry is not None:
        entry = around[entry]
        outer |= {node.data for node in dfg.data_nodes() if around[node] is entry}
    part = dfg if entry_node is None else dfg.scope_subgraph(entry_node)
    names = (node.data for node in part.data_nodes() if include_nested or around[node] is entry_node)
    return [name for name in dict.fromkeys(names) if sdfg.arrays[name].transient and name not in outer]


def get_next_nonempty_states(sdfg: SDFG, state: SDFGState) -> set[SDFGState]:
    """The blocks that follow a state, past any that are empty."""
    graph = state.parent_graph
    passed = reached(state, lambda one: [block for block in graph.successors(one) if not block.nodes()])
    return {block for one in passed for block in graph.successors(one) if block.nodes()}


def traverse_sdfg_with_defined_symbols(
    sdfg: SDFG, recursive: bool = False
) -> Iterator[tuple[SDFGState, Node, dict[str, dtypes.typeclass]]]:
    """`(state, node, symbols)` for each node."""
    for state in sdfg.states():
        for node in scope_aware_topological_sort(state):
            yield state, node, state.symbols_defined_at(node)
            if recursive and isinstance(node, NestedSDFG):
                yield from traverse_sdfg_with_defined_symbols(node.sdfg, recursive)


# Editing


def change_edge_dest(graph: Any, node_a: Any, node_b: Any) -> None:
    """Lead the edges into one node into another. Their connectors keep their names."""
    for edge in graph.in_edges(node_a):
        redirect(graph, edge, edge.src, node_b)
        if isinstance(node_b, Node) and edge.dst_conn and node_b.needs_connectors:
            node_b.add_in_connector(edge.dst_conn)


def change_edge_src(graph: Any, node_a: Any, node_b: Any) -> None:
    """Start the edges out of one node at another. Their connectors keep their names."""
    for edge in graph.out_edges(node_a):
        redirect(graph, edge, node_b, edge.dst)
        if isinstance(node_b, Node) and edge.src_conn and node_b.needs_connectors:
            node_b.add_out_connector(edge.src_conn)


def remove_edge_and_dangling_path(state: SDFGState, edge: Edge) -> None:
    state.remove_memlet_path(edge)


def fuse_states(sdfg: SDFG, permissive: bool = False, progress: bool | None = None) -> int:
    """Apply `StateFusion` wherever it can. Returns how often that was."""
    return sdfg.apply_transformations_repeated(interstate.StateFusion)


def inline_sdfgs(sdfg: SDFG, permissive: bool = False, progress: bool | None = None, multistate: bool = True) -> int:
    """Inline each nested graph that can be. Returns how many were."""
    kinds = [interstate.InlineSDFG, interstate.InlineMultistateSDFG]
    return sdfg.apply_transformations_repeated(kinds if multistate else kinds[:1])


def prune_symbols(sdfg: SDFG) -> None:
    """Forget the symbols that nothing uses, and no longer map them into nested graphs."""
    passes.RemoveUnusedSymbols().apply_pass(sdfg, {})
