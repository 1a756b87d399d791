"""A directed multigraph that keeps its nodes and edges in the order they were added."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any, Generic, TypeVar

from dataflow.errors import InvalidSDFGEdgeError, InvalidSDFGError, InvalidSDFGInterstateEdgeError, caller

NodeT = TypeVar("NodeT")


def _alias(name: str) -> Any:
    """Scripts for DaCe assign an edge's attributes under their private names, which must not be lost."""
    return property(attrgetter(name), lambda edge, value: setattr(edge, name, value))


class Edge:
    """From `src` to `dst`, carrying `data`. Between states, that is a transition."""

    error: type[InvalidSDFGError] = InvalidSDFGInterstateEdgeError
    _data = _alias("data")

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
    _src_conn, _dst_conn = map(_alias, ("src_conn", "dst_conn"))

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


class NodeNotFoundError(KeyError, ValueError, IndexError):
    """A graph is asked about a node that it does not hold."""

    __str__ = ValueError.__str__


class Graph(Generic[NodeT, EdgeT]):
    """What can be asked of any graph, or of a part of one."""

    def nodes(self) -> list[NodeT]:
        raise NotImplementedError

    def edges(self) -> list[EdgeT]:
        raise NotImplementedError

    def in_edges(self, node: NodeT) -> list[EdgeT]:
        raise NotImplementedError

    def out_edges(self, node: NodeT) -> list[EdgeT]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[NodeT]:
        return iter(self.nodes())

    def __len__(self) -> int:
        return self.number_of_nodes()

    def __bool__(self) -> bool:
        return True  # even when it is empty

    def node(self, id: int) -> NodeT:
        if id >= self.number_of_nodes():
            raise NodeNotFoundError(f"{self} has no node number {id}")
        return self.nodes()[id]

    def node_id(self, node: NodeT) -> int:
        if node not in self:
            raise NodeNotFoundError(f"{node!r} is not in {self}")
        return self.nodes().index(node)

    def edge_id(self, edge: EdgeT) -> int:
        return self.edges().index(edge)

    def number_of_nodes(self) -> int:
        return len(self.nodes())

    def number_of_edges(self) -> int:
        return len(self.edges())

    def all_edges(self, *nodes: NodeT) -> list[EdgeT]:
        return list(dict.fromkeys(edge for node in nodes for edge in (*self.in_edges(node), *self.out_edges(node))))

    def edges_between(self, source: NodeT, destination: NodeT) -> list[EdgeT]:
        return [edge for edge in self.out_edges(source) if edge.dst == destination]

    def in_degree(self, node: NodeT) -> int:
        return len(self.in_edges(node))

    def out_degree(self, node: NodeT) -> int:
        return len(self.out_edges(node))

    def degree(self, node: NodeT) -> int:
        return self.in_degree(node) + self.out_degree(node)

    def predecessors(self, node: NodeT) -> list[NodeT]:
        return list(dict.fromkeys(edge.src for edge in self.in_edges(node)))

    def successors(self, node: NodeT) -> list[NodeT]:
        return list(dict.fromkeys(edge.dst for edge in self.out_edges(node)))

    def neighbors(self, node: NodeT) -> list[NodeT]:
        return list(dict.fromkeys([*self.predecessors(node), *self.successors(node)]))

    def source_nodes(self) -> list[NodeT]:
        return [node for node in self.nodes() if not self.in_edges(node)]

    def sink_nodes(self) -> list[NodeT]:
        return [node for node in self.nodes() if not self.out_edges(node)]

    # Walks

    def reachable_from(self, start: NodeT, follows: Callable[[EdgeT], bool] = lambda edge: True) -> set[NodeT]:
        """The node, and those that a path of the edges to follow leads to."""
        return set(reached(start, lambda node: [edge.dst for edge in self.out_edges(node) if follows(edge)]))

    def edge_bfs(self, node: Any, reverse: bool = False) -> Iterator[EdgeT]:
        """Each edge that a node, or a list of nodes, leads to, nearest first."""
        queue = list(node) if isinstance(node, list | tuple) else [node]
        seen = set(queue)
        for current in queue:
            for edge in self.in_edges(current) if reverse else self.out_edges(current):
                yield edge
                if (far := edge.src if reverse else edge.dst) not in seen:
                    seen.add(far)
                    queue.append(far)

    def bfs_nodes(self, source: NodeT | None = None) -> Iterator[NodeT]:
        """The nodes in breadth-first order, from the one given or from all sources."""
        starts = (self.source_nodes() or self.nodes()[:1]) if source is None else [source]
        return iter(dict.fromkeys([*starts, *(edge.dst for edge in self.edge_bfs(starts))]))

    def dfs_edges(self, source: Any, condition: Callable[[NodeT, NodeT, Any], bool] | None = None) -> Iterator[EdgeT]:
        """The edges of a depth-first tree. It follows those for which `condition(src, dst, data)` holds."""
        starts = list(source) if isinstance(source, list | tuple) else [source]
        seen, pending = set(starts), [edge for start in starts for edge in self.out_edges(start)][::-1]
        while pending:
            edge = pending.pop()
            if edge.dst not in seen and (condition is None or condition(edge.src, edge.dst, edge.data)):
                yield edge
                seen.add(edge.dst)
                pending += reversed(self.out_edges(edge.dst))

    def all_nodes_between(self, begin: NodeT, end: NodeT) -> set[NodeT]:
        """The nodes after `begin` and before `end`. There are none if a path from `begin` can end elsewhere."""
        found = self.reachable_from(begin, lambda edge: edge.dst != end)
        return found - {begin} if all(map(self.out_degree, found)) else set()

    def all_simple_paths(self, source_node: NodeT, dest_node: NodeT, as_edges: bool = False) -> Iterator[list[Any]]:
        import networkx

        if not as_edges:
            return networkx.all_simple_paths(networkx.DiGraph(self.nx), source_node, dest_node)
        paths = networkx.all_simple_edge_paths(self.nx, source_node, dest_node)
        return ([edge for _, _, edge in path] for path in paths)

    def has_cycles(self) -> bool:
        return len(in_order(self.nodes(), ((edge.src, edge.dst) for edge in self.edges()))) < len(self)

    def find_cycles(self) -> Iterator[list[NodeT]]:
        import networkx

        return networkx.simple_cycles(networkx.DiGraph(self.nx))

    @property
    def nx(self) -> Any:
        """A copy as a `networkx.MultiDiGraph`, whose keys are this graph's edges."""
        import networkx

        graph = networkx.MultiDiGraph()
        graph.add_nodes_from(self.nodes())
        for edge in self.edges():
            graph.add_edge(edge.src, edge.dst, edge, data=edge.data)
        return graph


class OrderedGraph(Graph[NodeT, EdgeT]):
    """A graph that can be changed."""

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
        for node in (edge.src, edge.dst):
            if node not in self:
                self.add_node(node)
        self._outgoing[edge.src].append(edge)
        self._incoming[edge.dst].append(edge)
        self._edges[edge] = None
        return edge

    def remove_edge(self, edge: EdgeT) -> None:
        del self._edges[edge]
        self._outgoing[edge.src].remove(edge)
        self._incoming[edge.dst].remove(edge)

    def remove_node(self, node: NodeT) -> None:
        """Remove a node, if it is there, with its edges."""
        if node in self:
            for edge in self.all_edges(node):
                self.remove_edge(edge)
            del self._incoming[node], self._outgoing[node]

    def remove_nodes_from(self, nodes: Iterable[NodeT]) -> None:
        for node in list(nodes):
            self.remove_node(node)

    def __contains__(self, node: object) -> bool:
        return node in self._incoming

    def nodes(self) -> list[NodeT]:
        return list(self._incoming)

    def edges(self) -> list[EdgeT]:
        return list(self._edges)

    def number_of_nodes(self) -> int:
        return len(self._incoming)

    def in_edges(self, node: NodeT) -> list[EdgeT]:
        return list(self._incoming[node])

    def out_edges(self, node: NodeT) -> list[EdgeT]:
        return list(self._outgoing[node])


class OrderedDiGraph(OrderedGraph[Any, Edge]):
    """A graph of any objects, such as the pattern of a transformation."""

    def add_edge(self, src: Any, dst: Any, data: Any = None) -> Edge:
        return self._link(Edge(src, dst, data))

    add_nedge = add_edge


class OrderedMultiDiConnectorGraph(OrderedGraph[Any, MultiConnectorEdge]):
    """A graph of any objects, whose edges name connectors."""

    def add_edge(self, src: Any, src_conn: Any, dst: Any, dst_conn: Any, data: Any = None) -> MultiConnectorEdge:
        return self._link(MultiConnectorEdge(src, src_conn, dst, dst_conn, data))

    def add_nedge(self, src: Any, dst: Any, data: Any = None) -> MultiConnectorEdge:
        return self.add_edge(src, None, dst, None, data)


OrderedMultiDiGraph = OrderedDiGraph


class SubgraphView(Graph[NodeT, EdgeT]):
    """Some nodes of a graph, in that graph's order, and the edges that are now between them."""

    def __init__(self, graph: Any, subgraph_nodes: Iterable[NodeT]) -> None:
        self.graph = graph
        chosen = set(subgraph_nodes)
        self._nodes = {node: None for node in graph.nodes() if node in chosen}
        for stranger in chosen - self._nodes.keys():
            raise NodeNotFoundError(f"{stranger!r} is not in {graph}, so it cannot be in a part of it")

    def __contains__(self, node: object) -> bool:
        return node in self._nodes and node in self.graph

    def nodes(self) -> list[NodeT]:
        return [node for node in self._nodes if node in self.graph]

    def edges(self) -> list[EdgeT]:
        return [edge for edge in self.graph.edges() if edge.src in self._nodes and edge.dst in self._nodes]

    def in_edges(self, node: NodeT) -> list[EdgeT]:
        return [edge for edge in self.graph.in_edges(node) if edge.src in self._nodes]

    def out_edges(self, node: NodeT) -> list[EdgeT]:
        return [edge for edge in self.graph.out_edges(node) if edge.dst in self._nodes]

    def node_id(self, node: NodeT) -> int:
        """The node's number in the whole graph."""
        return self.graph.node_id(node)


def node_path_graph(*nodes: Any) -> OrderedDiGraph:
    """The nodes, each with an edge to the next."""
    graph, path = OrderedDiGraph(), nodes[0] if len(nodes) == 1 and isinstance(nodes[0], list) else nodes
    graph.add_nodes_from(path)
    for src, dst in pairwise(path):
        graph.add_edge(src, dst)
    return graph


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
