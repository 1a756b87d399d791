"""The whole code of an operation: its loops, cut into parts for threads, and what comes before and after them."""

import math
from collections.abc import Callable
from dataclasses import replace
from operator import methodcaller

import numpy as np

from codegen.expr import INT64, TRUE
from dataflow.compiler.algebra import ZERO, Poly, as_poly, multiplied
from dataflow.compiler.ir.affine import less
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError
from dataflow.sparse.notation.dense_output import DenseOutput
from dataflow.sparse.notation.magnitudes import check_magnitudes
from dataflow.sparse.notation.nest import Nest, body_value
from dataflow.sparse.notation.operands import Result
from dataflow.sparse.notation.parts import Parts, outermost, owning_index
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.schedule import output_axes
from dataflow.sparse.notation.sparse_output import Arrays, Estimate, SparseOutput, layout_of
from dataflow.sparse.notation.state import Output
from dataflow.sparse.notation.writer import Slot, Writer

_MOST_UNROLLED = 16
_MOST_ESTIMATED = 1 << 26
"""The most entries to allocate on an estimate. Beyond that too much memory may be wasted, so they are counted."""


def emit_operation(emitter: Emitter, problem: Problem) -> None:
    """The statements belong in a region of the kind "sparse". The shapes must have been checked."""
    writer, output, dtype = Writer(emitter), problem.output, problem.output.dtype
    are_integers = problem.body.dtype.kind in "iu" and dtype.kind in "iu"
    if not are_integers and not np.can_cast(problem.body.dtype, dtype, "same_kind"):
        name = problem.notation.target.operand
        raise CodeError(f"the body is {problem.body.dtype}, which {name!r} cannot hold as {dtype}. Cast one of them.")
    if problem.notation.reduction in ("maximum", "minimum") and dtype.kind == "c":
        raise CodeError(f"complex numbers have no {problem.notation.reduction}. Take .real, .imag or abs().")
    problem = replace(problem, extents={name: writer.pin(f"{name}_count", n) for name, n in problem.extents.items()})
    check_magnitudes(emitter, problem)
    if isinstance(output, Result):
        _with_sparse_output(writer, problem, output)
        return
    sink = DenseOutput(writer, problem, output)
    with sink.prepared():
        if not problem.formats and problem.order is None:
            _as_one_map(writer, problem, sink)
            return
        owner = owning_index(problem)
        overhead = ZERO if owner else multiplied(output.shape)
        parts = Parts(writer, problem, owner or outermost(problem), overhead)
        with parts.each(disjoint=owner is not None) as (_, ranges):
            Nest(writer, problem, sink, ranges).emit()


def _as_one_map(writer: Writer, problem: Problem, sink: DenseOutput) -> None:
    """Without sparse operands or a given order, the operation is one map for the optimiser to schedule."""
    with writer.map({name: problem.extents[name] for name in _dense_axes(problem)}) as counters:
        at = methodcaller("subs", counters)
        sink.put(at, lambda: body_value(writer, problem, at, {}))


def _dense_axes(problem: Problem) -> list[str]:
    """The order of the map's axes. Only as many reduced axes go innermost as a C compiler unrolls and vectorises."""
    kept, reduced = list(problem.notation.kept), list(problem.notation.reduced)
    lengths = [problem.extents[name].value for name in reduced]
    outer = 0
    while (
        None not in lengths and outer + 1 < len(reduced) and math.prod(filter(None, lengths[outer:])) > _MOST_UNROLLED
    ):
        outer += 1
    return [*kept[:-1], *reduced[:outer], *kept[-1:], *reduced[outer:]]


def _with_sparse_output(writer: Writer, problem: Problem, result: Result) -> None:
    layout, in_order = layout_of(problem, result), output_axes(problem.notation, problem.schedule)[1]
    gathers = layout.is_sorted and in_order < len(layout.axes)
    name = None if gathers and not in_order else outermost(problem)  # a single row cannot be shared
    parts = Parts(writer, problem, name, result.shape[layout.axes[-1]] if gathers else ZERO)
    starts, counts = (writer.array(name, INT64, parts.count + 1) for name in ("starts", "counts"))

    def measure(output: Callable[[Slot], Output]) -> None:
        with parts.each(disjoint=True) as (part, ranges):
            Nest(writer, problem, output(cursor := writer.cell("needed", 0)), ranges).emit()
            writer.store(counts, [part], cursor.get())
        with writer.loop("part", ZERO, parts.count) as part:
            writer.store(starts, [part + 1], writer.load(starts, part) + writer.load(counts, part))

    estimates = problem.is_large and Estimate.serves(problem, result)
    if estimates:
        measure(Estimate)
    with writer.when(less(ZERO + _MOST_ESTIMATED, writer.load(starts, parts.count)) if estimates else TRUE):
        measure(lambda cursor: SparseOutput(writer, problem, result, cursor, None))
    arrays = Arrays(writer, result, layout, writer.load(starts, parts.count))
    with parts.each(disjoint=True) as (part, ranges):
        cursor = writer.cell("written", start := writer.load(starts, part))
        Nest(writer, problem, SparseOutput(writer, problem, result, cursor, arrays), ranges).emit()
        writer.store(counts, [part], cursor.get() - start)
    count = _closed_up(writer, parts, arrays, starts, counts) if estimates else writer.load(starts, parts.count)
    reduced = [problem.extents[name] for name in problem.notation.reduced]
    numbers = [*map(as_poly, layout.as_integers()), count, *result.shape, *reduced]
    summary = writer.array(f"__return_{len(result.shape) + 1}", INT64, as_poly(len(numbers)), returned=True)
    for at, number in enumerate(numbers):
        writer.store(summary, [as_poly(at)], number)


def _closed_up(writer: Writer, parts: Parts, arrays: Arrays, starts: str, counts: str) -> Poly:
    """Closes the gaps after the parts that wrote less than they had room for. Returns the number of entries."""
    filled = writer.cell("filled", 0)
    with writer.loop("part", ZERO, parts.count) as part:
        source, target, count = writer.load(starts, part), filled.get(), writer.load(counts, part)
        filled.set(target + count)
        with writer.when(less(target, source)):
            arrays.move(source, target, count)
            if arrays.layout.has_rows:
                first, last = parts.range_of(part)
                with writer.loop("row", first, last + 1) as row:
                    writer.store(arrays.indices[0], [row + 1], target - source, "add")
    return filled.get()
