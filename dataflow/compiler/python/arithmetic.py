"""Operators on typed scalars, with Python's errors for integers and NumPy's results for the rest."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from codegen.expr import BOOL, COMPARISONS, FALSE, FLOAT64, INT64, TRUE, UINT64, Const, DType, Expr, Op, cast, op
from dataflow.compiler.ir.affine import opaque
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.powers import LARGEST_EXPONENT, reduce_power
from dataflow.compiler.python.typed import CodeError, Nature, Slot, Typed, converted, literal, nature_of, signature

PYTHON_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "floor_divide": operator.floordiv, "remainder": operator.mod, "power": operator.pow, "negative": operator.neg,
    "left_shift": operator.lshift, "right_shift": operator.rshift, "bitwise_and": operator.and_,
    "bitwise_or": operator.or_, "bitwise_xor": operator.xor, "invert": operator.invert, "absolute": abs,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "equal": operator.eq, "not_equal": operator.ne, "positive": operator.pos, "matmul": operator.matmul,
}  # fmt: skip
OPERATOR_NAMES = tuple(name for name in PYTHON_OPERATORS if name != "matmul")
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift")
_KEEP_WHOLE = ("add", "subtract", "multiply", "negative", "floor_divide", "remainder", "absolute", "minimum", "maximum")
EXACT_INTEGERS = 2**53
"""A float64 holds every integer up to this."""


def truth(value: Typed) -> Expr:
    return converted(value, BOOL)


def apply(emitter: Emitter, name: str, *args: Typed) -> Typed:
    """The ufunc of that name, as tasklets and kernels mean it."""
    if (folded := _folded(name, args)) is not None:
        return folded
    if name in COMPARISONS:
        return Typed(compare_numbers(name, *args), Nature.WEAK)
    if name.startswith("logical"):
        return Typed(op(name, *map(truth, args)), Nature.WEAK)
    if name in _BITWISE:
        args = tuple(Typed(cast(arg.expr, INT64), Nature.INDEX) if arg.whole else arg for arg in args)
    if name not in _BITWISE[:4]:  # Python's True + True is 2
        args = tuple(
            arg._replace(expr=converted(arg, INT64)) if arg.type == (BOOL, Nature.WEAK) else arg for arg in args
        )
    if name == "power" and args[1].literal is not None and not isinstance(args[1].literal, complex):
        base, exponent = args
        if base.dtype.kind in "iub" and (exponent.literal < 0 or isinstance(exponent.literal, float)):
            args = Typed(converted(base, FLOAT64), nature_of(FLOAT64, [base.type])), exponent
        if exponent.literal == 0.5:
            return apply(emitter, "sqrt", args[0])
    types = [arg.type for arg in args]
    if all(arg.dtype.kind in "iub" for arg in args):
        _check_integers(emitter, name, args[-1])
    is_data = nature_of(INT64, types) is Nature.STRONG

    def finish(value: Op) -> Expr:
        return opaque(value) if is_data and value.dtype == INT64 and _may_wrap(value.name, value.args[-1]) else value

    value = build_ufunc(emitter, name, args, partial(fitted, emitter), finish)
    keeps_whole = name in _KEEP_WHOLE or (name == "power" and args[1].literal in range(1, LARGEST_EXPONENT + 1))
    whole = keeps_whole and value.dtype.kind == "f" and all(arg.whole or arg.dtype.kind in "iu" for arg in args)
    return Typed(value, nature_of(value.dtype, types), whole)


def build_ufunc(
    emitter: Emitter,
    name: str,
    args: Sequence[Typed],
    convert: Callable[[Typed, DType], Expr],
    finish: Callable[[Op], Expr],
) -> Expr:
    """An arithmetic ufunc, in the types that NumPy computes it in.

    The front ends differ in how they `convert` an operand, and in how they `finish` an integer that may wrap round.
    """
    *inputs, result = signature(name, *(arg.type for arg in args))
    operands = tuple(convert(arg, dtype) for arg, dtype in zip(args, inputs, strict=True))
    if name == "power" and (reduced := reduce_power(emitter, operands[0], operands[1], finish)) is not None:
        return reduced
    return finish(Op(name, operands, result))


def _may_wrap(name: str, last: Expr) -> bool:
    if name in ("floor_divide", "remainder"):
        return last.value < 0 if isinstance(last, Const) else name == "floor_divide"
    return name in ("add", "subtract", "multiply", "negative", "absolute", "power")


def _folded(name: str, args: tuple[Typed, ...]) -> Typed | None:
    """Literals combine as they do in Python, where `1 << 70` and `2 ** -1` are fine."""
    numbers = [arg.literal for arg in args]
    if name not in PYTHON_OPERATORS or None in numbers or (name == "invert" and type(numbers[0]) is bool):
        return None
    if name in ("power", "left_shift", "multiply") and all(isinstance(number, int) for number in numbers):
        bits = numbers[0].bit_length()
        if {"power": bits * numbers[1], "left_shift": numbers[1], "multiply": bits}[name] > 4096:
            raise CodeError("this integer is too large")
    try:
        return literal(PYTHON_OPERATORS[name](*numbers))
    except (ArithmeticError, TypeError, ValueError):
        return None


def fitted(emitter: Emitter, value: Typed, dtype: DType) -> Expr:
    """The value in another type, checked if it is a Python integer."""
    narrowed = converted(value, dtype)
    if value.type != (INT64, Nature.WEAK) or value.literal is not None or dtype.kind not in "iu":
        return narrowed
    if not np.iinfo(dtype).min <= value.limits[0] <= value.limits[1] <= np.iinfo(dtype).max:
        kept = Const(0, INT64) if dtype == UINT64 else cast(narrowed, INT64)
        fits = op("less_equal" if dtype == UINT64 else "equal", kept, value.expr)
        emitter.check(fits, OverflowError, f"combines {dtype} with a Python integer that does not fit in it")
    return narrowed


def _check_integers(emitter: Emitter, name: str, last: Typed) -> None:
    zero, known = Const(0, last.dtype), last.expr.value if isinstance(last.expr, Const) else None
    if name in ("divide", "floor_divide", "remainder") and not known:
        emitter.check(op("not_equal", last.expr, zero), ZeroDivisionError, "divides an integer by zero")
    if name in ("power", "left_shift", "right_shift") and last.dtype.kind == "i" and (known is None or known < 0):
        cause = "shifts by a negative count"
        if name == "power":
            cause = "raises an integer to a negative power. Make the base a float."
        emitter.check(op("greater_equal", last.expr, zero), ValueError, cause)


def compare(name: str, left: Typed, right: Typed) -> Expr:
    """Integers compare by value, whatever their types."""
    if left.dtype.kind not in "iub" or right.dtype.kind not in "iub":
        dtype = signature(name, left.type, right.type)[0]
        return op(name, converted(left, dtype), converted(right, dtype))
    for number, other, order in ((left.literal, right, 1), (right.literal, left, -1)):
        if number is not None:
            limits = (0, 1) if other.dtype == BOOL else (np.iinfo(other.dtype).min, np.iinfo(other.dtype).max)
            if not limits[0] <= number <= limits[1]:
                return TRUE if PYTHON_OPERATORS[name](*(number, limits[0])[::order]) else FALSE
            return op(name, *(Const(number, other.dtype), other.expr)[::order])
    dtype = np.result_type(left.dtype, right.dtype)
    if dtype.kind != "f":
        return op(name, converted(left, dtype), converted(right, dtype))
    signed, signs = (left, (-1, 0)) if left.dtype.kind == "i" else (right, (0, -1))
    if_negative = PYTHON_OPERATORS[name](*signs)
    as_unsigned = op(name, cast(left.expr, UINT64), cast(right.expr, UINT64))
    return op("where", op("less", signed.expr, Const(0, signed.dtype)), Const(if_negative, BOOL), as_unsigned)


def compare_numbers(name: str, left: Typed, right: Typed) -> Expr:
    """The operator. Unlike NumPy, Python does not round an integer that it compares with a float."""
    whole, real = sorted((left, right), key=lambda side: side.dtype.kind in "fc")
    rounded = compare(name, left, right)
    if Nature.STRONG in (left.nature, right.nature) or whole.dtype.kind not in "iu" or real.dtype.kind not in "fc":
        return rounded
    sizes = [abs(side.literal) for side in (whole, real) if side.literal is not None]
    if min(*sizes, max(map(abs, whole.limits)), EXACT_INTEGERS) < EXACT_INTEGERS:
        return rounded
    order = 1 if whole is left else -1
    if whole.literal is not None:
        exact: Expr = Const(PYTHON_OPERATORS[name](*(whole.literal, float(whole.literal))[::order]), BOOL)
    else:  # they only round to the same if the float is a whole number, or just beyond the largest integer
        part = real.expr if real.dtype.kind == "f" else Op("real", (real.expr,), FLOAT64)
        is_beyond = op("greater_equal", part, Const(np.iinfo(whole.dtype).max + 1.0, FLOAT64))
        as_integers = op(name, *(whole.expr, cast(part, whole.dtype))[::order])
        exact = op("where", is_beyond, Const(PYTHON_OPERATORS[name](*(0, 1)[::order]), BOOL), as_integers)
    return op("where", compare("equal", whole, real), exact, rounded)


def select(condition: Expr, then: Typed, otherwise: Typed) -> Typed:
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    slot = Slot.of(then).merged(Slot.of(otherwise))
    return slot.holding(op("where", condition, *(converted(arm, slot.type.dtype) for arm in (then, otherwise))))


def to_type(value: Typed, dtype: DType) -> Typed:
    """An explicit cast: integers wrap, literals too."""
    if type(value.literal) is int and dtype.kind in "iu":
        value = Typed(Const(value.literal % 2**64, UINT64))
    return Typed(converted(value, dtype))
