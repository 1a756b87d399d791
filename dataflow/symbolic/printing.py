"""Expressions as Python text."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import sympy
from sympy.printing.str import StrPrinter

from dataflow.symbolic.conversion import as_integer, to_index
from dataflow.symbolic.symbols import Symbolic


class _PythonPrinter(StrPrinter):
    printmethod = None  # or classes that print themselves would pass these methods by

    def _print_Relational(self, expr: Any) -> str:
        left, right = (self._print(s) if isinstance(s, sympy.Expr) else f"({self._print(s)})" for s in expr.args)
        return f"{left} {expr.rel_op} {right}"

    def _print_Piecewise(self, expr: Any) -> str:
        *cases, (last, always) = expr.args
        if always is not sympy.true:
            raise ValueError(f"{expr} has no value where none of its conditions holds. End it with (value, True).")
        start = "".join(f"{self._print(value)} if {self._print(test)} else " for value, test in cases)
        return f"({start}{self._print(last)})"

    def _print_And(self, expr: Any) -> str:
        return " and ".join(f"({self._print(arg)})" for arg in expr.args)

    def _print_Or(self, expr: Any) -> str:
        return " or ".join(f"({self._print(arg)})" for arg in expr.args)

    def _print_Not(self, expr: Any) -> str:
        return f"not ({self._print(expr.args[0])})"

    def _print_floor(self, expr: Any) -> str:
        index = as_integer(expr)
        return f"floor({self._print(expr.args[0])})" if index is None else f"({index})"

    def _print_ceiling(self, expr: Any) -> str:
        return f"(-{self._print_floor(sympy.floor(-expr.args[0], evaluate=False))})"

    def _print_Mod(self, expr: Any) -> str:
        return f"(({self._print(expr.args[0])}) % ({self._print(expr.args[1])}))"

    def _print_Float(self, expr: Any) -> str:
        return source_of(float(expr))

    _print_Infinity = _print_NegativeInfinity = _print_NaN = _print_Pi = _print_Exp1 = _print_Float


def source_of(value: Any) -> str:
    """Text, a number or sympy as a Python expression, in which `/` does not round."""
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return f"float('{value}')"
    return str(_PythonPrinter().doprint(value)) if isinstance(value, sympy.Basic) else str(value).strip()


def symstr(sym: Symbolic, arrayexprs: Collection[str] | None = None) -> str:
    """An expression as text that this library reads back. Arrays print with brackets, whether named or not."""
    if isinstance(sym, sympy.Basic):
        return source_of(sym) if (index := as_integer(sym)) is None else str(index)
    try:
        return str(to_index(sym))
    except ValueError:
        return source_of(sym)
