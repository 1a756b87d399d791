"""A kernel as the queue holds it, and the checks that a launch passes before it is queued."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from codegen.expr import DType
from codegen.ranges import range_of
from dataflow.lang.launch.executor import Executor
from dataflow.lang.launch.memory import Function
from dataflow.lang.launch.task import Launchable, Task
from dataflow.runtime.conversions import as_number

Arguments = tuple[Any, ...]
Scalar = tuple[int, type, Any, Any, Callable[[Any], Any]]
"""A parameter's position; the type and the bounds of the arguments that are queued as they are; and what makes a Python
number, which cannot change while it waits, of any other. That raises what an eager launch would."""
_MOST_REMEMBERED = 4096


@dataclass(frozen=True, eq=False)
class Entry:
    kernel: Launchable
    tasks: tuple[Task, ...]
    alone: Callable[[], Function]
    """Gives the whole kernel as a function of its own, compiling it when first asked."""


def scalars_of(kernel: Launchable) -> list[Scalar]:
    types = dict(kernel.program.symbols)
    return [_scalar(at, name, types[name]) for at, name in enumerate(kernel.positional)]


def _scalar(at: int, name: str, dtype: DType) -> Scalar:
    kind, alike = (float, (int, float, np.integer, np.floating)) if dtype.kind == "f" else (int, (int, np.integer))
    least, most = (-(big := float(np.finfo(dtype).max)), big) if kind is float else range_of(dtype)

    def converted(arg: Any) -> Any:
        if isinstance(arg, alike) and least <= (number := arg if isinstance(arg, int) else kind(arg)) <= most:
            return kind(number)
        return as_number(name, arg, dtype).item()

    return at, kind, least, most, converted


class Guard:
    """Tells whether arguments pass the checks that depend on nothing else, such as those of a loop's range."""

    def __init__(self, kernel: Launchable, checks: Task, executor: Executor) -> None:
        names = [name for name, _ in checks.symbols]
        self._pick = picker([kernel.positional.index(name) for name in names])
        self._run = executor.memory.compiled(replace(checks, containers={}).program(kernel.name), names, "checked")
        self._passed: set[Arguments] = set()

    def passes(self, args: Arguments) -> bool:
        if (relevant := self._pick(args)) not in self._passed:
            try:
                self._run(*relevant)
            except (ArithmeticError, AssertionError, IndexError, ValueError):
                return False
            if len(self._passed) < _MOST_REMEMBERED and float not in map(type, relevant):  # 0.0 would stand for -0.0
                self._passed.add(relevant)
        return True


def picker(positions: Sequence[int]) -> Callable[[Arguments], Arguments]:
    """Takes the items at these positions from a tuple, as a tuple."""
    start = positions[0] if positions else 0
    if list(positions) == list(range(start, start + len(positions))):
        return itemgetter(slice(start, start + len(positions)))
    return itemgetter(*positions)
