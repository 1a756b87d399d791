"""Joins nodes that are given in program order, so that the graph orders them as far as it matters."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, MapEntry, MapExit, Node
from dataflow.sdfg.paths import open_passage

if TYPE_CHECKING:
    from dataflow.sdfg.state import SDFGState

PRINTED = "@printed"
"""Printing is ordered as if it wrote a container of this name."""


@dataclass
class Scope:
    """A state, or the inside of a map."""

    state: SDFGState
    entry: MapEntry | None = None
    exit: MapExit | None = None
    private: set[str] = field(default_factory=set)
    """The containers that have their access nodes here. At the top, all have."""
    members: list[Node] = field(default_factory=list)
    latest: dict[str, AccessNode] = field(default_factory=dict)
    targets: dict[str, AccessNode] = field(default_factory=dict)
    """The access nodes that the present step writes. They become the latest when `order` ends it."""
    writer: dict[str, Node] = field(default_factory=dict)
    readers: dict[str, list[Node]] = field(default_factory=dict)
    read_outside: dict[str, None] = field(default_factory=dict)
    written_outside: dict[str, None] = field(default_factory=dict)

    def holds(self, data: str) -> bool:
        return self.entry is None or data in self.private

    def add(self, node: Node) -> Node:
        self.state.add_node(node)
        self.members.append(node)
        return node

    def access(self, data: str) -> AccessNode:
        self.add(node := AccessNode(data))
        return node

    def read(self, data: str, node: Node, connector: str | None, memlet: Memlet) -> None:
        if self.entry is None or self.holds(data):
            source = self.latest.get(data) or self.latest.setdefault(data, self.access(data))
            self.state.add_edge(source, None, node, connector, memlet)
        else:
            self.state.add_edge(self.entry, open_passage(self.entry, data)[1], node, connector, memlet)
            self.read_outside[data] = None

    def write(self, data: str, node: Node, connector: str | None, memlet: Memlet) -> None:
        if self.exit is None or self.holds(data):
            target = self.targets.get(data) or self.targets.setdefault(data, self.access(data))
            self.state.add_edge(node, connector, target, None, memlet)
        else:
            self.state.add_edge(node, connector, self.exit, open_passage(self.exit, data)[0], memlet)
            self.written_outside[data] = None

    def order(self, head: Node, tail: Node, reads: list[str], writes: list[str]) -> None:
        """End a step: it follows the last writer of all that it touches, and the readers of what it writes."""
        earlier = [self.writer[data] for data in (*reads, *writes) if data in self.writer]
        for node in dict.fromkeys([*earlier, *(reader for data in writes for reader in self.readers.get(data, ()))]):
            if not self.state.edges_between(node, head):
                self.state.add_nedge(node, head, Memlet())
        for data in reads:
            self.readers.setdefault(data, []).append(tail)
        for data in writes:
            self.writer[data], self.readers[data] = self.targets.get(data, tail), []
        self.latest |= self.targets
        self.targets = {}

    def enter(self, entry: MapEntry, exit: MapExit) -> Scope:
        """Start a map here. Returns its inside."""
        self.add(entry)
        self.state.add_node(exit)
        return Scope(self.state, entry, exit)

    def leave(self, inner: Scope) -> None:
        """Lead in and out of a map what its inside uses."""
        assert inner.entry is not None and inner.exit is not None
        inner.close()
        self.members.append(inner.exit)
        for data in inner.read_outside:
            self.read(data, inner.entry, open_passage(inner.entry, data)[0], Memlet(data))
        for data in inner.written_outside:
            self.write(data, inner.exit, open_passage(inner.exit, data)[1], Memlet(data))

    def close(self) -> None:
        """Tie what has no edge in, or none out, to the map's entry or exit."""
        assert self.entry is not None and self.exit is not None
        for node in self.members:
            if not self.state.in_degree(node):
                self.state.add_nedge(self.entry, node, Memlet())
            if not self.state.out_degree(node):
                self.state.add_nedge(node, self.exit, Memlet())
        if not self.members:
            self.state.add_nedge(self.entry, self.exit, Memlet())
