"""Sums of products. Each is one map over all its axes, which is the form that the optimiser hands to BLAS."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import DType
from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, maximum, minimum
from dataflow.compiler.python.typed import CodeError, Typed, literal
from dataflow.numpy_frontend.core.arrays import Array, Order, computed, stored
from dataflow.numpy_frontend.core.builder import Builder, Index, shown
from dataflow.numpy_frontend.core.scalars import as_constant, is_number, scalar
from dataflow.numpy_frontend.library.entries import Operand, delivered, entry, laid_out, one_of
from dataflow.numpy_frontend.library.graph_nodes import product_node
from dataflow.numpy_frontend.library.reductions import accumulator, finished
from dataflow.numpy_frontend.library.tracing import result_type, traced
from dataflow.numpy_frontend.library.views import as_line, with_rank
from dataflow.numpy_frontend.operations.elementwise import as_array, broadcast_shapes, broadcast_to, store_result
from dataflow.numpy_frontend.operations.layouts import is_row_by_row, numpy_order
from dataflow.numpy_frontend.operations.shapes import as_axis, as_sizes


class Factor(NamedTuple):
    """An array, with a label for each axis. Axes with one label have one length."""

    array: Array
    labels: Sequence[Hashable]


def contracted(
    b: Builder, factors: Sequence[Factor], kept: Sequence[Hashable], dtype: DType, layout: Order | None = None
) -> Array:
    """The product of the factors, summed over the labels that are not kept."""
    sizes = {label: size for one in factors[::-1] for label, size in zip(one.labels, one.array.shape, strict=True)}
    summed = [label for label in dict.fromkeys(label for one in factors for label in one.labels) if label not in kept]
    labels, moving = [*kept, *summed], {label for label, size in sizes.items() if size != ONE}
    outer = [kept[axis] for axis in layout] if layout else kept
    order = [*outer[:-1], *summed, *outer[-1:]]
    operands = []
    for array, own in factors:
        operand = as_array(b, array, dtype)
        if moving - set(own):  # each element is used many times
            operand = stored(b, operand)
        elif len(own) == len(labels):
            order = [own[axis] for axis in operand.order]
        operands.append(Factor(operand, own))

    def product(index: Index) -> Typed:
        values = [array.at([index[labels.index(label)] for label in own]) for array, own in operands]
        return reduce(lambda x, y: scalar(b, "multiply", x, y), values)

    if not summed:
        zero = literal(dtype.type(0))  # a sum of one term, which is never -0
        shape = [sizes[label] for label in kept]
        return computed(b, dtype, shape, lambda index: scalar(b, "add", product(index), zero), layout)
    if b.as_graph and not moving.isdisjoint(summed):
        return finished(product_node(b, operands, {label: sizes[label] for label in kept}, dtype, layout))
    totals = accumulator(b, [sizes[label] for label in kept], literal(dtype.type(0)), layout)
    with b.each([b.simplified(sizes[label]) for label in labels], [labels.index(label) for label in order]) as index:
        totals.put(index[: len(kept)], product(index), "add")
    return finished(totals)


def _require_aligned(b: Builder, name: str, x: Array, y: Array, pairs: Sequence[tuple[int, int]]) -> None:
    for left, right in pairs:
        message = f"{name}: shapes ", *shown(x.shape), " and ", *shown(y.shape), " are not aligned: "
        b.require_same(x.shape[left], y.shape[right], *message, x.shape[left], " != ", y.shape[right])


def _summed_over(b: Builder, name: str, x: Array, y: Array, pairs: Sequence[tuple[int, int]]) -> Array:
    """Contract two arrays over pairs of axes. The other axes of both stay, in order."""
    pairs = [(as_axis(b, left, x.ndim), as_axis(b, right, y.ndim)) for left, right in pairs]
    _require_aligned(b, name, x, y, pairs)
    partners = {right: left for left, right in pairs}
    if len(set(partners.values())) < len(pairs):
        raise ValueError("duplicate axes are not allowed in tensordot")
    first, second = range(x.ndim), [partners.get(axis, x.ndim + axis) for axis in range(y.ndim)]
    kept = [label for label in (*first, *second) if label not in partners.values()]
    return contracted(b, [Factor(x, first), Factor(y, second)], kept, result_type(x, y))


@entry(np.matmul)
def matmul(b: Builder, x1: Array, x2: Array, /, out: Any = None) -> Any:
    if not x1.ndim or not x2.ndim:
        raise ValueError("matmul: an operand does not have enough dimensions. Use * for a number.")
    _require_aligned(b, "matmul", x1, x2, [(-1, -min(2, x2.ndim))])
    batch = broadcast_shapes(b, x1.shape[:-2], x2.shape[:-2])
    kept = [*range(len(batch)), *["row"][: x1.ndim - 1], *["column"][: x2.ndim - 1]]
    factors = [
        _batched(b, x1, batch, ["row", "term"][-x1.ndim :]),
        _batched(b, x2, batch, ["term", "column"][: x2.ndim]),
    ]
    layout = numpy_order(b, np.matmul, x1, x2) if batch else None
    return delivered(b, contracted(b, factors, kept, result_type(x1, x2), layout), out, "matmul")


def _batched(b: Builder, array: Array, batch: Sequence[Poly], core: list[str]) -> Factor:
    rank = array.ndim - len(core)
    shape = (*batch[len(batch) - rank :], *array.shape[rank:])
    return Factor(broadcast_to(b, array, shape, checked=True), [*range(len(batch) - rank, len(batch)), *core])


@entry(np.dot, method="dot")
def dot(b: Builder, x: Array, y: Array, /, out: Any = None) -> Any:
    pairs = [(-1, -min(2, y.ndim))] if x.ndim and y.ndim else []
    result = _summed_over(b, "dot", x, y, pairs)
    if pairs and isinstance(out, Array) and (out.dtype != result.dtype or not is_row_by_row(b, stored(b, out))):
        raise ValueError("dot's output must have the result's dtype, and be contiguous in C's order")
    return delivered(b, result if pairs else _scaled(b, result, x, y), out, "dot")


def _scaled(b: Builder, summed: Array, x: Array, y: Array) -> Any:
    """An array times a number. BLAS adds that to zeros, which turns -0 into 0, but takes at most two axes."""
    return laid_out(b, summed if 0 < summed.ndim <= 2 else traced(b, x) * y, np.dot, x, y)


@entry(np.inner)
def inner(b: Builder, x: Array, y: Array, /) -> Any:
    return delivered(b, _summed_over(b, "inner", x, y, [(-1, -1)])) if x.ndim and y.ndim else dot(b, x, y)


@entry(np.tensordot)
def tensordot(b: Builder, x: Array, y: Array, /, axes: Any = 2) -> Array:
    if is_number(axes):
        count = as_constant(b, axes, "'axes'")
        axes = range(-count, 0), range(count)
    left, right = ([as_constant(b, axis, "an axis") for axis in as_sizes(b, side)] for side in axes)
    return _summed_over(b, "tensordot", x, y, list(zip(left, right, strict=True)))


@entry(np.vdot)
def vdot(b: Builder, x: Operand, y: Operand, /) -> Operand:
    return np.dot(traced(b, as_line(b, x.array)).conj(), traced(b, as_line(b, y.array)))


@entry(np.vecdot)
def vecdot(b: Builder, x1: Operand, x2: Operand, /, *, axis: int = -1) -> Any:
    rows, columns = np.moveaxis(x1, axis, -1).conj()[..., None, :], np.moveaxis(x2, axis, -1)[..., None]
    result = laid_out(b, (rows @ columns)[..., 0, 0], partial(np.vecdot, axis=axis), x1, x2)
    return delivered(b, result)


@entry(np.outer)
def outer(b: Builder, x: Operand, y: Operand, /, out: Any = None) -> Any:
    result = traced(b, as_line(b, x.array))[:, None] * traced(b, as_line(b, y.array))
    return result if out is None else store_result(b, out, result.value, "multiply")


@entry(np.linalg.multi_dot)
def multi_dot(b: Builder, arrays: list[Array]) -> Any:
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) > 2 and not all(
        one.ndim == 2 or (one.ndim == 1 and at in (0, len(arrays) - 1)) for at, one in enumerate(arrays)
    ):
        raise np.linalg.LinAlgError("multi_dot takes matrices, and a vector at either end")
    sizes = [one.shape[0] if one.ndim > 1 or at else ONE for at, one in enumerate(arrays) if one.ndim]
    sizes.append(arrays[-1].shape[-1] if arrays[-1].ndim > 1 else ONE)

    @cache
    def cheapest(start: int, stop: int) -> tuple[Poly, int]:
        """The fewest multiplications for a run of the matrices, and where to cut it. NumPy groups them so too."""
        best = None
        for cut in range(start + 1, stop):
            cost = cheapest(start, cut)[0] + cheapest(cut, stop)[0] + sizes[start] * sizes[cut] * sizes[stop]
            best = (cost, cut) if best is None or b.holds(best[0] - cost - 1) else best
        return best or (ZERO, start)

    def product(start: int, stop: int) -> Any:
        if stop - start == 1:
            return arrays[start]
        cut = start + 1 if stop - start == 2 else cheapest(start, stop)[1]
        return dot(b, as_array(b, product(start, cut)), as_array(b, product(cut, stop)))

    return product(0, len(arrays))


@entry(np.cross)
def cross(b: Builder, x: Operand, y: Operand, /, *, axis: int = -1) -> Operand:
    u, v = (np.moveaxis(one.kept(), axis, 0) for one in (x, y))
    if b.same(u.shape[0], 2) or b.same(v.shape[0], 2):
        raise CodeError("cross of vectors with two components is not supported")
    for one in (u, v):
        b.require_same(one.shape[0], ONE * 3, "incompatible dimensions for cross product (dimension must be 3)")
    result = np.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)
    return laid_out(b, result, partial(np.cross, axis=axis), x, y, length=3)


def _convolved(b: Builder, a: Array, v: Array, mode: str, lean: Poly) -> Array:
    """`lean` is 1 where the middle of an even kernel is taken to be its later element."""
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("convolve and correlate take arrays of one dimension")
    for one in (a, v):
        b.require_positive(one.size, "convolve and correlate take arrays that are not empty")
    dtype = result_type(a, v)
    if b.holds(v.size - a.size):
        a, v = v, a
    short, long = (v.size, a.size) if b.holds(a.size - v.size) else (minimum(a.size, v.size), maximum(a.size, v.size))
    start, count = {
        "full": (ZERO, long + short - 1),
        "same": ((short - 1 + lean) // 2, long),
        "valid": (short - 1, long - short + 1),
    }[one_of(mode, "mode", "full", "same", "valid")]
    signal, kernel = (stored(b, as_array(b, one, dtype)) for one in (a, v))
    totals = accumulator(b, (count,), literal(dtype.type(0)))

    def add_term(at: Poly, tap: Poly) -> None:
        totals.put((at,), scalar(b, "multiply", signal.at((at + start - tap,)), kernel.at((tap,))), "add")

    # Where the kernel lies wholly inside the signal, the optimiser may choose the order of the two loops.
    first = b.simplified(minimum(count, maximum(0, v.size - 1 - start)))
    stop = b.simplified(maximum(first, minimum(count, a.size - start)))
    with b.each((stop - first, v.size)) as (at, tap):
        add_term(first + at, tap)
    for low, high in ((ZERO, first), (stop, count)):
        with b.loop(Span(low, high - 1)) as at:
            taps = Span(maximum(0, at + start - a.size + 1), minimum(v.size - 1, at + start))
            with b.loop(taps.map(b.simplified)) as tap:
                add_term(at, tap)
    return totals


@entry(np.convolve)
def convolve(b: Builder, a: Array, v: Array, mode: str = "full") -> Array:
    return _convolved(b, with_rank(a, 1), with_rank(v, 1), mode, ZERO)


@entry(np.correlate)
def correlate(b: Builder, a: Array, v: Array, mode: str = "valid") -> Array:
    lean = b.simplified(maximum(0, minimum(1, v.size - a.size)))
    return _convolved(b, a, np.flip(traced(b, v)).conj().array, mode, lean)
