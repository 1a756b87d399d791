"""Random numbers that depend on the seed, the launch and the iteration, but not on threads or on fusion.

Each iteration of a parallel loop draws from its own SplitMix64 stream.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from codegen.expr import UINT64, Const
from dataflow.compiler.algebra import ONE, ZERO, Poly, as_poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Emitter
from dataflow.lang import tracing
from dataflow.lang.dtypes import resolved
from dataflow.lang.launch.task import RANDOM
from dataflow.lang.places import Element
from dataflow.lang.scalars import Value, as_type, compute, converted

STATE = ir.Container(RANDOM, UINT64, (as_poly(2),), (ONE,))
_GOLDEN, _FIRST, _SECOND = (
    Value(Const(n, UINT64)) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def _mixed(bits: Value) -> Value:
    bits = (bits ^ bits >> 30) * _FIRST
    bits = (bits ^ bits >> 27) * _SECOND
    return bits ^ bits >> 31


class Streams:
    """The random streams of one kernel. Nothing is emitted for a stream that is never drawn from."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self.key_name = emitter.fresh("launch_key")
        self.count = 0
        self.current: Element | None = None

    @contextmanager
    def stream(self, iteration: Sequence[Poly]) -> Iterator[None]:
        """Around the body of the kernel, and that of each parallel loop."""
        outer, self.current, start = self.current, None, len(self.emitter.block)
        yield
        if self.current is not None:
            self.count += 1
            with self.emitter.nested() as opening:
                state = Value(ir.reference(self.key_name, UINT64))
                for number in (as_poly(self.count), *iteration):
                    state = _mixed(state + Value(converted(ir.Index(number), UINT64)) * _GOLDEN)
                self.emitter.emit(ir.Allocate(self.emitter.containers[self.current.element.container]))
                self.current.set(state)
            self.emitter.block[start:start] = opening
        self.current = outer

    def opening(self) -> list[ir.Statement]:
        """The statements that begin the kernel: they count the launch, and derive its key."""
        if not self.count:
            return []
        self.emitter.containers[RANDOM] = STATE
        with self.emitter.nested() as block:
            seed, launches = (Element(self.emitter, ir.Element(RANDOM, (at,))) for at in (ZERO, ONE))
            number = launches.get()
            launches.set(number + 1)
            key = _mixed(_mixed(seed + _GOLDEN) + number * _GOLDEN)
            self.emitter.emit(ir.Let(self.key_name, key.read()))
        return block

    def draw(self) -> Value:
        if self.current is None:
            cell = ir.Container(self.emitter.fresh("stream"), UINT64, kind="cell")
            self.emitter.containers[cell.name] = cell
            self.current = Element(self.emitter, ir.Element(cell.name))
        self.current.set(self.current + _GOLDEN)
        return _mixed(self.current.get())


def random(dtype: Any = float) -> Value:
    """A float from 0 up to 1, or any integer of the type."""
    wanted, bits = resolved(dtype), tracing.required("ti.random").streams.draw()
    if wanted.kind != "f":
        return as_type(bits >> 64 - 8 * wanted.itemsize, wanted)
    digits = np.finfo(wanted).nmant + 1
    whole = as_type(bits >> 64 - digits, np.dtype(f"i{wanted.itemsize}"))
    return as_type(whole, wanted) * as_type(2.0**-digits, wanted)


def randn(dtype: Any = float) -> Value:
    """From the standard normal distribution."""
    radius = compute("sqrt", -2 * compute("log", 1 - random(dtype)))
    return radius * compute("cos", as_type(math.tau, resolved(dtype)) * random(dtype))
