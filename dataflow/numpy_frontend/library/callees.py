"""Lets a NumPy function hand whole arrays to a Python function or a C routine. See `ir.Call`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from codegen.expr import FALSE
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.numpy_frontend.core.arrays import Array, View, copied, view_axes
from dataflow.numpy_frontend.core.builder import Builder


def in_memory(b: Builder, array: Array) -> View:
    """As an operand must be: a box of an array, whose index is linear. It is copied if need be."""

    def is_linear(at: Poly) -> bool:
        return at.is_plain and ir.start_and_strides(at, array.ndim) is not None

    # A graph's view may be a reshape of what lies under it.
    if (
        isinstance(array, View)
        and not array.part
        and all(map(is_linear, array.index))
        and array.memory.container.name not in b.roots
    ):
        return array
    return copied(b, array, tuple(range(array.ndim)))


def operand(view: View, reads: bool = True, writes: bool = False) -> ir.Access:
    """Of a view that is `in_memory`. One that is written but not read must be overwritten in full."""
    if reads:
        view.memory.mark_read()
    if writes:
        view.memory.mark_written()
    return ir.Access(view.element(view_axes(view.ndim)), reads, writes, shape=tuple(view.shape))


@contextmanager
def calling(
    b: Builder,
    callee: ir.Callee,
    operands: Sequence[ir.Access],
    margins: Sequence[Poly],
    fault: ir.Fault | None = None,
) -> Iterator[None]:
    """Emits a call, which pays if none of the `margins` is negative. What the block emits is its expansion."""
    with b.nested() as expansion:
        yield
    never_pays = any(b.proves(-margin - 1) for margin in margins)
    worthwhile = FALSE if never_pays else non_negative(*(margin for margin in margins if not b.proves(margin)))
    b.emit(ir.Call(callee, tuple(operands), tuple(expansion), worthwhile, fault))
