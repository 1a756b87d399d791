"""Where the least or the greatest element is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from codegen.expr import DType, identity
from dataflow.compiler.algebra import ONE, ZERO, Poly, ceildiv, minimum
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend.core.arrays import Array, cell
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.library.entries import delivered, entry, integer
from dataflow.numpy_frontend.library.reductions import NO_ORDER, accumulator, finished, reduced, reduced_axes
from dataflow.numpy_frontend.library.tracing import traced
from dataflow.numpy_frontend.library.views import as_line, part_of, with_axes_moved, with_new_axes

_BLOCK = 128
"""The extreme of a block is found by the vector units. Only the best block is then searched element by element."""


def _first_best(b: Builder, operation: str, dtype: DType, count: Poly, value_at: Callable[[Poly], Typed]) -> Poly:
    """A NaN is both the least and the greatest."""
    best, found = cell(b, Typed(identity(operation, dtype)), "best"), cell(b, integer(ZERO), "found")
    with b.loop(count) as at:
        value, old = traced(b, value_at(at)), traced(b, best.at(()))
        no_better = value <= old if operation == "maximum" else value >= old
        with b.when((~no_better & (old == old)).condition):
            best.put((), value.value)
            found.put((), integer(at))
    return as_integer(b, found.at(()))


def first_extreme(b: Builder, operation: str, line: Array) -> Poly:
    """The position of the first `minimum` or `maximum` in a vector that is not empty."""
    return _first_best(b, operation, line.dtype, line.size, lambda at: line.at((at,)))


def _by_blocks(b: Builder, operation: str, line: Array) -> Poly:
    def block(number: Poly) -> Array:
        return part_of(line, 0, number * _BLOCK, minimum(_BLOCK, line.size - number * _BLOCK))

    def extreme_of(number: Poly) -> Typed:
        return reduced(b, operation, block(number), (0,), Typed(identity(operation, line.dtype)), None).at(())

    count = ceildiv(line.size, ONE * _BLOCK)
    best = _first_best(b, operation, line.dtype, count * minimum(1, (line.size - 1) // _BLOCK), extreme_of)
    return best * _BLOCK + first_extreme(b, operation, block(best))


def _register(operation: str, function: Any) -> None:
    @entry(function, method=function.__name__)
    def position(b: Builder, a: Array, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
        if a.dtype.kind == "c":
            raise CodeError(NO_ORDER)
        axes = reduced_axes(b, axis, a)
        lines = with_axes_moved(b, a, axes, -1) if len(axes) == 1 else as_line(b, a)
        b.require_positive(length := lines.shape[-1], f"attempt to get {function.__name__} of an empty sequence")
        is_long_row = lines.order[-1] == lines.ndim - 1 and (length.value is None or length.value > _BLOCK)
        search = _by_blocks if is_long_row else first_extreme
        found = accumulator(b, lines.shape[:-1], integer(ZERO))
        result = finished(found.fill(lambda outer: integer(search(b, operation, lines.subarray(*outer)))))
        return delivered(b, with_new_axes(result, axes) if keepdims else result, out, function.__name__)


_register("minimum", np.argmin)
_register("maximum", np.argmax)
