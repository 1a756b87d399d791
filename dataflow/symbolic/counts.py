"""Counts as people write them: `N*(N + 1)/2`, and `Min(32, M - j)*Min(32, N - i)` for a tile."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import sympy

from dataflow.compiler.algebra import Poly, var
from dataflow.compiler.algebra.counting import recentred
from dataflow.symbolic.conversion import as_fraction, to_sympy
from dataflow.symbolic.symbols import named

_MOST_TERMS, _MOST_FACTORS = 64, 8
"""Beyond these, factoring takes too long."""


class Add(sympy.Add):
    """A sum that prints as a product if it is one, and is equal to both forms.

    It is named as sympy's class is, since sympy sorts and hashes expressions by the names of their classes.
    """

    __slots__ = ()
    __hash__ = sympy.Add.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, sympy.Add) and other.args == self.args:
            return True
        if not isinstance(other, sympy.Add | sympy.Mul | sympy.Pow):
            return False
        own, others = _exactly(self), _exactly(other)
        return own is not None and others is not None and recentred(own) == recentred(others)

    def _sympystr(self, printer: Any) -> str:
        product = None if (value := _exactly(self)) is None else _factored(value)
        return str(printer._print_Add(self) if product is None else printer._print(product))


def _exactly(value: Any) -> Poly | None:
    """Unlike `to_index`, it rounds nothing."""
    if value.has(sympy.Float):
        return None
    try:
        dividend, divisor = as_fraction(value)
    except ValueError:
        return None
    return dividend if divisor == 1 else None


@lru_cache(maxsize=1 << 12)
def _factored(value: Poly) -> Any:
    """None unless it is a product."""
    if value.degree < 2 or len(value.terms) > _MOST_TERMS or len(factors := value.factors()) > _MOST_FACTORS:
        return None
    stand_ins = {factor: named(f"x{position}") for position, factor in enumerate(factors)}
    constant, parts = sympy.factor_list(to_sympy(value.map_factors(lambda factor: var(stand_ins[factor].name))))
    meanings = {stand_in: to_sympy(var(factor)) for factor, stand_in in stand_ins.items()}
    product = sympy.Mul(constant, *(part.xreplace(meanings) ** times for part, times in parts))
    return None if product.is_Add else product


@lru_cache(maxsize=1 << 12)
def readable(value: Poly) -> Any:
    """A count in sympy. It is factored only when it is printed."""
    expression = to_sympy(recentred(value))
    return Add._from_args(expression.args) if expression.is_Add and value.degree > 1 else expression
