"""Transformations that make one map of two."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import symbols_among
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import Relocation, containers_in, containers_used, moved, relocated, rewritten
from dataflow.compiler.ir.traversal import accesses_in, axes_of, bound_in, walk, written_by
from dataflow.compiler.rewrites import fusion, storage
from dataflow.compiler.rewrites.compute_at import compute_box
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, quoted, require
from dataflow.nodes import AccessNode, MapEntry, MapExit
from dataflow.sdfg.node_order import execution_order
from dataflow.transformation.base import Match
from dataflow.transformation.dataflow.storage import with_private_transients
from dataflow.transformation.dataflow.tiling import sizes_for, tiled
from dataflow.transformation.queries import position_of, require_allocated, rewrite, spliced, users_of
from dataflow.transformation.steps import corner, is_point, touches_of
from dataflow.transformation.transaction import transaction
from dataflow.transformation.transformation import PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

_FUSION_REACH = 16
"""How many later maps each is tried with."""
_MOST_NODES = 256
"""That recomputing may leave in a map, unless it was asked for by name."""


def two_maps(block: ir.Block, entry: Any, end: int) -> tuple[int, ir.Map, ir.Map]:
    """The position of a map that runs before the one at `end`, and the two."""
    start = position_of(block, entry)
    if start is None or start >= end:
        raise Refusal("the first map does not run before the second")
    first, second = block[start], block[end]
    assert isinstance(first, ir.Map) and isinstance(second, ir.Map)
    return start, first, second


def fused(block: ir.Block, entry: Any, end: int, context: RewriteContext, keep: Collection[str] = ()) -> ir.Block:
    """With the map at `end` in the earlier one, iteration by iteration. The transients to `keep` do not shrink."""
    start, first, second = two_maps(block, entry, end)
    nest = fusion.fuse_deepest(first, second, context)
    before, after = fusion.move_aside(first, block[start + 1 : end], second, context)
    block = (*block[:start], *before, nest, *after, *block[end + 1 :])
    return with_private_transients(block, start + len(before), context, keep)


def recomputed(block: ir.Block, entry: Any, end: int, context: RewriteContext, at_any_cost: bool = False) -> ir.Block:
    """With the map at `end` working out for itself what it reads of the earlier one's result."""
    start, producer, consumer = two_maps(block, entry, end)
    passing = sorted(context.accesses(producer.body).shared & context.accesses(consumer.body).read)
    require(passing, "the second reads nothing that the first writes")
    name, changed = passing[0], written_by(block[start + 1 : end + 1])
    require_allocated(name, block)
    users = users_of(name, block)
    require(users[0] == start and (at_any_cost or users == [start, end]), f"{quoted(name)} is also used elsewhere")
    fusion.require_recomputable(producer, name, changed.__contains__, context)
    new = _Recomputation(producer, name, at_any_cost).in_map(consumer, context, ())
    nodes = sum(isinstance(s, ir.Region) and s.kind != "graph" for s in walk(new.body))
    require(at_any_cost or nodes <= _MOST_NODES, "the map would grow too large")
    return spliced(spliced(block, end, new), start, () if users == [start, end] else producer)


class _Recomputation:
    """Puts parts of a producer in front of what reads them: once for a tile, or else once for each memlet."""

    def __init__(self, producer: ir.Map, name: str, at_any_cost: bool) -> None:
        self.producer, self.name, self.at_any_cost = producer, name, at_any_cost

    def in_map(self, nest: ir.Map, context: RewriteContext, counters: tuple[str, ...]) -> ir.Map:
        context, counters = context.inside(nest), (*counters, *dict(nest.axes))
        if any(isinstance(statement, ir.Map) for statement in nest.body):
            with suppress(Refusal):
                box = storage.touched(nest.body, self.name, context)
                filling, buffer, place = self.fill(box, nest, context, counters, is_optional=True)
                return replace(nest, body=(*filling, *relocated(nest.body, self.name, buffer.name, place)))
        body: list[ir.Statement] = []
        for statement in nest.body:
            if self.name not in containers_in((statement,)):
                body.append(statement)
            elif isinstance(statement, ir.Map):
                body.append(self.in_map(statement, context, counters))
            else:
                require(isinstance(statement, ir.Region), f"the range of a map reads {quoted(self.name)}")
                body += self.at_step(statement, nest, context, counters)
        return replace(nest, body=tuple(body))

    def at_step(self, step: ir.Statement, nest: ir.Map, context: RewriteContext, counters: tuple[str, ...]) -> ir.Block:
        boxes = list(dict.fromkeys(touch.box for touch in touches_of(step) if touch.container == self.name))
        indices = {one.element.index for one in accesses_in((step,)) if one.element.container == self.name}
        is_direct = all(symbols_among(*box).isdisjoint(bound_in((step,))) for box in boxes)
        by_element = is_direct and all(map(is_point, boxes)) and indices <= set(map(corner, boxes))
        before: ir.Block = ()
        for box in boxes if by_element else [storage.touched((step,), self.name, context)]:
            filling, buffer, place = self.fill(box, nest, context, counters)

            def move(one: ir.Statement, box: Box = box, new: str = buffer.name, place: Relocation = place) -> Any:
                held = [corner(one.box)] if isinstance(one, ir.Touch) else [a.element.index for a in one.accesses]
                is_meant = self.name in containers_used(one) and (not by_element or corner(box) in held)
                return moved(one, self.name, new, place) if is_meant else one

            before, (step,) = before + filling, rewritten((step,), move)
        return (*before, step)

    def fill(
        self, box: Box, nest: ir.Map, context: RewriteContext, counters: tuple[str, ...], is_optional: bool = False
    ) -> tuple[ir.Block, ir.Container, Relocation]:
        filling, buffer, place = compute_box(self.producer, self.name, box, nest, context)
        if is_optional or not self.at_any_cost:
            moving, whole = symbols_among(*box), symbols_among(*context.containers[self.name].shape)
            is_cut = all(not moving.isdisjoint(span.symbols) for one in filling for _, span in axes_of(one))
            is_small = is_cut and symbols_among(*buffer.shape).isdisjoint(whole)
            require(is_small and moving >= set(counters), f"each element of {quoted(self.name)} is used many times")
        return filling, buffer, place


class MapFusion(SingleStateTransformation):
    """One map for a producer and its consumer, or for two side by side. A transient between them shrinks.

    Where the consumer is a stencil, it gets a copy of the producer's body for each element that it reads.
    """

    first_map_exit = PatternNode(MapExit)
    array = PatternNode(AccessNode)
    second_map_entry = PatternNode(MapEntry)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state in sdfg.states():
            for members in execution_order(state, state.scope_dict()).values():
                entries = [node for node in members if isinstance(node, MapEntry)]
                pairs = [(a, b) for at, a in enumerate(entries) for b in entries[at + 1 : at + 1 + _FUSION_REACH]]
                found = [match for a, b in pairs for match in self._between(state, state.exit_node(a), b)]
                yield from sorted(found, key=lambda match: match["array"] is None)

    def _between(self, state: SDFGState, first: MapExit, second: MapEntry) -> Iterator[Match]:
        arrays: list[Any] = [node for node in state.successors(first) if node in state.predecessors(second)]
        return ({"first_map_exit": first, "array": array, "second_map_entry": second} for array in arrays or [None])

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        self._first = graph.entry_node(self.first_map_exit)
        rewrite(graph, self.second_map_entry, self._change)

    def _change(self, block: ir.Block, end: int, context: RewriteContext) -> ir.Block:
        try:
            return fused(block, self._first, end, context)
        except Refusal:
            with suppress(Refusal):
                return recomputed(block, self._first, end, context)
            raise


class OTFMapFusion(MapFusion):
    """The consumer works out what it reads of the producer's result, on the fly, however often that is.

    Where that cannot be, as in an update in place, the two are fused iteration by iteration if they can.
    """

    identity: Any = None
    """A hint: a reduction starts from what the transient starts with."""

    def _change(self, block: ir.Block, end: int, context: RewriteContext) -> ir.Block:
        try:
            return recomputed(block, self._first, end, context, at_any_cost=True)
        except Refusal:
            with suppress(Refusal):
                require(self.array, "nothing passes between them")
                return fused(block, self._first, end, context)
            raise


class BufferTiling(SingleStateTransformation):
    """Tiles a consumer. Each tile works out what it reads of the producer's result, in a buffer of its own."""

    repeats = False
    map1_exit = PatternNode(MapExit)
    array = PatternNode(AccessNode)
    map2_entry = PatternNode(MapEntry)
    tile_sizes: Sequence[Any] = (128,)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        def change(block: ir.Block, end: int, context: RewriteContext) -> ir.Block:
            first = graph.entry_node(self.map1_exit)
            _, _, second = two_maps(block, first, end)
            tiles = tiled(second, sizes_for(self.tile_sizes, len(second.axes), sdfg), context, "tile")
            return recomputed(spliced(block, end, tiles), first, end, context)

        with transaction(sdfg):
            rewrite(graph, self.map2_entry, change)
