"""Finds loops, in either form, and their ranges. A cycle of states is lifted to a region before it is transformed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from dataflow.compiler.algebra import Poly, Span, maximum
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.data import Scalar
from dataflow.sdfg.blocks import BreakBlock, ContinueBlock, ControlFlowBlock, JumpBlock
from dataflow.sdfg.conditions import integer_form, integer_test, parsed
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.inlining import mark_start, may_take_none, redirect
from dataflow.sdfg.regions import ControlFlowRegion, LoopRegion, loop_around
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.to_ir import structure as tree
from dataflow.sdfg.to_ir.counted import as_counted
from dataflow.sdfg.to_ir.free_symbols import assigned_symbols
from dataflow.sdfg.transition import InterstateEdge, expression, python_text
from dataflow.symbolic import to_sympy
from dataflow.transformation.base import Match
from dataflow.transformation.interstate.uses import is_index, is_live
from dataflow.transformation.nodes import text_of
from dataflow.transformation.transaction import transaction
from dataflow.transformation.transformation import MultiStateTransformation, PatternNode

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


class StateLoop(NamedTuple):
    """A cycle with one entry. An empty guard tests before the body; in a rotated loop, the body's last state does."""

    staying: Edge
    leaving: Edge | None
    body: list[Any]
    is_rotated: bool

    @property
    def header(self) -> Any:
        return self.staying.dst if self.is_rotated else self.staying.src

    @property
    def exit(self) -> Any:
        return self.leaving and self.leaving.dst

    @property
    def entering(self) -> list[Edge]:
        return [edge for edge in self.header.parent_graph.in_edges(self.header) if edge.src not in self.body]

    @property
    def returning(self) -> list[Edge]:
        back = [edge for edge in self.header.parent_graph.in_edges(self.header) if edge.src in self.body]
        return [self.staying] if self.is_rotated else back


def state_loops(graph: ControlFlowRegion) -> Iterator[StateLoop]:
    for test in (block for block in graph.nodes() if block.kind == "state" and graph.out_degree(block) in (1, 2)):
        edges = graph.out_edges(test)
        for staying, leaving in zip(edges, edges[::-1] if len(edges) == 2 else [None], strict=True):
            if leaving is None and staying.data.is_unconditional():
                continue
            for is_rotated in (False, True) if test.is_empty() and staying.dst is not test else (True,):
                stops = [leaving and leaving.dst, None if is_rotated else test]
                inside = graph.reachable_from(staying.dst, lambda edge, stops=stops: edge.dst not in stops)  # type: ignore[misc]
                loop = StateLoop(staying, leaving, [block for block in graph.nodes() if block in inside], is_rotated)
                if staying.dst not in stops and _is_closed(graph, loop):
                    yield loop


def _is_closed(graph: ControlFlowRegion, loop: StateLoop) -> bool:
    """Whether control comes in only at the header, and leaves only for the exit."""
    test, inside, sdfg = loop.staying.src, set(loop.body), graph.sdfg
    others = inside - {loop.header}
    if not loop.returning or (loop.is_rotated and test not in inside) or graph.start_block in others:
        return False
    if any(edge.src not in inside and edge is not loop.staying for block in others for edge in graph.in_edges(block)):
        return False
    jumps = (inner for block in inside for inner in block.blocks() if isinstance(inner, BreakBlock | ContinueBlock))
    if any(loop_around(jump) is loop_around(test) for jump in jumps):
        return False
    choosing = [block for block in inside - {test} if not isinstance(block, JumpBlock)]
    if loop.leaving is not None:
        breaks = any(edge.dst is loop.exit for block in choosing for edge in graph.out_edges(block))
        if (breaks and loop.leaving.data.assignments) or may_take_none(sdfg, graph.out_edges(test)):
            return False
    return not any(may_take_none(sdfg, graph.out_edges(block)) for block in choosing)


def _statements(assignments: dict[str, Any]) -> str:
    return "; ".join(f"{name} = {python_text(value)}" for name, value in assignments.items())


def _empty_region(found: StateLoop) -> LoopRegion:
    """The loop's condition, and the assignments that all of its back edges make."""
    test, condition = found.staying.src, str(found.staying.data.condition)
    tried_first = min(test.parent_graph.out_edges(test), key=lambda edge: edge.data.is_unconditional())
    if tried_first is not found.staying:
        condition = f"not ({tried_first.data.condition})"
    texts = {_statements(edge.data.assignments) for edge in found.returning}
    updates = found.returning[0].data.assignments if len(texts) == 1 else {}
    counter = next((name for name in updates if name in names_read(expression(condition))), None)
    rotated = found.is_rotated
    loop = LoopRegion(f"loop_{test.label}", condition, counter, None, _statements(updates), rotated, None, not rotated)
    loop.debuginfo = test.debuginfo
    return loop


def lift_loop(found: StateLoop) -> LoopRegion:
    """Put a loop region in the place of a cycle of states."""
    graph, loop, entering, returning = found.header.parent_graph, _empty_region(found), found.entering, found.returning
    start, leaving = graph.start_block, found.leaving
    edges = [e for b in found.body for e in graph.out_edges(b) if e not in (found.staying, leaving)]
    graph.add_node(loop, ensure_unique_name=True)
    for edge in entering:
        redirect(graph, edge, edge.src, loop)
    if leaving is not None:
        graph.add_edge(loop, leaving.dst, InterstateEdge(None, leaving.data.assignments))
    is_last = {edge for edge in returning if graph.out_degree(edge.src) == 1}
    graph.remove_nodes_from({found.header, *found.body})
    graph.start_block = loop if start is found.header else start
    loop.add_nodes_from(found.body)
    loop.start_block = found.staying.dst
    if not found.is_rotated and found.staying.data.assignments:
        loop.start_block = first = loop.add_state("begin")
        loop.add_edge(first, found.staying.dst, InterstateEdge(None, found.staying.data.assignments))
    for edge in edges:
        if edge not in returning:
            loop.add_edge(edge.src, loop.add_break("leave") if edge.dst is found.exit else edge.dst, edge.data)
        elif (rest := {} if loop.update_statement else edge.data.assignments) or edge not in is_last:
            loop.add_edge(edge.src, loop.add_state("latch"), InterstateEdge(edge.data.condition, rest))
    if len(entering) == 1 and start is not found.header:
        _take_first_value(loop, entering[0])
    return loop


def _take_first_value(loop: LoopRegion, edge: Edge) -> None:
    rest = dict(edge.data.assignments)
    value = rest.pop(loop.loop_variable, None)
    if value is not None and names_read(parsed(value, edge)).isdisjoint(rest):
        loop.init_statement = _statements({loop.loop_variable: value})
        edge.data = InterstateEdge(edge.data.condition, rest)


class Counter(NamedTuple):
    """The variable of a loop whose iterations are known when it starts."""

    name: str
    tested: Span
    """The values that pass the loop's condition."""
    span: Span
    """The values that the body runs with."""
    final: Poly
    """The value that the loop leaves, unless it breaks."""

    @property
    def assignment(self) -> dict[str, str]:
        return {self.name: text_of(self.final)}


def assigned_in_body(loop: LoopRegion) -> set[str]:
    return {name for edge in loop.edges() for name in edge.data.assignments}.union(*map(assigned_symbols, loop.nodes()))


def counter_of(loop: LoopRegion) -> Counter:
    sdfg, (firsts, test, updates) = loop.sdfg, loop.clauses()
    require(len(updates) == 1, "it does not update exactly one symbol")
    ((name, update),) = updates[0].data.assignments.items()
    integers, changing = integer_test(sdfg), assigned_in_body(loop) | loop.read_and_write_sets()[1]
    require(name not in changing, f"its body assigns {name!r}")
    require(is_index(sdfg, name), f"{name!r} is declared with a type other than int32 and int64")

    def is_fixed(symbol: str) -> bool:
        is_array = symbol in sdfg.arrays and not isinstance(sdfg.arrays[symbol], Scalar)
        return integers(symbol) and symbol not in changing and not is_array

    leave = tree.Test(parsed(test.data.condition, test), None, [], [tree.Jump(0)])
    counted = as_counted(tree.Cycle([leave, tree.Assign(name, expression(update), None)]), is_fixed)
    if counted is None or name not in counted.steps:
        raise Refusal("the number of its iterations is not known when it starts")
    require(not counted.on_entry, "its condition is more than a limit on the counter")
    text = firsts[0].data.assignments.get(name) if len(firsts) == 1 else None
    first = None if text is None else integer_form(expression(text), is_fixed)
    if first is None or name in first.symbols or any(atom.kind == "element" for atom in first.atoms()):
        raise Refusal(f"{name!r} is not given a plain first value on the way in")
    tested = Span(first, counted.last, step := counted.steps[name])
    if not loop.inverted:
        return Counter(name, tested, tested, first + step * maximum(0, tested.steps))
    # The first run is not tested. Each later one needs its own value to pass, or else the one before.
    later = maximum(0, tested.steps - loop.update_before_condition)
    last = first + step * later
    return Counter(name, tested, Span(first, last, step), last + step * loop.update_before_condition)


def keep_final_value(loop: LoopRegion, counter: Counter) -> None:
    """Before a loop is replaced: assign the counter after it, if anything reads the value that it leaves."""
    if is_live(counter.name, loop, after=True):
        loop.parent_graph.add_state_after(loop, assignments=counter.assignment)


def _information(found: StateLoop) -> tuple[str, tuple[Any, Any, Any], tuple[list[Any], Any]] | None:
    ends = [edge.src for edge in found.entering], found.returning[0].src
    with suppress(Refusal), transaction(found.header.sdfg, keep=False):
        name, span, _, _ = counter_of(lift_loop(found))
        return name, (to_sympy(span.first), to_sympy(span.last), to_sympy(span.step)), ends
    return None


def find_for_loop(graph: ControlFlowRegion, guard: SDFGState, entry: Any, itervar: str | None = None) -> Any:
    """`(variable, (first, last, step), (states before, last state))` of a counted cycle of states, or None."""
    loops = (loop for loop in state_loops(graph) if loop.staying.src is guard and loop.staying.dst is entry)
    found = next(map(_information, loops), None)
    return found if found and itervar in (None, found[0]) else None


def find_rotated_for_loop(graph: ControlFlowRegion, latch: SDFGState, entry: Any, itervar: str | None = None) -> Any:
    return find_for_loop(graph, latch, entry, itervar)


class DetectLoop(MultiStateTransformation):
    """Matches each loop, inner ones first. Subclasses give `transform`, which gets it as a region.

    A region is `loop`. A cycle of states has `loop_begin`, `exit_state`, and `loop_guard` or, if rotated, `loop_latch`.
    """

    loop = PatternNode(LoopRegion)
    loop_guard = PatternNode(SDFGState)
    loop_latch = PatternNode(SDFGState)
    loop_begin = PatternNode(ControlFlowBlock)
    exit_state = PatternNode(ControlFlowBlock)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        found: list[tuple[list[Any], Match]] = []
        for graph in sdfg.all_control_flow_regions():
            if isinstance(graph, LoopRegion):
                found.append(([graph], {"loop": graph}))
            for loop in state_loops(graph):
                test = {"loop_latch" if loop.is_rotated else "loop_guard": loop.staying.src}
                found.append((loop.body, test | {"loop_begin": loop.staying.dst, "exit_state": loop.exit}))
        sizes = [sum(len(list(block.blocks())) for block in blocks) for blocks, _ in found]
        return (found[at][1] for at in sorted(range(len(found)), key=sizes.__getitem__))

    @property
    def _state_loop(self) -> StateLoop:
        test = self.loop_guard or self.loop_latch
        loops = state_loops(test.parent_graph)
        return next(loop for loop in loops if loop.staying.src is test and loop.staying.dst is self.loop_begin)

    def loop_information(self, itervar: str | None = None) -> Any:
        """What `find_for_loop` gives, for the loop that is matched."""
        if self.loop is None:
            test = self.loop_guard or self.loop_latch
            return find_for_loop(test.parent_graph, test, self.loop_begin, itervar)
        with suppress(Refusal):
            name, span, _, _ = counter_of(self.loop)
            ends = self.loop.parent_graph.predecessors(self.loop), self.loop.sink_nodes()[-1]
            return (name, tuple(map(to_sympy, span[:3])), ends) if itervar in (None, name) else None
        return None

    def loop_body(self) -> list[Any]:
        return self._state_loop.body if self.loop is None else self.loop.nodes()

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> Any:
        if type(self).transform is DetectLoop.transform:
            return None
        with transaction(sdfg):
            mark_start(graph)
            return self.transform(lift_loop(self._state_loop) if self.loop is None else self.loop)

    def transform(self, loop: LoopRegion) -> Any:
        """Change the graph, or raise `Refusal`, which undoes all."""


class LoopLifting(DetectLoop):
    """A loop region for a cycle of states."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return (match for match in super().matches(sdfg) if "loop" not in match)

    def transform(self, loop: LoopRegion) -> LoopRegion:
        return loop
