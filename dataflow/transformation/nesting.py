"""Moving a part of a graph into a nested graph of its own."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dataflow import data, dtypes
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, CodeNode, MapEntry, MapExit, NestedSDFG, Node, Tasklet
from dataflow.sdfg import paths
from dataflow.sdfg.blocks import BreakBlock, ContinueBlock, ControlFlowBlock, ReturnBlock
from dataflow.sdfg.c_text import variables_in_c
from dataflow.sdfg.conditions import exhaustive, integer_test, parsed
from dataflow.sdfg.graph import Edge, MultiConnectorEdge, SubgraphView
from dataflow.sdfg.propagation import propagate_memlets_sdfg
from dataflow.sdfg.regions import loop_around
from dataflow.sdfg.to_ir.free_symbols import Outlines, assigned_symbols, declared_symbols, range_inputs, symbols_in_c
from dataflow.sdfg.to_ir.outer_reductions import Combining, how_to_combine
from dataflow.sdfg.to_ir.structure import cycles_in
from dataflow.sdfg.transition import InterstateEdge
from dataflow.transformation.base import Match
from dataflow.transformation.excerpt import names_used, transients_of
from dataflow.transformation.lifetimes import starting_afresh
from dataflow.transformation.lift import lift
from dataflow.transformation.transaction import transaction
from dataflow.transformation.transformation import MultiStateTransformation, PatternNode

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def _declare(outer: SDFG, inner: SDFG, private: set[str], outside: set[str], bound: Mapping[str, Any]) -> list[str]:
    """Give the inner graph what its states name. Returns the containers that it shares with the outer one.

    The `private` containers move in. A view stays one unless it is tied to its container `outside`.
    """
    inner.arrays = dict(outer.arrays)
    in_c = _names_in_c(inner) & (declared_symbols(outer) | assigned_symbols(outer) | bound.keys())
    used, shared = names_used(inner) | in_c, []
    inner.arrays = {}
    for name, descriptor in list(outer.arrays.items()):
        if name not in used or name in bound:
            continue
        if name in private:
            inner.arrays[name] = outer.arrays.pop(name)
        elif isinstance(descriptor, data.View) and name not in outside:
            inner.arrays[name] = copy.copy(descriptor)
        else:
            inner.arrays[name] = _as_argument(descriptor)
            shared.append(name)
        used |= descriptor.symbol_types.keys()
    is_integer, types = integer_test(outer), outer.symbols | dict(bound)
    inner.assumptions = {name: known for name, known in outer.assumptions.items() if name in used - bound.keys()}
    inner.constants = {name: value for name, value in outer.constants.items() if name in used - bound.keys()}
    # Any other takes the type of its values, as it did outside.
    given = used - inner.constants.keys() - assigned_symbols(inner)
    types = dict.fromkeys(given & in_c, dtypes.float64) | dict.fromkeys(filter(is_integer, given), dtypes.int64) | types
    inner.symbols |= {name: types[name] for name in sorted(used & types.keys() - inner.arrays.keys())}
    return [name for name in shared if name not in inner.constants]


def _names_in_c(sdfg: SDFG) -> set[str]:
    """Only the graph around can tell which of them are symbols."""
    tasklets = (node for state in sdfg.states() for node in state.nodes() if isinstance(node, Tasklet))
    in_c = (node for node in tasklets if node.language is not dtypes.Language.Python)
    return set[str]().union(*(symbols_in_c(node) - variables_in_c(node.code.as_string) for node in in_c))


def _as_argument(descriptor: data.Data) -> data.Data:
    if isinstance(descriptor, data.View):
        return data.Array(descriptor.dtype, descriptor.shape, strides=descriptor.strides, offset=descriptor.offset)
    twin = copy.copy(descriptor)
    twin.transient, twin.lifetime = False, dtypes.AllocationLifetime.Scope
    return twin


def _node_for(inner: SDFG, shared: list[str], state: SDFGState) -> NestedSDFG:
    read, written = inner.read_and_write_sets()
    inputs = [name for name in shared if name in read or name not in written]
    return state.add_nested_sdfg(inner, None, inputs, [name for name in shared if name in written])


def _scope_of(state: SDFGState, nodes: set[Node]) -> MapEntry | None:
    """The map that the nodes are directly in. They must hold whole maps, and no path may leave and come back."""
    scopes = state.scope_dict()
    require(nodes, "the subgraph is empty")
    for node, entry in scopes.items():
        is_whole = node in nodes if entry in nodes else not (isinstance(node, MapExit) and node in nodes)
        require(is_whole, f"the subgraph holds only a part of {(entry or node).describe()}. Use scope_subgraph.")
    outer = {scopes[node] for node in nodes} - nodes
    require(len(outer) == 1, "the nodes of the subgraph are in different maps")
    after = {edge.dst for node in nodes for edge in state.out_edges(node)} - nodes
    returns = any(not nodes.isdisjoint(state.reachable_from(node)) for node in after)
    require(not returns, "a path leaves the subgraph and comes back. Add the nodes on it.")
    return outer.pop()


def _symbols_bound_by(state: SDFGState, entry: MapEntry | None) -> dict[str, Any]:
    if entry is None:
        return {}
    bound = _symbols_bound_by(state, state.entry_node(entry))
    for name in range_inputs(entry):
        bound[name] = state.sdfg.arrays[state.in_edges_by_connector(entry, name)[0].data.data].dtype
    return bound | dict.fromkeys(entry.params, dtypes.int64)


def _carried(sdfg: SDFG) -> set[str]:
    """The containers that may keep their values from one iteration of a loop or a map to the next."""
    return {name for name, one in sdfg.arrays.items() if not isinstance(one, data.View)} - starting_afresh(sdfg)


def _private_to(state: SDFGState, nodes: set[Node], scope: MapEntry | None) -> set[str]:
    """The transients that only these nodes use, and that may as well start afresh whenever they run."""
    sdfg, inside = state.sdfg, {edge for edge in state.edges() if edge.src in nodes and edge.dst in nodes}
    names = transients_of(sdfg) - names_used(sdfg, [state])
    names -= {name for name, user in Outlines().used_in(state) if user not in nodes and user not in inside}
    names -= {node.data for node in state.data_nodes() if node not in nodes}
    names -= {edge.data.data for edge in state.edges() if edge not in inside}
    names -= {edge.src.data for edge in state.edges() if edge not in inside and isinstance(edge.src, AccessNode)}
    names -= {edge.dst.data for edge in state.edges() if edge not in inside and isinstance(edge.dst, AccessNode)}
    doubtful = names & _carried(sdfg)
    if scope is not None:
        return names - doubtful
    if doubtful and cycles_in(Outlines().tree(sdfg)):
        with suppress(Refusal):
            doubtful -= lift([state]).owned.keys()
        return names - doubtful
    return names


class _Border:
    """One side of a subgraph: the edges that arrive, or those that leave."""

    def __init__(self, state: SDFGState, inside: SDFGState, leaves: bool) -> None:
        self.state, self.inside, self.leaves = state, inside, leaves
        self.ends: dict[tuple[str | None, Node, str | None], None] = {}
        """What the nested graph is to be joined to: a container if any, and a node and its connector."""
        self.stand_ins: dict[tuple[Node, str], AccessNode] = {}

    def link(
        self, state: SDFGState, near: Node, near_conn: str | None, far: Node, far_conn: str | None, memlet: Memlet
    ) -> MultiConnectorEdge:
        if self.leaves:
            return state.add_edge(near, near_conn, far, far_conn, memlet)
        return state.add_edge(far, far_conn, near, near_conn, memlet)

    def stand_in(self, node: Node, name: str, state: SDFGState) -> AccessNode:
        if (node, name) not in self.stand_ins:
            self.stand_ins[node, name] = state.add_access(name)
        return self.stand_ins[node, name]

    def cut(self, edge: MultiConnectorEdge, end: Node) -> None:
        """Put an edge on one side of the border. `end` is where its path ends outside."""
        source, target = (edge.src, edge.src_conn), (edge.dst, edge.dst_conn)
        (near, near_conn), (far, far_conn) = (source, target) if self.leaves else (target, source)
        memlet = copy.deepcopy(edge.data)
        if memlet.is_empty():
            require(far_conn is None, f"{far.describe()} passes a value across the subgraph's border. Use a scalar.")
            self.ends[None, far, None] = None
        elif isinstance(near, AccessNode):
            is_view = isinstance(near.desc(self.state), data.View)
            require(not is_view, f"the view {near.data!r} is used across the subgraph's border. Leave it out.")
            self.link(self.state, twin := self.stand_in(near, near.data, self.state), None, far, far_conn, memlet)
            self.ends[near.data, twin, None] = None
        else:
            name = end.data if isinstance(end, AccessNode) else str(memlet.data)
            self.link(self.inside, near, near_conn, self.stand_in(far, name, self.inside), None, memlet)
            if isinstance(far, CodeNode):  # the container had no access node
                self.link(self.state, middle := self.state.add_access(name), None, far, far_conn, copy.deepcopy(memlet))
                far, far_conn = middle, None
            self.ends[name, far, far_conn] = None

    def join(self, node: NestedSDFG, scope: MapEntry | None) -> None:
        """One edge for each connector. The other ends only order."""
        state, waiting = self.state, list(node.out_connectors if self.leaves else node.in_connectors)
        named = {name for name, _, _ in self.ends}
        ends = [*self.ends, *((name, state.add_access(name), None) for name in waiting if name not in named)]
        for name, far, far_conn in ends:
            if name in waiting:
                waiting.remove(name)
                edge = self.link(state, node, name, far, far_conn, Memlet(name))
                if self.leaves:
                    _repeat_reduction(state, edge)
        for _, far, far_conn in ends:
            if far_conn and not state.edges_by_connector(far, far_conn):
                (far.remove_in_connector if self.leaves else far.remove_out_connector)(far_conn)
            if far not in (state.successors if self.leaves else state.predecessors)(node):
                self.link(state, node, None, far, None, Memlet())
        for one in (node, *(far for _, far, _ in ends if isinstance(far, AccessNode))):
            if scope is not None and not (state.out_degree if self.leaves else state.in_degree)(one):
                self.link(state, one, None, state.exit_node(scope) if self.leaves else scope, None, Memlet())


def _repeat_reduction(state: SDFGState, edge: MultiConnectorEdge) -> None:
    """The writes inside have their own reductions. The path outside may repeat one only if they all share it."""
    inner, name = edge.src.sdfg, edge.data.data
    wcrs = (e.data.wcr for part in inner.states() for e in part.edges() if e.data.data == name and e.data.wcr)
    if (wcr := next(wcrs, None)) and how_to_combine(inner, name, wcr, Outlines()) is Combining.INSIDE:
        edge.data.wcr = wcr
    elif wcr:
        for step in state.memlet_path(edge):
            step.data.wcr = None


def nest_state_subgraph(
    sdfg: SDFG, state: SDFGState, subgraph: Any, name: str | None = None, full_data: bool = False
) -> NestedSDFG:
    """Replace some nodes of a state by a nested graph that holds them. Raises `Refusal` if they cannot be cut out.

    The nested graph always sees whole containers, under the same names, as it does with `full_data`.
    """
    with transaction(sdfg):
        state.fill_scope_connectors()
        require(getattr(subgraph, "graph", subgraph) is state, f"the subgraph is not a part of {state.describe()}")
        nodes = set(subgraph.nodes())
        scope = _scope_of(state, nodes)
        private, bound = _private_to(state, nodes, scope), _symbols_bound_by(state, scope)
        arriving = [edge for edge in state.edges() if edge.dst in nodes and edge.src not in nodes]
        leaving = [edge for edge in state.edges() if edge.src in nodes and edge.dst not in nodes]
        _require_one_version(state, arriving)
        for leaf in [one for edge in leaving for one in state.memlet_tree(edge).root().leaves() if one.data.data]:
            leaf.data = copy.deepcopy(leaf.data)
            leaf.data.wcr = paths.reduction_along(state, leaf)
        inner = type(sdfg)(name or f"nested_{state.label}".replace(".", "_"))
        inside = inner.add_state(state.label)
        inside.add_nodes_from(node for node in state.nodes() if node in nodes)
        for edge in (edge for edge in state.edges() if edge.src in nodes and edge.dst in nodes):
            inside.add_edge(*edge)
        inputs, outputs = _Border(state, inside, leaves=False), _Border(state, inside, leaves=True)
        cuts = [(inputs, edge, state.memlet_path(edge)[0].src) for edge in arriving]
        for border, edge, end in cuts + [(outputs, edge, state.memlet_path(edge)[-1].dst) for edge in leaving]:
            border.cut(edge, end)
        state.remove_nodes_from(nodes)
        outside = {name for name, _, _ in (*inputs.ends, *outputs.ends) if name}
        node = _node_for(inner, _declare(sdfg, inner, private, outside, bound), state)
        inputs.join(node, scope)
        outputs.join(node, scope)
        propagate_memlets_sdfg(sdfg)
    return node


def _require_one_version(state: SDFGState, arriving: list[MultiConnectorEdge]) -> None:
    sources = {edge.src for edge in arriving if isinstance(edge.src, AccessNode) and not edge.data.is_empty()}
    for source in sources:
        later = {node.data for node in sources & state.reachable_from(source) - {source}}
        require(source.data not in later, f"the subgraph reads {source.data!r} before and after something changes it")


def nest_sdfg_subgraph(sdfg: SDFG, subgraph: Any, start: Any = None) -> SDFGState:
    """Replace some blocks by one state with a nested graph that holds them. Returns that state.

    Control must enter them at one block, and leave for at most one.
    """
    region, blocks = subgraph.graph if isinstance(subgraph, SubgraphView) else subgraph, subgraph.nodes()
    require(blocks, "the subgraph is empty")
    arriving = [edge for edge in region.edges() if edge.dst in blocks and edge.src not in blocks]
    leaving = [edge for edge in region.edges() if edge.src in blocks and edge.dst not in blocks]
    is_first = region.start_block in blocks
    starts = {edge.dst for edge in arriving} | ({region.start_block} if is_first else set()) | ({start} - {None})
    require(len(starts) == 1, "control must enter the subgraph at one block")
    _require_one_exit(region, blocks, leaving)
    with transaction(sdfg):
        inner, carried = type(sdfg)(f"nested_{sdfg.name}"), _carried(sdfg)
        starting = [edge for edge in region.edges() if edge.src in blocks]
        forks = {edge.src: region.out_edges(edge.src) for edge in arriving}
        inner.arrays = dict(sdfg.arrays)  # until `_declare` knows which it needs
        region.remove_nodes_from(blocks)
        for block in blocks:
            inner.add_node(block, block in starts)
        state = region.add_state("nested", is_first)
        ends = {edge.dst: inner.add_state("end") for edge in leaving[:1]}
        for edge in starting:
            inner.add_edge(edge.src, ends.get(edge.dst, edge.dst), edge.data)
        for following in ends:
            region.add_edge(state, following, InterstateEdge())
        for source, edges in forks.items():  # all are joined anew, since the first whose condition holds is taken
            for edge in region.out_edges(source):
                region.remove_edge(edge)
            for edge in edges:
                region.add_edge(source, state if edge.dst in blocks else edge.dst, edge.data)
        outside, assigned = names_used(sdfg), assigned_symbols(inner)
        private = transients_of(sdfg) - outside
        if cycles_in(Outlines().tree(sdfg)):
            private -= carried
            outside = outside | set(inner.free_symbols)
        shared = _declare(sdfg, inner, private, set(), {})
        for name in sorted(assigned & outside.union(*(inner.arrays[one].symbol_types for one in shared))):
            raise Refusal(f"the symbol {name!r} is assigned in the subgraph and used outside it")
        node = _node_for(inner, shared, state)
        for leaves in (False, True):
            _Border(state, state, leaves).join(node, None)
        propagate_memlets_sdfg(sdfg)
    return state


def _require_one_exit(region: Any, blocks: list[Any], leaving: list[Edge]) -> None:
    require(len({edge.dst for edge in leaving}) <= 1, "control must leave the subgraph for one block")
    is_integer, contents = integer_test(region.sdfg), {inner for block in blocks for inner in block.blocks()}
    for block in blocks if leaving else ():
        conditions = [parsed(edge.data.condition, edge) for edge in region.out_edges(block)]
        require(conditions and exhaustive(conditions, is_integer, True), f"control may stop at {block.describe()}")
    for block in contents:
        returns = isinstance(block, ReturnBlock) and (leaving or region is not region.sdfg)
        breaks = isinstance(block, BreakBlock | ContinueBlock) and loop_around(block) not in contents
        require(not returns and not breaks, f"{block.describe()} would no longer leave what it leaves now")


class NestSDFG(MultiStateTransformation):
    """Moves all of the outermost graph into a nested one."""

    repeats = False
    start = PatternNode(ControlFlowBlock)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        if sdfg.parent is None and sdfg.number_of_nodes():
            yield {"start": sdfg.start_block}

    def apply(self, graph: Any, sdfg: SDFG) -> None:
        nest_sdfg_subgraph(sdfg, sdfg)
