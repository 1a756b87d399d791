"""The base of the walker: values that have several cases, and conditions that only a run decides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from codegen.expr import Const, Expr
from dataflow.frontend.emitter import Scope
from dataflow.frontend.objects import Objects
from dataflow.frontend.typed import Typed
from dataflow.numpy_frontend.arrays import Array, stored
from dataflow.numpy_frontend.joins import JoiningBuilder
from dataflow.numpy_frontend.scalars import as_scalar, named
from dataflow.numpy_frontend.values import choice_in, chosen, is_dynamic, mapped, plain

_CHOSEN = "chosen@"


class Cases(Objects):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        assert isinstance(scope.emitter, JoiningBuilder)
        self.b = scope.emitter

    def is_dynamic(self, value: Any) -> bool:
        return is_dynamic(value)

    def scalar(self, value: Any) -> Typed:
        return as_scalar(value)

    def from_scalar(self, value: Typed) -> Any:
        return plain(value)

    def lookup(self, name: str) -> Any:
        return plain(super().lookup(name))

    def kept(self, value: Any, name: str = "temp") -> Any:
        """As a variable holds it: arrays are in memory, and numbers are worked out."""

        def keep(leaf: Any) -> Any:
            if isinstance(leaf, Array):
                leaf = stored(self.b, leaf, name)
                leaf.selection = None
            return plain(named(self.b, leaf, name)) if isinstance(leaf, Typed) else leaf

        new = mapped(value, keep)
        if isinstance(value, list) and new is not value:  # others may hold the same list
            value[:] = new
        return value if isinstance(value, list) else new

    def one_of(self, conditions: Sequence[Expr], arms: Sequence[Callable[[], Any]]) -> Any:
        """The value of the first arm whose condition holds, or else of the last."""

        def evaluate(arm: Callable[[], Any]) -> None:
            self.scope.bind(_CHOSEN, arm())

        self.scope.switch(conditions, [_CHOSEN], [partial(evaluate, arm) for arm in arms])
        return mapped(self.scope.bindings.pop(_CHOSEN).value, plain)

    def either(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        return self.one_of([condition], [then, otherwise])

    def choose(self, condition: Expr, then: Callable[[], Typed], otherwise: Callable[[], Typed]) -> Typed:
        def assuming(holds: bool, arm: Callable[[], Typed]) -> Typed:
            with self.b.joining(self.scope, (), forks=True):
                self.b.assume_that(condition, holds)
                return arm()

        if isinstance(condition, Const):
            return then() if condition.value else otherwise()
        return super().choose(condition, partial(assuming, True, then), partial(assuming, False, otherwise))

    def for_each_case(self, function: Callable[..., Any], *values: Any) -> Any:
        """Calls a function that takes no `Choice`."""
        if (choice := choice_in(values)) is None:
            return function(*values)
        cases = (chosen(values, choice.tag, position) for position in range(len(choice.options)))
        return self.one_of(choice.conditions, [partial(self.for_each_case, function, *case) for case in cases])
