"""Operators on numbers. Where no NumPy value takes part, they follow Python: integers never wrap, and errors raise."""

from __future__ import annotations

from typing import Any, NamedTuple

from codegen.expr import BOOL, COMPARISONS, FLOAT64, INT64, UINT64, Const, Expr, Op, all_of, cast, negated, op
from dataflow.algebra.poly import Poly, as_poly, power
from dataflow.frontend.arithmetic import compare
from dataflow.frontend.typed import CodeError, Nature, Typed, converted, literal
from dataflow.ir import nodes as ir
from dataflow.ir.affine import as_index
from dataflow.numpy_frontend.builder import Builder
from dataflow.numpy_frontend.scalars import (
    GROWING,
    LARGEST_UNROLLED_POWER,
    TOO_LARGE,
    as_integer,
    as_scalar,
    as_symbolic,
    named,
    scalar,
)

_ON_BOOLS = ("bitwise_and", "bitwise_or", "bitwise_xor")
_LONGEST_SHIFT = 23


def operated(b: Builder, name: str, *operands: Any) -> Typed:
    """The operator that stands for this ufunc."""
    args = [as_scalar(operand) for operand in operands]
    if any(arg.nature is Nature.STRONG for arg in args):
        return scalar(b, name, *args)
    if name not in _ON_BOOLS or any(arg.dtype != BOOL for arg in args):
        args = [Typed(converted(arg, INT64), Nature.WEAK) if arg.dtype == BOOL else arg for arg in args]
    args = [named(b, arg) for arg in args]
    if name in ("divide", "floor_divide", "remainder") and not args[1].literal:
        b.require(compare("not_equal", args[1], literal(0)), ZeroDivisionError, "division by zero")
    if name in COMPARISONS or args[0].dtype == BOOL:
        return Typed(scalar(b, name, *args).expr, Nature.WEAK)
    if name != "divide" and all(arg.dtype.kind in "iu" for arg in args):
        return Typed(_on_integers(b, name, *args), Nature.WEAK)
    args = [Typed(converted(arg, FLOAT64), Nature.WEAK) if arg.dtype.kind in "iu" else arg for arg in args]
    if name == "power":
        return _power(b, *args)
    return Typed(scalar(b, name, *args).expr, Nature.WEAK)


def _power(b: Builder, base: Typed, exponent: Typed) -> Typed:
    """Squares and the like are not checked for overflow, which would slow down the loops that they stand in."""
    _require_real_power(b, base, exponent)
    result = named(b, scalar(b, "power", base, exponent))
    if exponent.literal is None or abs(exponent.literal) > LARGEST_UNROLLED_POWER:
        finite = (Op("isfinite", (one.expr,), BOOL) for one in (base, exponent))
        b.require(
            negated(all_of(*finite, Op("isinf", (result.expr,), BOOL))),
            OverflowError,
            "the result of ** is out of range",
        )
    return Typed(result.expr, Nature.WEAK)


def _require_real_power(b: Builder, base: Typed, exponent: Typed) -> None:
    if "c" in (base.dtype.kind, exponent.dtype.kind) or (base.literal is not None and base.literal > 0):
        return
    if exponent.literal is None or exponent.literal < 0:
        fails = op("logical_and", compare("equal", base, literal(0)), compare("less", exponent, literal(0)))
        b.require(negated(fails), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    if exponent.literal is None or exponent.literal % 1:
        fractional = op("less", op("floor", exponent.expr), exponent.expr)
        fails = op("logical_and", compare("less", base, literal(0)), fractional)
        b.require(negated(fails), ValueError, "a fractional power of a negative float is complex. Use complex().")


def _on_integers(b: Builder, name: str, *args: Typed) -> Expr:
    """A result that might wrap is checked."""
    if any(arg.literal is not None and not -(2**63) <= arg.literal < 2**64 for arg in args):
        raise CodeError(TOO_LARGE)
    if name in ("power", "left_shift", "right_shift"):
        count = as_integer(b, args[1])
        if name == "power" and b.holds(-count - 1):
            return operated(b, name, Typed(converted(args[0], FLOAT64), Nature.WEAK), args[1]).expr
        cause = "an integer's negative power is a float. Make the base a float."
        b.require_non_negative(count, ValueError, cause if name == "power" else "negative shift count")
    if any(arg.dtype == UINT64 for arg in args):
        return _on_large_integers(b, name, *args)
    if (name, args[0].literal) in (("power", 2), ("left_shift", 1)) and b.assumptions.value_of(count) is None:
        return ir.Index(_power_of_two(b, count))
    value = Op(name, tuple(arg.expr for arg in args), INT64)
    if (symbolic := as_symbolic(b, _without_shifts(value))) is not None:
        return symbolic
    if name in GROWING and not b.is_count(as_index(value)):
        _require_below(b, value, 2.0**63)
    return value


def _power_of_two(b: Builder, exponent: Poly) -> Poly:
    """As a symbol, or as twice one. The stages of a transform then see that both halves of a block are alike."""
    b.require_non_negative(62 - exponent, OverflowError, TOO_LARGE)
    is_even = b.holds(exponent - 1)
    symbol = as_integer(b, Typed(op("left_shift", Const(1, INT64), ir.Index(exponent - int(is_even)))))
    b.assume(symbol - 1)
    b.reach[str(symbol)] = (power(as_poly(2), exponent),)
    return symbol * (1 + is_even)


def _on_large_integers(b: Builder, name: str, *args: Typed) -> Expr:
    """One of them may be from 2**63 up to 2**64, as a hash is. Then nothing may be negative."""
    if name in ("negative", "invert"):
        raise CodeError(TOO_LARGE)
    for arg in args:
        b.require(compare("greater_equal", arg, literal(0)), OverflowError, TOO_LARGE)
    value = Op(name, tuple(cast(arg.expr, UINT64) for arg in args), UINT64)
    if name == "subtract":
        b.require(op("greater_equal", *value.args), OverflowError, TOO_LARGE)
    elif name in GROWING:
        _require_below(b, value, 2.0**64)
    is_small = (name == "remainder" and args[1].dtype == INT64) or (name == "right_shift" and args[1].literal)
    return cast(value, INT64) if is_small or (name == "bitwise_and" and INT64 in (a.dtype for a in args)) else value


def _require_below(b: Builder, value: Op, limit: float) -> None:
    estimate = _without_shifts(Op(value.name, tuple(cast(arg, FLOAT64) for arg in value.args), FLOAT64))
    b.require(op("less", op("absolute", estimate), Const(limit * (1 - 2.0**-50), FLOAT64)), OverflowError, TOO_LARGE)


def _without_shifts(value: Op) -> Op:
    """As a product or a quotient, which the algebra and floats know."""
    match value:
        case Op("left_shift", (number, count), dtype):
            return Op("multiply", (number, op("power", Const(2, dtype), count)), dtype)
        case Op("right_shift", (number, Const(count)), dtype) if count <= _LONGEST_SHIFT:
            return Op("floor_divide", (number, Const(2**count, dtype)), dtype)
    return value


def is_python_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Typed) and value.nature is Nature.WEAK and value.dtype.kind in "iu")


class LowBits(NamedTuple):
    """An operation on Python integers of which only the low 64 bits may be needed, as in `(h * prime) & mask`."""

    name: str
    operands: tuple[Any, ...]

    def masked(self, mask: int) -> Typed:
        kept = op("bitwise_and", _wrapped(self), Const(mask, UINT64))
        return Typed(cast(kept, INT64), Nature.WEAK, limits=(0, mask)) if mask < 2**63 else Typed(kept, Nature.WEAK)


def _wrapped(value: Any) -> Expr:
    if isinstance(value, LowBits):
        return op(value.name, *map(_wrapped, value.operands))
    return Const(value % 2**64, UINT64) if type(value) is int else cast(value.expr, UINT64)


def exactly(b: Builder, value: Any) -> Any:
    """For when all bits turn out to be needed."""
    if not isinstance(value, LowBits):
        return value
    return operated(b, value.name, *(exactly(b, operand) for operand in value.operands))
