"""Generators. The one that a `for` consumes is inlined there, with the loop's body in place of each `yield`.

    def pairs(n):                              for i in range(n):
        for i in range(n):                         a, b = i, i + 1
            yield i, i + 1             ->          S
    for a, b in pairs(n): S

Its variables join the caller's scope under other names, so that the branches and loops of each carry those of both.
"""

from __future__ import annotations

import ast
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from types import FunctionType
from typing import TYPE_CHECKING, Any

from dataflow.compiler.python.emitter import Join, Scope
from dataflow.compiler.python.objects import Closure, Frame
from dataflow.compiler.python.source import definition_of, first_line_of, local_names
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.boundary.guards import guards_on
from dataflow.numpy_frontend.control.liveness import names_mentioned
from dataflow.numpy_frontend.core.values import Generator
from dataflow.numpy_frontend.walker.cases import kept

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker

_DEEPEST = 32
_NOT_INSIDE = (ast.Global, ast.Nonlocal, ast.Try, ast.With, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.Match)


@dataclass(kw_only=True)
class GeneratorFrame(Frame):
    suffix: str
    """Of its variables."""
    outer: Scope | None
    """That of a closure."""
    outer_frame: Frame
    """For the names that it does not assign."""
    carried: set[str]
    """The variables that the consumer's loop changes."""
    receive: Callable[[Any], None]
    depth: int
    """How many frames the consumer has."""


@lru_cache(maxsize=1 << 10)
def _yields(node: ast.AST) -> bool:
    parts = (part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.FunctionDef | ast.Lambda))
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(map(_yields, parts))


def is_generator(function: FunctionType | Closure) -> bool:
    return _yields(function.definition) if isinstance(function, Closure) else inspect.isgeneratorfunction(function)


def started(walker: Walker, function: FunctionType | Closure, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What calling a generator function gives."""
    signature = function.signature if isinstance(function, Closure) else inspect.signature(function)
    (bound := signature.bind(*args, **kwargs)).apply_defaults()
    arguments = {name: walker.environment.imported(one, name) for name, one in bound.arguments.items()}
    return Generator(next, (function, kept(walker.b, arguments)), "a generator", next(walker.b.clock))


class _Renaming(ast.NodeTransformer):
    def __init__(self, names: frozenset[str], suffix: str) -> None:
        self.names, self.suffix = names, suffix

    def visit_Name(self, node: ast.Name) -> ast.Name:
        node.id += self.suffix * (node.id in self.names)
        return node

    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.arg += self.suffix * (node.arg in self.names)
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.value, ast.YieldFrom):
            return node
        step = ast.Expr(ast.Yield(ast.Name(name := f"item@{self.suffix}", ast.Load())))
        loop = ast.For(ast.Name(name, ast.Store()), node.value.value, [step], [])
        return ast.fix_missing_locations(ast.copy_location(loop, node))


@lru_cache(maxsize=1 << 10)
def _renamed(definition: ast.FunctionDef, names: frozenset[str], suffix: str, consumer: ast.For) -> ast.FunctionDef:
    """Each consumer has a copy of its own, since decisions belong to nodes."""
    for node in (node for statement in definition.body for node in ast.walk(statement)):
        if isinstance(node, _NOT_INSIDE):
            first = first_line_of(node)
            raise CodeError(f"the generator {definition.name} cannot hold {first!r}. Move that out, or return a list.")
    found: ast.FunctionDef = _Renaming(names, suffix).visit(copy.deepcopy(definition))
    return found


def consume(walker: Walker, generator: Generator, node: ast.For, names: set[str], visit: Callable[[Any], None]) -> None:
    b, scope, (function, arguments) = walker.b, walker.scope, generator.owner
    if generator.born in b.last_changes or generator.born < b.looping_since:
        raise CodeError("this generator may be used twice, and is empty after its first use. Make it a list.")
    b.note_change(generator.born)
    if len(walker.generators) > _DEEPEST:
        raise CodeError(f"generators are inlined, so they cannot be nested more than {_DEEPEST} deep. Use a loop.")
    if isinstance(function, Closure):
        definition, outer, outer_frame = function.definition, function.scope, function.frame
    else:
        definition, outer = definition_of(function), None
        outer_frame = Frame(function, definition, frozenset(), None)
        walker.environment.guards.update(guards_on(function))
    own, suffix = local_names(definition), f"@{len(walker.generators)}"
    hidden = own | outer_frame.locals | walker.frame.locals | scope.visible().keys() | (outer or scope).visible().keys()
    frame = GeneratorFrame(
        outer_frame.function, _renamed(definition, names_mentioned(definition) & frozenset(hidden), suffix, node),
        frozenset(name + suffix for name in own) | walker.frame.locals, None,
        suffix=suffix, outer=outer, outer_frame=outer_frame, carried=names, receive=visit, depth=len(walker.frames),
    )  # fmt: skip

    def body(end: Join) -> None:
        frame.end = end
        walker.run(frame.definition.body)  # type: ignore[arg-type]

    with _entered(walker, [*walker.frames, frame], scope):
        walker.generators.append(frame)
        try:
            for name, value in arguments.items():
                walker.bind(name + suffix, value)
            scope.labelled(names, body)
        finally:
            walker.generators.pop()
    scope.bindings = {name: one for name, one in scope.bindings.items() if not name.endswith(suffix)}


@contextmanager
def _entered(walker: Walker, frames: list[Frame], scope: Scope) -> Iterator[None]:
    before, walker.frames, walker.scope = (walker.frames, walker.scope), frames, scope
    try:
        yield
    finally:
        walker.frames, walker.scope = before


def owner_of(walker: Walker, name: str) -> GeneratorFrame | None:
    """The generator that has renamed a variable from outside itself, if one has."""
    found = (frame for frame in walker.generators if name.endswith(frame.suffix) and name not in frame.locals)
    return next(found, None) if walker.scope.find(name) is None else None


def read_outside(walker: Walker, frame: GeneratorFrame, name: str) -> Any:
    with _entered(walker, [*walker.frames, replace(frame.outer_frame)], frame.outer or Scope(walker.b)):
        return walker.lookup(name.removesuffix(frame.suffix))


def generator_statement(walker: Walker, frame: GeneratorFrame, node: ast.Expr | ast.Return) -> None:
    """A `yield` or a `return`."""
    source = node.value.value if isinstance(node.value, ast.Yield) else node.value
    value = source and kept(walker.b, walker.evaluate(source))
    if isinstance(node, ast.Return):
        assert frame.end is not None
        walker.scope.jump(frame.end)
    else:
        with _entered(walker, walker.frames[: frame.depth], walker.scope):
            frame.receive(value)
