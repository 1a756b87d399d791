"""Edges that pass through maps: their connectors, their paths, and the memlets on their outer parts."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dataflow.data import View
from dataflow.errors import InvalidSDFGNodeError
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, CodeNode, MapEntry, MapExit, Node
from dataflow.sdfg.graph import MultiConnectorEdge

if TYPE_CHECKING:
    from dataflow.sdfg.state import SDFGState

MAP_ENDS = (MapEntry, MapExit)


def open_passage(scope: Node, name: str | None) -> tuple[str | None, str | None]:
    """Add the pair of connectors that leads data through a map's entry or exit."""
    if name is None:
        return None, None
    scope.add_in_connector(f"IN_{name}")
    scope.add_out_connector(f"OUT_{name}")
    return f"IN_{name}", f"OUT_{name}"


def free_passage(scope: Node, wish: str) -> str:
    names = itertools.chain([wish], map(str, itertools.count(1)))
    return next(n for n in names if f"IN_{n}" not in scope.in_connectors and f"OUT_{n}" not in scope.out_connectors)


def require_path(path: Sequence[Node], src_conn: str | None, dst_conn: str | None, memlet: Memlet) -> None:
    for node in path[1:-1]:
        if not isinstance(node, MAP_ENDS):
            raise ValueError(f"a memlet path passes only through map entries and exits, not {node.describe()}")
    for node, name, known, keyword in (
        (path[0], src_conn, path[0].out_connectors, "src_conn"),
        (path[-1], dst_conn, path[-1].in_connectors, "dst_conn"),
    ):
        if isinstance(node, CodeNode) and node.needs_connectors and not memlet.is_empty() and name not in known:
            raise ValueError(f"{node.describe()} has no connector {name!r}. Pass one of {list(known)} as {keyword}.")


def is_source(state: SDFGState, edge: MultiConnectorEdge, data: str) -> bool:
    """Whether the elements on an edge come from this container, rather than go to it."""
    if isinstance(edge.src, AccessNode):
        return edge.src.data == data
    if isinstance(edge.src, MapEntry):
        return not isinstance(edge.dst, AccessNode) or edge.dst.data != data
    return isinstance(edge.dst, CodeNode)


def edges_before(state: SDFGState, edge: MultiConnectorEdge) -> list[MultiConnectorEdge]:
    """The edges that bring this one's data to the map entry or exit that it leaves."""
    if isinstance(edge.src, MAP_ENDS) and edge.src_conn and edge.src_conn.startswith("OUT_"):
        return state.in_edges_by_connector(edge.src, edge.src_conn.replace("OUT_", "IN_", 1))
    return []


def edges_after(state: SDFGState, edge: MultiConnectorEdge) -> list[MultiConnectorEdge]:
    """The edges that take this one's data on from the map entry or exit that it reaches."""
    if isinstance(edge.dst, MAP_ENDS) and edge.dst_conn and edge.dst_conn.startswith("IN_"):
        return state.out_edges_by_connector(edge.dst, edge.dst_conn.replace("IN_", "OUT_", 1))
    return []


def memlet_path(state: SDFGState, edge: MultiConnectorEdge) -> list[MultiConnectorEdge]:
    """The edges from the data's source to its destination, through maps. At a fork, the first is followed."""
    path = [edge]
    while (before := edges_before(state, path[0])) and before[0] not in path:
        path.insert(0, before[0])
    while (after := edges_after(state, path[-1])) and after[0] not in path:
        path.append(after[0])
    return path


def branches(state: SDFGState, edge: MultiConnectorEdge) -> list[MultiConnectorEdge]:
    """The edges that carry this one's data on inside a map."""
    if isinstance(edge.dst, MapEntry) and (edge.dst_conn or "").startswith("IN_"):
        return edges_after(state, edge)
    return edges_before(state, edge) if isinstance(edge.src, MapExit) else []


class MemletTree:
    """An edge, with the one outside it and those that it forks into inside maps. Iterating gives the whole tree."""

    def __init__(self, state: SDFGState, edge: MultiConnectorEdge, parent: MemletTree | None = None) -> None:
        self.edge, self.parent = edge, parent
        self.downwards: bool = parent.downwards if parent else isinstance(edge.dst, MapEntry)
        """Whether the data goes into maps, and not out of them."""
        self.children = [MemletTree(state, inner, self) for inner in branches(state, edge)]

    def root(self) -> MemletTree:
        return self if self.parent is None else self.parent.root()

    def traverse_children(self, include_self: bool = False) -> Iterator[MemletTree]:
        if include_self:
            yield self
        for child in self.children:
            yield from child.traverse_children(include_self=True)

    def leaves(self) -> list[MultiConnectorEdge]:
        return [tree.edge for tree in self.traverse_children(include_self=True) if not tree.children]

    def __iter__(self) -> Iterator[MultiConnectorEdge]:
        return (tree.edge for tree in self.root().traverse_children(include_self=True))


def memlet_tree(state: SDFGState, edge: MultiConnectorEdge) -> MemletTree:
    """Like `memlet_path`, with every fork."""
    path = memlet_path(state, edge)
    roots = [MemletTree(state, end) for end in (path[0], path[-1])]
    trees = (tree for root in roots if root.children for tree in root.traverse_children(include_self=True))
    return next((tree for tree in trees if tree.edge is edge), MemletTree(state, edge))


def remove_memlet_path(state: SDFGState, edge: MultiConnectorEdge, remove_orphans: bool = True) -> None:
    """Remove the part of an edge's path that no other shares. Nodes stay tied to their maps; lone access nodes go."""
    path = memlet_path(state, edge)
    for step in reversed(path) if isinstance(path[0].dst, MapEntry) else path:
        if branches(state, step):
            break
        state.remove_edge_and_connectors(step)
        if isinstance(step.src, MapEntry) and not state.in_degree(step.dst):
            state.add_nedge(step.src, step.dst, Memlet())
        if isinstance(step.dst, MapExit) and not state.out_degree(step.src):
            state.add_nedge(step.src, step.dst, Memlet())
    for node in (path[0].src, path[-1].dst) if remove_orphans else ():
        if isinstance(node, AccessNode) and not state.degree(node):
            state.remove_node(node)


def reduction_along(state: SDFGState, edge: MultiConnectorEdge) -> str | None:
    """The `wcr` that applies to a write: the innermost on its path, unless that one belongs to another writer."""
    step: MultiConnectorEdge | None = edge
    while step is not None and step.data.wcr is None:
        if any(sibling.data.wcr for sibling in state.in_edges_by_connector(step.dst, step.dst_conn)):
            return None
        step = next(iter(edges_after(state, step)), None)
    return None if step is None else step.data.wcr


def view_edges(state: SDFGState, node: AccessNode) -> list[MultiConnectorEdge]:
    """The edges that tie a view to what it views, and so copy nothing. None for any other container."""
    if not isinstance(state.sdfg.arrays.get(node.data), View):
        return []
    ends = [(edge, edge.dst_conn, memlet_path(state, edge)[0].src) for edge in state.in_edges(node)]
    ends += [(edge, edge.src_conn, memlet_path(state, edge)[-1].dst) for edge in state.out_edges(node)]
    ends = [end for end in ends if isinstance(end[2], AccessNode) and not end[0].data.is_empty()]
    marked = [edge for edge, connector, _ in ends if connector == "views"]
    # Unmarked, it is the edge whose memlet names the other container, and the incoming one if both do.
    likeliest = sorted(ends, key=lambda end: (end[0].data.data != end[2].data, end[0].src is node))
    if not likeliest:
        raise InvalidSDFGNodeError(
            f"the view {node.data!r} views nothing. Join it to an access node with a memlet.", node
        )
    best, _, base = likeliest[0]
    return marked or [
        edge for edge, _, end in likeliest if edge is best or (end.data == base.data and edge.data == best.data)
    ]


def fill_scope_connectors(state: SDFGState) -> None:
    """Give connectors to the edges that reach a map's entry or exit without any, pairing them by container."""
    for node in [node for node in state.nodes() if isinstance(node, MAP_ENDS)]:
        ins, outs = state.in_edges(node), state.out_edges(node)
        passages = {
            edge.data.data: connector.partition("_")[2]
            for edge, connector in [(e, e.src_conn) for e in outs] + [(e, e.dst_conn) for e in ins]
            if connector and connector.startswith(("IN_", "OUT_"))
        }
        outer, inner = (ins, outs) if isinstance(node, MapEntry) else (outs, ins)
        joined: set[str] = set()
        for edge in (*outer, *inner):
            incoming = edge.dst is node
            if (edge.dst_conn if incoming else edge.src_conn) is not None or edge.data.is_empty():
                continue
            data = _container_outside(edge, node, passages)
            if data not in passages or (edge in outer and data in joined):
                # A second outer edge for one container still orders the map, and needs a passage of its own.
                name = free_passage(node, "1")
                passages.setdefault(data, name)
            else:
                name = passages[data]
            joined.add(data)
            inward, outward = open_passage(node, name)
            if incoming:
                edge.dst_conn = inward
            else:
                edge.src_conn = outward
        for edge in ins:
            if edge.dst_conn and edge.dst_conn.startswith("IN_"):
                node.add_in_connector(edge.dst_conn)
        for edge in outs:
            if edge.src_conn and edge.src_conn.startswith("OUT_"):
                node.add_out_connector(edge.src_conn)


def _container_outside(edge: MultiConnectorEdge, node: Node, passages: dict[str, str]) -> str:
    """The container that an edge stands for. A copy's memlet may name the inner end instead."""
    other = edge.src if edge.dst is node else edge.dst
    is_outer = (edge.dst is node) == isinstance(node, MapEntry)
    if isinstance(other, AccessNode) and is_outer:
        return other.data
    if isinstance(other, AccessNode) and edge.data.data not in passages and len(passages) == 1:
        return next(iter(passages))
    return str(edge.data.data)
