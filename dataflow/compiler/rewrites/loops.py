"""Rewrites of one loop nest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, product

from dataflow.compiler.algebra import ZERO, Facts, Poly, Span, maximum, minimum, var
from dataflow.compiler.algebra.extremes import greatest, least
from dataflow.compiler.algebra.nest import normalise
from dataflow.compiler.analysis.strides import elements_in
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import container_of, rewritten, with_values
from dataflow.compiler.ir.traversal import axes_of, bound_by, element_of, map_expressions, symbols_in, symbols_used
from dataflow.compiler.rewrites import legality
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require, require_no_list
from dataflow.dtypes import ScheduleType

_MOST_UNROLLED = 1024
_Axis = tuple[str, Span]


def only_map_in(nest: ir.Map) -> ir.Map:
    inner = nest.body[0] if len(nest.body) == 1 else None
    if not isinstance(inner, ir.Map):
        raise Refusal("its body is not just one map")
    return inner


def collapse(nest: ir.Map, context: RewriteContext) -> ir.Map:
    """Join a map and the only map in its body into one with the axes of both. The order of iterations stays.

    for i: (for j: S)   ->   for i, j: S
    """
    inner = only_map_in(nest)
    require(inner.schedule is nest.schedule, "the two maps have different schedules")
    require(not nest.disjoint and not inner.disjoint, "one is only known to be parallel as it stands")
    require_no_list(inner, context)
    return replace(nest, axes=(*nest.axes, *inner.axes), body=inner.body)


def expand(nest: ir.Map, depth: int) -> ir.Map:
    """The reverse of `collapse`: the axes from `depth` on become an inner map. Always legal.

    for i, j: S   ->   for i: (for j: S)
    """
    if depth == len(nest.axes):
        return nest
    return replace(nest, axes=nest.axes[:depth], body=(replace(nest, axes=nest.axes[depth:], was_loop=False),))


def interchange(nest: ir.Map, order: Sequence[int], context: RewriteContext) -> ir.Map:
    """Loop interchange: reorder a nest's axes, outermost first. Legal if no dependence is reversed.

    for i, j: S   ->   for j, i: S
    """
    assert sorted(order) == list(range(len(nest.axes))), "every axis must keep a place"
    require_no_list(nest, context)
    for inner, outer in combinations(order, 2):
        if inner > outer:
            (name, _), (other, span) = nest.axes[outer], nest.axes[inner]
            require(name not in span.symbols, f"the range of {ir.user_name(other)} depends on {ir.user_name(name)}")
            legality.require_swappable(nest, outer, inner, context)
    return replace(nest, axes=tuple(nest.axes[axis] for axis in order))


def _split(name: str, span: Span, size: Poly, start: str) -> tuple[_Axis, _Axis]:
    """Strip mining: an axis `start` over tiles, and one within a tile. The last tile takes what is left."""
    end = var(start) + span.step * (size - 1)
    within = span.part(var(start), end) if span.steps % size != 0 else Span(var(start), end, span.step)
    return (start, span._replace(step=span.step * size)), (name, within)


def _divide(name: str, span: Span, count: Poly, number: str) -> tuple[_Axis, _Axis]:
    """Like `_split`, into `count` tiles whose sizes differ by at most 1."""
    first, following = (span.first + span.step * (span.steps * (var(number) + k) // count) for k in (0, 1))
    return (number, Span.of_size(count)), (name, Span(first, following - span.step, span.step))


def _tiled_axis(nest: ir.Map, axis: int, cut: Callable[[str, Span], tuple[_Axis, _Axis]]) -> tuple[_Axis, _Axis]:
    """A range that depends on outer parameters gets tiles over all that it reaches, and is cut to each."""
    name, span = nest.axes[axis]
    if span.symbols.isdisjoint(outer for outer, _ in nest.axes):
        return cut(name, span)
    outer = normalise(nest.axes[:axis], [span.first, span.last], Facts())
    low, high = least(outer.values[0], outer).value, greatest(outer.values[1], outer).value
    if span.step != 1 or low is None or high is None:
        raise Refusal(f"the range of {ir.user_name(name)} depends on another parameter, and does not step by 1")
    tiles, (_, within) = cut(name, Span(low, high))
    return tiles, (name, Span(maximum(within.first, span.first), minimum(within.last, span.last)))


def tile(
    nest: ir.Map, sizes: Sequence[Poly | None], context: RewriteContext, prefix: str = "tile", counts: bool = False
) -> ir.Map:
    """Loop tiling. An axis without a size is left whole. Legal if each tiled axis may swap with those outside it.

    for i, j: S   ->   for I in 0:N:a, J in 0:M:b: for i in I:I+a, j in J:J+b: S

    With `counts`, the sizes say how many tiles there are instead.
    """
    require_no_list(nest, context)

    def cut(size: Poly, name: str, span: Span) -> tuple[_Axis, _Axis]:
        return (_divide if counts else _split)(name, span, size, context.fresh(f"{prefix}_{name}"))

    parts = {axis: _tiled_axis(nest, axis, partial(cut, size)) for axis, size in enumerate(sizes) if size is not None}
    for axis in parts:
        for outer in range(axis):
            legality.require_swappable(nest, outer, axis, context)
    within = tuple(parts[axis][1] if axis in parts else whole for axis, whole in enumerate(nest.axes))
    inner = replace(nest, axes=within, was_loop=False)
    return replace(nest, axes=tuple(tiles for tiles, _ in parts.values()), body=(inner,))


def reindex(nest: ir.Map, axis: int, span: Span, old_value: Poly, context: RewriteContext) -> ir.Map:
    """Give an axis another range. `old_value`, in terms of its new counter, must take the old values in their order.

    for i in 4:N: S(i)   ->   for i in 0:N-4: S(i + 4)
    """
    values = {nest.axes[axis][0]: old_value}
    later = tuple((name, ends.map(lambda end: end.subs(values))) for name, ends in nest.axes[axis + 1 :])
    context.declare(body := with_values(nest.body, values))
    return replace(nest, axes=(*nest.axes[:axis], (nest.axes[axis][0], span), *later), body=body)


def shift(nest: ir.Map, axis: int, by: Poly, context: RewriteContext) -> ir.Map:
    """Loop shifting: the counter is larger by an amount that does not depend on it. Always legal."""
    name, span = nest.axes[axis]
    return reindex(nest, axis, span.shifted(by), var(name) - by, context)


def vectorise(nest: ir.Map, width: Poly, context: RewriteContext) -> ir.Map:
    """Strip-mine the last axis into groups that become vector instructions. Legal if its iterations are independent.

    for i: S   ->   for I in 0:N:width: for i in I:I+width: S
    """
    *outer, (name, span) = nest.axes
    legality.require_independent_lanes(nest, context)
    groups, lanes = _split(name, span, width, context.fresh(f"tile_{name}"))
    inner = ir.Map((lanes,), nest.body, ScheduleType.Sequential, nest.origin)
    return replace(nest, axes=(*outer, groups), body=(inner,))


def unroll(nest: ir.Map, context: RewriteContext) -> ir.Block:
    """Full unrolling, of a map with a small and constant number of iterations.

    for i in 0:2: S(i)   ->   S(0); S(1)
    """
    counts = [count for _, span in nest.axes if (count := span.size.value) is not None]
    require(len(counts) == len(nest.axes), "the number of its iterations is not a constant")
    require(math.prod(counts) <= _MOST_UNROLLED, f"it has more than {_MOST_UNROLLED} iterations")
    copies: list[ir.Statement] = []
    for position in product(*map(range, counts)):
        values: dict[str, Poly] = {}
        for (name, span), at in zip(nest.axes, position, strict=True):
            values[name] = (span.first + span.step * at).subs(values)
        copies += with_values(context.copy_of(nest.body), values)
    return tuple(copies)


def coalesce(nest: ir.Map, axis: int, context: RewriteContext) -> ir.Map:
    """Loop coalescing: one axis for `axis` and the next. Applies if every access runs on through memory across both.

    for i in 0:N, j in 0:M: A[i*M + j] = 0   ->   for k in 0:N*M: A[k] = 0
    """
    (outer, slow), (inner, fast) = nest.axes[axis : axis + 2]
    names, accesses = {name for name, _ in nest.axes}, context.accesses(nest.body)
    require_no_list(nest, context)
    require(all(names.isdisjoint(span.symbols) for _, span in nest.axes), "a range depends on another")
    require(slow.step == fast.step == 1 and context.facts.implies(fast.steps), "a range may not rise by 1")
    for statement in accesses.statements:
        used = symbols_in(statement.value) if isinstance(statement, ir.Store) else symbols_used(statement)
        require(isinstance(statement, ir.Load) or used.isdisjoint((outer, inner)), "it computes with the counters")
        if isinstance(statement, ir.Load | ir.Store):
            element = element_of(statement)
            container = context.containers[element.container]
            down, across = (container.address(element.index).linear_in(name) for name in (outer, inner))
            goes_on = down is not None and across is not None and down[0] == across[0] * fast.steps
            require(goes_on and container.pages is None, "an access jumps")
    name = context.fresh(inner)
    values = {outer: slow.first + var(name) // fast.steps, inner: fast.first + var(name) % fast.steps}
    body = with_values(nest.body, values)
    addresses = (context.containers[one.container].address(one.index) for one in elements_in(body))
    require(all(address.linear_in(name) for address in addresses), "a division would remain")
    both = (name, Span.of_size(slow.steps * fast.steps))
    return replace(nest, axes=(*nest.axes[:axis], both, *nest.axes[axis + 2 :]), body=body)


def split(nest: ir.Map, axis: int, length: Poly, context: RewriteContext) -> ir.Map:
    """Strip-mine an axis that counts from 0, which removes divisions by `length`. The order of iterations stays.

    for k: S(k // L, k % L)   ->   for i, j in 0:L: S(i, j)
    """
    (name, span), names = nest.axes[axis], {name for name, _ in nest.axes}
    require_no_list(nest, context)
    require(span.first == 0 and span.step == 1, f"{ir.user_name(name)} does not count from 0")
    is_fixed = length.symbols.isdisjoint(names | context.accesses(nest.body).locals)
    # If there is any iteration, the arrays that it touches are not empty.
    sizes = [size for s in nest.body if (used := container_of(s)) for size in context.containers[used].shape]
    is_positive = context.facts.given(*(size - 1 for size in sizes)).implies(length - 1)
    require(is_fixed and is_positive, f"{ir.in_user_names(length)} may not be a length")
    whole, rest = context.fresh(name), context.fresh(name)
    value = var(whole) * length + var(rest)
    pair = (
        (whole, Span(ZERO, span.last // context.facts.simplify(maximum(1, length)))),
        (rest, Span(ZERO, minimum(length - 1, span.last - value + var(rest)))),
    )
    later = tuple((other, ends.map(lambda end: end.subs({name: value}))) for other, ends in nest.axes[axis + 1 :])
    facts = Facts().given(var(rest), length - 1 - var(rest))
    body = rewritten(with_values(nest.body, {name: value}), lambda s: map_expressions(s, facts.simplify, lambda v: v))
    context.declare(body)
    return replace(nest, axes=(*nest.axes[:axis], *pair, *later), body=body)


def remove_unit_loops(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Single-iteration loop removal, for loops and for the axes of maps. Always legal.

    for i in 3:4: S(i)   ->   S(3)
    """

    def remove(nest: ir.Statement, here: RewriteContext) -> ir.Block:
        is_set = isinstance(nest, ir.Map) and (nest.disjoint or nest.schedule is not ScheduleType.Default)
        return without_unit_axes(nest, here) if isinstance(nest, ir.Map | ir.Loop) and not is_set else (nest,)

    return context.rewrite(block, remove)


def without_unit_axes(nest: ir.Map | ir.Loop, context: RewriteContext) -> ir.Block:
    values: dict[str, Poly] = {}
    axes = []
    for name, given in axes_of(nest):
        span = given.map(lambda end: end.subs(values))
        if span.first == span.last and span.step.is_constant:
            values[name] = span.first
        else:
            axes.append((name, span))
    if not values or (isinstance(nest, ir.Map) and legality.lists_walked(nest, context)):
        return (nest,)
    body = with_values(nest.body, values)
    context.declare(body)
    return (replace(nest, axes=tuple(axes), body=body),) if axes and isinstance(nest, ir.Map) else body


def sink(loop: ir.Loop, context: RewriteContext) -> ir.Map:
    """Interchange a sequential loop with the map that is its body, as far as no dependence crosses the map's axes.

    loop t: x = e; map i: S   ->   map i: loop t: x = e; S
    """
    *head, nest = loop.body or (None,)
    if not isinstance(nest, ir.Map) or not all(isinstance(statement, ir.Let | ir.Load) for statement in head):
        raise Refusal("its body is not just one map")
    require(nest.schedule is ScheduleType.Default and not nest.disjoint, "the map's schedule was set")
    require_no_list(nest, context)
    legality.require_no_exit(loop.body, context)
    accesses, changing = context.accesses((*head, *nest.body)), {loop.name, *map(bound_by, head)}
    require(not accesses.has_ordered_effects, "it prints or uses a stream, which keep their order")
    require(accesses.shared.isdisjoint(map(container_of, head)), "the map changes what is read before it")
    depth, facts = 0, context.facts
    for name, span in nest.axes:
        rest = (*nest.axes[depth:], (loop.name, loop.span))
        if not changing.isdisjoint(span.symbols) or any(accesses.dependences(rest, 0, facts)):
            break
        depth, facts = depth + 1, facts.within(name, span)
    require(depth, "its iterations pass values between those of the map")
    nest = expand(nest, depth)
    return replace(nest, body=(replace(loop, body=(*head, *nest.body)),), was_loop=True)


def loop_to_map(loop: ir.Loop, context: RewriteContext, reductions: bool = True) -> ir.Map:
    """Parallelisation. Legal if the iterations are independent, or only reduce and `reductions` allows that."""
    legality.require_independent([(loop.name, loop.span)], loop.body, context, reductions)
    origin = ir.Origin(f"the loop over {ir.user_name(loop.name)}")
    return ir.Map(((loop.name, loop.span),), loop.body, origin=origin, was_loop=True)
