"""`with` and `for` on objects that only Python has."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from codegen import callbacks
from codegen.expr import negated
from dataflow.compiler.python.control_flow import Iteration
from dataflow.compiler.python.emitter import Join
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.values import Held, Instance
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.python.effects import A_BOOL, REPORT
from dataflow.numpy_frontend.python.expected import AnObject
from dataflow.numpy_frontend.python.sites import CHECK, MANAGERS
from dataflow.numpy_frontend.walker.progress import BAR
from dataflow.numpy_frontend.walker.python_calls import unchecked_call

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


def with_block(walker: Walker, node: ast.With) -> None:
    """The manager's `__exit__` is called at the end and on each jump out. After an error, `Calls.run` calls it."""
    b, (first, *others) = walker.b, node.items
    body: list[ast.stmt] = [ast.copy_location(ast.With(others, node.body), node)] if others else node.body
    manager, name = _manager(walker, first.context_expr), f"`with {ast.unparse(first.context_expr)}`"
    if isinstance(manager, Instance) and manager.source is None:
        raise CodeError(f"{name} needs an object that Python has built. Build it outside, or in the `with` itself.")
    kind = manager.kind if isinstance(manager, Held) and manager.kind in (REPORT, BAR) else None
    entered = call_python(b, _enter, [manager], None, AnObject(kind=kind), name=name, only_reads=bool(kind))
    leave = partial(call_python, b, _exit, name=name, only_reads=bool(kind))
    if first.optional_vars:
        walker.assign_to(first.optional_vars, manager if kind == BAR else entered)
    b.python.exits.append((next(b.clock), leave))
    try:
        b.scope.labelled((), lambda _: walker.run(body))  # a block of its own, so that a return has to jump
    finally:
        b.python.exits.pop()
    if b.scope.reachable:
        leave()


def _manager(walker: Walker, node: ast.expr) -> Any:
    """Python makes one of the user's own class too, since it has to call its methods."""
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name | ast.Attribute):
        return walker.evaluate(node)
    with walker.b.nested():  # only to look at it
        kind = walker.evaluate(node.func)
    if kind is contextlib.suppress:
        raise CodeError("contextlib.suppress is not supported. Use try and except.")
    if not isinstance(kind, type):
        return walker.evaluate(node)
    args, kwargs = walker.spread(node.args), dict[str, Any]()
    for keyword in node.keywords:
        value = walker.evaluate(keyword.value)
        kwargs.update(value if keyword.arg is None else {keyword.arg: value})
    if kind.__name__ == "errstate" and "raise" in kwargs.values():
        raise CodeError("compiled code never raises on floating-point errors, as this np.errstate asks")
    return unchecked_call(walker.b, kind, ast.unparse(node.func), args, kwargs)


def _enter(manager: Any) -> Any:
    kind = type(manager)
    if not hasattr(kind, "__enter__") or not hasattr(kind, "__exit__"):
        raise TypeError(f"{kind.__name__!r} object does not support the context manager protocol")
    leave, entered = manager.__exit__, manager.__enter__()
    callbacks.slots.get()[MANAGERS].append(leave)
    callbacks.slots.get()[CHECK]()
    return entered


def _exit() -> None:
    callbacks.slots.get()[MANAGERS].pop()(None, None, None)


def loop_over_object(walker: Walker, iterable: Held, node: ast.For, names: set[str], iteration: Iteration) -> None:
    b, scope = walker.b, walker.scope
    if iterable.kind == BAR:
        raise CodeError("a branch or a loop cannot choose the progress bar to loop over. Use its option `disable`.")
    name, is_known = f"the loop over {iterable.source}", iterable.kind is not None
    steps = call_python(b, iter, [iterable], None, AnObject(), name=name, only_reads=is_known)
    item = AnObject(kind=iterable.kind if iterable.kind in (REPORT, str) else None)

    def start(exhausted: Join) -> None:
        found, value = call_python(b, _next, [steps], None, (A_BOOL, item), name=name, only_reads=is_known)
        scope.branch(negated(found.expr), (), lambda: scope.jump(exhausted), lambda: None)
        walker.assign_to(node.target, value)

    scope.labelled(names, lambda out: scope.loop((scope, node), names, None, lambda: iteration(lambda: start(out))))


def _next(steps: Iterator[Any]) -> tuple[bool, Any]:
    for item in steps:
        return True, item
    return False, None
