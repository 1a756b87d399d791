"""A state: an acyclic graph of nodes joined by memlets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partialmethod
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NoReturn

from dataflow import nodes
from dataflow.dtypes import Language, ScheduleType
from dataflow.errors import Place, caller
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, Connectors, Map, MapEntry, MapExit, NestedSDFG, Node, Tasklet
from dataflow.sdfg import paths
from dataflow.sdfg.blocks import BreakBlock, ContinueBlock, ControlFlowBlock, ReturnBlock
from dataflow.sdfg.graph import MultiConnectorEdge, OrderedGraph
from dataflow.sdfg.outer_memlets import across
from dataflow.sdfg.queries import DataflowGraphView, StateSubgraphView
from dataflow.sdfg.regions import (
    AbstractControlFlowRegion,
    ConditionalBlock,
    ControlFlowRegion,
    FunctionCallRegion,
    LoopRegion,
    NamedRegion,
)
from dataflow.subsets import Range

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

__all__ = [
    "AbstractControlFlowRegion", "BreakBlock", "ConditionalBlock", "ContinueBlock", "ControlFlowBlock",
    "ControlFlowRegion", "FunctionCallRegion", "LoopRegion", "NamedRegion", "ReturnBlock", "SDFGState",
    "StateSubgraphView",
]  # fmt: skip


class SDFGState(ControlFlowBlock, OrderedGraph[Node, MultiConnectorEdge], DataflowGraphView):
    """Made by `add_state`, of a graph or of a region."""

    kind = "state"

    def __init__(self, label: str | None = None, sdfg: SDFG | None = None, debuginfo: Place | None = None) -> None:
        OrderedGraph.__init__(self)
        ControlFlowBlock.__init__(self, label or "state", sdfg)
        self.debuginfo = debuginfo or self.debuginfo

    @property
    def parent(self) -> SDFG:
        return self.sdfg

    @property
    def _state(self) -> SDFGState:
        return self

    def is_empty(self) -> bool:
        return not self._incoming

    def validate(self) -> None:
        """Validate its graph, since a state means nothing alone."""
        self.sdfg.validate()

    # Nodes

    def _added(self, node: Any) -> Any:
        self.add_node(node)
        return node

    def add_node(self, node: Node) -> None:
        if not isinstance(node, Node):
            raise TypeError(f"a state holds nodes, not {node!r}. Use add_access, add_tasklet or add_map to make one.")
        super().add_node(node)
        if isinstance(node, NestedSDFG):
            node.sdfg.parent, node.sdfg.parent_nsdfg_node = self, node

    def add_access(self, array_or_stream_name: str, debuginfo: Place | None = None) -> AccessNode:
        """A node for a container. Its edges, not the method's name, say whether it is read or written."""
        return self._added(AccessNode(array_or_stream_name, debuginfo))

    add_read = add_write = add_access

    def _declare(self, method: str, name: str, *args: Any, **kwargs: Any) -> AccessNode:
        """Declare a container by the graph's method, in place of any of that name, and add a node for it."""
        replaced = None if kwargs.get("find_new_name") else self.sdfg.arrays.pop(name, None)
        try:
            return self.add_access(getattr(self.sdfg, method)(name, *args, **kwargs)[0])
        finally:
            if replaced is not None:
                self.sdfg.arrays.setdefault(name, replaced)

    add_array = partialmethod(_declare, "add_array")
    add_transient = partialmethod(_declare, "add_transient")
    add_scalar = partialmethod(_declare, "add_scalar")
    add_stream = partialmethod(_declare, "add_stream")

    def add_tasklet(
        self,
        name: str,
        inputs: Connectors,
        outputs: Connectors,
        code: Any,
        language: Language = Language.Python,
        state_fields: Sequence[str] | None = None,
        code_global: str = "",
        code_init: str = "",
        code_exit: str = "",
        location: Mapping[str, Any] | None = None,
        side_effects: bool | None = None,
        debuginfo: Place | None = None,
    ) -> Tasklet:
        in_c = state_fields, code_global, code_init, code_exit
        return self._added(
            Tasklet(name, inputs, outputs, code, language, *in_c, location, side_effects, None, debuginfo)
        )

    def add_map(
        self,
        name: str,
        ndrange: Any,
        schedule: ScheduleType = ScheduleType.Default,
        unroll: bool = False,
        debuginfo: Place | None = None,
    ) -> tuple[MapEntry, MapExit]:
        """`ndrange` gives each parameter a range: `{"i": "0:N"}`, or `{"i": (0, N - 1, 1)}`, or a list of pairs."""
        pairs = list(ndrange.items() if isinstance(ndrange, Mapping) else ndrange)
        shared = Map(name, [param for param, _ in pairs], Range([span for _, span in pairs]), schedule, unroll)
        if assumptions := shared.range.assumptions:
            self.sdfg.assume(assumptions)
        debuginfo = debuginfo or caller()
        return self._added(MapEntry(shared, debuginfo)), self._added(MapExit(shared, debuginfo))

    def add_consume(self, name: str, *args: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(
            f"the consume scope {name!r} is not supported. Write a loop whose tasklet takes one element of the stream."
        )

    def add_mapped_tasklet(
        self,
        name: str,
        map_ranges: Any,
        inputs: Mapping[str, Memlet],
        code: Any,
        outputs: Mapping[str, Memlet],
        schedule: ScheduleType = ScheduleType.Default,
        unroll_map: bool = False,
        location: Mapping[str, Any] | None = None,
        language: Language = Language.Python,
        debuginfo: Place | None = None,
        external_edges: bool = False,
        input_nodes: Any = None,
        output_nodes: Any = None,
        propagate: bool = True,
    ) -> tuple[Tasklet, MapEntry, MapExit]:
        """A tasklet in a map. With `external_edges`, access nodes are added, or taken from those given, and joined."""
        debuginfo = debuginfo or caller()
        entry, exit = self.add_map(f"{name}_map", map_ranges, schedule, unroll_map, debuginfo)
        self.remove_node(exit)
        tasklet = self.add_tasklet(
            name, list(inputs), list(outputs), code, language, location=location, debuginfo=debuginfo
        )
        self.add_node(exit)
        for scope, memlets, given in ((entry, inputs, input_nodes), (exit, outputs, output_nodes)):
            known = given if isinstance(given, Mapping) else {node.data: node for node in given or ()}
            for connector, memlet in memlets.items() or [(None, Memlet())]:
                passage = memlet.data if external_edges else None
                self._join(scope, passage, tasklet, connector, Memlet.from_memlet(memlet), inside=True)
            for data in sorted({memlet.data for memlet in memlets.values() if memlet.data} if external_edges else ()):
                node = known.get(data) or self.add_access(data)
                self._join(scope, data, node, None, self._outer_memlet(scope, data, propagate), inside=False)
        return tasklet, entry, exit

    def add_nested_sdfg(self, sdfg: SDFG, *args: Any, parent: Any = None, **options: Any) -> NestedSDFG:
        """After an optional `parent`, which is not needed, come `inputs`, `outputs`, `symbol_mapping` and `name`.

        `symbol_mapping` gives inner symbols their values; those that it leaves out map to themselves.
        """
        has_parent = bool(args) and isinstance(args[0], ControlFlowBlock | None)
        return self._add_nested(sdfg, *args[has_parent:], **options)

    def _add_nested(
        self,
        sdfg: SDFG,
        inputs: Connectors = None,
        outputs: Connectors = None,
        symbol_mapping: Mapping[Any, Any] | None = None,
        name: str | None = None,
        schedule: ScheduleType = ScheduleType.Default,
        location: Mapping[str, Any] | None = None,
        debuginfo: Place | None = None,
    ) -> NestedSDFG:
        if symbol_mapping is None:
            symbol_mapping = {symbol: symbol for symbol in sorted(sdfg.free_symbols)}
        node = NestedSDFG(name or sdfg.name, sdfg, inputs, outputs, symbol_mapping, debuginfo)
        node.schedule, node.location = schedule, dict(location or {})
        return self._added(node)

    def add_reduce(
        self,
        wcr: Any,
        axes: Sequence[int] | None,
        identity: Any = None,
        schedule: ScheduleType = ScheduleType.Default,
        debuginfo: Place | None = None,
    ) -> nodes.Reduce:
        return self._added(nodes.Reduce("Reduce", wcr, axes, identity, schedule, debuginfo))

    # Edges

    def add_edge(
        self, u: Node, u_connector: str | None, v: Node, v_connector: str | None, memlet: Memlet
    ) -> MultiConnectorEdge:
        if not isinstance(u_connector, str | None) or not isinstance(v_connector, str | None):
            raise TypeError(f"connectors are names or None, not {u_connector!r} and {v_connector!r}")
        if not isinstance(memlet, Memlet):
            raise TypeError(f"an edge carries a Memlet, not {memlet!r}. Use Memlet() for one that only orders.")
        edge = MultiConnectorEdge(u, u_connector, v, v_connector, memlet)
        memlet.try_initialize(self.sdfg, self, edge)
        return self._link(edge)

    def add_nedge(self, src: Node, dst: Node, data: Memlet) -> MultiConnectorEdge:
        """An edge without connectors."""
        return self.add_edge(src, None, dst, None, data)

    def _join(
        self, scope: Node, passage: str | None, node: Node, connector: str | None, memlet: Memlet, inside: bool
    ) -> MultiConnectorEdge:
        """The edge between a map's entry or exit and a node inside the map, or outside it."""
        inward, outward = paths.open_passage(scope, passage)
        if isinstance(scope, MapEntry) == inside:
            return self.add_edge(scope, outward, node, connector, memlet)
        return self.add_edge(node, connector, scope, inward, memlet)

    def _outer_memlet(self, scope: Node, passage: str, propagate: bool = True) -> Memlet:
        inner = self.edges_by_connector(scope, f"OUT_{passage}" if isinstance(scope, MapEntry) else f"IN_{passage}")
        return across(self, scope, [edge.data for edge in inner], propagate)

    def add_edge_pair(
        self,
        scope_node: MapEntry | MapExit,
        internal_node: Node,
        external_node: Node,
        internal_memlet: Memlet,
        external_memlet: Memlet | None = None,
        scope_connector: str | None = None,
        internal_connector: str | None = None,
        external_connector: str | None = None,
    ) -> tuple[MultiConnectorEdge, MultiConnectorEdge]:
        """The edges on both sides of a map's entry or exit, the inner one first."""
        if not isinstance(scope_node, MapEntry | MapExit):
            raise TypeError(f"add_edge_pair passes through a map's entry or exit, not through {scope_node!r}")
        passage = None if internal_memlet.is_empty() else scope_connector or paths.free_passage(scope_node, "1")
        inner = self._join(scope_node, passage, internal_node, internal_connector, internal_memlet, inside=True)
        outer = external_memlet or (Memlet() if passage is None else self._outer_memlet(scope_node, passage))
        return inner, self._join(scope_node, passage, external_node, external_connector, outer, inside=False)

    def add_memlet_path(
        self,
        *path_nodes: Node,
        memlet: Memlet | None = None,
        src_conn: str | None = None,
        dst_conn: str | None = None,
        propagate: bool = True,
    ) -> None:
        """Edges through maps. `memlet` goes on the innermost one, and the others get it propagated."""
        if not isinstance(memlet, Memlet) or len(path_nodes) < 2:
            raise TypeError("add_memlet_path takes two or more nodes, and memlet=Memlet(...)")
        paths.require_path(path_nodes, src_conn, dst_conn, memlet)
        passages = [None if memlet.is_empty() else paths.free_passage(n, memlet.data or "1") for n in path_nodes[1:-1]]
        connectors = [paths.open_passage(node, name) for node, name in zip(path_nodes[1:-1], passages, strict=True)]
        ends = zip(path_nodes, [(None, src_conn), *connectors, (dst_conn, None)], strict=True)
        edges = [self.add_edge(u, out[1], v, into[0], memlet) for (u, out), (v, into) in pairwise(ends)]
        innermost = sum(isinstance(node, MapEntry) for node in path_nodes[1:-1])
        for at in reversed(range(innermost)):
            edges[at].data = across(self, edges[at].dst, [edges[at + 1].data], propagate, path_nodes[0])
        for at in range(innermost + 1, len(edges)):
            edges[at].data = across(self, edges[at].src, [edges[at - 1].data], propagate, path_nodes[-1])

    def remove_edge_and_connectors(self, edge: MultiConnectorEdge) -> None:
        """Remove an edge, and each of its connectors that no other edge uses."""
        self.remove_edge(edge)
        if edge.src_conn and not self.out_edges_by_connector(edge.src, edge.src_conn):
            edge.src.remove_out_connector(edge.src_conn)
        if edge.dst_conn and not self.in_edges_by_connector(edge.dst, edge.dst_conn):
            edge.dst.remove_in_connector(edge.dst_conn)

    remove_memlet_path = paths.remove_memlet_path
    is_source = paths.is_source
    fill_scope_connectors = paths.fill_scope_connectors


ControlFlowRegion.state_class = SDFGState
