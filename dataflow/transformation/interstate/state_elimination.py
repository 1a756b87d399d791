"""Removes blocks, transitions and assignments that have no effect."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import Facts, as_poly
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.sdfg.blocks import ControlFlowBlock, JumpBlock
from dataflow.sdfg.conditions import cases, integer_test, parsed
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.inlining import mark_start, replace_block
from dataflow.sdfg.regions import ConditionalBlock, ControlFlowRegion, LoopRegion
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.transition import InterstateEdge
from dataflow.symbolic import to_sympy
from dataflow.transformation.base import Match
from dataflow.transformation.interface import keeping_symbols_inside
from dataflow.transformation.interstate.state_fusion import bypass, is_plain
from dataflow.transformation.interstate.uses import is_index, is_live, substitute, symbolic_integer
from dataflow.transformation.transformation import MultiStateTransformation, PatternNode

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def _never(sdfg: SDFG, edge: Edge, holds: bool) -> bool:
    """Whether a condition is proved never to be true, or never to be false."""
    if edge.data.is_unconditional():
        return not holds
    known = {name: as_poly(int(value)) for name, value in sdfg.constants.items() if isinstance(value, numbers.Integral)}
    found = cases(parsed(edge.data.condition, edge), holds, integer_test(sdfg), nan_exists=True)
    return found is not None and all(Facts().given(*(c.subs(known) for c in case)).impossible() for case in found)


def _untaken(sdfg: SDFG, ways: list[Edge]) -> list[bool]:
    """For each of these ways, which are tried in order, whether it is never taken."""
    sure = next((at for at, way in enumerate(ways) if _never(sdfg, way, holds=False)), len(ways))
    return [at > sure or _never(sdfg, way, holds=True) for at, way in enumerate(ways)]


class DeadStateElimination(MultiStateTransformation):
    """Removes transitions and branches that are never taken, and the blocks that nothing leads to."""

    state = PatternNode(ControlFlowBlock)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        # Each attempt walks its whole region, so leave out the states that plainly have nothing to remove.
        is_connected = cache(lambda graph: len(graph.reachable_from(graph.start_block)) == graph.number_of_nodes())
        for block in sdfg.all_control_flow_blocks():
            graph = block.parent_graph
            if block.kind != "state" or not all(map(is_plain, graph.out_edges(block))) or not is_connected(graph):
                yield {"state": block}

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> None:
        block, start = self.state, graph.start_block
        ways = sorted(graph.out_edges(block), key=lambda edge: edge.data.is_unconditional())
        dead = [e for e, never in zip(ways, _untaken(sdfg, ways), strict=True) if never or isinstance(block, JumpBlock)]
        reached = graph.reachable_from(start, lambda edge: edge not in dead)
        if not dead and len(reached) == graph.number_of_nodes():
            return self._inside(graph, block)
        with keeping_symbols_inside(sdfg):
            for edge in dead:
                graph.remove_edge(edge)
            graph.remove_nodes_from([other for other in graph.nodes() if other not in reached])
            graph.start_block = start
        if len(left := graph.out_edges(block) if block in graph else []) == 1 and _never(sdfg, left[0], holds=False):
            left[0].data = InterstateEdge(None, left[0].data.assignments)

    def _inside(self, graph: ControlFlowRegion, block: Any) -> None:
        new: Any = SDFGState(block.label)
        if isinstance(block, ConditionalBlock):
            tests = block.transitions()
            dead = [one for one, never in zip(block.nodes(), _untaken(graph.sdfg, tests), strict=True) if never]
            for branch in dead:
                with keeping_symbols_inside(graph.sdfg):
                    block.remove_branch(branch)
            if block.branches and not _never(graph.sdfg, block.transitions()[0], holds=False):
                return require(dead, "every branch may run")
            new = next(iter(block.nodes()), new)
        elif isinstance(block, LoopRegion):
            first, test, _ = block.clauses()
            require(not first and not block.inverted and _never(graph.sdfg, test, holds=True), "the loop may run")
        else:
            raise Refusal("every state may run")
        with keeping_symbols_inside(graph.sdfg):
            mark_start(graph).add_node(new)
            replace_block(block, new, new)


class _OfOneTransition(MultiStateTransformation):
    state_a = PatternNode(ControlFlowBlock)
    state_b = PatternNode(ControlFlowBlock)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        edges = (edge for edge in sdfg.all_interstate_edges() if not edge.data.is_unconditional())
        return ({"state_a": edge.src, "state_b": edge.dst} for edge in edges)


class TrueConditionElimination(_OfOneTransition):
    """Drops a condition that always holds, from the only transition out of a block."""

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> None:
        edge, *others = graph.out_edges(self.state_a)
        require(not others, "there are several ways out of the first state")
        require(_never(sdfg, edge, holds=False), "the condition may be false")
        edge.data = InterstateEdge(None, edge.data.assignments)


class FalseConditionElimination(_OfOneTransition):
    """Removes a transition whose condition never holds, if there is another way to its block."""

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> None:
        start = graph.start_block
        dead = [edge for edge in graph.edges_between(self.state_a, self.state_b) if _never(sdfg, edge, holds=True)]
        require(dead, "the condition may be true")
        reached = graph.reachable_from(start, lambda edge: edge not in dead)
        require(self.state_b in reached, "nothing else leads to the second state. Use DeadStateElimination.")
        with keeping_symbols_inside(sdfg):
            for edge in dead:
                graph.remove_edge(edge)
            graph.start_block = start


def _only_way_in(graph: ControlFlowRegion, state: SDFGState) -> Edge:
    require(graph.in_degree(state) == 1 and state is not graph.start_block, "there are several ways into the state")
    return graph.in_edges(state)[0]


class EndStateElimination(MultiStateTransformation):
    """Removes an empty state that ends its region, with the assignments on the way there if nothing reads them."""

    end_state = PatternNode(SDFGState)

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> None:
        state, start = self.end_state, graph.start_block
        require(state.is_empty() and not graph.out_degree(state), "the state is not an empty last one")
        edge = _only_way_in(graph, state)
        require(graph.out_degree(edge.src) == 1 and edge.data.is_unconditional(), "a condition leads to the state")
        for name in edge.data.assignments:
            require(not is_live(name, state), f"{name!r} is assigned on the way there, and read later")
        graph.remove_node(state)
        graph.start_block = start


class StartStateElimination(MultiStateTransformation):
    """Removes the empty first state of a nested graph. What is assigned on leaving it goes into the symbol mapping."""

    start_state = PatternNode(SDFGState)

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> None:
        state, node, outer = self.start_state, sdfg.parent_nsdfg_node, sdfg.parent_sdfg
        if node is None or outer is None or graph is not sdfg:
            raise Refusal("the state is not directly in a nested graph")
        require(state is graph.start_block and state.is_empty(), "the state is not an empty first one")
        edges = graph.all_edges(state)
        require(len(edges) == 1 and edges[0].data.is_unconditional(), "the state has a choice, or is returned to")
        require(edges[0].src is state and edges[0].dst is not state, "nothing follows the state")
        mapping = {}
        for name, text in edges[0].data.assignments.items():
            value = symbolic_integer(sdfg, text)
            if value is None or not all(is_index(sdfg, s) and s not in sdfg.constants for s in value.symbols):
                raise Refusal(f"the value of {name!r} is no symbolic integer")
            require(all(name not in one.symbol_types for one in sdfg.arrays.values()), f"{name!r} is in a shape")
            given = {s: symbolic_integer(outer, node.symbol_mapping.get(s, s)) for s in value.symbols}
            require(None not in given.values(), f"the value of {name!r} is no symbolic integer outside")
            mapping[name] = to_sympy(value.subs({s: form for s, form in given.items() if form is not None}))
        node.symbol_mapping = node.symbol_mapping | mapping
        edges[0].data = InterstateEdge()
        bypass(state)


class StateAssignElimination(MultiStateTransformation):
    """Removes assignments on the way into a state: those that nothing reads, and those that it alone reads."""

    end_state = PatternNode(SDFGState)

    def apply(self, graph: ControlFlowRegion, sdfg: SDFG) -> None:
        edge = _only_way_in(graph, self.end_state)
        given = edge.data.assignments
        kept = {name: value for name, value in given.items() if not self._absorbs(sdfg, name, given)}
        require(kept != given, "every assignment is needed")
        edge.data = InterstateEdge(edge.data.condition, kept)

    def _absorbs(self, sdfg: SDFG, name: str, assignments: dict[str, Any]) -> bool:
        state, value = self.end_state, symbolic_integer(sdfg, assignments[name])
        if not is_live(name, state):
            return True
        if value is None or value.symbols & assignments.keys() or not is_index(sdfg, name):
            return False
        is_size = any(name in descriptor.symbol_types for descriptor in sdfg.arrays.values())
        return not is_size and not is_live(name, state, after=True) and substitute(state, name, value)
