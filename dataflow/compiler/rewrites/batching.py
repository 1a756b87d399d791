"""Batching: the vector-matrix products of neighbouring iterations become one matrix product."""

from __future__ import annotations

from dataclasses import replace

from dataflow.compiler.algebra import ZERO, Poly, Span, as_poly, exact_quotient, maximum, minimum, var
from dataflow.compiler.analysis.idioms import as_product_over_zeros
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import relocated, with_values
from dataflow.compiler.ir.traversal import symbols_used
from dataflow.compiler.rewrites import legality
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require


def batch_products(nest: ir.Map, position: int, size: int, context: RewriteContext) -> ir.Map:
    """Strip-mine a map by `size`, and distribute it so that each batch has one matrix product, which reads `M` once.

    for i: v = 0; v += A[i, :] @ M; S(v)   ->   for batch: V = 0; V += A[batch, :] @ M; for i in batch: S(V[i])

    `v` is allocated at `position` in the body. Legal if no iteration changes the operands of a later one's product.
    The vectors may cover different columns, as a triangle's rows do: a batch computes all that any of them needs.
    """
    match nest.axes, nest.body[position : position + 3]:
        case ((row, rows),), (ir.Allocate(vector) as allocation, ir.Map() as clearing, ir.Map() as product):
            head, rest = nest.body[:position], nest.body[position + 3 :]
        case _:
            raise Refusal("it does not clear a vector and sum into it")
    column, length = _column(vector, clearing, product, context)
    accesses = context.accesses((product,))
    require(rows.step == 1 and accesses.read.isdisjoint(context.accesses(head).shared), "it changes its own operands")
    if not accesses.read.isdisjoint(context.accesses(nest.body).shared):
        legality.require_independent(nest.axes, nest.body, context, reductions=False)
    needed = legality.names_used(accesses) | symbols_used(allocation)
    require(legality.names_declared(head).isdisjoint(needed), "it needs values of its own")
    require(not context.accesses(nest.body).may_fail, "a check must come first")
    shift = _shift(product, row, column, context)
    is_alike = row not in shift.symbols | length.symbols
    require(is_alike or context.inside(nest).facts.implies(length - 1), "a vector may be empty")

    start = context.fresh(f"batch_{ir.user_name(row)}")
    batch = rows.part(var(start), var(start) + size - 1)
    line = Span(_furthest(shift, row, batch, -1), _furthest(shift + length - 1, row, batch, 1))
    shape = (maximum(0, minimum(size, rows.steps)), maximum(0, line.steps))
    matrix = context.new_array(vector.name, vector.dtype, shape)

    def moved(block: ir.Block) -> ir.Block:
        return relocated(
            block, vector.name, matrix.name, lambda at: (var(row) - var(start), at[0] + shift - line.first)
        )

    def widened(part: ir.Map, counter: str) -> ir.Map:
        axes = ((name, line if name == counter else span) for name, span in part.axes)
        body = with_values(moved(part.body), {counter: var(counter) - shift})
        return replace(part, axes=((row, batch), *axes), body=body)

    both = widened(clearing, clearing.axes[0][0]), widened(product, column)
    require(as_product_over_zeros(*both, context.containers), "its iterations share no matrix")
    using = replace(nest, axes=((row, batch),), body=(*head, *moved(rest)))
    body = (replace(allocation, container=matrix, zeroed=False), *both, using)
    return replace(nest, axes=((start, rows._replace(step=as_poly(size))),), body=body)


def _column(vector: ir.Container, clearing: ir.Map, product: ir.Map, context: RewriteContext) -> tuple[str, Poly]:
    """The product's axis along the vector, and its length, which a graph declares as `Max(0, length)`."""
    require(len(vector.shape) == len(clearing.axes) == 1 and vector.name not in context.pinned, "it is no plain vector")
    names, length = [], clearing.axes[0][1].last + 1
    require(vector.shape[0] in (length, maximum(0, length)), "it clears only a part of the vector")
    for part in (clearing, product):
        store = part.body[-1] if part.body else None
        if not isinstance(store, ir.Store) or context.accesses(part.body).shared != {vector.name}:
            raise Refusal("it does not clear a vector and sum into it")
        names.append(store.target.index[0].single_factor or "")
        require(dict(part.axes).get(names[-1]) == Span.of_size(length), "it sums into only a part of the vector")
    return names[-1], length


def _shift(product: ir.Map, row: str, column: str, context: RewriteContext) -> Poly:
    """How many columns along the matrix an iteration's vector starts."""
    for load in (s for s in product.body if isinstance(s, ir.Load) and column in symbols_used(s)):
        address = context.containers[load.source.container].address(load.source.index)
        down, across = address.linear_in(row), address.linear_in(column)
        if down and across and (ratio := exact_quotient(down[0], across[0])) is not None and ratio.value in (-1, 0, 1):
            return ratio * var(row)
    raise Refusal("its iterations share no matrix")


def _furthest(value: Poly, name: str, span: Span, sign: int) -> Poly:
    """The greatest that a value gets over a span, or for a `sign` of -1 the least."""
    slope, _ = value.linear_in(name) or (var(name), ZERO)
    require(slope.is_constant, "its vectors do not grow evenly")
    return value.subs({name: span.last if slope.offset * sign > 0 else span.first})
