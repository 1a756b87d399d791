"""Operators on numbers. Where no NumPy value takes part, they follow Python: integers never wrap, and errors raise."""

import cmath
from typing import Any, NamedTuple

from codegen.expr import BOOL, COMPARISONS, FLOAT64, INT64, UINT64, Const, Expr, Op, all_of, cast, negated, op
from dataflow.compiler.algebra import Poly, as_poly, power
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.python.arithmetic import EXACT_INTEGERS, compare, compare_numbers
from dataflow.compiler.python.functions import part
from dataflow.compiler.python.typed import CodeError, Nature, Typed, converted, literal
from dataflow.numpy_frontend.core import scalars
from dataflow.numpy_frontend.core.arrays import cell
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import TOO_LARGE, as_integer, as_scalar, named, scalar

_ON_BOOLS = ("bitwise_and", "bitwise_or", "bitwise_xor")
_LONGEST_SHIFT = 23


def operated(b: Builder, name: str, *operands: Any) -> Typed:
    """The operator that stands for this ufunc."""
    args = [as_scalar(operand) for operand in operands]
    if any(arg.nature is Nature.STRONG for arg in args):
        return scalar(b, name, *args)
    if name not in _ON_BOOLS or any(arg.dtype != BOOL for arg in args):
        args = [Typed(converted(arg, INT64), Nature.WEAK) if arg.dtype == BOOL else arg for arg in args]
    gives_float = name not in COMPARISONS and (name == "divide" or any(arg.dtype.kind in "fc" for arg in args))
    if gives_float and b.dialect.ieee_floats:
        floats = [Typed(converted(arg, FLOAT64), Nature.WEAK) if arg.dtype.kind in "iu" else arg for arg in args]
        return Typed(scalar(b, name, *floats).expr, Nature.WEAK)
    args = [named(b, arg) for arg in args]
    if name in ("divide", "floor_divide", "remainder") and not args[1].literal:
        b.require(compare("not_equal", args[1], literal(0)), ZeroDivisionError, "division by zero")
    if name in COMPARISONS and {arg.dtype.kind in "iu" for arg in args} == {True, False}:
        is_exact = any(_is_exact_as_float(b, arg) for arg in args if arg.dtype.kind in "iu")
        return Typed((compare if is_exact else compare_numbers)(name, *args), Nature.WEAK)
    if name in COMPARISONS or args[0].dtype == BOOL:
        return Typed(scalar(b, name, *args).expr, Nature.WEAK)
    if all(arg.dtype.kind in "iu" for arg in args):
        return Typed(_quotient(b, *args) if name == "divide" else _on_integers(b, name, *args), Nature.WEAK)
    args = [Typed(converted(arg, FLOAT64), Nature.WEAK) if arg.dtype.kind in "iu" else arg for arg in args]
    if name == "power":
        return _power(b, *args)
    result = Typed(scalar(b, name, *args).expr, Nature.WEAK)
    return _in_range(b, result, args, "abs") if name == "absolute" and args[0].dtype.kind == "c" else result


def _is_exact_as_float(b: Builder, value: Typed) -> bool:
    if value.literal is not None:
        return abs(value.literal) < 2**1023 and float(value.literal) == value.literal
    index = as_index(value.expr)
    return max(map(abs, value.limits)) <= EXACT_INTEGERS or (index is not None and b.is_small(index, EXACT_INTEGERS))


def _quotient(b: Builder, dividend: Typed, divisor: Typed) -> Expr:
    """Python rounds the exact quotient of two integers. Dividing floats gives that unless they were rounded first."""
    floats = [converted(one, FLOAT64) for one in (dividend, divisor)]
    rounded = op("divide", *floats)
    large = [side for side, one in zip(floats, (dividend, divisor), strict=True) if not _is_exact_as_float(b, one)]
    if not large or (divisor.literal and abs(divisor.literal).bit_count() == 1):
        return rounded
    if any(one.literal is not None and abs(one.literal) >= 2**64 for one in (dividend, divisor)):
        raise CodeError(f"{TOO_LARGE}. Divide floats instead.")
    result, limit = cell(b, Typed(rounded), "quotient"), Const(float(EXACT_INTEGERS), FLOAT64)
    with b.when(negated(all_of(*(op("less", op("absolute", side), limit) for side in large)))):
        exact = _long_division(b, *(named(b, Typed(_magnitude(one))).expr for one in (dividend, divisor)))
        result.put((), Typed(op("copysign", exact, rounded)))
    return result.at(()).expr


def _magnitude(value: Typed) -> Expr:
    if value.literal is not None:
        return Const(abs(value.literal), UINT64)
    bits = cast(value.expr, UINT64)
    return op("where", compare("less", value, literal(0)), op("negative", bits), bits)


def _long_division(b: Builder, dividend: Expr, divisor: Expr) -> Expr:
    """Of two uint64: bit by bit until the quotient has two more than a float, and a last one for any remainder."""
    digits, rest = (cell(b, Typed(op(name, dividend, divisor)), name) for name in ("floor_divide", "remainder"))
    scale = cell(b, Typed(Const(1.0, FLOAT64)), "scale")
    with b.loop(as_poly(64 + 56)), b.when(op("less", digits.at(()).expr, Const(2**55, UINT64))):
        old, left = digits.at(()).expr, rest.at(()).expr
        lacking = op("subtract", divisor, left)
        goes_in = op("greater_equal", left, lacking)
        digits.put((), Typed(op("add", op("add", old, old), cast(goes_in, UINT64))))
        rest.put((), Typed(op("where", goes_in, op("subtract", left, lacking), op("add", left, left))))
        scale.put((), Typed(op("multiply", scale.at(()).expr, Const(0.5, FLOAT64))))
    sticky = op("bitwise_or", digits.at(()).expr, cast(cast(rest.at(()).expr, BOOL), UINT64))
    return op("multiply", cast(sticky, FLOAT64), scale.at(()).expr)


def _power(b: Builder, base: Typed, exponent: Typed) -> Typed:
    _require_defined_power(b, base, exponent)
    if exponent.literal == 0.5 and base.dtype.kind == "f":  # a finite negative base has raised by now
        return Typed(op("sqrt", op("absolute", base.expr)), Nature.WEAK)
    result = Typed(scalar(b, "power", base, exponent).expr, Nature.WEAK)
    shrinks = isinstance(exponent.literal, float) and 0 <= exponent.literal <= 1
    return result if shrinks else _in_range(b, result, [base, exponent], "**")


def _in_range(b: Builder, result: Typed, args: list[Typed], what: str) -> Typed:
    """Where Python raises if finite numbers give an infinite one."""
    result = named(b, result) if isinstance(result.expr, Op) and result.expr.name != "multiply" else result
    finite = (
        Op("isfinite", (one.expr,), BOOL) for one in args if one.literal is None or not cmath.isfinite(one.literal)
    )
    overflows = all_of(*finite, Op("isinf", (result.expr,), BOOL))
    b.require(negated(overflows), OverflowError, f"the result of {what} is out of range")
    return result


def _require_defined_power(b: Builder, base: Typed, exponent: Typed) -> None:
    is_zero, real = compare("equal", base, literal(0)), part("real", b, exponent)
    if isinstance(base.literal, float) and base.literal > 0:
        return
    if exponent.literal is None or exponent.literal.real < 0 or exponent.literal.imag:
        is_bad = all_of(compare("less", real, literal(0)), compare("greater", real, literal(-cmath.inf)))
        if exponent.dtype.kind == "c":
            is_bad = op("logical_or", is_bad, compare("not_equal", part("imag", b, exponent), literal(0)))
        b.require(negated(all_of(is_zero, is_bad)), ZeroDivisionError, "zero to a negative or complex power")
    if "c" not in (base.dtype.kind, exponent.dtype.kind) and (exponent.literal is None or exponent.literal % 1):
        fractional = op("less", op("floor", exponent.expr), exponent.expr)
        fails = all_of(compare("less", base, literal(0)), Op("isfinite", (base.expr,), BOOL), fractional)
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
    if name == "floor_divide" and args[1].literal in (None, -1) and not _is_exact_as_float(b, args[0]):
        wraps = all_of(compare("equal", args[0], literal(-(2**63))), compare("equal", args[1], literal(-1)))
        b.require(negated(wraps), OverflowError, TOO_LARGE)
    if (symbolic := scalars.as_symbolic(b, _without_shifts(value))) is not None:
        return symbolic
    if name in scalars.GROWING and not b.is_count(as_index(value)):
        b.compile_in(value)  # constants have no limit
        _require_exact(b, value)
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
    elif name in scalars.GROWING:
        _require_exact(b, value)
    is_small = (name == "remainder" and args[1].dtype == INT64) or (name == "right_shift" and args[1].literal)
    return cast(value, INT64) if is_small or (name == "bitwise_and" and INT64 in (a.dtype for a in args)) else value


def _require_exact(b: Builder, value: Op) -> None:
    """A result that has wrapped is a multiple of 2**64 away from its estimate in floats."""
    bits = [cast(arg, UINT64) for arg in value.args]
    if value.dtype == INT64 and value.name in ("add", "subtract"):  # the signs tell, which is quicker
        result = op(value.name, *bits)
        other = op("bitwise_xor", bits[1], result if value.name == "add" else bits[0])
        signs = op("bitwise_and", op("bitwise_xor", bits[0], result), other)
        b.require(op("less", signs, Const(2**63, UINT64)), OverflowError, TOO_LARGE)
        return
    floats = [cast(arg, FLOAT64) for arg in value.args]
    if value.name == "left_shift":  # so that 0 is not multiplied by infinity
        floats[1] = op("minimum", floats[1], Const(128.0, FLOAT64))
    estimate = _without_shifts(Op(value.name, tuple(floats), FLOAT64))
    wrapped = value if value.name == "absolute" else cast(op(value.name, *bits), value.dtype)
    error = op("absolute", op("subtract", estimate, cast(wrapped, FLOAT64)))
    b.require(op("less", error, Const(2.0**62, FLOAT64)), OverflowError, TOO_LARGE)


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
