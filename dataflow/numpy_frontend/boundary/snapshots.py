"""Brings the caller's objects up to date in the middle of a run: before an error, or before Python is called."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from codegen.expr import INT64
from dataflow.compiler.algebra import ONE, as_poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import Nature, Typed
from dataflow.numpy_frontend.boundary.guards import fingerprint
from dataflow.numpy_frontend.boundary.inputs import kind_at
from dataflow.numpy_frontend.boundary.objects import ARGUMENTS, Made, Run, read, running
from dataflow.numpy_frontend.boundary.results import Maker, Results, State
from dataflow.numpy_frontend.core.arrays import Memory, View, empty


class Snapshot(Results):
    """Like a return that the run goes on from. The objects get copies of the function's own arrays."""

    def __post_init__(self) -> None:
        pass

    def _integers(self, count: int) -> Memory:
        return empty(self.b, INT64, (as_poly(count),), name="layout").memory

    def _number(self, value: Typed) -> Maker:
        array = self._reader(empty(self.b, value.dtype, (ONE,), name="number").fill(lambda _: value).memory)
        if value.nature is Nature.STRONG:
            return lambda results, sources: array(results, sources)[0]
        return lambda results, sources: array(results, sources).item()

    def _shares(self, view: View) -> bool:
        return False  # or all the addresses that a growing array has reserved would be copied

    def emit(self, state: State, is_last: bool) -> None:
        make = self._with_state(None, state)
        memories = list(dict.fromkeys(self._needed))
        self.positions.update((memory.container.name, at) for at, memory in enumerate(memories))
        orders = [memory.order for memory in memories]

        def writer(arrays: Sequence[Any], sources: Sequence[Any]) -> Made:
            made = Made(array.transpose(order).copy() for array, order in zip(arrays, orders, strict=True))
            make(made, sources)
            return made

        self.inputs.writers.append(writer)
        wholes = [memory.whole for memory in memories]
        operands = tuple(ir.Access(one.element(one.index), True, False, shape=one.shape) for one in wholes)
        keywords = ("number", len(self.inputs.writers) - 1), ("is_last", int(is_last))
        self.b.emit(ir.Call(ir.Callee(f"{__name__}:write_attributes", keywords), operands, has_outside_effects=True))


def write_attributes(*arrays: np.ndarray, number: int, is_last: int) -> None:
    """What the compiled code calls. `is_last` says that an error follows."""
    run = running.get()
    run.latest, run.is_current = run.writers[number](arrays, run.sources), bool(is_last)


def watched(function: Callable[..., Any], culprit: str) -> Callable[..., Any]:
    """For Python code that a run calls. The run would not see it change an attribute, so that is an error."""

    def call(*passed: Any) -> Any:
        run = running.get()
        copies = [array.tobytes() for array in run.latest]
        run.is_current = True
        result = function(*passed)
        run.is_current = False
        if (name := _changed(run)) is not None or copies != [array.tobytes() for array in run.latest]:
            raise RuntimeError(
                f"{culprit} has changed {repr(name) if name else 'an array in an attribute'}, which the compiled code "
                "that called it holds. Return the new value, and assign it there."
            )
        return result

    return call


def _changed(run: Run) -> str | None:
    sources, assigned = run.sources, {(id(owner), name) for owner, name, _ in run.latest.assigned}
    for at, step in run.reach.steps.items():
        if step.owner == ARGUMENTS or (step.owner in run.reach.steps and run.reach.steps[step.owner].is_changed):
            continue
        owner, old = sources[step.owner], sources[at]
        if (id(owner), step.key) not in assigned and _differs(owner, step.key, old):
            return step.name
        if type(old) in (list, dict) and kind_at(step, old, True) != run.reach.kinds[at]:
            return step.name
    return next((name for owner, name, old in run.latest.assigned if _differs(owner, name, old)), None)


def _differs(owner: Any, key: Any, old: Any) -> bool:
    return (new := read(owner, key)) is not old and fingerprint(new) != fingerprint(old)
