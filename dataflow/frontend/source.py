"""Finds the syntax tree of a Python function, and says where in it a mistake is."""

from __future__ import annotations

import ast
import linecache
from functools import lru_cache
from types import CodeType, FunctionType

from dataflow.errors import Place
from dataflow.frontend.typed import CodeError

Definition = ast.FunctionDef | ast.Lambda


class PlacedError(CodeError):
    """A mistake at a line of the user's. If Python itself raised it while compiling, that is its `__cause__`."""

    def __init__(self, reason: str, place: Place, text: str, depth: int) -> None:
        super().__init__(reason)
        self.reason, self.line, self._depth = reason, place.line, depth
        self.trail = [(place, text)]
        """The line at fault, then the calls that led there."""

    def passed(self, place: Place, text: str, depth: int) -> None:
        """On the way out through a statement, inside so many calls."""
        if depth < self._depth and (place, text) not in self.trail:
            self.trail.append((place, text))
        self._depth = depth

    def __str__(self) -> str:
        (place, text), *callers = self.trail
        calls = "".join(f"\ncalled from {where}\n    {line}" for where, line in callers)
        return f"{place}: {self.reason}\n    {text}{calls}"


def source_of(function: FunctionType) -> str:
    """The text of the file or notebook cell that defines a function. Empty if there is none."""
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


@lru_cache(maxsize=64)
def _definitions(text: str) -> dict[int, list[Definition]]:
    """By their first lines."""
    found: dict[int, list[Definition]] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, Definition):
            decorators = node.decorator_list if isinstance(node, ast.FunctionDef) else []
            found.setdefault(min(one.lineno for one in (node, *decorators)), []).append(node)
    return found


def definition_of(function: FunctionType, text: str = "") -> Definition:
    """`text` is the source as it was when the function was made, since its file may be edited later."""
    code = function.__code__
    try:
        candidates = _definitions(text or source_of(function)).get(code.co_firstlineno, [])
    except SyntaxError:
        candidates = []
    matches = [node for node in candidates if getattr(node, "name", "<lambda>") == code.co_name]
    if len(matches) > 1:
        matches = [node for node in matches if _is_lambda_of(node, code)]
    if len(matches) != 1:
        raise CodeError(
            f"the source of {code.co_name} cannot be found in {code.co_filename}. Define it in a file or a notebook, "
            "not in a string or at the plain Python prompt."
        )
    return matches[0]


def _is_lambda_of(node: Definition, code: CodeType) -> bool:
    """Of several on one line, the one whose body the code's instructions point at."""
    assert isinstance(node, ast.Lambda)
    body = node.body
    return (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in code.co_positions()


def local_names(definition: Definition) -> frozenset[str]:
    """What Python would treat as the function's own variables."""
    names = {node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    pending: list[ast.AST] = list(definition.body) if isinstance(definition.body, list) else []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            pending += ast.iter_child_nodes(node)
    return frozenset(names)
