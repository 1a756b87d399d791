"""Brings the caller's objects up to date in the middle of a run: before an error, or before Python is called."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codegen.expr import INT64
from dataflow.compiler.algebra import ONE, as_poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import Nature, Typed
from dataflow.numpy_frontend.boundary.guards import fingerprint
from dataflow.numpy_frontend.boundary.objects import Reach, read
from dataflow.numpy_frontend.boundary.results import Made, Maker, Results, State
from dataflow.numpy_frontend.core.arrays import Memory, View, empty


@dataclass
class Run:
    """One call of compiled code that works on objects."""

    sources: Sequence[Any]
    reach: Reach
    writers: Sequence[Maker]
    latest: Made = field(default_factory=Made)
    """What the last snapshot has made."""


running: ContextVar[Run | None] = ContextVar("running", default=None)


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

    def emit(self, state: State) -> None:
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
        callee = ir.Callee(f"{__name__}:write_attributes", (("number", len(self.inputs.writers) - 1),))
        self.b.emit(ir.Call(callee, operands, has_outside_effects=True))


def write_attributes(*arrays: np.ndarray, number: int) -> None:
    """What the compiled code calls."""
    run = running.get()
    assert run is not None
    run.latest = run.writers[number](arrays, run.sources)


@contextmanager
def watching(culprit: str) -> Iterator[None]:
    """Around Python code that a run calls. The run would not see it change an attribute, so that is an error."""
    if (run := running.get()) is None:
        yield
        return
    places = [(run.sources[step.owner], step.key, step.name) for step in run.reach.steps.values()]
    places += [(owner, name, name) for owner, name in run.latest.places]
    before = [fingerprint(read(owner, key)) for owner, key, _ in places]
    copies = [array.tobytes() for array in run.latest]
    yield
    changed = [repr(name) for (owner, key, name), old in zip(places, before, strict=True) if _differs(owner, key, old)]
    if changed or copies != [array.tobytes() for array in run.latest]:
        what = changed[0] if changed else "an array that was assigned to an attribute"
        raise RuntimeError(
            f"{culprit} has changed {what}, which the compiled code that called it holds. Return the new value, and "
            "assign it there."
        )


def _differs(owner: Any, key: Any, old: object) -> bool:
    return (type(key) is int and type(owner) is list and key >= len(owner)) or fingerprint(read(owner, key)) != old
