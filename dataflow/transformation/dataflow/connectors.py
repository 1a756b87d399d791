"""Transformations that remove what a nested graph is given and does not use."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.rewrites.legality import RewriteContext, require
from dataflow.nodes import NestedSDFG
from dataflow.sdfg.paths import reduction_along
from dataflow.sdfg.to_ir.free_symbols import assigned_symbols
from dataflow.transformation.excerpt import names_read_in, names_used
from dataflow.transformation.queries import rewrite, spliced
from dataflow.transformation.steps import connector_of
from dataflow.transformation.transformation import PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class PruneConnectors(SingleStateTransformation):
    """Removes the inputs that a nested graph does not read, and the outputs that it does not write."""

    nsdfg = PatternNode(NestedSDFG)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        node, inner = self.nsdfg, self.nsdfg.sdfg
        read, written = names_read_in(inner), inner.read_and_write_sets()[1]
        read |= {edge.data.data for edge, _ in inner.all_edges_recursive() if getattr(edge.data, "wcr", None)}
        unused = {name for name, one in inner.arrays.items() if one.is_argument} - names_used(inner)
        ins, outs = ({e.dst_conn: e for e in graph.in_edges(node)}, {e.src_conn: e for e in graph.out_edges(node)})
        both = {name for name in ins.keys() & outs.keys() if name and not reduction_along(graph, outs[name])}
        both = {name for name in both if ins[name].data.window == outs[name].data.window}
        inputs = node.in_connectors.keys() & (unused | ((both - read) & written))
        outputs = node.out_connectors.keys() & (unused | (both - written))
        require(inputs or outputs, "the graph uses all its connectors")

        def is_kept(one: ir.Statement) -> bool:
            return not isinstance(one, ir.Touch) or connector_of(one) not in (outputs if one.writes else inputs)

        def change(block: ir.Block, position: int, context: RewriteContext) -> ir.Block:
            step = block[position]
            assert isinstance(step, ir.Region)
            return spliced(block, position, replace(step, body=tuple(filter(is_kept, step.body))))

        rewrite(graph, node, change)
        node.in_connectors = {name: kind for name, kind in node.in_connectors.items() if name not in inputs}
        node.out_connectors = {name: kind for name, kind in node.out_connectors.items() if name not in outputs}
        for name in unused:
            del inner.arrays[name]


class PruneSymbols(SingleStateTransformation):
    """No longer maps the symbols that a nested graph does not need from outside."""

    nsdfg = PatternNode(NestedSDFG)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        node, inner = self.nsdfg, self.nsdfg.sdfg
        needed = inner.free_symbols.union(*(descriptor.symbol_types for descriptor in inner.arrays.values()))
        unused = node.symbol_mapping.keys() - needed
        require(unused, "the graph needs all its symbols")
        node.symbol_mapping = {name: value for name, value in node.symbol_mapping.items() if name not in unused}
        for name in unused - assigned_symbols(inner):
            inner.symbols.pop(name, None)
