"""The same elements under another shape."""

import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dataflow.compiler.algebra import ONE, ZERO, Poly, exact_quotient, maximum, multiplied, total
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend.core.arrays import VIEW_OR_COPY, Array, View, copied
from dataflow.numpy_frontend.core.builder import Builder, Index, Shape, shown
from dataflow.numpy_frontend.core.scalars import as_constant, as_integer, as_scalar, is_number

TOO_BIG = "array is too big: its size in bytes does not fit in 64 bits"

_Groups = list[tuple[list[int], list[int]]]
"""Runs of old and of new axes that hold the same elements."""


def as_sizes(b: Builder, value: Any, read: Callable[[Builder, Any], Poly] = as_integer) -> Shape:
    """An integer, or a sequence of them."""
    if isinstance(value, Array) and value.ndim == 1:
        value = [value.at((ZERO + at,)) for at in range(b.constant(value.shape[0], "the length of a shape"))]
    alone = is_number(value) or isinstance(value, Poly | Array)
    return tuple(read(b, size) for size in ([value] if alone else value))


def as_shape(b: Builder, value: Any) -> Shape:
    """The shape of a new array, as the user gave it."""
    for size in (shape := as_sizes(b, value)):
        b.require_non_negative(size, ValueError, "negative dimensions are not allowed")
    return shape


def require_addressable(b: Builder, shape: Sequence[Poly], itemsize: int = 1) -> None:
    """NumPy's limit on any array, also on one that is empty or that is never stored."""
    if not b.is_small(multiplied(size for size in shape if size != 0), 2**62 // itemsize):
        b.require_non_negative(
            2**63 - 1 - multiplied(maximum(1, size) for size in shape) * itemsize, ValueError, TOO_BIG
        )


def as_axis(b: Builder, axis: Any, rank: int) -> int:
    if not -rank <= (number := as_constant(b, axis, "an axis")) < rank:
        raise np.exceptions.AxisError(number, rank)
    return number % rank


def only_element(b: Builder, value: Any, complaint: str) -> Typed:
    if not isinstance(value, Array):
        return as_scalar(value)
    b.require(equal(b.simplified(value.size), 1), ValueError, complaint)
    return value.at((ZERO,) * value.ndim)


def transposed(array: Array, axes: Sequence[int] | None = None) -> Array:
    order = list(reversed(range(array.ndim)) if axes is None else axes)
    if sorted(order) != list(range(array.ndim)):
        raise ValueError("axes don't match array")
    places = [order.index(axis) for axis in range(array.ndim)]
    return array.remapped([array.shape[axis] for axis in order], lambda index: [index[at] for at in places])


def flat_position(index: Sequence[Poly], shape: Shape) -> Poly:
    return total(at * stride for at, stride in zip(index, ir.row_major(shape), strict=True))


def unravelled(position: Poly, shape: Shape) -> Index:
    index: list[Poly] = []
    for size in reversed(shape[1:]):
        index.insert(0, position % size)
        position //= size
    return (position, *index) if shape else ()


def reshaped(b: Builder, array: Array, sizes: Sequence[Poly], in_place: bool = False) -> Array:
    """Reshape in C's order. One size may be -1. As in NumPy, the result is a view unless the strides rule that out."""
    old, new = tuple(map(b.simplified, array.shape)), _completed(b, array, tuple(map(b.simplified, sizes)))
    groups = _groups(old, new, operator.eq)
    if any(len(before) > 1 for before, _ in groups):
        if not isinstance(array, View):
            array = copied(b, array, tuple(range(array.ndim)))
        elif b.assumptions.value_of(count := multiplied(old)) == 0 and b.same(count, 0):
            return array.remapped(new, lambda index: (ZERO,) * len(old))
        elif not all(_is_packed(b, array, before) for before, _ in groups):
            old = tuple(ONE if b.same(size, 1) else size for size in old)
            groups = _groups(old, new, b.same)
            array = _evenly_spaced(b, array, new, groups, in_place)

    def place(index: Index) -> Index:
        found = dict.fromkeys(range(len(old)), ZERO)
        for before, after in groups:
            position = flat_position([index[axis] for axis in after], tuple(new[axis] for axis in after))
            found.update(zip(before, unravelled(position, tuple(old[axis] for axis in before)), strict=True))
        return tuple(found.values())

    return array.remapped(new, place)


def _completed(b: Builder, array: Array, sizes: Shape) -> Shape:
    count = b.simplified(array.size)
    message = "cannot reshape array of size ", count, " into shape ", *shown(sizes)
    unknown = [axis for axis, size in enumerate(sizes) if not b.holds(size) and b.holds(-size - 1)]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    known = [size for axis, size in enumerate(sizes) if axis not in unknown]
    for size in known:
        b.require_non_negative(size - len(unknown), ValueError, *message)
    if unknown:
        missing = exact_quotient(count, others := multiplied(known))
        if missing is None:
            missing = b.simplified(count // (others if b.holds(others - 1) else maximum(1, others)))
        sizes = (*sizes[: unknown[0]], missing, *sizes[unknown[0] + 1 :])
    b.require_same(multiplied(sizes), count, *message)
    return tuple(map(b.simplified, sizes))


def _groups(old: Shape, new: Shape, same: Callable[[Poly, Poly], bool]) -> _Groups:
    """Cut both shapes into the shortest runs of axes that provably hold the same elements, without axes of 1."""
    before, after = ([axis for axis, size in enumerate(shape) if size != ONE] for shape in (old, new))
    groups = []
    while before and after:
        cuts = ((m, n) for m in range(1, len(before)) for n in range(1, len(after)))
        alike = ((m, n) for m, n in cuts if same(_count(old, before[:m]), _count(new, after[:n])))
        m, n = next(alike, (len(before), len(after)))
        groups.append((before[:m], after[:n]))
        before, after = before[m:], after[n:]
    return groups


def _count(shape: Shape, axes: list[int]) -> Poly:
    return multiplied(shape[axis] for axis in axes)


def _gaps(view: View, axes: list[int]) -> list[Poly]:
    """What lies between the end of each axis and the next step along the one before it."""
    if (strides := view.element_strides()) is None:
        raise CodeError("this view cannot be reshaped. Take a .copy() of it.")
    return [strides[outer] - strides[inner] * view.shape[inner] for outer, inner in pairwise(axes)]


def _is_packed(b: Builder, view: View, axes: list[int]) -> bool:
    return all(b.simplified(gap) == 0 for gap in _gaps(view, axes))


def _evenly_spaced(b: Builder, view: View, new: Shape, groups: _Groups, in_place: bool) -> View:
    """The view if each group of its axes is evenly spaced, and otherwise a copy."""
    is_view, is_copy = True, False
    for before, after in groups:
        axes = [axis for axis in before if not b.same(view.shape[axis], 1)]
        sizes = [*(view.shape[axis] for axis in before), *(new[axis] for axis in after)]
        is_shortest = len(after) == 1 or all(b.assumptions.value_of(size) is not None for size in sizes)
        for gap in (gap for gap in _gaps(view, axes) if not b.same(gap, 0)):
            is_open = b.assumptions.value_of(b.simplified(gap)) is not None or b.holds(gap - 1) or b.holds(-gap - 1)
            is_copy |= is_shortest and is_open and all(b.holds(view.shape[axis] - 2) for axis in axes)
            is_view = False
    if is_view:
        return view
    if in_place:
        raise AttributeError("Incompatible shape for in-place modification. Use .reshape() to make a copy.")
    copy = copied(b, view, tuple(range(view.ndim)))
    if not is_copy:
        copy.memory.twin, copy.memory.write_error = view.memory, VIEW_OR_COPY
    return copy
