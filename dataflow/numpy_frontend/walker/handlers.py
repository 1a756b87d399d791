"""`try`, with `except`, `else` and `finally`. `control/catching.py` says how errors get to the handlers."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.emitter import Join
from dataflow.compiler.python.objects import Frame
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.control.catching import Catcher
from dataflow.numpy_frontend.control.liveness import names_changed
from dataflow.numpy_frontend.core.trees import leaves_of
from dataflow.numpy_frontend.walker.cases import kept

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


class _Cleanup(NamedTuple):
    """A `finally`, with how many loops, catchers and `with` blocks are around its `try`."""

    frame: Frame
    block: list[ast.stmt]
    loops: int
    catchers: int
    managers: int


@dataclass
class Handlers:
    cleanups: list[_Cleanup] = field(default_factory=list)
    handling: list[tuple[Frame, str | None, Catcher]] = field(default_factory=list)
    """The `except` blocks around this place, each with its name for the error."""


@contextmanager
def _pushed(stack: list[Any], item: Any) -> Iterator[None]:
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


def run_try(walker: Walker, node: ast.Try) -> None:
    body = partial(_with_handlers, walker, node) if node.handlers else partial(walker.run, node.body)
    if not node.finalbody:
        body()
        return

    def protected() -> None:
        around = len(walker.scope.loops), len(walker.b.catchers) - 1, len(walker.b.python.exits)
        cleanup = _Cleanup(walker.frame, node.finalbody, *around)
        with _pushed(walker.handlers.cleanups, cleanup):
            body()

    def failed(catcher: Catcher) -> None:
        walker.run(node.finalbody)
        if walker.scope.reachable:
            catcher.raise_again()

    changed = names_changed(node)
    on_error = changed & (walker.liveness.on_error[node.finalbody[0]] | walker.liveness.captured)
    after = on_error | (changed & walker.liveness.before_cleanup[node])
    _catching(walker, Catcher(walker.b, []), after, on_error, protected, [], failed)
    walker.run(node.finalbody)


def _with_handlers(walker: Walker, node: ast.Try) -> None:
    scope, changed = walker.scope, names_changed(node)
    after = walker.changing(node) | (changed & walker.liveness.before_cleanup.get(node, set()))

    def handle(handler: ast.ExceptHandler, catcher: Catcher) -> None:
        if handler.name and _is_read(handler):
            walker.bind(handler.name, catcher.error(f"the error {handler.name!r}"))
        with _pushed(walker.handlers.handling, (walker.frame, handler.name, catcher)):
            walker.run(handler.body)
        scope.bindings.pop(handler.name or "", None)

    def failed(catcher: Catcher) -> None:
        arms = [partial(handle, handler, catcher) for handler in node.handlers]
        if len(arms := arms + [partial(Catcher.raise_again, catcher)] * catcher.may_pass_on) == 1:
            arms[0]()
        else:
            which = catcher.handler()
            scope.switch([equal(which, at) for at in range(len(arms) - 1)], after, arms)

    on_error = changed & (walker.liveness.on_error[node] | walker.liveness.captured)
    kinds, body = [_classes(walker, handler) for handler in node.handlers], partial(walker.run, node.body)
    read = tuple(one for one, handler in zip(kinds, node.handlers, strict=True) if _is_read(handler))
    _catching(walker, Catcher(walker.b, kinds, read), after, on_error, body, node.orelse, failed)


def _catching(
    walker: Walker,
    catcher: Catcher,
    after: Collection[str],
    on_error: Collection[str],
    body: Callable[[], None],
    otherwise: list[ast.stmt],
    failed: Callable[[Catcher], None],
) -> None:
    """`after` are the variables to carry past the statement, and `on_error` those to carry to `failed`."""
    b, scope = walker.b, walker.scope

    def attempt(done: Join, caught: Join) -> None:
        catcher.join = caught
        with _pushed(b.catchers, catcher):
            body()
        b.block[:] = catcher.with_exits(tuple(b.block))
        walker.run(otherwise)
        if caught.label and scope.reachable:
            scope.jump(done)

    def whole(done: Join) -> None:
        scope.labelled(on_error, partial(attempt, done))
        if catcher.join.label:
            catcher.end_with_blocks()
            failed(catcher)

    scope.labelled(after, whole)


def _classes(walker: Walker, handler: ast.ExceptHandler) -> Any:
    kinds = walker.evaluate(handler.type) if handler.type else BaseException
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in leaves_of(kinds)):
        raise CodeError("except takes classes of exceptions that are known when compiling")
    if KeyboardInterrupt in leaves_of(kinds):
        raise CodeError("Ctrl-C ends compiled code at once. Catch KeyboardInterrupt around the call of the function.")
    if all(issubclass(kind, FloatingPointError | Warning) for kind in leaves_of(kinds)):
        raise CodeError("compiled code gives NaN or infinity without a warning or an error. Test with np.isfinite.")
    return kinds


def _is_read(handler: ast.ExceptHandler) -> bool:
    """Whether the error's name is used for more than `raise error` and `from error`."""
    nodes = list(ast.walk(handler))
    raised = [part for node in nodes if isinstance(node, ast.Raise) for part in (node.exc, node.cause)]
    return any(isinstance(node, ast.Name) and node.id == handler.name and node not in raised for node in nodes)


def handled_by(walker: Walker, node: ast.Raise) -> Catcher | None:
    """The one whose error a `raise` raises again, if it does."""
    for frame, name, catcher in reversed(walker.handlers.handling):
        if node.exc is None or (frame is walker.frame and isinstance(node.exc, ast.Name) and node.exc.id == name):
            return catcher
    return None


def cleanups_left_by(walker: Walker, node: ast.stmt) -> list[_Cleanup]:
    loops = 0 if isinstance(node, ast.Return) else len(walker.scope.loops)
    return [one for one in walker.handlers.cleanups if one.frame is walker.frame and one.loops >= loops]


def jump_out(walker: Walker, node: ast.Return | ast.Break | ast.Continue) -> None:
    """Runs each `finally` on the way."""
    b, scope, handlers = walker.b, walker.scope, walker.handlers
    value = kept(b, walker.evaluate(node.value)) if isinstance(node, ast.Return) and node.value else None
    before = handlers.cleanups, b.catchers, scope.loops, b.python.exits
    try:
        with b.holding(value):
            for cleanup in reversed(cleanups_left_by(walker, node)):
                while len(b.python.exits) > cleanup.managers:
                    *b.python.exits, (_, leave) = b.python.exits
                    leave()
                handlers.cleanups, b.catchers = handlers.cleanups[:-1], b.catchers[: cleanup.catchers]
                scope.loops = scope.loops[: cleanup.loops]
                walker.run(cleanup.block)
        if scope.reachable and isinstance(node, ast.Return):
            walker.leave(value)
        elif scope.reachable:
            scope.jump(scope.loops[-1][isinstance(node, ast.Continue)])
    finally:
        handlers.cleanups, b.catchers, scope.loops, b.python.exits = before
