"""Transformations that cut a map into tiles."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import ZERO, Poly, Span, maximum, minimum, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import with_values
from dataflow.compiler.rewrites import legality, loops
from dataflow.compiler.rewrites.legality import RewriteContext, require
from dataflow.dtypes import TilingType
from dataflow.nodes import Map, MapEntry
from dataflow.sdfg.scope import maps_around
from dataflow.symbolic import symbol_types, to_index
from dataflow.transformation.dataflow.maps import _OfOneMap
from dataflow.transformation.steps import as_new_map
from dataflow.transformation.transaction import transaction

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

_LARGEST_SIZE = 2**31
"""Of a tile. Far larger ones would overflow the arithmetic on its ends."""


def size_of(value: Any, name: str, sdfg: SDFG) -> Poly:
    """A symbol that is given as such, and not by name, is declared if it is new."""
    try:
        size = to_index(value)
    except ValueError:
        size = ZERO
    if size.is_constant and not 1 <= size.offset <= _LARGEST_SIZE:
        raise ValueError(f"{name} must be a symbol, or a positive integer up to {_LARGEST_SIZE}, not {value!r}")
    for symbol in sorted(size.symbols - sdfg.symbols.keys() - sdfg.constants.keys()):
        if isinstance(value, str):
            raise ValueError(f"the size {symbol!r} is not a symbol of graph {sdfg.name!r}. Declare it with add_symbol.")
        sdfg.add_symbol(symbol, symbol_types(value)[symbol])
    return size


def sizes_for(given: Any, rank: int, sdfg: SDFG) -> list[Poly]:
    """The last size serves for any further axes."""
    sizes = [size_of(one, "each tile size", sdfg) for one in (given if isinstance(given, list | tuple) else [given])]
    return (sizes + [sizes[-1] if sizes else size_of(None, "each tile size", sdfg)] * rank)[:rank]


def tiled(nest: ir.Map, sizes: Sequence[Poly | None], context: RewriteContext, prefix: str, **options: Any) -> ir.Map:
    """The map keeps its nodes, inside a new one over the tiles."""
    if not prefix.isidentifier():
        raise ValueError(f"the prefix {prefix!r} cannot start a name. Use letters, digits and underscores.")
    return as_new_map(loops.tile(nest, sizes, context, prefix, **options), "tiles")


class _Tiling(_OfOneMap):
    repeats = False
    divides_evenly = False
    """A hint: the remainder is left out wherever that is proved."""

    def apply(self, graph: SDFGState, sdfg: SDFG) -> Any:
        with transaction(sdfg):  # a size may be a new symbol
            super().apply(graph, sdfg)
        return graph.entry_node(self.map_entry)

    def _numbered(self, prefix: str, params: Sequence[str]) -> str:
        """Tiles within the tiles `tile_i` are `tile1_i`, and so on."""
        taken = {name for entry in maps_around(self._graph, self.map_entry) for name in entry.params}
        prefixes = (f"{prefix or 'tile'}{level or ''}" for level in itertools.count())
        return next(one for one in prefixes if taken.isdisjoint(f"{one}_{name}" for name in params))


class MapTiling(_Tiling):
    """A map over tiles around a map within a tile. Returns the entry of the first."""

    tile_sizes: Sequence[Any] = (128,)
    prefix = "tile"
    tile_trivial = False
    """Whether an axis with tiles of 1 stays in the inner map."""
    strides: Sequence[Any] = ()
    tile_offset: Sequence[Any] | None = None
    """These two are hints."""

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        sizes = sizes_for(self.tile_sizes, len(nest.axes), self._sdfg)
        outer = tiled(nest, sizes, context, self._numbered(self.prefix, self.map_entry.params))
        inner = loops.only_map_in(outer)
        moved = {
            tiles: name
            for (tiles, _), (name, span) in zip(outer.axes, inner.axes, strict=True)
            if span.first == span.last == var(tiles)
        }
        if self.tile_trivial or len(moved) in (0, len(sizes)):
            return outer
        inner = replace(inner, axes=tuple(axis for axis in inner.axes if axis[0] not in moved.values()))
        axes = tuple((moved.get(name, name), span) for name, span in outer.axes)
        return replace(outer, axes=axes, body=with_values((inner,), {old: var(new) for old, new in moved.items()}))


class MapTilingWithOverlap(MapTiling):
    """Tiles that reach into their neighbours, so that some iterations run more than once."""

    lower_overlap: Sequence[Any] = ()
    upper_overlap: Sequence[Any] = ()

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        accesses, rank = context.accesses(nest.body), len(nest.axes)
        legality.require_independent(nest.axes, nest.body, context, reductions=False)
        reduces = any(use.reduction for uses in accesses.uses.values() for use in uses)
        require(accesses.shared.isdisjoint(accesses.read) and not reduces, "an iteration cannot run twice")
        is_plain = all(span.step == 1 and span.symbols.isdisjoint(dict(nest.axes)) for _, span in nest.axes)
        require(is_plain, "its ranges must step by 1, and not depend on each other")
        sizes = sizes_for(self.tile_sizes, rank, self._sdfg)
        outer, tiles, within = tiled(nest, sizes, context, self.prefix), [], []
        overlaps = [[*map(to_index, one), *[ZERO] * rank] for one in (self.lower_overlap, self.upper_overlap)]
        for (start, _), (name, span), size, below, above in zip(outer.axes, nest.axes, sizes, *overlaps, strict=False):
            require(context.facts.implies(below) and context.facts.implies(above), "an overlap may be negative")
            tiles.append((start, Span(span.first + below, maximum(span.first + below, span.last - above), size)))
            within.append((name, Span(var(start) - below, minimum(span.last, var(start) + size - 1 + above))))
        return replace(outer, axes=tuple(tiles), body=(replace(nest, axes=tuple(within)),))


class StripMining(_Tiling):
    """Tiles one axis. Returns the `Map` over the tiles."""

    dim_idx = -1
    tile_size: Any = 64
    new_dim_prefix = "tile"
    tiling_type = TilingType.Normal
    """With `CeilRange`, the new counter numbers the tiles. With `NumberOfTiles`, `tile_size` is also their number."""
    skew = False
    """Whether the axis counts from 0 in each tile."""
    strided = False
    tile_stride: Any = 0
    tile_offset: Any = 0
    """These three are hints."""

    def apply(self, graph: SDFGState, sdfg: SDFG) -> Map:
        entry: MapEntry = super().apply(graph, sdfg)
        return entry.map

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        if not isinstance(self.dim_idx, numbers.Integral):
            raise TypeError(f"dim_idx is the number of an axis, not {self.dim_idx!r}")
        rank, size = len(nest.axes), size_of(self.tile_size, "tile_size", self._sdfg)
        require(-rank <= self.dim_idx < rank, f"it has no axis {self.dim_idx}")
        axis, counts = self.dim_idx % rank, self.tiling_type is TilingType.NumberOfTiles
        if self.tiling_type is not TilingType.Normal:  # as a step, it would be checked to be positive
            size = context.facts.simplify(maximum(1, size))
        sizes = [size if at == axis else None for at in range(rank)]
        prefix = self._numbered(self.new_dim_prefix, [self.map_entry.params[axis]])
        outer = tiled(nest, sizes, context, prefix, counts=counts)
        if self.tiling_type is TilingType.CeilRange:
            ((name, span),) = outer.axes
            outer = loops.reindex(outer, 0, Span.of_size(span.steps), span.at(var(name)), context)
        inner = loops.only_map_in(outer)
        if self.skew:
            inner = loops.shift(inner, axis, -inner.axes[axis][1].first, context)
        return replace(outer, body=(inner,))


class Vectorization(_OfOneMap):
    """Runs the last axis in groups of `vector_len` iterations that are proved independent."""

    repeats = False
    vector_len = 4
    preamble: bool | None = None
    postamble: bool | None = None
    strided_map = True
    propagate_parent = False
    """These four are hints."""

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        require(not any(isinstance(statement, ir.Map) for statement in nest.body), "it is not an innermost map")
        groups = loops.vectorise(nest, size_of(self.vector_len, "vector_len", self._sdfg), context)
        return replace(groups, body=(as_new_map(loops.only_map_in(groups), "lanes"),))
