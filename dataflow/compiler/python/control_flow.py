"""Python's branches, loops and conditional values: the same for tasklets, kernels and jitted functions."""

import ast
from collections.abc import Callable, Sequence
from typing import Protocol

from codegen.expr import INT64, Const, Expr, op
from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, maximum, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Emitter, Join, Result, Scope
from dataflow.compiler.python.typed import CodeError

Iteration = Callable[[Callable[[], None]], None]
"""Translates a loop's body once, after what it is given has assigned the loop's variables."""


class Language(Protocol):
    scope: Scope

    def condition(self, node: ast.expr) -> Expr: ...

    def run(self, statements: Sequence[ast.stmt]) -> None: ...

    def for_loop(self, node: ast.For, names: set[str], iteration: Iteration) -> None: ...

    def changing(self, node: ast.AST) -> set[str]:
        """The variables that have to be carried out of a branch, or round a loop."""


def control_flow(code: Language, node: ast.If | ast.While | ast.For | ast.Break | ast.Continue) -> None:
    scope = code.scope
    if isinstance(node, ast.If):
        condition, names = code.condition(node.test), code.changing(node)
        scope.branch(condition, names, lambda: code.run(node.body), lambda: code.run(node.orelse))
    elif isinstance(node, ast.While | ast.For):
        scope.labelled(code.changing(node), lambda end: _loop(code, node, end))
    elif scope.loops:
        scope.jump(scope.loops[-1][isinstance(node, ast.Continue)])
    else:
        raise CodeError(f"{ast.unparse(node)!r} is outside a loop")


def _loop(code: Language, node: ast.While | ast.For, end: Join) -> None:
    scope, names = code.scope, code.changing(node)

    def body(following: Join) -> None:
        code.scope.loops.append((end, following))
        try:
            code.run(node.body)
        finally:
            code.scope.loops.pop()

    def iteration(start: Callable[[], None]) -> None:
        start()
        if code.scope.reachable:
            code.scope.labelled(names, body)

    if isinstance(node, ast.For):
        code.for_loop(node, names, iteration)
    else:

        def test(exhausted: Join) -> None:
            scope.branch(code.condition(node.test), (), lambda: None, lambda: scope.jump(exhausted))

        scope.labelled(names, lambda out: scope.loop((scope, node), names, None, lambda: iteration(lambda: test(out))))
    code.run(node.orelse)


def range_of(emitter: Emitter, bounds: Sequence[Poly], counter: str) -> tuple[Span, Poly]:
    """What a counter runs over, and the item of `range(*bounds)` that it stands for."""
    if not 1 <= len(bounds) <= 3:
        raise CodeError(f"range takes one to three arguments, not {len(bounds)}")
    start, stop, step = (ZERO, *bounds, ONE) if len(bounds) == 1 else (*bounds, ONE)[:3]
    if step == 0:
        raise CodeError("range has a step of zero")
    if step.value:
        return Span.of_slice(start, stop, step), var(counter)
    # The step's sign is only known when the loop runs, so count the steps instead.
    emitter.check(op("not_equal", ir.Index(step), Const(0, INT64)), ValueError, "gives range a step of zero")
    return Span.of_size(maximum(0, -((start - stop) // step))), start + var(counter) * step


def logic_arms(both: bool, rest: Result, decided: Result) -> tuple[Result, Result]:
    """What `and` (for `both`) or `or` goes on to if its first operand is true, and what if that is false."""
    return (rest, decided) if both else (decided, rest)
