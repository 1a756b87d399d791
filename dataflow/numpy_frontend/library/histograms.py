"""Counting values into bins."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from codegen.expr import FLOAT64, INT64
from dataflow.compiler.algebra import ZERO, Poly, maximum, minimum
from dataflow.compiler.python.typed import CodeError, literal
from dataflow.numpy_frontend.core.arrays import View, cell, stored
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_integer, is_number
from dataflow.numpy_frontend.library.entries import Operand, entry, inexact, integer, require_shape
from dataflow.numpy_frontend.library.ranges import linspace
from dataflow.numpy_frontend.library.reductions import accumulator
from dataflow.numpy_frontend.library.searching import bisection
from dataflow.numpy_frontend.library.tracing import np, result_type, traced


def _ends(b: Builder, a: Operand, given: Any) -> tuple[Operand, Operand]:
    if given is not None:
        pair = given if type(given) in (list, tuple) else traced(b, given)
        low, high = traced(b, pair[0]), traced(b, pair[1])
        b.require((~(low > high)).condition, ValueError, "max must be larger than min in range parameter.")
    elif b.holds(a.array.size - 1):
        low, high = np.min(a), np.max(a)
    else:
        wide, is_empty = a.to(inexact(a.dtype)), traced(b, a.array.size) == 0
        low = np.where(is_empty, 0, np.min(wide, initial=np.inf))[()]
        high = np.where(is_empty, 1, np.max(wide, initial=-np.inf))[()]
    b.require((np.isfinite(low) & np.isfinite(high)).condition, ValueError, "the histogram's range is not finite")
    return low, high


def _even_edges(b: Builder, a: Operand, count: Poly, given: Any) -> Operand:
    b.require_positive(count, "`bins` must be positive, when an integer")
    low, high = _ends(b, a, given)
    dtype, working = inexact(result_type(low, high, a)), inexact(result_type(low, high))
    first, last = (
        np.where(low == high, end.to(working) + margin, end.to(working))[()]
        for end, margin in ((low, -0.5), (high, 0.5))
    )
    edges = linspace(b, first, last, count + 1, dtype=dtype).kept()
    b.require(np.all(edges[:-1] < edges[1:]).condition, ValueError, "Too many bins for data range.")
    return edges


def _bin_finder(b: Builder, edges: View) -> Callable[[Operand], Poly]:
    """Find the bin of a value between the outer edges. It guesses that bins are even, and searches if that fails."""
    count, search = edges.size - 1, bisection(b, edges, "right")
    first, last = (traced(b, edges.at((at,))).to(FLOAT64) for at in (ZERO, count))
    scale = traced(b, count) / (last - first)

    def clamped(at: Poly) -> Poly:
        return maximum(0, minimum(at, count - 1))

    def find(value: Operand) -> Poly:
        guess = clamped(as_integer(b, ((value.to(FLOAT64) - first) * scale).to(INT64).value))
        found = cell(b, integer(guess), "bin")
        with b.when(((value < edges.at((guess,))) | (value >= edges.at((guess + 1,)))).condition):
            found.put((), integer(search(value) - 1))
        return clamped(as_integer(b, found.at(())))

    return find


@entry(np.histogram)
def histogram(
    b: Builder, a: Operand, bins: Any = 10, range: Any = None, density: bool = False, weights: Operand | None = None
) -> tuple[Operand, Operand]:
    if isinstance(bins, str) or a.dtype.kind == "c":
        raise CodeError("histogram takes real values, and a number of bins or their edges")
    if weights is not None:
        require_shape(b, weights.array, a.shape, "'weights'")
    a, even = a.kept(), is_number(bins)
    edges = _even_edges(b, a, as_integer(b, bins, "`bins`"), range) if even else np.copy(traced(b, bins)).kept()
    if edges.ndim != 1:
        raise ValueError("`bins` must be 1d, when an array")
    if not even:
        b.require_positive(edges.shape[0] - 1, "`bins` must have at least two edges")
        b.require((~np.any(edges[:-1] > edges[1:])).condition, ValueError, "`bins` must increase monotonically")
    dtype, common = INT64 if weights is None else weights.dtype, result_type(a, edges)
    first, last, find = edges[0], edges[-1], _bin_finder(b, stored(b, edges.to(common).array))
    totals = accumulator(b, [edges.shape[0] - 1], literal(np.result_type(dtype, INT64).type(0)))
    with b.each(a.shape, a.array.order) as index:
        value = traced(b, a.array.at(index)).to(common)
        with nullcontext() if even and range is None else b.when(((value >= first) & (value <= last)).condition):
            totals.put((find(value),), literal(1) if weights is None else weights.array.at(index), "add")
    result = traced(b, totals).to(dtype)
    return result / np.diff(edges).to(FLOAT64) / np.sum(result) if density else result, edges


@entry(np.bincount)
def bincount(b: Builder, x: Operand, /, weights: Operand | None = None, minlength: Poly = ZERO) -> View:
    if x.ndim != 1:
        raise ValueError("bincount takes an array of one dimension")
    if x.dtype.kind not in "iub" or (weights is not None and weights.dtype.kind == "c"):
        raise TypeError("bincount takes integers, and real weights")
    if weights is not None:
        require_shape(b, weights.array, x.shape, "'weights'")
    b.require_non_negative(minlength, ValueError, "'minlength' must not be negative")
    places = x.kept().to(INT64)
    b.require((np.min(places, initial=0) >= 0).condition, ValueError, "'list' argument must have no negative elements")
    count = maximum(0, minlength, as_integer(b, np.max(places, initial=-1).value) + 1)
    totals = accumulator(b, [count], literal(0 if weights is None or b.same(x.shape[0], 0) else 0.0))
    with b.each(x.shape) as index:
        weight = literal(1) if weights is None else weights.array.at(index)
        totals.put((as_integer(b, places.array.at(index)),), weight, "add")
    return totals
