"""Finding and sorting elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from codegen.expr import BOOL, FLOAT64, INT64
from codegen.machine import host
from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, ceildiv, maximum, minimum, multiplied
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend.core.arrays import Array, View, cell, copied, empty, stored
from dataflow.numpy_frontend.core.builder import Builder, Shape
from dataflow.numpy_frontend.core.scalars import as_integer, as_scalar
from dataflow.numpy_frontend.library.callees import calling, in_memory, operand
from dataflow.numpy_frontend.library.creation import tri
from dataflow.numpy_frontend.library.entries import ExactOffset, Operand, delivered, entry, integer, one_of
from dataflow.numpy_frontend.library.ranges import counting
from dataflow.numpy_frontend.library.tracing import np, result_type, traced, untraced
from dataflow.numpy_frontend.library.ufuncs import from_parts
from dataflow.numpy_frontend.library.views import as_line, with_axes_moved, with_rank
from dataflow.numpy_frontend.operations import indexing
from dataflow.numpy_frontend.operations.elementwise import assign, elementwise
from dataflow.numpy_frontend.operations.layouts import common_order, copy_order, with_layout_order
from dataflow.numpy_frontend.operations.shapes import require_addressable

_SORTS = (None, "stable", "mergesort", "quicksort", "heapsort")


@entry(np.nonzero, method="nonzero")
def nonzero(b: Builder, a: Operand) -> tuple[View, ...]:
    if not a.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    if a.ndim == 1:
        return tuple(indexing.nonzero(b, a.to(BOOL).array))
    table = np.stack([traced(b, line) for line in indexing.nonzero(b, a.to(BOOL).array)], axis=1)
    return tuple(table[:, axis].array for axis in range(a.ndim))  # NumPy's are the columns of one array too


@entry(np.flatnonzero)
def flatnonzero(b: Builder, a: Array) -> Operand:
    return nonzero(b, traced(b, as_line(b, a)))[0]


@entry(np.argwhere)
def argwhere(b: Builder, a: Operand) -> Operand:
    if not a.ndim:
        return argwhere(b, a[None])[:, :0]
    return np.stack([traced(b, line) for line in indexing.nonzero(b, a.to(BOOL).array)]).T


@entry(np.tril_indices)
def tril_indices(b: Builder, n: Poly, k: ExactOffset = ZERO, m: Poly | None = None) -> tuple[View, ...]:
    return tuple(indexing.nonzero(b, tri(b, n, m, k, BOOL)))


@entry(np.triu_indices)
def triu_indices(b: Builder, n: Poly, k: ExactOffset = ZERO, m: Poly | None = None) -> tuple[View, ...]:
    return tuple(indexing.nonzero(b, (~traced(b, tri(b, n, m, k - 1, BOOL))).array))


@entry(np.unravel_index)
def unravel_index(b: Builder, indices: Operand, shape: Shape) -> tuple[Operand, ...]:
    if indices.dtype.kind not in "iub":
        raise TypeError("only int indices permitted")
    require_addressable(b, shape)
    flat, size = indices.to(INT64).kept(), multiplied(shape)
    b.require(np.all((flat >= 0) & (flat < size)).condition, ValueError, "an index is out of bounds for size ", size)
    found = [flat // multiplied(shape[axis + 1 :]) % length for axis, length in enumerate(shape)]
    if not flat.ndim or not found:
        return tuple(found)
    order = (*(common_order(b, [flat.array]) or range(flat.ndim)), flat.ndim)
    table = traced(b, with_layout_order(b, np.stack(found, axis=-1).array, order)).kept()
    return tuple(table[..., axis] for axis in range(len(shape)))


def _before(x: Operand, y: Operand) -> Operand:
    """NaN comes last."""
    if x.dtype.kind == "c":
        raise CodeError("sorting and searching complex numbers is not supported")
    return (x < y) | ((y != y) & (x == x)) if x.dtype.kind == "f" else x < y


def _halvings(b: Builder, size: Poly) -> Poly:
    """Enough to bring the size down to 0."""
    return as_integer(b, (np.log2(traced(b, maximum(size, 0)) + 0.5).to(INT64) + 1).value)


def bisection(b: Builder, ordered: View, side: str) -> Callable[[Operand], Poly]:
    """What finds where a value would be inserted. It has no branches, which would be mispredicted."""
    rounds, size = _halvings(b, ordered.size), ordered.size

    def search(value: Operand) -> Poly:
        below = cell(b, integer(ZERO), "below")
        with b.loop(rounds) as done:
            known = traced(b, below.at(()))
            probe = np.minimum(known + (np.int64(1) << traced(b, rounds - 1 - done)), size)
            there = traced(b, ordered.at((as_integer(b, probe.value) - 1,)))
            is_below = _before(there, value) if side == "left" else ~_before(value, there)
            below.put((), (known + (probe - known) * is_below).value)
        return as_integer(b, below.at(()))

    return search


@entry(np.searchsorted, method="searchsorted")
def searchsorted(b: Builder, a: Operand, v: Array, side: str = "left") -> Any:
    if a.ndim != 1:
        raise ValueError("searchsorted needs a sorted array of one dimension")
    dtype, result = result_type(a, v), empty(b, INT64, v.shape)
    search = bisection(b, stored(b, a.to(dtype).array), one_of(side, "side", "left", "right"))
    return delivered(b, result.fill(lambda index: integer(search(traced(b, v.at(index)).to(dtype)))))


@entry(np.digitize)
def digitize(b: Builder, x: Operand, bins: Operand, right: bool = False) -> Any:
    bins = bins.kept()
    rising, falling = np.all(bins[:-1] <= bins[1:]), np.all(bins[:-1] >= bins[1:])
    b.require((rising | falling).condition, ValueError, "bins must be monotonically increasing or decreasing")
    found = np.searchsorted(np.where(rising, bins, bins[::-1]), x, "left" if right else "right")
    return delivered(b, np.where(rising, found, -found + bins.shape[0]))


@entry(np.interp)
def interp(
    b: Builder, x: Operand, xp: Operand, fp: Operand, left: Operand | None = None, right: Operand | None = None
) -> Any:
    if xp.ndim != 1 or fp.ndim != 1:
        raise ValueError("Data points must be 1-D sequences")
    if result_type(x, xp).kind == "c":
        raise TypeError("interp takes real positions")
    b.require_same(xp.shape[0], fp.shape[0], "fp and xp are not of the same length.")
    b.require_positive(xp.shape[0], "array of sample points is empty")
    x, xp, fp = x.to(FLOAT64).kept(), xp.to(FLOAT64).kept(), fp.to(result_type(fp, FLOAT64)).kept()
    after = np.searchsorted(xp, x, "right")
    low, high = np.maximum(after - 1, 0), np.minimum(after, xp.shape[0] - 1)
    halves = (fp.real, fp.imag) if fp.dtype.kind == "c" else (fp,)
    parts = [_on_line(x, xp[low], xp[high], half[low], half[high]) for half in halves]
    between = np.where(
        (x == xp[low]) | (xp.shape[0] == traced(b, 1)), fp[low], from_parts(*parts) if parts[1:] else parts[0]
    )
    ends = (fp[at] if given is None else given.to(fp.dtype) for given, at in ((left, 0), (right, -1)))
    result = np.where((x < xp[0]) | (x > xp[-1]), np.where(x < xp[0], *ends), between)
    result = np.where(np.isnan(x) & (xp.shape[0] > traced(b, 1)), x, result)
    return delivered(b, with_layout_order(b, result.array, None))


def _on_line(x: Operand, x0: Operand, x1: Operand, y0: Operand, y1: Operand) -> Operand:
    """The line through two points. Where an infinity makes it NaN from the first point, it is drawn from the second."""

    def element(*values: Typed) -> Typed:
        x, x0, x1, y0, y1 = (traced(b, value) for value in values)
        slope = traced(b, b.let("slope", ((y1 - y0) / (x1 - x0)).value))
        forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
        return as_scalar(
            np.where(forward == forward, forward, np.where(np.isnan(backward) & (y0 == y1), y0, backward)).value
        )

    b = x.builder
    return traced(b, elementwise(b, element, *untraced((x, x0, x1, y0, y1))))


def _merge(b: Builder, rows: list[View], source: Poly, start: Poly, width: Poly) -> None:
    """Two sorted runs of one row into the other row, by the keys in the first array."""
    size = rows[0].shape[1]
    middle, end = minimum(start + width, size), minimum(start + 2 * width, size)
    left, right = cell(b, integer(start), "left"), cell(b, integer(middle), "right")
    with b.loop(Span(start, end - 1)) as place:
        i, j = as_integer(b, left.at(())), as_integer(b, right.at(()))
        first, second = (traced(b, rows[0].at((source, minimum(at, size - 1)))) for at in (i, j))
        from_right = (traced(b, i) >= middle) | ((traced(b, j) < end) & _before(second, first))
        chosen = as_integer(b, np.where(from_right, j, i)[()].value)
        for row in rows:
            row.put((1 - source, place), row.at((source, chosen)))
        left.put((), (~from_right).value, "add")
        right.put((), from_right.value, "add")


def _merge_sort(b: Builder, keys: View, target: View, positions: bool) -> None:
    """Stable, along the last axis. The target gets the keys themselves, or their `positions`."""
    size = keys.shape[-1]
    rounds = _halvings(b, size - 1)
    with b.each(keys.shape[:-1]) as line:
        rows = [empty(b, dtype, (ONE + 1, size)) for dtype in (keys.dtype, INT64)[: 1 + positions]]
        with b.each((size,)) as (at,):
            for row, value in zip(rows, (keys.at((*line, at)), integer(at)), strict=False):
                row.put((ZERO, at), value)
        with b.loop(rounds) as done:
            width = maximum(1, as_integer(b, (np.int64(1) << traced(b, done)).value))
            with b.loop(ceildiv(size, 2 * width)) as pair:
                _merge(b, rows, done % 2, pair * 2 * width, width)
        with b.each((size,)) as (at,):
            target.put((*line, at), rows[-1].at((rounds % 2, at)))


def _calling_numpy(
    b: Builder, function: str, operands: Sequence[ir.Access], kind: Any, stable: bool
) -> AbstractContextManager[None]:
    """One call sorts all the lines."""
    one_of(kind, "kind", *_SORTS)
    shape, (in_all, in_line) = operands[0].shape, host().large_sort
    callee = ir.Callee(function, (("kind", "stable" if stable else kind),))
    return calling(b, callee, operands, [multiplied(shape) - in_all, shape[-1] - in_line])


def _numpy_argsort(keys: Any, positions: Any, kind: str | None) -> None:
    """Always stable. NumPy's unstable sort is several times faster, so it is used, and ties are put in order after."""
    size = keys.shape[-1]
    if kind in ("stable", "mergesort") or keys.itemsize <= 2 or size > 2**31:  # short keys get a radix sort
        positions[...] = keys.argsort(kind="stable")
        return
    positions[...] = keys.argsort()
    ordered = np.take_along_axis(keys, positions, -1)
    previous = ordered[..., :-1]
    starts_run = (previous != ordered[..., 1:]) & (previous == previous)  # NaNs are ties too
    if not starts_run.all():
        offsets = starts_run.cumsum(-1) * size  # these keep each run of equal keys in its place
        positions[..., 1:] += offsets
        positions.sort()
        positions[..., 1:] -= offsets


@entry(np.sort)
def sort(b: Builder, a: Array, axis: int | None = -1, kind: Any = None, *, stable: bool = False) -> Array:
    result = copied(b, as_line(b, a)) if axis is None else copied(b, a, copy_order(b, a))
    lines = stored(b, with_axes_moved(b, result, axis or 0, -1))
    with _calling_numpy(b, "numpy:ndarray.sort", [operand(lines, writes=True)], kind, stable):
        _merge_sort(b, lines, lines, positions=False)
    return result


@entry(method="sort")
def sort_method(b: Builder, a: Array, axis: int = -1, kind: Any = None, *, stable: bool = False) -> None:
    assign(b, stored(b, a), sort(b, a, axis, kind, stable=stable))


@entry(np.argsort, method="argsort")
def argsort(b: Builder, a: Array, axis: int | None = -1, kind: Any = None, *, stable: bool = False) -> Array:
    a = as_line(b, a) if axis is None else with_rank(a, 1)
    keys, result = in_memory(b, with_axes_moved(b, a, axis or 0, -1)), empty(b, INT64, a.shape)
    lines = stored(b, with_axes_moved(b, result, axis or 0, -1))
    operands = operand(keys), operand(lines, reads=False, writes=True)
    with _calling_numpy(b, f"{__name__}:{_numpy_argsort.__name__}", operands, kind, stable):
        _merge_sort(b, keys, lines, positions=True)
    return result


@entry(np.unique)
def unique(b: Builder, ar: Operand, *, return_counts: bool = False) -> Any:
    ordered = np.sort(ar, axis=None)
    position = counting(b, ordered.shape[0])
    is_first = ((position == 0) | _before(ordered[np.maximum(position - 1, 0)], ordered)).kept()
    values = ordered[is_first]
    return (values, np.diff(np.flatnonzero(is_first), append=ordered.shape[0])) if return_counts else values
