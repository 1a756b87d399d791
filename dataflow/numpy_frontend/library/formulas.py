"""Functions that work element by element, but are not ufuncs."""

from __future__ import annotations

import math
import sys
from functools import partial
from typing import Any

import numpy as np

from codegen.expr import BOOL, FALSE, INT64
from dataflow.compiler.algebra import maximum, minimum
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.typed import Nature, Typed
from dataflow.numpy_frontend.core.arrays import Array, cell
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.library.entries import Operand, delivered, entry, laid_out
from dataflow.numpy_frontend.library.tracing import result_type, traced
from dataflow.numpy_frontend.library.ufuncs import from_parts
from dataflow.numpy_frontend.operations import elementwise
from dataflow.numpy_frontend.operations.layouts import common_order, copy_order, with_layout_order


@entry(np.where, promotes=slice(1, 3))
def where(b: Builder, condition: Operand, x: Operand | None = None, y: Operand | None = None, /) -> Any:
    if x is None and y is None:
        return np.nonzero(condition)
    if x is None or y is None:
        raise ValueError("either both or neither of x and y should be given")
    dtype = result_type(x, y)
    choose = partial(elementwise.where, dtype=dtype)
    arms = (arm.value if arm.ndim else arm.to(dtype).value for arm in (x, y))
    return elementwise.as_array(b, elementwise.elementwise(b, choose, condition.value, *arms))


@entry(np.select)
def select(b: Builder, condlist: list[Array], choicelist: Any, default: Operand = 0) -> Operand:
    if not condlist or len(condlist) != len(choicelist):
        raise ValueError("select needs as many choices as conditions, and at least one")
    if any(condition.dtype != BOOL for condition in condlist):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    choices = [traced(b, choice) for choice in choicelist]
    result = default.to(result_type(*choices, default))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = np.where(traced(b, condition), choice.to(result.dtype), result)
    return with_layout_order(b, result.array, None)


def _limit(b: Builder, limit: Operand, a: Operand, lower: bool) -> Operand:
    """A Python integer beyond the array's type limits nothing."""
    if not isinstance(limit.value, Typed) or limit.value.type != (INT64, Nature.WEAK) or a.dtype.kind not in "iu":
        return limit
    ends, given = np.iinfo(a.dtype), as_integer(b, limit.value)
    if lower:
        return limit if a.dtype == INT64 else traced(b, maximum(given, ends.min))
    return limit if a.dtype.itemsize == 8 else traced(b, minimum(given, ends.max))


@entry(method="clip")
def clip_method(b: Builder, a: Array, min: Operand | None = None, max: Operand | None = None, out: Any = None) -> Any:
    result = traced(b, a)
    limits = [(min, np.maximum, True), (max, np.minimum, False)]
    given = [(_limit(b, limit, result, lower), ufunc) for limit, ufunc, lower in limits if limit is not None]
    result = result.to(result_type(a, *(limit for limit, _ in given)))
    sizes = [size for limit, _ in given for size in limit.shape]
    if len(given) == 2 and result.dtype.kind == "f" and all(b.same(size, 1) for size in sizes):
        # Between a zero and a limit of the other sign, NumPy keeps the zero here, and otherwise takes the limit.
        result = np.minimum(given[1][0], np.maximum(given[0][0], result))
    else:
        for limit, ufunc in given:
            result = ufunc(result, limit)
    order = common_order(b, [a, *(limit.array for limit, _ in given)])
    return delivered(b, with_layout_order(b, (result if given else np.positive(result)).array, order), out, "clip")


@entry(np.clip, promotes=slice(3))
def clip(
    b: Builder,
    a: Array,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    out: Any = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    return clip_method(b, a, min if a_min is None else a_min, max if a_max is None else a_max, out)


@entry(np.round, np.around, method="round")
def round_(b: Builder, a: Operand, decimals: int = 0, out: Any = None) -> Any:
    scale = 10.0 ** abs(decimals) if abs(decimals) <= sys.float_info.max_10_exp else math.inf
    if a.dtype.kind == "c":
        result = from_parts(np.round(a.real, decimals), np.round(a.imag, decimals))
    elif a.dtype.kind in "iu" and decimals >= 0:
        result = +a
    elif decimals:
        result = (np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale).to(a.dtype)
    else:
        result = np.rint(a)
    return delivered(b, laid_out(b, result, partial(np.round, decimals=np.sign(decimals)), a), out, "round")


@entry(np.fix)
def fix(b: Builder, x: Operand, out: Any = None) -> Any:
    return delivered(b, np.trunc(x), out, "fix")


@entry(np.real)
def real(b: Builder, val: Operand) -> Operand:
    return val.real


@entry(np.imag)
def imag(b: Builder, val: Operand) -> Operand:
    return val.imag


@entry(method="conjugate")
@entry(method="conj")
def conjugate_method(b: Builder, a: Operand) -> Operand:
    return np.conjugate(a) if a.dtype.kind == "c" else a


@entry(np.angle)
def angle(b: Builder, z: Operand, deg: bool = False) -> Operand:
    radians = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, traced(b, z.array))
    return radians * (180 / math.pi) if deg else radians


@entry(np.isposinf)
def isposinf(b: Builder, x: Operand) -> Operand:
    return np.isinf(x) & (x > 0)


@entry(np.isneginf)
def isneginf(b: Builder, x: Operand) -> Operand:
    return np.isinf(x) & (x < 0)


@entry(np.isclose)
def isclose(
    b: Builder, x: Operand, y: Operand, /, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Operand:
    y = y.to(result_type(x, y, 1.0))
    close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@entry(np.allclose)
def allclose(
    b: Builder, x: Operand, y: Operand, /, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Typed:
    return Typed(traced(b, np.all(isclose(b, x, y, rtol, atol, equal_nan))).condition, Nature.WEAK)


@entry(np.array_equal)
def array_equal(b: Builder, a1: Array, a2: Array) -> Typed | bool:
    if a1.ndim != a2.ndim:
        return False
    alike = traced(b, True)
    for left, right in zip(a1.shape, a2.shape, strict=True):
        alike = alike if b.same(left, right) else alike & Typed(equal(left, right))
    result = cell(b, Typed(FALSE))
    with b.when(alike.condition):
        result.put((), traced(b, np.all(traced(b, a1) == a2.remapped(a1.shape, lambda index: index))).value)
    return result.at(())._replace(nature=Nature.WEAK)


@entry(np.nan_to_num)
def nan_to_num(
    b: Builder, x: Operand, *, nan: Operand = 0.0, posinf: Operand | None = None, neginf: Operand | None = None
) -> Operand:
    if x.dtype.kind == "c":
        return from_parts(*(nan_to_num(b, half, nan=nan, posinf=posinf, neginf=neginf) for half in (x.real, x.imag)))
    if x.dtype.kind != "f":
        return delivered(b, np.copy(x))
    largest = np.finfo(x.dtype).max
    low, high = -largest if neginf is None else neginf, largest if posinf is None else posinf
    result = np.where(np.isnan(x), nan, np.where(x == np.inf, high, np.where(x == -np.inf, low, x)))
    return traced(b, delivered(b, with_layout_order(b, result.to(x.dtype).array, copy_order(b, x.array))))


@entry(np.sinc)
def sinc(b: Builder, x: Operand) -> Operand:
    turn = math.pi * x
    turn = np.where(turn == 0, 1e-20, turn)
    return np.sin(turn) / turn


@entry(np.polyval)
def polyval(b: Builder, p: Operand, x: Array) -> Any:
    points = traced(b, x).kept()
    result = np.zeros_like(points)
    for at in range(b.constant(p.shape[0], "the number of coefficients")):
        result = result * points + p[at]
    return result
