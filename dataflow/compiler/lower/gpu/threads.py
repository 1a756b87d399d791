"""Lowers what one thread of a kernel does."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from codegen import loops
from codegen.cuda import nodes
from codegen.cuda.nodes import BLOCK, Coordinate
from codegen.cuda.operations import has_atomic
from codegen.expr import BOOL, INT64, ONE, ZERO, Expr, Var, all_of, identity, integer, op
from codegen.machine import host
from codegen.ranges import Range
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import facts_after, inside
from dataflow.compiler.ir.ranges import LONGEST_AXIS
from dataflow.compiler.ir.traversal import axes_of, containers_of
from dataflow.compiler.lower.cpu import Lowering, Position, counted
from dataflow.compiler.lower.gpu.schedule import Axis
from dataflow.compiler.lower.values import index, value
from dataflow.compiler.schedule.threads import how_reduced

_LOCAL_BYTES = 2 << 10
"""The largest array that a thread keeps to itself. The device reserves as much for every thread that it can hold."""


def is_small(container: ir.Container) -> bool:
    if container.kind == "cell" or container.values is not None:
        return True
    return container.extent.is_constant and container.extent.offset * container.dtype.itemsize <= _LOCAL_BYTES


def parts(whole: Expr, part: Expr) -> Expr:
    """How many of them it takes."""
    return op("divide", op("add", whole, op("subtract", part, ONE)), part)


def clamped(number: Expr, most: Expr | int) -> Expr:
    return op("maximum", op("minimum", number, integer(most) if isinstance(most, int) else most), ONE)


def _linear(position: str, sizes: str) -> Expr:
    """A thread's number in its block, or a block's in the grid."""
    number: Expr = Coordinate(f"{position}.z")
    for axis in "yx":
        number = op("add", op("multiply", number, Coordinate(f"{sizes}.{axis}")), Coordinate(f"{position}.{axis}"))
    return number


RANK_IN_BLOCK = _linear("threadIdx", "blockDim")


class Share(NamedTuple):
    """Where a thread stands among the teams that each take a part of a sum. The host knows `sums` and `most_parts`."""

    sum: Expr
    sums: Expr
    part: Expr
    parts: Expr
    most_parts: Expr
    lane: Expr
    lanes: Expr


class DeviceLowering(Lowering):
    """What the lowering of the host and that of the kernels share."""

    def __init__(self, program: ir.Program, by_value: frozenset[str], resident: frozenset[str]) -> None:
        super().__init__(program, host())
        self.containers.update(containers_of(program))  # cells stay cells: `resident` says which have an address
        self.by_value = by_value
        """The scalar arguments that are only read, which the host keeps."""
        self.resident = resident
        """The cells of the host that kernels write, which are therefore in device memory."""

    def is_buffer(self, container: ir.Container) -> bool:
        return container.name in self.resident or (container.kind != "cell" and container.name not in self.by_value)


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
                    block = (counted(name, span, block),)
                yield from block
            case ir.Repeat(body):
                yield loops.Forever(self.block(body, place))
            case ir.Allocate(container, _, zeroed) if container.values is None and self.is_buffer(container):
                yield loops.Allocate(self.buffer(container.name), integer(max(1, container.extent.value or 0)), zeroed)
            case _:
                yield from super().statement(statement, place)

    def update(self, target: ir.Element, term: Expr, reduction: str) -> loops.Statement:
        if target in self.totals:
            return loops.Assign(self.totals[target], term, reduction)
        buffer = self.atomics.get(target.container)
        if buffer is not None and has_atomic(reduction, buffer.dtype):
            return nodes.Atomic(loops.Load(buffer, self.element(target).offset), term, reduction)
        return loops.Assign(self.place(target), term, reduction)

    def fixed_targets(self, axes: Sequence[Axis], block: ir.Block, names: frozenset[str]) -> dict[ir.Element, str]:
        """Of the named containers that the block only reduces into, those elements that every iteration shares."""
        body = self.accesses(block)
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
        for target, total in totals.items():
            block.append(loops.Declare(total, identity(targets[target], total.dtype), mutable=True))
        return totals

    def flushed(
        self, targets: dict[ir.Element, str], block: ir.Block, most_blocks: Expr, host: list[loops.Statement]
    ) -> Iterator[loops.Statement]:
        """The end of a kernel: shuffles and shared memory leave one total for each block and element.

        Integers then take an atomic each. Floats would round by the order of arrival, so one block gathers them.
        """
        rank, number = RANK_IN_BLOCK, _linear("blockIdx", "gridDim")
        uses, rounded = self.accesses(block).uses, dict[Var, str]()
        last_updates: list[loops.Statement] = []
        for target, reduction in targets.items():
            yield nodes.Combine(total := self.totals[target], reduction, integer(BLOCK))
            is_alone = total.dtype.kind in "fc" and all(use.element in targets for use in uses[target.container])
            update = (loops.Assign if is_alone else nodes.Atomic)(self.element(target), total, reduction)
            by_the_first = loops.If(all_of(op("equal", rank, ZERO), has_terms(total, reduction)), (update,))
            if total.dtype.kind in "fc":
                rounded[total] = reduction
                last_updates.append(by_the_first)
            else:
                yield by_the_first
        if rounded:
            x, y, z = (Coordinate(f"gridDim.{axis}") for axis in "xyz")
            blocks = op("multiply", op("multiply", x, y), z)
            share = Share(
                sum=ZERO, sums=ONE, part=number, parts=blocks, most_parts=most_blocks, lane=rank, lanes=integer(BLOCK)
            )
            yield from self.gathered(rounded, share, tuple(last_updates), host)

    def gathered(
        self, totals: dict[Var, str], share: Share, then: loops.Block, host: list[loops.Statement]
    ) -> loops.Block:
        """Each team leaves its totals in memory. The last to come combines them in a fixed order, and runs `then`."""
        counters = loops.Buffer(self.fresh("arrived"), np.dtype("uint32"))
        kept = {total: loops.Buffer(self.fresh("parts"), total.dtype) for total in totals}
        host.append(nodes.DeviceAllocate(counters, share.sums, True))
        for buffer in kept.values():
            host.append(nodes.DeviceAllocate(buffer, op("multiply", share.sums, share.most_parts), False))
        is_last, at = Var(self.fresh("last"), BOOL), Var(self.fresh("part"), INT64)

        def part(total: Var, number: Expr) -> loops.Load:
            return loops.Load(kept[total], op("add", op("multiply", share.sum, share.parts), number))

        adding = tuple(loops.Assign(total, part(total, at), reduction) for total, reduction in totals.items())
        gathering = (
            *(loops.Assign(total, identity(reduction, total.dtype)) for total, reduction in totals.items()),
            loops.For(at, share.lane, share.parts, share.lanes, adding, independent=True),
            *(nodes.Combine(total, reduction, share.lanes) for total, reduction in totals.items()),
        )
        return (
            loops.If(op("equal", share.lane, ZERO), tuple(loops.Assign(part(one, share.part), one) for one in totals)),
            nodes.Arrive(is_last, loops.Load(counters, share.sum), teams=share.parts, lanes=share.lanes),
            loops.If(is_last, (*gathering, *then)),
        )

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
