"""sympy expressions from text, and numbers from expressions."""

from __future__ import annotations

import ast
import numbers
import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy

from dataflow.compiler.algebra import poly
from dataflow.compiler.algebra.parse import FUNCTIONS, ExpressionError, parse_index, syntax_tree
from dataflow.symbolic.conversion import as_integer, to_index, to_sympy
from dataflow.symbolic.symbols import Symbolic, named


def int_floor(dividend: Symbolic, divisor: Symbolic) -> Any:
    """The quotient, rounded down."""
    return to_sympy(to_index(dividend) // to_index(divisor))


def int_ceil(dividend: Symbolic, divisor: Symbolic) -> Any:
    """The quotient, rounded up."""
    return to_sympy(poly.ceildiv(to_index(dividend), to_index(divisor)))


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


def pystr_to_symbolic(expr: Symbolic, symbol_map: Mapping[str, Any] | None = None, simplify: bool | None = None) -> Any:
    """A sympy expression from Python text, which is parsed and never run. Names are symbols, or as the map says."""
    if isinstance(expr, sympy.Basic):
        return expr
    if isinstance(expr, numbers.Integral):
        return sympy.Integer(int(expr))
    if isinstance(expr, numbers.Real):
        return sympy.Float(float(expr))
    if hasattr(expr, "_sympy_"):
        return expr._sympy_()
    if not isinstance(expr, str):
        raise TypeError(f"expected a number, an expression or its text, not {type(expr).__name__}")
    result = _from_syntax(syntax_tree(expr))
    if symbol_map:
        result = result.xreplace({named(name): pystr_to_symbolic(value) for name, value in symbol_map.items()})
    return sympy.simplify(result) if simplify else result


def _are_whole(*values: Any) -> bool:
    return all(as_integer(value) is not None and value.as_numer_denom()[1] == 1 for value in values)


def _quotient(dividend: Any, divisor: Any) -> Any:
    return int_floor(dividend, divisor) if _are_whole(dividend, divisor) else sympy.floor(dividend / divisor)


def _remainder(dividend: Any, divisor: Any) -> Any:
    if _are_whole(dividend, divisor):
        return to_sympy(to_index(dividend) % to_index(divisor))
    return dividend - divisor * sympy.floor(dividend / divisor)


def _power(base: Any, exponent: Any) -> Any:
    if base.is_Rational and exponent.is_Rational and abs(exponent) * base.p.bit_length() > poly.MAX_INTEGER_BITS:
        raise ExpressionError(f"the power {base}**{exponent} is too large")
    return base**exponent


_SYMPY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv, ast.Pow: _power,
    ast.FloorDiv: _quotient, ast.Mod: _remainder,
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
            return named(name)
        case ast.UnaryOp(op, operand) if type(op) in _SYMPY_FUNCTIONS:
            return _SYMPY_FUNCTIONS[type(op)](_from_syntax(operand))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _SYMPY_FUNCTIONS:
            return _SYMPY_FUNCTIONS[type(op)](_from_syntax(left), _from_syntax(right))
        case ast.Compare(left, [first, *others], [middle, *rest]) if others:
            links = ast.Compare(left, [first], [middle]), ast.Compare(middle, others, rest)
            return sympy.And(*map(_from_syntax, links))
        case ast.IfExp(test, body, otherwise):
            return sympy.Piecewise((_from_syntax(body), _from_syntax(test)), (_from_syntax(otherwise), True))
        case ast.BoolOp(op, values):
            return _SYMPY_FUNCTIONS[type(op)](*map(_from_syntax, values))
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math"), name), args, []) if (
            name.lower() in _SYMPY_FUNCTIONS
        ):
            return _SYMPY_FUNCTIONS[name.lower()](*map(_from_syntax, args))
        case ast.Call(ast.Name(name), args, []) if args and name.lower() not in FUNCTIONS:
            return sympy.Function(name)(*map(_from_syntax, args))
    return to_sympy(parse_index(ast.unparse(node)))
