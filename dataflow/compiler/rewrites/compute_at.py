"""Overlapped tiling: a part of a producer runs again where its results are read. Halide calls this `compute_at`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from dataflow.compiler.algebra import Span, maximum, minimum
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import Relocation, relocated
from dataflow.compiler.rewrites import loops, storage
from dataflow.compiler.rewrites.fusion import solved_axes
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, quoted, require


def compute_box(
    producer: ir.Map, name: str, box: Box, reader: ir.Statement, context: RewriteContext
) -> tuple[ir.Block, ir.Container, Relocation]:
    """The iterations of a map that fill a box of a transient, with a buffer in place of that transient.

    for i in 0:N: T[i] = f(i)   ->   allocate L[3]; for i in j-1:j+2: L[i - j + 1] = f(i)

    Also gives the buffer, and where the elements are in it. Legal if the transient starts as zeros, the map alone
    writes it, and `require_recomputable` holds. `reader` is the loop that the box moves with.
    """
    old, accesses = context.containers[name], context.accesses(producer.body)
    require(storage.is_movable(old, context), f"the layout of {quoted(name)} must stay")
    require(accesses.shared == {name} and not accesses.has_ordered_effects, "the first does more than fill one array")
    storage.require_in_bounds(box, old, context)
    (nest,) = context.copy_of((producer,))
    assert isinstance(nest, ir.Map)
    with suppress(Refusal):
        while True:
            nest = loops.collapse(nest, context)
    solutions = [solved_axes(nest, use.element.index) for use in context.accesses(nest.body).uses[name]]
    held, axes = list(old.box), []
    for axis, span in nest.axes:
        if span.step == 1 and axis in solutions[0] and all(one.get(axis) == solutions[0][axis] for one in solutions):
            dimension, shift = solutions[0][axis]
            held[dimension], wanted = box[dimension], box[dimension].shifted(-shift)
            span = Span(maximum(span.first, wanted.first), minimum(span.last, wanted.last)).map(context.facts.simplify)
        axes.append((axis, span))
    new, place = storage.buffer_for(old, tuple(held), name, context, reader), storage.from_corner(tuple(held))
    nest = replace(nest, axes=tuple(axes), body=relocated(nest.body, name, new.name, place))
    return (ir.Allocate(new), *loops.without_unit_axes(nest, context)), new, place
