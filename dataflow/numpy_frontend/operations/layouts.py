"""How NumPy lays a new array out. That decides whether a later `ravel` or `reshape` is a view, and so where writes go.

As for types, NumPy itself is asked: the function is run on tiny stand-ins that lie in memory as the operands do.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dataflow.compiler.algebra import ONE, Poly
from dataflow.numpy_frontend.core.arrays import Array, Computed, Order, View, computed, packed_strides
from dataflow.numpy_frontend.core.builder import Builder


def moving_axes(b: Builder, shape: Sequence[Poly], order: Order) -> list[int]:
    """The axes in that order, without those of length 1, whose place in it means nothing."""
    return [axis for axis in order if b.simplified(shape[axis]) != ONE]


def _is_row_major(b: Builder, shape: Sequence[Poly], order: Order) -> bool:
    axes = moving_axes(b, shape, order)
    return axes == sorted(axes)


def _repeating_axes(b: Builder, array: Array) -> list[int]:
    """The axes with a stride of 0, as after `np.broadcast_to`."""
    if not isinstance(array, View) or (strides := array.element_strides()) is None:
        return []
    container = array.memory.container
    lengths = {name for size in (*container.shape, *array.shape) for name in size.symbols}
    given = b.assumptions.sizes - lengths  # an argument's own strides
    return [
        axis
        for axis in moving_axes(b, array.shape, array.order)
        if (stride := strides[axis]) == 0 or (stride.symbols & given and b.same(stride, 0))
    ]


def is_packed(b: Builder, array: Array, order: Order | None = None, guard: bool = True) -> bool:
    """Whether its elements are neighbours in memory, with the axes in this order or else in its own.

    With `guard`, the answer may rest on this call's sizes and strides, which later calls are then checked for.
    """
    if not isinstance(array, View):
        return not (isinstance(array, Computed) and array.is_strided)
    if array.part or (strides := array.element_strides()) is None:
        return False
    same = b.same if guard else lambda left, right: b.simplified(left - right) == 0
    axes = zip(strides, packed_strides(array.shape, order or array.order), array.shape, strict=True)
    return all(same(own, packed) or same(size, 1) for own, packed, size in axes)


def is_row_by_row(b: Builder, array: Array) -> bool:
    """Whether it is in memory, and packed in C's order."""
    return isinstance(array, View) and is_packed(b, array, tuple(range(array.ndim)))


def is_column_major(b: Builder, array: Array) -> bool:
    """Whether it is contiguous in Fortran's order, and not also in C's."""
    if _is_row_major(b, array.shape, array.order):
        return False
    return bool(_stand_in(b, array, 2, exact=True).flags.fnc)


def _stand_in(b: Builder, array: Array, length: int, exact: bool) -> np.ndarray:
    """A tiny NumPy array with the same layout. An `exact` one also has the same gaps and axes of 1, under guards."""
    shape = [1 if (b.same(size, 1) if exact else b.simplified(size) == ONE) else length for size in array.shape]
    repeating, gap = _repeating_axes(b, array), 2 if exact and not is_packed(b, array) else 1
    held = [1 if axis in repeating else shape[axis] for axis in array.order]
    values = np.ones((*held, gap), array.dtype)[..., 0].transpose(np.argsort(array.order))
    return np.broadcast_to(values, shape) if repeating else values


def numpy_order(b: Builder, function: Callable[..., Any], *arrays: Array, length: int = 2) -> Order | None:
    """The order of what a function of NumPy's makes of such arrays. None if only a run can tell that they fit."""

    def answer(exact: bool) -> Order | None:
        stand_ins = [_stand_in(b, array, length, exact) for array in arrays]
        try:
            with warnings.catch_warnings(action="ignore"):
                result = np.asarray(function(*stand_ins))
        except ValueError:
            return None
        moving = iter(sorted(np.flatnonzero(np.array(result.shape) != 1).tolist(), key=lambda at: -result.strides[at]))
        return tuple(axis if size == 1 else next(moving) for axis, size in enumerate(result.shape))

    # Row by row in and out is the common case. It holds for all sizes, so it needs no guards.
    if all(_is_row_major(b, array.shape, array.order) for array in arrays):
        order = answer(exact=False)
        if order is None or list(order) == sorted(order):
            return order
    return answer(exact=True)


def common_order(b: Builder, arrays: Sequence[Array]) -> Order | None:
    """The axis order of a ufunc's result: that of its operands, or row by row (None) where they disagree."""
    if all(_is_row_major(b, array.shape, array.order) for array in arrays):
        return None
    alike = {(array.order, tuple(moving_axes(b, array.shape, array.order))) for array in arrays}
    if len(alike) == 1 and not any(_repeating_axes(b, array) for array in arrays):
        return arrays[0].order
    return numpy_order(b, lambda *operands: np.nditer([*operands, None]).operands[-1], *arrays)


def copy_order(b: Builder, array: Array, letter: str = "K") -> Order:
    """The axis order of a copy that is made with `order="K"` or `order="A"`."""
    if letter == "A":
        return tuple(range(array.ndim))[:: -1 if is_column_major(b, array) else 1]
    if array.ndim < 2 or not _repeating_axes(b, array):
        return array.order
    return numpy_order(b, np.empty_like, array) or array.order


def with_layout_order(b: Builder, array: Array, order: Order | None) -> Array:
    """A new array's values with another axis order. None is row by row. Nothing else may refer to the array."""
    order = order or tuple(range(array.ndim))
    if moving_axes(b, array.shape, order) == moving_axes(b, array.shape, array.order):
        return array
    return computed(b, array.dtype, array.shape, array.at, order, cheap=isinstance(array, View))
