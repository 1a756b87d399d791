"""What an edge between two states carries."""

import ast
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from sympy.printing.str import StrPrinter

from dataflow.compiler.algebra.parse import syntax_tree
from dataflow.compiler.python.expressions import names_read
from dataflow.properties import CodeBlock, Converted
from dataflow.symbolic import pystr_to_symbolic, symstr


class _PythonPrinter(StrPrinter):
    def _print_Relational(self, expr: Any) -> str:
        return f"{self._print(expr.lhs)} {expr.rel_op} {self._print(expr.rhs)}"

    def _print_And(self, expr: Any) -> str:
        return " and ".join(f"({self._print(arg)})" for arg in expr.args)

    def _print_Or(self, expr: Any) -> str:
        return " or ".join(f"({self._print(arg)})" for arg in expr.args)

    def _print_Not(self, expr: Any) -> str:
        return f"not ({self._print(expr.args[0])})"

    def _print_floor(self, expr: Any) -> str:
        whole = all(atom.is_integer or atom.is_Rational for atom in expr.atoms())
        return f"({symstr(expr)})" if whole else f"floor({self._print(expr.args[0])})"

    def _print_ceiling(self, expr: Any) -> str:
        return f"(-{self._print_floor(sympy.floor(-expr.args[0], evaluate=False))})"

    def _print_Mod(self, expr: Any) -> str:
        return f"(({self._print(expr.args[0])}) % ({self._print(expr.args[1])}))"

    def _print_Float(self, expr: Any) -> str:
        return python_text(float(expr))

    _print_Infinity = _print_NegativeInfinity = _print_NaN = _print_Pi = _print_Exp1 = _print_Float


def python_text(value: Any) -> str:
    """A condition or a value, given as text, a number or sympy, as the text of a Python expression."""
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return f"float('{value}')"
    return str(_PythonPrinter().doprint(value)) if isinstance(value, sympy.Basic) else str(value).strip()


@lru_cache(maxsize=1 << 12)
def expression(text: str) -> ast.expr:
    tree = syntax_tree(text)
    assert isinstance(tree, ast.Expression)
    return tree.body


def _condition(value: Any) -> CodeBlock:
    return CodeBlock(("" if value is None else python_text(value)) or "1")


class InterstateEdge:
    """Taken if its condition holds; its assignments then happen. None of them may read what an earlier one sets."""

    condition = Converted(_condition)

    def __init__(self, condition: Any = None, assignments: Mapping[Any, Any] | None = None) -> None:
        self.condition = condition
        self.assignments = {str(name): python_text(value) for name, value in (assignments or {}).items()}

    def is_unconditional(self) -> bool:
        return self.condition.as_string in ("1", "True")

    def condition_sympy(self) -> Any:
        return pystr_to_symbolic(self.condition.as_string)

    @property
    def free_symbols(self) -> set[str]:
        """The names that the condition and the assigned values read."""
        texts = map(python_text, (self.condition, *self.assignments.values()))
        return set().union(*(names_read(expression(text)) for text in texts))

    @property
    def label(self) -> str:
        assignments = [f"{name} = {value}" for name, value in self.assignments.items()]
        return "; ".join(assignments if self.is_unconditional() else [str(self.condition), *assignments])

    def __repr__(self) -> str:
        return f"InterstateEdge({self.label})"
