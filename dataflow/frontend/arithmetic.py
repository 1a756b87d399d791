"""Operators and functions on typed scalars, with Python's errors for integers and NumPy's results for the rest."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from codegen.c_operations import C_TYPES
from codegen.expr import BOOL, COMPARISONS, FALSE, FLOAT64, INT64, TRUE, UINT64, Const, DType, Expr, Op, cast, op
from dataflow.frontend.emitter import Emitter
from dataflow.frontend.typed import (
    CodeError,
    Nature,
    Typed,
    common_type,
    converted,
    literal,
    nature_of,
    signature,
)

_PYTHON: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "floor_divide": operator.floordiv, "remainder": operator.mod, "power": operator.pow, "negative": operator.neg,
    "left_shift": operator.lshift, "right_shift": operator.rshift, "bitwise_and": operator.and_,
    "bitwise_or": operator.or_, "bitwise_xor": operator.xor, "invert": operator.invert, "absolute": abs,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "equal": operator.eq, "not_equal": operator.ne,
}  # fmt: skip
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift")
_KEEP_WHOLE = ("add", "subtract", "multiply", "negative", "floor_divide", "remainder", "absolute", "minimum", "maximum")
_LARGEST_UNROLLED_POWER = 4


def truth(value: Typed) -> Expr:
    return converted(value, BOOL)


def apply(emitter: Emitter, name: str, *args: Typed) -> Typed:
    """The ufunc of that name."""
    if (folded := _folded(name, args)) is not None:
        return folded
    if name in COMPARISONS:
        return Typed(_compare(name, *args), Nature.WEAK)
    if name.startswith("logical"):
        return Typed(op(name, *map(truth, args)), Nature.WEAK)
    if name in _BITWISE:
        args = tuple(Typed(cast(arg.expr, INT64), Nature.INDEX) if arg.whole else arg for arg in args)
    if name not in _BITWISE[:4]:  # Python's True + True is 2
        args = tuple(
            arg._replace(expr=converted(arg, INT64)) if arg.type == (BOOL, Nature.WEAK) else arg for arg in args
        )
    if name == "power" and (simple := _simple_power(emitter, *args)) is not None:
        return simple
    types = [arg.type for arg in args]
    *operand_types, result = signature(name, *types)
    if all(arg.dtype.kind in "iub" for arg in args):
        _check_integers(emitter, name, args[-1])
    operands = tuple(_fitted(emitter, arg, dtype) for arg, dtype in zip(args, operand_types, strict=True))
    whole = name in _KEEP_WHOLE and result.kind == "f" and all(arg.whole or arg.dtype.kind in "iu" for arg in args)
    return Typed(Op(name, operands, result), nature_of(result, types), whole)


def _folded(name: str, args: tuple[Typed, ...]) -> Typed | None:
    """Literals combine as they do in Python, where `1 << 70` and `2 ** -1` are fine."""
    numbers = [arg.literal for arg in args]
    if name not in _PYTHON or None in numbers or (name == "invert" and type(numbers[0]) is bool):
        return None
    if name in ("power", "left_shift", "multiply") and all(isinstance(number, int) for number in numbers):
        bits = numbers[0].bit_length()
        if {"power": bits * numbers[1], "left_shift": numbers[1], "multiply": bits}[name] > 4096:
            raise CodeError("this integer is too large")
    try:
        return literal(_PYTHON[name](*numbers))
    except (ArithmeticError, TypeError, ValueError):
        return None


def _fitted(emitter: Emitter, value: Typed, dtype: DType) -> Expr:
    narrowed = converted(value, dtype)
    if value.type == (INT64, Nature.WEAK) and value.literal is None and dtype.kind in "iu" and dtype.itemsize < 8:
        fits = op("equal", cast(narrowed, INT64), value.expr)
        emitter.check(fits, OverflowError, f"combines {dtype} with a Python integer that does not fit in it")
    return narrowed


def _check_integers(emitter: Emitter, name: str, last: Typed) -> None:
    zero, known = Const(0, last.dtype), last.expr.value if isinstance(last.expr, Const) else None
    if name in ("divide", "floor_divide", "remainder") and not known:
        emitter.check(op("not_equal", last.expr, zero), ZeroDivisionError, "divides an integer by zero")
    if name in ("power", "left_shift", "right_shift") and last.dtype.kind == "i" and (known is None or known < 0):
        cause = (
            "raises an integer to a negative power. Make the base a float."
            if name == "power"
            else "shifts by a negative count"
        )
        emitter.check(op("greater_equal", last.expr, zero), ValueError, cause)


def _simple_power(emitter: Emitter, base: Typed, exponent: Typed) -> Typed | None:
    times = exponent.literal
    if times is None or isinstance(times, complex):
        return None
    if base.dtype.kind in "iub" and (times < 0 or isinstance(times, float)):
        base = Typed(converted(base, FLOAT64), nature_of(FLOAT64, [base.type]))
    if times == 0.5:
        return apply(emitter, "sqrt", base)
    if base.dtype != BOOL and times in range(1, _LARGEST_UNROLLED_POWER + 1):
        base = emitter.let("base", base) if isinstance(base.expr, Op) else base
        return reduce(partial(apply, emitter, "multiply"), [base] * int(times))
    return (
        apply(emitter, "power", base, literal(float(times)))
        if base.dtype.kind == "f" and isinstance(times, int)
        else None
    )


def _compare(name: str, left: Typed, right: Typed) -> Expr:
    """Integers compare by value, whatever their types."""
    if left.dtype.kind not in "iub" or right.dtype.kind not in "iub":
        dtype = signature(name, left.type, right.type)[0]
        return op(name, converted(left, dtype), converted(right, dtype))
    for number, other, order in ((left.literal, right, 1), (right.literal, left, -1)):
        if number is not None:
            limits = (0, 1) if other.dtype == BOOL else (np.iinfo(other.dtype).min, np.iinfo(other.dtype).max)
            if not limits[0] <= number <= limits[1]:
                return TRUE if _PYTHON[name](*(number, limits[0])[::order]) else FALSE
            return op(name, *(Const(number, other.dtype), other.expr)[::order])
    dtype = np.result_type(left.dtype, right.dtype)
    if dtype.kind != "f":
        return op(name, converted(left, dtype), converted(right, dtype))
    signed, if_negative = (left, _PYTHON[name](-1, 0)) if left.dtype.kind == "i" else (right, _PYTHON[name](0, -1))
    as_unsigned = op(name, cast(left.expr, UINT64), cast(right.expr, UINT64))
    return op("where", op("less", signed.expr, Const(0, signed.dtype)), Const(if_negative, BOOL), as_unsigned)


def select(condition: Expr, then: Typed, otherwise: Typed) -> Typed:
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    dtype, nature = common_type(then.type, otherwise.type)
    whole = dtype.kind == "f" and all(arm.whole or arm.dtype.kind in "iu" for arm in (then, otherwise))
    return Typed(op("where", condition, converted(then, dtype), converted(otherwise, dtype)), nature, whole)


def to_type(value: Typed, dtype: DType) -> Typed:
    """An explicit cast: integers wrap, literals too."""
    if type(value.literal) is int and dtype.kind in "iu":
        value = Typed(Const(value.literal % 2**64, UINT64))
    return Typed(converted(value, dtype))


def _extreme(name: str, emitter: Emitter, first: Typed, second: Typed, *others: Typed) -> Typed:
    """Python's `min` and `max`: the first argument, unless a later one compares beyond it."""
    for other in (second, *others):
        if common_type(first.type, other.type).dtype.kind in "iub" and None in (first.literal, other.literal):
            first = apply(emitter, name, first, other)
        else:
            first, other = (emitter.let("side", v) if isinstance(v.expr, Op) else v for v in (first, other))
            first = select(apply(emitter, "less" if name == "minimum" else "greater", other, first).expr, other, first)
    return first


def _real(value: Typed) -> Typed:
    return value if value.dtype.kind in "fc" else Typed(converted(value, FLOAT64), nature_of(FLOAT64, [value.type]))


def _library(name: str, emitter: Emitter, *args: Typed) -> Typed:
    return apply(emitter, name, *map(_real, args))


def _special(name: str, emitter: Emitter, value: Typed) -> Typed:
    if value.dtype.kind == "c":
        raise CodeError(f"{name} is not defined for complex numbers")
    return Typed(op(name, _real(value).expr), _real(value).nature)


def _rounded(name: str, emitter: Emitter, value: Typed) -> Typed:
    return value if value.dtype.kind in "iub" else apply(emitter, name, value)._replace(whole=True)


def _round(emitter: Emitter, value: Typed, digits: Typed | None = None) -> Typed:
    if digits is None:
        return _rounded("rint", emitter, value)
    if type(digits.literal) is not int or not 0 <= digits.literal <= 22:
        raise CodeError("round takes a number of digits from 0 to 22, written out")
    scale = literal(10.0**digits.literal)
    scaled = apply(emitter, "rint", apply(emitter, "multiply", value, scale))
    return value if value.dtype.kind in "iub" else apply(emitter, "divide", scaled, scale)


def _log(emitter: Emitter, value: Typed, base: Typed | None = None) -> Typed:
    natural = _library("log", emitter, value)
    return natural if base is None else apply(emitter, "divide", natural, _library("log", emitter, base))


def part(name: str, emitter: Emitter, value: Typed) -> Typed:
    """`real` or `imag`."""
    if value.dtype.kind == "c":
        return Typed(Op(name, (value.expr,), np.finfo(value.dtype).dtype), value.nature)
    return value if name == "real" else value._replace(expr=Const(0, value.dtype))


def _complex(emitter: Emitter, real: Typed, imaginary: Typed | None = None) -> Typed:
    dtype = np.dtype("complex128")
    if imaginary is None:
        return Typed(converted(real, dtype), Nature.WEAK)
    if "c" in (real.dtype.kind, imaginary.dtype.kind):
        return apply(emitter, "add", real, apply(emitter, "multiply", imaginary, literal(1j)))
    return Typed(Op("complex", (converted(real, FLOAT64), converted(imaginary, FLOAT64)), dtype), Nature.WEAK)


def _int(emitter: Emitter, value: Typed) -> Typed:
    return Typed(value.expr if value.dtype == UINT64 else converted(value, INT64), Nature.INDEX)


def _ufunc(name: str) -> Callable[..., Typed]:
    if getattr(np, name).nin == 1:
        return lambda emitter, value: apply(emitter, name, value)
    return lambda emitter, left, right: apply(emitter, name, left, right)


def _math(name: str) -> Callable[..., Typed]:
    if getattr(np, name).nin == 1:
        return lambda emitter, value: _library(name, emitter, value)
    return lambda emitter, left, right: _library(name, emitter, left, right)


def _cast(dtype: DType) -> Callable[..., Typed]:
    return lambda emitter, value: to_type(value, dtype)


def _scaled(factor: float) -> Callable[..., Typed]:
    return lambda emitter, value: apply(emitter, "multiply", value, literal(factor))


_TRANSCENDENTAL = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh hypot fabs copysign nextafter"
_INVERSE = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
_UFUNCS = "minimum maximum fmin fmax sign signbit isnan isinf isfinite gcd conjugate rint fmod positive"

FUNCTIONS: dict[str, Callable[..., Typed]] = {
    **{name: _ufunc(name) for name in (*_PYTHON, *_UFUNCS.split(), "logical_and", "logical_or", "logical_xor", "logical_not")},
    **{name: _math(name) for name in _TRANSCENDENTAL.split()},
    **{f"{prefix}{name}": _math(f"arc{name}") for name in _INVERSE for prefix in ("a", "arc")},
    **{name: partial(_special, name) for name in ("erf", "erfc", "gamma", "lgamma")},
    **{name: partial(_rounded, name) for name in ("floor", "ceil", "trunc")},
    **{name: _cast(np.dtype(name)) for name in C_TYPES},
    **{name: partial(part, name) for name in ("real", "imag")},
    **{name: partial(_extreme, f"{name.lower()}imum") for name in ("min", "max", "Min", "Max")},
    **{alias: _ufunc(name) for alias, name in (("abs", "absolute"), ("Abs", "absolute"), ("conj", "conjugate"),
       ("pow", "power"), ("mod", "remainder"), ("Mod", "remainder"), ("int_floor", "floor_divide"), ("true_divide", "divide"))},
    **dict.fromkeys(("radians", "deg2rad"), _scaled(math.pi / 180)),
    **dict.fromkeys(("degrees", "rad2deg"), _scaled(180 / math.pi)),
    "math.pow": _math("power"),
    "ceiling": partial(_rounded, "ceil"),
    "int_ceil": lambda emitter, a, b: apply(emitter, "negative", apply(emitter, "floor_divide", apply(emitter, "negative", a), b)),
    "log": _log,
    "round": _round,
    "square": lambda emitter, value: apply(emitter, "power", value, literal(2)),
    "clip": lambda emitter, value, low, high: apply(emitter, "minimum", apply(emitter, "maximum", value, low), high),
    "where": lambda emitter, condition, then, otherwise: select(truth(condition), then, otherwise),
    "phase": lambda emitter, z: _library("arctan2", emitter, part("imag", emitter, z), part("real", emitter, z)),
    "int": _int,
    "float": lambda emitter, value: Typed(converted(value, FLOAT64)),
    "complex": _complex,
    "bool": lambda emitter, value: Typed(truth(value), Nature.WEAK),
    "bool_": _cast(BOOL),
}  # fmt: skip
"""By name, bare or after `math.`, `np.` and the like. Each takes the emitter and the arguments."""
FUNCTIONS["angle"] = FUNCTIONS["phase"]

CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau, "inf": math.inf, "nan": math.nan}
MODULES = ("math", "cmath", "np", "numpy", "dace", "dataflow")
