"""The base of the walker: values that have several cases, and conditions that only a run decides."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from codegen.expr import FALSE, Const, Expr
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.objects import Closure, Objects
from dataflow.compiler.python.source import Definition
from dataflow.compiler.python.typed import Typed, literal
from dataflow.numpy_frontend.control.joins import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, stored
from dataflow.numpy_frontend.core.mixed import is_scalar, operand_for, selected, tag_of, worked_out
from dataflow.numpy_frontend.core.scalars import as_scalar, named
from dataflow.numpy_frontend.core.values import (
    Choice,
    Method,
    Mixed,
    choice_in,
    chosen,
    fork_in,
    is_dynamic,
    mapped,
    parts_of,
    plain,
    type_code,
    with_parts,
)

_CHOSEN = "chosen@"
_PYTHON_ERRORS = (TypeError, ValueError, LookupError, NameError, ArithmeticError, AttributeError)


class Unreachable(BaseException):
    """The expression that is being translated always raises, so it has no value."""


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

    def closure(self, node: Definition) -> Closure:
        """Its defaults are worked out once, for all calls."""
        made = super().closure(node)
        parameters = [one.replace(default=self.kept(one.default)) for one in made.signature.parameters.values()]
        return replace(made, signature=made.signature.replace(parameters=parameters))

    def kept(self, value: Any, name: str = "temp") -> Any:
        """As a variable holds it: arrays are in memory, and numbers are worked out."""
        if isinstance(value, Array):
            value = stored(self.b, value, name)
            value.selection = None
        if isinstance(value, Mixed):
            return worked_out(self.b, value, name)
        if isinstance(value, Method):
            return replace(value, owner=self.kept(value.owner))
        if (parts := parts_of(value)) is None:
            return plain(named(self.b, value, name)) if isinstance(value, Typed) else value
        new = [self.kept(part, name) for part in parts]
        if all(map(operator.is_, parts, new)):
            return value
        if isinstance(value, list | dict):  # others may hold the same one
            for key, part in zip(list(value) if isinstance(value, dict) else range(len(new)), new, strict=True):
                value[key] = part
            return value
        return with_parts(value, new)

    @contextmanager
    def deferring_errors(self) -> Iterator[None]:
        """What Python would raise on a path that a run may not take is raised if it does take it."""
        loops = list(self.loops)
        try:
            yield
            return
        except Unreachable:
            pass
        except _PYTHON_ERRORS as error:
            if not self.b.is_conditional():
                raise
            self.b.require(FALSE, next(k for k in type(error).__mro__ if k.__module__ == "builtins"), str(error))
        self.scope.reachable, self.loops[:] = False, loops

    def one_of(self, conditions: Sequence[Expr], arms: Sequence[Callable[[], Any]]) -> Any:
        """The value of the first arm whose condition holds, or else of the last."""

        def evaluate(arm: Callable[[], Any]) -> None:
            with self.deferring_errors():
                self.scope.bind(_CHOSEN, arm())

        self.scope.switch(conditions, [_CHOSEN], [partial(evaluate, arm) for arm in arms])
        if not self.scope.reachable:
            raise Unreachable
        return mapped(self.scope.bindings.pop(_CHOSEN).value, plain)

    def either(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        return self.one_of([condition], [then, otherwise])

    def choose(self, condition: Expr, then: Callable[[], Typed], otherwise: Callable[[], Typed]) -> Typed:
        def assuming(holds: bool, arm: Callable[[], Typed]) -> Typed:
            with self.b.joining(self.scope, (), forks=True), self.deferring_errors():
                self.b.assume_that(condition, holds)
                return arm()
            self.scope.reachable = True  # by the other arm
            return literal(False)

        if isinstance(condition, Const):
            return then() if condition.value else otherwise()
        return super().choose(condition, partial(assuming, True, then), partial(assuming, False, otherwise))

    def for_each_case(self, function: Callable[..., Any], *values: Any) -> Any:
        """Calls a function that takes no `Choice`."""
        return self._for_each(choice_in, function, *values)

    def for_each_fork(self, function: Callable[..., Any], *values: Any) -> Any:
        """Calls a function that takes no `Choice` but a `Mixed`."""
        return self._for_each(fork_in, function, *values)

    def _for_each(self, find: Callable[[Any], Choice | None], function: Callable[..., Any], *values: Any) -> Any:
        if (choice := find(values)) is None:
            return function(*values)
        cases = (chosen(values, choice.tag, position) for position in range(len(choice.options)))
        return self.one_of(choice.conditions, [partial(self._for_each, find, function, *case) for case in cases])

    def for_each_type(self, name: str, function: Callable[..., Any], *numbers: Any) -> Any:
        """Applies the operator of that name to numbers. Where that only takes values and checks, it needs no branch."""
        if not isinstance(mixed := choice_in(numbers), Mixed):
            return function(*numbers)
        numbers, steps, results = self.kept(numbers, "value"), list[ir.Statement](), []
        harmless = ir.Let if name in ("floor_divide", "remainder") else ir.Let | ir.Check  # C traps on `// 0`

        def tried(operands: Sequence[Any]) -> tuple[list[ir.Statement], Any]:
            errors = suppress(Unreachable, *_PYTHON_ERRORS)
            with self.b.joining(self.scope, (), forks=True), self.b.nested() as block, errors:
                return block, self.for_each_type(name, function, *operands)
            return [], None

        for position, option in enumerate(mixed.options):
            block, result = tried([
                plain(operand_for(name, one, position, numbers[:at] + numbers[at + 1 :]))
                if isinstance(one, Mixed) and one.tag == mixed.tag else one
                for at, one in enumerate(numbers)
            ])  # fmt: skip
            if not is_scalar(result) or not all(isinstance(step, harmless) for step in block):
                return self.for_each_case(function, *numbers)
            results.append(result)
            steps += [step for step in block if isinstance(step, ir.Let)]
            if checks := tuple(step for step in block if isinstance(step, ir.Check)):
                needed, exact = tried(chosen(numbers, mixed.tag, position))  # a constant may need none
                if exact is None or not all(isinstance(step, ir.Let) for step in needed):
                    steps.append(ir.Branch(equal(mixed.tag, type_code(option.type)), checks))
        keeps_types = [tag_of(one) for one in results] == [tag_of(one) for one in mixed.options]
        with self.b.nested() as last:
            result = selected(self.b, mixed.conditions, results, mixed.tag if keeps_types else None)
        if result is None:
            return self.for_each_case(function, *numbers)
        self.b.block += [*steps, *last]
        return plain(result)
