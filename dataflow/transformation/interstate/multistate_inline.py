"""Inlines a nested graph with its control flow."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from dataflow.compiler.algebra.parse import from_syntax
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.data import Data, View
from dataflow.nodes import AccessNode, NestedSDFG, Node
from dataflow.sdfg import inlining
from dataflow.sdfg.blocks import ReturnBlock
from dataflow.sdfg.node_order import execution_order
from dataflow.sdfg.regions import ControlFlowRegion
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.to_ir.free_symbols import Outlines, assigned_symbols, mapped_value
from dataflow.sdfg.to_ir.structure import cycles_in
from dataflow.sdfg.transition import InterstateEdge, expression
from dataflow.symbolic import to_index
from dataflow.transformation.interstate import uses
from dataflow.transformation.interstate.sdfg_nesting import require_inlinable
from dataflow.transformation.interstate.state_fusion import bypass
from dataflow.transformation.lifetimes import allocated_at, keep_lasting
from dataflow.transformation.nodes import typed_text
from dataflow.transformation.transaction import transaction
from dataflow.transformation.transformation import PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def _layout(descriptor: Data) -> list[object]:
    parts = descriptor.shape, descriptor.strides, descriptor.offset
    axes = zip(*(map(to_index, part) for part in parts), strict=True)
    return [(size, None if size == 1 else stride, offset) for size, stride, offset in axes]


def _cut_out(state: SDFGState, node: NestedSDFG) -> SDFGState:
    """Remove a node from its state, and move what runs after it to a new state, which is returned."""
    scopes = state.scope_dict()
    order = execution_order(state, scopes)[None]
    later: set[Node] = set(order[order.index(node) + 1 :])
    for other, entry in scopes.items():
        if entry in later:
            later.add(other)
    require(not any(access.setzero for access in state.data_nodes()), "its state zeroes a transient")
    after = state.parent_graph.add_state_after(state, state.label)
    state.remove_node(node)
    after.add_nodes_from(other for other in state.nodes() if other in later)
    for edge in (edge for edge in state.edges() if edge.dst in later):
        if edge.src in later:
            after.add_edge(*edge).debuginfo = edge.debuginfo
        elif not edge.data.is_empty() or edge.dst_conn:
            ends = [end for end in (edge.src, edge.dst) if isinstance(end, AccessNode)]
            is_stored = ends and not any(isinstance(end.desc(state), View) for end in ends)
            require(is_stored, "a value or a view passes by the nested graph")
            if ends[0] is edge.src:
                after.add_edge(after.add_access(ends[0].data), None, edge.dst, edge.dst_conn, edge.data)
            else:
                state.add_edge(edge.src, edge.src_conn, state.add_access(ends[0].data), None, edge.data)
    state.remove_nodes_from(later)
    for part in (state, after):
        part.remove_nodes_from(access for access in part.data_nodes() if not part.degree(access))
    return after


class InlineMultistateSDFG(SingleStateTransformation):
    """The blocks of a nested graph in the place of its node, if that is in no map and is given whole containers."""

    nested_sdfg = PatternNode(NestedSDFG)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        node, inner = self.nested_sdfg, self.nested_sdfg.sdfg
        require_inlinable(node)
        require(not inner.preconditions, "the graph inside has preconditions of its own")
        require(graph.entry_node(node) is None, "it is inside a map")
        require(not any(isinstance(block, ReturnBlock) for block in inner.blocks()), "the graph inside returns early")
        bound = self._connectors(graph)
        if cycles_in(Outlines().tree(sdfg)):
            for name in sorted(uses.read_before_written(inner, allocated_at(inner, None))):
                raise Refusal(f"its transient {name!r} may need to start as zeros in each iteration of a loop")
        layouts = {name: inner.arrays[name] for name in bound}
        with transaction(sdfg):
            assignments = self._rename(sdfg, bound)
            for name, outer in bound.items():
                require(
                    _layout(layouts[name]) == _layout(sdfg.arrays[outer]), f"{name!r} is not shaped as {outer!r} is"
                )
            self._splice(graph, assignments)
            keep_lasting(sdfg, bound.values())

    def _connectors(self, state: SDFGState) -> dict[str, str]:
        """The container that each is bound to."""
        bound = {}
        for edge in (edge for side in state.data_edges(self.nested_sdfg) for edge in side):
            name, end = (edge.dst_conn, edge.src) if edge.dst is self.nested_sdfg else (edge.src_conn, edge.dst)
            outer, window = state.sdfg.arrays[edge.data.data], edge.data.window
            require(
                isinstance(end, AccessNode) and not isinstance(outer, View), f"{name!r} is not bound to a container"
            )
            require(window is None or window.spans == outer.box, f"{name!r} is only a part of {edge.data.data!r}")
            require(edge.data.wcr is None, f"{name!r} is combined by a wcr outside")
            bound[name or ""] = edge.data.data
        return bound

    def _rename(self, sdfg: SDFG, bound: dict[str, str]) -> dict[str, str]:
        """Rewrite the inner graph in the outer one's names, and declare its own there. Returns what to assign first."""
        node, inner = self.nested_sdfg, self.nested_sdfg.sdfg
        assigned, params, taken = assigned_symbols(inner), uses.bound_by_maps(inner), uses.names_taken(sdfg)
        taken |= params
        values, assignments = dict(bound), {}
        for name in sorted(inner.free_symbols | assigned):
            source = mapped_value(node, name) if name in inner.free_symbols else None
            text = source and self._integer_text(sdfg, name, source)
            is_same = isinstance(source, ast.Name) and source.id in sdfg.constants and name not in inner.symbols
            if source and name not in assigned and (text or is_same):
                values[name] = text or ast.unparse(source)
                continue
            is_narrow = (
                name in inner.symbols and inner.symbols[name].dtype.kind in "iu" and not uses.is_index(inner, name)
            )
            require(source is None or not is_narrow, f"a transition would wrap the value of {name!r} to its type")
            values[name] = new = uses.fresh_name(name, taken)
            if name in inner.symbols:
                sdfg.symbols[new] = inner.symbols[name]
            if source is not None:
                assignments[new] = text or ast.unparse(source)
        own = [name for name, descriptor in inner.arrays.items() if not descriptor.is_argument]
        values |= {name: uses.fresh_name(name, taken) for name in dict.fromkeys([*own, *inner.constants])}
        changed = {name: text for name, text in values.items() if name != text}
        require(params.isdisjoint(changed), "a map's parameter hides a name that would change")
        introduced = set[str]().union(*(names_read(expression(text)) for text in changed.values()))
        changed |= {name: uses.fresh_name(name, taken) for name in sorted(params & introduced)}
        require(values.keys().isdisjoint(params & introduced), "a map's parameter would hide a name")
        sdfg.constants |= {values[name]: value for name, value in inner.constants.items()}
        sdfg.arrays |= {values[name]: inner.arrays[name] for name in (*own, *inner.constants) if name in inner.arrays}
        try:
            inner.replace_dict(changed)
        except ValueError as error:
            raise Refusal(str(error)) from None
        return assignments

    def _integer_text(self, sdfg: SDFG, name: str, source: ast.expr) -> str | None:
        """The value of an inner symbol that is an index. In a mapping, `/` divides integers as it does in a shape."""
        is_integer = uses.is_index(self.nested_sdfg.sdfg, name) and all(
            uses.symbolic_integer(sdfg, symbol) is not None for symbol in names_read(source)
        )
        is_plain = all(type(getattr(part, "value", 0)) is int for part in ast.walk(source))
        is_table = any(hasattr(sdfg.constants.get(symbol), "__len__") for symbol in names_read(source))
        if not is_integer or not is_plain or is_table:
            return None
        try:
            return typed_text(from_syntax(source))
        except ValueError:
            return None

    def _splice(self, state: SDFGState, assignments: dict[str, str]) -> None:
        graph, inner = state.parent_graph, self.nested_sdfg.sdfg
        inlining.mark_start(graph)
        after = _cut_out(state, self.nested_sdfg)
        graph.add_node(region := ControlFlowRegion(inner.name))
        region.add_nodes_from(inner.nodes())
        for edge in inner.edges():
            region.add_edge(*edge).debuginfo = edge.debuginfo
        region.marked_start = inner.marked_start
        graph.remove_edge(graph.out_edges(state)[0])
        graph.add_edge(state, inlining.move_out(region, after, {}), InterstateEdge(None, assignments))
        graph.remove_node(region)
        for end in (state, after):
            if end in graph and end.is_empty():
                bypass(end)
