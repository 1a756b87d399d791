"""Evenly spaced values, and grids of them. They round as NumPy's do, since programs compare them with data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from codegen.expr import FLOAT64, INT64, TRUE, UINT64, DType, op
from dataflow.compiler.algebra import ZERO, Poly, as_poly, maximum
from dataflow.compiler.ir.affine import equal, non_negative
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend.core.arrays import Array, computed
from dataflow.numpy_frontend.core.builder import Builder, Index, Shape
from dataflow.numpy_frontend.core.scalars import as_exact_integer, as_integer, as_scalar
from dataflow.numpy_frontend.library.entries import Operand, entry, inexact, integer, one_of
from dataflow.numpy_frontend.library.tracing import np, result_type, traced, untraced
from dataflow.numpy_frontend.library.views import as_line, with_new_axes
from dataflow.numpy_frontend.operations.elementwise import broadcast_to, elementwise, where
from dataflow.numpy_frontend.operations.python_numbers import operated
from dataflow.numpy_frontend.operations.shapes import require_addressable

_LONG_STEP = 1 << 12
"""With a shorter step, a range that is wider than a float's digits would not fit in any memory."""


def counting(b: Builder, count: Poly) -> Operand:
    require_addressable(b, [count], INT64.itemsize)
    return traced(b, computed(b, INT64, (count,), lambda index: integer(index[0]), cheap=True))


def _rounded(product: Operand) -> Operand:
    """A product that is rounded before the sum that follows it, and so is no part of a fused multiply-add."""
    if product.dtype.kind != "f":
        return product
    b = product.builder
    return traced(b, elementwise(b, lambda value: Typed(op("rounded", value.expr)), product.value))


def _integer_count(b: Builder, start: Operand, stop: Operand, step: Operand) -> Poly:
    stride = as_exact_integer(b, step.value)
    if (own := result_type(start, stop)).kind in "iu" and own != INT64:  # NumPy subtracts in that type, and wraps
        span = as_integer(b, (stop - start).value)
    else:
        span = as_exact_integer(b, stop.value) - as_exact_integer(b, start.value)
        if not b.is_small(span, 2**63):
            b.require(non_negative(2**63 - 1 - span, 2**63 + span), OverflowError, "the range is wider than 64 bits")
    if b.same(stride, 0):
        return ZERO
    if not b.is_small(stride, _LONG_STEP) and not b.is_small(span, 2**53):
        # NumPy rounds the quotient to a float first, which may lose the last value.
        whole, rest = np.divmod(traced(b, span), step.to(INT64))
        return as_integer(b, np.ceil(whole + rest / step).to(INT64).value)
    return (span + stride - 1) // stride if b.holds(stride - 1) else -(-span // stride)


def _count(b: Builder, start: Operand, stop: Operand, step: Operand) -> Poly:
    known = [as_scalar(one.value).literal for one in (start, stop, step)]
    b.require(
        TRUE if known[2] else (step != 0).condition, ZeroDivisionError, "division by zero: the step of a range is 0"
    )
    if all(one.dtype.kind in "iub" and one.dtype != UINT64 for one in (start, stop, step)):
        count = _integer_count(b, start, stop, step)
    elif None not in known and known[2] and 0 < abs(steps := (known[1] - known[0]) / known[2]) < 2**62:
        count = as_poly(math.ceil(steps))
    else:
        span = traced(b, operated(b, "subtract", as_scalar(stop.value), as_scalar(start.value)))
        steps = span / step
        b.require((abs(steps) < 2.0**62).condition, ValueError, "arange: cannot compute length")
        has_vanished = (steps == 0) & (span != 0) & ~np.signbit(steps)
        count = as_integer(b, (np.ceil(steps).to(INT64) + has_vanished).value)
    return b.simplified(b.at_least_zero(count))


@entry(np.arange)
def arange(
    b: Builder,
    start: Operand | None = None,
    stop: Operand | None = None,
    step: Operand | None = None,
    dtype: DType | None = None,
) -> Operand:
    start, stop = (None, start) if stop is None else (start, stop)
    if stop is None:
        raise TypeError("arange() requires stop to be specified.")
    start, step = traced(b, 0) if start is None else start, traced(b, 1) if step is None else step
    common = np.result_type(INT64, *(as_scalar(one.value).dtype for one in (start, stop, step)))
    if common.kind == "c" or (dtype := dtype or common).kind == "b":
        raise CodeError("arange of complex numbers or booleans is not supported")
    require_addressable(b, [count := _count(b, start, stop, step)], dtype.itemsize)
    if common == INT64 and dtype.kind in "iu":
        first, stride = as_integer(b, start.value), as_exact_integer(b, step.value)
        return computed(b, dtype, (count,), lambda index: integer(first + index[0] * stride), cheap=True)
    origin, second, position = start.to(dtype), (start + step).to(dtype), counting(b, count)
    values = origin + _rounded(position.to(dtype) * (second - origin))
    return np.where(position == 0, origin, np.where(position == 1, second, values))


@entry(np.linspace)
def linspace(
    b: Builder,
    start: Operand,
    stop: Operand,
    num: Poly = 50,  # type: ignore[assignment]
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType | None = None,
    axis: int = 0,
) -> Operand:
    b.require_non_negative(num, ValueError, "Number of samples, ", num, ", must be non-negative.")
    common, gaps = inexact(result_type(start, stop)), traced(b, num - int(endpoint))
    start, stop = start.to(common), stop.to(common)
    span, divisor = (stop - start).kept(), np.maximum(gaps, 1).to(common)
    step = np.where(gaps > 0, span / divisor, span)[()]
    position = counting(b, num)[(..., *[None] * step.ndim)]
    # Where a step is 0, NumPy divides the position first. For one tiny span, the reciprocal does as well.
    if step.ndim:
        vanishes = np.any(step == 0)
        scaled = position.to(common) / np.where(vanishes, divisor, 1)
    else:
        vanishes = step == 0
        scaled = position.to(common) * np.where(vanishes, 1 / divisor, 1)
    values = _rounded(scaled * np.where(vanishes, span, step)) + start
    if endpoint:
        values = np.where(position == np.maximum(gaps, 1), stop, values)
    if dtype is not None:
        values = (np.floor(values) if dtype.kind in "iu" else values).to(dtype)
    values = np.moveaxis(values, 0, axis) if axis else values
    return (values, np.where(gaps > 0, step, np.nan)[()]) if retstep else values


@entry(np.logspace)
def logspace(
    b: Builder,
    start: Operand,
    stop: Operand,
    num: Poly = 50,  # type: ignore[assignment]
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DType | None = None,
) -> Operand:
    values = np.power(as_scalar(base), linspace(b, start, stop, num, endpoint))
    return values.to(dtype or values.dtype)


def _crossed(lines: Sequence[Array], places: Sequence[int] | None = None) -> list[Array]:
    """A sparse grid: views of the vectors, each along an axis of its own."""
    axes = range(len(lines))
    return [
        with_new_axes(line, [axis for axis in axes if axis != own])
        for line, own in zip(lines, places or axes, strict=True)
    ]


def _dense(b: Builder, lines: Sequence[Array], dtype: DType) -> Array:
    """The grids of all the vectors, stacked. One that is picked by a constant costs nothing."""
    shape = tuple(line.size for line in lines)
    require_addressable(b, (as_poly(len(lines)), *shape), dtype.itemsize)
    grids = [broadcast_to(b, line, shape) for line in _crossed(lines)]

    def element(index: Index) -> Typed:
        if index[0].value is not None:
            return grids[index[0].value].at(index[1:])
        value = grids[0].at(index[1:])
        for number, grid in enumerate(grids[1:], 1):
            value = where(Typed(equal(index[0], number)), grid.at(index[1:]), value, dtype)
        return value

    return computed(b, dtype, (as_poly(len(lines)), *shape), element, cheap=True)


def slice_parts(b: Builder, key: slice) -> tuple[Operand, Operand, Operand]:
    given = 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step
    start, stop, step = (traced(b, as_scalar(part)) for part in given)
    return start, stop, step


def number_of_points(b: Builder, step: Operand) -> Poly:
    """The number of points that an imaginary step stands for. The last point is the slice's stop."""
    known = step.value.literal
    b.assume(count := as_integer(b, abs(step).to(INT64).value if known is None else int(abs(known))))
    return count


def _grid_type(b: Builder, keys: Sequence[slice]) -> DType:
    parts = (part for key in keys for part in slice_parts(b, key))
    return result_type(0, *(part.real for part in parts))


def _line(b: Builder, key: slice, dtype: DType) -> Operand:
    start, stop, step = slice_parts(b, key)
    if dtype.kind in "iu":
        return traced(b, arange(b, start, stop, step, dtype))
    if step.dtype.kind == "c":
        count = number_of_points(b, step)
        step = (stop.to(dtype) - start) / np.maximum(traced(b, count - 1), 1).to(dtype)
    else:
        count = _count(b, start, stop, step)
    return _rounded(counting(b, count).to(dtype) * step) + start


def _only_line(b: Builder, key: slice) -> Operand:
    parts = slice_parts(b, key)
    return _line(b, key, _grid_type(b, [key])) if parts[2].dtype.kind == "c" else arange(b, *parts)


def _lines(b: Builder, key: Any) -> list[Array]:
    if type(key) is not tuple or not key or not all(isinstance(part, slice) for part in key):
        raise TypeError("a grid is indexed by slices")
    return [_line(b, part, _grid_type(b, key)).array for part in key]


@entry(subscript=np.mgrid)
def mgrid(b: Builder, key: Any) -> Any:
    return _only_line(b, key) if isinstance(key, slice) else _dense(b, lines := _lines(b, key), lines[0].dtype)


@entry(subscript=np.ogrid)
def ogrid(b: Builder, key: Any) -> Any:
    return _only_line(b, key) if isinstance(key, slice) else tuple(_crossed(_lines(b, key)))


@entry(np.indices)
def indices(b: Builder, dimensions: Shape, dtype: DType = INT64) -> Array:
    return _dense(b, [counting(b, size).array for size in dimensions], dtype)


@entry(np.meshgrid)
def meshgrid(b: Builder, *xi: Any, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    lines, places = [as_line(b, traced(b, one).array) for one in xi], list(range(len(xi)))
    if one_of(indexing, "indexing", "xy", "ij") == "xy":
        places[:2] = places[:2][::-1]
    grids = _crossed(lines, places)
    if not sparse:
        grids = [broadcast_to(b, grid, [lines[place].size for place in places]) for grid in grids]
    return tuple(computed(b, grid.dtype, grid.shape, grid.at, cheap=True) for grid in grids)


@entry(np.fromfunction)
def fromfunction(b: Builder, function: Any, shape: Shape, *, dtype: DType = FLOAT64) -> Any:
    grids = traced(b, indices(b, shape, dtype))
    return b.call(function, *untraced([grids[axis] for axis in range(len(shape))]))


@entry(np.ix_)
def ix(b: Builder, *args: Any) -> tuple[Array, ...]:
    lines = [traced(b, one) for one in args]
    if any(line.ndim != 1 for line in lines):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(_crossed([(np.nonzero(line)[0] if line.dtype.kind == "b" else line).array for line in lines]))


def _register_window(function: Any, *weights: float) -> None:
    @entry(function)
    def window(b: Builder, M: Poly) -> Operand:
        """A sum of cosines."""
        angle = math.pi * (2 * counting(b, maximum(0, M)) - (M - 1)) / maximum(1, M - 1)
        return sum((weight * np.cos(turns * angle) for turns, weight in enumerate(weights[1:], 1)), weights[0])


_register_window(np.hanning, 0.5, 0.5)
_register_window(np.hamming, 0.54, 0.46)
_register_window(np.blackman, 0.42, 0.5, 0.08)
