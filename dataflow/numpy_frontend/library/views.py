"""Functions that look at the same elements in another way, and those that ask about an array's shape."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dataflow.compiler.algebra import ONE, ZERO, Poly, maximum, minimum
from dataflow.compiler.python.typed import Nature, Typed
from dataflow.numpy_frontend.core.arrays import Array, View, copied, stored
from dataflow.numpy_frontend.core.builder import Builder, Index, Shape
from dataflow.numpy_frontend.core.scalars import as_constant, is_number
from dataflow.numpy_frontend.library.entries import Offset, Operand, Prototype, as_axes, entry, is_one, one_of, replaced
from dataflow.numpy_frontend.library.tracing import traced
from dataflow.numpy_frontend.operations import elementwise, shapes
from dataflow.numpy_frontend.operations.indexing import get_item
from dataflow.numpy_frontend.operations.layouts import is_row_by_row
from dataflow.numpy_frontend.operations.shapes import as_axis, as_sizes, reshaped, transposed


def part_of(array: Array, axis: int, start: Poly, size: Poly) -> Any:
    """A slice that is known to be inside the array."""
    return array.remapped(replaced(array.shape, axis, size), lambda at: replaced(at, axis, at[axis] + start))


def with_new_axes(array: Array, axes: Sequence[int]) -> Array:
    """A view with axes of length 1 at these places of the result."""
    sizes, rank = iter(array.shape), array.ndim + len(axes)
    shape = [ONE if axis in axes else next(sizes) for axis in range(rank)]
    return array.remapped(shape, lambda index: [at for axis, at in enumerate(index) if axis not in axes])


def with_rank(array: Array, rank: int) -> Array:
    return with_new_axes(array, range(rank - array.ndim)) if array.ndim < rank else array


def _scalar_if_given(given: Operand, result: Array) -> Array | Typed:
    """A NumPy scalar that is rearranged into no axes stays a scalar. A Python number becomes an array."""
    is_scalar = isinstance(given.value, Typed) and given.value.nature is Nature.STRONG
    return elementwise.unwrapped(result) if is_scalar else result


def _read_only(array: Array) -> Array:
    return View(array.memory, array.shape, array.index, array.part, False) if isinstance(array, View) else array


@entry(np.shape)
def shape(b: Builder, a: Prototype) -> Shape:
    return a.shape


@entry(np.ndim)
def ndim(b: Builder, a: Prototype) -> int:
    return a.ndim


@entry(np.size)
def size(b: Builder, a: Prototype, axis: int | None = None) -> Poly:
    return a.size if axis is None else a.shape[as_axis(b, axis, a.ndim)]


@entry(np.isscalar)
def is_scalar(b: Builder, element: Any) -> bool:
    return is_number(element) or isinstance(element, str)


@entry(np.iscomplexobj)
def is_complex(b: Builder, x: Prototype) -> bool:
    return x.dtype.kind == "c"


@entry(np.isrealobj)
def is_real(b: Builder, x: Prototype) -> bool:
    return x.dtype.kind != "c"


def _reshape(b: Builder, a: Array, shape: Any, order: str) -> Array:
    sizes = as_sizes(b, shape)
    if b.assumptions.value_of(b.simplified(a.size)) == 0:  # otherwise the number of elements limits each size
        shapes.require_addressable(b, sizes, a.dtype.itemsize)
    if one_of(order, "order", "C", "F") == "C":
        return reshaped(b, a, sizes)
    return transposed(reshaped(b, transposed(a), sizes[::-1]))


@entry(np.reshape)
def reshape(b: Builder, a: Operand, shape: Any, order: str = "C") -> Array | Typed:
    return _scalar_if_given(a, _reshape(b, a.array, shape, order))


@entry(method="reshape")
def reshape_method(b: Builder, a: Operand, first: Any, /, *others: Any, order: str = "C") -> Array | Typed:
    return reshape(b, a, (first, *others) if others else first, order)


@entry(np.ravel, method="ravel")
def ravel(b: Builder, a: Array, order: str = "C") -> Array:
    """Unlike `reshape`, it copies unless the elements are neighbours."""
    flat = _reshape(b, a, a.size, order)
    if not isinstance(flat, View) or b.same(flat.size, 1):
        return flat
    strides = flat.element_strides()
    return flat if strides and not flat.part and b.same(strides[0], 1) else copied(b, flat)


@entry(method="flatten")
def flatten(b: Builder, a: Array, order: str = "C") -> Array:
    source = a if one_of(order, "order", "C", "F") == "C" else transposed(a)
    return reshaped(b, copied(b, source, tuple(range(a.ndim))), [a.size])


def as_line(b: Builder, a: Array) -> Array:
    """The array flattened, only for reading: it may be a view where NumPy copies, or the reverse."""
    return reshaped(b, a, [a.size]) if a.ndim < 2 or is_row_by_row(b, a) else flatten(b, a)


@entry(np.transpose, np.permute_dims)
def transpose(b: Builder, a: Operand, axes: Any = None) -> Any:
    return _scalar_if_given(a, transposed(a.array, None if axes is None else as_axes(b, axes, a.ndim)))


@entry(method="transpose", attribute="T")
def transpose_method(b: Builder, a: Any, /, *axes: Any) -> Any:
    return a if is_number(a) and not axes else transpose(b, traced(b, a), axes[0] if len(axes) == 1 else axes or None)


@entry(np.swapaxes, method="swapaxes")
def swapaxes(b: Builder, a: Array, axis1: int, axis2: int) -> Array:
    first, second = as_axis(b, axis1, a.ndim), as_axis(b, axis2, a.ndim)
    return transposed(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@entry(np.matrix_transpose, attribute="mT")
def matrix_transpose(b: Builder, x: Array) -> Array:
    return swapaxes(b, x, -1, -2)


@entry(np.moveaxis)
def moveaxis(b: Builder, a: Operand, source: Any, destination: Any) -> Array | Typed:
    return _scalar_if_given(a, with_axes_moved(b, a.array, source, destination))


def with_axes_moved(b: Builder, a: Array, source: Any, destination: Any) -> Array:
    moved = dict(zip(as_axes(b, destination, a.ndim), as_axes(b, source, a.ndim), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transposed(a, [moved[axis] if axis in moved else next(others) for axis in range(a.ndim)])


@entry(np.expand_dims)
def expand_dims(b: Builder, a: Array, axis: Any) -> Array:
    return with_new_axes(a, as_axes(b, axis, a.ndim + len(as_sizes(b, axis))))


@entry(np.squeeze, method="squeeze")
def squeeze(b: Builder, a: Operand, axis: Any = None) -> Array | Typed:
    axes = [one for one in as_axes(b, axis, a.ndim) if axis is not None or is_one(b, a.shape[one])]
    for one in axes:
        b.require_same(a.shape[one], ONE, "cannot select an axis to squeeze out which has size not equal to one")
    kept = [one for one in range(a.ndim) if one not in axes]
    result = a.array.remapped(
        [a.shape[one] for one in kept], lambda at: [at[kept.index(n)] if n in kept else ZERO for n in range(a.ndim)]
    )
    return _scalar_if_given(a, result)


@entry(np.atleast_1d)
def atleast_1d(b: Builder, a: Array, /) -> Array:
    return with_rank(a, 1)


@entry(np.atleast_2d)
def atleast_2d(b: Builder, a: Array, /) -> Array:
    return with_rank(a, 2)


@entry(np.atleast_3d)
def atleast_3d(b: Builder, a: Array, /) -> Array:
    return with_new_axes(with_rank(a, 2), [2]) if a.ndim < 3 else a


@entry(np.broadcast_to)
def broadcast_to(b: Builder, array: Array, shape: Shape) -> Array:
    shapes.require_addressable(b, shape, array.dtype.itemsize)
    return _read_only(elementwise.broadcast_to(b, stored(b, array), shape))


@entry(np.flip)
def flip(b: Builder, m: Array, axis: Any = None) -> Array | Typed:
    axes = as_axes(b, axis, m.ndim)
    return get_item(b, m, tuple(slice(None, None, -1 if one in axes else 1) for one in range(m.ndim)))


@entry(np.flipud)
def flipud(b: Builder, m: Array) -> Array | Typed:
    return flip(b, m, 0)


@entry(np.fliplr)
def fliplr(b: Builder, m: Array) -> Array | Typed:
    return flip(b, m, 1)


@entry(np.rot90)
def rot90(b: Builder, m: Operand, k: int = 1, axes: Any = (0, 1)) -> Operand:
    first, second = as_axes(b, axes, m.ndim)
    for _ in range(k % 4):
        m = np.swapaxes(np.flip(m, second), first, second)
    return m


def diagonal_of(b: Builder, a: Array, offset: Poly, axis1: int, axis2: int) -> Array:
    """The diagonals, along a new last axis. Unlike NumPy's, the view may be written."""
    rows, columns = as_axes(b, (axis1, axis2), a.ndim)
    matrices = with_axes_moved(b, a, (rows, columns), (-2, -1))
    down, right = (ZERO, offset) if b.holds(offset) else (maximum(0, -offset), maximum(0, offset))
    length = minimum(a.shape[rows] - down, a.shape[columns] - right)
    shape = *matrices.shape[:-2], b.simplified(b.at_least_zero(length))
    return matrices.remapped(shape, lambda at: (*at[:-1], at[-1] + down, at[-1] + right))


@entry(np.diagonal, method="diagonal")
def diagonal(b: Builder, a: Array, offset: Offset = ZERO, axis1: int = 0, axis2: int = 1) -> Array:
    view = diagonal_of(b, a, offset, axis1, axis2)
    return _read_only(stored(b, view))


@entry(sliding_window_view)
def sliding_windows(b: Builder, x: Array, window_shape: Any, axis: Any = None) -> Array:
    widths, shape = shapes.as_shape(b, window_shape), list(x.shape)
    axes = range(x.ndim) if axis is None else [as_axis(b, one, x.ndim) for one in as_sizes(b, axis)]
    if len(axes) != len(widths):
        raise ValueError("window_shape must have one length for each axis")
    for one, width in zip(axes, widths, strict=True):
        shape[one] -= width - 1
        b.require_positive(shape[one], "window shape cannot be larger than input array shape")

    def place(index: Index) -> list[Poly]:
        found = list(index[: x.ndim])
        for one, within in zip(axes, index[x.ndim :], strict=True):
            found[one] += within
        return found

    return _read_only(stored(b, x).remapped((*shape, *widths), place))


@entry(np.array_split)
def array_split(b: Builder, ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    length = ary.shape[axis := as_axis(b, axis, ary.ndim)]
    if not is_number(indices_or_sections):
        ends = pairwise([None, *as_sizes(b, indices_or_sections), None])
        return [get_item(b, ary, (*[slice(None)] * axis, slice(*pair))) for pair in ends]
    if (count := as_constant(b, indices_or_sections, "the number of sections")) <= 0:
        raise ValueError("number sections must be larger than 0.")
    longer = ZERO if b.same(length % count, 0) else length % count
    starts = [length // count * at + minimum(at, longer) for at in range(count + 1)]
    return [part_of(ary, axis, start, stop - start) for start, stop in pairwise(starts)]


@entry(np.split)
def split(b: Builder, ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    parts = array_split(b, ary, indices_or_sections, axis)
    if is_number(indices_or_sections):
        b.require_same(ary.shape[axis] % len(parts), ZERO, "array split does not result in an equal division")
    return parts


@entry(np.hsplit)
def hsplit(b: Builder, ary: Array, indices_or_sections: Any) -> list[Any]:
    return split(b, ary, indices_or_sections, int(ary.ndim > 1))


@entry(np.vsplit)
def vsplit(b: Builder, ary: Array, indices_or_sections: Any) -> list[Any]:
    if ary.ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(b, ary, indices_or_sections)


@entry(np.dsplit)
def dsplit(b: Builder, ary: Array, indices_or_sections: Any) -> list[Any]:
    if ary.ndim < 3:
        raise ValueError("dsplit only works on arrays of 3 or more dimensions")
    return split(b, ary, indices_or_sections, 2)
