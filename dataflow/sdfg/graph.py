"""A directed multigraph that keeps its nodes and edges in the order they were added."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from dataflow.errors import InvalidSDFGEdgeError, InvalidSDFGError, InvalidSDFGInterstateEdgeError, caller

NodeT = TypeVar("NodeT")


class Edge:
    """From `src` to `dst`, carrying `data`. Between states, that is a transition."""

    error: type[InvalidSDFGError] = InvalidSDFGInterstateEdgeError

    def __init__(self, src: Any, dst: Any, data: Any) -> None:
        self.src, self.dst, self.data = src, dst, data
        self.debuginfo = getattr(data, "debuginfo", None) or caller()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.src, self.dst, self.data))

    def describe(self) -> str:
        return f"the transition from {self.src.label!r} to {self.dst.label!r}"

    def __repr__(self) -> str:
        return f"{self.src} -> {self.dst}"


class MultiConnectorEdge(Edge):
    """An edge of a state: a memlet between two connectors, either of which may be None."""

    error = InvalidSDFGEdgeError

    def __init__(self, src: Any, src_conn: str | None, dst: Any, dst_conn: str | None, data: Any) -> None:
        super().__init__(src, dst, data)
        self.src_conn, self.dst_conn = src_conn, dst_conn

    def __iter__(self) -> Iterator[Any]:
        return iter((self.src, self.src_conn, self.dst, self.dst_conn, self.data))

    def describe(self) -> str:
        return f"the memlet {self.data}"

    def __repr__(self) -> str:
        return f"{self.src}:{self.src_conn} -({self.data})-> {self.dst}:{self.dst_conn}"


EdgeT = TypeVar("EdgeT", bound=Edge)


class OrderedGraph(Generic[NodeT, EdgeT]):
    def __init__(self) -> None:
        self._incoming: dict[NodeT, list[EdgeT]] = {}
        self._outgoing: dict[NodeT, list[EdgeT]] = {}
        self._edges: dict[EdgeT, None] = {}

    def add_node(self, node: NodeT) -> None:
        self._incoming.setdefault(node, [])
        self._outgoing.setdefault(node, [])

    def add_nodes_from(self, nodes: Iterable[NodeT]) -> None:
        for node in nodes:
            self.add_node(node)

    def _link(self, edge: EdgeT) -> EdgeT:
        self.add_nodes_from(node for node in (edge.src, edge.dst) if node not in self)
        self._outgoing[edge.src].append(edge)
        self._incoming[edge.dst].append(edge)
        self._edges[edge] = None
        return edge

    def remove_edge(self, edge: EdgeT) -> None:
        del self._edges[edge]
        self._outgoing[edge.src].remove(edge)
        self._incoming[edge.dst].remove(edge)

    def remove_node(self, node: NodeT) -> None:
        for edge in self.all_edges(node):
            self.remove_edge(edge)
        del self._incoming[node], self._outgoing[node]

    def remove_nodes_from(self, nodes: Iterable[NodeT]) -> None:
        for node in list(nodes):
            self.remove_node(node)

    def __contains__(self, node: object) -> bool:
        return node in self._incoming

    def __iter__(self) -> Iterator[NodeT]:
        return iter(self.nodes())

    def nodes(self) -> list[NodeT]:
        return list(self._incoming)

    def edges(self) -> list[EdgeT]:
        return list(self._edges)

    def node(self, id: int) -> NodeT:
        return self.nodes()[id]

    def node_id(self, node: NodeT) -> int:
        return self.nodes().index(node)

    def edge_id(self, edge: EdgeT) -> int:
        return self.edges().index(edge)

    def number_of_nodes(self) -> int:
        return len(self._incoming)

    def number_of_edges(self) -> int:
        return len(self._edges)

    def in_edges(self, node: NodeT) -> list[EdgeT]:
        return list(self._incoming[node])

    def out_edges(self, node: NodeT) -> list[EdgeT]:
        return list(self._outgoing[node])

    def all_edges(self, *nodes: NodeT) -> list[EdgeT]:
        return list(dict.fromkeys(edge for node in nodes for edge in (*self._incoming[node], *self._outgoing[node])))

    def edges_between(self, source: NodeT, destination: NodeT) -> list[EdgeT]:
        return [edge for edge in self._outgoing[source] if edge.dst is destination]

    def in_degree(self, node: NodeT) -> int:
        return len(self._incoming[node])

    def out_degree(self, node: NodeT) -> int:
        return len(self._outgoing[node])

    def degree(self, node: NodeT) -> int:
        return self.in_degree(node) + self.out_degree(node)

    def predecessors(self, node: NodeT) -> list[NodeT]:
        return list(dict.fromkeys(edge.src for edge in self._incoming[node]))

    def successors(self, node: NodeT) -> list[NodeT]:
        return list(dict.fromkeys(edge.dst for edge in self._outgoing[node]))

    def reachable_from(self, start: NodeT, follows: Callable[[EdgeT], bool] = lambda edge: True) -> set[NodeT]:
        """The node, and those that a path of the edges to follow leads to."""
        return set(reached(start, lambda node: [edge.dst for edge in self._outgoing[node] if follows(edge)]))

    def source_nodes(self) -> list[NodeT]:
        return [node for node, edges in self._incoming.items() if not edges]

    def sink_nodes(self) -> list[NodeT]:
        return [node for node, edges in self._outgoing.items() if not edges]


class Subgraph(OrderedGraph[NodeT, EdgeT]):
    """Some nodes of a graph and the edges between them, as they were when it was made."""

    def __init__(self, graph: OrderedGraph[NodeT, EdgeT], nodes: Iterable[NodeT]) -> None:
        super().__init__()
        self.graph = graph
        self.add_nodes_from(nodes)
        for edge in graph.edges():
            if edge.src in self and edge.dst in self:
                self._link(edge)


def reached(start: NodeT, successors: Callable[[NodeT], Iterable[NodeT]]) -> Iterator[NodeT]:
    """The start and each node that it leads to, as they are found."""
    yield start
    seen, pending = {start}, [start]
    while pending:
        fresh = [node for node in dict.fromkeys(successors(pending.pop())) if node not in seen]
        seen.update(fresh)
        pending += fresh
        yield from fresh


def in_order(nodes: list[NodeT], pairs: Iterable[tuple[NodeT, NodeT]]) -> list[NodeT]:
    """The nodes, each after those it depends on and otherwise as given. Those on or behind a cycle are left out.

    networkx has this, but takes as long to import as a small program takes to compile.
    """
    position = {node: at for at, node in enumerate(nodes)}
    waiting = [0] * len(nodes)
    followers: list[list[int]] = [[] for _ in nodes]
    for before, after in pairs:
        waiting[position[after]] += 1
        followers[position[before]].append(position[after])
    ready, ordered = [at for at, count in enumerate(waiting) if not count], []
    while ready:
        at = heapq.heappop(ready)
        ordered.append(nodes[at])
        for follower in followers[at]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    return ordered
