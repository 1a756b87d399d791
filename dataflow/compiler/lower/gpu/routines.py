"""Launches copies and matrix products as the tiled kernels of `codegen.cuda`."""

from dataclasses import replace

import numpy as np

from codegen import loops
from codegen.cuda import nodes
from codegen.cuda.nodes import BLOCK, MOST_BLOCKS, Coordinate
from codegen.expr import INT64, Expr, Var, all_of, cast, integer, op
from codegen.passes.narrowing import narrow_integers
from codegen.ranges import Range
from dataflow.compiler.algebra import ZERO, Facts, Poly, Span, branches, maximum, multiplied, total, var
from dataflow.compiler.analysis.idioms import Copy, MatrixProduct, Strided, as_copy
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.ranges import LONGEST_AXIS
from dataflow.compiler.ir.traversal import symbols_used, walk
from dataflow.compiler.lower.gpu.schedule import typical
from dataflow.compiler.lower.gpu.threads import Thread, parts
from dataflow.compiler.lower.gpu.tiles import Tiling, order_of, tiling, usual_tile
from dataflow.compiler.lower.routines import factors_of, start_of
from dataflow.compiler.lower.values import index, saturated

_LARGE = 1 << 30
"""What the length of an axis is taken to be where it is a symbol."""
_SIDE = 64
"""`DF_SIDE` in product.cuh."""
_LEAST_TILED = 1024
"""Elements of a product. Fewer are better shared out by their terms."""


def _untiled(given: ir.Map) -> tuple[ir.Map, dict[str, int]]:
    """The nest without the axes that only step over tiles, and the side of a tile along each axis that had one."""
    nest, inner = given, given.body[0] if len(given.body) == 1 else None
    if isinstance(inner, ir.Map) and inner.schedule is nest.schedule:
        nest = replace(nest, axes=(*nest.axes, *inner.axes), body=inner.body)
    axes, sides = dict(nest.axes), {}
    used = set().union(*map(symbols_used, walk(nest.body)))
    for name, span in nest.axes:
        corner = span.first.single_factor
        if corner in axes and corner not in used and span.step == 1 and (side := axes[corner].step.value or 0) > 0:
            whole, end = Span(axes[corner].first, axes[corner].last), var(corner) + side - 1
            if set(branches(span.last, "min")) == {end, *branches(whole.last, "min")} or (
                span.last == end and whole.steps % side == 0
            ):
                axes[name], sides[name] = whole, side
                del axes[corner]
    gone = dict(nest.axes).keys() - axes.keys()
    is_closed = all(span.symbols.isdisjoint(gone) for span in axes.values())
    return (replace(nest, axes=tuple(axes.items())), sides) if is_closed else (given, {})


def _are_apart(nest: ir.Map, axes: list[int], thread: Thread, facts: Facts) -> bool:
    body = thread.accesses(nest.body)
    return all(axis < len(nest.axes) and not any(body.dependences(nest.axes, axis, facts)) for axis in axes)


def copy_launch(thread: Thread, given: ir.Map, facts: Facts) -> tuple[Expr, nodes.Launch] | None:
    """When a block for each tile is the way to copy, and its launch. A map over tiles always gets its own."""
    nest, sides = _untiled(given)
    if (copy := as_copy(nest, thread.containers)) is None or copy.source.container in thread.by_value:
        return None
    if not _are_apart(nest, list(range(len(nest.axes))), thread, facts):
        return None
    copy = copy if sides else _merged(copy)
    sizes = [_LARGE if size.value is None else max(1, size.value) for size in copy.sizes]
    to, source = (order_of([typical(stride) for stride in one.strides], sizes) for one in (copy.target, copy.source))
    tile = usual_tile(sizes, to, source, copy.dtype.itemsize)
    if sides:
        tile = tuple(sides.get(name, side) for (name, _), side in zip(nest.axes, tile, strict=True))
    plan = tiling(tile, sizes, to, source, copy.dtype.itemsize)
    doubtful = [] if sides or len(sizes) == 1 else [axis for axis, size in enumerate(sizes) if size == _LARGE]
    filled = [op("greater", index(copy.sizes[axis]), integer(tile[axis] // 2)) for axis in doubtful if tile[axis] > 1]
    if filled and not plan.staged:
        return None  # an ordinary grid is as good for long rows, and better for short ones
    return all_of(*filled), tiled_copy(copy, plan, given.origin.what)


def _merged(copy: Copy) -> Copy:
    """With one axis for neighbours that are one on both sides."""
    axes: list[tuple[Poly, Poly, Poly]] = []
    for size, to, source in zip(copy.sizes, copy.target.strides, copy.source.strides, strict=True):
        is_one = bool(axes) and axes[-1][1:] == (size * to, size * source)
        axes.append((maximum(0, axes.pop()[0]) * maximum(0, size) if is_one else size, to, source))
    sizes, written, read = zip(*axes, strict=True)
    return Copy(sizes, copy.target._replace(strides=written), copy.source._replace(strides=read), copy.dtype)


def tiled_copy(copy: Copy, plan: Tiling, label: str) -> nodes.Launch:
    across = (maximum(0, (size + side - 1) // side) for size, side in zip(copy.sizes, plan.tile, strict=True))
    tiles = index(multiplied(across))
    target, source = (start_of(one, copy.dtype) for one in (copy.target, copy.source))
    layout = (tuple(map(index, part)) for part in (copy.sizes, copy.target.strides, copy.source.strides))
    routine = nodes.Routine("copy", (copy.dtype, *plan), target, (source, tiles, *layout))
    grid = op("minimum", tiles, integer(MOST_BLOCKS[0])), parts(tiles, integer(MOST_BLOCKS[0]))
    return nodes.Launch(grid, (integer(plan.threads),), (routine,), label)


def product_launch(
    thread: Thread, nest: ir.Map, product: MatrixProduct, facts: Facts
) -> tuple[Expr, nodes.Launch] | None:
    """When the tiled kernel is the one to take, and its launch. It knows one axis of each kind, and any batches."""
    operands, sizes = (product.target, product.left, product.right), product.sizes
    factors = factors_of(product, thread.place)
    roles = [tuple(one.strides[axis] != 0 for one in operands) for axis in range(len(sizes))]
    kinds = [(True, True, False), (True, False, True), (False, True, True)]
    kept = [axis for axis, role in enumerate(roles) if role[0]]
    if len(kept) != len(sizes) - 1 or not _are_apart(nest, kept, thread, facts):
        return None
    row, column, term = (len(roles) - 1 - roles[::-1].index(kind) for kind in kinds)
    if typical(product.target.strides[row]) < typical(product.target.strides[column]):  # threads lie along columns
        row, column, operands = column, row, (product.target, product.right, product.left)
        factors = [factors[0], factors[2], factors[1]]
    batches = {axis: thread.fresh("batch") for axis in kept if axis not in (row, column)}
    starts = []
    layout = [tuple(index(sizes[axis]) for axis in (row, column, term))]
    for one, axes in zip(operands, [(row, column), (row, term), (term, column)], strict=True):
        in_batch = one.start + total(var(name) * one.strides[axis] for axis, name in batches.items())
        starts.append(start_of(one._replace(start=in_batch), product.dtype))
        layout.append(tuple(index(one.strides[axis]) for axis in axes))
    target, left, right = starts
    passed: list[loops.Statement] = []
    named = [thread.named("factor", cast(one, product.dtype), passed) for one in factors]
    constants = (product.dtype, int(product.accumulates))
    routine = nodes.Routine("product", constants, target, (left, right, *named, *layout))
    number, count = Var(thread.fresh("batch"), INT64), index(multiplied(sizes[axis] for axis in batches))
    work = (*thread.unravelled(number, [(name, sizes[axis]) for axis, name in batches.items()]), routine)
    body = (*passed, nodes.Rolled(number, Coordinate("blockIdx.y"), count, Coordinate("gridDim.y"), work))
    tiles = index(multiplied((sizes[axis] + _SIDE - 1) // _SIDE for axis in (row, column)))
    grid = (op("minimum", tiles, integer(MOST_BLOCKS[0])), op("minimum", count, integer(MOST_BLOCKS[1])))
    least = (*((size, 1) for size in sizes), (sizes[row] * sizes[column], _LEAST_TILED))
    worthwhile = all_of(*(op("greater_equal", saturated(size), integer(bound)) for size, bound in least))
    return worthwhile, nodes.Launch(grid, (integer(BLOCK),), body, nest.origin.what)


def copy_function(plan: Tiling, itemsize: int) -> loops.Function:
    """A copy by itself. It takes the target and the source, then the sizes, the target's steps and the source's."""
    dtype = np.dtype("complex128" if itemsize == 16 else f"uint{8 * itemsize}")
    names = [[f"{stem}{axis}" for axis in range(len(plan.tile))] for stem in ("size", "to", "from")]
    sizes, to, source = (tuple(map(var, group)) for group in names)
    copy = Copy(sizes, Strided("target", ZERO, to), Strided("source", ZERO, source), dtype)
    buffers = (loops.Buffer(name, dtype) for name in ("target", "source"))
    parameters: tuple[Var | loops.Buffer, ...] = (*buffers, *(Var(name, INT64) for group in names for name in group))
    ranges = dict.fromkeys(names[0], Range(0, LONGEST_AXIS))
    body = narrow_integers((tiled_copy(copy, plan, "a copy"),), ranges, lambda: loops.Fail(1))
    return loops.Function("program", parameters, body)
