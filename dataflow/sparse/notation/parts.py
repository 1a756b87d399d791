"""Cuts the range of one index into parts, for threads."""

from collections.abc import Iterator
from contextlib import contextmanager

from codegen.expr import FLOAT64, TRUE, Const, Expr, cast, op
from codegen.machine import host
from dataflow.compiler.algebra import ONE, ZERO, Poly, as_poly, ceildiv, maximum, minimum, var
from dataflow.compiler.ir.affine import less
from dataflow.sparse.notation.dense_output import float_product
from dataflow.sparse.notation.patterns import conjunction
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.ranges import Range, reach, whole
from dataflow.sparse.notation.schedule import level_indices
from dataflow.sparse.notation.writer import Writer, expression

_FEW_PARTS, _MOST_PARTS = 32, 1024
"""Each part begins with a search, so there are many only if they are large."""
_MOST_FINE_PARTS = 1 << 22
_SHORT = 16
"""An index with no more values than this is a poor one to divide among threads."""


def outermost(problem: Problem) -> str | None:
    return next(iter(problem.schedule.loops), None)


def owning_index(problem: Problem) -> str | None:
    """An index that partitions the output's elements, and can be cut into parts without reading entries twice."""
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


def _at_most(writer: Writer, count: int, size: int, work: Expr, overhead: Poly) -> Poly:
    """How many parts of `size` the work fills, up to `count`."""
    share = op("divide", work, cast(expression(overhead + size), FLOAT64))
    return writer.pin("parts", op("minimum", share, Const(float(count), FLOAT64)))


class Parts:
    """The range of the index `name`, cut into `count` equal parts. Unless `on_threads` holds, they run in turn."""

    def __init__(self, writer: Writer, problem: Problem, name: str | None, overhead: Poly) -> None:
        """`overhead` is how many elements of its own a part, or its thread, has to clear."""
        self.writer, self.name, self.ranges, self.count = writer, name, whole(problem.extents), ONE
        self.on_threads: Expr = TRUE
        self.has_points = conjunction(*(less(ZERO, extent) for extent in problem.extents.values()))
        if name is None:
            return
        if name not in self.ranges:
            self.ranges[name] = reach(problem.schedule.coordinates[name], self.ranges)
        count = as_poly(_MOST_FINE_PARTS)
        if not problem.fine_parts:
            work, machine = float_product(problem.work), host()
            self.on_threads = op("greater_equal", work, Const(float(machine.sparse_worth_threads), FLOAT64))
            few, many = (
                _at_most(writer, *limit, work, overhead)
                for limit in zip((_FEW_PARTS, _MOST_PARTS), machine.sparse_part_sizes, strict=True)
            )
            # Loops outside the index sweep each part again, which had better stay in the cache meanwhile.
            is_swept = name != outermost(problem) and problem.order is not None
            tiles = _at_most(writer, _FEW_PARTS, machine.sparse_tile, work, overhead) if is_swept else 1
            count = writer.choose("parts", self.on_threads, maximum(few, many), tiles)
        low, high = self.ranges[name]
        self.count = writer.pin("parts", maximum(1, minimum(count, high - low + 1)))

    def range_of(self, part: Poly) -> Range:
        assert self.name is not None
        low, high = self.ranges[self.name]
        size = self.writer.pin("size", ceildiv(high - low + 1, self.count))
        first = self.writer.pin("first", low + part * size)
        return Range(first, self.writer.pin("last", minimum(first + size - 1, high)))

    @contextmanager
    def each(self, disjoint: bool) -> Iterator[tuple[Poly, dict[str, Range]]]:
        """Loops over the parts, with the ranges of all indices in each. None of those is empty."""
        writer = self.writer
        if self.name is None:
            with writer.when(self.has_points):
                yield ZERO, self.ranges
            return
        teams = writer.choose("parts", self.on_threads, self.count, 1)
        each = writer.choose("parts", self.on_threads, 1, self.count)
        with writer.parts(teams, disjoint) as first, writer.loop("turn", first, first + each) as part:
            own = self.range_of(part)
            with writer.when(less(own.low, own.high + 1)), writer.when(self.has_points):
                yield part, {**self.ranges, self.name: own}
