"""Fewer blocks for the same work."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.rewrites.legality import require
from dataflow.sdfg.blocks import ControlFlowBlock, JumpBlock
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.inlining import redirect
from dataflow.sdfg.regions import ControlFlowRegion
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.transition import InterstateEdge, expression, python_text
from dataflow.transformation.base import Match
from dataflow.transformation.interstate.uses import used_in
from dataflow.transformation.lift import lift
from dataflow.transformation.rebuild import rebuild_state
from dataflow.transformation.transformation import MultiStateTransformation, PatternNode

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def is_plain(edge: Edge) -> bool:
    """Whether a transition is the only way on, and does nothing."""
    is_only_way = edge.src.parent_graph.out_degree(edge.src) == 1 and not isinstance(edge.src, JumpBlock)
    return is_only_way and edge.data.is_unconditional() and not edge.data.assignments and edge.src is not edge.dst


def bypass(state: SDFGState) -> bool:
    """Remove an empty state, if a plain transition joins it to a block that can take over its other ones."""
    graph = state.parent_graph
    ins, outs, start = graph.in_edges(state), graph.out_edges(state), graph.start_block
    if outs and is_plain(outs[0]):
        for edge in ins:
            redirect(graph, edge, edge.src, outs[0].dst)
        start = outs[0].dst if start is state else start
    elif len(ins) == 1 and is_plain(ins[0]) and start is not state:
        for edge in outs:
            redirect(graph, edge, ins[0].src, edge.dst)
    else:
        return False
    graph.remove_node(state)
    graph.start_block = start
    graph.remove_nodes_from(block for block in graph.nodes() if block is not start and not graph.degree(block))
    return True


class StateFusion(MultiStateTransformation):
    """One state for two in a row. Edges keep the order between them wherever it matters."""

    _only_rebuilds = True
    first_state = PatternNode(SDFGState)
    second_state = PatternNode(SDFGState)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        edges = (edge for edge in sdfg.all_interstate_edges() if edge.src.kind == edge.dst.kind == "state")
        return ({"first_state": edge.src, "second_state": edge.dst} for edge in edges)

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> None:
        first, second, start = self.first_state, self.second_state, graph.start_block
        edges = graph.out_edges(first)
        follows = len(edges) == 1 and edges[0].dst is second and edges[0].data.is_unconditional()
        require(follows, "the first state may go elsewhere")
        has_one_entry = graph.in_degree(second) == 1 and second is not start and second is not first
        require(has_one_entry, "the second state can be reached from elsewhere")
        hoisted = edges[0].data.assignments
        for name, value in hoisted.items():
            require(self._can_hoist(graph, name, value), f"{name!r} is assigned between them")
        if first.is_empty():
            first.add_nodes_from(second.nodes())
            for edge in second.edges():
                first.add_edge(*edge).debuginfo = edge.debuginfo
        elif not second.is_empty():
            lifted = lift([first, second], keep_views=True)
            rebuild_state(lifted, lifted.block, first)
        for entering in graph.in_edges(first) if hoisted else ():
            entering.data = InterstateEdge(entering.data.condition, entering.data.assignments | hoisted)
        for leaving in graph.out_edges(second):
            redirect(graph, leaving, first, leaving.dst)
        graph.remove_node(second)
        graph.start_block = start

    def _can_hoist(self, graph: ControlFlowRegion, name: str, value: Any) -> bool:
        """Whether an assignment may move to the transitions into the first state."""
        first, reads = self.first_state, names_read(expression(python_text(value)))
        earlier = {symbol for edge in graph.in_edges(first) for symbol in edge.data.assignments}
        used, may_change = used_in([first]), set[str]()
        if first.read_and_write_sets()[1]:  # in a nested graph, any two containers may be the same memory
            may_change = {array for array in graph.sdfg.arrays if array in used or graph.sdfg.parent is not None}
        return first is not graph.start_block and name not in used | earlier and reads.isdisjoint(earlier | may_change)


class StateFusionExtended(StateFusion):
    """`StateFusion`, which orders its nodes with empty memlets anyway."""


class BlockFusion(MultiStateTransformation):
    """Removes an empty state that stands next to a region, or to another block that is no state."""

    first_block = PatternNode(ControlFlowBlock)
    second_block = PatternNode(ControlFlowBlock)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        edges = (e for e in sdfg.all_interstate_edges() if (e.src.kind == "state") != (e.dst.kind == "state"))
        return ({"first_block": edge.src, "second_block": edge.dst} for edge in edges)

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> None:
        state: Any = self.first_block if self.first_block.kind == "state" else self.second_block
        require(state.is_empty(), "the state is not empty")
        require(bypass(state), "the transitions on both sides of the state have conditions or assignments")


class RegionInlining(MultiStateTransformation):
    """The blocks of a region that only groups them, in its place."""

    region = PatternNode(ControlFlowRegion)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return ({"region": block} for block in sdfg.all_control_flow_blocks() if block.kind == "region")

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> None:
        if (end := self.region.inline()[1]) in graph:
            bypass(end)
