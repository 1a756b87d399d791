"""Walks a block: splits it where a variable has several cases, and goes back when a decision is revised."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from dataflow.compiler.algebra import Poly
from dataflow.compiler.python.emitter import Binding, Scope
from dataflow.numpy_frontend.control.attributes import attributes_mentioned
from dataflow.numpy_frontend.control.liveness import names_changed, names_mentioned
from dataflow.numpy_frontend.core.decisions import Revision
from dataflow.numpy_frontend.core.values import Fork, chosen, fork_in

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


_MOST_REBINDINGS = 3


class _Checkpoint(NamedTuple):
    """The state before a statement."""

    time: int
    position: int
    bindings: dict[str, Binding]
    path: tuple[Poly, ...]


def run_block(walker: Walker, statements: Sequence[ast.stmt]) -> None:
    """The statements that use a variable with several cases are translated for each."""
    b, scope = walker.b, walker.scope
    start, checkpoints = 0, list[_Checkpoint]()
    while start < len(statements) and scope.reachable:
        b.mirrors.refresh()
        checkpoints.append(_Checkpoint(next(b.clock), start, dict(scope.bindings), b.path))
        try:
            if (fork := _fork_used_by(scope, statements[start])) is None:
                walker.placed(statements[end := start])
            else:
                end = _end_of_split(scope, fork, statements, start)
                _split(walker, fork, statements[start : end + 1])
            start = end + 1
        except Revision as revision:
            while checkpoints and (checkpoints[-1].time > revision.since or b.has_changed(checkpoints[-1].time)):
                checkpoints.pop()
            if not checkpoints:
                raise  # to the block around this one
            _, start, scope.bindings, b.path = checkpoints.pop()
            scope.reachable = True


def _split(walker: Walker, fork: Fork, statements: Sequence[ast.stmt]) -> None:
    scope, mirrors = walker.scope, walker.b.mirrors

    def arm(position: int) -> None:
        for name, binding in scope.bindings.items():
            value = chosen(mirrors.hidden(binding.value, next(walker.b.clock)), fork.tag, position)
            scope.bindings[name] = binding._replace(value=mirrors.shown(value))
        run_block(walker, statements)

    arms = [partial(arm, position) for position in range(len(fork.options))]
    scope.switch(fork.conditions, walker.changing(*statements), arms)


def _end_of_split(scope: Scope, fork: Fork, statements: Sequence[ast.stmt], start: int) -> int:
    """The position of the last statement that uses the fork, or of the first that rebinds it if many do.

    Each of those may split the rest again, as in `if c: a = a + b`. Joining after each keeps the code linear.
    """
    bindings, last, rebinding = scope.bindings, start, []
    for position in range(start, len(statements)):
        if _fork_used_by(scope, statements[position], fork.tag):
            last = position
            if fork_in([bindings[name].value for name in names_changed(statements[position]) & bindings.keys()]):
                rebinding.append(position)
            if len(rebinding) > _MOST_REBINDINGS:
                return rebinding[0]
    return last


def _fork_used_by(scope: Scope, statement: ast.stmt, tag: Poly | None = None) -> Fork | None:
    for name in sorted(names_mentioned(statement) & scope.bindings.keys() | attributes_mentioned(scope, statement)):
        if (fork := fork_in(scope.bindings[name].value)) is not None and tag in (None, fork.tag):
            return fork
    return None
