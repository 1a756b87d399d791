"""Symbols as users see them, in sympy, and their conversion to and from the compiler's `Poly`."""

from __future__ import annotations

import ast
import numbers
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy

from dataflow import dtypes
from dataflow.compiler.algebra import Atom, Poly, poly
from dataflow.compiler.algebra.parse import ExpressionError, excerpt, parse_index, syntax_tree

__all__ = ["evaluate", "int_ceil", "int_floor", "issymbolic", "pystr_to_symbolic", "symbol", "symstr"]

Symbolic = Any
"""An integer, a sympy expression, or the text of one."""


class symbol(sympy.Symbol):
    """A named size or parameter, equal to any other of the same name. Nothing is assumed about its sign."""

    __slots__ = ("dtype",)

    def __new__(cls, name: str, dtype: Any = dtypes.int64, **assumptions: bool) -> symbol:
        if not isinstance(name, str) or not name.isidentifier():
            raise NameError(f"{name!r} cannot name a symbol. Use a Python identifier.")
        dtype = dtypes.typeclass(dtype)
        made: symbol = sympy.Symbol.__xnew__(cls, name, **({"integer": True} if dtype.dtype.kind in "iu" else {}))
        made.dtype = dtype
        return made

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return symbol, (self.name, self.dtype)

    def _hashable_content(self) -> tuple[str]:
        return (self.name,)

    def _eval_subs(self, old: Any, new: Any) -> Any:
        """Lets `subs` find this symbol by a plain sympy symbol or a string."""
        return new if getattr(old, "is_Symbol", False) and old.name == self.name else None


def int_floor(dividend: Symbolic, divisor: Symbolic) -> Any:
    """The quotient, rounded down."""
    return to_sympy(to_index(dividend) // to_index(divisor))


def int_ceil(dividend: Symbolic, divisor: Symbolic) -> Any:
    """The quotient, rounded up."""
    return to_sympy(poly.ceildiv(to_index(dividend), to_index(divisor)))


def issymbolic(value: Any) -> bool:
    """Whether the value is an expression with a symbol in it."""
    return isinstance(value, sympy.Basic) and bool(value.free_symbols)


def symstr(value: Symbolic) -> str:
    """An integer expression as text that this library reads back."""
    return str(to_index(value))


def evaluate(expr: Symbolic, symbols: Mapping[Any, Any]) -> Any:
    """The number that an expression, or each in a list or tuple, gives. Keys are symbols or their names."""
    if isinstance(expr, list | tuple):
        return type(expr)(evaluate(item, symbols) for item in expr)
    expr = pystr_to_symbolic(expr)
    values = {str(key): value for key, value in symbols.items()}
    if missing := sorted(s.name for s in expr.free_symbols if s.name not in values):
        raise TypeError(f"cannot evaluate {expr}: give a value for {', '.join(missing)}")
    result = expr.xreplace({s: pystr_to_symbolic(values[s.name]) for s in expr.free_symbols})
    if result is sympy.true or result is sympy.false:
        return bool(result)
    return int(result) if result.is_Integer else result


def pystr_to_symbolic(expr: Symbolic) -> Any:
    """A sympy expression from Python text, which is parsed and never run. Every name is a plain symbol."""
    if isinstance(expr, sympy.Basic):
        return expr
    if isinstance(expr, numbers.Integral):
        return sympy.Integer(int(expr))
    if isinstance(expr, numbers.Real):
        return sympy.Float(float(expr))
    if not isinstance(expr, str):
        raise TypeError(f"expected a number, an expression or its text, not {type(expr).__name__}")
    return _from_syntax(syntax_tree(expr))


def _remainder(dividend: Any, divisor: Any) -> Any:
    return to_sympy(to_index(dividend) % to_index(divisor))


def _power(base: Any, exponent: Any) -> Any:
    if base.is_Rational and exponent.is_Rational and abs(exponent) * base.p.bit_length() > poly.MAX_INTEGER_BITS:
        raise ExpressionError(f"the power {base}**{exponent} is too large")
    return base**exponent


_SYMPY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv, ast.Pow: _power,
    ast.FloorDiv: int_floor, ast.Mod: _remainder,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Not: sympy.Not, ast.And: sympy.And, ast.Or: sympy.Or,
    ast.Lt: sympy.Lt, ast.LtE: sympy.Le, ast.Gt: sympy.Gt, ast.GtE: sympy.Ge, ast.Eq: sympy.Eq, ast.NotEq: sympy.Ne,
    "min": sympy.Min, "max": sympy.Max, "abs": sympy.Abs, "floor": sympy.floor, "ceil": sympy.ceiling,
    "ceiling": sympy.ceiling, "sqrt": sympy.sqrt, "int_floor": int_floor, "int_ceil": int_ceil,
}  # fmt: skip


def _from_syntax(node: ast.AST) -> Any:
    match node:
        case ast.Expression(body):
            return _from_syntax(body)
        case ast.Constant(bool(value)):
            return sympy.true if value else sympy.false
        case ast.Constant(int(number) | float(number)):
            return pystr_to_symbolic(number)
        case ast.Name(name):
            return _symbol(name)
        case ast.UnaryOp(op, operand) if type(op) in _SYMPY_FUNCTIONS:
            return _SYMPY_FUNCTIONS[type(op)](_from_syntax(operand))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _SYMPY_FUNCTIONS:
            return _SYMPY_FUNCTIONS[type(op)](_from_syntax(left), _from_syntax(right))
        case ast.BoolOp(op, values):
            return _SYMPY_FUNCTIONS[type(op)](*map(_from_syntax, values))
        case ast.Call(ast.Name(name), args, []) if name.lower() in _SYMPY_FUNCTIONS:
            return _SYMPY_FUNCTIONS[name.lower()](*map(_from_syntax, args))
    return to_sympy(parse_index(ast.unparse(node)))


@lru_cache(maxsize=1 << 12)
def _symbol(name: str) -> symbol:
    return symbol(name)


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
    raise ExpressionError(f"{excerpt(str(value))} is not an integer, a symbolic expression or the text of one")


@lru_cache(maxsize=1 << 14)
def _index_of_sympy(value: Any) -> Poly:
    return poly.floordiv(*_fraction(value))


def _fraction(value: Any) -> tuple[Poly, Poly]:
    """Numerator and denominator."""
    if value.is_Symbol:
        return poly.var(value.name), poly.ONE
    if value.is_Rational:
        return poly.as_poly(Fraction(value.p, value.q)), poly.ONE
    if value.is_Float:
        return to_index(float(value)), poly.ONE
    if value.is_Add or value.is_Mul:
        a, b = _fraction(value.args[0])
        for c, d in map(_fraction, value.args[1:]):
            a, b = (a * c, b * d) if value.is_Mul else (a + c, b) if b == d else (a * d + c * b, b * d)
        return a, b
    if value.is_Pow and (value.exp.is_Integer or not value.exp.is_number):
        (a, b), exponent = _fraction(value.base), to_index(value.exp)
        if (exponent.value or 0) < 0:
            a, b, exponent = b, a, -exponent
        return poly.power(a, exponent), poly.ONE if b == 1 else poly.power(b, exponent)
    if isinstance(value, sympy.floor | sympy.ceiling):
        return (poly.floordiv if isinstance(value, sympy.floor) else poly.ceildiv)(*_fraction(value.args[0])), poly.ONE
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
}


@lru_cache(maxsize=1 << 14)
def to_sympy(value: Poly) -> Any:
    terms = (sympy.Mul(sympy.Rational(c.numerator, c.denominator), *map(_factor, m)) for m, c in value.terms.items())
    return sympy.Add(*terms)


@lru_cache(maxsize=1 << 12)
def _factor(factor: str) -> Any:
    if not isinstance(factor, Atom):
        return _symbol(factor)
    args = [to_sympy(arg) for arg in factor.args]
    match factor.kind:
        case "min" | "max":
            return (sympy.Min if factor.kind == "min" else sympy.Max)(*args, evaluate=False)
        case "floordiv":
            return sympy.floor(args[0] / args[1], evaluate=False)
        case "mod":
            # sympy's Mod rewrites nested remainders wrongly, also when one is substituted into.
            nested = any(atom.kind == "mod" for atom in factor.args[0].atoms())
            return args[0] - args[1] * sympy.floor(args[0] / args[1]) if nested else sympy.Mod(*args, evaluate=False)
        case "pow":
            return args[0] ** args[1]
    return sympy.IndexedBase(factor.array)[tuple(args)]


@lru_cache(maxsize=1 << 12)
def readable(value: Poly) -> Any:
    """A count as people write it: `N*(N + 1)/2` and `(M - 2)*(N - 2)`, but `2*N - 4`."""
    most_terms = 64 if value.is_plain else 4
    if value.degree < 2 or not 1 < len(value.terms) <= most_terms or len(factors := value.factors()) > 8:
        return to_sympy(value)
    stand_ins = {factor: _symbol(f"x{position}") for position, factor in enumerate(factors)}
    plain = value.map_factors(lambda factor: poly.var(stand_ins[factor].name))
    constant, parts = sympy.factor_list(to_sympy(plain))
    meanings = {stand_in: _factor(factor) for factor, stand_in in stand_ins.items()}
    return sympy.Mul(constant, *(part.xreplace(meanings) ** times for part, times in parts))


def symbol_types(value: Symbolic) -> dict[str, dtypes.typeclass]:
    """The symbols in an expression, each with the type that it was made with."""
    found = dict.fromkeys(sorted(to_index(value).symbols), dtypes.int64)
    if isinstance(value, sympy.Basic):
        found.update((s.name, s.dtype) for s in value.free_symbols if isinstance(s, symbol) and s.name in found)
    return found
