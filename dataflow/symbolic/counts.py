"""Counts as people write them: `N*(N + 1)/2`, and `Min(32, N - i)*Min(32, M - j)` for a tile."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import sympy
from sympy.printing.precedence import PRECEDENCE

from dataflow.compiler.algebra import Poly, var
from dataflow.compiler.algebra.counting import recentred
from dataflow.symbolic.conversion import as_fraction, to_sympy
from dataflow.symbolic.symbols import named

_MOST_TERMS, _MOST_FACTORS = 64, 8
"""Beyond these, factoring takes too long."""


class _Count:
    """An expression that prints as a product if it is one, and is equal to every way of writing it.

    Its subclasses are named as sympy's are, since sympy sorts and hashes expressions by the names of their classes.
    """

    __slots__ = ()
    __hash__ = sympy.Expr.__hash__
    args: tuple[Any, ...]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, sympy.Add | sympy.Mul | sympy.Pow):
            return False
        if type(other).__name__ == type(self).__name__ and other.args == self.args:
            return True
        own, others = _exactly(self), _exactly(other)
        return own is not None and others is not None and recentred(own) == recentred(others)


class Add(_Count, sympy.Add):
    __slots__ = ()

    def _sympystr(self, printer: Any) -> str:
        product = None if (value := _exactly(self)) is None else _factored(value)
        return str(printer._print_Add(self)) if product is None else _product_text(product, printer)


class Mul(_Count, sympy.Mul):
    __slots__ = ()

    def _sympystr(self, printer: Any) -> str:
        return _product_text(self, printer)


def _product_text(product: Any, printer: Any) -> str:
    """The sides of a tile come last, in the order of their counters, which are the names in lower case."""
    sides = [factor for factor in product.args if isinstance(factor, sympy.Min | sympy.Max)]
    if not product.is_Mul or len(sides) < 2 or not all(factor.is_integer for factor in product.args):
        return str(printer._print_Mul(product) if product.is_Mul else printer._print(product))
    rest = sympy.Mul(*(factor for factor in product.args if factor not in sides))
    sides.sort(key=lambda side: sorted(map(str, side.free_symbols), reverse=True))
    start = "" if rest == 1 else f"{printer.parenthesize(rest, PRECEDENCE['Mul'], strict=True)}*"
    return start + "*".join(map(printer._print, sides))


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
    if value.degree < 2 or not (expression.is_Add or (expression.is_Mul and not value.is_plain)):
        return expression
    return (Add if expression.is_Add else Mul)._from_args(expression.args)
