"""Lowering: from the optimised IR to `codegen`'s loops, with addresses for elements and threads for maps.

The lowering for GPUs builds on this one.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from codegen import loops
from codegen.expr import FLOAT64, INT64, TRUE, Const, Expr, Var, cast, folded, integer, negated, op
from codegen.machine import Machine
from codegen.passes.narrowing import narrow_integers
from dataflow.compiler.algebra import Facts, Span, branches, maximum, minimum, var
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.analysis.idioms import as_copy, as_matrix_product, as_product_over_zeros
from dataflow.compiler.analysis.work import work
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts, assuming, facts_after, non_negative
from dataflow.compiler.ir.ranges import LONGEST_AXIS, is_size_of, symbol_ranges
from dataflow.compiler.ir.results import slot_of
from dataflow.compiler.ir.traversal import holds_loops, shared_in
from dataflow.compiler.lower.halos import stage_halos
from dataflow.compiler.lower.lists import Listed, ListWalk, as_listed, generation
from dataflow.compiler.lower.pages import Paging, Slots, own_buffer
from dataflow.compiler.lower.privatisation import Copies, activations_first, copies_for
from dataflow.compiler.lower.routines import adopted_slot, call_routine, lower_call
from dataflow.compiler.lower.values import exact, index, saturated, value
from dataflow.compiler.schedule.threads import Threading, in_loops, threading, with_cells_in_memory
from dataflow.dtypes import ScheduleType

_ITERATIONS_BETWEEN_POLLS = 1 << 16
_SHORT_ROWS = (4, 8, 16)
"""Lengths of a block's rows that are worth keeping as vectors."""
_BEGIN, _END = Var("begin@part", INT64), Var("end@part", INT64)


class Lowered(NamedTuple):
    main: loops.Function
    """Its parameters are the program's arguments, then its symbols."""
    faults: list[ir.Fault]
    """By code, counting from 1."""


class Position(NamedTuple):
    """What is known of the place where a statement stands."""

    facts: Facts
    in_map: bool = False
    on_threads: bool = False
    slots: Slots = {}  # noqa: RUF012 - each block works on a copy
    repeated: frozenset[str] = frozenset()
    """The counters of the sequential loops around."""

    @property
    def threads(self) -> Expr:
        """How many a routine may start here."""
        return integer(1) if self.on_threads else loops.ThreadCount()


def lower(program: ir.Program, machine: Machine) -> Lowered:
    return Lowering(program, machine).lower(program)


def counted(name: str, span: Span, body: loops.Block) -> loops.For:
    return loops.For(Var(name, INT64), exact(span.first), exact(span.stop), exact(span.step), body, span.direction < 0)


class Lowering:
    def __init__(self, program: ir.Program, machine: Machine) -> None:
        self.machine = machine
        self.containers = with_cells_in_memory(program)
        self.faults: list[ir.Fault] = []
        self.ranges = symbol_ranges(program)
        self.paging = Paging(self.containers)
        self.shared = shared_in(program.body)
        self.has_pages = any(container.pages for container in program.arguments)

    def lower(self, program: ir.Program) -> Lowered:
        block = self.block(program.body, Position(argument_facts(program)))
        text = f"{program.name} has an index, a size or a condition that overflows 128 bits. Pass smaller integers."
        overflow = cache(lambda: self.failure(ir.Fault(OverflowError, (text,))))
        body = narrow_integers(block, self.ranges, overflow, program.positions)
        arguments = (self.buffer(c.name) if self.is_buffer(c) else Var(c.name, c.dtype) for c in program.arguments)
        symbols = (Var(name, INT64 if dtype.kind in "iu" else dtype) for name, dtype in program.symbols)
        return Lowered(loops.Function("program", (*arguments, *symbols), body, program.name), self.faults)

    def accesses(self, block: ir.Block) -> AccessSummary:
        return AccessSummary(block, self.containers)

    def is_buffer(self, container: ir.Container) -> bool:
        """Otherwise it is a variable."""
        return container.kind != "cell"

    def buffer(self, name: str) -> loops.Buffer:
        container = self.containers[name]
        return own_buffer(container) or loops.Buffer(name, container.dtype, container.kind == "stream")

    def element(self, element: ir.Element) -> loops.Load:
        address = self.containers[element.container].address(element.index)
        return loops.Load(self.buffer(element.container), index(address))

    def place(self, element: ir.Element) -> Var | loops.Load:
        container = self.containers[element.container]
        return self.element(element) if self.is_buffer(container) else Var(container.name, container.dtype)

    def failure(self, fault: ir.Fault) -> loops.Fail:
        self.faults.append(fault)
        return loops.Fail(len(self.faults), tuple(map(saturated, fault.numbers)))

    def block(self, block: ir.Block, place: Position) -> loops.Block:
        result: list[loops.Statement] = []
        pending = list(reversed(block))
        place = place._replace(slots=dict(place.slots))
        while pending:
            statement, following = pending.pop(), pending[-1] if pending else None
            if isinstance(statement, ir.Map) and isinstance(following, ir.Map):
                # Clearing on our threads just before BLAS starts its own would set the two fighting for the cores.
                product = as_product_over_zeros(statement, following, self.containers)
                if product is not None:
                    both = (*self.map(statement, place), *self.map(following, place))
                    result += call_routine(product, self.place, place.threads, self.machine, both)
                    pending.pop()
                    continue
            if isinstance(statement, ir.Allocate) and (slot := adopted_slot(statement, following)) is not None:
                result.append(self.adoption(statement, slot))
                pending.pop()
                continue
            if not self.paging.is_implied(statement, following, place.facts):
                self.paging.forget(statement, place.slots)
                result += self.statement(statement, place)
            place = place._replace(facts=facts_after(statement, place.facts))
        return tuple(result)

    def statement(self, statement: ir.Statement, place: Position) -> Iterator[loops.Statement]:
        match statement:
            case ir.Let(name, given):
                yield loops.Declare(Var(name, given.dtype), value(given))
            case ir.Load() | ir.Store() if self.paging.levels_of(statement):
                yield from self.paging.access(statement, place.facts, place.slots)
            case ir.Load(name, source, dtype):
                yield loops.Declare(Var(name, dtype), self.place(source))
            case ir.Pop(name, source, dtype):
                yield loops.Pop(Var(name, dtype), self.element(source))
            case ir.Store(target, given) if self.containers[target.container].kind == "stream":
                yield loops.Push(self.element(target), value(given))
            case ir.Store(target, given, reduction):
                yield loops.Assign(self.place(target), value(given), reduction)
            case ir.Check(condition, fault):
                yield loops.If(negated(value(condition)), (self.failure(fault),))
            case ir.Print(text, values):
                yield loops.Print(text, tuple(map(value, values)))
            case ir.Allocate(container, origin, zeroed):
                yield self.allocation(self.containers[container.name], origin, zeroed)
            case ir.Map() if self.has_pages and (lowered := self.paged_map(statement, place)):
                yield from lowered
            case ir.Map():
                idiom = as_copy(statement, self.containers) or as_matrix_product(statement, self.containers)
                yield from call_routine(idiom, self.place, place.threads, self.machine, self.map(statement, place))
            case ir.Loop():
                yield self.loop(statement, place)
            case ir.Repeat(body):
                again = place._replace(repeated=place.repeated | {""})
                yield loops.Forever((loops.Poll(index(work((), body) + 1)), *self.block(body, again)))
            case ir.Branch(condition, body, otherwise):
                arms = [
                    self.block(arm, place._replace(facts=assuming(place.facts, condition, holds)))
                    for arm, holds in ((body, True), (otherwise, False))
                ]
                if any(arms):
                    yield loops.If(value(condition), *arms) if arms[0] else loops.If(negated(value(condition)), arms[1])
            case ir.Labelled(label, body):
                yield loops.Labelled(label, self.block(body, place))
            case ir.Call(fault=fault):
                yield lower_call(statement, self.containers, place.threads, (self.failure(fault),) if fault else ())
            case ir.Leave(label):
                yield loops.Leave(label)
            case _:
                raise TypeError(f"cannot lower {statement!r}")

    def adoption(self, allocation: ir.Allocate, slot: int) -> loops.Statement:
        name = allocation.container.name
        result = slot_of(name) if allocation.container.role == "result" else -1
        return loops.Share(self.buffer(name), integer(0), False, adopted=slot, result=result)

    def allocation(self, container: ir.Container, origin: ir.Origin, zeroed: bool) -> loops.Statement:
        if container.kind == "cell":
            return loops.Declare(Var(container.name, container.dtype), Const(0, container.dtype), mutable=True)
        buffer = self.buffer(container.name)
        if container.values is not None:
            return loops.Table(buffer, container.values)
        shown = [part for size in container.shape for part in (" x ", size)][1:]
        message = (f"cannot allocate {origin.what} of ", *shown, f" {container.dtype} elements")
        failure = self.failure(ir.Fault(MemoryError, message, origin))
        if container.role == "result":
            shape = tuple(map(saturated, container.shape))
            return loops.Result(buffer, slot_of(container.name), shape, zeroed, failure)
        count = maximum(0, container.extent)
        allocate = loops.Share if container.name in self.shared else loops.Allocate
        if count.is_constant:
            return allocate(buffer, index(minimum(count, 2**62)), zeroed, failure)
        # The product is first taken in floating point, where it cannot wrap round to something small.
        # As in NumPy, an empty axis does not excuse the others.
        sizes = [cast(saturated(maximum(1, size)), FLOAT64) for size in container.shape]
        estimate = folded("multiply", sizes)
        for size, stride in () if container.is_contiguous else zip(container.shape, container.strides, strict=True):
            reach = op("multiply", cast(saturated(size - 1), FLOAT64), cast(saturated(stride), FLOAT64))
            estimate = op("maximum", estimate, reach)
        elements = op("maximum", integer(0), index(container.extent))
        guarded = op("where", op("less", estimate, Const(float(LONGEST_AXIS), FLOAT64)), elements, integer(-1))
        return allocate(buffer, guarded, zeroed, failure)

    def loop(self, loop: ir.Loop, place: Position) -> loops.Statement:
        """Outside maps, a loop listens for Ctrl-C. An innermost one does so between long stretches, to stay fast."""
        name, span = loop.name, loop.span
        inside = place._replace(facts=place.facts.within(name, span), repeated=place.repeated | {name})
        body = self.block(loop.body, inside)
        if place.in_map:
            return counted(name, span, body)
        if holds_loops(loop.body) or abs(span.step.value or 2**63) > 2**32:  # a stretch of such steps may overflow
            return counted(name, span, (loops.Poll(index(work((), loop.body) + 1)), *body))
        if any(most.is_constant and most.offset <= _ITERATIONS_BETWEEN_POLLS for most in branches(span.steps, "min")):
            return counted(name, span, body)
        start, stretch = f"{name}@stretch", span.step * _ITERATIONS_BETWEEN_POLLS
        part = span.part(var(start), var(start) + stretch - span.direction)
        poll = loops.Poll(index(work(((name, part),), loop.body)))
        return counted(start, span._replace(step=stretch), (poll, counted(name, part, body)))

    def map(self, nest: ir.Map, place: Position) -> loops.Block:
        uses = self.accesses(nest.body)
        copies = copies_for(uses, self.paging)
        plan = None if place.on_threads else threading(nest, uses, place.facts, self.machine, copies.sizes)
        plan = plan and in_loops(plan, nest, place.repeated, self.machine)
        last = len(nest.axes) - 1
        innermost = not holds_loops(nest.body)
        listens = nest.was_loop and not innermost and not place.in_map
        threaded = place.on_threads or plan is not None
        inside = Position(place.facts.within_all(nest.axes), not listens, threaded, place.slots, place.repeated)
        block = self.block(nest.body, inside)
        if listens:
            block = (loops.Poll(index(work((), nest.body) + 1)), *block)
        carried = uses.dependences(nest.axes[last:], 0, place.facts.within_all(nest.axes[:last]))
        independent = innermost and not uses.has_ordered_effects and not any(carried)
        unroll = nest.schedule is ScheduleType.Unrolled
        for depth, (name, span) in reversed(list(enumerate(nest.axes))):
            if plan is not None and depth == plan.axis:
                span = Span(span.at(var(_BEGIN.name)), span.at(var(_END.name) - 1), span.step)
            loop = replace(counted(name, span, block), unroll=unroll)
            if self.is_size(span, uses):
                loop = replace(loop, start=integer(0), stop=index(span.stop), step=integer(1))
            if depth == last:
                is_short_row = self.has_pages and innermost and not unroll and span.steps.value in _SHORT_ROWS
                loop = replace(loop, independent=independent, whole_vectors=is_short_row)
            block = (loop,)
            if plan is not None and depth == plan.depth:
                divided = nest.axes[plan.axis][1]
                count = saturated(maximum(0, divided.steps))
                if self.is_size(divided, uses):
                    count = op("minimum", index(divided.stop), integer(LONGEST_AXIS))
                block = self.on_threads(nest, plan, block, count, copies)
        return block

    def is_size(self, span: Span, uses: AccessSummary) -> bool:
        """Whether it counts the elements along several axes of an array that exists, so that it cannot overflow."""
        is_product = span.last.degree > 1 and span == Span.of_size(span.stop)
        return is_product and any(is_size_of(self.containers[name], span.stop) for name in uses.outside)

    def paged_map(self, nest: ir.Map, place: Position) -> loops.Block | None:
        """None if it needs nothing that other maps do not."""
        if not place.on_threads and (parts := activations_first(nest, place.facts, self.paging, self.machine)):
            return self.block(parts, place)
        if listed := as_listed(nest, self.containers):
            return self.over_list(nest, listed, place)
        staged = stage_halos(nest, self.paging, self.containers)
        return None if staged is None else self.block(staged, place)

    def over_list(self, nest: ir.Map, listed: Listed, place: Position) -> loops.Block:
        if listed.body is None:
            return (generation(listed.level),)
        items = ListWalk(nest, listed, self.paging)
        uses = self.accesses(nest.body)
        copies = copies_for(uses, self.paging)
        plan = None if place.on_threads else threading(nest, uses, place.facts, self.machine, copies.sizes)
        plan = plan and items.adapted(plan)
        threaded = place.on_threads or plan is not None
        inside = Position(place.facts.within_all(nest.axes), True, threaded, place.slots | items.slots)
        body = self.block(listed.body, inside)
        if plan is None:
            return items.opening(), items.loop(body)
        part = items.loop(body, (_BEGIN, _END))
        return items.opening(), *self.on_threads(nest, plan, (part,), items.count, copies)

    def on_threads(self, nest: ir.Map, plan: Threading, body: loops.Block, count: Expr, copies: Copies) -> loops.Block:
        shared = tuple(
            loops.Shared(self.buffer(name), index(copies.sizes.get(name, self.containers[name].extent)), kind)
            for name, kind in plan.shared.items()
        )
        always = plan.surplus.is_constant and plan.surplus.offset >= 0
        worthwhile = TRUE if always else value(non_negative(plan.surplus))
        parallel = loops.Parallel(_BEGIN, _END, count, worthwhile, body, shared, plan.uneven, nest.origin.what)
        return *(copies.counting[name] for name in plan.shared if name in copies.sizes), parallel
