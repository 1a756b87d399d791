"""What can be asked of a state, and of a part of one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dataflow import dtypes
from dataflow.nodes import AccessNode, MapEntry, MapExit, NestedSDFG, Node, Tasklet
from dataflow.sdfg import node_order, paths, replace
from dataflow.sdfg.graph import Edge, Graph, MultiConnectorEdge, NodeNotFoundError, SubgraphView

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


@dataclass(eq=False)
class ScopeTree:
    """A map, with the one around it and those inside. At the root, `entry` and `exit` are None."""

    entry: MapEntry | None
    exit: MapExit | None
    parent: ScopeTree | None = field(default=None, repr=False)
    children: list[ScopeTree] = field(default_factory=list)


class DataflowGraphView(Graph[Node, MultiConnectorEdge]):
    """Nodes joined by memlets. Paths and maps are followed through the whole state."""

    sdfg: SDFG

    @property
    def _state(self) -> SDFGState:
        raise NotImplementedError

    # Edges

    def data_edges(self, node: Node) -> tuple[list[MultiConnectorEdge], list[MultiConnectorEdge]]:
        """The edges into a node and those out of it, without the ones that only order."""
        ins, outs = self.in_edges(node), self.out_edges(node)
        return [edge for edge in ins if not edge.data.is_empty()], [edge for edge in outs if not edge.data.is_empty()]

    def in_edges_by_connector(self, node: Node, connector: str | None) -> EdgeList:
        return EdgeList(edge for edge in self.in_edges(node) if edge.dst_conn == connector)

    def out_edges_by_connector(self, node: Node, connector: str | None) -> EdgeList:
        return EdgeList(edge for edge in self.out_edges(node) if edge.src_conn == connector)

    def edges_by_connector(self, node: Node, connector: str | None) -> EdgeList:
        return EdgeList(self.in_edges_by_connector(node, connector) + self.out_edges_by_connector(node, connector))

    def memlet_path(self, edge: MultiConnectorEdge) -> list[MultiConnectorEdge]:
        """The edges from the data's source to its destination, through maps. At a fork, the first is followed."""
        return paths.memlet_path(self._state, edge)

    def memlet_tree(self, edge: MultiConnectorEdge) -> paths.MemletTree:
        """Like `memlet_path`, with every fork."""
        return paths.memlet_tree(self._state, edge)

    def is_leaf_memlet(self, e: MultiConnectorEdge) -> bool:
        """Whether no edge inside a map carries this one's data on."""
        return not paths.branches(self._state, e)

    def all_edges_recursive(self) -> Iterator[tuple[Any, Any]]:
        """`(edge, parent)` for every edge, and for those of nested graphs."""
        yield from ((edge, self) for edge in self.edges())
        for node in self.nodes():
            if isinstance(node, NestedSDFG):
                yield from node.sdfg.all_edges_recursive()

    # Maps

    def scope_dict(self) -> dict[Node, MapEntry | None]:
        """The innermost map entry around each node, in dependency order. An exit belongs to its own entry."""
        around = node_order.enclosing_maps(self._state)
        if self._state is self:
            return around
        return {node: entry if entry and entry in self else None for node, entry in around.items() if node in self}

    def scope_children(self) -> dict[MapEntry | None, list[Node]]:
        children: dict[MapEntry | None, list[Node]] = {None: []}
        for node, entry in self.scope_dict().items():
            children.setdefault(entry, []).append(node)
        return children

    def scope_tree(self) -> dict[MapEntry | None, ScopeTree]:
        trees: dict[MapEntry | None, ScopeTree] = {None: ScopeTree(None, None)}
        for node, entry in self.scope_dict().items():
            if isinstance(node, MapEntry):
                trees[node] = ScopeTree(node, self.exit_node(node), trees[entry])
                trees[entry].children.append(trees[node])
        return trees

    def scope_leaves(self) -> list[ScopeTree]:
        return [tree for tree in self.scope_tree().values() if not tree.children]

    def scope_subgraph(
        self, entry_node: MapEntry, include_entry: bool = True, include_exit: bool = True
    ) -> ScopeSubgraphView:
        """A map and all that is in it."""
        inside: set[Node] = {entry_node}
        for node, entry in self._state.scope_dict().items():
            if entry in inside:
                inside.add(node)
        ends = ((entry_node, include_entry), (self.exit_node(entry_node), include_exit))
        inside -= {node for node, included in ends if not included}
        return ScopeSubgraphView(self._state, inside, entry_node)

    def entry_node(self, node: Node) -> MapEntry | None:
        return self.scope_dict()[node]

    def exit_node(self, entry_node: MapEntry) -> MapExit:
        for node in self._state.nodes():
            if isinstance(node, MapExit) and node.map is getattr(entry_node, "map", None):
                return node
        raise NodeNotFoundError(f"{entry_node!r} opens no map that has its exit in state {self._state.label!r}")

    # Nodes and containers

    def all_nodes_recursive(self, predicate: Callable[[Any, Any], bool] | None = None) -> Iterator[tuple[Any, Any]]:
        """`(node, parent)` for every node, and for the states and nodes of nested graphs."""
        for node in self.nodes():
            yield node, self
            if isinstance(node, NestedSDFG) and (predicate is None or predicate(node, self)):
                yield from node.sdfg.all_nodes_recursive(predicate)

    def data_nodes(self) -> list[AccessNode]:
        return [node for node in self.nodes() if isinstance(node, AccessNode)]

    def read_and_write_sets(self) -> tuple[set[str], set[str]]:
        """The containers whose access nodes have data leaving them, and those with data arriving."""
        edges = [(node.data, *self.data_edges(node)) for node in self.data_nodes()]
        return {name for name, _, outs in edges if outs}, {name for name, ins, _ in edges if ins}

    def all_transients(self) -> list[str]:
        return list(dict.fromkeys(node.data for node in self.data_nodes() if node.desc(self).transient))

    def top_level_transients(self) -> set[str]:
        """Those with an access node outside all maps."""
        nodes = [node for node in self.scope_children()[None] if isinstance(node, AccessNode)]
        return {node.data for node in nodes if node.desc(self).transient}

    # Symbols

    @property
    def free_symbols(self) -> set[str]:
        """The symbols that its nodes, innermost memlets and containers use, and that none of its maps binds."""
        names, bound = set[str](), {*self.sdfg.arrays, *self.sdfg.constants}
        for node in self.nodes():
            names |= set(node.desc(self).symbol_types) if isinstance(node, AccessNode) else node.free_symbols
            if isinstance(node, Tasklet) and node.language is not dtypes.Language.Python:
                words = set(re.findall(r"\w+", node.code.as_string)) & self.symbols_defined_at(node).keys()
                names |= words.difference(node.in_connectors, node.out_connectors, node.ignored_symbols)
            bound.update(node.new_symbols(self.sdfg, self._state, {}))
        return names.union(*(edge.data.free_symbols for edge in self.edges() if self.is_leaf_memlet(edge))) - bound

    def used_symbols(self, all_symbols: bool, keep_defined_in_mapping: bool = False) -> set[str]:
        return self.free_symbols

    def defined_symbols(self) -> dict[str, dtypes.typeclass]:
        """The symbols that the graph declares or assigns, with their types."""
        return self._symbols_after(self.sdfg.all_transitions())

    def _symbols_after(self, transitions: Iterable[Edge]) -> dict[str, dtypes.typeclass]:
        defined = dict(self.sdfg.symbols)
        for edge in transitions:
            defined = edge.data.new_symbols(self.sdfg, defined) | defined
        return defined

    def symbols_defined_at(self, node: Node | None) -> dict[str, dtypes.typeclass]:
        """The symbols that are declared, assigned on a way to the state, or bound by the maps around a node."""
        defined = self._symbols_after(self._state.transitions_before())
        around, entries = self._state.scope_dict(), []
        while node is not None and (node := around[node]) is not None:
            entries.append(node)
        for entry in reversed(entries):
            defined |= entry.new_symbols(self.sdfg, self._state, defined)
        return defined

    def replace(self, name: Any, new_name: Any) -> None:
        self.replace_dict({name: new_name})

    def replace_dict(self, repl: Mapping[Any, Any], symrepl: Any = None) -> None:
        """Replace names in its nodes and memlets, all at once."""
        replace.replace_dict(self, repl)


class EdgeList(list[MultiConnectorEdge]):
    """A list that `next` also takes edges from, since scripts treat it as either."""

    def __next__(self) -> MultiConnectorEdge:
        if not self:
            raise StopIteration
        return self.pop(0)


class StateSubgraphView(SubgraphView[Node, MultiConnectorEdge], DataflowGraphView):
    """Some nodes of a state."""

    def __init__(self, graph: Any, subgraph_nodes: Iterable[Node]) -> None:
        super().__init__(graph, subgraph_nodes)
        self.sdfg = graph.sdfg

    @property
    def _state(self) -> SDFGState:
        return self.graph._state

    @property
    def parent(self) -> SDFG:
        return self.sdfg


class ScopeSubgraphView(StateSubgraphView):
    """The nodes of one map."""

    def __init__(self, graph: Any, subgraph_nodes: Iterable[Node], entry_node: MapEntry | None) -> None:
        super().__init__(graph, subgraph_nodes)
        self.entry = entry_node
