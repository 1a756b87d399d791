"""Outer-loop vectorisation and unroll-and-jam: neighbouring iterations of a map share the loops in its body."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from codegen.expr import DType
from dataflow.compiler.algebra import ONE, Poly, maximum, minimum, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.ir.renaming import relocated, with_values
from dataflow.compiler.ir.traversal import blocks_of, bound_by, map_blocks, symbols_used, walk
from dataflow.compiler.rewrites.forwarding import forward_stores
from dataflow.compiler.rewrites.fusion import aligned_body, common_depth
from dataflow.compiler.rewrites.legality import RewriteContext, require, require_independent_lanes, require_no_exit
from dataflow.compiler.rewrites.loops import interchange
from dataflow.dtypes import ScheduleType

_LARGEST_PER_LANE = 1 << 16


def require_plain(block: ir.Block, context: RewriteContext) -> None:
    """The block only computes on dense memory: it has no checks, prints, calls, streams or sparse structures."""
    accesses = context.accesses(block)
    only_computes = not any(s.may_fail or s.has_outside_effects or s.is_opaque for s in accesses.statements)
    require(only_computes, "it may fail, print or call a routine")
    used = [context.containers[name] for name in accesses.outside | accesses.private]
    is_plain = all(one.pages is None and one.kind != "stream" and not one.is_structure for one in used)
    require(is_plain and not accesses.has_ordered_effects, "it uses a stream or a sparse structure")


def vectorise_outer_loop(
    nest: ir.Map, axis: int, width: Poly, widest: int, enters: Callable[[ir.Statement], bool], context: RewriteContext
) -> ir.Map:
    """Outer-loop vectorisation: strip-mine an axis, and move its lanes inwards. Legal if they are independent.

    for i: for k: S(i, k)   ->   for I in 0:N:width: for k: for i in I:I+width: S(i, k)

    The lanes enter each statement that `enters` approves of, if all take the same way through it. `widest` is a
    constant bound on `width`.
    """
    require_plain(nest.body, context)
    nest = interchange(nest, [*(other for other in range(len(nest.axes)) if other != axis), axis], context)
    *outer, (name, span) = nest.axes
    require_independent_lanes(nest, context)
    start = context.fresh(f"lanes_{ir.user_name(name)}")
    group = _one_group(nest, start, width)
    counters = {other for other, _ in outer}
    most = maximum(0, minimum(width, span.steps)) if counters.isdisjoint(span.symbols) else width
    lane, written = var(name) - var(start), context.accesses(nest.body).shared | context.accesses(nest.body).private
    lanes = _Lanes(group, lane, ONE * widest, context.facts.simplify(most), enters, context, written, {name})
    body = lanes.block(nest.body)
    require(lanes.has_entered, "its lanes would go different ways")
    return replace(nest, axes=(*outer, (start, span._replace(step=width))), body=body)


def unroll_and_jam(nest: ir.Map, count: int, context: RewriteContext) -> ir.Map:
    """Unroll-and-jam: unroll the last axis, and fuse the copies of the inner maps. Legal if iterations are independent.

    for i: for j: S(i, j)   ->   for i in 0:N:2: for j: S(i, j); S(i + 1, j)
    """
    *outer, (name, span) = nest.axes
    require_plain(nest.body, context)
    require(not nest.disjoint, "it is only known to be parallel as it stands")
    require_independent_lanes(nest, context)
    start, varying = context.fresh(name), {name, *context.accesses(nest.body).locals}
    copies = [with_values(context.copy_of(nest.body), {name: var(start) + step}) for step in range(count)]
    body: list[ir.Statement] = []
    for first, *others in zip(*copies, strict=True):
        if not isinstance(first, ir.Map):
            body += [first, *others]
            continue
        maps = [other for other in others if isinstance(other, ir.Map)]
        require(all(common_depth(first, other) == len(first.axes) for other in maps), "its inner ranges differ")
        body.append(replace(first, body=sum((aligned_body(first, other, context) for other in maps), first.body)))
    require(all(varying.isdisjoint(symbols_used(s)) for s in nest.body if isinstance(s, ir.Allocate)), "sizes differ")
    rest = _one_group(nest, start, ONE * count)
    choice = ir.Branch(non_negative(span.last - var(start) - count + 1), forward_stores(tuple(body), context), (rest,))
    return replace(nest, axes=(*outer, (start, span._replace(step=ONE * count))), body=(choice,))


def _one_group(nest: ir.Map, start: str, width: Poly) -> ir.Map:
    """The loop over `width` iterations of the map's last axis, from `start`."""
    name, span = nest.axes[-1]
    lanes = span.part(var(start), var(start) + width - 1)
    return ir.Map(((name, lanes),), nest.body, ScheduleType.Sequential, nest.origin)


@dataclass
class _Lanes:
    """Distributes the loop over a group's lanes across a body. What differs between lanes gets a buffer."""

    group: ir.Map
    lane: Poly
    widest: Poly
    most: Poly
    """Two bounds on the number of lanes: a constant, which keeps small buffers on the stack, and a closer one."""
    enters: Callable[[ir.Statement], bool]
    context: RewriteContext
    written: set[str]
    varying: set[str]
    spilled: dict[str, ir.Load] = field(default_factory=dict)
    """How to get back each value that one loop over the lanes leaves to a later one."""
    has_entered: bool = False

    def is_uniform(self, statement: ir.Statement) -> bool:
        """Whether the statement, outside its blocks, is the same in every lane."""
        reads_changes = isinstance(statement, ir.Load) and statement.source.container in self.written
        return not reads_changes and self.varying.isdisjoint(symbols_used(statement))

    def block(self, block: ir.Block) -> ir.Block:
        require_no_exit(block, self.context)
        result: list[ir.Statement] = []
        waiting: list[ir.Statement] = []
        while block:
            statement, block = block[0], block[1:]
            if isinstance(statement, ir.Allocate):
                allocation, block = self.widened(statement, block)
                result.append(allocation)
            elif bound_by(statement) and self.is_uniform(statement):
                result.append(statement)
            elif self.may_enter(statement):
                result += self.each_lane(tuple(waiting), (statement, *block))
                result.append(map_blocks(statement, self.block))
                waiting, self.has_entered = [], True
            else:
                waiting.append(statement)
                self.varying.add(bound_by(statement) or "")
        return (*result, *self.each_lane(tuple(waiting), ()))

    def may_enter(self, statement: ir.Statement) -> bool:
        if not isinstance(statement, ir.Map | ir.Loop | ir.Branch) or not self.is_uniform(statement):
            return False
        return self.enters(statement) and not any(map(self.context.exits.of, sum(blocks_of(statement), ())))

    def widened(self, allocation: ir.Allocate, users: ir.Block) -> tuple[ir.Allocate, ir.Block]:
        old = allocation.container
        require(self.is_uniform(allocation), f"the size of {ir.user_name(old.name)!r} differs between lanes")
        require(old.name not in self.context.pinned, f"the layout of {ir.user_name(old.name)!r} must stay")
        if old.values is not None:
            return allocation, users
        require((old.extent.value or 0) <= _LARGEST_PER_LANE, f"{ir.user_name(old.name)!r} is too large for each lane")
        new = self.buffer(old.name, old.dtype, old.shape)
        users = relocated(users, old.name, new.name, lambda index: (*index, self.lane))
        return replace(allocation, container=new), users

    def buffer(self, name: str, dtype: DType, each: tuple[Poly, ...]) -> ir.Container:
        shape = (*each, self.widest if all(size == 1 for size in each) else self.most)
        new = self.context.new_array(name, dtype, shape)
        self.written.add(new.name)
        return new

    def each_lane(self, statements: ir.Block, later: ir.Block) -> ir.Block:
        """One loop over the lanes for these statements. It spills the values that `later` needs."""
        if not statements:
            return ()
        used, needed = (set().union(*map(symbols_used, walk(part))) for part in (statements, later))
        reloads = [self.spilled[name] for name in sorted(used & self.spilled.keys())]
        allocations, spills = [], []
        for statement in statements:
            if isinstance(statement, ir.Let | ir.Load) and (name := statement.name) in needed:
                dtype = statement.dtype if isinstance(statement, ir.Load) else statement.value.dtype
                buffer = self.buffer(name, dtype, ())
                allocations.append(ir.Allocate(buffer, zeroed=False))
                spills.append(ir.Store(ir.Element(buffer.name, (self.lane,)), ir.reference(name, dtype)))
                self.spilled[name] = ir.Load(name, spills[-1].target, dtype)
        return *allocations, replace(self.group, body=(*reloads, *statements, *spills))
