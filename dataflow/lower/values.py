"""Symbolic integers and IR values as plain expressions."""

from __future__ import annotations

from functools import lru_cache, reduce

from codegen.expr import INT64, Expr, Var, integer, map_leaves, op
from dataflow.algebra.poly import Atom, Poly
from dataflow.ir.nodes import Index

_OPERATIONS = {"floordiv": "floor_divide", "mod": "remainder", "min": "minimum", "max": "maximum", "pow": "power"}


def _combined(name: str, operands: list[Expr]) -> Expr:
    return reduce(lambda left, right: op(name, left, right), operands)


def _wrapped(number: int) -> Expr:
    return integer((number + 2**63) % 2**64 - 2**63)


@lru_cache(maxsize=1 << 12)
def index(value: Poly) -> Expr:
    if (scale := value.denominator) > 1:
        return op("floor_divide", index(value * scale), integer(scale))
    result: Expr | None = None
    for monomial, coefficient in value.sorted_terms():
        weight = int(coefficient) if result is None else abs(int(coefficient))
        term = _combined(
            "multiply", [_wrapped(weight)] * (weight != 1 or not monomial) + [_factor(f) for f in monomial]
        )
        result = term if result is None else op("add" if coefficient > 0 else "subtract", result, term)
    return result or integer(0)


def _factor(factor: str) -> Expr:
    if isinstance(factor, Atom):
        return _combined(_OPERATIONS[factor.kind], [index(arg) for arg in factor.args])
    return Var(factor, INT64)


def value(given: Expr) -> Expr:
    return map_leaves(given, lambda leaf: index(leaf.value) if isinstance(leaf, Index) else leaf)
