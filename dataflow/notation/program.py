"""The whole code of an operation: its loops, cut into parts for threads, and what comes before and after them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from codegen.expr import FLOAT64, INT64, Const, cast, op
from dataflow.algebra.poly import ONE, ZERO, Poly, as_poly, ceildiv, maximum, minimum, multiplied, var
from dataflow.frontend import typed
from dataflow.frontend.emitter import Emitter
from dataflow.frontend.typed import CodeError, Typed
from dataflow.notation.dense_output import DenseOutput, float_product
from dataflow.notation.nest import Nest
from dataflow.notation.operands import Dense, Result
from dataflow.notation.patterns import conjunction
from dataflow.notation.problem import Problem
from dataflow.notation.ranges import Range, reach, whole
from dataflow.notation.schedule import level_indices, output_axes
from dataflow.notation.sparse_output import Arrays, SparseOutput, layout_of
from dataflow.notation.writer import Writer, expression, less

_WORTH_THREADS = 1 << 16
"""Runs of the body that take some tens of microseconds, as waking threads does."""
_SMALLEST_PART = 1 << 14
_MOST_PARTS = 256
_MOST_FINE_PARTS = 1 << 22
_SHORT = 16
"""An index with no more values than this is not one to share out."""


def emit_operation(emitter: Emitter, problem: Problem) -> None:
    """The statements belong in a region of the kind "sparse". The shapes must have been checked."""
    writer, output = Writer(emitter), problem.output
    dtype = output.dtype if isinstance(output, Result) else output.container.dtype
    if not np.can_cast(problem.body.dtype, dtype, "same_kind") and not (problem.body.dtype.kind + dtype.kind == "iu"):
        name = problem.notation.target.operand
        raise CodeError(f"the body is {problem.body.dtype}, which {name!r} cannot hold as {dtype}. Cast one of them.")
    if problem.notation.reduction in ("maximum", "minimum") and dtype.kind == "c":
        raise CodeError(f"complex numbers have no {problem.notation.reduction}. Take .real, .imag or abs().")
    problem = replace(problem, extents={name: writer.pin(f"{name}_count", n) for name, n in problem.extents.items()})
    if isinstance(output, Result):
        _with_sparse_output(writer, problem, output)
        return
    sink = DenseOutput(writer, problem, output)
    with sink.prepared():
        if not problem.formats and problem.order is None:
            _as_one_map(writer, problem, sink)
            return
        owner = _owning_index(problem)
        overhead = ZERO if owner else multiplied(output.shape)
        parts = _Parts.of(writer, problem, owner or _outermost(problem), overhead)
        with parts.each(disjoint=owner is not None) as (_, ranges), _unless_empty(writer, problem):
            Nest(writer, problem, sink, ranges).emit()


def _as_one_map(writer: Writer, problem: Problem, sink: DenseOutput) -> None:
    """With nothing sparse and no order given, the optimiser knows best."""
    with writer.map(dict(problem.extents)) as at:
        values = {name: typed.index(value) for name, value in at.items()}
        for key, read in problem.notation.reads.items():
            operand = problem.inputs[read.operand]
            assert isinstance(operand, Dense)
            index = operand.at(tuple(one.subs(at) for one in read.index))
            values[key] = Typed(writer.read(operand.container.name, *index), operand.nature)
        sink.put(lambda index: index.subs(at), lambda: problem.body.value(writer.emitter, values, {}, problem.pattern))


def _with_sparse_output(writer: Writer, problem: Problem, result: Result) -> None:
    layout, in_order = layout_of(problem, result), output_axes(problem.notation, problem.schedule)[1]
    gathers = layout.is_sorted and in_order < len(layout.axes)
    name = None if gathers and not in_order else _outermost(problem)  # a single row cannot be shared
    parts = _Parts.of(writer, problem, name, result.shape[layout.axes[-1]] if gathers else ZERO)
    starts = writer.array("starts", INT64, parts.count + 1)

    def run(arrays: Arrays | None) -> None:
        with parts.each(disjoint=True) as (part, ranges), _unless_empty(writer, problem):
            cursor = writer.cell("written", writer.load(starts, part) if arrays else 0)
            Nest(writer, problem, SparseOutput(writer, problem, result, cursor, arrays), ranges).emit()
            if arrays is None:
                writer.store(starts, [part + 1], cursor.get())

    run(None)
    with writer.loop("part", ZERO, parts.count) as part:
        writer.store(starts, [part + 1], writer.load(starts, part + 1) + writer.load(starts, part))
    run(Arrays.allocated(writer, result, layout, writer.load(starts, parts.count)))


@contextmanager
def _unless_empty(writer: Writer, problem: Problem) -> Iterator[None]:
    """Inside, every index has a value, so every window has a width."""
    with writer.when(conjunction(*(less(ZERO, extent) for extent in problem.extents.values()))):
        yield


def _outermost(problem: Problem) -> str | None:
    return next(iter(problem.schedule.loops), None)


def _owning_index(problem: Problem) -> str | None:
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


class _Parts(NamedTuple):
    """The range of one index, cut into equal parts."""

    writer: Writer
    ranges: dict[str, Range]
    name: str | None
    count: Poly

    @classmethod
    def of(cls, writer: Writer, problem: Problem, name: str | None, overhead: Poly) -> _Parts:
        """`overhead` is how many elements of its own a part, or its thread, has to clear."""
        ranges = whole(problem.extents)
        if name is None:
            return cls(writer, ranges, None, ONE)
        if name not in ranges:
            ranges[name] = reach(problem.schedule.coordinates[name], ranges)
        count = as_poly(_MOST_FINE_PARTS)
        if not problem.fine_parts:
            work = float_product(problem.work)
            share = op("divide", work, cast(expression(overhead + _SMALLEST_PART), FLOAT64))
            count = writer.pin("parts", op("minimum", share, Const(float(_MOST_PARTS), FLOAT64)))
            count = writer.choose("parts", op("less", work, Const(float(_WORTH_THREADS), FLOAT64)), 1, count)
        length = ranges[name].high - ranges[name].low + 1
        return cls(writer, ranges, name, writer.pin("parts", maximum(1, minimum(count, length))))

    @contextmanager
    def each(self, disjoint: bool) -> Iterator[tuple[Poly, dict[str, Range]]]:
        writer = self.writer
        if self.name is None:
            yield ZERO, self.ranges
            return
        low, high = self.ranges[self.name]
        size = writer.pin("size", ceildiv(high - low + 1, self.count))
        with writer.parts(self.count, disjoint) as part:
            first = writer.pin("first", low + part * size)
            last = writer.pin("last", minimum(first + size - 1, high))
            with writer.when(less(first, last + 1)):
                yield part, {**self.ranges, self.name: Range(first, last)}
