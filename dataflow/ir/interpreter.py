"""Runs the IR in plain Python and records each access. It is the judge of every pass and of the generated C.

It shares nothing with them: arithmetic is NumPy's, maps run in order, and each access is checked where it happens.
"""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import Const, DType, Expr, Op, Var
from dataflow.algebra.poly import Poly
from dataflow.algebra.regions import iterations
from dataflow.errors import located
from dataflow.ir import nodes as ir
from dataflow.ir.traversal import axes_of, deep_recursion

_LENGTH_PREFIX = re.compile(r"%%|%[-+ #.\d]*ll")


class Access(NamedTuple):
    container: str
    index: tuple[int, ...]  # type: ignore[assignment]
    writes: bool


@dataclass
class Trace:
    """What a run did."""

    accesses: list[Access] = field(default_factory=list)
    regions: list[ir.Region] = field(default_factory=list)
    printed: str = ""


def interpret(program: ir.Program, arrays: Mapping[str, np.ndarray], symbols: Mapping[str, Any]) -> Trace:
    """Run a program on arrays of the declared shapes, changing them in place."""
    machine = _Machine(program, arrays, symbols)
    with np.errstate(all="ignore"), deep_recursion():
        machine.run(program.body)
    return machine.trace


def convert(value: Any, dtype: DType) -> Any:
    """NumPy's cast, with the result that the generated code defines for floats that do not fit an integer."""
    if isinstance(value, np.complexfloating) and dtype.kind in "iuf":
        value = value.real
    if isinstance(value, np.floating) and dtype.kind in "iu":
        fits = -(2.0**63) < value < 2.0 ** (64 if dtype == np.uint64 else 63)
        value = np.uint64((int(value) if fits else 2**63) % 2**64)
    return np.asarray(value).astype(dtype)[()]


def _special(function: Callable[[float], float]) -> Callable[[Any], float]:
    def without_raising(value: Any) -> float:
        try:
            return function(float(value))
        except OverflowError:
            return math.inf
        except ValueError:
            return math.inf if function is math.lgamma else math.copysign(math.inf, value) if value == 0 else math.nan

    return without_raising


_NOT_UFUNCS: dict[str, Callable[..., Any]] = {
    "cast": lambda value: value,
    "where": lambda condition, a, b: a if condition else b,
    "complex": complex,
    "bits": lambda value: value.view(f"u{value.itemsize}"),
    "from_bits": lambda value: value.view(f"f{value.itemsize}"),
    **{name: _special(getattr(math, name)) for name in ("erf", "erfc", "gamma", "lgamma")},
}


class _Machine:
    def __init__(self, program: ir.Program, arrays: Mapping[str, np.ndarray], symbols: Mapping[str, Any]) -> None:
        self.values: dict[str, Any] = {
            name: int(symbols[name]) if dtype.kind in "iu" else dtype.type(symbols[name])
            for name, dtype in program.symbols
        }
        self.containers = {container.name: container for container in program.arguments}
        self.memory: dict[str, Any] = dict(arrays)
        self.trace = Trace()

    def integers(self, values: tuple[Poly, ...]) -> tuple[int, ...]:
        return tuple(value.evaluate(self.values) for value in values)

    def evaluate(self, value: Expr) -> Any:
        match value:
            case Const(number, dtype):
                return dtype.type(number)
            case Var(name):
                return self.values[name]
            case ir.Index(index):
                return np.int64((index.evaluate(self.values) + 2**63) % 2**64 - 2**63)
            case Op(name, args, dtype):
                return convert((_NOT_UFUNCS.get(name) or getattr(np, name))(*map(self.evaluate, args)), dtype)
        raise TypeError(f"cannot evaluate {value!r}")

    def locate(self, element: ir.Element, writes: bool) -> tuple[np.ndarray, tuple[int, ...]]:
        name, index = element.container, self.integers(element.index)
        while True:
            shape, memory = self.integers(self.containers[name].shape), self.memory[name]
            if not all(0 <= at < size for at, size in zip(index, shape, strict=True)):
                raise IndexError(f"{element.origin.what}: {name}{list(index)} is outside the shape {shape}")
            if not isinstance(memory, ir.View):
                break
            self.values.update((ir.view_axis(axis), at) for axis, at in enumerate(index))
            name, index = memory.target.container, self.integers(memory.target.index)
            for at, span in zip(index, memory.window, strict=False):
                low, high = self.integers((span.first, span.last))[:: span.direction]
                if not low <= at < high + span.tile.evaluate(self.values):
                    raise IndexError(f"{element.origin.what}: {name}{list(index)} is outside the window")
        if self.containers[name].kind != "cell":
            self.trace.accesses.append(Access(name, index, writes))
        return memory, index

    def run(self, block: ir.Block) -> str | None:
        """Returns the label that the block was left for, if it was."""
        for statement in block:
            if (label := self.step(statement)) is not None:
                return label
        return None

    def step(self, statement: ir.Statement) -> str | None:
        match statement:
            case ir.Let(name, value):
                self.values[name] = self.evaluate(value)
            case ir.Load(name, source) | ir.Pop(name, source):
                memory, index = self.locate(source, writes=False)
                found = memory[index]
                if isinstance(found, deque):
                    found = found.popleft() if isinstance(statement, ir.Pop) else len(found)
                self.values[name] = found
            case ir.Store(target, value, reduction):
                memory, index = self.locate(target, writes=True)
                new = convert(self.evaluate(value), self.containers[target.container].dtype)
                if isinstance(memory[index], deque):
                    memory[index].append(new)
                else:
                    memory[index] = getattr(np, reduction)(memory[index], new) if reduction else new
            case ir.Check(condition, fault):
                if not self.evaluate(condition):
                    parts = (
                        part if isinstance(part, str) else str(part.evaluate(self.values)) for part in fault.message
                    )
                    raise fault.exception(located(fault.origin.place, "".join(parts)))
            case ir.Print(text, values):
                plain = _LENGTH_PREFIX.sub(lambda field: field.group().removesuffix("ll"), text)
                self.trace.printed += plain % tuple(self.evaluate(value).item() for value in values)
            case ir.Allocate(container):
                self.containers[container.name] = container
                self.memory[container.name] = self.allocate(container)
            case ir.View(container):
                self.containers[container.name], self.memory[container.name] = container, statement
            case ir.Map() | ir.Loop():
                for _ in iterations(axes_of(statement), self.values):
                    if (label := self.run(statement.body)) is not None:
                        return label
            case ir.Repeat(body):
                while (label := self.run(body)) is None:
                    pass
                return label
            case ir.Branch(condition, body, otherwise):
                return self.run(body if self.evaluate(condition) else otherwise)
            case ir.Labelled(own, body):
                return None if (label := self.run(body)) == own else label
            case ir.Offer():
                return self.run(statement.body)
            case ir.Leave(label):
                return label
            case ir.Region(_, body):
                self.trace.regions.append(statement)
                return self.run(body)
        return None

    def allocate(self, container: ir.Container) -> np.ndarray:
        shape = self.integers(container.shape)
        if container.values is not None:
            return np.array(container.values, container.dtype).reshape(shape)
        if container.kind != "stream":
            return np.zeros(shape, container.dtype)
        queues = np.empty(shape, object)
        for index in np.ndindex(shape):
            queues[index] = deque()
        return queues
