"""Shorthand for the integer code that walks sparse structures: cells, counted loops and early exits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from codegen.expr import FALSE, INT64, TRUE, Const, DType, Expr, cast, op
from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, as_poly, maximum, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import opaque
from dataflow.compiler.python.emitter import Emitter, Scope
from dataflow.dtypes import ScheduleType

Integer = Poly | Expr | int


def expression(value: Integer) -> Expr:
    return value if isinstance(value, Expr) else ir.Index(as_poly(value))


class Slot(NamedTuple):
    """An element that holds an integer which changes: a cell, or an entry of a table."""

    writer: Writer
    element: ir.Element

    def get(self) -> Poly:
        return self.writer.load(self.element.container, *self.element.index)

    def set(self, value: Integer) -> None:
        self.writer.store(self.element.container, self.element.index, value)


class Writer:
    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter

    def pin(self, wish: str, value: Integer) -> Poly:
        """A name for a value. The cast keeps later passes from writing it out again wherever it is used."""
        if isinstance(value, int) or (isinstance(value, Poly) and value.is_plain and len(value.symbols) < 2):
            return as_poly(value)
        self.emitter.emit(ir.Let(name := self.emitter.fresh(wish), opaque(expression(value))))
        return var(name)

    def choose(self, wish: str, condition: Expr, then: Poly | int, otherwise: Poly | int) -> Poly:
        if isinstance(condition, Const):
            return as_poly(then if condition.value else otherwise)
        return self.pin(wish, op("where", condition, expression(then), expression(otherwise)))

    def count(self, condition: Expr) -> Poly:
        """The condition as 1 or 0, without a branch."""
        return as_poly(int(condition.value)) if isinstance(condition, Const) else self.pin("step", condition)

    def read(self, container: str, *index: Poly) -> Expr:
        return self.emitter.load(ir.user_name(container).rpartition(".")[2], ir.Element(container, index)).expr

    def load(self, container: str, *index: Poly) -> Poly:
        value = self.read(container, *index)
        return value.value if isinstance(value, ir.Index) else self.pin("index", value)

    def store(self, container: str, index: Sequence[Poly], value: Integer, reduction: str | None = None) -> None:
        stored = cast(expression(value), self.emitter.containers[container].dtype)
        self.emitter.emit(ir.Store(ir.Element(container, tuple(index)), stored, reduction))

    def cell(self, wish: str, initial: Integer, dtype: DType = INT64) -> Slot:
        (slot := self.slot(self.emitter.cell(wish, dtype).name)).set(initial)
        return slot

    def slot(self, container: str, *index: Poly) -> Slot:
        return Slot(self, ir.Element(container, index))

    def array(self, wish: str, dtype: DType, *shape: Poly, zeroed: bool = True, returned: bool = False) -> str:
        name = self.emitter.fresh(wish)
        container = ir.Container(name, dtype, shape, ir.row_major(shape), role="result" if returned else "")
        self.emitter.emit(ir.Allocate(container, ir.Origin("the result" if returned else "a workspace"), zeroed))
        return name

    def table(self, wish: str, dtype: DType, values: tuple[int, ...]) -> str:
        container = ir.Container(self.emitter.fresh(wish), dtype, (as_poly(len(values)),), (ONE,), values=values)
        self.emitter.emit(ir.Allocate(container))
        return container.name

    def when(self, condition: Expr) -> AbstractContextManager[object]:
        if condition == FALSE:
            return self.emitter.nested()  # a block that is dropped
        return nullcontext() if condition == TRUE else self.emitter.when(condition)

    def branch(self, condition: Expr, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        Scope(self.emitter).branch(condition, (), then, otherwise)

    def loop(self, wish: str, first: Poly, stop: Poly) -> AbstractContextManager[Poly]:
        return self.emitter.counted(wish, Span(first, stop - 1))

    def unrolled_loop(self, wish: str, first: Poly, stop: Poly, width: int, body: Callable[[Poly], None]) -> None:
        if width > 1:
            groups = self.pin("groups", maximum(0, stop - first) // width)
            with self.loop("group", ZERO, groups) as group, self.loop("lane", ZERO, as_poly(width)) as lane:
                body(first + group * width + lane)
            first += groups * width
        with self.loop(wish, first, stop) as value:
            body(value)

    @contextmanager
    def repeat(self, most: Poly | int) -> Iterator[Callable[[Expr], None]]:
        """Yields `stop_if`. With a limit on its turns, the loop is sure to end and need not listen for Ctrl-C."""
        label = self.emitter.fresh("done")
        with self.emitter.nested() as block, self.loop("turn", ZERO, as_poly(most)):
            yield lambda condition: self.emitter.emit(ir.Branch(condition, (ir.Leave(label),)))
        self.emitter.emit(ir.Labelled(label, tuple(block)))

    @contextmanager
    def map(self, extents: dict[str, Poly]) -> Iterator[dict[str, Poly]]:
        """A nest that the optimiser may arrange and thread as it likes."""
        with self.emitter.counters(extents) as names, self.emitter.nested() as block:
            yield dict(zip(extents, map(var, names), strict=True))
        axes = tuple(zip(names, map(Span.of_size, extents.values()), strict=True))
        self.emitter.block += [ir.Map(axes, tuple(block), origin=self.emitter.origin)] if axes else block

    @contextmanager
    def parts(self, count: Poly, disjoint: bool) -> Iterator[Poly]:
        """A loop that is threaded whenever it has several turns."""
        with self.emitter.counters(["part"]) as (name,), self.emitter.nested() as block:
            yield var(name)
        axes = ((name, Span.of_size(count)),)
        schedule = ScheduleType.CPU_Multicore
        self.emitter.emit(ir.Map(axes, tuple(block), schedule, self.emitter.origin, disjoint=disjoint))
