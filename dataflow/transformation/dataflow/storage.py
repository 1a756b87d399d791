"""Transformations of where a state keeps its values."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import Span
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import containers_in, relocated
from dataflow.compiler.ir.traversal import walk
from dataflow.compiler.rewrites import dead_code, storage
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require
from dataflow.data import View
from dataflow.nodes import AccessNode, CodeNode, MapEntry, MapExit, Node, Tasklet
from dataflow.sdfg.state import SDFGState
from dataflow.transformation.base import Match
from dataflow.transformation.excerpt import names_read_in, transients_of
from dataflow.transformation.lift import lift
from dataflow.transformation.queries import (
    maps_in,
    require_allocated,
    rewrite,
    rewrite_map,
    spliced,
    state_of,
    users_of,
)
from dataflow.transformation.rebuild import rebuild_state
from dataflow.transformation.steps import new_map, new_step, new_touch, touches_of, wcr_of
from dataflow.transformation.transformation import MultiStateTransformation, PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def with_private_transients(
    block: ir.Block, position: int, context: RewriteContext, keep: Collection[str] = ()
) -> ir.Block:
    """Moves into one map each transient that only it uses, and that does not pass between its iterations."""
    nest, others = block[position], containers_in(spliced(block, position, ()))
    assert isinstance(nest, ir.Map)
    own = {name for name in containers_in((nest,)) - others if ir.user_name(name) not in keep}
    result = dict(enumerate(block))
    for at, allocation in enumerate(block):
        if isinstance(allocation, ir.Allocate) and allocation.container.name in own:
            with suppress(Refusal):
                result[position] = nest = storage.privatise(allocation, nest, context)
                del result[at]
    return tuple(result.values())


class TransientShrinking(SingleStateTransformation):
    """Gives each iteration of a map its own small part of the transients that only that map uses."""

    map_entry = PatternNode(MapEntry)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        rewrite(graph, self.map_entry, with_private_transients)


class LocalStorage(SingleStateTransformation):
    """A buffer in a map for the part of `array` that one iteration uses. Returns its access node."""

    repeats = False
    outer_map_entry = PatternNode(MapEntry)
    inner_map_entry = PatternNode(MapEntry)
    node_a = PatternNode(Node)
    node_b = PatternNode(Node)
    array: str | None = None
    prefix = "local_"
    create_array = True
    _writes = False

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        """Between two maps. Only a graph that has no such place is offered those next to other nodes."""
        places = list(self._places_in(sdfg))
        return iter([match for match in places if match["inner_map_entry"]] or places)

    def _places_in(self, sdfg: SDFG) -> Iterator[Match]:
        for state, outer in maps_in(sdfg):
            border = state.exit_node(outer) if self._writes else outer
            for node in state.predecessors(border) if self._writes else state.successors(border):
                inner = state.entry_node(node) if isinstance(node, MapExit) else node
                a, b = (node, border) if self._writes else (border, node)
                if not isinstance(node, AccessNode) and inner is not outer:
                    inner = inner if isinstance(inner, MapEntry) else None
                    yield {"outer_map_entry": outer, "inner_map_entry": inner, "node_a": a, "node_b": b}

    def _aimed(self, sdfg: SDFG, where: Match, expr_index: int) -> Iterator[tuple[SDFG, Match]]:
        yield from super()._aimed(sdfg, where, expr_index)
        if where.keys() == {"node_a", "node_b"}:
            graph = state_of(sdfg, where["node_a"]).sdfg
            yield from ((graph, match) for match in self._places_in(graph) if where.items() <= match.items())

    def apply(self, graph: SDFGState, sdfg: SDFG) -> AccessNode:
        if not self.create_array or not (self.prefix + "a").isidentifier():
            raise ValueError("the buffer is always a new array. Leave create_array set, and give a name as the prefix.")
        before, edges = set(sdfg.arrays), graph.edges_between(self.node_a, self.node_b)
        self._passing = {edge.data.data for edge in edges}
        rewrite_map(graph, graph.entry_node(self.node_b) if self._writes else self.node_a, self._change)
        return next(node for node in graph.data_nodes() if node.data not in before)

    def _chosen(self, nest: ir.Map, context: RewriteContext) -> str:
        uses = context.accesses(nest.body)
        names = sorted(uses.shared if self._writes else uses.read, key=lambda name: (name in uses.shared, name))
        names = [name for name in names if ir.user_name(name) in ({self.array} if self.array else self._passing)]
        require(names, f"the map does not {'write' if self._writes else 'read'} {self.array or 'any array'}")
        return names[0]

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        return storage.local_buffer(nest, self._chosen(nest, context), context, self.prefix)


class InLocalStorage(LocalStorage):
    """Copies the part of `array` that a tile reads into a buffer of the outer map."""


class OutLocalStorage(LocalStorage):
    """Collects the part of `array` that a tile writes in a buffer of the outer map, and copies it out."""

    _writes = True


def _bypass(state: SDFGState, source: AccessNode, target: AccessNode, spare: AccessNode) -> None:
    """Drop the copy between two access nodes, and the transient at one of its ends."""
    require(spare.desc(state).transient, f"{spare.data!r} is not a transient")

    def change(block: ir.Block, position: int, context: RewriteContext) -> ir.Block:
        name = touches_of(block[position])[spare is target].container
        require_allocated(name, block)
        return storage.bypass_copy(block, position, name, context)

    rewrite(state, state.edges_between(source, target)[0], change)


class RedundantArray(SingleStateTransformation):
    """Writes straight to the target of a copy, instead of to the transient that is copied."""

    _only_rebuilds = True
    in_array = PatternNode(AccessNode)
    out_array = PatternNode(AccessNode)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for edge in (edge for state in sdfg.states() for edge in state.edges() if not edge.data.is_empty()):
            if isinstance(edge.src, AccessNode) and isinstance(edge.dst, AccessNode):
                yield {"in_array": edge.src, "out_array": edge.dst}

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        _bypass(graph, self.in_array, self.out_array, self.in_array)


class RedundantSecondArray(RedundantArray):
    """Reads straight from the source of a copy, instead of from the transient that it fills."""

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        _bypass(graph, self.in_array, self.out_array, self.out_array)


class RedundantArrayCopying(SingleStateTransformation):
    """One copy for two in a row."""

    in_array = PatternNode(AccessNode)
    med_array = PatternNode(AccessNode)
    out_array = PatternNode(AccessNode)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        try:
            _bypass(graph, self.in_array, self.med_array, self.med_array)
        except Refusal:
            _bypass(graph, self.med_array, self.out_array, self.med_array)


class RemoveSliceView(SingleStateTransformation):
    """Uses the containers under the views of a state, which must all be slices of them."""

    view = PatternNode(AccessNode)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return ({"view": node} for node in sdfg.data_nodes() if isinstance(node.desc(sdfg), View))

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        lifted = lift([graph])
        rebuild_state(lifted, lifted.block, graph)


class MergeSourceSinkArrays(SingleStateTransformation):
    """One access node for those of a container that nothing in the state comes before."""

    array1 = PatternNode(AccessNode)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state in sdfg.states():
            sources = [node for node in state.data_nodes() if not state.in_degree(node)]
            names = [node.data for node in sources]
            yield from ({"array1": node} for node in sources if names.count(node.data) > 1)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        lifted = lift([graph])
        rebuild_state(lifted, lifted.block, graph)


def _twins(nodes: Collection[Any]) -> Iterator[Match]:
    """Pairs of access nodes of one container."""
    pairs = permutations((node for node in nodes if isinstance(node, AccessNode)), 2)
    return ({"array1": one, "array2": other} for one, other in pairs if one.data == other.data)


class InMergeArrays(MergeSourceSinkArrays):
    """One access node for those of a container that a map reads."""

    array2 = PatternNode(AccessNode)
    map_entry = PatternNode(MapEntry)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state, entry in maps_in(sdfg):
            sources = dict.fromkeys(edge.src for edge in state.data_edges(entry)[0])
            yield from (pair | {"map_entry": entry} for pair in _twins(sources))


class OutMergeArrays(MergeSourceSinkArrays):
    """One access node for those of a container that a map writes."""

    array2 = PatternNode(AccessNode)
    map_exit = PatternNode(MapExit)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state, entry in maps_in(sdfg):
            exit = state.exit_node(entry)
            targets = dict.fromkeys(edge.dst for edge in state.data_edges(exit)[1])
            yield from (pair | {"map_exit": exit} for pair in _twins(targets))


class CopyToMap(SingleStateTransformation):
    """A map of tasklets for a copy."""

    a = PatternNode(AccessNode)
    b = PatternNode(AccessNode)
    ignore_strides = False
    """A hint."""

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        rewrite(graph, graph.edges_between(self.a, self.b)[0], self._change)

    def _change(self, block: ir.Block, position: int, context: RewriteContext) -> ir.Block:
        step = block[position]
        assert isinstance(step, ir.Region)
        code = list(walk(step.body[-1:]))
        nests = [statement for statement in code if isinstance(statement, ir.Map)]
        is_plain = len(nests) == 1 and not any(isinstance(s, ir.Allocate | ir.Check) for s in code)
        require(is_plain, "it is not a copy of several elements between boxes that are apart and equally large")
        (nest,), (_, written) = nests, touches_of(step)
        source, target = (s.accesses[0].element for s in (next(s for s in nest.body if s.accesses), nest.body[-1]))
        touches = [
            new_touch(source.container, tuple(map(Span.point, source.index)), False, "value"),
            new_touch(target.container, tuple(map(Span.point, target.index)), True, "copy", wcr_of(written)),
        ]
        body = new_step(Tasklet("copy", ["value"], ["copy"], "copy = value"), touches, [step])
        return spliced(block, position, new_map("copy", nest.axes, body))


class DeadDataflowElimination(MultiStateTransformation):
    """Removes the nodes of a state whose results nothing reads."""

    _only_rebuilds = True
    state = PatternNode(SDFGState)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        # Each attempt looks through the whole graph, so leave out the states whose transients are plainly read.
        read = {edge.data.data for state in sdfg.states() for edge in state.edges() if isinstance(edge.dst, CodeNode)}
        read.update(*(edge.data.free_symbols for edge in sdfg.all_transitions()))
        doubtful = {name for name, one in sdfg.arrays.items() if one.transient} - read
        return ({"state": one} for one in sdfg.states() if any(node.data in doubtful for node in one.data_nodes()))

    def apply(self, graph: Any, sdfg: SDFG) -> None:
        unread = transients_of(sdfg) - names_read_in(sdfg)
        lifted = lift([self.state], keep_views=True)
        shared = {name for name, given in lifted.names.items() if given in unread} - lifted.context.pinned
        block = dead_code.remove_stores_to(lifted.block, dead_code.never_read(lifted.block, lifted.context) | shared)
        require(block != lifted.block, "everything that it writes may be read")
        rebuild_state(lifted, block, self.state)


def reuse_transients(state: SDFGState) -> set[str]:
    """Let a transient take the place of one like it that is no longer needed. Returns those that are gone."""
    lifted = lift([state])
    block, context = lifted.block, lifted.context
    own = [s.container for s in block if isinstance(s, ir.Allocate) and storage.is_movable(s.container, context)]
    lives = {container: users for container in own if (users := users_of(container.name, block))}
    ends: dict[ir.Container, int] = {}
    for new, users in sorted(lives.items(), key=lambda life: life[1][0]):
        free = (old for old, end in ends.items() if end < users[0] and replace(old, name=new.name) == new)
        if (old := next(free, None)) and not Flow(block, new, context.facts).reads_old_values:
            block, new = relocated(block, new.name, old.name, lambda index: index), old
        ends[new] = users[-1]
    gone = {ir.user_name(one.name) for one in lives if one not in ends}
    require(gone, "no transient can take another's place")
    rebuild_state(lifted, block, state)
    return gone
