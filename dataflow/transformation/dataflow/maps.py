"""Transformations of one map, or of two that are directly inside each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.rewrites import fusion, loops
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require
from dataflow.dtypes import ScheduleType
from dataflow.nodes import MapEntry, MapExit, NestedSDFG
from dataflow.transformation.base import Match
from dataflow.transformation.dataflow.splitting import split_tasklet
from dataflow.transformation.queries import maps_in, rewrite_map
from dataflow.transformation.steps import as_new_map
from dataflow.transformation.transformation import PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class _OfOneMap(SingleStateTransformation):
    map_entry = PatternNode(MapEntry)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> Any:
        self._graph = graph
        rewrite_map(graph, self.map_entry, self._change)

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map | ir.Block:
        raise NotImplementedError


class MapUnroll(_OfOneMap):
    """A copy of the body for each iteration of a map of constant size."""

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Block:
        return loops.unroll(nest, context)


class TrivialMapElimination(_OfOneMap):
    """Drops the axes that have one iteration, and the map if all have."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return ({"map_entry": entry} for _, entry in maps_in(sdfg) if any(s.size == 1 for s in entry.range.spans))

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Block:
        axes = tuple((name, span._replace(last=span.first) if span.size == 1 else span) for name, span in nest.axes)
        return loops.without_unit_axes(replace(nest, axes=axes), context)


class TrivialMapRangeElimination(TrivialMapElimination):
    """`TrivialMapElimination`, for the maps that it would leave an axis."""

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Block:
        require(any(span.size != 1 for _, span in nest.axes), "no axis would be left")
        return super()._change(nest, context)


class MapExpansion(_OfOneMap):
    """A map for each axis, one inside the other. Returns their entries."""

    expansion_limit: int | None = None
    """How many axes get a map of their own. The others stay together."""
    inner_schedule: ScheduleType | None = None
    """By default, the map's own."""

    def apply(self, graph: SDFGState, sdfg: SDFG) -> list[MapEntry]:
        self._entries = [self.map_entry]
        super().apply(graph, sdfg)
        return self._entries

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        require(len(nest.axes) > 1, "it has only one axis")
        if self.expansion_limit is not None and self.expansion_limit < 1:
            raise ValueError(f"expansion_limit must be positive or None, not {self.expansion_limit}")
        for depth in range(min(len(nest.axes) - 1, self.expansion_limit or len(nest.axes)), 0, -1):
            nest = expanded(nest, depth, self.inner_schedule)
            self._entries.insert(1, loops.only_map_in(nest).origin.element)
        return nest


def expanded(nest: ir.Map, depth: int, schedule: ScheduleType | None = None) -> ir.Map:
    """The axes from `depth` on as a new map inside."""
    if depth == len(nest.axes):
        return nest
    inner = as_new_map(loops.only_map_in(outer := loops.expand(nest, depth)), ir.user_name(nest.axes[depth][0]))
    return replace(outer, body=(replace(inner, schedule=schedule or inner.schedule),))


class MapDimShuffle(_OfOneMap):
    """Puts a map's axes in the order of `parameters`."""

    repeats = False
    parameters: Sequence[str] = ()

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        rewrite_map(graph, self.map_entry, self._change, must_change=False)

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        names, wanted = [ir.user_name(name) for name, _ in nest.axes], list(map(str, self.parameters or ()))
        require(sorted(names) == sorted(wanted), f"its parameters are {names}, not {wanted}")
        return loops.interchange(nest, [names.index(name) for name in wanted], context)


class MapFission(_OfOneMap):
    """A map for each part of a map's body, as far as the parts can be run apart. A nested graph is inlined for it.

    If the nodes cannot be parted, the statements of a tasklet may be.
    """

    nested_sdfg = PatternNode(NestedSDFG)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state, entry in maps_in(sdfg):
            first, *others = state.successors(entry)
            is_alone = isinstance(first, NestedSDFG) and not others
            is_alone = is_alone and all(isinstance(node, MapExit) for node in state.successors(first))
            yield {"map_entry": entry, "nested_sdfg": first if is_alone else None}

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        rewrite_map(graph, self.map_entry, self._change, inline=self.nested_sdfg)

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Block:
        with suppress(Refusal):
            return self._parted(nest, context)
        body = tuple(part for step in nest.body for part in split_tasklet(step, context))
        return self._parted(replace(nest, body=body), context)

    def _parted(self, nest: ir.Map, context: RewriteContext) -> ir.Block:
        refusal = Refusal("its body has only one part")
        for position in range(1, len(nest.body)):
            if not isinstance(nest.body[position - 1], ir.Allocate):
                try:
                    *first, rest = fusion.fission(nest, position, context)
                except Refusal as error:
                    refusal = error
                    continue
                assert isinstance(rest, ir.Map)
                with suppress(Refusal):
                    return (*first, *self._parted(rest, context))
                return (*first, rest)
        raise refusal


class _OfTwoMaps(SingleStateTransformation):
    outer_map_entry = PatternNode(MapEntry)
    inner_map_entry = PatternNode(MapEntry)


class MapCollapse(_OfTwoMaps):
    """One map for two that are directly inside each other. Returns its entry and its exit.

    With `permissive`, the inner one may have another schedule.
    """

    def apply(self, graph: SDFGState, sdfg: SDFG) -> tuple[MapEntry, MapExit]:
        def change(nest: ir.Map, context: RewriteContext) -> ir.Map:
            if self._permissive:
                nest = replace(nest, body=(replace(loops.only_map_in(nest), schedule=nest.schedule),))
            return loops.collapse(nest, context)

        rewrite_map(graph, self.outer_map_entry, change)
        return self.outer_map_entry, graph.exit_node(self.outer_map_entry)


class MapInterchange(_OfTwoMaps):
    """Swaps two maps that are directly inside each other."""

    repeats = False

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        rewrite_map(graph, self.outer_map_entry, self._change)

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        inner, depth = loops.only_map_in(nest), len(nest.axes)
        whole = replace(nest, axes=(*nest.axes, *inner.axes), body=inner.body)
        loops.interchange(whole, [*range(depth, len(whole.axes)), *range(depth)], context)
        return replace(inner, body=(replace(nest, body=inner.body),))
