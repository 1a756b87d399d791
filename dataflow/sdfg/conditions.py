"""The Python text on transitions, and whether a state's transitions cover every case."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dataflow.compiler.algebra import Facts, Poly, TooLargeError, var
from dataflow.compiler.algebra.parse import ExpressionError, from_syntax
from dataflow.compiler.ir.affine import Cases, both, compared
from dataflow.compiler.python.expressions import OPERATORS, names_read
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.transition import expression, python_text

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_OPPOSITES = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Eq: ast.NotEq, ast.GtE: ast.Lt, ast.Gt: ast.LtE, ast.NotEq: ast.Eq}


def parsed(text: object, edge: Edge) -> ast.expr:
    try:
        return expression(python_text(text))
    except ExpressionError as error:
        raise edge.error(f"{edge.describe()}: {error}", edge) from None


def integer_form(node: ast.expr, is_integer: Callable[[str], bool]) -> Poly | None:
    """The expression as a symbolic integer, if Python would compute one."""
    inexact = any(isinstance(n, ast.Div) or isinstance(getattr(n, "value", 0), float) for n in ast.walk(node))
    if inexact or not all(map(is_integer, names_read(node))):
        return None
    try:
        return from_syntax(node)
    except (ExpressionError, TooLargeError):
        return None


def _fraction(node: ast.expr, is_integer: Callable[[str], bool]) -> tuple[Poly | None, int]:
    """`N/2` as `(N, 2)`, so that a comparison with it can be multiplied out."""
    match node:
        case ast.BinOp(left, ast.Div(), ast.Constant(int(divisor))) if divisor > 0:
            return integer_form(left, is_integer), divisor
    return integer_form(node, is_integer), 1


def cases(node: ast.expr, holds: bool, is_integer: Callable[[str], bool], nan_exists: bool = False) -> Cases | None:
    """Where a condition is true, or false. Whatever is not integer arithmetic stands in as a symbol of its own."""
    match node:
        case ast.UnaryOp(ast.Not(), inner):
            return cases(inner, not holds, is_integer, nan_exists)
        case ast.BoolOp(operator, operands):
            every = isinstance(operator, ast.And) == holds
            result: Cases | None = [[]] if every else []
            for part in (cases(operand, holds, is_integer, nan_exists) for operand in operands):
                result = None if part is None or result is None else both(result, part) if every else result + part
            return result
        case ast.Compare(left, [first, *others], [middle, *rest]) if others:
            links = [ast.Compare(left, [first], [middle]), ast.Compare(middle, others, rest)]
            return cases(ast.BoolOp(ast.And(), list(links)), holds, is_integer, nan_exists)
        case ast.Compare(left, [operator], [right]) if type(operator) in _OPPOSITES:
            name = OPERATORS[type(operator) if holds else _OPPOSITES[type(operator)]]
            (a, a_over), (b, b_over) = (_fraction(side, is_integer) for side in (left, right))
            if a is not None and b is not None:
                return compared(name, a * b_over - b * a_over)
            if not nan_exists or isinstance(operator, ast.Eq | ast.NotEq):
                sides = ast.unparse(left), ast.unparse(right)
                return compared(name, var(f"@{sorted(sides)}") * (1 if sides[0] < sides[1] else -1))
    value = integer_form(node, is_integer) or var(f"@{sorted((ast.unparse(node), '0'))}")
    return compared("not_equal" if holds else "equal", value)


def exhaustive(conditions: Sequence[ast.expr], is_integer: Callable[[str], bool], nan_exists: bool) -> bool:
    """Whether one of the conditions is sure to hold. With NaN, `x < 1` and `x >= 1` may both be false."""
    match conditions:
        case [condition, ast.UnaryOp(ast.Not(), opposite)] if ast.dump(condition) == ast.dump(opposite):
            return True
    none = cases(ast.BoolOp(ast.Or(), list(conditions)), False, is_integer, nan_exists)
    return none is not None and all(Facts().given(*case).impossible() for case in none)


def integer_test(sdfg: SDFG) -> Callable[[str], bool]:
    """Whether a name on a transition surely holds an integer, or an array of them."""
    inexact = {name for name, descriptor in sdfg.arrays.items() if descriptor.dtype.dtype.kind in "fc"}
    inexact |= {name for name, dtype in sdfg.symbols.items() if dtype.dtype.kind in "fc"}
    inexact |= {name for name, value in sdfg.constants.items() if np.asarray(value).dtype.kind in "fc"}
    if (node := sdfg.parent_nsdfg_node) is not None and sdfg.parent_sdfg is not None:
        inexact |= _not_integers(node.symbol_mapping, sdfg.parent_sdfg) - sdfg.symbols.keys()

    def is_integer(name: str) -> bool:
        return name not in inexact

    assigned = [
        (n, parsed(value, edge)) for edge in sdfg.all_transitions() for n, value in edge.data.assignments.items()
    ]
    while (
        found := {n for n, value in assigned if n not in sdfg.symbols and not integer_form(value, is_integer)} - inexact
    ):
        inexact |= found
    return is_integer


def _not_integers(mapping: dict[str, Any], outer: SDFG) -> set[str]:
    floats = {name for name, dtype in outer.symbols.items() if dtype.dtype.kind in "fc"}
    is_integer = integer_test(outer)
    values = {name: expression(python_text(value)) for name, value in mapping.items()}
    return floats - values.keys() | {name for name, value in values.items() if not integer_form(value, is_integer)}
