"""Running totals, and totals of segments."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from codegen.expr import INT64, DType
from dataflow.compiler.algebra import ONE, ZERO, Span, minimum
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import Array, View, empty
from dataflow.numpy_frontend.core.builder import Builder, Index
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.library.entries import Operand, delivered, entry, laid_out, replaced
from dataflow.numpy_frontend.library.reductions import OPERATIONS, reduction_type
from dataflow.numpy_frontend.library.tracing import np, traced
from dataflow.numpy_frontend.library.views import as_line
from dataflow.numpy_frontend.operations.shapes import as_axis


def _accumulated(b: Builder, ufunc: Any, array: Array, axis: int, dtype: DType) -> View:
    result, length = empty(b, dtype, array.shape, array.order), array.shape[axis]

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
    result = _accumulated(b, ufunc, array, as_axis(b, axis, array.ndim), reduction_type(ufunc, array, dtype, out))
    return delivered(b, laid_out(b, result, lambda one: np.add.accumulate(one, axis), array), out, ufunc.__name__)


@entry(method="ufunc.reduceat")
def reduceat(
    b: Builder, ufunc: np.ufunc, array: Array, indices: Operand, axis: int = 0, dtype: DType | None = None
) -> Operand:
    if indices.ndim != 1 or ufunc.__name__ not in OPERATIONS:
        raise CodeError("reduceat takes a vector of indices, and a ufunc whose operands may be regrouped")
    terms, starts = np.moveaxis(traced(b, array), axis, 0).array, indices.kept()
    size, count, dtype = terms.shape[0], starts.shape[0], reduction_type(ufunc, array, dtype, None)
    b.require(np.all((starts >= 0) & (starts < size)).condition, IndexError, "reduceat: an index is out of bounds")
    result = empty(b, dtype, (count, *terms.shape[1:]))
    with b.each((count,)) as (at,):
        first = as_integer(b, starts.array.at((at,)), "an index")
        following = traced(b, starts.array.at((minimum(at + 1, count - 1),))).to(INT64)
        stop = as_integer(b, np.where(traced(b, at + 1) == count, size, following).value)
        result.subarray(at).fill(lambda inner: terms.at((first, *inner)))
        with b.loop(Span(first + 1, stop - 1)) as term, b.each(terms.shape[1:]) as inner:
            result.put((at, *inner), terms.at((term, *inner)), OPERATIONS[ufunc.__name__])
    moved = np.moveaxis(traced(b, result), 0, axis)
    return laid_out(b, moved, lambda one: np.add.reduceat(one, [0, 0], axis), array)


def _register_running(ufunc: np.ufunc, function: Any) -> None:
    @entry(function, method=function.__name__)
    def running(b: Builder, a: Array, axis: int | None = None, dtype: DType | None = None, out: Any = None) -> Any:
        return accumulate(b, ufunc, as_line(b, a) if axis is None or not a.ndim else a, axis or 0, dtype, out)


_register_running(np.add, np.cumsum)
_register_running(np.multiply, np.cumprod)
