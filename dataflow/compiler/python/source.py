"""Finds the syntax tree of a Python function, and says where in it a mistake is."""

import ast
import inspect
import linecache
import os
import re
import time
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType

from dataflow.compiler.python.typed import CodeError
from dataflow.errors import Place

Definition = ast.FunctionDef | ast.Lambda
_STARTED = time.time()
_CALLS_SHOWN = 5
_SUFFIX = re.compile(r"(?<=\w)(@\.?\d*)+(?![\w@])")
"""Of the variables that the compiler has renamed."""
_parsed = lru_cache(maxsize=64)(ast.parse)


class PlacedError(CodeError):
    """A mistake at a line of the user's. If Python itself raised it while compiling, that is its `__cause__`."""

    def __init__(self, reason: str, place: Place, text: str, depth: int) -> None:
        super().__init__(reason)
        self.reason, self.line, self._depth = reason, place.line, depth
        self.trail = [(place, text)]
        """The line at fault, then the calls that led there. A line that the user has not written has no text."""
        self.others: list[PlacedError] = []
        """What else is wrong with the function."""

    def passed(self, place: Place, text: str, depth: int) -> None:
        """On the way out through a statement, inside so many calls."""
        if not self.trail[0][1]:
            self.trail, self.line = [(place, text)], place.line
        elif text and depth < self._depth and (place, text) not in self.trail:
            self.trail.append((place, text))
        self._depth = depth

    def __str__(self) -> str:
        (place, text), *callers = self.trail
        calls = [f"\ncalled from {where}\n    {line}" for where, line in callers]
        if len(calls) > 2 * _CALLS_SHOWN:
            calls[_CALLS_SHOWN:-_CALLS_SHOWN] = [f"\n... {len(calls) - 2 * _CALLS_SHOWN} more calls"]
        own = f"{place}: {_SUFFIX.sub('', self.reason)}\n    {text}{''.join(calls)}"
        heading = f"\n\n{len(self.others)} more:" if self.others else ""
        return own + heading + "".join(f"\n{other}" for other in self.others)


def first_line_of(statement: ast.stmt) -> str:
    return _SUFFIX.sub("", ast.unparse(statement).partition("\n")[0])


def source_of(function: FunctionType) -> str:
    """The text of the file or notebook cell that defines a function. Empty if there is none."""
    linecache.checkcache(function.__code__.co_filename)  # a reloaded module must not get its old text
    lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
    if not lines:
        with suppress(OSError):  # from 3.13 on, Python keeps what is typed at its prompt
            lines, _ = inspect.findsource(function.__code__)
    return "".join(lines)


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    return min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))


def _mangle(definition: ast.ClassDef) -> None:
    """Inside `class Grid`, `self.__n` means `self._Grid__n`."""
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute) and node.attr.startswith("__") and not node.attr.endswith("__"):
            node.attr = f"_{definition.name.lstrip('_')}{node.attr}"


@lru_cache(maxsize=1 << 10)
def _definitions(text: str, line: int) -> list[Definition]:
    """Those that start on a line. Only the outer statements that span it are searched, since files can be long."""
    around = (outer for outer in _parsed(text).body if _first_line(outer) <= line <= (outer.end_lineno or line))
    nodes = [node for outer in around for node in ast.walk(outer)]
    for node in reversed(nodes):  # inner classes first
        if isinstance(node, ast.ClassDef) and node.name.strip("_"):
            _mangle(node)
    return [node for node in nodes if isinstance(node, Definition) and _first_line(node) == line]


def definition_of(function: FunctionType, text: str = "") -> Definition:
    """`text` is the source as it was when the function was made, since its file may be edited later."""
    code = function.__code__
    is_current, text = not text, text or source_of(function)
    try:
        candidates = _definitions(text, code.co_firstlineno)
    except SyntaxError:
        candidates = []
    matches = [node for node in candidates if getattr(node, "name", "<lambda>") == code.co_name]
    if len(matches) > 1:
        matches = [node for node in matches if _is_lambda_of(node, code)]
    if len(matches) != 1:
        raise CodeError(
            f"the source of {code.co_name} cannot be found in {code.co_filename}. Define it in a file or a notebook, "
            "not in a string, under a cell magic or at the prompt of Python before 3.13. If the file was edited, "
            "reload it."
        )
    if is_current and _was_edited(code, text, matches[0]):
        raise CodeError(f"{code.co_name} has been edited in {code.co_filename} since it was imported. Reload that.")
    return matches[0]


def _was_edited(code: CodeType, text: str, definition: Definition) -> bool:
    """Whether the text no longer gives the code that Python would run. pytest rewrites code that asserts."""
    try:
        is_older = os.stat(code.co_filename).st_mtime < _STARTED
    except OSError:
        return False
    if is_older or any(isinstance(node, ast.Assert) for node in ast.walk(definition)):
        return False
    return code not in _code_objects(text, code.co_filename)


@lru_cache(maxsize=8)
def _code_objects(text: str, filename: str) -> set[CodeType]:
    found, pending = set(), [compile(text, filename, "exec", dont_inherit=True)]
    while pending:
        found.add(code := pending.pop())
        pending += (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return found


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
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            pending += ast.iter_child_nodes(node)
    return frozenset(names)
