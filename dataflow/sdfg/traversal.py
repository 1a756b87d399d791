"""Orders in which to visit the nodes of any graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from dataflow.nodes import MapEntry, MapExit
from dataflow.sdfg.graph import Graph, reached

Condition = Callable[[Any, Any], bool] | None
"""Whether to go from a node to its neighbour."""


class StopTraversal(Exception):
    """Thrown into `dfs_conditional`, it skips what follows the node that was just yielded."""


def _starts(graph: Graph[Any, Any], sources: Any, reverse: bool) -> list[Any]:
    if sources is None:
        return (graph.sink_nodes() if reverse else graph.source_nodes()) or graph.nodes()[:1]
    return list(sources) if isinstance(sources, list | tuple | set) else [sources]


def dfs_topological_sort(
    G: Graph[Any, Any], sources: Any = None, condition: Condition = None, reverse: bool = False
) -> Iterator[Any]:
    """The nodes that the sources lead to, depth first, each after its predecessors as far as cycles allow."""
    after, before = (G.predecessors, G.successors) if reverse else (G.successors, G.predecessors)

    def followed(node: Any) -> list[Any]:
        return [child for child in after(node) if condition is None or condition(node, child)]

    starts = _starts(G, sources, reverse)
    remaining = {node for start in starts for node in reached(start, followed)}
    pending, waiting = starts[::-1], list[Any]()
    while remaining:
        node = pending.pop() if pending else waiting.pop(0)
        if node not in remaining:
            continue
        if node not in starts and not remaining.isdisjoint(before(node)):
            waiting.append(node)
            if pending:
                continue
            # Nothing else can go next, so there is a cycle. It is entered where it was reached first.
            node = next(one for one in waiting if one in remaining)
        remaining.remove(node)
        yield node
        pending += reversed(followed(node))


def dfs_conditional(
    G: Graph[Any, Any],
    sources: Any = None,
    condition: Condition = None,
    reverse: bool = False,
    yield_parent: bool = False,
) -> Iterator[Any]:
    """The nodes that the sources lead to, depth first. Without sources, all nodes are."""
    after, seen = G.predecessors if reverse else G.successors, set()
    pending = [(None, start) for start in reversed(G.nodes() if sources is None else _starts(G, sources, reverse))]
    while pending:
        parent, node = pending.pop()
        if node in seen or not (parent is None or condition is None or condition(parent, node)):
            continue
        seen.add(node)
        try:
            yield (parent, node) if yield_parent else node
        except StopTraversal:
            yield None  # what `throw` returns
            continue
        pending += [(node, child) for child in reversed(after(node))]


def scope_aware_topological_sort(
    G: Any, sources: Any = None, condition: Condition = None, reverse: bool = False
) -> Iterator[Any]:
    """The nodes of a state in dependency order, with those of each map together."""
    around, order = G.scope_dict(), list(dfs_topological_sort(G, sources, condition, reverse))
    # A map stands where its last end does, since all that it waits for comes before that, and all that waits, after.
    first, last = (MapExit, MapEntry) if reverse else (MapEntry, MapExit)
    position = {node: at for at, node in enumerate(order)}
    ends = {node.map: at for node, at in position.items() if isinstance(node, last)}

    def key(node: Any) -> list[int]:
        is_end = isinstance(node, MapEntry | MapExit)
        entry = node if isinstance(node, MapEntry) else around[node]
        places = [-1 if is_end and isinstance(node, first) else position[node]]
        while entry is not None:
            places.append(ends.get(entry.map, position.get(entry, 0)))
            entry = around[entry]
        return places[::-1]

    return iter(sorted(order, key=key))


def nodes_in_all_simple_paths(
    G: Graph[Any, Any], source: Any, target: Any, condition: Callable[[Any], bool] | None = None
) -> set[Any]:
    """The nodes on any path from the source to a target that visits no node twice, and only nodes that pass."""
    targets = target if isinstance(target, list | tuple | set) else [target]
    paths = (path for one in targets for path in G.all_simple_paths(source, one))
    return {node for path in paths if condition is None or all(map(condition, path[1:])) for node in path}


def postdominators(sdfg: Graph[Any, Any], return_alldoms: bool = False) -> Any:
    """For each block, the nearest that every way on from it passes: itself for the only sink, None if there is none.

    With `return_alldoms`, also the set of all such blocks for each.
    """
    import networkx

    sinks, graph = sdfg.sink_nodes(), networkx.DiGraph(sdfg.nx).reverse()
    if not sinks:
        return None
    end = sinks[0] if len(sinks) == 1 else object()
    graph.add_edges_from((end, sink) for sink in sinks if sink is not end)
    found = {end: end, **networkx.immediate_dominators(graph, end)}
    nearest = {block: one if one in sdfg else None for block, one in found.items() if block in sdfg}
    if not return_alldoms:
        return nearest
    return nearest, {block: set(reached(block, lambda one: [nearest[one] or one])) for block in nearest}
