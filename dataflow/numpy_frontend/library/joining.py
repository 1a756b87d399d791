"""Arrays made of others, end to end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from codegen.expr import DType
from dataflow.compiler.algebra import ZERO, Poly, total
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import Array, Order, View, copied, empty, same_buffer, stored
from dataflow.numpy_frontend.core.builder import Builder, Shape
from dataflow.numpy_frontend.core.scalars import as_integer, is_number
from dataflow.numpy_frontend.library.entries import as_arrays, as_order, entry, replaced, require_cast, require_shape
from dataflow.numpy_frontend.library.ranges import arange, linspace, number_of_points, slice_parts
from dataflow.numpy_frontend.library.tracing import np, result_type, traced
from dataflow.numpy_frontend.library.views import as_line, part_of, with_new_axes, with_rank
from dataflow.numpy_frontend.operations.elementwise import as_array, assign
from dataflow.numpy_frontend.operations.indexing import position
from dataflow.numpy_frontend.operations.layouts import numpy_order, with_layout_order
from dataflow.numpy_frontend.operations.shapes import as_axis, require_addressable, reshaped, transposed

_NOTHING_TO_JOIN = "need at least one array to concatenate"


def packed(b: Builder, spread: Array, shape: Sequence[Poly]) -> Array:
    """A reshaped copy. It is written with the old axes and viewed with the new, so that no index needs a division."""
    require_addressable(b, shape, spread.dtype.itemsize)
    return reshaped(b, copied(b, spread, tuple(range(spread.ndim))), shape)


def _joined_shape(b: Builder, arrays: list[Array], axis: int) -> Shape:
    first = arrays[0]
    for number, one in enumerate(arrays):
        length = one.shape[axis] if one.ndim == first.ndim else ZERO
        require_shape(b, one, replaced(first.shape, axis, length), f"the array at index {number} of those to join")
    return replaced(first.shape, axis, total(one.shape[axis] for one in arrays))


def _joined_order(b: Builder, arrays: list[Array], axis: int) -> Order | None:
    return numpy_order(b, lambda *parts: np.concatenate(parts, axis), *arrays) if arrays[0].ndim > 1 else None


def _in_a_list(b: Builder, arrays: list[Array], axis: int, dtype: DType, out: View | None) -> Array:
    """Parts are written one by one, as NumPy does, so a later one that overlaps `out` may have changed by then."""
    shape, start = _joined_shape(b, arrays, axis), ZERO
    if out is not None:
        require_shape(b, out, shape, "the output")
        arrays = [stored(b, one) for one in arrays]
    result = out or empty(b, dtype, shape, _joined_order(b, arrays, axis))
    for one in arrays:
        part = part_of(result, axis, start, b.simplified(one.shape[axis]))
        if out is None:
            part.fill(one.at, part.order)
        else:
            assign(b, part, one)
        start += one.shape[axis]
    return result


def _in_an_array(b: Builder, rows: Array, axis: int, dtype: DType, out: View | None) -> Array:
    b.require_positive(rows.shape[0], _NOTHING_TO_JOIN)
    length = rows.shape[axis + 1]
    shape = replaced(rows.shape[1:], axis, rows.shape[0] * length)
    if out is None:
        order = _joined_order(b, [rows.subarray(ZERO)] * 2, axis) or tuple(range(len(shape)))
        spread = transposed(as_array(b, rows, dtype), [new for old in order for new in (0, old + 1)[old != axis :]])
        return transposed(packed(b, spread, [shape[old] for old in order]), np.argsort(order).tolist())
    require_shape(b, out, shape, "the output")
    source = stored(b, rows)
    with b.loop(rows.shape[0]) as at:
        assign(b, part_of(out, axis, at * length, length), source.subarray(at))
    return out


def _joined(
    b: Builder,
    parts: Any,
    axis: Callable[[int], int],
    new_axes: Callable[[int], Sequence[int]],
    dtype: DType | None,
    out: Any = None,
) -> Array:
    """Both functions take the rank of a part. The parts are a sequence, or the rows of an array of any length."""
    if is_array := isinstance(parts, Array) and parts.ndim > 0:
        rank = parts.ndim - 1
        arrays = [with_new_axes(parts, [one + 1 for one in new_axes(rank)])]
    elif arrays := as_arrays(b, parts, "what is joined"):
        rank, arrays = arrays[0].ndim, [with_new_axes(one, new_axes(one.ndim)) for one in arrays]
    else:
        raise ValueError(_NOTHING_TO_JOIN)
    if arrays[0].ndim == is_array:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    if out is not None:
        if not isinstance(out, Array) or dtype is not None:
            raise TypeError("'out' must be an array, and cannot be given together with 'dtype'")
        out = stored(b, out)
        out.selection, dtype = None, out.dtype
    along, dtype = as_axis(b, axis(rank), arrays[0].ndim - is_array), dtype or result_type(*arrays)
    for one in arrays:
        require_cast(one.dtype, dtype, "same_kind")
    return _in_an_array(b, arrays[0], along, dtype, out) if is_array else _in_a_list(b, arrays, along, dtype, out)


@entry(np.concatenate, np.concat, needs_an_item=True)
def concatenate(
    b: Builder, arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: DType | None = None
) -> Any:
    if axis is None:
        parts = [arrays] if isinstance(arrays, Array) else as_arrays(b, arrays, "arrays")
        if isinstance(arrays, Array) and arrays.ndim:
            b.require_positive(arrays.shape[0], _NOTHING_TO_JOIN)
        if any(same_buffer(out, one) for one in parts):
            raise CodeError("with axis=None, 'out' may not overlap the arrays that are joined. Pass a .copy() of them.")
        arrays = [as_line(b, one) for one in parts]
    return _joined(b, arrays, lambda _: axis or 0, lambda _: (), dtype, out)


@entry(np.stack, needs_an_item=True)
def stack(b: Builder, arrays: Any, axis: int = 0, out: Any = None, *, dtype: DType | None = None) -> Any:
    return _joined(b, arrays, lambda _: axis, lambda rank: [as_axis(b, axis, rank + 1)], dtype, out)


@entry(np.hstack, needs_an_item=True)
def hstack(b: Builder, tup: Any, *, dtype: DType | None = None) -> Array:
    return _joined(b, tup, lambda rank: int(rank > 1), lambda rank: range(1 - rank), dtype)


@entry(np.vstack, needs_an_item=True)
def vstack(b: Builder, tup: Any, *, dtype: DType | None = None) -> Array:
    return _joined(b, tup, lambda _: 0, lambda rank: range(2 - rank), dtype)


@entry(np.dstack)
def dstack(b: Builder, tup: Any) -> Array:
    return _joined(b, tup, lambda _: 2, lambda rank: [*range(2 - rank), 2] if rank < 3 else (), None)


@entry(np.column_stack, needs_an_item=True)
def column_stack(b: Builder, tup: Any) -> Array:
    return _joined(b, tup, lambda _: 1, lambda rank: range(rank, 2), None)


@entry(np.append)
def append(b: Builder, arr: Array, values: Array, axis: int | None = None) -> Any:
    return concatenate(b, [arr, values], axis)


@entry(np.block)
def block(b: Builder, arrays: Any) -> Any:
    def joined(nested: Any, depth: int) -> Array:
        if (type(nested) is list) != (depth > 0):
            raise ValueError("List depths are mismatched.")
        if not depth:
            return as_array(b, nested)
        parts = [joined(item, depth - 1) for item in nested]
        rank = max(depth, *(part.ndim for part in parts))
        return concatenate(b, [with_rank(part, rank) for part in parts], -depth)

    depth, first = 0, arrays
    while type(first) is list:
        depth, first = depth + 1, first[0]
    return joined(arrays, depth) if depth else np.copy(traced(b, arrays))


def _range(b: Builder, key: slice) -> Any:
    start, stop, step = slice_parts(b, key)
    is_count = step.dtype.kind == "c"
    return traced(b, linspace(b, start, stop, number_of_points(b, step)) if is_count else arange(b, start, stop, step))


def _pieces(b: Builder, key: Any) -> list[Array]:
    """A slice is a range, and a Python number takes the type of the arrays."""
    given = [
        _range(b, one) if isinstance(one, slice) else traced(b, one) for one in (key if type(key) is tuple else [key])
    ]
    return [one.to(result_type(*given)).array for one in given]


@entry(subscript=np.r_)
def rows(b: Builder, key: Any) -> Any:
    return concatenate(b, [with_rank(one, 1) for one in _pieces(b, key)])


@entry(subscript=np.c_)
def columns(b: Builder, key: Any) -> Any:
    parts = [one if one.ndim > 1 else transposed(with_rank(one, 2)) for one in _pieces(b, key)]
    return concatenate(b, parts, -1)


@entry(np.delete)
def delete(b: Builder, arr: Array, obj: Any, axis: int | None = None) -> Any:
    if not is_number(obj):
        raise CodeError("delete is only supported for one position. Index with a mask instead.")
    source = as_line(b, arr) if axis is None else arr
    size = source.shape[axis := as_axis(b, axis or 0, source.ndim)]
    at = position(b, as_integer(b, obj), size, axis)
    joined = concatenate(b, [part_of(source, axis, ZERO, at), part_of(source, axis, at + 1, size - at - 1)], axis)
    return with_layout_order(b, joined, as_order("A", source.ndim, source))
