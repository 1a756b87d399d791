"""Which map each node of a state is in, and the order in which nodes run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dataflow.errors import InvalidSDFGError, InvalidSDFGNodeError
from dataflow.nodes import AccessNode, MapEntry, MapExit, Node
from dataflow.sdfg.graph import in_order, reached

if TYPE_CHECKING:
    from dataflow.sdfg.state import SDFGState


def sorted_nodes(state: SDFGState) -> list[Node]:
    ordered = in_order(state.nodes(), ((edge.src, edge.dst) for edge in state.edges()))
    if len(ordered) < state.number_of_nodes():
        stuck, seen = set(state.nodes()) - set(ordered), list[Node]()
        node = next(node for node in state.nodes() if node in stuck)
        while node not in seen:
            seen.append(node)
            node = next(before for before in state.predecessors(node) if before in stuck)
        cycle = " -> ".join(repr(step.label) for step in reversed([*seen[seen.index(node) :], node]))
        raise InvalidSDFGError(
            f"state {state.label!r} has a cycle: {cycle}. "
            "Use a second access node to write a container that is also read, or a loop of states to repeat.",
            node,
        )
    return ordered


def enclosing_maps(state: SDFGState) -> dict[Node, MapEntry | None]:
    """The innermost map entry around each node, in dependency order. An exit belongs to its own entry."""
    entries = {node.map: node for node in state.nodes() if isinstance(node, MapEntry)}
    scope: dict[Node, MapEntry | None] = {}
    for node in sorted_nodes(state):
        sources: dict[MapEntry | None, Node] = {}
        for before in state.predecessors(node):
            if isinstance(before, MapExit):
                sources[scope[entries[before.map]]] = before
            else:
                sources[before if isinstance(before, MapEntry) else scope[before]] = before
        if isinstance(node, MapExit):
            _require_closes(node, entries.get(node.map), sources)
        elif len(sources) > 1:
            places = " and ".join(f"{source.describe()} {_where(entry)}" for entry, source in sources.items())
            raise InvalidSDFGNodeError(
                f"{node.describe()} is fed across scopes, by {places}. "
                "Lead the edges through the map's entry or exit, as add_memlet_path does.",
                node,
            )
        scope[node] = next(iter(sources), None)
    return scope


def _require_closes(exit: MapExit, entry: MapEntry | None, sources: dict[MapEntry | None, Node]) -> None:
    if entry is None or not sources:
        raise InvalidSDFGNodeError(
            f"{exit.describe()} is not reached from its entry. Join them through the map's body, "
            "with an empty Memlet() where no data moves.",
            exit,
        )
    for other, source in sources.items():
        if other is not entry:
            raise InvalidSDFGNodeError(
                f"{exit.describe()} is fed by {source.describe()}, which is {_where(other)}: the scopes cross. "
                "Close inner maps first, and tie a node without inputs to its map's entry with an empty Memlet().",
                exit,
            )


def _where(entry: MapEntry | None) -> str:
    return "outside any map" if entry is None else f"inside {entry.describe()}"


def execution_order(state: SDFGState, scope: dict[Node, MapEntry | None]) -> dict[MapEntry | None, list[Node]]:
    """For the state and for each map in it, the nodes that it runs. An entry stands for its whole map."""
    members: dict[MapEntry | None, list[Node]] = {None: []}
    for node in state.nodes():
        if isinstance(node, MapEntry):
            members.setdefault(node, [])
        if not isinstance(node, MapExit):
            members.setdefault(scope[node], []).append(node)
    pairs: dict[MapEntry | None, list[tuple[Node, Node]]] = {entry: [] for entry in members}
    for edge in state.edges():
        if not isinstance(edge.src, MapEntry) and not isinstance(edge.dst, MapExit):
            source = scope[edge.src] if isinstance(edge.src, MapExit) else edge.src
            assert source is not None
            pairs[scope[edge.dst]].append((source, edge.dst))
    return {entry: in_order(nodes, _with_reads_first(nodes, pairs[entry])) for entry, nodes in members.items()}


def _with_reads_first(nodes: list[Node], pairs: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
    """The dependences, and those that let each reader of an access node finish before its container is overwritten."""
    after: dict[Node, list[Node]] = {node: [] for node in nodes}
    before: dict[Node, list[Node]] = {node: [] for node in nodes}
    for source, target in dict.fromkeys(pairs):
        after[source].append(target)
        before[target].append(source)
    accesses = [node for node in nodes if isinstance(node, AccessNode)]
    copies = Counter(node.data for node in accesses)
    for node, readers in [(n, list(after[n])) for n in accesses if len(after[n]) > 1 and copies[n.data] > 1]:
        for twin in _next_of_same_container(node, after):
            for writer in [twin if isinstance(source, AccessNode) else source for source in before[twin]]:
                waiting = set(reached(writer, after.__getitem__))
                after.update({reader: [*after[reader], writer] for reader in readers if reader not in waiting})
    return [(source, target) for source, targets in after.items() for target in targets]


def _next_of_same_container(node: AccessNode, after: dict[Node, list[Node]]) -> list[Node]:
    def is_twin(other: Node) -> bool:
        return other is not node and isinstance(other, AccessNode) and other.data == node.data

    found: Iterator[Node] = reached(node, lambda other: [] if is_twin(other) else after[other])
    return [other for other in found if is_twin(other)]
