"""Joining the edges that take one container through the same end of a map."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dataflow.data import Stream, View
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, MapEntry, MapExit
from dataflow.sdfg import paths
from dataflow.sdfg.graph import MultiConnectorEdge as Edge
from dataflow.sdfg.graph import reached
from dataflow.sdfg.outer_memlets import across
from dataflow.sdfg.queries import ScopeTree

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def consolidate_edges_scope(state: SDFGState, scope_node: MapEntry | MapExit) -> int:
    """Lead each container through one pair of a map end's connectors. Returns how many edges that saves."""
    is_entry = isinstance(scope_node, MapEntry)
    groups: dict[Any, list[Edge]] = {}
    for edge in state.in_edges(scope_node) if is_entry else state.out_edges(scope_node):
        if (inner := paths.branches(state, edge)) and len(_outside(state, inner[0], is_entry)) == 1:
            far, connector = (edge.src, edge.src_conn) if is_entry else (edge.dst, edge.dst_conn)
            is_plain = isinstance(far, AccessNode) and not isinstance(far.desc(state), View | Stream)
            reductions = frozenset(None if is_entry else paths.reduction_along(state, one) for one in inner)
            wcrs = edge.data.wcr, frozenset(one.data.wcr for one in inner), reductions
            groups.setdefault((far.data if is_plain else (far, connector), wcrs), []).append(edge)
    for kept, *others in groups.values():
        for edge in others:
            _merge(state, edge, kept, is_entry)
        memlets = [inner.data for inner in paths.branches(state, kept)]
        if others and all(memlet.data == kept.data.data for memlet in memlets):
            kept.data = across(state, scope_node, memlets, propagate=True)
        elif others:
            kept.data = Memlet.from_array(kept.data.data, state.sdfg.arrays[kept.data.data], kept.data.wcr)
    return sum(len(group) - 1 for group in groups.values())


def _outside(state: SDFGState, inner: Edge, is_entry: bool) -> list[Edge]:
    return (paths.edges_before if is_entry else paths.edges_after)(state, inner)


def _merge(state: SDFGState, edge: Edge, kept: Edge, is_entry: bool) -> None:
    """Give what one outer edge carries to another. The node at its far end keeps its place in the order."""
    scope, far = (edge.dst, edge.src) if is_entry else (edge.src, edge.dst)
    passage, new = ((one.dst_conn if is_entry else one.src_conn).partition("_")[2] for one in (edge, kept))  # type: ignore[union-attr]
    for inner in paths.branches(state, edge):
        if is_entry:
            inner.src_conn = f"OUT_{new}"
        else:
            inner.dst_conn = f"IN_{new}"
    state.remove_edge(edge)
    scope.remove_in_connector(f"IN_{passage}")
    scope.remove_out_connector(f"OUT_{passage}")
    if not state.degree(far):
        state.remove_node(far)
    elif not state.edges_between(edge.src, edge.dst):
        state.add_nedge(edge.src, edge.dst, Memlet())


def consolidate_edges(sdfg: SDFG, starting_scope: ScopeTree | None = None) -> int:
    """`consolidate_edges_scope` for every map, or for one and those around it. Returns how many edges that saves."""
    chosen = starting_scope and {tree.entry for tree in reached(starting_scope, lambda tree: [tree.parent or tree])}
    removed = 0
    for state in sdfg.states():
        for entry in state.scope_dict():  # outer maps come first, so that inner edges then share a connector
            if isinstance(entry, MapEntry) and (not chosen or entry in chosen):
                removed += sum(consolidate_edges_scope(state, end) for end in (entry, state.exit_node(entry)))
    return removed
