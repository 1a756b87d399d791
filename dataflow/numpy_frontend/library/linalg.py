"""`numpy.linalg`. Large matrices are factorised by LAPACK. Small ones, and all on a GPU, by loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from codegen.expr import FLOAT64, DType, negated
from codegen.machine import host
from dataflow.compiler.algebra import ZERO, Poly, Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import CodeError, Typed, converted, literal
from dataflow.numpy_frontend.core.arrays import Array, View, cell, copied, empty
from dataflow.numpy_frontend.core.builder import Builder, Index
from dataflow.numpy_frontend.core.scalars import as_integer, as_scalar
from dataflow.numpy_frontend.library.callees import calling, in_memory, operand
from dataflow.numpy_frontend.library.creation import eye
from dataflow.numpy_frontend.library.entries import Operand, as_axes, delivered, entry, inexact, laid_out
from dataflow.numpy_frontend.library.graph_nodes import by_node
from dataflow.numpy_frontend.library.positions import first_extreme
from dataflow.numpy_frontend.library.statistics import squared_magnitude
from dataflow.numpy_frontend.library.tracing import traced, untraced
from dataflow.numpy_frontend.operations.elementwise import as_array, assign, broadcast_shapes, broadcast_to
from dataflow.numpy_frontend.operations.layouts import common_order, copy_order, with_layout_order

_ROWS = (0, 1)
_SAFE = 1e-300
_SINGULAR, _NOT_DEFINITE = "Singular matrix", "Matrix is not positive definite"


def _order_of_square(b: Builder, a: Array) -> Poly:
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    b.require_same(a.shape[-2], a.shape[-1], "Last 2 dimensions of the array must be square", error=LinAlgError)
    return b.simplified(a.shape[-1])


def _for_each_matrix(b: Builder, stacks: Sequence[Array], shape: Sequence[Poly], work: Callable[..., Array]) -> Array:
    """`work` is given a matrix of each stack, and makes an array of that shape. As in NumPy, all is double."""
    dtype = np.result_type(*(inexact(stack.dtype) for stack in stacks))
    batch = broadcast_shapes(b, *(stack.shape[:-2] for stack in stacks))
    spread = [broadcast_to(b, stack, (*batch, *stack.shape[-2:]), checked=True) for stack in stacks]

    def one(index: Index) -> Array:
        return work(*(as_array(b, stack.subarray(*index), np.result_type(dtype, FLOAT64)) for stack in spread))

    if not batch:
        return as_array(b, one(()), dtype)
    result = empty(b, dtype, (*batch, *shape))
    with b.in_order(batch) as index:
        assign(b, result.subarray(*index), one(index))
    return result


def _like_stacks(b: Builder, result: Operand, stacks: Sequence[Array]) -> Array:
    """Each result lies row by row, and they follow each other as the matrices of the stacks do."""
    firsts = [stack.remapped(stack.shape[:-2], lambda at: (*at, ZERO, ZERO)) for stack in stacks]
    batch = common_order(b, firsts) or ()
    return with_layout_order(b, result.array, (*batch, *range(len(batch), result.ndim)))


def _calling_lapack(
    b: Builder,
    routine: str,
    function: Callable[..., Any],
    operands: Sequence[ir.Access],
    dtype: DType,
    problem: str = "",
) -> AbstractContextManager[None]:
    """`function` does the same in NumPy. It runs if the routine declines, and returns False if there is a `problem`."""
    callee = ir.Callee(f"{__name__}:{function.__name__}", routine=f"{routine}_{'z' if dtype.kind == 'c' else 'd'}")
    fault = ir.Fault(LinAlgError, (problem,), b.origin) if problem else None
    return calling(b, callee, operands, [operands[0].shape[0] - host().large_factorisation], fault)


def _numpy_solve(a: np.ndarray, right: np.ndarray) -> bool:
    with suppress(LinAlgError):
        right[...] = np.linalg.solve(a, right)
        return True
    return False


def _numpy_cholesky(a: np.ndarray, root: np.ndarray) -> bool:
    with suppress(LinAlgError):
        root[...] = np.linalg.cholesky(a)
        return True
    return False


def _numpy_det(a: np.ndarray, determinant: np.ndarray) -> None:
    determinant[...] = np.linalg.det(a)


def _at(matrix: View, row: Poly, column: Poly) -> Operand:
    return traced(matrix.builder, matrix.at((row, column)))


def _pivot(b: Builder, k: Poly, a: View, *others: View) -> Poly:
    """Brings the largest element of column `k` to the diagonal, and returns the row that it came from."""
    column = traced(b, a.remapped((a.shape[0] - k,), lambda at: (k + at[0], k)))
    row = k + first_extreme(b, "maximum", (abs(column.real) + abs(column.imag)).array)
    for matrix in (a, *others):
        with b.loop(matrix.shape[1]) as j:
            upper, lower = matrix.at((k, j)), matrix.at((row, j))
            matrix.put((k, j), lower)
            matrix.put((row, j), upper)
    return row


def _subtract_row(b: Builder, matrix: View, row: Poly, factor: Operand, other: Poly) -> None:
    with b.loop(matrix.shape[1]) as j:
        matrix.put((row, j), (_at(matrix, row, j) - factor * _at(matrix, other, j)).value)


def _clear_below(b: Builder, k: Poly, a: View, *others: View) -> None:
    with b.loop(Span(k + 1, a.shape[0] - 1)) as i:
        factor = traced(b, b.let("factor", (_at(a, i, k) / _at(a, k, k)).value))
        for matrix in (a, *others):
            _subtract_row(b, matrix, i, factor, k)


def _solved(b: Builder, matrix: Array, columns: Array) -> View:
    """Gaussian elimination with partial pivoting."""
    if b.as_graph:
        return by_node(b, "solve", [matrix, columns], empty(b, matrix.dtype, columns.shape, name="solution"))
    given, right = in_memory(b, matrix), copied(b, columns, _ROWS)
    operands = operand(given), operand(right, writes=True)
    with _calling_lapack(b, "solve", _numpy_solve, operands, given.dtype, _SINGULAR):
        a = copied(b, given, _ROWS)
        with b.loop(n := a.shape[0]) as k:
            _pivot(b, k, a, right)
            b.require((_at(a, k, k) != 0).condition, LinAlgError, _SINGULAR)
            _clear_below(b, k, a, right)
        with b.loop(n) as done:
            with b.loop(Span(n - done, n - 1)) as known:
                _subtract_row(b, right, row := n - 1 - done, _at(a, row, known), known)
            with b.loop(right.shape[1]) as j:
                right.put((row, j), (_at(right, row, j) / _at(a, row, row)).value)
    return right


@entry(np.linalg.solve)
def solve(b: Builder, a: Array, right: Operand, /) -> Operand:
    n, columns = _order_of_square(b, a), (right[:, None] if right.ndim == 1 else right).array
    if not right.ndim:
        raise ValueError("solve: the right-hand side does not have enough dimensions")
    b.require_same(columns.shape[-2], n, "solve: a right-hand side of ", columns.shape[-2], " rows does not fit ", n)
    result = traced(b, _for_each_matrix(b, [a, columns], columns.shape[-2:], lambda *both: _solved(b, *both)))
    result = result[..., 0] if right.ndim == 1 else result
    return traced(b, _like_stacks(b, result, [a] if right.ndim == 1 else [a, columns]))


@entry(np.linalg.inv)
def inv(b: Builder, a: Array) -> Operand:
    n = _order_of_square(b, a)
    if not b.as_graph:
        return solve(b, a, traced(b, eye(b, n, dtype=inexact(a.dtype))))

    def inverse(matrix: Array) -> View:
        return by_node(b, "inv", [matrix], empty(b, matrix.dtype, (n, n), name="inverse"))

    return traced(b, _like_stacks(b, traced(b, _for_each_matrix(b, [a], (n, n), inverse)), [a]))


def _product_of_diagonal(b: Builder, matrix: View, sign: Typed) -> Typed:
    """By logarithms, as NumPy does, if a part of the product leaves the range of floats. The whole may be inside it."""
    product, in_range = cell(b, Typed(converted(sign, matrix.dtype)), "determinant"), cell(b, literal(True), "in_range")
    with b.loop(matrix.shape[0]) as k:
        product.put((), (so_far := _at(matrix, k, k) * product.at(())).value)
        size = abs(so_far.real) + abs(so_far.imag)
        in_range.put((), ((size > _SAFE) & (size < 1 / _SAFE) & in_range.at(())).value)
    with b.when(negated(in_range.at(()).expr)):
        pivots = traced(b, matrix.remapped(matrix.shape[:1], lambda at: (*at, *at)))
        whole = np.prod(np.sign(pivots)) * sign * np.exp(np.sum(np.log(abs(pivots))))
        product.put((), as_scalar(untraced(np.where(np.any(pivots == 0), 0, whole))))
    return product.at(())


def _determinant(b: Builder, given: Array) -> Array:
    """Gaussian elimination in a copy, which the call may leave in any state."""
    if b.as_graph:
        return as_array(b, by_node(b, "det", [given], empty(b, given.dtype, (), name="determinant")).at(()))
    matrix, result = copied(b, given, _ROWS), empty(b, given.dtype, ())
    operands = operand(matrix, writes=True), operand(result, reads=False, writes=True)
    with _calling_lapack(b, "det", _numpy_det, operands, given.dtype):
        sign = cell(b, literal(1.0), "sign")
        with b.loop(matrix.shape[0]) as k:
            swapped, diagonal = traced(b, _pivot(b, k, matrix)) != k, _at(matrix, k, k)
            sign.put((), (np.where(swapped, -1.0, 1.0) * sign.at(())).value)
            with b.when((diagonal != 0).condition):
                _clear_below(b, k, matrix)
        result.put((), _product_of_diagonal(b, matrix, sign.at(())))
    return as_array(b, result.at(()))


@entry(np.linalg.det)
def det(b: Builder, a: Array) -> Any:
    _order_of_square(b, a)
    result = _for_each_matrix(b, [a], (), lambda matrix: _determinant(b, matrix))
    return delivered(b, laid_out(b, result, np.linalg.det, a))


def _lower_root(b: Builder, matrix: Array) -> View:
    if b.as_graph:
        return by_node(b, "cholesky", [matrix], empty(b, matrix.dtype, matrix.shape, name="root"))
    a, root = in_memory(b, matrix), empty(b, matrix.dtype, matrix.shape)

    def remainder(i: Poly, j: Poly) -> Operand:
        total = cell(b, a.at((i, j)))
        with b.loop(j) as k:
            total.put((), (-_at(root, i, k) * _at(root, j, k).conj()).value, "add")
        return traced(b, total.at(()))

    operands = operand(a), operand(root, reads=False, writes=True)
    with _calling_lapack(b, "cholesky", _numpy_cholesky, operands, a.dtype, _NOT_DEFINITE), b.loop(a.shape[0]) as i:
        with b.loop(i) as j:
            root.put((i, j), (remainder(i, j) / _at(root, j, j).real).value)
            root.put((j, i), literal(0))
        square = remainder(i, i).real
        b.require((~(square <= 0)).condition, LinAlgError, _NOT_DEFINITE)
        root.put((i, i), np.sqrt(square).value)
    return root


@entry(np.linalg.cholesky)
def cholesky(b: Builder, a: Operand, /, *, upper: bool = False) -> Operand:
    n = _order_of_square(b, a.array)
    lower = _for_each_matrix(b, [(a.mT if upper else a).array], (n, n), lambda matrix: _lower_root(b, matrix))
    return _like_stacks(b, traced(b, lower).mT if upper else traced(b, lower), [a.array])


@entry(np.linalg.matrix_power)
def matrix_power(b: Builder, a: Operand, n: int) -> Operand:
    size = _order_of_square(b, a.array)
    if n < 0:
        return matrix_power(b, inv(b, a.array), -n)
    if n == 0:
        unit = np.broadcast_to(traced(b, eye(b, size, dtype=a.dtype)), a.shape)
        return with_layout_order(b, untraced(np.copy(unit)), copy_order(b, a.array))
    if n == 1:
        return a
    square = (a := a.kept()) @ a
    if n <= 3:
        return square @ a if n == 3 else square
    even = matrix_power(b, square, n // 2)
    return a @ even if n % 2 else even


def _vector_norm(x: Operand, order: Any, axes: tuple[int, ...], keepdims: bool) -> Operand:
    if order == 2:
        return np.sqrt(np.sum(squared_magnitude(x), axes, keepdims=keepdims))
    if order == np.inf:
        return np.max(abs(x), axes, keepdims=keepdims, initial=0)
    if order == -np.inf:
        return np.min(abs(x), axes, keepdims=keepdims)
    if order == 0:
        return np.sum((x != 0).to(x.real.dtype), axes, keepdims=keepdims)
    return np.sum(abs(x) ** order, axes, keepdims=keepdims) ** (1 / order)


@entry(np.linalg.norm)
def norm(b: Builder, x: Operand, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, axes = x.to(inexact(x.dtype)), as_axes(b, axis, x.ndim)
    order = b.constant(as_integer(b, ord, "'ord'"), "'ord'") if isinstance(ord, Typed) else ord
    if len(axes) not in (1, 2) and (order is not None or axis is not None):
        raise ValueError("Improper number of dimensions to norm.")
    if order is None or (order in ("fro", "f") and len(axes) == 2):
        return _vector_norm(x, 2, axes, keepdims)
    if len(axes) == 1 and not isinstance(order, str):
        return _vector_norm(x, order, axes, keepdims)
    if len(axes) == 2 and order in (2, -2, "nuc"):
        raise CodeError(f"the matrix norm {order!r} needs singular values, which are not supported")
    if len(axes) == 1 or order not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"Invalid norm order {order!r} for {len(axes)} axes")
    sums = np.sum(abs(x), axes[abs(order) != 1], keepdims=True)
    return _vector_norm(sums, np.inf if order > 0 else -np.inf, axes, keepdims)
