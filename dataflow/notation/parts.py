"""Cuts the range of one index into parts, for threads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from codegen.expr import FLOAT64, Const, cast, op
from dataflow.algebra.poly import ONE, ZERO, Poly, as_poly, ceildiv, maximum, minimum, var
from dataflow.notation.dense_output import float_product
from dataflow.notation.problem import Problem
from dataflow.notation.ranges import Range, reach, whole
from dataflow.notation.schedule import level_indices
from dataflow.notation.writer import Writer, expression, less

_WORTH_THREADS = 1 << 16
"""Runs of the body that take some tens of microseconds, as waking threads does."""
_SMALL_PART, _LARGE_PART = 1 << 14, 1 << 18
"""Each part begins with a search, so there are many only if they are large."""
_FEW_PARTS, _MOST_PARTS = 32, 1024
_MOST_FINE_PARTS = 1 << 22
_SHORT = 16
"""An index with no more values than this is not one to share out."""


def outermost(problem: Problem) -> str | None:
    return next(iter(problem.schedule.loops), None)


def owning_index(problem: Problem) -> str | None:
    """An index whose values share out the output's elements, and that can be cut up without walking entries twice."""
    notation = problem.notation
    owning = [name for name in notation.kept if any(at.symbols == {name} for at in notation.target.index)]
    leading = [var(name) for name in problem.schedule.loops[:1]]
    for read in notation.reads.values():
        if read.operand in problem.formats:
            leading += level_indices(read, problem.formats[read.operand])[:1]
    if not problem.formats:
        leading += map(var, problem.schedule.loops)
    found = [name for index in leading for name in owning if name in index.symbols]
    return min(found, key=lambda name: (problem.extents[name].value or _SHORT + 1) <= _SHORT, default=None)


def _worthwhile_parts(writer: Writer, problem: Problem, overhead: Poly) -> Poly:
    work = float_product(problem.work)

    def at_most(count: int, size: int) -> Poly:
        share = op("divide", work, cast(expression(overhead + size), FLOAT64))
        return writer.pin("parts", op("minimum", share, Const(float(count), FLOAT64)))

    count = maximum(at_most(_FEW_PARTS, _SMALL_PART), at_most(_MOST_PARTS, _LARGE_PART))
    return writer.choose("parts", op("less", work, Const(float(_WORTH_THREADS), FLOAT64)), 1, count)


@dataclass(frozen=True)
class Parts:
    """The range of one index, cut into equal parts."""

    writer: Writer
    ranges: dict[str, Range]
    name: str | None
    count: Poly

    @classmethod
    def of(cls, writer: Writer, problem: Problem, name: str | None, overhead: Poly) -> Parts:
        """`overhead` is how many elements of its own a part, or its thread, has to clear."""
        ranges = whole(problem.extents)
        if name is None:
            return cls(writer, ranges, None, ONE)
        if name not in ranges:
            ranges[name] = reach(problem.schedule.coordinates[name], ranges)
        count = as_poly(_MOST_FINE_PARTS) if problem.fine_parts else _worthwhile_parts(writer, problem, overhead)
        length = ranges[name].high - ranges[name].low + 1
        return cls(writer, ranges, name, writer.pin("parts", maximum(1, minimum(count, length))))

    def range_of(self, part: Poly) -> Range:
        assert self.name is not None
        low, high = self.ranges[self.name]
        size = self.writer.pin("size", ceildiv(high - low + 1, self.count))
        first = self.writer.pin("first", low + part * size)
        return Range(first, self.writer.pin("last", minimum(first + size - 1, high)))

    @contextmanager
    def each(self, disjoint: bool) -> Iterator[tuple[Poly, dict[str, Range]]]:
        if self.name is None:
            yield ZERO, self.ranges
            return
        with self.writer.parts(self.count, disjoint) as part:
            own = self.range_of(part)
            with self.writer.when(less(own.low, own.high + 1)):
                yield part, {**self.ranges, self.name: own}
