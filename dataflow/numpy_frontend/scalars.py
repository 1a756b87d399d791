"""Operations on numbers: NumPy's, and Python's where no NumPy value takes part."""

from __future__ import annotations

import math
import numbers
from functools import reduce
from typing import Any

import numpy as np

from codegen.expr import BOOL, COMPARISONS, FLOAT64, INT64, Const, DType, Expr, Op, Var, cast, negated, op
from dataflow.algebra.poly import Poly, as_poly, var
from dataflow.frontend.arithmetic import compare, fitted, truth
from dataflow.frontend.typed import CodeError, Nature, Typed, converted, literal, numpy_signature, signature
from dataflow.ir import nodes as ir
from dataflow.ir.affine import as_index
from dataflow.numpy_frontend.arrays import Array, element_type
from dataflow.numpy_frontend.builder import Builder

_GROWING = ("add", "subtract", "multiply", "negative", "absolute", "power", "left_shift")
_ON_BOOLS = ("bitwise_and", "bitwise_or", "bitwise_xor")
_LARGEST_UNROLLED_POWER = 8
_SMALL_STEP = 1 << 24
"""No run lives to see a counter overflow that moves by less than this."""
_TOO_LARGE = "a Python integer would grow beyond 64 bits, which compiled code cannot hold"


def is_number(value: Any) -> bool:
    return isinstance(value, Typed | numbers.Number | np.bool_)


def as_scalar(value: Any) -> Typed:
    """A number, or the element of an array without axes."""
    if isinstance(value, Array):
        if value.ndim:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return value.at(())
    if isinstance(value, np.generic):
        element_type(value.dtype)
    return value if isinstance(value, Typed) else literal(value)


def python_integer(value: Poly) -> int | Typed:
    """A size or a position, as the user's code sees it."""
    return value.value if value.value is not None else Typed(ir.Index(value), Nature.WEAK)


def as_integer(b: Builder, value: Any, what: str = "a size") -> Poly:
    """What Python would accept as an index."""
    if isinstance(value, Poly):
        return value
    if not is_number(value) and not isinstance(value, Array):
        raise TypeError(f"{what} must be an integer, not {type(value).__name__}")
    number = as_scalar(value)
    if number.dtype.kind not in "iub":
        raise TypeError(f"{what} must be an integer, not {number.dtype}")
    wide = converted(number, INT64)
    if (symbolic := as_index(_widened(b, number.expr))) is not None:
        return b.simplified(symbolic)
    if wide not in b.remembered:
        b.emit(ir.Let(name := b.fresh("index"), wide))
        b.remembered[wide] = var(name)
        if number.dtype.itemsize < 8:
            b.reach[name] = (as_poly(256**number.dtype.itemsize),)
            b.assume(*[var(name)] * (number.dtype.kind != "i"))
    found = b.remembered[wide]
    assert isinstance(found, Poly)
    return found


def _widened(b: Builder, value: Expr) -> Expr:
    """As 64 bits. A symbol that was cast to a narrower type that it fits is the symbol again."""
    match value:
        case Op("cast", (ir.Index(index) as symbolic,), dtype) if dtype.kind == "i":
            if dtype != INT64 and b.is_small(index, np.iinfo(dtype).max):
                return symbolic
    return converted(Typed(value), INT64)


def as_constant(b: Builder, value: Any, what: str) -> int:
    """An integer that decides what code there is, such as an axis."""
    return b.constant(as_integer(b, value, what), what)


def named(b: Builder, value: Typed, name: str = "value") -> Typed:
    """Worked out once, here, however often it is used."""
    if isinstance(value.expr, Const | Var) or as_index(value.expr) is not None:
        return value
    return b.let(name, value)


def assignable(b: Builder, value: Typed, dtype: DType) -> Typed:
    """A number as NumPy stores it in an array. Unlike NumPy's own, Python's numbers must fit."""
    if value.nature is not Nature.WEAK:
        return Typed(converted(value, dtype))
    if value.literal is not None:
        with np.errstate(all="ignore"):
            return literal(np.array(value.literal, dtype)[()])
    if value.dtype.kind == "c" and dtype.kind in "iuf":
        raise TypeError(f"a Python complex number cannot be stored as {dtype}")
    if value.dtype.kind == "f" and dtype.kind in "iu":
        value = truncated(b, value)
    return Typed(fitted(b, value, dtype))


def truncated(b: Builder, value: Typed) -> Typed:
    """Python's `int` of a float."""
    wide = named(b, Typed(converted(value, FLOAT64))).expr
    b.require(op("equal", wide, wide), ValueError, "cannot convert float NaN to integer")
    b.require(op("less", op("absolute", wide), Const(2.0**63, FLOAT64)), OverflowError, _TOO_LARGE)
    return Typed(cast(wide, INT64), Nature.WEAK)


def scalar(b: Builder, name: str, *operands: Any) -> Typed:
    """NumPy's ufunc of that name on numbers, giving a NumPy scalar."""
    args = [as_scalar(operand) for operand in operands]
    if name in COMPARISONS:
        return Typed(compare(name, *args))
    if name.startswith("logical"):
        return Typed(op(name, *map(truth, args)))
    types = [arg.type for arg in args]
    if np.float16 in numpy_signature(name, *types):
        raise CodeError(f"NumPy's {name} of {args[0].dtype} gives float16, which is not supported. Cast first.")
    if not numpy_signature(name, *types):
        raise TypeError(f"NumPy's {name} is not defined for {' and '.join(str(arg.dtype) for arg in args)}")
    *inputs, result = signature(name, *types)
    values = tuple(assignable(b, arg, dtype).expr for arg, dtype in zip(args, inputs, strict=True))
    if name == "power":
        if (unrolled := _unrolled_power(b, *values)) is not None:
            return Typed(unrolled)
        if result.kind == "i":
            allowed = op("greater_equal", values[1], Const(0, result))
            b.require(allowed, ValueError, "Integers to negative integer powers are not allowed.")
    value = Op(name, values, result)
    if result.kind != "i" or as_index(wide := Op(name, tuple(_widened(b, one) for one in values), INT64)) is None:
        return Typed(value)
    divides = name in ("floor_divide", "remainder") and not (isinstance(values[1], Const) and values[1].value > 0)
    if not divides and (symbolic := _as_symbolic(b, wide)) is not None:
        return Typed(cast(symbolic, result))
    # Data wraps and may be divided by zero, so it must not be rewritten as the algebra's integers are. A cast hides it.
    return Typed(Op("cast", (value,), INT64) if result == INT64 else value)


def _as_symbolic(b: Builder, value: Op) -> Expr | None:
    """An integer as the algebra has it, if it is sure not to overflow."""
    if (index := as_index(value)) is None or (value.name in _GROWING and not b.is_small(index, 2**62)):
        return None
    return ir.Index(b.simplified(index))


def _unrolled_power(b: Builder, base: Expr, exponent: Expr) -> Expr | None:
    """Products and square roots are many times faster than `pow`, and within a few rounding errors of it."""
    dtype = base.dtype
    if not isinstance(exponent, Const) or exponent.value.imag or not abs(exponent.value) <= _LARGEST_UNROLLED_POWER:
        return None
    times, half = divmod(abs(exponent.value.real), 1)
    if exponent.value == 0.5:
        return op("sqrt", base)
    if (half and (half != 0.5 or dtype.kind != "f")) or (exponent.value.real < 0 and dtype.kind != "f"):
        return None
    if dtype == INT64:
        return None if times != 2 else scalar(b, "multiply", *[named(b, Typed(base), "base")] * 2).expr
    base, factors = named(b, Typed(base), "base").expr, []
    if half:  # unlike a root, such a power of -0 or of -inf is positive
        infinity = Const(math.inf, dtype)
        root = op("sqrt", op("where", op("equal", base, Const(-math.inf, dtype)), infinity, base))
        base, factors = op("absolute", base), [op("absolute", root)]
    product = reduce(lambda x, y: op("multiply", x, y), [*factors, *[base] * int(times)] or [Const(1, dtype)])
    return op("divide", Const(1, dtype), product) if exponent.value.real < 0 else product


def operated(b: Builder, name: str, *operands: Any) -> Typed:
    """The operator that stands for this ufunc."""
    args = [as_scalar(operand) for operand in operands]
    if any(arg.nature is Nature.STRONG for arg in args):
        return scalar(b, name, *args)
    if name not in _ON_BOOLS or any(arg.dtype != BOOL for arg in args):
        args = [Typed(converted(arg, INT64), Nature.WEAK) if arg.dtype == BOOL else arg for arg in args]
    args = [named(b, arg) for arg in args]
    if name in ("divide", "floor_divide", "remainder"):
        _require_non_zero(b, args[1], "division by zero")
    if name in COMPARISONS or args[0].dtype == BOOL:
        result = scalar(b, name, *args).expr
    elif name != "divide" and all(arg.dtype.kind in "iu" for arg in args):
        result = _on_integers(b, name, *args)
    else:
        if name == "power":
            _require_real_power(b, *args)
        result = scalar(b, name, *args).expr
    return Typed(result, Nature.WEAK)


def _require_non_zero(b: Builder, value: Typed, message: str) -> None:
    if not value.literal:
        b.require(compare("not_equal", value, literal(0)), ZeroDivisionError, message)


def _require_real_power(b: Builder, base: Typed, exponent: Typed) -> None:
    if "c" in (base.dtype.kind, exponent.dtype.kind):
        return
    if base.literal is not None and base.literal > 0:
        return
    if exponent.literal is None or exponent.literal < 0:
        fails = op("logical_and", compare("equal", base, literal(0)), compare("less", exponent, literal(0)))
        b.require(negated(fails), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    if exponent.dtype.kind == "f" and (exponent.literal is None or exponent.literal % 1):
        fractional = op("less", op("floor", exponent.expr), exponent.expr)
        fails = op("logical_and", compare("less", base, literal(0)), fractional)
        b.require(negated(fails), ValueError, "a fractional power of a negative float is complex. Use complex().")


def _on_integers(b: Builder, name: str, *args: Typed) -> Expr:
    """Python's integers never wrap, so a result that might is checked."""
    if any(arg.literal is not None and not -(2**63) <= arg.literal < 2**63 for arg in args):
        if name == "bitwise_and" or (name == "remainder" and args[1].literal == 2**64):
            return _low_bits(b, name, *args)
        raise CodeError(_TOO_LARGE)
    values = tuple(arg.expr for arg in args)
    if name in ("power", "left_shift", "right_shift"):
        count = as_integer(b, args[1])
        if name == "power" and b.holds(-count - 1):
            return operated(b, name, Typed(converted(args[0], FLOAT64), Nature.WEAK), args[1]).expr
        cause = "an integer's negative power is a float. Make the base a float."
        b.require_non_negative(count, ValueError, cause if name == "power" else "negative shift count")
    value = Op(name, values, INT64)
    if (symbolic := _as_symbolic(b, _without_shifts(value))) is not None:
        return symbolic
    if name not in _GROWING or _is_step(b, value):
        return value
    estimate = _without_shifts(Op(name, tuple(cast(one, FLOAT64) for one in values), FLOAT64))
    b.require(op("less", op("absolute", estimate), Const(2.0**63 - 2.0**12, FLOAT64)), OverflowError, _TOO_LARGE)
    return value


def _low_bits(b: Builder, name: str, left: Typed, right: Typed) -> Expr:
    """A mask that is wider than 63 bits leaves a number as it is, unless that is negative."""
    value, mask = (left, right) if left.literal is None else (right, left)
    b.require(compare("greater_equal", value, literal(0)), OverflowError, _TOO_LARGE)
    return op("bitwise_and", value.expr, Const((mask.literal - (name == "remainder")) % 2**63, INT64))


def _without_shifts(value: Op) -> Op:
    """As a product or a quotient, which the algebra and floats know."""
    if value.name == "left_shift" or (value.name == "right_shift" and isinstance(value.args[1], Const)):
        scale = op("power", Const(2, value.dtype), value.args[1])
        if value.name == "left_shift" or value.args[1].value < 24:  # type: ignore[attr-defined]
            return Op("multiply" if value.name == "left_shift" else "floor_divide", (value.args[0], scale), value.dtype)
    return value


def _is_step(b: Builder, value: Op) -> bool:
    """Whether it only moves a counter by a little."""
    if value.name not in ("add", "subtract"):
        return False
    steps = (as_index(arg) for arg in value.args)
    return any(step is not None and b.is_small(step, _SMALL_STEP) for step in steps)
