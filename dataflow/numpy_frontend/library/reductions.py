"""Sums, products and extremes along axes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from codegen.expr import BOOL, FLOAT64, INT64, REDUCTIONS, UINT64, Const, DType, identity
from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, multiplied
from dataflow.compiler.python.typed import CodeError, Typed, converted
from dataflow.numpy_frontend.core.arrays import Array, View, cell, element_type, empty, stored
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_scalar, assignable, is_number
from dataflow.numpy_frontend.explicit.nodes import Window, new_scalar, place_reduce
from dataflow.numpy_frontend.library import entries
from dataflow.numpy_frontend.library.entries import Axes, Offset, Operand, as_axes, entry
from dataflow.numpy_frontend.library.tracing import traced
from dataflow.numpy_frontend.library.views import diagonal_of, with_new_axes
from dataflow.numpy_frontend.operations.elementwise import as_array, assign, broadcast_to
from dataflow.numpy_frontend.operations.layouts import common_order

OPERATIONS = {name: name for name in REDUCTIONS} | {
    "logical_or": "bitwise_or",
    "logical_and": "bitwise_and",
    "logical_xor": "bitwise_xor",
}
_LAMBDAS = {
    "add": "lambda a, b: a + b", "multiply": "lambda a, b: a * b",
    "minimum": "lambda a, b: min(a, b)", "maximum": "lambda a, b: max(a, b)",
}  # fmt: skip
NO_ORDER = "the least and the greatest of complex numbers are not supported. Take abs() or .real first."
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


def reduced_axes(b: Builder, axis: Any, array: Array) -> Axes:
    """NumPy lets a number be reduced along its first or last axis, which it does not have."""
    return as_axes(b, axis, max(array.ndim, int(is_number(axis))))[: array.ndim]


def reduction_type(ufunc: np.ufunc, array: Array, dtype: DType | None, out: Any) -> DType:
    if dtype is None:
        dtype = array.dtype
        if ufunc in (np.add, np.multiply) and dtype.kind in "iub":
            dtype = UINT64 if dtype.kind == "u" else INT64
        dtype = np.result_type(dtype, out.dtype) if isinstance(out, Array) else dtype
    dtype = element_type(ufunc.resolve_dtypes((dtype, dtype, None))[-1])
    if dtype.kind == "c" and ufunc in (np.minimum, np.maximum):
        raise CodeError(NO_ORDER)
    return dtype


def _working_type(operation: str, array: Array, axes: Axes, dtype: DType) -> DType:
    """Where NumPy keeps a long sum in single precision accurate by adding in pairs, we add in double precision."""
    if dtype == BOOL and operation != "add":
        return np.dtype(np.uint8)  # C compilers do not vectorise reductions of truth values
    moving = [axis for axis in array.order if array.shape[axis] != ONE]
    in_pairs = operation == "add" and dtype.kind in "fc" and moving and moving[-1] in axes
    is_short = (multiplied(array.shape[axis] for axis in axes).value or _SHORT_SUM + 1) <= _SHORT_SUM
    return np.result_type(dtype, FLOAT64) if in_pairs and not is_short else dtype


def _suits_a_node(b: Builder, array: Array, operation: str, dtype: DType) -> bool:
    """Whether a program's graph shows the reduction as a `Reduce`. Of an expression, it stays one map."""
    is_box = isinstance(array, View) and Window.of(b, array).in_container() is not None
    return is_box and operation in _LAMBDAS and dtype != BOOL and np.can_cast(array.dtype, dtype)


def reduced(b: Builder, operation: str, array: Array, axes: Axes, start: Typed, mask: Array | None) -> Array:
    if array.selection is not None and axes and mask is None:  # `a[mask].sum()` need not gather the elements
        _, mask, array = array.selection
        axes = tuple(range(array.ndim))
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    working = _working_type(operation, array, axes, start.dtype)
    visited = common_order(b, [array, mask] if mask else [array]) if len(kept) > 1 else None
    order = [kept.index(axis) for axis in visited or kept if axis in kept]
    shape, first = [array.shape[axis] for axis in kept], converted(start, working)
    is_plain = bool(axes) and mask is None
    if (
        b.dialect.reduce_nodes
        and is_plain
        and isinstance(first, Const)
        and _suits_a_node(b, array, operation, start.dtype)
    ):
        totals = empty(b, working, shape, name="total") if shape else new_scalar(b, "total", working)
        place_reduce(b, _LAMBDAS[operation], stored(b, array), totals, axes, first.value)
        return as_array(b, finished(totals), start.dtype)
    totals = accumulator(b, shape, Typed(first), order)
    with b.each(array.shape, array.order) as index, b.when(mask.at(index).expr) if mask else nullcontext():
        totals.put([index[axis] for axis in kept], Typed(converted(array.at(index), start.dtype)), operation)
    return as_array(b, finished(totals), start.dtype)


def _folded(b: Builder, ufunc: Any, terms: Operand, start: Any) -> Array:
    """Reduce along the first axis, in order, for an operation that is not associative."""
    totals = empty(b, terms.dtype, terms.shape[1:])
    assign(b, totals, terms[0].value if start is None else start)
    with b.loop(Span(ONE if start is None else ZERO, terms.shape[0] - 1)) as at:
        assign(b, totals, ufunc(traced(b, totals), terms[at]).value)
    return totals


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
    name, axes, dtype = ufunc.__name__, reduced_axes(b, axis, array), reduction_type(ufunc, array, dtype, out)
    if b.dialect.loose_ufunc_keywords and isinstance(initial, Array) and initial.ndim:  # one for each result
        found = traced(b, reduce(b, ufunc, array, axis, dtype, None, keepdims, None, where))
        return entries.delivered(b, ufunc(traced(b, initial).to(dtype), found), out, name)
    if initial is None and ufunc.identity is None:
        if where is not None:
            raise ValueError(f"reduction operation {name!r} has no identity, so a where mask needs 'initial'")
        for one in axes:
            b.require_positive(array.shape[one], f"zero-size array to reduction operation {name} which has no identity")
    if where is not None:
        entries.require_cast(where.dtype, BOOL, "safe")
    if operation := OPERATIONS.get(name):
        start = 0 if operation == "add" and initial is None else initial
        first = Typed(identity(operation, dtype)) if start is None else assignable(b, as_scalar(start), dtype)
        result = reduced(b, operation, array, axes, first, where and broadcast_to(b, where, array.shape))
    elif len(axes) == 1 and where is None:
        terms = np.moveaxis(traced(b, array).to(dtype), axes[0], 0)
        start = ufunc.identity if initial is None else initial
        result = entries.laid_out(b, _folded(b, ufunc, terms, start), lambda one: np.add.reduce(one, axes), array)
    else:
        raise CodeError(f"{name}.reduce is only supported along one axis, and without where=")
    return entries.delivered(b, with_new_axes(result, axes) if keepdims else result, out, name)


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


_register_total(np.add, np.sum)
_register_total(np.multiply, np.prod)
_register_extreme(np.minimum, np.min, np.amin)
_register_extreme(np.maximum, np.max, np.amax)
_register_truth(np.logical_or, np.any)
_register_truth(np.logical_and, np.all)


@entry(np.trace, method="trace")
def trace(
    b: Builder, a: Array, offset: Offset = ZERO, axis1: int = 0, axis2: int = 1, dtype: DType | None = None
) -> Any:
    return reduce(b, np.add, diagonal_of(b, a, offset, axis1, axis2), -1, dtype)


@entry(np.count_nonzero)
def count_nonzero(b: Builder, a: Operand, axis: Any = None, *, keepdims: bool = False) -> Operand:
    return np.sum(traced(b, as_array(b, a.array, BOOL)), axis, keepdims=keepdims)
