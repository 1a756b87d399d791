"""Calls of ufuncs, with their keywords, and the ufuncs that are made of the ones that `codegen` has."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from codegen.expr import COMPARISONS, FLOAT64, INT64, REDUCTIONS, DType, Op, negated
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.core.arrays import Array, cell, element_type
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number, named, scalar
from dataflow.numpy_frontend.library.creation import store_masked
from dataflow.numpy_frontend.library.entries import Operand, entry
from dataflow.numpy_frontend.library.tracing import result_type, traced
from dataflow.numpy_frontend.library.views import with_new_axes
from dataflow.numpy_frontend.operations import elementwise
from dataflow.numpy_frontend.operations.indexing import set_item
from dataflow.numpy_frontend.operations.layouts import common_order, with_layout_order

_NATIVE = """
    add subtract multiply divide floor_divide remainder fmod power negative positive absolute fabs sign conjugate gcd
    minimum maximum fmin fmax sqrt cbrt exp exp2 expm1 log log2 log10 log1p hypot copysign nextafter
    sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc rint
    isnan isinf isfinite signbit logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
"""
_WEAK_TYPES = {"i": int, "u": int, "f": float, "c": complex}


def from_parts(real: Operand, imaginary: Operand) -> Operand:
    """A complex number. Unlike `real + 1j * imaginary`, it keeps an infinity in one part out of the other."""
    dtype = np.result_type(real.dtype, np.complex64)

    def joined(x: Typed, y: Typed) -> Typed:
        return Typed(Op("complex", (x.expr, y.expr), dtype))

    return traced(real.builder, elementwise.elementwise(real.builder, joined, real.value, imaginary.value))


def _scaled(z: Operand, factor: float) -> Operand:
    """`z * factor`, part by part. A complex product would mix an infinity in one part into the other."""

    def element(value: Typed) -> Typed:
        number = traced(z.builder, named(z.builder, value))
        return from_parts(number.real * factor, number.imag * factor).value

    return traced(z.builder, elementwise.elementwise(z.builder, element, z.value))


def _reciprocal(x: Operand) -> Operand:
    if x.dtype.kind != "c":
        return (1 / x).to(x.dtype)
    flat = abs(x.imag) <= abs(x.real)
    large, small = np.where(flat, x.real, x.imag), np.where(flat, x.imag, x.real)
    size = large + small * (ratio := small / large)
    return from_parts(np.where(flat, 1, ratio) / size, -np.where(flat, ratio, 1) / size)


def _complex_sign(z: Operand) -> Operand:
    """Where the magnitude is infinite, the sign lies on an axis."""
    size, is_wide = abs(z), np.isinf(z.real)
    at_infinity = [
        np.where(is_wide, np.sign(z.real), 0),
        np.where(is_wide, 0, np.copysign(1, z.imag)),
    ]
    both = is_wide & np.isinf(z.imag)
    parts = (
        np.where(size == 0, 0, np.where(np.isinf(size), np.where(both, np.nan, limit), part / size))
        for part, limit in zip((z.real, z.imag), at_infinity, strict=True)
    )
    return from_parts(*parts)


def _log_of_sum(x: Operand, y: Operand, scale: float) -> Operand:
    return np.where(x == y, x + math.log(2) / scale, np.maximum(x, y) + np.log1p(np.exp(-abs(x - y) * scale)) / scale)


def _float_power(x: Operand, y: Operand) -> Operand:
    """Unlike `np.power`, it never takes a square root instead."""
    return traced(x.builder, elementwise.elementwise(x.builder, partial(scalar, x.builder, "power"), x.value, y.value))


def _ldexp(x: Operand, exponent: Operand) -> Operand:
    """`x * 2**exponent` in three steps, so that no power overflows where the result does not."""
    whole = np.clip(exponent.to(INT64), -2200, 2200)
    third = (whole - np.fmod(whole, 3)) // 3
    return (x.to(FLOAT64) * np.power(2.0, third) * np.power(2.0, third) * np.power(2.0, whole - 2 * third)).to(x.dtype)


_DERIVED: dict[np.ufunc, Callable[..., Operand]] = {
    np.square: lambda x: x**2,
    np.reciprocal: _reciprocal,
    np.float_power: _float_power,
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
    np.heaviside: lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0)),
    np.logaddexp: partial(_log_of_sum, scale=1.0),
    np.logaddexp2: partial(_log_of_sum, scale=math.log(2)),
    np.lcm: lambda x, y: abs(x) // np.gcd(x, y) * abs(y),
    np.ldexp: _ldexp,
    np.spacing: lambda x: np.nextafter(x, np.where(x < 0, x.dtype.type(-np.inf), np.inf)) - x,
}
_DERIVED_FOR_COMPLEX: dict[np.ufunc, Callable[..., Operand]] = {
    np.sign: _complex_sign,
    np.exp2: lambda z: np.exp(_scaled(z, math.log(2))),
    np.log2: lambda z: _scaled(np.log(z), 1 / math.log(2)),
    np.log10: lambda z: _scaled(np.log(z), 1 / math.log(10)),
    np.expm1: lambda z: from_parts(
        np.expm1(z.real) * np.cos(z.imag) - 2 * np.sin(z.imag / 2) ** 2, np.exp(z.real) * np.sin(z.imag)
    ),
    np.log1p: lambda z: from_parts(np.log(np.hypot(z.real + 1, z.imag)), np.arctan2(z.imag, z.real + 1)),
    np.rint: lambda z: from_parts(np.rint(z.real), np.rint(z.imag)),
}
UFUNCS: tuple[np.ufunc, ...] = (*(getattr(np, name) for name in (*_NATIVE.split(), *COMPARISONS)), *_DERIVED)


def _in_loop_types(ufunc: np.ufunc, operands: list[Operand], dtype: DType | None, casting: Any) -> list[Operand]:
    """The operands, in the types that NumPy would compute in."""
    weak = [isinstance(one.value, Typed) and one.value.nature is not Nature.STRONG for one in operands]
    types = [_WEAK_TYPES.get(x.dtype.kind, x.dtype) if w else x.dtype for x, w in zip(operands, weak, strict=True)]
    chosen = ufunc.resolve_dtypes((*types, None), signature=(*[None] * ufunc.nin, dtype), casting=casting)
    return [one.to(element_type(wanted)) for one, wanted in zip(operands, chosen, strict=False)]


def _applied(b: Builder, ufunc: np.ufunc, operands: list[Operand], dtype: DType | None, casting: Any) -> Operand:
    if ufunc not in UFUNCS:
        raise CodeError(f"the ufunc {ufunc.__name__} is not supported")
    formula = _DERIVED.get(ufunc) or (_DERIVED_FOR_COMPLEX.get(ufunc) if operands[0].dtype.kind == "c" else None)
    order = common_order(b, [one.array for one in operands if one.ndim]) if formula else None
    if formula or dtype is not None or casting != "same_kind":
        operands = _in_loop_types(ufunc, operands, dtype, casting)
    result = formula(*operands) if formula else elementwise.ufunc(b, ufunc.__name__, *(one.value for one in operands))
    if not any(one.ndim for one in operands):
        return traced(b, result)[()]
    return traced(b, with_layout_order(b, traced(b, result).array, order) if formula else result)


def _register(ufunc: np.ufunc) -> None:
    @entry(ufunc)
    def call(
        b: Builder,
        *args: Any,
        out: Any = None,
        where: Operand | None = None,
        dtype: DType | None = None,
        casting: Any = "same_kind",
    ) -> Any:
        if not ufunc.nin <= len(args) <= ufunc.nin + (out is None):
            raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands and an output, but {len(args)} were given")
        operands = [traced(b, one) for one in args[: ufunc.nin]]
        if ufunc is np.power and where is not None and operands[1].ndim and operands[1].dtype.kind == "i":
            operands[1] = np.where(where, operands[1], 0)  # a negative one is only an error where it is used
        result = _applied(b, ufunc, operands, dtype, casting)
        (out,) = args[ufunc.nin :] or (out if type(out) is tuple else (out,))
        if out is None and where is not None and not b.dialect.loose_ufunc_keywords:
            raise CodeError("where= without out= leaves elements undefined. Pass out= as well.")
        return result if out is None else store_masked(b, out, result, where, ufunc.__name__, casting)


for _ufunc in UFUNCS:
    _register(_ufunc)


def power_operator(b: Builder, base: Any, exponent: Any) -> Array | Typed:
    """`base ** exponent` with an array on either side. For three Python numbers NumPy calls another ufunc instead.

    That shows in the type of a boolean's square, and in the infinities and the signs of zeros of complex numbers.
    """
    power = as_scalar(exponent) if is_number(exponent) else None
    if not isinstance(base, Array) or power is None or power.nature is Nature.STRONG:
        return elementwise.ufunc(b, "power", base, exponent)
    if base.dtype.kind == "b" and power.dtype.kind == "i" and power.literal == 2:
        return np.square(traced(b, base)).value
    special, other = {"i": (-1, np.reciprocal), "f": (0.5, np.sqrt)}.get(power.dtype.kind, (None, None))
    if base.dtype.kind != "c" or other is None or power.literal not in (None, special):
        return elementwise.ufunc(b, "power", base, exponent)
    if power.literal is not None:
        return other(traced(b, base)).value

    def element(z: Typed) -> Typed:
        result = cell(b, z := named(b, z))
        with b.when(is_special := scalar(b, "equal", power, special).expr):
            result.put((), other(traced(b, z)).value)
        with b.when(negated(is_special)):
            result.put((), scalar(b, "power", z, power))
        return result.at(())

    return elementwise.elementwise(b, element, base)


@entry(np.divmod)
def divmod_(b: Builder, x1: Operand, x2: Operand, /) -> tuple[Operand, Operand]:
    return x1 // x2, x1 % x2


@entry(np.modf)
def modf(b: Builder, x: Operand, /) -> tuple[Operand, Operand]:
    whole = np.trunc(x := x.to(np.fabs(x).dtype))
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


@entry(np.frexp)
def frexp(b: Builder, x: Operand, /) -> tuple[Operand, Operand]:
    """The logarithm may be off by one next to a power of two, which the fraction then shows."""
    x = x.to(np.fabs(x).dtype).kept()
    is_regular = np.isfinite(x) & (x != 0)
    guess = np.floor(np.log2(traced(b, np.where(is_regular, abs(x), 0.5)).to(FLOAT64))).to(np.int32).kept() + 1
    size = abs(np.ldexp(x, -guess)).kept()
    exponent = traced(b, np.where(is_regular, guess + (size >= 1) - (size < 0.5), 0)).kept()
    return np.ldexp(x, -exponent), exponent[()]


@entry(method="ufunc.outer")
def outer(
    b: Builder,
    ufunc: np.ufunc,
    A: Array,
    B: Array,
    /,
    *,
    out: Any = None,
    where: Operand | None = None,
    dtype: DType | None = None,
) -> Any:
    if ufunc.nin != 2:
        raise ValueError("outer product only supported for binary functions")
    operands = [traced(b, with_new_axes(A, range(A.ndim, A.ndim + B.ndim))), traced(b, B)]
    return ufunc(
        *operands, **({} if out is None else {"out": out}), **({} if where is None else {"where": where}), dtype=dtype
    )


@entry(method="ufunc.at")
def at(b: Builder, ufunc: np.ufunc, a: Array, indices: Any, values: Operand, /) -> None:
    if ufunc.__name__ not in (*REDUCTIONS, "subtract"):
        raise CodeError(f"{ufunc.__name__}.at is not supported. Those of subtract, {', '.join(REDUCTIONS)} are.")
    if ufunc in (np.minimum, np.maximum) and a.dtype.kind == "c":
        raise CodeError(f"{ufunc.__name__}.at of complex numbers is not supported")
    if not np.can_cast(result_type(a, values), a.dtype, "same_kind"):
        raise CodeError(f"{ufunc.__name__}.at would have to cast {values.dtype} to {a.dtype}. Cast the values first.")
    _applied(b, ufunc, [values.to(a.dtype)] * 2, None, "same_kind")  # refuses the types that it is not for
    if ufunc in (np.minimum, np.maximum) and a.dtype.kind in "iu" and not np.can_cast(result_type(a, values), a.dtype):
        fits = traced(b, np.all((values := values.kept()) == values.to(a.dtype)))
        b.require(
            fits.condition, OverflowError, f"{ufunc.__name__}.at was given a value that does not fit in {a.dtype}"
        )
    if ufunc is np.subtract:
        ufunc, values = np.add, -values.to(a.dtype)
    set_item(b, a, indices, values.value, ufunc.__name__)
