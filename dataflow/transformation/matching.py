"""Subgraph isomorphism: where the nodes and edges of a pattern occur in a graph."""

from collections.abc import Callable, Iterator
from typing import Any

from dataflow.sdfg import graph as graphs

Graph = graphs.Graph[Any, Any]


def occurrences(pattern: Graph, graph: Graph, fits: Callable[[Any, Any], bool]) -> Iterator[dict[Any, Any]]:
    """A node of the graph for each of the pattern's, joined where those are and nowhere else.

    `fits(node, wanted)` says whether a node may stand for one of the pattern.
    """
    order = pattern.nodes()
    joined = {(edge.src, edge.dst) for edge in pattern.edges()}

    def candidates(wanted: Any, found: dict[Any, Any]) -> list[Any]:
        for other, node in found.items():
            if (other, wanted) in joined:
                return graph.successors(node)
            if (wanted, other) in joined:
                return graph.predecessors(node)
        return graph.nodes()

    def extend(found: dict[Any, Any]) -> Iterator[dict[Any, Any]]:
        if len(found) == len(order):
            yield found
            return
        wanted = order[len(found)]
        for node in candidates(wanted, found):
            if fits(node, wanted) and all(
                node is not placed
                and bool(graph.edges_between(placed, node)) == ((other, wanted) in joined)
                and bool(graph.edges_between(node, placed)) == ((wanted, other) in joined)
                for other, placed in found.items()
            ):
                yield from extend({**found, wanted: node})

    return extend({})
