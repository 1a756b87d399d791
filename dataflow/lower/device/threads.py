"""Lowers what one thread of a kernel does."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from codegen import loops
from codegen.cuda import nodes
from codegen.cuda.nodes import BLOCK, Coordinate
from codegen.cuda.operations import has_atomic
from codegen.expr import INT64, Expr, Var, all_of, identity, integer, op
from codegen.ranges import Range
from dataflow.analysis.collisions import Body
from dataflow.ir import nodes as ir
from dataflow.ir.affine import facts_after, inside
from dataflow.ir.ranges import LONGEST_AXIS
from dataflow.ir.traversal import axes_of, containers_of
from dataflow.lower.device.schedule import Axis
from dataflow.lower.program import Lowering, Position
from dataflow.lower.schedule import how_reduced
from dataflow.lower.values import index, value

_LOCAL_BYTES = 2 << 10
"""The largest array that a thread keeps to itself. The device reserves as much for every thread that it can hold."""
ZERO, ONE = integer(0), integer(1)


def is_small(container: ir.Container) -> bool:
    if container.kind == "cell" or container.values is not None:
        return True
    return container.extent.is_constant and container.extent.offset * container.dtype.itemsize <= _LOCAL_BYTES


def parts(whole: Expr, part: Expr) -> Expr:
    """How many of them it takes."""
    return op("divide", op("add", whole, op("subtract", part, ONE)), part)


def clamped(number: Expr, most: Expr | int, least: int = 1) -> Expr:
    return op("maximum", op("minimum", number, integer(most) if isinstance(most, int) else most), integer(least))


class DeviceLowering(Lowering):
    """What the lowering of the host and that of the kernels share."""

    def __init__(self, program: ir.Program, by_value: frozenset[str], resident: frozenset[str]) -> None:
        super().__init__(program)
        self.containers.update(containers_of(program))  # cells stay cells: `resident` says which have an address
        self.by_value = by_value
        """The scalar arguments that are only read, which the host keeps."""
        self.resident = resident
        """The cells of the host that kernels write, which are therefore in device memory."""

    def is_buffer(self, container: ir.Container) -> bool:
        return container.name in self.resident or (container.kind != "cell" and container.name not in self.by_value)

    def place(self, element: ir.Element) -> Var | loops.Load:
        container = self.containers[element.container]
        return self.element(element) if self.is_buffer(container) else Var(container.name, container.dtype)


class Thread(DeviceLowering):
    """Every loop runs in order here. A kernel's builder says which reductions are shared with other threads."""

    def __init__(self, program: ir.Program, by_value: frozenset[str], resident: frozenset[str]) -> None:
        super().__init__(program, by_value, resident)
        self.numbers = itertools.count()
        self.atomics: dict[str, loops.Buffer] = {}
        """For each container that threads reduce into together, the buffer that takes the updates."""
        self.totals: dict[ir.Element, Var] = {}
        """The variables that gather a thread's updates to an element."""

    def fresh(self, name: str) -> str:
        return f"{ir.user_name(name)}@gpu{next(self.numbers)}"

    def named(self, wish: str, given: Expr, block: list[loops.Statement]) -> Var:
        block.append(loops.Declare(found := Var(self.fresh(wish), given.dtype), given))
        return found

    def block(self, block: ir.Block, place: Position) -> loops.Block:
        result: list[loops.Statement] = []
        for statement in block:
            result += self.statement(statement, place)
            place = place._replace(facts=facts_after(statement, place.facts))
        return tuple(result)

    def statement(self, statement: ir.Statement, place: Position) -> Iterator[loops.Statement]:
        match statement:
            case ir.Store(target, given, str(reduction)):
                yield self.update(target, value(given), reduction)
            case ir.Map() | ir.Loop():
                block = self.block(statement.body, place._replace(facts=inside(statement, place.facts)))
                for name, span in reversed(axes_of(statement)):
                    block = (self.counted(name, span, block),)
                yield from block
            case ir.Repeat(body):
                yield loops.Forever(self.block(body, place))
            case ir.Offer():
                yield loops.Labelled(self.fresh("offered"), self.block(statement.body, place))
            case ir.Allocate(container, _, zeroed) if container.values is None and self.is_buffer(container):
                yield loops.Allocate(self.buffer(container.name), integer(max(1, container.extent.value or 0)), zeroed)
            case _:
                yield from super().statement(statement, place)

    def update(self, target: ir.Element, term: Expr, reduction: str) -> loops.Statement:
        if target in self.totals:
            return loops.Assign(self.totals[target], term, reduction)
        if target.container in self.atomics and has_atomic(reduction, self.atomics[target.container].dtype):
            return nodes.Atomic(
                loops.Load(self.atomics[target.container], self.element(target).offset), term, reduction
            )
        return loops.Assign(self.place(target), term, reduction)

    def fixed_targets(self, axes: Sequence[Axis], block: ir.Block, names: frozenset[str]) -> dict[ir.Element, str]:
        """Of the named containers that the block only reduces into, those elements that every iteration shares."""
        body = Body(block, self.containers)
        moving = body.locals | {name for name, _ in axes}
        return {
            use.element: use.reduction
            for name in sorted(names & body.shared)
            if how_reduced(body, name)
            for use in body.uses[name]
            if use.reduction and all(moving.isdisjoint(at.symbols) for at in use.element.index)
        }

    def start_totals(self, targets: dict[ir.Element, str], block: list[loops.Statement]) -> dict[ir.Element, Var]:
        totals = {one: Var(self.fresh("total"), self.containers[one.container].dtype) for one in targets}
        block += [
            loops.Declare(total, identity(targets[one], total.dtype), mutable=True) for one, total in totals.items()
        ]
        return totals

    def flushed(self, totals: dict[ir.Element, Var], targets: dict[ir.Element, str]) -> Iterator[loops.Statement]:
        """The end of a kernel: shuffles and shared memory leave one atomic for each block and element."""
        first = all_of(*(op("equal", Coordinate(f"threadIdx.{axis}"), ZERO) for axis in "xyz"))
        for target, total in totals.items():
            yield nodes.Combine(total, targets[target], integer(BLOCK))
            update = nodes.Atomic(self.element(target), total, targets[target])
            yield loops.If(all_of(first, has_terms(total, targets[target])), (update,))

    def unravelled(self, number: Expr, axes: Sequence[Axis]) -> list[loops.Statement]:
        """Declares the positions that a number stands for, of which the last varies fastest."""
        block: list[loops.Statement] = []
        self.ranges.update((name, Range(0, LONGEST_AXIS)) for name, _ in axes)
        for name, count in reversed(axes[1:]):
            beyond = self.named("beyond", op("divide", number, index(count)), block)
            block.append(loops.Declare(Var(name, INT64), op("subtract", number, op("multiply", beyond, index(count)))))
            number = beyond
        return [*block, *(loops.Declare(Var(name, INT64), number) for name, _ in axes[:1])]


def has_terms(total: Expr, reduction: str) -> Expr:
    """Whoever added nothing must not touch the element, which may then be out of bounds."""
    return op("not_equal", total, identity(reduction, total.dtype))
