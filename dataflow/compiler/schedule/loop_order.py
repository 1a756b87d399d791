"""Locality: the order of a nest's axes, chosen from its strides, and its tiles, chosen from its footprint."""

from itertools import pairwise

from dataflow.compiler.algebra import Span, as_poly, symbols_among
from dataflow.compiler.analysis.idioms import as_copy, as_matrix_product
from dataflow.compiler.analysis.strides import LINE_BYTES, new_bytes, strides_in
from dataflow.compiler.explanation import name_of
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.compiler.rewrites.loops import collapse, interchange, tile

_SHORT_AXIS = 8
"""An axis with fewer steps is not worth vectorising, or tiling."""


def is_short(span: Span, limit: int = _SHORT_AXIS) -> bool:
    return (span.steps.value or limit) < limit


def order_and_tile(nest: ir.Map, context: RewriteContext) -> ir.Map:
    """Interchange and tile an innermost map. Copies and products are blocked by their routines."""
    if len(nest.axes) < 2 or as_copy(nest, context.containers) is not None:
        return nest
    nest = order_by_strides(nest, context)
    return nest if as_matrix_product(nest, context.containers) is not None else _tile_for_cache(nest, context)


def order_by_strides(nest: ir.Map, context: RewriteContext) -> ir.Map:
    """Move innermost the axis along which the fewest new cache lines are touched."""
    if len(nest.axes) < 2 or is_short(nest.axes[-1][1]):
        return nest
    strides = strides_in(nest.body, nest.axes, context.containers)
    cost = [new_bytes(strides, axis) for axis in range(len(nest.axes))]
    long = [axis for axis, (_, span) in enumerate(nest.axes) if not is_short(span) and cost[axis]]
    best = min(reversed(long), key=cost.__getitem__, default=-1)
    if cost[best] < cost[-1]:
        others = [axis for axis in range(len(cost)) if axis != best]
        if all(map(all, strides)) and all(strides[0][a] < strides[0][b] for a, b in pairwise(others)):
            others.reverse()  # the arrays are column-major
        with context.trying("interchange", name_of(nest.origin)):
            name = ir.user_name(nest.axes[best][0])
            nest = interchange(nest, [*others, best], context)
            context.note("interchange", name_of(nest.origin), f"{name} has the shortest strides, so it goes innermost")
    return nest


def _tile_for_cache(nest: ir.Map, context: RewriteContext) -> ir.Map:
    strides, rank = strides_in(nest.body, nest.axes, context.containers), len(nest.axes)
    names, spans = zip(*nest.axes, strict=True)
    if not symbols_among(*spans).isdisjoint(names):
        return nest  # it is a triangle, or tiled already
    across = {
        access.index(min(filter(None, access)))
        for access in strides
        if access[-1] >= LINE_BYTES and min(filter(None, access)) < LINE_BYTES
    }
    long = {axis for axis, span in enumerate(spans) if not is_short(span)}
    if across:
        axes, level, cause = {*across, rank - 1} & long, 1, "arrays are walked in different directions"
    elif any(not access[0] and sum(bool(access[axis]) for axis in long) > 1 for access in strides):
        axes, level, cause = long, 2, "a matrix is swept again and again"
    else:
        return nest

    def footprint(size: int) -> int:
        moving = [[access[axis] for axis in axes if access[axis]] for access in strides]
        return sum(min(*steps, LINE_BYTES) * size ** len(steps) for steps in moving if steps)

    cache = context.options.machine.cache_bytes(level)
    size = next((size for size in (256, 128, 64, 32) if footprint(size) <= cache), 16)
    axes = {axis for axis in axes if not is_short(spans[axis], 2 * size)}
    if len(axes) > 1:
        with context.trying("tile", name_of(nest.origin)):
            sizes = [as_poly(size) if axis in axes else None for axis in range(rank)]
            nest = collapse(tile(nest, sizes, context), context)
            room = f"{footprint(size) >> 10} of the level {level} cache's {cache >> 10} KiB"
            context.note("tile", name_of(nest.origin), f"{cause}; tiles of {size} take {room}")
    return nest
