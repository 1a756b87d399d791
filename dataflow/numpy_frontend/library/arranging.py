"""New arrays that hold the elements of others: repeated, rolled, padded or picked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from codegen.expr import BOOL, FLOAT64, INT64
from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, maximum, minimum, total
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import Array, computed, empty, stored
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_exact_integer, as_integer, is_number
from dataflow.numpy_frontend.library import entries
from dataflow.numpy_frontend.library.entries import Operand, entry, replaced
from dataflow.numpy_frontend.library.joining import packed
from dataflow.numpy_frontend.library.ranges import counting
from dataflow.numpy_frontend.library.tracing import np, result_type, traced
from dataflow.numpy_frontend.library.views import as_line, part_of, with_new_axes, with_rank
from dataflow.numpy_frontend.operations.elementwise import as_array, broadcast_to
from dataflow.numpy_frontend.operations.indexing import set_item
from dataflow.numpy_frontend.operations.layouts import copy_order, with_layout_order
from dataflow.numpy_frontend.operations.shapes import TOO_BIG, as_axis, as_shape, as_sizes, reshaped

_LONGEST_LAZY_SHIFT = 2**32


@entry(np.repeat, method="repeat")
def repeat(b: Builder, a: Array, repeats: Any, axis: int | None = None) -> Array:
    a = with_rank(a, 1)
    if not is_number(repeats):
        flat = as_line(b, a) if axis is None else a
        return _repeated_unevenly(b, flat, as_array(b, repeats), as_axis(b, axis or 0, flat.ndim))
    (count,) = as_shape(b, repeats)
    after = a.ndim if axis is None else as_axis(b, axis, a.ndim) + 1
    spread = broadcast_to(b, with_new_axes(a, [after]), (*a.shape[:after], count, *a.shape[after:]))
    return packed(b, spread, [spread.size] if axis is None else replaced(a.shape, after - 1, a.shape[axis] * count))


def _repeated_unevenly(b: Builder, a: Array, repeats: Array, axis: int) -> Array:
    if not np.can_cast(repeats.dtype, INT64):
        raise TypeError(f"repeats must be integers, not {repeats.dtype}")
    counts = traced(b, broadcast_to(b, repeats, [a.shape[axis]])).to(INT64).kept()
    b.require(np.all(counts >= 0).condition, ValueError, "repeats may not contain negative values.")
    b.require((np.sum(counts, dtype=FLOAT64) < 2.0**62).condition, ValueError, TOO_BIG)
    ends, length = np.cumsum(counts), as_integer(b, np.sum(counts).value)
    b.assume(length)
    sources = empty(b, INT64, (length,))
    with b.loop(a.shape[axis]) as at:
        end, count = (as_integer(b, one[at].value) for one in (ends, counts))
        with b.loop(Span(end - count, end - 1)) as place:
            sources.put((place,), traced(b, at).value)
    return np.take(traced(b, a), sources, axis).array


@entry(np.tile)
def tile(b: Builder, A: Array, reps: Any) -> Array:
    counts = as_shape(b, reps)
    A = with_rank(A, len(counts))
    if (order := copy_order(b, A)) != tuple(range(A.ndim)) and all(b.same(count, 1) for count in counts):
        return computed(b, A.dtype, A.shape, A.at, order)
    pairs = list(zip((*[ONE] * (A.ndim - len(counts)), *counts), A.shape, strict=True))
    spread = broadcast_to(b, with_new_axes(A, range(0, 2 * A.ndim, 2)), [size for pair in pairs for size in pair])
    return packed(b, spread, [count * size for count, size in pairs])


@entry(np.kron)
def kron(b: Builder, x: Array, y: Array, /) -> Any:
    if not x.ndim or not y.ndim:
        return np.multiply(traced(b, x), y)
    rank = max(x.ndim, y.ndim)
    x, y = with_rank(x, rank), with_rank(y, rank)
    blocks = traced(b, with_new_axes(x, range(1, 2 * rank, 2))) * with_new_axes(y, range(0, 2 * rank, 2))
    shape = [m * n for m, n in zip(x.shape, y.shape, strict=True)]
    return entries.laid_out(b, packed(b, blocks.array, shape), np.kron, x, y)


@entry(np.roll)
def roll(b: Builder, a: Array, shift: Any, axis: Any = None) -> Array:
    shifts = as_sizes(b, shift, as_exact_integer)
    if axis is None:
        rolled = _rolled(b, as_line(b, a), total(shifts), 0, lazily=a.ndim == 1)
        return reshaped(b, rolled, a.shape)
    axes, order = as_sizes(b, axis), copy_order(b, a)
    count = max(len(shifts), len(axes))
    for by, one in zip(*(items * count if len(items) == 1 else items for items in (shifts, axes)), strict=True):
        a = _rolled(b, a, by, as_axis(b, one, a.ndim), lazily=True)
    return computed(b, a.dtype, a.shape, a.at, order)


def _rolled(b: Builder, a: Array, shift: Poly, axis: int, lazily: bool) -> Array:
    """A constant shift is an index that wraps, which fuses with what uses it. Any other is two copies."""
    size = a.shape[axis]
    period = size if b.holds(size - 1) else maximum(1, size)
    if lazily and shift.value is not None and abs(shift.value) < _LONGEST_LAZY_SHIFT:
        return computed(b, a.dtype, a.shape, lambda at: a.at(replaced(at, axis, (at[axis] - shift) % period)), a.order)
    result, moved = empty(b, a.dtype, a.shape, a.order), shift % period
    back, front = part_of(result, axis, moved, size - moved), part_of(result, axis, ZERO, moved)
    back.fill(a.at, back.order)
    front.fill(part_of(a, axis, size - moved, moved).at, front.order)
    return result


def _folded(position: Poly, period: Poly, turn: Poly) -> Poly:
    return minimum(position % period, turn - position % period)


_PAD_SOURCES: dict[str, Callable[[Poly, Poly], Poly]] = {
    "edge": lambda at, size: maximum(0, minimum(at, size - 1)),
    "wrap": lambda at, size: at % size,
    "reflect": lambda at, size: _folded(at, maximum(1, 2 * size - 2), 2 * size - 2),
    "symmetric": lambda at, size: _folded(at, 2 * size, 2 * size - 1),
}
"""For a position outside an axis of some size, the one inside whose value it gets."""


def _for_each_side(b: Builder, given: Any, rank: int) -> list[list[Any]]:
    """A value before and one after each axis, from anything that broadcasts to that."""

    def items(value: Any, count: int) -> list[Any]:
        if isinstance(value, Array) and value.ndim:
            value = [traced(b, value)[at].value for at in range(b.constant(value.shape[0], "the number of pads"))]
        found = list(value) if type(value) in (list, tuple) else [value]
        if len(found) not in (1, count):
            raise ValueError(f"pad takes 1 or {count} values here, not {len(found)}")
        return found * (count // len(found))

    nested = given.ndim > 1 if isinstance(given, Array) else not is_number(given) and not is_number(given[0])
    return [items(pair, 2) for pair in (items(given, rank) if nested else [given] * rank)]


@entry(np.pad)
def pad(b: Builder, array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Array:
    if entries.one_of(mode, "mode", "constant", *_PAD_SOURCES) != "constant" and constant_values is not None:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: constant_values")
    widths = [as_shape(b, pair) for pair in _for_each_side(b, pad_width, array.ndim)]
    values = _for_each_side(b, 0 if constant_values is None else constant_values, array.ndim)
    shape = [size + total(pair) for size, pair in zip(array.shape, widths, strict=True)]
    result = empty(b, array.dtype, shape, entries.as_order("A", array.ndim, array))
    grown = [result]  # the part that is filled once so many axes have been padded
    for axis in reversed(range(array.ndim)):
        grown.insert(0, part_of(grown[0], axis, widths[axis][0], array.shape[axis]))
    grown[0].fill(array.at, grown[0].order)
    for axis, (size, (before, after)) in enumerate(zip(array.shape, widths, strict=True)):
        if mode != "constant" and before + after != 0:
            b.require_positive(size, f"can't extend empty axis {axis} using modes other than 'constant'")
        for start, width, value in ((-before, before, values[axis][0]), (size, after, values[axis][1])):
            side = part_of(grown[axis + 1], axis, before + start, width)
            if mode == "constant":
                set_item(b, side, ..., value)
            else:
                with b.each(side.shape) as index:
                    source = _PAD_SOURCES[mode](start + index[axis], size)
                    side.put(index, grown[axis].at(replaced(index, axis, source)))
    return result


@entry(np.diff)
def diff(
    b: Builder, a: Operand, n: int = 1, axis: int = -1, prepend: Operand | None = None, append: Operand | None = None
) -> Operand:
    if n < 0 or not a.ndim:
        raise ValueError("diff needs an order that is not negative, and an array of at least one dimension")
    before = (slice(None),) * (axis := as_axis(b, axis, a.ndim))
    if n and (prepend is not None or append is not None):
        parts = (part for part in (prepend, a, append) if part is not None)
        a = np.concatenate([p if p.ndim else np.broadcast_to(p, replaced(a.shape, axis, ONE)) for p in parts], axis)
    for _ in range(n):
        a = a.kept()
        a = (np.not_equal if a.dtype == BOOL else np.subtract)(a[(*before, np.s_[1:])], a[(*before, np.s_[:-1])])
    return a


@entry(np.gradient)
def gradient(b: Builder, f: Operand, *varargs: Any, axis: Any = None) -> Any:
    if f.dtype == BOOL:
        raise TypeError("gradient cannot subtract booleans. Cast them first.")
    axes, f = entries.as_axes(b, axis, f.ndim), traced(b, as_array(b, f.array, entries.inexact(f.dtype))).kept()
    if not all(map(is_number, varargs)):
        raise CodeError("gradient is only supported with a number for each spacing")
    if len(varargs) not in (0, 1, len(axes)):
        raise TypeError("invalid number of arguments")
    results, order = [], copy_order(b, f.array)
    for one, spacing in zip(axes, (varargs or (1.0,)) * len(axes), strict=False):
        b.require_positive(f.shape[one] - 1, "Shape of array too small to calculate a numerical gradient")
        rows = np.moveaxis(f, one, 0)
        first, last = (rows[1:2] - rows[:1]) / spacing, (rows[-1:] - rows[-2:-1]) / spacing
        steps = [first, (rows[2:] - rows[:-2]) / (2.0 * traced(b, spacing)).to(result_type(f, spacing)), last]
        joined = np.concatenate([np.moveaxis(step, 0, one).to(f.dtype) for step in steps], one)
        results.append(with_layout_order(b, joined.array, order))
    return results[0] if len(results) == 1 else tuple(results)


@entry(np.take, method="take")
def take(b: Builder, a: Array, indices: Operand, axis: int | None = None, out: Any = None, mode: str = "raise") -> Any:
    source = traced(b, stored(b, as_line(b, a) if axis is None else a))
    if indices.dtype.kind not in "iub":
        raise TypeError(f"the indices to take must be integers, not {indices.dtype}")
    chosen = indices.to(INT64)
    size = source.shape[axis := as_axis(b, axis or 0, source.ndim)]
    if entries.one_of(mode, "mode", "raise", "wrap", "clip") != "raise":
        chosen = chosen % size if mode == "wrap" else np.clip(chosen, 0, size - 1)
    return entries.delivered(b, np.copy(source[(*[slice(None)] * axis, chosen)], "C"), out, "take")


@entry(np.take_along_axis)
def take_along_axis(b: Builder, arr: Operand, indices: Operand, axis: int = -1) -> Operand:
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    grid = [counting(b, size)[(..., *[None] * (arr.ndim - 1 - one))] for one, size in enumerate(arr.shape)]
    return arr[replaced(grid, as_axis(b, axis, arr.ndim), indices)]
