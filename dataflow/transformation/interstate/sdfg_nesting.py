"""Moves the border of a nested graph."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from dataflow.compiler.algebra import ZERO, Poly, Span
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.data import Array, View
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, CodeNode, NestedSDFG
from dataflow.sdfg.graph import MultiConnectorEdge
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.to_ir.free_symbols import Outlines, assigned_symbols, names_in_ranges
from dataflow.sdfg.to_ir.structure import cycles_in
from dataflow.subsets import Range
from dataflow.symbolic import to_index
from dataflow.transformation.interstate import uses
from dataflow.transformation.lifetimes import keep_lasting
from dataflow.transformation.lift import lift
from dataflow.transformation.nesting import NestSDFG
from dataflow.transformation.rebuild import rebuild_state
from dataflow.transformation.transaction import transaction
from dataflow.transformation.transformation import PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

__all__ = ["InlineSDFG", "InlineTransients", "NestSDFG", "RefineNestedAccess"]


def require_inlinable(node: NestedSDFG) -> None:
    require(not node.no_inline, "it is marked `no_inline`")
    require(not any(node.sdfg.c_code.values()), "the graph inside has C of its own")
    outlines = Outlines()
    for name, user in (use for inner in node.sdfg.states() for use in outlines.used_in(inner)):
        if name in node.sdfg.arrays and isinstance(user, CodeNode):
            raise Refusal(f"{user.describe()} reads the scalar {name!r} by name, not through a connector")


class InlineSDFG(SingleStateTransformation):
    """The nodes of a nested graph whose states run in a row, in its place."""

    nested_sdfg = PatternNode(NestedSDFG)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        node = self.nested_sdfg
        require_inlinable(node)
        require(not node.sdfg.constants, "the graph inside has constants of its own")
        lifted = lift([graph], inline=node)
        rebuild_state(lifted, lifted.block, graph)


def internalise(state: SDFGState, node: NestedSDFG, connector: str) -> None:
    """Make a connector a transient of the nested graph, and remove the container that it was bound to."""
    edges = state.edges_by_connector(node, connector)
    for edge in edges:
        state.remove_memlet_path(edge)
    del state.sdfg.arrays[edges[0].data.data]
    node.sdfg.arrays[connector] = descriptor = copy.copy(node.sdfg.arrays[connector])
    descriptor.transient = True


class InlineTransients(SingleStateTransformation):
    """Moves into a nested graph the transients that it alone uses, and that carry nothing from one run to the next."""

    nsdfg = PatternNode(NestedSDFG)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        node, local = self.nsdfg, uses.local_transients(graph)
        names = {*node.in_connectors, *node.out_connectors}
        chosen = {name for name in names if self._is_only_user(graph, name, local)}
        if graph.entry_node(node) is not None or cycles_in(Outlines().tree(sdfg)):
            chosen -= uses.read_before_written(node.sdfg, chosen)
        require(chosen, "it has no transient to itself")
        with transaction(sdfg):
            for name in sorted(chosen):
                outer = graph.edges_by_connector(node, name)[0].data.data
                internalise(graph, node, name)
                require(outer not in uses.used_in([graph]), f"{outer!r} is also read by name")
            keep_lasting(node.sdfg, chosen)

    def _is_only_user(self, state: SDFGState, connector: str, local: set[str]) -> bool:
        own = {step for edge in state.edges_by_connector(self.nsdfg, connector) for step in state.memlet_path(edge)}
        names = {edge.data.data for edge in own}
        nodes = [node for node in state.data_nodes() if node.data in names]
        edges = {edge for edge in state.edges() if edge.data.data in names}.union(state.all_edges(*nodes))
        is_view = any(isinstance(state.sdfg.arrays[name], View) for name in names)
        return len(names) == 1 and names <= local and edges == own and not is_view


class RefineNestedAccess(SingleStateTransformation):
    """Narrows a nested graph's window to one index, in each dimension where all accesses inside have that index."""

    nsdfg = PatternNode(NestedSDFG)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        node, inner = self.nsdfg, self.nsdfg.sdfg
        is_sure = all(edge.data.is_unconditional() for edge in inner.all_transitions())
        require(is_sure, "the graph inside has conditions, which may keep an index within bounds")
        fixed = inner.free_symbols - assigned_symbols(inner) - uses.bound_by_maps(inner)
        given = {name: uses.symbolic_integer(sdfg, node.symbol_mapping.get(name, name)) for name in fixed}
        meanings = {name: value for name, value in given.items() if value is not None and uses.is_index(inner, name)}
        connectors = sorted({*node.in_connectors, *node.out_connectors} - self._read_by_name())
        require([name for name in connectors if self._refine(graph, name, meanings)], "no window can be narrowed")

    def _read_by_name(self) -> set[str]:
        inner, outlines = self.nsdfg.sdfg, Outlines()
        names = {name for edge in inner.all_transitions() for name in edge.data.free_symbols}
        return names | {name for state in inner.states() for name, _ in outlines.used_in(state)}

    def _refine(self, state: SDFGState, name: str, meanings: dict[str, Poly]) -> bool:
        inner, outside = self.nsdfg.sdfg, state.edges_by_connector(self.nsdfg, name)
        own, outer = inner.arrays[name], state.sdfg.arrays[outside[0].data.data]
        inside = _leaves(inner, name)
        windows = [edge.data.window or Range.from_array(outer) for edge in outside]
        is_aligned = [to_index(s).subs(meanings) for s in own.strides] == [to_index(s) for s in outer.strides]
        is_aligned &= all(span.step == span.tile == 1 for window in windows for span in window.spans)
        if type(own) is not Array or not is_aligned or not inside or any(own.offset):
            return False
        points = {}
        for axis, size in enumerate(own.shape):
            span, *others = {edge.data.window.spans[axis] for edge in inside}
            if size != 1 and not others and span.size == 1 and names_in_ranges([span]) <= meanings.keys():
                points[axis] = span.first.subs(meanings)
        for edge in inside if points else ():
            edge.data = _with_points(edge.data, edge.data.window, dict.fromkeys(points, ZERO))
        for edge, window in zip(outside, windows, strict=True) if points else ():
            edge.data = _with_points(edge.data, window, {a: window.spans[a].first + at for a, at in points.items()})
        own.shape = tuple(1 if axis in points else size for axis, size in enumerate(own.shape))
        return bool(points)


def _leaves(sdfg: SDFG, name: str) -> list[MultiConnectorEdge]:
    """The innermost edges of a container. None if one of them does not say which part it means."""
    found = []
    for state in sdfg.states():
        for edge in (edge for edge in state.edges() if not edge.data.is_empty() and state.is_leaf_memlet(edge)):
            path = state.memlet_path(edge)
            ends = [end.data for end in (path[0].src, path[-1].dst) if isinstance(end, AccessNode)]
            if name in ends:
                if edge.data.data != name or edge.data.window is None or ends == [name, name]:
                    return []
                found.append(edge)
    return found


def _with_points(memlet: Memlet, window: Range, points: dict[int, Poly]) -> Memlet:
    twin = copy.deepcopy(memlet)
    twin.subset = [Span.point(points[axis]) if axis in points else span for axis, span in enumerate(window.spans)]
    return twin
