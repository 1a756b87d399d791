"""Kernels in which each thread has iterations of its own, and neighbouring threads touch neighbouring elements."""

from collections.abc import Sequence

from codegen import loops
from codegen.cuda import nodes
from codegen.cuda.nodes import BLOCK, MOST_BLOCKS, MOST_THREADS_ALONG_Z, Coordinate, power_of_two
from codegen.expr import INT64, ONE, ZERO, Expr, Var, identity, integer, op
from codegen.passes.accumulators import BY_ELEMENT
from dataflow.compiler.algebra import multiplied, symbols_among, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import with_new_names, with_values
from dataflow.compiler.ir.traversal import holds_loops, walk
from dataflow.compiler.lower.cpu import Position
from dataflow.compiler.lower.gpu.schedule import Axis, Containers, Spread, by_nearness
from dataflow.compiler.lower.gpu.threads import RANK_IN_BLOCK, Thread, clamped, has_terms, parts
from dataflow.compiler.lower.values import index
from dataflow.compiler.schedule.threads import how_reduced

_LONGEST_INTERLEAVED, _SHORT = 48, 12
"""Statements."""
_RESIDENT = 5
"""Blocks of a stencil. Left to itself the compiler makes room for eight, by issuing a thread's loads in batches."""
_LINE_BYTES = 128
"""Of the cache. A warp's store should not straddle two."""
_WIDEST_ROW, _LONG_ROW = 128, 512
_BLOCKS_THAT_REDUCE = 2048
"""Enough to fill a device twice over. Each ends in atomics, so more would cost more."""
_BIN_BYTES, _MOST_BINNED = 16 << 10, 2


def _first(axis: str, each: int = 1) -> Expr:
    block = op("multiply", Coordinate(f"blockIdx.{axis}"), Coordinate(f"blockDim.{axis}"))
    return _times(op("add", block, Coordinate(f"threadIdx.{axis}")), each)


def _stride(axis: str, each: int = 1) -> Expr:
    return _times(op("multiply", Coordinate(f"gridDim.{axis}"), Coordinate(f"blockDim.{axis}")), each)


def _times(number: Expr, factor: int) -> Expr:
    return number if factor == 1 else op("multiply", number, integer(factor))


def _interleaved(block: ir.Block, containers: Containers) -> int:
    """How many iterations a thread takes at once. Memory is only kept busy with about 32 bytes in flight for each."""
    statements = list(walk(block))
    if len(statements) > _LONGEST_INTERLEAVED or holds_loops(block):
        return 1
    if any(isinstance(s, ir.Allocate) and (s.container.extent.value or 0) > _SHORT for s in statements):
        return 1  # the device sets local memory aside for every copy, in every thread that it can hold
    read = {s.source.container for s in statements if isinstance(s, ir.Load) and symbols_among(*s.source.index)}
    return 8 if len(statements) <= _SHORT and 0 < sum(containers[name].dtype.itemsize for name in read) <= 4 else 4


def _lead(name: str, block: ir.Block, containers: Containers) -> int:
    """How many elements into a line of the cache a row's first store falls, if the array's own rows start on one."""
    for store in (statement for statement in walk(block) if isinstance(statement, ir.Store)):
        container = containers[store.target.container]
        address = container.address(store.target.index)
        if name in address.symbols and name not in (address - var(name)).symbols:
            return int(address.offset) % (_LINE_BYTES // container.dtype.itemsize)
    return 0


class Grid:
    """Threads stride over the positions, so any number of them fits a grid's limits."""

    def __init__(self, thread: Thread, plan: Spread, place: Position) -> None:
        self.thread, self.plan, self.place = thread, plan, place._replace(facts=plan.facts_inside(place.facts))
        self.axes = by_nearness(plan.axes, plan.body, thread.containers)
        self.together = _interleaved(plan.body, thread.containers)
        self.host: list[loops.Statement] = []
        self.before: list[loops.Statement] = []
        self.after: list[loops.Statement] = []

    def launch(self, label: str) -> list[loops.Statement]:
        """The host's statements, of which the last launches the kernel."""
        thread, plan = self.thread, self.plan
        targets = thread.fixed_targets(plan.axes, plan.body, plan.reduced)
        thread.totals = thread.start_totals(targets, self.before)
        thread.atomics = {name: thread.buffer(name) for name in plan.reduced}
        self.after += thread.flushed(targets, plan.body, integer(_BLOCKS_THAT_REDUCE), self.host)
        self.gather_in_bins()
        work, block, needed = self.line() if len(self.axes) == 1 else self.box()
        grid: list[Expr] = []
        room: Expr = integer(_BLOCKS_THAT_REDUCE)
        for blocks, most in zip(needed, MOST_BLOCKS, strict=False):
            limit = clamped(room, most) if self.after else integer(most)
            grid.append(thread.named("blocks", op("minimum", blocks, limit), self.host))
            room = op("divide", room, op("maximum", grid[-1], ONE))
        body = (*self.before, nodes.Attempt((work,)), *self.after) if self.after else (work,)
        resident = _RESIDENT if self.together > 4 and len(self.axes) > 1 else 0
        return [*self.host, nodes.Launch(tuple(grid), block, body, label, resident)]

    def line(self) -> tuple[loops.Statement, tuple[Expr, ...], Sequence[Expr]]:
        """A block takes a stretch of a single axis."""
        (axis,), stretch = self.axes, BLOCK * self.together
        first = op("add", _times(Coordinate("blockIdx.x"), stretch), Coordinate("threadIdx.x"))
        start, count = Var(self.thread.fresh(axis[0]), INT64), index(axis[1])
        stride = _times(Coordinate("gridDim.x"), stretch)
        work = nodes.Rolled(start, first, count, stride, self.several(axis, start, BLOCK))
        return work, (integer(BLOCK),), [parts(count, integer(stretch))]

    def box(self) -> tuple[loops.Statement, tuple[Expr, ...], Sequence[Expr]]:
        """x is the nearest axis, y the one before it, and z all the others. A thread takes a few steps along y."""
        thread, (*others, second, nearest) = self.thread, self.axes
        start, outer = Var(thread.fresh(second[0]), INT64), Var(thread.fresh("outer"), INT64)
        columns, rows, layers = index(nearest[1]), index(second[1]), index(multiplied(count for _, count in others))
        column, first, body = Var(nearest[0], INT64), _first("x"), self.several(second, start, 1)
        width = columns
        if lead := _lead(nearest[0], self.plan.body, thread.containers):  # so many threads idle, and the warps align
            is_short = op("less", columns, integer(_LONG_ROW))
            idle = thread.named("idle", op("where", is_short, ZERO, integer(lead)), self.host)
            first, width = op("subtract", first, idle), op("add", columns, idle)
            body = (loops.If(op("greater_equal", column, ZERO), body),)
        work = nodes.Rolled(column, first, columns, _stride("x"), body)
        work = nodes.Rolled(start, _first("y", self.together), rows, _stride("y", self.together), (work,))
        if others:
            work = nodes.Rolled(outer, _first("z"), layers, _stride("z"), (*thread.unravelled(outer, others), work))
        # The block is shaped after the sizes, so that short axes leave few of its threads idle.
        counts, room = (width, parts(rows, integer(self.together)), layers), integer(BLOCK)
        left = op("divide", room, power_of_two(clamped(columns, _WIDEST_ROW)))
        y = thread.named("threads", power_of_two(clamped(counts[1], left)), self.host)
        z = power_of_two(clamped(layers, clamped(op("divide", left, y), MOST_THREADS_ALONG_Z)))
        z = thread.named("threads", z, self.host)
        block = (thread.named("threads", op("divide", room, op("multiply", y, z)), self.host), y, z)
        return work, block, [parts(count, threads) for count, threads in zip(counts, block, strict=True)]

    def several(self, axis: Axis, start: Var, step: int) -> loops.Block:
        """A thread's iterations from `start` on: statement by statement where it has them all, so loads come first."""
        thread, (name, count) = self.thread, axis
        one = thread.block(self.plan.body, self.place)
        if self.together == 1:
            return (loops.Declare(Var(name, INT64), start), *one)
        copies = [
            with_values(with_new_names(self.plan.body, thread.fresh), {name: var(start.name) + turn * step})
            for turn in range(self.together)
        ]
        interleaved = tuple(statement for alike in zip(*copies, strict=True) for statement in alike)
        thread.containers |= {s.container.name: s.container for s in walk(interleaved) if isinstance(s, ir.Allocate)}
        has_all = op("less", start, index(count - (self.together - 1) * step))
        rest = nodes.Rolled(Var(name, INT64), start, index(count), integer(step), one)
        return (loops.If(has_all, thread.block(interleaved, self.place), (rest,)),)

    def gather_in_bins(self) -> None:
        """A block reduces into its own copy of a small container, in shared memory, and adds that to the whole."""
        thread, body = self.thread, self.thread.accesses(self.plan.body)
        scattered = [
            (container, reduction)
            for container in map(thread.containers.__getitem__, sorted(self.plan.reduced))
            if any(use.element not in thread.totals for use in body.uses[container.name])
            if (reduction := how_reduced(body, container.name)) not in (None, BY_ELEMENT) and container.is_contiguous
            if (container.extent.value or 0) * container.dtype.itemsize <= _BIN_BYTES
        ]
        for container, reduction in scattered[:_MOST_BINNED]:
            self.add_bins(container, str(reduction))

    def add_bins(self, container: ir.Container, reduction: str) -> None:
        thread, dtype, whole = self.thread, container.dtype, self.thread.buffer(container.name)
        room, extent = integer(container.extent.value or _BIN_BYTES // dtype.itemsize), index(container.extent)
        used = thread.named("bins", op("where", op("less_equal", extent, room), extent, ZERO), self.host)
        bins, chosen = (loops.Buffer(thread.fresh(name), dtype) for name in ("bins", container.name))
        at, rank = Var(thread.fresh("bin"), INT64), RANK_IN_BLOCK
        own, everyone = loops.Load(bins, at), integer(BLOCK)
        self.before += [
            nodes.SharedAllocate(bins, room, False),
            nodes.Alias(chosen, used, False, start=loops.Load(bins, ZERO), fallback=loops.Load(whole, ZERO)),
            nodes.Rolled(at, rank, used, everyone, (loops.Assign(own, identity(reduction, dtype)),)),
            nodes.Wait(everyone),
        ]
        adding = loops.If(has_terms(own, reduction), (nodes.Atomic(loops.Load(whole, at), own, reduction),))
        self.after += [nodes.Wait(everyone), nodes.Rolled(at, rank, used, everyone, (adding,))]
        thread.atomics[container.name] = chosen
