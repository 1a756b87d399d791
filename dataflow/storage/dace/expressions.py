"""Sizes, ranges and numbers as DaCe prints them. The text is parsed, never evaluated."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from typing import Any

from dataflow.compiler.algebra import Poly, Span
from dataflow.compiler.algebra.parse import ExpressionError, excerpt, syntax_tree
from dataflow.storage.fields import Fields, shown
from dataflow.storage.values import parse_expression
from dataflow.subsets import Range

_MARKS = re.compile(r"\$(?=\w)|(?<=[\d.])[iuf](?:8|16|32|64)\b")
"""DaCe 2 marks a symbol with a dollar, and may follow a number with its type."""
_WORD = re.compile(r"(?<![\w$])[^\W\d]\w*|\$\w+")
_OPERATORS: dict[str, type[ast.operator]] = {
    "int_floor": ast.FloorDiv, "py_floor": ast.FloorDiv, "Mod": ast.Mod, "py_mod": ast.Mod, "Pow": ast.Pow,
    "PyMod": ast.Mod, "PyFloor": ast.FloorDiv,
    "ipow": ast.Pow, "LeftShift": ast.LShift, "left_shift": ast.LShift, "RightShift": ast.RShift,
    "right_shift": ast.RShift, "BitwiseAnd": ast.BitAnd, "BitwiseOr": ast.BitOr, "BitwiseXor": ast.BitXor,
}  # fmt: skip
_FUNCTIONS = {"min", "max", "abs", "floor", "ceil", "ceiling", "int_ceil", "sqrt", "exp", "log", "sin", "cos"}


def _unmarked(text: str) -> str:
    """Names are set aside first, since one may end as a number with a type does."""
    parts = re.split(f"({_WORD.pattern})", text)
    return "".join(part.lstrip("$") if at % 2 else _MARKS.sub("", part) for at, part in enumerate(parts))


class _Plain(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name = node.func.id.removeprefix("__") if isinstance(node.func, ast.Name) else ""
        match name, node.args:
            case "symbol" | "SymExpr", [exact, *_]:  # the rest is its type, or an over-approximation
                return exact
            case _, [left, right] if name in _OPERATORS:
                return ast.BinOp(left, _OPERATORS[name](), right)
            case "Subscript", [array, *index]:
                return ast.Subscript(array, ast.Tuple(index))
            case _, [_, *_] if name and name.lower() not in _FUNCTIONS and not name[0].isupper():
                return ast.Subscript(node.func, ast.Tuple(node.args))  # to sympy, `A[i]` is the function `A(i)`
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Div | ast.Mult) and isinstance(getattr(node.left, "op", None), ast.USub):
            assert isinstance(node.left, ast.UnaryOp)  # `-N/2 + M` is sympy's order for `M - N/2`
            return ast.UnaryOp(ast.USub(), ast.BinOp(node.left.operand, node.op, node.right))
        return node


@lru_cache(maxsize=1 << 14)
def _plain(text: str) -> str:
    return ast.unparse(_Plain().visit(syntax_tree(_unmarked(text))))


def symbolic_text(value: Any) -> str:
    """One of DaCe's symbolic values as the text of a Python expression."""
    value = value.get("main") if isinstance(value, dict) else value
    if not isinstance(value, str | int | float):
        raise ExpressionError(f"{shown(value)} is not an expression")
    return _plain(str(value))


def index(value: Any) -> Poly:
    return parse_expression(symbolic_text(value))


def indices(fields: Fields, key: str) -> list[Poly] | None:
    values = fields.get(key, list, None)
    with fields.blamed():
        return None if values is None else [index(value) for value in values]


def subset(fields: Fields, key: str) -> Range | None:
    if fields.get(key, dict, None) is None:
        return None
    record = fields.child(key)
    kind = record.choice("type", {"Range": "Range", "Indices": "Indices"}, what="a kind of subset that is supported")
    with record.blamed():
        if kind == "Indices":
            return Range([Span.point(at) for at in indices(record, "indices") or ()])
        keys = ("start", "end", "step", "tile")
        spans = [Span(*(index(part.get(key)) for key in keys)) for part in record.items("ranges", dict)]
        if any(span.step == 0 for span in spans):
            raise ExpressionError("a range has a step of zero")
        return Range(spans)


def number(value: Any) -> Any:
    """A Python number, given as such or as text."""
    if isinstance(value, int | float):
        return value
    if not isinstance(value, str):
        raise ExpressionError(f"{shown(value)} is not a number")
    text = _unmarked(value).strip().replace("oo", "inf")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float, complex):
        try:
            return kind(text)
        except ValueError:
            continue
    raise ExpressionError(f"{excerpt(value)} is not a number")


def number_or_text(value: Any) -> Any:
    try:
        return number(value)
    except ExpressionError:
        return symbolic_text(value)
