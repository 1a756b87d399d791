"""Small functions that turn the flat values which compiled code passes into a call, in one Python frame."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

from dataflow.errors import Place
from dataflow.numpy_frontend.core.trees import parts_of, with_parts


@dataclass(frozen=True)
class Given:
    """Stands for the value that is passed at this position."""

    position: int


@dataclass(frozen=True)
class Made:
    """Stands for what a function makes of other values."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Trampoline:
    """Builds the syntax tree of a lambda. The user's objects are in its closure, and never in its code."""

    def __init__(self) -> None:
        self._constants: dict[str, Any] = {}

    def constant(self, value: Any) -> ast.expr:
        self._constants[name := f"constant{len(self._constants)}"] = value
        return ast.Name(name, ast.Load())

    def applied(self, function: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        return ast.Call(self.constant(function), list(arguments), [])

    def value(self, template: Any) -> ast.expr:
        """Of a tree whose leaves are `Given` or `Made`. Each call gets new containers."""
        if isinstance(template, Given):
            return ast.Name(f"passed{template.position}", ast.Load())
        if isinstance(template, Made):
            return self.applied(template.function, *map(self.value, template.arguments))
        parts = [self.value(part) for part in parts_of(template) or ()]
        if type(template) in (tuple, list):
            return (ast.Tuple if type(template) is tuple else ast.List)(parts, ast.Load())
        return self.applied(partial(with_parts, template), ast.List(parts, ast.Load()))

    def call(self, args: Sequence[ast.expr], kwargs: dict[str, Any]) -> ast.expr:
        return ast.Call(args[0], list(args[1:]), [ast.keyword(key, self.value(one)) for key, one in kwargs.items()])

    def checked(self, value: ast.expr, usual: tuple[type, ...], check: Callable[[Any], Any]) -> ast.expr:
        """`found if (found := value).__class__ in usual else check(found)`."""
        found = ast.Name("found", ast.Load())
        kind = ast.Attribute(ast.NamedExpr(ast.Name("found", ast.Store()), value), "__class__", ast.Load())
        return ast.IfExp(ast.Compare(kind, [ast.In()], [self.constant(usual)]), found, self.applied(check, found))

    def followed(self, value: ast.expr, fixed: Sequence[tuple[Any, Any]], action: Callable[[], Any]) -> ast.expr:
        """`(value, all(read() is one for read, one in fixed) or action())[0]`, without the loop."""
        tests: list[ast.expr] = [
            ast.Compare(self.applied(read), [ast.Is()], [self.constant(one)]) for read, one in fixed
        ]
        then = ast.BoolOp(ast.Or(), [ast.BoolOp(ast.And(), [ast.Constant(True), *tests]), self.applied(action)])
        return ast.Subscript(ast.Tuple([value, then], ast.Load()), ast.Constant(0), ast.Load())

    def function(self, count: int, body: ast.expr, place: Place | None, namespace: dict[str, Any]) -> Any:
        """It takes so many values. It stands at the user's line, which tracebacks, warnings and logging then show."""
        file, line = place or ("<compiled code>", 1)
        inner = ast.Lambda(_parameters([f"passed{at}" for at in range(count)]), body)
        outer = ast.Lambda(_parameters(list(self._constants)), inner, lineno=line, end_lineno=line, col_offset=0)
        code = compile(ast.fix_missing_locations(ast.Expression(outer)), file, "eval")
        function = FunctionType(code, namespace)()(*self._constants.values())
        function.__code__ = function.__code__.replace(co_name="<compiled>")
        return function


def _parameters(names: list[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])
