"""Makes a loop of a map."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from dataflow.compiler.rewrites.legality import require
from dataflow.nodes import MapEntry, NestedSDFG
from dataflow.sdfg import paths
from dataflow.sdfg.regions import LoopRegion
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.to_ir.free_symbols import names_in_ranges, range_inputs
from dataflow.sdfg.transition import InterstateEdge
from dataflow.transformation.interstate.uses import within
from dataflow.transformation.lifetimes import allocated_at
from dataflow.transformation.nesting import nest_state_subgraph
from dataflow.transformation.nodes import text_of
from dataflow.transformation.transaction import transaction
from dataflow.transformation.transformation import PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def _dissolve(state: SDFGState, entry: MapEntry) -> None:
    """Remove the entry and the exit of a state's only map, and join what is inside to the access nodes outside."""
    exit = state.exit_node(entry)
    for edge in dict.fromkeys((*state.data_edges(entry)[1], *state.data_edges(exit)[0])):
        memlet = copy.deepcopy(edge.data)
        first = paths.edges_before(state, edge)[0] if edge.src is entry else edge
        last = paths.edges_after(state, edge)[0] if edge.dst is exit else edge
        if edge.dst is exit:
            memlet.wcr = paths.reduction_along(state, edge)
        state.add_edge(first.src, first.src_conn, last.dst, last.dst_conn, memlet)
    outside = {*state.predecessors(entry), *state.successors(exit)}
    state.remove_nodes_from((entry, exit))
    state.remove_nodes_from(node for node in state.nodes() if node in outside and not state.degree(node))


def map_to_loop(state: SDFGState, entry: MapEntry) -> tuple[NestedSDFG, SDFGState, LoopRegion]:
    require(len(entry.params) == 1, "the map has several parameters. Apply MapExpansion first.")
    (name,), (span,) = entry.params, entry.range.spans
    require(span.tile == 1 and name not in span.symbols, "the map's range is tiled, or names its own parameter")
    node = nest_state_subgraph(state.sdfg, state, state.scope_subgraph(entry), f"loop_{name}", full_data=True)
    inner, body = node.sdfg, node.sdfg.start_block
    require(names_in_ranges([span]).isdisjoint(body.read_and_write_sets()[1]), "the map writes what its range reads")
    inputs: dict[str, str] = {}
    for edge in (edge for connector in range_inputs(entry) for edge in body.in_edges_by_connector(entry, connector)):
        is_symbol = edge.data.num_elements() == 1 and edge.dst_conn not in inner.arrays
        require(is_symbol, f"the range's input {edge.dst_conn!r} cannot become a symbol")
        index = ", ".join(text_of(part.first) for part in edge.data.window.spans)
        require(inputs.keys().isdisjoint(edge.data.free_symbols), "one input of the range hides a symbol of another")
        inputs[str(edge.dst_conn)] = f"{edge.data.data}[{index}]"
    private = allocated_at(inner, entry)
    for access in body.data_nodes():
        access.setzero |= access.data in private
    require(name not in inner.arrays and name not in inner.constants, f"{name!r} also names a container or a constant")
    inner.symbols.pop(name, None)
    _dissolve(body, entry)
    condition = within(name, span)
    first, following = f"{name} = {text_of(span.first)}", f"{name} = {name} + {text_of(span.step)}"
    inner.remove_node(body)
    inner.add_node(loop := LoopRegion(f"loop_{entry.label}", condition, name, first, following), is_start_block=True)
    loop.add_node(body, is_start_block=True)
    if inputs:
        inner.add_edge(inner.add_state("start", is_start_block=True), loop, InterstateEdge(None, inputs))
    return node, body, loop


class MapToForLoop(SingleStateTransformation):
    """A nested graph with a loop region, for a map of one parameter. Returns its node and the body's state."""

    map_entry = PatternNode(MapEntry)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> tuple[NestedSDFG, SDFGState]:
        with transaction(sdfg):
            node, body, self.loop_region = map_to_loop(graph, self.map_entry)
        return node, body


class MapToForLoopRegion(MapToForLoop):
    """`MapToForLoop`, which makes a region anyway."""
