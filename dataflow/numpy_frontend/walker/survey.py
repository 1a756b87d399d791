"""After a refusal, one more walk goes on past each statement that fails, to list all that blocks the function."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dataflow.compiler.python.source import PlacedError
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.control.liveness import names_changed

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


class _ConsequenceError(CodeError):
    """The statement needs what a blocked one would have given, so nothing can be said about it."""


@dataclass
class Survey:
    blockers: list[PlacedError] = field(default_factory=list)
    unknown: set[tuple[object, str | None]] = field(default_factory=set)
    """Variables with their function, and the definitions whose result is not known."""

    def require_known(self, owner: object, name: str | None = None) -> None:
        if (owner, name) in self.unknown:
            raise _ConsequenceError

    def attempt(self, walker: Walker, statement: ast.stmt, translate: Callable[[ast.stmt], None]) -> None:
        scope, frame, before = walker.scope, walker.frame, dict(walker.scope.bindings)
        try:
            translate(statement)
            return
        except PlacedError as error:
            if not walker.is_users_code():
                raise  # to the user's line that has led here
            is_own = isinstance(error.__cause__, CodeError) and not isinstance(error.__cause__, _ConsequenceError)
            if is_own and not isinstance(statement, ast.Break | ast.Continue):
                self.blockers.append(error)
        if isinstance(statement, ast.For | ast.With):
            heads = [statement.target] if isinstance(statement, ast.For) else statement.items
            self.unknown.update((frame.function, name) for head in heads for name in names_changed(head))
        for block in (getattr(statement, part, []) for part in ("body", "orelse", "finalbody")):
            scope.bindings, scope.reachable = dict(before), True
            with suppress(CodeError), walker.b.joining(scope, (), forks=True), walker.b.nested():
                walker.run([] if isinstance(statement, ast.FunctionDef | ast.ClassDef) else block)
        scope.bindings, scope.reachable = before, not isinstance(statement, ast.Return | ast.Raise)
        is_update = isinstance(statement, ast.AugAssign) or hasattr(statement, "orelse")  # which mostly keep the type
        lost = names_changed(statement) - (before.keys() if is_update else set())
        self.unknown.update((frame.function, name) for name in lost)
        if len(walker.frames) > 1 and any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            self.unknown.add((frame.definition, None))
