"""New arrays, copies, casts, and functions that fill an array."""

from __future__ import annotations

from typing import Any

from codegen.expr import BOOL, FLOAT64, DType
from dataflow.compiler.algebra import ONE, ZERO, Poly, minimum
from dataflow.compiler.ir.affine import equal, non_negative
from dataflow.compiler.python.typed import Typed, literal
from dataflow.numpy_frontend.core import arrays
from dataflow.numpy_frontend.core.arrays import Array, Order, View, computed, same_buffer, stored
from dataflow.numpy_frontend.core.builder import Builder, Index, Shape
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number
from dataflow.numpy_frontend.library import entries
from dataflow.numpy_frontend.library.entries import ExactOffset, Offset, Operand, Prototype, as_order, entry
from dataflow.numpy_frontend.library.tracing import np, result_type, traced
from dataflow.numpy_frontend.library.views import as_line, ravel, with_rank
from dataflow.numpy_frontend.operations.elementwise import as_array, assign, fitting, store_result, where
from dataflow.numpy_frontend.operations.layouts import is_row_by_row
from dataflow.numpy_frontend.operations.shapes import as_shape, require_addressable, reshaped, transposed


def _filled(b: Builder, shape: Shape, value: Any, dtype: DType, order: Order) -> Array:
    require_addressable(b, shape, dtype.itemsize)
    return computed(b, dtype, shape, fitting(b, value, dtype, shape).at, order, cheap=True)


@entry(np.empty, reads=int)
def empty(b: Builder, shape: Shape, dtype: DType = FLOAT64, order: str = "C") -> Array:
    require_addressable(b, shape, dtype.itemsize)
    return arrays.empty(b, dtype, shape, as_order(order, len(shape)), zeroed=True)


@entry(np.ndarray)
def ndarray(b: Builder, shape: Shape, dtype: DType = FLOAT64, *, order: str = "C") -> Array:
    return empty(b, shape, dtype, order)


@entry(np.full)
def full(b: Builder, shape: Shape, fill_value: Any, dtype: DType | None = None, order: str = "C") -> Array:
    return _filled(b, shape, fill_value, dtype or traced(b, fill_value).dtype, as_order(order, len(shape)))


@entry(np.empty_like)
def empty_like(
    b: Builder, prototype: Prototype, dtype: DType | None = None, order: str = "K", *, shape: Shape | None = None
) -> Array:
    shape = prototype.shape if shape is None else shape
    require_addressable(b, shape, (dtype or prototype.dtype).itemsize)
    return arrays.empty(b, dtype or prototype.dtype, shape, as_order(order, len(shape), prototype), zeroed=True)


@entry(np.full_like, casts=True)
def full_like(
    b: Builder,
    a: Prototype,
    fill_value: Any,
    dtype: DType | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
) -> Array:
    shape = a.shape if shape is None else shape
    return _filled(b, shape, fill_value, dtype or a.dtype, as_order(order, len(shape), a))


def _register_constant(value: int, function: Any, function_like: Any) -> None:
    @entry(function, reads=int)
    def constant(b: Builder, shape: Shape, dtype: DType = FLOAT64, order: str = "C") -> Array:
        return full(b, shape, value, dtype, order)

    @entry(function_like)
    def constant_like(
        b: Builder, a: Prototype, dtype: DType | None = None, order: str = "K", *, shape: Shape | None = None
    ) -> Array:
        return full_like(b, a, value, dtype, order, shape=shape)


_register_constant(0, np.zeros, np.zeros_like)
_register_constant(1, np.ones, np.ones_like)


@entry(np.eye)
def eye(b: Builder, N: Poly, M: Poly | None = None, k: Offset = ZERO, dtype: DType = FLOAT64) -> Array:
    require_addressable(b, shape := as_shape(b, (N, N if M is None else M)), dtype.itemsize)
    return computed(b, dtype, shape, lambda at: Typed(equal(at[0] + k, at[1])))


@entry(np.identity)
def identity(b: Builder, n: Poly, dtype: DType = FLOAT64) -> Array:
    return eye(b, n, dtype=dtype)


@entry(np.tri)
def tri(b: Builder, N: Poly, M: Poly | None = None, k: ExactOffset = ZERO, dtype: DType = FLOAT64) -> Array:
    shape = b.at_least_zero(N), b.at_least_zero(N if M is None else M)
    require_addressable(b, shape, dtype.itemsize)
    return computed(b, dtype, shape, lambda at: Typed(non_negative(at[0] + k - at[1])), cheap=True)


@entry(np.tril)
def tril(b: Builder, m: Operand, k: ExactOffset = ZERO) -> Operand:
    return np.where(traced(b, tri(b, m.shape[-2:][0], m.shape[-1], k, BOOL)), m, m.dtype.type(0))


@entry(np.triu)
def triu(b: Builder, m: Operand, k: ExactOffset = ZERO) -> Operand:
    return np.where(traced(b, tri(b, m.shape[-2:][0], m.shape[-1], k - 1, BOOL)), m.dtype.type(0), m)


@entry(np.diag)
def diag(b: Builder, v: Array, k: int = 0) -> Array:
    if v.ndim == 2:
        return np.diagonal(traced(b, v), k).array
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    values, size = stored(b, v), v.size + abs(k)
    require_addressable(b, (size, size), v.dtype.itemsize)
    if not b.holds(v.size - 1):  # the formula below reads an element of `v` everywhere
        matrix = stored(b, full(b, (size, size), 0, v.dtype))
        with b.each(v.shape) as (at,):
            matrix.put((at + max(-k, 0), at + max(k, 0)), values.at((at,)))
        return matrix

    def element(index: Index) -> Typed:
        value = values.at((minimum(index[k < 0], v.size - 1),))
        return where(Typed(equal(index[0] + k, index[1])), value, literal(0), v.dtype)

    return computed(b, v.dtype, (size, size), element)


def _copy(b: Builder, a: Array, dtype: DType | None, order: Any) -> Array:
    return computed(b, dtype or a.dtype, a.shape, a.at, as_order(order, a.ndim, a))


@entry(np.copy)
def copy(b: Builder, a: Array, order: str = "K") -> Array:
    return _copy(b, a, None, order)


@entry(method="copy")
def copy_method(b: Builder, a: Any, order: str = "C") -> Any:
    return a if is_number(a) else _copy(b, a, None, order)


@entry(np.astype, method="astype")
def astype(b: Builder, a: Any, dtype: DType, order: str = "K", casting: Any = "unsafe", *, copy: bool = True) -> Any:
    source = as_array(b, a)
    entries.require_cast(source.dtype, dtype, casting)
    result = _copy(b, source, dtype, order) if copy else asarray(b, source, dtype, order)
    return as_scalar(result) if is_number(a) else result


@entry(np.asarray, np.asanyarray, converts=True)
def asarray(b: Builder, a: Any, dtype: DType | None = None, order: str | None = None) -> Array:
    """It only copies if the type or the layout has to change."""
    source = as_array(b, a, dtype)
    if entries.one_of(order, "order", None, "K", "A", "C", "F") not in ("C", "F") or not source.ndim:
        return source
    rows = source if order == "C" else transposed(source)
    packed = reshaped(b, ravel(b, rows), rows.shape)
    if same_buffer(packed, source):
        return source
    return packed if order == "C" else transposed(packed)


@entry(np.array, converts=True)
def array(
    b: Builder, object: Any, dtype: DType | None = None, *, copy: bool | None = True, order: str = "K", ndmin: int = 0
) -> Array:
    if copy and isinstance(object, Array):
        return with_rank(_copy(b, object, dtype, order), ndmin)
    if (result := asarray(b, object, dtype, order)) is not object and copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return with_rank(result, ndmin)


@entry(np.ascontiguousarray)
def ascontiguousarray(b: Builder, a: Any, dtype: DType | None = None) -> Array:
    return with_rank(asarray(b, a, dtype, "C"), 1)


@entry(np.asfortranarray)
def asfortranarray(b: Builder, a: Any, dtype: DType | None = None) -> Array:
    return with_rank(asarray(b, a, dtype, "F"), 1)


@entry(method="fill")
def fill(b: Builder, a: Array, value: Any) -> None:
    assign(b, stored(b, a), as_scalar(value))


@entry(np.copyto)
def copyto(b: Builder, dst: Any, src: Operand, casting: Any = "same_kind", where: Operand | None = None) -> None:
    if not isinstance(dst, Array):
        raise TypeError("copyto needs an array to write to")
    source = src.to(result_type(src, dst)) if is_number(src.value) and result_type(src, dst) == dst.dtype else src
    store_masked(b, dst, source, where, "copyto", casting)


def store_masked(b: Builder, out: Any, result: Operand, mask: Operand | None, name: str, casting: Any) -> View:
    """What `out=` and `where=` do together."""
    if mask is not None:
        entries.require_cast(mask.dtype, BOOL, "safe")
        if isinstance(out, Array) and np.can_cast(result.dtype, out.dtype, casting):
            result = np.where(mask, result.to(out.dtype), out)
    return store_result(b, out, result.value, name, casting)


@entry(np.fill_diagonal)
def fill_diagonal(b: Builder, a: Array, val: Any) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    for size in a.shape[1:] if a.ndim > 2 else ():
        b.require_same(size, a.shape[0], "All dimensions of input must be of equal length")
    target, given = stored(b, a), as_array(b, val, a.dtype)
    if b.same(given.size, 0):
        return
    b.require_non_negative(given.size - ONE, ValueError, "fill_diagonal needs at least one value")
    if same_buffer(given, target) and is_row_by_row(b, given):
        values = reshaped(b, given, [given.size])  # NumPy takes no copy, so it reads what it has just written
    else:
        values = arrays.copied(b, as_line(b, given))
    with b.each((b.simplified(minimum(*a.shape)),)) as (at,):
        target.put((at,) * a.ndim, values.at((at % values.size,)))
