"""Recovers loops and branches from a graph's blocks.

Regions are dissolved first, so a loop region and a cycle of states are one thing from there on.
Each cycle becomes a `Cycle`, and each point where paths meet the end of a `Section` that jumps can leave. That is
enough for any graph once a cycle with several entries has been given one, which dispatches on a variable.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from dataflow.sdfg.blocks import ControlFlowBlock, JumpBlock
from dataflow.sdfg.conditions import exhaustive, integer_test, parsed
from dataflow.sdfg.graph import Edge, in_order, reached
from dataflow.sdfg.regions import ConditionalBlock, ControlFlowRegion, LoopRegion

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


@dataclass(eq=False)
class Run:
    state: SDFGState


@dataclass(eq=False)
class Enter:
    """Control reaches a block that is no state. It does nothing, but propagation counts it."""

    block: ControlFlowBlock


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


Item = Run | Enter | Assign | Test | Cycle | Section | Jump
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
    vertices = FlowGraph(sdfg, nan_exists).vertices
    path = [0]
    while len(path) <= len(vertices) and len(vertices[path[-1]].exits) == 1:
        path.append(vertices[path[-1]].targets[0])
        if path[-1] == _END:
            return [item for at in path[:-1] for item in vertices[at].work]
    live = set(reached(0, lambda at: [to for to in vertices[at].targets if to != _END]))
    return _Builder(vertices).region(live, 0, is_cycle=False)


class _Targets(NamedTuple):
    """Where control goes at the end of a region, on a break, and on a continue."""

    end: int
    broken: int = _END
    continued: int = _END


class FlowGraph:
    """The blocks that can be reached, with regions dissolved, as vertices. The first is where the graph starts."""

    def __init__(self, sdfg: SDFG, nan_exists: bool) -> None:
        self.vertices = [_Vertex([])]
        self.starts: dict[ControlFlowBlock, int] = {}
        self.ends: dict[ControlFlowBlock, int] = {}
        """For each block that control goes on from, the vertex that its transitions leave."""
        self.is_integer, self.nan_exists = cache(lambda: integer_test(sdfg)), nan_exists
        self.region(sdfg, 0, _Targets(_END))

    def new(self, work: Iterable[Item] = (), target: int | None = None) -> int:
        self.vertices.append(_Vertex(list(work), [] if target is None else [(None, None, target)]))
        return len(self.vertices) - 1

    def assigning(self, edges: Iterable[Edge], target: int) -> int:
        work = [
            Assign(name, parsed(value, edge), edge) for edge in edges for name, value in edge.data.assignments.items()
        ]
        return self.new(work, target)

    def choose(self, at: int, ways: Iterable[tuple[Edge, Callable[[], int]]], otherwise: int) -> None:
        """Give a vertex its exits. A way's target is made only if it can be taken."""
        exits, conditions = self.vertices[at].exits, []
        for edge, target in ways:
            if not edge.data.is_unconditional():
                conditions.append(parsed(edge.data.condition, edge))
            if edge.data.is_unconditional() or exhaustive(conditions, lambda n: self.is_integer()(n), self.nan_exists):
                exits.append((None, edge, target()))
                return
            exits.append((conditions[-1], edge, target()))
        exits.append((None, None, otherwise))

    def region(self, region: ControlFlowRegion, at: int, targets: _Targets) -> None:
        """Its blocks, from this vertex on. Transitions with the same assignments and target share a vertex."""
        if not region.number_of_nodes():
            return self.choose(at, [], targets.end)
        blocks, numbers = [region.start_block], {region.start_block: at}
        shared: dict[object, int] = {}

        def target(edge: Edge) -> int:
            if edge.dst not in numbers:
                numbers[edge.dst] = self.new()
                blocks.append(edge.dst)
            if not edge.data.assignments:
                return numbers[edge.dst]
            key = edge.dst, *((name, str(value)) for name, value in edge.data.assignments.items())
            if key not in shared:
                shared[key] = self.assigning([edge], numbers[edge.dst])
            return shared[key]

        for block in blocks:
            self.starts[block] = numbers[block]
            if (last := self.block(block, numbers[block], targets)) is not None:
                self.ends[block] = last
                edges = sorted(region.out_edges(block), key=lambda edge: edge.data.is_unconditional())
                self.choose(last, [(edge, partial(target, edge)) for edge in edges], targets.end)

    def block(self, block: Any, at: int, targets: _Targets) -> int | None:
        """One block, from this vertex on. Returns the vertex that its transitions leave, if control goes on."""
        if block.kind == "state":
            self.vertices[at].work.append(Run(block))
            return at
        self.vertices[at].work.append(Enter(block))
        if isinstance(block, JumpBlock):
            self.choose(at, [], {"break": targets.broken, "continue": targets.continued}.get(block.kind, _END))
            return None
        end = self.new()
        if isinstance(block, LoopRegion):
            self.loop(block, at, end)
        elif isinstance(block, ConditionalBlock):

            def branch(region: ControlFlowRegion) -> int:
                if (last := self.block(region, first := self.new(), targets)) is not None:
                    self.choose(last, [], end)
                return first

            self.choose(at, zip(block.transitions(), [partial(branch, one) for one in block.nodes()], strict=True), end)
        else:
            self.choose(at, [], first := self.new())
            self.region(block, first, targets._replace(end=end))
        return end

    def loop(self, loop: LoopRegion, at: int, end: int) -> None:
        first, condition, updates = loop.clauses()
        test, body = self.new(), self.new()
        head = self.new((), body) if loop.inverted else test  # its own, or a loop that starts the body would share it
        if loop.inverted and not loop.update_before_condition:
            latch, staying = test, self.assigning(updates, head)
        else:
            latch, staying = self.assigning(updates, test), head if loop.inverted else body
        self.choose(at, [], self.assigning(first, head))
        self.choose(test, [(condition, lambda: staying)], end)
        self.region(loop, body, _Targets(latch, end, latch))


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
