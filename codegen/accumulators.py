"""Keeps reductions in registers: one accumulator for a whole loop, spread over vector lanes in the innermost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

from codegen.expr import INT64, Const, Expr, Var, identity, integer, op
from codegen.loops import (
    Allocate,
    Assign,
    Block,
    Buffer,
    Declare,
    For,
    If,
    Labelled,
    Leave,
    Load,
    Parallel,
    Shared,
    Statement,
    declared_in,
    map_blocks,
    names_in,
    walk,
)

_LANE_BYTES = 128
"""Enough independent sums to hide the latency of an addition, at any vector width in use."""
_SHORT_LOOP = 8
"""The C compiler unrolls loops this short, and does better by itself."""


def with_accumulators(block: Block) -> Block:
    return _Accumulators().block(block)


def _retarget(block: Block, change: Callable[[Assign], Assign]) -> Block:
    return tuple(change(s) if isinstance(s, Assign) else map_blocks(s, lambda b: _retarget(b, change)) for s in block)


def _fixed_targets(loop: For | Parallel) -> dict[Load, str]:
    """Elements that the loop only reduces into, the same ones in every iteration."""
    statements = list(walk(loop.body))
    updates = [s for s in statements if isinstance(s, Assign) and s.reduction and isinstance(s.target, Load)]
    labels = {s.label for s in statements if isinstance(s, Labelled)}
    if not updates or any(isinstance(s, Leave) and s.label not in labels for s in statements):
        return {}
    inner = declared_in((loop,))
    uses = Counter(item.name for s in statements for item in names_in(s))
    by_buffer: dict[str, list[tuple[Load, str]]] = {}
    for update in updates:
        assert isinstance(update.target, Load) and update.reduction
        by_buffer.setdefault(update.target.buffer.name, []).append((update.target, update.reduction))
    uses.subtract(shared.buffer.name for s in statements if isinstance(s, Parallel) for shared in s.shared)
    threaded = {item.name for s in statements if isinstance(s, Parallel) for t in walk(s.body) for item in names_in(t)}
    return {
        target: reduction
        for name, found in by_buffer.items()
        if uses[name] == len(found) and name not in threaded and len({reduction for _, reduction in found}) == 1
        if all(item.name not in inner for target, _ in found for item in names_in(target))
        for target, reduction in found
    }


def _flush(target: Load, total: Expr, reduction: str) -> Statement:
    """A loop that added nothing must not touch the element, which may then be out of bounds or another thread's."""
    return If(op("not_equal", total, identity(reduction, total.dtype)), (Assign(target, total, reduction),))


def _is_short(loop: For) -> bool:
    start, stop = loop.start, loop.stop
    return isinstance(start, Const) and isinstance(stop, Const) and abs(stop.value - start.value) <= _SHORT_LOOP


class _Accumulators:
    def __init__(self) -> None:
        self.numbers = count()

    def name(self, base: str) -> str:
        return f"{base}#{next(self.numbers)}"

    def block(self, block: Block) -> Block:
        return tuple(new for statement in block for new in self.statement(statement))

    def statement(self, statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Parallel):
            yield from self.parallel(statement)
        elif isinstance(statement, For) and not _is_short(statement):
            targets = _fixed_targets(statement)
            totals = {target: Var(self.name("total"), target.dtype) for target in targets}
            for target, total in totals.items():
                yield Declare(total, identity(targets[target], total.dtype), mutable=True)
            body = _retarget(statement.body, lambda s: replace(s, target=totals.get(s.target, s.target)))  # type: ignore[arg-type]
            yield from self.in_lanes(replace(statement, body=self.block(body)))
            yield from (_flush(target, total, targets[target]) for target, total in totals.items())
        else:
            yield map_blocks(statement, self.block)

    def parallel(self, loop: Parallel) -> Iterator[Statement]:
        """Threads share one-element buffers in place of the arrays that hold their few targets."""
        targets = _fixed_targets(loop) if loop.shared else {}
        totals = {target: Load(Buffer(self.name("total"), target.dtype), integer(0)) for target in targets}
        shared = [one for one in loop.shared if all(target.buffer != one.buffer for target in targets)]
        for target, total in totals.items():
            yield Allocate(total.buffer, integer(1), zeroed=False)
            yield Assign(total, identity(targets[target], total.dtype))
            shared.append(Shared(total.buffer, integer(1), targets[target]))
        body = _retarget(loop.body, lambda s: replace(s, target=totals.get(s.target, s.target)))  # type: ignore[arg-type]
        yield replace(loop, body=self.block(body), shared=tuple(shared))
        yield from (_flush(target, total, targets[target]) for target, total in totals.items())

    def in_lanes(self, loop: For) -> Iterator[Statement]:
        """C compilers do not reorder floating-point sums, so give them a loop in which they need not."""
        statements = list(walk(loop.body))
        inner = declared_in(loop.body)
        totals = {
            s.target: s.reduction
            for s in statements
            if isinstance(s, Assign) and s.reduction and isinstance(s.target, Var) and s.target.dtype.kind in "fc"
            if s.target.name not in inner
        }
        straight = all(isinstance(s, Declare | Assign | If | Allocate) for s in statements)
        if not totals or not straight or loop.step != integer(1):
            yield loop
            return
        width = integer(_LANE_BYTES // min(total.dtype.itemsize for total in totals))
        lane, first, rest = (Var(self.name(base), INT64) for base in ("lane", "first", "rest"))
        lanes = {total: Load(Buffer(self.name("lanes"), total.dtype), lane) for total in totals}

        def each_lane(*body: Statement, independent: bool = False) -> For:
            return For(lane, integer(0), width, integer(1), body, independent=independent)

        body = _retarget(loop.body, lambda s: replace(s, target=lanes.get(s.target, s.target)))  # type: ignore[arg-type]
        group = each_lane(Declare(loop.var, op("add", first, lane)), *body, independent=loop.independent)
        length = op("maximum", op("subtract", loop.stop, loop.start), integer(0))
        yield Declare(rest, op("add", loop.start, op("bitwise_and", length, integer(-width.value))))
        yield If(
            op("less", loop.start, rest),
            (
                *(Allocate(one.buffer, width, zeroed=False) for one in lanes.values()),
                each_lane(*(Assign(lanes[total], identity(kind, total.dtype)) for total, kind in totals.items())),
                For(first, loop.start, rest, width, (group,)),
                each_lane(*(Assign(total, lanes[total], kind) for total, kind in totals.items())),
            ),
        )
        yield replace(loop, start=rest)
