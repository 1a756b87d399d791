"""Keeps reductions in registers, and spreads floating-point ones over vector lanes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from codegen import loops
from codegen.expr import ONE, ZERO, Const, Expr, Var, identity, integer, op
from codegen.loops import Allocate, Assign, Block, Buffer, Declare, For, If, Load, Parallel, Statement, names_in, walk
from codegen.passes import summation

BY_ELEMENT = "by element"
"""The reduction of a shared buffer whose few targets, at constant offsets, each have their own operation."""
_LANES = 32
"""Enough independent sums to hide the latency of an addition. GCC would unroll 16 into scalars before vectorising."""
_FOLDED_LANES = 8


def promote_accumulators(block: Block) -> Block:
    """Scalar promotion of reductions, and reduction vectorisation.

        for i: y[0] += x[i]   ->   t = 0; (for i: t += x[i]); y[0] += t
        for i: t += x[i]      ->   (for i by 32: for l in 0:32: lanes[l] += x[i + l]); t += sum(lanes); the rest

    Legal if the loop uses the target only to reduce into it, with one operation: `Assign.reduction` allows any order.
    """
    return _Accumulators().block(block)


def _retarget(block: Block, targets: Mapping[Any, Var | Load]) -> Block:
    return loops.rewrite(
        block, lambda s: [replace(s, target=targets.get(s.target, s.target)) if isinstance(s, Assign) else s]
    )


def _fixed_targets(loop: For | Parallel) -> dict[Load, str]:
    """Elements that the loop only reduces into, the same ones in every iteration."""
    if not (reductions := loops.reductions_in(loop)) or loops.is_left_early(loop.body):
        return {}
    inner = loops.declared_in((loop,))
    threaded = {item.name for s in walk(loop.body) if isinstance(s, Parallel) for item in loops.free_in(s.body)}
    fixed: dict[Load, str] = {}
    for name, updates in reductions.items():
        found = [(s.target, s.reduction) for s in updates if isinstance(s.target, Load) and s.reduction]
        stay = all(item.name not in inner for target, _ in found for item in names_in(target))
        if stay and name not in threaded and _commute(found):
            fixed.update(found)
    return fixed


def _commute(updates: list[tuple[Load, str]]) -> bool:
    """Whether no element of a buffer can be reduced with two different operations."""
    if len({reduction for _, reduction in updates}) == 1:
        return True
    targets = {target for target, _ in updates}
    return len(targets) == len(set(updates)) and all(isinstance(target.offset, Const) for target in targets)


def _floating_totals(loop: For) -> dict[Var, str]:
    """Floating-point variables from outside that the loop reduces into with one operation, and never looks at."""
    return {
        first.target: first.reduction
        for first, *others in loops.reductions_in(loop).values()
        if isinstance(first.target, Var) and first.target.dtype.kind in "fc" and first.reduction
        if all(other.reduction == first.reduction for other in others)
    }


def _flush(target: Load, total: Expr, reduction: str) -> Statement:
    """Reduces a total into its element, unless it is empty: the element may then be out of bounds, or not ours."""
    return If(op("not_equal", total, identity(reduction, total.dtype)), (Assign(target, total, reduction),))


def _is_straight(loop: For) -> bool:
    return loops.consists_of(loop.body, (*loops.STRAIGHT, Allocate, loops.InlineCall))


def _lanes_for(totals: dict[Var, str]) -> int:
    """Lanes for each total. Several totals get fewer, since they hide each other's latency and share the registers."""
    widest = max(total.dtype.itemsize for total in totals)
    return _LANES if len(totals) < 3 else max(_FOLDED_LANES, 64 // widest)


class _Accumulators:
    def __init__(self) -> None:
        self.lanes: dict[Var, Buffer] = {}
        """The partial results of each total whose loops are being rewritten."""

    def block(self, block: Block) -> Block:
        return tuple(new for statement in block for new in self.statement(statement))

    def statement(self, statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Parallel):
            yield from self.parallel(statement)
        elif isinstance(statement, For) and not statement.is_short:
            targets = _fixed_targets(statement)
            totals = {target: loops.fresh_var("total", target.dtype) for target in targets}
            for target, total in totals.items():
                yield Declare(total, identity(targets[target], total.dtype), mutable=True)
            yield from self.loop(replace(statement, body=_retarget(statement.body, totals)))
            yield from (_flush(target, total, targets[target]) for target, total in totals.items())
        elif isinstance(statement, For) and self.lanes:
            yield from self.loop(statement)
        else:
            yield loops.map_blocks(statement, self.block)

    def parallel(self, loop: Parallel) -> Iterator[Statement]:
        """Threads share one-element buffers in place of the arrays that hold their few targets."""
        targets = _fixed_targets(loop) if loop.shared else {}
        totals = {target: Load(Buffer(loops.fresh_name("total"), target.dtype), ZERO) for target in targets}
        shared = [one for one in loop.shared if all(target.buffer != one.buffer for target in targets)]
        if any(one.reduction == BY_ELEMENT for one in shared):
            raise ValueError(f"{loop.label} reduces by element into a buffer whose targets are not fixed")
        for target, total in totals.items():
            yield Allocate(total.buffer, ONE, zeroed=False)
            yield Assign(total, identity(targets[target], total.dtype))
            shared.append(loops.Shared(total.buffer, ONE, targets[target]))
        body = _retarget(loop.body, totals)
        yield replace(loop, body=self.block(body), shared=tuple(shared))
        yield from (_flush(target, total, targets[target]) for target, total in totals.items())

    def loop(self, loop: For) -> Iterator[Statement]:
        """Gives each floating-point total lanes, since C compilers do not reorder a sum to vectorise it."""
        if _is_straight(loop):
            totals = {} if loop.unroll else _floating_totals(loop)
            yield from self.in_lanes(loop, totals) if totals else (loop,)
            return
        statements = list(walk(loop.body))
        inner = {total for s in statements if isinstance(s, For) and _is_straight(s) for total in _floating_totals(s)}
        may_leave = any(isinstance(s, loops.Leave | Parallel) for s in statements)
        found = _floating_totals(loop) if inner and not may_leave else {}
        totals = {total: kind for total, kind in found.items() if total in inner and total not in self.lanes}
        lanes = {total: Buffer(loops.fresh_name("lanes"), total.dtype) for total in totals}
        self.lanes |= lanes
        new = replace(loop, body=self.block(loop.body))
        self.lanes = {total: buffer for total, buffer in self.lanes.items() if total not in lanes}
        yield from _with_lanes(lanes, totals, new)

    def in_lanes(self, loop: For, totals: dict[Var, str]) -> Iterator[Statement]:
        count = _LANES if self.lanes.keys() & totals.keys() else _lanes_for(totals)
        width = integer(count)
        lane, first, whole = map(loops.fresh_var, ("lane", "first", "whole"))
        own = {total: Buffer(loops.fresh_name("lanes"), total.dtype) for total in totals if total not in self.lanes}
        lanes = {total: Load((own | self.lanes)[total], lane) for total in totals}
        stores = any(isinstance(s, Assign) and isinstance(s.target, Load) for s in walk(loop.body))
        updates = _updating(loop.body, lanes, totals)

        def group(start: Expr, size: Expr) -> For:
            counter = Declare(loop.var, _value_after(loop, op("add", start, lane)))
            apart, whole = loop.independent or not stores, count < _LANES or (loop.whole_vectors and size != width)
            return For(lane, ZERO, size, ONE, (counter, *updates), independent=apart, whole_vectors=whole)

        trips = loop.constant_trips
        if not own and trips is not None and trips <= _LANES:
            yield group(ZERO, integer(trips))
            return
        if loop.is_short:
            yield loop
            return
        yield Declare(whole, op("bitwise_and", loop.trips, integer(-count)))
        groups = For(first, ZERO, whole, width, (group(first, width),))
        if len(own) == len(totals) and any(summation.is_narrow_sum(s) for s in walk(loop.body)):
            # Lanes that start afresh for each block keep the sum accurate, and can still stay in registers.
            start, length = loops.fresh_var("start"), integer(count * summation.TERMS_IN_BLOCK)
            groups = replace(groups, start=start, stop=op("minimum", op("add", start, length), whole), blocked=True)
            yield For(start, ZERO, whole, length, _with_lanes(own, totals, groups, count), blocked=True)
        else:
            yield If(op("greater", whole, ZERO), _with_lanes(own, totals, groups, count))
        if trips is None or trips % count:
            yield replace(loop, start=_value_after(loop, whole))


def _with_lanes(lanes: dict[Var, Buffer], totals: dict[Var, str], loop: For, count: int = _LANES) -> Block:
    """A loop that reduces into lanes, between clearing them and adding them to their totals."""
    lane = loops.fresh_var("lane")
    clearing = tuple(Assign(Load(one, lane), identity(totals[total], one.dtype)) for total, one in lanes.items())
    return (
        *(Allocate(one, integer(count), zeroed=False) for one in lanes.values()),
        *([For(lane, ZERO, integer(count), ONE, clearing)] if lanes else []),
        loop,
        *(s for total, one in lanes.items() for s in _gathering(total, one, lane, totals[total], count)),
    )


def _updating(body: Block, lanes: dict[Var, Load], totals: dict[Var, str]) -> Block:
    """An iteration that skips an update adds the identity instead, which needs no branch and no masked store."""
    branches = tuple(s for s in body if isinstance(s, If))
    skipped = {s.target for s in walk(branches) if isinstance(s, Assign)}
    terms = {total: loops.fresh_var("term", total.dtype) for total in totals if total in skipped}
    return (
        *(Declare(term, identity(totals[total], term.dtype), mutable=True) for total, term in terms.items()),
        *_retarget(body, {**lanes, **terms}),
        *(Assign(lanes[total], term, totals[total]) for total, term in terms.items()),
    )


def _value_after(loop: For, trips: Expr) -> Expr:
    distance = trips if loop.step == ONE else op("multiply", trips, loop.step)
    return distance if loop.start == ZERO else op("add", loop.start, distance)


def _gathering(total: Var, lanes: Buffer, lane: Var, reduction: str, count: int) -> Block:
    """Vectors are combined first, which leaves a short chain of scalar operations."""
    others = (Load(lanes, op("add", lane, integer(at))) for at in range(_FOLDED_LANES, count, _FOLDED_LANES))
    folding = tuple(Assign(Load(lanes, lane), other, reduction) for other in others)
    adding = (Assign(total, Load(lanes, lane), reduction),)
    return tuple(For(lane, ZERO, integer(_FOLDED_LANES), ONE, body) for body in (folding, adding) if body)
