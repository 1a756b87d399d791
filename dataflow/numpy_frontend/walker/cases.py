"""Values that have several cases, and conditions that only a run decides."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from codegen.expr import FALSE, Expr
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.typed import CodeError, Typed, literal
from dataflow.numpy_frontend.control.attributes import is_uncarried
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, stored
from dataflow.numpy_frontend.core.mixed import is_scalar, named_mixed, operand_for, selected, tag_of
from dataflow.numpy_frontend.core.scalars import as_scalar, named
from dataflow.numpy_frontend.core.trees import mapped, parts_of, with_parts
from dataflow.numpy_frontend.core.values import Choice, Method, Mixed, choice_in, chosen, fork_in, plain, type_code

_CHOSEN = "chosen@"
_PYTHON_ERRORS = (TypeError, ValueError, LookupError, NameError, ArithmeticError, AttributeError, ImportError)


class Unreachable(BaseException):
    """The expression that is being translated always raises, so it has no value."""


def kept(b: JoiningBuilder, value: Any, name: str = "temp") -> Any:
    """As a variable holds it: arrays are in memory, and numbers are worked out."""
    if isinstance(value, Array):
        value = stored(b, value, name)
        value.selection = None
    if isinstance(value, Mixed):
        return named_mixed(b, value, name)
    if isinstance(value, Method):
        return replace(value, owner=kept(b, value.owner))
    if (parts := parts_of(value)) is None:
        return plain(named(b, value, name)) if isinstance(value, Typed) else value
    new = [kept(b, part, name) for part in parts]
    if all(map(operator.is_, parts, new)):
        return value
    if isinstance(value, list | dict):  # others may hold the same one
        for key, part in zip(list(value) if isinstance(value, dict) else range(len(new)), new, strict=True):
            value[key] = part
        return value
    return with_parts(value, new)


@contextmanager
def deferring_errors(b: JoiningBuilder) -> Iterator[None]:
    """What Python would raise on a path that a run may not take is raised if it does take it.

    Likewise after a random draw or an assignment to an attribute, which must still be made.
    """
    try:
        yield
        return
    except Unreachable:
        pass
    except _PYTHON_ERRORS as error:
        if not (b.is_conditional() or b.catchers or b.last_draw or b.decisions.assigned):
            raise
        kind = next(one for one in type(error).__mro__ if one.__module__ in ("builtins", "numpy.linalg"))
        _require_named(b, error)
        b.require(FALSE, kind, str(error.args[0] if b.catchers and kind is KeyError else error))
    b.scope.reachable = False


def _require_named(b: JoiningBuilder, error: Exception) -> None:
    """An error that shows when compiling may be a limit of the compiler. A handler for any error must not hide that."""
    handlers = (kinds for catcher in reversed(b.catchers) for kinds in catcher.handlers)
    first = next((kinds for kinds in handlers if isinstance(error, kinds)), ())
    if issubclass(Exception, first) and not isinstance(error, ImportError | LookupError | ArithmeticError):
        raise CodeError(f"this always raises {type(error).__name__} ({error}). If that is meant, catch it by name.")


def one_of(b: JoiningBuilder, conditions: Sequence[Expr], arms: Sequence[Callable[[], Any]]) -> Any:
    """The value of the first arm whose condition holds, or else of the last."""

    def evaluate(arm: Callable[[], Any]) -> None:
        with deferring_errors(b):
            b.scope.bind(_CHOSEN, arm())

    b.scope.switch(conditions, [_CHOSEN], [partial(evaluate, arm) for arm in arms])
    if not b.scope.reachable:
        raise Unreachable
    return mapped(b.scope.bindings.pop(_CHOSEN).value, plain)


def chosen_side(b: JoiningBuilder, choose: Callable[..., Typed], condition: Expr, *sides: Callable[[], Typed]) -> Typed:
    """For `and` and `or` in a condition. `choose` needs no branch, but cannot carry what a side assigns."""
    place, start = b.origin.place, next(b.clock)
    if place in b.decisions.branching:
        return as_scalar(one_of(b, [condition], sides))
    try:
        return choose(condition, *(partial(assuming, b, condition, side is sides[0], side) for side in sides))
    except CodeError as error:
        if not is_uncarried(error):
            raise
    b.decisions.branching.add(place)
    b.revise(start)


def assuming(b: JoiningBuilder, condition: Expr, holds: bool, arm: Callable[[], Typed]) -> Typed:
    """One side of `and` or `or`. If it always raises, its value does not matter."""
    with b.joining(b.scope, (), forks=True), deferring_errors(b):
        b.assume_that(condition, holds)
        return arm()
    b.scope.reachable = True  # by the other side
    return literal(False)


def for_each_case(b: JoiningBuilder, function: Callable[..., Any], *values: Any) -> Any:
    """Calls a function that takes no `Choice`."""
    return _for_each(b, choice_in, function, *values)


def for_each_fork(b: JoiningBuilder, function: Callable[..., Any], *values: Any) -> Any:
    """Calls a function that takes a `Mixed`, but no `Fork`."""
    return _for_each(b, fork_in, function, *values)


def _for_each(
    b: JoiningBuilder, find: Callable[[Any], Choice | None], function: Callable[..., Any], *values: Any
) -> Any:
    if (choice := find(values)) is None:
        return function(*values)
    cases = (chosen(values, choice.tag, position) for position in range(len(choice.options)))
    return one_of(b, choice.conditions, [partial(_for_each, b, find, function, *case) for case in cases])


def for_each_type(b: JoiningBuilder, name: str, function: Callable[..., Any], *numbers: Any) -> Any:
    """Applies the operator of that name to numbers. Where that only takes values and checks, it needs no branch."""
    if not isinstance(mixed := choice_in(numbers), Mixed):
        return function(*numbers)
    numbers, steps, results = kept(b, numbers, "value"), list[ir.Statement](), []
    harmless = ir.Let if name in ("floor_divide", "remainder") else ir.Let | ir.Check  # C traps on `// 0`

    def tried(operands: Sequence[Any]) -> tuple[list[ir.Statement], Any]:
        errors = suppress(Unreachable, *_PYTHON_ERRORS)
        with b.joining(b.scope, (), forks=True), b.nested() as block, errors:
            return block, for_each_type(b, name, function, *operands)
        return [], None

    for position, option in enumerate(mixed.options):
        block, result = tried([
            plain(operand_for(name, one, position, numbers[:at] + numbers[at + 1 :]))
            if isinstance(one, Mixed) and one.tag == mixed.tag else one
            for at, one in enumerate(numbers)
        ])  # fmt: skip
        if not is_scalar(result) or not all(isinstance(step, harmless) for step in block):
            return for_each_case(b, function, *numbers)
        results.append(result)
        steps += [step for step in block if isinstance(step, ir.Let)]
        if checks := tuple(step for step in block if isinstance(step, ir.Check)):
            needed, exact = tried(chosen(numbers, mixed.tag, position))  # a constant may need none
            if exact is None or not all(isinstance(step, ir.Let) for step in needed):
                steps.append(ir.Branch(equal(mixed.tag, type_code(option.type)), checks))
    keeps_types = [tag_of(one) for one in results] == [tag_of(one) for one in mixed.options]
    with b.nested() as last:
        result = selected(b, mixed.conditions, results, mixed.tag if keeps_types else None)
    if result is None:
        return for_each_case(b, function, *numbers)
    b.block += [*steps, *last]
    return plain(result)
