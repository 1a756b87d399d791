"""A kernel as the queue holds it, and the checks that a launch passes before it is queued."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from codegen.expr import DType
from codegen.plans import integer_range
from dataflow.lang.launch.executor import Executor
from dataflow.lang.launch.memory import Function
from dataflow.lang.launch.task import Launchable, Task
from dataflow.runtime.conversions import as_number

Arguments = tuple[Any, ...]
_MOST_REMEMBERED = 4096


@dataclass(frozen=True, eq=False)
class Entry:
    kernel: Launchable
    tasks: tuple[Task, ...]
    alone: Callable[[], Function]
    """Gives the whole kernel as a function of its own, compiling it when first asked."""


def limits_of(dtype: DType) -> tuple[type, Any, Any]:
    """An argument of exactly this type, between these bounds, is sure to be accepted as it is."""
    if dtype.kind == "f":
        return float, float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    least, most = integer_range(dtype)
    return int, least, min(most, 2**63 - 1)


def converted(kernel: Launchable, args: Arguments) -> Arguments:
    """As Python numbers, which cannot change while they wait. Raises what an eager launch would."""
    types = dict(kernel.program.symbols)
    return tuple(as_number(name, arg, types[name]).item() for name, arg in zip(kernel.positional, args, strict=True))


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
