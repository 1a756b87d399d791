"""Arrays made of others, end to end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from codegen.expr import DType
from dataflow.algebra.poly import ONE, ZERO, total
from dataflow.frontend.typed import CodeError
from dataflow.numpy_frontend.arrays import Array, View, empty
from dataflow.numpy_frontend.builder import Builder, Index
from dataflow.numpy_frontend.elementwise import as_array
from dataflow.numpy_frontend.indexing import position
from dataflow.numpy_frontend.library.entries import (
    delivered,
    entry,
    replaced,
    require_shape,
)
from dataflow.numpy_frontend.library.ranges import mgrid
from dataflow.numpy_frontend.library.tracing import np, result_type, traced
from dataflow.numpy_frontend.library.views import as_line, atleast_3d, part_of, with_new_axes, with_rank
from dataflow.numpy_frontend.scalars import as_integer, is_number
from dataflow.numpy_frontend.shapes import as_axis, transposed


def write(b: Builder, target: View, element: Callable[[Index], Any]) -> None:
    with b.each(target.shape, target.order) as index:
        target.put(index, element(index))


@entry(np.concatenate, np.concat)
def concatenate(
    b: Builder, arrays: list[Array], /, axis: int | None = 0, out: Any = None, *, dtype: DType | None = None
) -> Any:
    if not arrays:
        raise ValueError("need at least one array to concatenate")
    if axis is None:
        arrays = [as_line(b, one) for one in arrays]
    if not (first := arrays[0]).ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis, dtype = as_axis(b, axis or 0, first.ndim), dtype or np.result_type(*(one.dtype for one in arrays))
    for number, one in enumerate(arrays):
        length = one.shape[axis] if one.ndim == first.ndim else ZERO
        require_shape(b, one, replaced(first.shape, axis, length), f"the array at index {number} of those to join")
        if not np.can_cast(one.dtype, dtype, "same_kind"):
            raise TypeError(f"Cannot cast array data from {one.dtype!r} to {dtype!r} according to the rule 'same_kind'")
    alike = all(one.order == first.order and ONE not in one.shape for one in arrays)
    shape = replaced(first.shape, axis, total(one.shape[axis] for one in arrays))
    result, start = empty(b, dtype, shape, first.order if alike else None), ZERO
    for one in arrays:
        write(b, part_of(result, axis, start, b.simplified(one.shape[axis])), one.at)
        start += one.shape[axis]
    return delivered(b, result, out, "concatenate")


@entry(np.stack)
def stack(b: Builder, arrays: list[Array], axis: int = 0, out: Any = None, *, dtype: DType | None = None) -> Any:
    return concatenate(
        b, [with_new_axes(one, [as_axis(b, axis, one.ndim + 1)]) for one in arrays], axis, out, dtype=dtype
    )


@entry(np.hstack)
def hstack(b: Builder, tup: list[Array], *, dtype: DType | None = None) -> Any:
    return concatenate(b, [with_rank(one, 1) for one in tup], int(bool(tup) and tup[0].ndim > 1), dtype=dtype)


@entry(np.vstack)
def vstack(b: Builder, tup: list[Array], *, dtype: DType | None = None) -> Any:
    return concatenate(b, [with_rank(one, 2) for one in tup], dtype=dtype)


@entry(np.dstack)
def dstack(b: Builder, tup: list[Array]) -> Any:
    return concatenate(b, [atleast_3d(b, one) for one in tup], 2)


@entry(np.column_stack)
def column_stack(b: Builder, tup: list[Array]) -> Any:
    return concatenate(b, [one if one.ndim > 1 else transposed(with_rank(one, 2)) for one in tup], 1)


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


def _pieces(b: Builder, key: Any) -> list[Array]:
    """A slice is a range, and a Python number takes the type of the arrays."""
    given = [
        traced(b, mgrid(b, one) if isinstance(one, slice) else one) for one in (key if type(key) is tuple else [key])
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
    return concatenate(b, [part_of(source, axis, ZERO, at), part_of(source, axis, at + 1, size - at - 1)], axis)
