"""Sums, products and extremes along axes, and their running forms."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from codegen.expr import BOOL, FLOAT64, INT64, REDUCTIONS, UINT64, DType, identity
from dataflow.algebra.poly import ONE, ZERO, Poly, multiplied
from dataflow.algebra.span import Span
from dataflow.frontend.typed import CodeError, Typed, converted
from dataflow.ir.affine import non_negative
from dataflow.numpy_frontend.arrays import Array, View, cell, element_type, empty
from dataflow.numpy_frontend.builder import Builder, Index
from dataflow.numpy_frontend.elementwise import as_array, broadcast_to
from dataflow.numpy_frontend.library.entries import (
    Axes,
    Operand,
    as_axes,
    delivered,
    entry,
    integer,
    replaced,
    require_positive,
)
from dataflow.numpy_frontend.library.tracing import traced
from dataflow.numpy_frontend.library.views import diagonal_of, reshape, with_new_axes
from dataflow.numpy_frontend.scalars import as_scalar, assignable, is_number
from dataflow.numpy_frontend.shapes import as_axis, flat_position

_OPERATIONS = {name: name for name in REDUCTIONS} | {
    "logical_or": "bitwise_or",
    "logical_and": "bitwise_and",
    "logical_xor": "bitwise_xor",
}
_SHORT_SUM = 128
"""NumPy too adds up so many terms without pairing them."""


def accumulator(b: Builder, shape: Sequence[Poly], start: Typed, order: Sequence[int] | None = None) -> View:
    """New memory that is full of one value, for a map to reduce into."""
    if not shape:
        return cell(b, start, "total")
    totals = empty(b, start.dtype, shape, order and tuple(order), "total")  # type: ignore[arg-type]
    with b.each(shape, order) as index:
        totals.put(index, start)
    return totals


def finished(totals: View) -> Array:
    """An accumulator's contents, as an array that the program may keep."""
    return totals if totals.ndim else as_array(totals.builder, totals.at(()))


def _reduced_axes(b: Builder, axis: Any, array: Array) -> Axes:
    """NumPy lets a number be reduced along its first or last axis, which it does not have."""
    return as_axes(b, axis, max(array.ndim, int(is_number(axis))))[: array.ndim]


def _result_type(ufunc: np.ufunc, array: Array, dtype: DType | None, out: Any) -> DType:
    if dtype is None:
        dtype = array.dtype
        if ufunc in (np.add, np.multiply) and dtype.kind in "iub":
            dtype = UINT64 if dtype.kind == "u" else INT64
        dtype = np.result_type(dtype, out.dtype) if isinstance(out, Array) else dtype
    dtype = element_type(ufunc.resolve_dtypes((dtype, dtype, None))[-1])
    if dtype.kind == "c" and ufunc in (np.minimum, np.maximum):
        raise CodeError("the least and the greatest of complex numbers are not supported. Take abs() or .real first.")
    return dtype


def _working_type(operation: str, array: Array, axes: Axes, dtype: DType) -> DType:
    """Where NumPy keeps a long sum in single precision accurate by adding in pairs, we add in double precision."""
    moving = [axis for axis in array.order if array.shape[axis] != ONE]
    in_pairs = operation == "add" and dtype.kind in "fc" and moving and moving[-1] in axes
    is_short = (multiplied(array.shape[axis] for axis in axes).value or _SHORT_SUM + 1) <= _SHORT_SUM
    return np.result_type(dtype, FLOAT64) if in_pairs and not is_short else dtype


def _reduced(b: Builder, operation: str, array: Array, axes: Axes, start: Typed, mask: Array | None) -> Array:
    if array.selection is not None and axes and mask is None:  # `a[mask].sum()` need not gather the elements
        _, mask, array = array.selection
        axes = tuple(range(array.ndim))
    kept, working = [axis for axis in range(array.ndim) if axis not in axes], start.dtype
    if operation == "add":
        working = _working_type(operation, array, axes, start.dtype)
    order = [kept.index(axis) for axis in array.order if axis in kept]
    totals = accumulator(b, [array.shape[axis] for axis in kept], Typed(converted(start, working)), order)
    with b.each(array.shape, array.order) as index, b.when(mask.at(index).expr) if mask else nullcontext():
        totals.put([index[axis] for axis in kept], Typed(converted(array.at(index), start.dtype)), operation)
    return as_array(b, finished(totals), start.dtype)


@entry(method="ufunc.reduce")
def reduce(
    b: Builder,
    ufunc: np.ufunc,
    array: Array,
    axis: Any = 0,
    dtype: DType | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Array | None = None,
) -> Any:
    name, axes, dtype = ufunc.__name__, _reduced_axes(b, axis, array), _result_type(ufunc, array, dtype, out)
    if initial is None and ufunc.identity is None:
        if where is not None:
            raise ValueError(f"reduction operation {name!r} has no identity, so a where mask needs 'initial'")
        for one in axes:
            require_positive(
                b, array.shape[one], f"zero-size array to reduction operation {name} which has no identity"
            )
    if where is not None and where.dtype != BOOL:
        raise TypeError(f"Cannot cast array data from {where.dtype!r} to dtype('bool') according to the rule 'safe'")
    if operation := _OPERATIONS.get(name):
        start = 0 if operation == "add" and initial is None else initial
        first = Typed(identity(operation, dtype)) if start is None else assignable(b, as_scalar(start), dtype)
        result = _reduced(b, operation, array, axes, first, where and broadcast_to(b, where, array.shape))
    elif len(axes) == 1 and initial is None and where is None:
        result = traced(b, _accumulated(b, ufunc, array, axes[0], dtype)).take(-1, axes[0]).array
    else:
        raise CodeError(f"{name}.reduce is only supported along one axis, and without initial= and where=")
    return delivered(b, with_new_axes(result, axes) if keepdims else result, out, name)


def _register_total(ufunc: np.ufunc, function: Any) -> None:
    @entry(function, method=function.__name__)
    def total(
        b: Builder,
        a: Array,
        axis: Any = None,
        dtype: DType | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Array | None = None,
    ) -> Any:
        return reduce(b, ufunc, a, axis, dtype, out, keepdims, initial, where)


def _register_extreme(ufunc: np.ufunc, *functions: Any) -> None:
    @entry(*functions, method=functions[0].__name__)
    def extreme(
        b: Builder,
        a: Array,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Array | None = None,
    ) -> Any:
        return reduce(b, ufunc, a, axis, None, out, keepdims, initial, where)


def _register_truth(ufunc: np.ufunc, function: Any) -> None:
    @entry(function, method=function.__name__)
    def truth(
        b: Builder, a: Array, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Array | None = None
    ) -> Any:
        return reduce(b, ufunc, a, axis, None, out, keepdims, None, where)


def _register_position(operation: str, function: Any) -> None:
    @entry(function, method=function.__name__)
    def position(b: Builder, a: Array, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
        for one in (axes := _reduced_axes(b, axis, a)):
            require_positive(b, a.shape[one], f"attempt to get {function.__name__} of an empty sequence")
        result = first_extreme(b, operation, a, axes)
        return delivered(b, with_new_axes(result, axes) if keepdims else result, out, function.__name__)


def first_extreme(b: Builder, operation: str, array: Array, axes: Axes) -> Array:
    """Where the first `minimum` or `maximum` is, counted row by row over the axes. A NaN is both."""
    if array.dtype.kind == "c":
        raise CodeError("the least and the greatest of complex numbers are not supported. Take abs() or .real first.")
    kept, sizes = [axis for axis in range(array.ndim) if axis not in axes], tuple(array.shape[axis] for axis in axes)
    result = accumulator(b, [array.shape[axis] for axis in kept], integer(ZERO))
    with b.each(result.shape) as outer:
        best, found = cell(b, Typed(identity(operation, array.dtype)), "best"), cell(b, integer(ZERO), "found")
        with b.in_order(sizes) as inner:
            index = dict(zip((*kept, *axes), (*outer, *inner), strict=True))
            value, old = traced(b, array.at([index[axis] for axis in range(array.ndim)])), traced(b, best.at(()))
            no_better = value <= old if operation == "maximum" else value >= old
            with b.when((~no_better & (old == old)).condition):
                best.put((), value.value)
                found.put((), integer(flat_position(inner, sizes)))
        result.put(outer, found.at(()))
    return finished(result)


def _accumulated(b: Builder, ufunc: Any, array: Array, axis: int, dtype: DType) -> View:
    result, length = empty(b, dtype, array.shape), array.shape[axis]

    def element(source: Array, index: Index) -> Operand:
        return traced(b, source.at(index)).to(dtype)

    not_empty = nullcontext() if b.holds(length - 1) else b.when(non_negative(length - 1))
    with not_empty, b.each(array.shape[:axis]) as outer:
        with b.each(array.shape[axis + 1 :]) as inner:
            result.put(index := (*outer, ZERO, *inner), array.at(index))
        with b.loop(Span(ONE, length - 1)) as at, b.each(array.shape[axis + 1 :]) as inner:
            index = (*outer, at, *inner)
            result.put(index, ufunc(element(result, replaced(index, axis, at - 1)), element(array, index)).value)
    return result


@entry(method="ufunc.accumulate")
def accumulate(
    b: Builder, ufunc: np.ufunc, array: Array, axis: int = 0, dtype: DType | None = None, out: Any = None
) -> Any:
    result = _accumulated(b, ufunc, array, as_axis(b, axis, array.ndim), _result_type(ufunc, array, dtype, out))
    return delivered(b, result, out, ufunc.__name__)


def _register_running(ufunc: np.ufunc, function: Any) -> None:
    @entry(function, method=function.__name__)
    def running(b: Builder, a: Array, axis: int | None = None, dtype: DType | None = None, out: Any = None) -> Any:
        return accumulate(b, ufunc, reshape(b, a, a.size) if axis is None or not a.ndim else a, axis or 0, dtype, out)


_register_total(np.add, np.sum)
_register_total(np.multiply, np.prod)
_register_extreme(np.minimum, np.min, np.amin)
_register_extreme(np.maximum, np.max, np.amax)
_register_truth(np.logical_or, np.any)
_register_truth(np.logical_and, np.all)
_register_position("minimum", np.argmin)
_register_position("maximum", np.argmax)
_register_running(np.add, np.cumsum)
_register_running(np.multiply, np.cumprod)


@entry(np.trace, method="trace")
def trace(b: Builder, a: Array, offset: Poly = ZERO, axis1: int = 0, axis2: int = 1, dtype: DType | None = None) -> Any:
    return reduce(b, np.add, diagonal_of(b, a, offset, axis1, axis2), -1, dtype)


@entry(np.count_nonzero)
def count_nonzero(b: Builder, a: Operand, axis: Any = None, *, keepdims: bool = False) -> Operand:
    return np.sum(a.to(BOOL), axis, keepdims=keepdims)
