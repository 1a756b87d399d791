"""Fusing many maps at once, and preparing them for that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from operator import and_
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import accesses_in, read_by, written_by
from dataflow.compiler.rewrites import loops
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require
from dataflow.dtypes import ScheduleType, StorageType
from dataflow.nodes import MapEntry
from dataflow.transformation.base import changing
from dataflow.transformation.dataflow.fusion import fused, recomputed
from dataflow.transformation.dataflow.maps import expanded
from dataflow.transformation.dataflow.tiling import sizes_for, tiled
from dataflow.transformation.queries import rewrite, spliced
from dataflow.transformation.subgraph.helpers import get_outermost_scope_maps
from dataflow.transformation.transformation import SubgraphTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def _maps(block: ir.Block, entries: Sequence[MapEntry]) -> dict[int, ir.Map]:
    return {at: one for at, one in enumerate(block) if isinstance(one, ir.Map) and one.origin.element in entries}


def _indexed_by(counter: str, nest: ir.Map) -> set[tuple[str, int]]:
    """Each container and dimension whose index has this counter in it."""
    elements = (access.element for access in accesses_in(nest.body))
    return {(one.container, at) for one in elements for at, index in enumerate(one.index) if counter in index.symbols}


class _OfMaps(SubgraphTransformation):
    debug = False

    def apply(self, sdfg: SDFG) -> None:
        self._apply_to_maps(sdfg, self._graph, get_outermost_scope_maps(sdfg, self._graph, self.subgraph_view(sdfg)))

    def _apply_to_maps(self, sdfg: SDFG, graph: SDFGState, map_entries: Sequence[MapEntry]) -> None:
        require(len(map_entries) > 1, "the subgraph does not hold several maps side by side")
        require(len(set(map(graph.entry_node, map_entries))) == 1, "the maps are not in one scope")
        with changing(sdfg):
            rewrite(graph, map_entries[0], lambda b, _, context: self._change(b, map_entries, context), None, False)

    def _change(self, block: ir.Block, entries: Sequence[MapEntry], context: RewriteContext) -> ir.Block:
        raise NotImplementedError


class MultiExpansion(_OfMaps):
    """Gives the maps the axes that they all have, in one order, and moves their other axes into maps inside."""

    allow_offset = True
    """Whether axes of one length count as alike, wherever they start."""
    permutation_only = False
    sequential_innermaps = False
    check_contiguity = False
    """A hint."""

    expand = _OfMaps._apply_to_maps

    def _change(self, block: ir.Block, entries: Sequence[MapEntry], context: RewriteContext) -> ir.Block:
        def kind(span: Span) -> Any:
            return (span.steps, span.step) if self.allow_offset else span

        maps = dict(sorted(_maps(block, entries).items(), key=lambda item: len(item[1].axes)))
        common = list(reduce(and_, (Counter(kind(span) for _, span in nest.axes) for nest in maps.values())).elements())
        require(common, "the maps have no range in common")
        indexed: list[set[tuple[str, int]]] = [set() for _ in common]
        for at, nest in maps.items():
            require(not self.permutation_only or len(nest.axes) == len(common), "a map has an axis that another lacks")
            rest, order = {axis: _indexed_by(name, nest) for axis, (name, _) in enumerate(nest.axes)}, []
            for wanted, known in zip(common, indexed, strict=True):
                # Of several that are alike, the one that walks the same arrays in the same direction.
                alike = [(-len(known & own), axis) for axis, own in rest.items() if kind(nest.axes[axis][1]) == wanted]
                order.append(min(alike)[1])
                known |= rest.pop(order[-1])
            schedule = ScheduleType.Sequential if self.sequential_innermaps else None
            block = spliced(
                block, at, expanded(loops.interchange(nest, [*order, *rest], context), len(order), schedule)
            )
        return block


class SubgraphFusion(_OfMaps):
    """One map for all those of the subgraph, as by `MapFusion`. It refuses unless all can be joined."""

    keep_global: Sequence[str] = ()
    """The transients that do not shrink."""
    schedule_innermaps: ScheduleType | None = None
    transient_allocation = StorageType.Default
    consolidate = False
    propagate = True
    disjoint_subsets = True
    """These four are hints."""

    fuse = _OfMaps._apply_to_maps

    def _change(self, block: ir.Block, entries: Sequence[MapEntry], context: RewriteContext) -> ir.Block:
        while len(_maps(block, entries)) > 1:
            block = self._with_one_fewer(block, entries, context)
        ((at, nest),) = _maps(block, entries).items()
        if schedule := self.schedule_innermaps:
            body = tuple(replace(one, schedule=schedule) if isinstance(one, ir.Map) else one for one in nest.body)
            block = spliced(block, at, replace(nest, body=body))
        return block

    def _with_one_fewer(self, block: ir.Block, entries: Sequence[MapEntry], context: RewriteContext) -> ir.Block:
        """Later maps first, so that a producer finds all its consumers in one."""
        refusals, maps = [], _maps(block, entries)
        ways: list[Callable[..., ir.Block]] = [partial(fused, keep=self.keep_global), recomputed]
        for way in ways[: 1 if self.keep_global else 2]:
            for end, start in combinations(reversed(maps), 2):
                try:
                    return way(block, maps[start].origin.element, end, context)
                except Refusal as refusal:
                    refusals.append(refusal)
        raise refusals[0]


class CompositeFusion(SubgraphFusion):
    """`SubgraphFusion`, after `MultiExpansion` or `StencilTiling` where that is allowed and needed."""

    allow_expansion = True
    expansion_split = True
    allow_tiling = False
    stencil_strides: Sequence[Any] = (1,)
    stencil_unroll_loops = False
    """A hint."""

    def _change(self, block: ir.Block, entries: Sequence[MapEntry], context: RewriteContext) -> ir.Block:
        if self.allow_tiling:
            tiling = StencilTiling(self.subgraph_view(self._sdfg), strides=self.stencil_strides)
            block = tiling._change(block, entries, context)
        try:
            return super()._change(block, entries, context)
        except Refusal:
            if not self.allow_expansion:
                raise
        expansion = MultiExpansion(permutation_only=not self.expansion_split)
        return super()._change(expansion._change(block, entries, context), entries, context)


class StencilTiling(_OfMaps):
    """Tiles the last maps of a chain of stencils. `SubgraphFusion` then works out the earlier ones tile by tile."""

    strides: Sequence[Any] = (1,)
    """The sizes of the tiles."""
    prefix = "stencil"
    schedule = ScheduleType.Default
    unroll_loops = False
    """These two are hints."""

    def _change(self, block: ir.Block, entries: Sequence[MapEntry], context: RewriteContext) -> ir.Block:
        maps = _maps(block, entries)
        for at, nest in maps.items():
            sizes = sizes_for(self.strides, len(nest.axes), self._sdfg)
            is_last = written_by((nest,)).isdisjoint(read_by(tuple(one for later, one in maps.items() if later > at)))
            if is_last and any(size != 1 for size in sizes):
                tiles = tiled(nest, sizes, context, self.prefix)
                # The subgraph's entry stays the outer one.
                inner = replace(loops.only_map_in(tiles), origin=tiles.origin)
                block = spliced(block, at, replace(tiles, body=(inner,), origin=nest.origin))
        return block
