"""Between sympy, which users see, and the compiler's `Poly`."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy

from dataflow import dtypes
from dataflow.compiler.algebra import Atom, Poly, poly
from dataflow.compiler.algebra.parse import ExpressionError, excerpt, parse_index
from dataflow.symbolic import rounding
from dataflow.symbolic.symbols import Symbolic, named, symbol


def to_index(value: Symbolic) -> Poly:
    """An integer expression as a `Poly`. What is not whole, such as `N/2`, is rounded down."""
    if isinstance(value, Poly):
        return value
    if isinstance(value, str):
        return parse_index(value)
    if isinstance(value, sympy.Basic):
        return _index_of_sympy(value)
    if isinstance(value, numbers.Real) and float(value).is_integer():
        return poly.as_poly(int(value))  # type: ignore[call-overload]
    if hasattr(value, "_sympy_"):
        return to_index(value._sympy_())
    raise ExpressionError(f"{excerpt(str(value))} is not an integer, a symbolic expression or the text of one")


@lru_cache(maxsize=1 << 14)
def _index_of_sympy(value: Any) -> Poly:
    return poly.floordiv(*as_fraction(value))


def as_integer(value: Any) -> Poly | None:
    """Like `to_index` for sympy, or None if a part of it is a float or has no place in an index."""
    if value.has(sympy.Float) or any(isinstance(one, symbol) and not one.is_integer for one in value.free_symbols):
        return None
    try:
        return to_index(value)
    except ExpressionError:
        return None


def as_fraction(value: Any) -> tuple[Poly, Poly]:
    """Numerator and denominator."""
    if value.is_Symbol:
        return poly.var(value.name), poly.ONE
    if value.is_Rational:
        return poly.as_poly(Fraction(value.p, value.q)), poly.ONE
    if value.is_Float:
        return to_index(float(value)), poly.ONE
    if value.is_Add or value.is_Mul:
        a, b = as_fraction(value.args[0])
        for c, d in map(as_fraction, value.args[1:]):
            a, b = (a * c, b * d) if value.is_Mul else (a + c, b) if b == d else (a * d + c * b, b * d)
        return a, b
    if value.is_Pow and (value.exp.is_Integer or not value.exp.is_number):
        (a, b), exponent = as_fraction(value.base), to_index(value.exp)
        if (exponent.value or 0) < 0:
            a, b, exponent = b, a, -exponent
        return poly.power(a, exponent), poly.ONE if b == 1 else poly.power(b, exponent)
    if isinstance(value, sympy.floor | sympy.ceiling):
        rounded = poly.floordiv if isinstance(value, sympy.floor) else poly.ceildiv
        return rounded(*as_fraction(value.args[0])), poly.ONE
    if isinstance(value, sympy.Indexed):
        return poly.element(value.base.name, *map(to_index, value.indices)), poly.ONE
    if function := _INDEX_FUNCTIONS.get(type(value)):
        return function(*map(to_index, value.args)), poly.ONE
    raise ExpressionError(f"{excerpt(str(value))} is not an integer expression that an index or a size can hold")


_INDEX_FUNCTIONS: dict[Any, Callable[..., Poly]] = {
    sympy.Min: poly.minimum,
    sympy.Max: poly.maximum,
    sympy.Mod: poly.mod,
    sympy.Abs: poly.absolute,
    rounding.ceil_log: poly.ceil_log,
}


@lru_cache(maxsize=1 << 14)
def to_sympy(value: Poly) -> Any:
    terms = (sympy.Mul(sympy.Rational(c.numerator, c.denominator), *map(_factor, m)) for m, c in value.terms.items())
    return sympy.Add(*terms)


@lru_cache(maxsize=1 << 12)
def _factor(factor: str) -> Any:
    if not isinstance(factor, Atom):
        return named(factor)
    args = [to_sympy(arg) for arg in factor.args]
    match factor.kind:
        case "min" | "max":
            return (sympy.Min if factor.kind == "min" else sympy.Max)(*args, evaluate=False)
        case "floordiv":
            return _quotient(*factor.args)
        case "mod":
            # sympy's Mod rewrites nested remainders wrongly, also when one is substituted into.
            nested = any(atom.kind == "mod" for atom in factor.args[0].atoms())
            return args[0] - args[1] * sympy.floor(args[0] / args[1]) if nested else sympy.Mod(*args, evaluate=False)
        case "ceil_log":
            return rounding.ceil_log(*args)
        case "pow":
            return args[0] ** args[1]
    return sympy.IndexedBase(factor.array)[tuple(args)]


def _quotient(dividend: Poly, divisor: Poly) -> Any:
    """Rounded in the way that reads best: `ceiling(K/128)` for `(K + 127) // 128`."""
    if all(coefficient < 0 for coefficient in dividend.moving_terms.values()) and not dividend.is_constant:
        return -rounding.ceiling(to_sympy(-dividend) / to_sympy(divisor), evaluate=False)
    if (divisor.value or 0) > 1 and dividend.offset > 0 and 2 * dividend.offset >= divisor.offset:
        return rounding.ceiling(to_sympy(dividend - divisor + 1) / to_sympy(divisor), evaluate=False)
    return rounding.floor(to_sympy(dividend) / to_sympy(divisor), evaluate=False)


def symbol_types(value: Symbolic) -> dict[str, dtypes.typeclass]:
    """The symbols in an expression, each with the type that it was made with."""
    found = dict.fromkeys(sorted(to_index(value).symbols), dtypes.int64)
    if isinstance(value, sympy.Basic):
        found.update((s.name, s.dtype) for s in value.free_symbols if isinstance(s, symbol) and s.name in found)
    return found
