"""Recovers loops and branches from a state graph.

Each cycle becomes a `Cycle`, and each point where paths meet the end of a `Section` that jumps can leave. That is
enough for any graph once a cycle with several entries has been given one, which dispatches on a variable.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from dataflow.sdfg.graph import Edge, in_order
from dataflow.sdfg.to_ir.conditions import exhaustive, integer_test, parsed

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


@dataclass(eq=False)
class Run:
    state: SDFGState


@dataclass(eq=False)
class Assign:
    name: str
    value: ast.expr
    edge: Edge | None


@dataclass(eq=False)
class Test:
    condition: ast.expr
    edge: Edge | None
    then: list[Item]
    otherwise: list[Item]


@dataclass(eq=False)
class Cycle:
    body: list[Item]


@dataclass(eq=False)
class Section:
    label: int
    body: list[Item]


@dataclass(eq=False)
class Jump:
    label: int


Item = Run | Assign | Test | Cycle | Section | Jump
_Exit = tuple[ast.expr | None, Edge | None, int]
_END = -1


def parts_of(item: Item) -> tuple[list[Item], ...]:
    if isinstance(item, Test):
        return item.then, item.otherwise
    return (item.body,) if isinstance(item, Cycle | Section) else ()


def items_in(items: list[Item]) -> Iterator[Item]:
    pending = items[::-1]
    while pending:
        yield (item := pending.pop())
        for part in reversed(parts_of(item)):
            pending += part[::-1]


def cycles_in(items: list[Item]) -> list[Cycle]:
    return [item for item in items_in(items) if isinstance(item, Cycle)]


def assigned_in(items: list[Item]) -> set[str]:
    return {item.name for item in items_in(items) if isinstance(item, Assign)}


@dataclass
class _Vertex:
    """Straight-line work, then the first exit whose condition holds. The last exit has none."""

    work: list[Item]
    exits: list[_Exit] = field(default_factory=list)

    @property
    def targets(self) -> list[int]:
        return [target for _, _, target in self.exits]


def structured(sdfg: SDFG, nan_exists: bool) -> list[Item]:
    """The states that can be reached, as a tree."""
    if not sdfg.number_of_nodes():
        return []
    vertices = _vertices(sdfg, nan_exists)
    path = [0]
    while len(path) <= len(vertices) and len(vertices[path[-1]].exits) == 1:
        path.append(vertices[path[-1]].targets[0])
        if path[-1] == _END:
            return [item for at in path[:-1] for item in vertices[at].work]
    return _Builder(vertices).region(set(range(len(vertices))), 0, is_cycle=False)


def _vertices(sdfg: SDFG, nan_exists: bool) -> list[_Vertex]:
    """The start state first. Transitions with the same assignments and target share a vertex."""
    states = [sdfg.start_state]
    is_integer = cache(lambda: integer_test(sdfg))
    vertices, numbers = [_Vertex([Run(states[0])])], {states[0]: 0}
    shared: dict[object, int] = {}
    for state in states:
        vertex, conditions = vertices[numbers[state]], []
        for edge in sorted(sdfg.out_edges(state), key=lambda edge: edge.data.is_unconditional()):
            if edge.dst not in numbers:
                numbers[edge.dst] = len(vertices)
                vertices.append(_Vertex([Run(edge.dst)]))
                states.append(edge.dst)
            target = numbers[edge.dst]
            if assignments := tuple((name, str(value)) for name, value in edge.data.assignments.items()):
                if (assignments, target) not in shared:
                    shared[assignments, target] = len(vertices)
                    work: list[Item] = [Assign(n, parsed(v, edge), edge) for n, v in edge.data.assignments.items()]
                    vertices.append(_Vertex(work, [(None, None, target)]))
                target = shared[assignments, target]
            if not edge.data.is_unconditional():
                conditions.append(parsed(edge.data.condition, edge))
            if edge.data.is_unconditional() or exhaustive(conditions, lambda name: is_integer()(name), nan_exists):
                vertex.exits.append((None, edge, target))
                break
            vertex.exits.append((conditions[-1], edge, target))
        else:
            vertex.exits.append((None, None, _END))
    return vertices


class _Builder:
    def __init__(self, vertices: list[_Vertex]) -> None:
        self.vertices = vertices
        self.jumps: set[int] = set()

    def section(self, label: int, body: list[Item]) -> list[Item]:
        if label not in self.jumps:
            return body
        self.jumps.remove(label)
        return [Section(label, body)]

    def region(self, members: set[int], entry: int, is_cycle: bool) -> list[Item]:
        """The members as a tree. In a cycle, going back to the entry is reaching the tree's end."""
        import networkx

        # The end is a vertex like any other, so a section that ends there starts no earlier than it must.
        end, old_end = len(self.vertices), entry if is_cycle else _END
        for at in members:
            exits = self.vertices[at].exits
            exits[:] = [(condition, edge, end if target == old_end else target) for condition, edge, target in exits]
        self.vertices.append(_Vertex([], [(None, None, _END)]))
        members = members | {end}
        graph = networkx.DiGraph(
            (at, to) for at in sorted(members) for to in self.vertices[at].targets if to in members
        )
        cycles: dict[int, set[int]] = {}
        for component in sorted(networkx.strongly_connected_components(graph), key=min):
            if len(component) > 1 or graph.has_edge(min(component), min(component)):
                arrivals = {(at, to) for to in component for at in graph.predecessors(to)}
                entries = sorted({to for at, to in arrivals if at not in component}) or [entry]
                if len(entries) > 1:
                    entries = [self.dispatcher(entries, {at for at, _ in arrivals}, component, members)]
                cycles[entries[0]] = component
        return _Tree(self, members, cycles, entry).sequence(entry, _END)

    def dispatcher(self, entries: list[int], sources: set[int], component: set[int], members: set[int]) -> int:
        """Send every edge to one of a cycle's entries through a new vertex, and return that."""
        head, selector = len(self.vertices), f"entry@{len(self.vertices)}"
        tests = [ast.Compare(ast.Name(selector, ast.Load()), [ast.Eq()], [ast.Constant(to)]) for to in entries[:-1]]
        self.vertices.append(_Vertex([], [(test, None, to) for test, to in zip([*tests, None], entries, strict=True)]))
        component.add(head)
        for at in sorted(sources):
            for position, (condition, edge, to) in enumerate(self.vertices[at].exits):
                if to in entries:
                    self.vertices[at].exits[position] = condition, edge, len(self.vertices)
                    (component if at in component else members).add(len(self.vertices))
                    self.vertices.append(_Vertex([Assign(selector, ast.Constant(to), None)], [(None, None, head)]))
        members |= component
        return head


class _Tree:
    """Lays out a region in which each cycle counts as one vertex. A meeting point follows its dominator."""

    def __init__(self, builder: _Builder, members: set[int], cycles: dict[int, set[int]], entry: int) -> None:
        import networkx

        self.builder, self.cycles = builder, cycles
        hidden = {at for head, component in cycles.items() for at in component if at != head}
        self.own = members - hidden
        edges = [
            (at, to)
            for at in sorted(self.own)
            for inner in sorted(cycles.get(at, {at}))
            for to in builder.vertices[inner].targets
            if to in self.own and to != at
        ]
        graph = networkx.DiGraph(edges)
        graph.add_node(entry)
        dominators, arrivals = networkx.immediate_dominators(graph, entry), Counter(to for _, to in edges)
        self.meetings: dict[int, list[int]] = {}
        for at in in_order(sorted(self.own), edges):
            if at != entry and at in dominators and (arrivals[at] > 1 or dominators[at] in cycles):
                self.meetings.setdefault(dominators[at], []).append(at)
        self.inlined = self.own - {at for found in self.meetings.values() for at in found}

    def sequence(self, at: int, following: int) -> list[Item]:
        """From a vertex on. Running off the end of the result goes to `following`."""
        items: list[Item] = []
        while True:
            vertex, meetings = self.builder.vertices[at], self.meetings.get(at, [])
            if at in self.cycles:
                inner: list[Item] = [Cycle(self.builder.region(self.cycles[at], at, is_cycle=True))]
            else:
                items += vertex.work
                guards, rest = self.guards(vertex.exits, meetings[0] if meetings else following)
                if not meetings and len(rest) == 1 and rest[0][2] in self.inlined:
                    items += guards
                    at = rest[0][2]
                    continue
                inner = guards + self.choice(rest, meetings[0] if meetings else following)
            for meeting, after in pairwise(meetings):
                inner = self.builder.section(meeting, inner) + self.sequence(meeting, after)
            if not meetings:
                return items + inner
            at = meetings[-1]
            items += self.builder.section(at, inner)

    def guards(self, exits: list[_Exit], following: int) -> tuple[list[Item], list[_Exit]]:
        """A two-way test of which one way just jumps needs no nesting: the other way follows it."""
        if len(exits) == 2:
            (condition, edge, first), (_, _, second) = exits
            assert condition is not None
            if second not in self.inlined and second != following:
                return [Test(condition, edge, [], self.go(second, following))], [(None, None, first)]
            if first not in self.inlined and first != following:
                return [Test(condition, edge, self.go(first, following), [])], exits[1:]
        return [], exits

    def choice(self, exits: list[_Exit], following: int) -> list[Item]:
        (condition, edge, target), *others = exits
        taken = self.go(target, following)
        return taken if condition is None else [Test(condition, edge, taken, self.choice(others, following))]

    def go(self, target: int, following: int) -> list[Item]:
        if target in self.inlined:
            return self.sequence(target, following)
        if target == following:
            return []
        self.builder.jumps.add(target)
        return [Jump(target)]
