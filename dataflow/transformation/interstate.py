"""Transformations of the graph of states."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import Facts, Poly, Span, as_poly, maximum
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.rewrites import loops, storage
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.nodes import CodeNode, NestedSDFG
from dataflow.sdfg.conditions import cases, integer_form, integer_test, parsed
from dataflow.sdfg.to_ir import structure as tree
from dataflow.sdfg.to_ir.counted import as_counted
from dataflow.sdfg.to_ir.free_symbols import Outlines
from dataflow.sdfg.transition import InterstateEdge
from dataflow.transformation.base import Match, Transformation
from dataflow.transformation.excerpt import names_in
from dataflow.transformation.lift import lift
from dataflow.transformation.queries import state_of
from dataflow.transformation.rebuild import rebuild_state

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

__all__ = ["DeadStateElimination", "InlineSDFG", "LoopToMap", "StateFusion"]


def _is_read_from(sdfg: SDFG, start: SDFGState, symbol: str) -> bool:
    """Whether a symbol's value on arriving at a state may be read before it is assigned again."""
    states, outlines = sdfg.reachable_from(start, lambda edge: symbol not in edge.data.assignments), Outlines()
    is_on_edge = any(symbol in edge.data.free_symbols for state in states for edge in sdfg.out_edges(state))
    return is_on_edge or any(symbol in names_in(state, outlines) for state in states)


class StateFusion(Transformation):
    """One state for two in a row. Edges keep the order between them wherever it matters."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return ({"first_state": edge.src, "second_state": edge.dst} for edge in sdfg.edges())

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        first, second = match["first_state"], match["second_state"]
        edges = sdfg.out_edges(first)
        follows = len(edges) == 1 and edges[0].dst is second and edges[0].data.is_unconditional()
        require(follows, "the first state may go elsewhere")
        has_one_entry = sdfg.in_degree(second) == 1 and second is not sdfg.start_state
        require(has_one_entry, "the second state can be reached from elsewhere")
        for symbol in edges[0].data.assignments:
            require(not _is_read_from(sdfg, second, symbol), f"{symbol!r} is assigned between them")
        start = sdfg.start_state
        if first.is_empty():
            first.add_nodes_from(second.nodes())
            for edge in second.edges():
                first.add_edge(*edge).debuginfo = edge.debuginfo
        elif not second.is_empty():
            lifted = lift([first, second])
            rebuild_state(lifted, lifted.block, first)
        for edge in sdfg.out_edges(second):
            sdfg.add_edge(first, edge.dst, edge.data).debuginfo = edge.debuginfo
        sdfg.remove_node(second)
        sdfg.start_state = start


class InlineSDFG(Transformation):
    """The nodes of a nested graph whose states run in a row, in its place."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return (
            {"nested_sdfg": node} for state in sdfg.nodes() for node in state.nodes() if isinstance(node, NestedSDFG)
        )

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        node = match["nested_sdfg"]
        require(not node.sdfg.constants, "the graph inside has constants of its own")
        outlines = Outlines()
        for name, user in (use for inner in node.sdfg.nodes() for use in outlines.used_in(inner)):
            if name in node.sdfg.arrays and isinstance(user, CodeNode):
                raise Refusal(f"{user.describe()} reads the scalar {name!r} by name, not through a connector")
        state = state_of(sdfg, node)
        lifted = lift([state], inline=node)
        rebuild_state(lifted, lifted.block, state)


class LoopToMap(Transformation):
    """A map for a counted loop of states whose iterations are proved independent."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        """Inner loops first, since an outer one can only follow."""
        for cycle in reversed(tree.cycles_in(Outlines().tree(sdfg))):
            inside = [item.state for item in tree.items_in(cycle.body) if isinstance(item, tree.Run)]
            following = sdfg.successors(inside[0])
            begin, end = (next((s for s in following if (s in inside) == side), None) for side in (True, False))
            yield {"loop_guard": inside[0], "loop_begin": begin, "exit_state": end}

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        guard = match["loop_guard"]
        name, span, states = self._counted(sdfg, guard)
        lifted = lift(states)
        loop = ir.Loop(name, span, tuple(s for s in lifted.block if not isinstance(s, ir.Allocate)))
        for allocation in (s for s in lifted.block if isinstance(s, ir.Allocate)):
            try:
                loop = storage.privatise(allocation, loop, lifted.context)
            except Refusal:
                loop = replace(loop, body=(allocation, *loop.body))  # it starts afresh in each iteration anyway
        nest = loops.loop_to_map(loop, lifted.context)
        start = sdfg.start_state
        rebuild_state(replace(lifted, symbols=(lifted.symbols | span.symbols) - {name}), (nest,), guard)
        entering = next(edge for edge in sdfg.in_edges(guard) if edge.src not in states)
        entering.data = InterstateEdge(
            entering.data.condition, {k: v for k, v in entering.data.assignments.items() if k != name}
        )
        sdfg.remove_nodes_from(states)
        for edge in sdfg.out_edges(guard):
            self._leave(sdfg, edge, name, span.first + span.step * maximum(0, span.steps))
        sdfg.start_state = start

    def _leave(self, sdfg: SDFG, edge: Any, name: str, final: Poly) -> None:
        """Give the counter the value that the loop left it with, if anything reads that."""
        edge.data = InterstateEdge(None, edge.data.assignments)
        is_read_later = name not in edge.data.assignments and _is_read_from(sdfg, edge.dst, name)
        if is_read_later or name in edge.data.free_symbols:
            sdfg.add_state_after(edge.src, assignments={name: str(final)})

    def _counted(self, sdfg: SDFG, guard: SDFGState) -> tuple[str, Span, list[SDFGState]]:
        cycles = tree.cycles_in(Outlines().tree(sdfg))
        cycle = next((c for c in cycles if isinstance(c.body[0], tree.Run) and c.body[0].state is guard), None)
        integers = integer_test(sdfg)

        def is_integer(symbol: str) -> bool:
            return integers(symbol) and symbol not in sdfg.arrays

        if cycle is None or (loop := as_counted(cycle, is_integer)) is None:
            raise Refusal("the number of its iterations is not known when it starts")
        body, last = loop.tail[:-1], next(reversed(loop.tail), None)
        states = [item.state for item in body if isinstance(item, tree.Run)]
        require(not loop.on_entry, "its condition is more than a limit on the counter")
        require(guard.is_empty() and len(loop.head) == 1, "it does work before it tests its condition")
        is_straight = states and len(states) == len(body) and isinstance(last, tree.Assign)
        require(is_straight, "its body has branches, loops or assignments of its own")
        entering = [edge for edge in sdfg.in_edges(guard) if edge.src not in states]
        assignments = entering[0].data.assignments if len(entering) == 1 else {}
        text = assignments.get(loop.counter)
        first = None if text is None else integer_form(parsed(text, entering[0]), is_integer)
        if first is None or first.symbols & assignments.keys() or any(a.kind == "element" for a in first.atoms()):
            raise Refusal(f"{loop.counter!r} is not given a plain first value on the way in")
        return loop.counter, Span(first, loop.last, loop.steps[loop.counter]), states


class DeadStateElimination(Transformation):
    """Removes a transition whose condition can never hold, and the states that nothing leads to."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return ({"state": state} for state in sdfg.nodes())

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        start, is_integer = sdfg.start_state, integer_test(sdfg)
        known = {
            name: as_poly(int(value)) for name, value in sdfg.constants.items() if isinstance(value, numbers.Integral)
        }
        dead = []
        for edge in (edge for edge in sdfg.out_edges(match["state"]) if not edge.data.is_unconditional()):
            holds = cases(parsed(edge.data.condition, edge), True, is_integer, nan_exists=True)
            if holds is not None and all(Facts().given(*(c.subs(known) for c in case)).impossible() for case in holds):
                dead.append(edge)
        reached = sdfg.reachable_from(start, lambda edge: edge not in dead)
        require(dead or len(reached) < sdfg.number_of_nodes(), "every state may run")
        for edge in dead:
            sdfg.remove_edge(edge)
        sdfg.remove_nodes_from(set(sdfg.nodes()) - reached)
        sdfg.start_state = start
