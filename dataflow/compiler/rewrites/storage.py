"""Rewrites of where values are kept."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from typing import TypeVar

from dataflow.compiler.algebra import ONE, ZERO, Facts, Poly, Span, branches, maximum, regions, symbols_among, var
from dataflow.compiler.algebra.boxes import any_point, holds
from dataflow.compiler.algebra.extremes import greatest
from dataflow.compiler.algebra.nest import normalise
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.analysis.sites import Sites
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import Relocation, container_of, containers_in, relocated
from dataflow.compiler.ir.traversal import axes_of, bound_by, element_of, shared_in, symbols_used
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, quoted, require, require_written_first
from dataflow.dtypes import ScheduleType

AnyLoop = TypeVar("AnyLoop", bound=ir.Map | ir.Loop)


def is_movable(container: ir.Container, context: RewriteContext) -> bool:
    """Whether a rewrite may change the container's layout."""
    is_plain = container.kind in ("array", "scalar") and container.values is None and container.pages is None
    return is_plain and container.name not in context.pinned


def touched(block: ir.Block, name: str, context: RewriteContext) -> Box:
    """A box around all that one run of the block touches of a container, memlets included."""
    sites, patterns = Sites(context.containers), []
    for statement, site in sites.of(block):
        if container_of(statement) == name:
            if isinstance(statement, ir.Touch):
                patterns.append(next(sites.stages(statement, site)).pattern)
            elif isinstance(statement, ir.Load | ir.Store):
                patterns.append(sites.pattern(site.axes, element_of(statement).index, (), site.certain))
    box = regions.hull(patterns, context.containers[name].box, context.facts)
    return tuple(Span(span.first, span.last) for span in box)


def buffer_for(old: ir.Container, box: Box, name: str, context: RewriteContext, loop: ir.Statement) -> ir.Container:
    """As large as the box is in any iteration, if that is known, so that its size is a constant where it can be."""
    nest = normalise(axes_of(loop), [span.size for span in box], Facts())
    shape = []
    for size, value in zip((span.size for span in box), nest.values, strict=True):
        bound = greatest(value, nest).value or size
        constants = [part for part in branches(bound, "min") if part.is_constant]
        shape.append(context.facts.simplify(maximum(0, constants[0] if constants else bound)))
    return context.new_array(name, old.dtype, tuple(shape), kind=old.kind, offset=(ZERO,) * len(shape))


def from_corner(box: Box) -> Relocation:
    return lambda index: tuple(at - span.first for at, span in zip(index, box, strict=True))


def privatise(allocation: ir.Allocate, loop: AnyLoop, context: RewriteContext) -> AnyLoop:
    """Privatisation and array contraction: a transient moves into its only loop, and shrinks to one iteration's part.

    allocate T[N]; for i: T[i] = f(i); S(T[i])   ->   for i: allocate t; t = f(i); S(t)

    Legal if no iteration reads what another wrote.
    """
    old, within = allocation.container, context.inside(loop)
    require(is_movable(old, context), f"the layout of {quoted(old.name)} must stay")
    try:
        require_written_first(loop.body, old.name, within)
        zeroed = False
    except Refusal:
        if any(context.accesses(loop.body).about(old.name).all_dependences(axes_of(loop), context.facts)):
            raise
        zeroed = allocation.zeroed
    box = touched(loop.body, old.name, within)
    pinned_down = symbols_among(*(span for span in box if span.first == span.last))
    require(not zeroed or all(name in pinned_down for name, _ in axes_of(loop)), "each iteration would clear too much")
    new = buffer_for(old, box, old.name, context, loop)
    body = relocated(loop.body, old.name, new.name, from_corner(box))
    return replace(loop, body=(ir.Allocate(new, allocation.origin, zeroed), *body))


def hoist(loop: ir.Loop | ir.Repeat, position: int) -> ir.Block:
    """Loop-invariant code motion for the allocation at `position`. Legal if its size is fixed and it needs no zeros.

    loop: allocate T; S   ->   allocate T; loop: S
    """
    allocation = loop.body[position]
    assert isinstance(allocation, ir.Allocate)
    varying = {name for name, _ in axes_of(loop)} | {bound_by(statement) for statement in loop.body}
    require(not allocation.zeroed, "each iteration needs its zeros")
    require(allocation.container.name not in shared_in(loop.body), "Python may keep each iteration's")
    require(varying.isdisjoint(symbols_used(allocation)), "its size changes between iterations")
    return allocation, replace(loop, body=(*loop.body[:position], *loop.body[position + 1 :]))


def save_broadcasts(nest: ir.Map, names: set[str], context: RewriteContext) -> tuple[ir.Block, ir.Map]:
    """Copy what many iterations read alike from `names`, which removes an anti-dependence that prevents fusion.

    for i, j: S(A[k, j])   ->   for j: T[j] = A[k, j]; for i, j: S(T[j])

    Gives the copying statements, which may be none, and the new map.
    """
    accesses, counters = context.accesses(nest.body), {name for name, _ in nest.axes}
    if any(span.step != 1 or not counters.isdisjoint(span.symbols) for _, span in nest.axes):
        return (), nest
    saved: list[ir.Statement] = []
    body = list(nest.body)
    for position, load in enumerate(takewhile(lambda s: isinstance(s, ir.Let | ir.Load | ir.Store), nest.body)):
        if not isinstance(load, ir.Load) or load.source.container not in names - accesses.shared:
            continue
        needs, old = symbols_used(load), context.containers[load.source.container]
        if counters <= needs or not needs.isdisjoint(accesses.locals) or old.kind == "stream" or old.is_structure:
            continue
        moving = [(name, span) for name, span in nest.axes if name in needs]
        shape = tuple(context.facts.simplify(maximum(0, span.steps)) for _, span in moving)
        new = context.new_array(old.name, old.dtype, shape)
        element = ir.Element(new.name, tuple(var(name) - span.first for name, span in moving))
        # If one of the other axes is empty, nothing has said that the element is there.
        once = [(n, span.part(span.first, span.first)) for n, span in nest.axes if n not in needs]
        value = replace(load, name=context.fresh(load.name))
        copying = (value, ir.Store(element, ir.reference(value.name, value.dtype)))
        saved.append(ir.Allocate(new, nest.origin))
        saved.append(ir.Map((*once, *moving), copying, ScheduleType.Sequential, nest.origin))
        body[position] = replace(load, source=element)
    return tuple(saved), replace(nest, body=tuple(body))


def _copy(source: str, target: str, box: Box, corners: tuple[Box, Box], context: RewriteContext) -> ir.Statement:
    """A copy between two boxes, in the form that a graph's copy edge has in the IR."""
    names, value = [context.fresh("k") for _ in box], context.fresh("value")
    origin, dtype = ir.Origin(f"the copy from {quoted(source)}"), context.containers[source].dtype
    read, write = (
        ir.Element(name, tuple(span.first + var(k) for span, k in zip(corner, names, strict=True)))
        for name, corner in zip((source, target), corners, strict=True)
    )
    axes = tuple((name, Span.of_size(span.size)) for name, span in zip(names, box, strict=True))
    touches = (
        ir.Touch(name, corner, name == target, None, False, False, (), origin)
        for name, corner in zip((source, target), corners, strict=True)
    )
    nest = ir.Map(axes, (ir.Load(value, read, dtype), ir.Store(write, ir.reference(value, dtype))), origin=origin)
    return ir.Region("copy", (*touches, nest), origin)


def require_in_bounds(box: Box, container: ir.Container, context: RewriteContext) -> None:
    point, facts = any_point(box, context.facts)
    in_bounds = all(holds(limit, at, facts) for limit, at in zip(container.box, point, strict=True))
    require(in_bounds, f"its part of {quoted(container.name)} is not proved to be in bounds")


def local_buffer(nest: ir.Map, name: str, context: RewriteContext, prefix: str) -> ir.Map:
    """Local storage: each iteration works on its own copy of what it touches of a container, which must be in bounds.

    for I: S(A[I:I+8])   ->   for I: L = A[I:I+8]; S(L); A[I:I+8] = L
    """
    old, within, accesses = context.containers[name], context.inside(nest), context.accesses(nest.body)
    what = quoted(name)
    require(is_movable(old, context), f"the layout of {what} must stay")
    box = touched(nest.body, name, within)
    new = buffer_for(old, box, prefix + name, context, nest)
    own = tuple(Span.of_size(span.size) for span in box)
    flow = Flow(nest.body, old, within.facts)
    needs_old_values = flow.reads_old_values or not flow.overwrites(box, within.facts)
    require_in_bounds(box, old, within)
    before = [_copy(name, new.name, box, (box, own), context)] if needs_old_values else []
    after = [_copy(new.name, name, box, (own, box), context)] if name in accesses.shared else []
    body = relocated(nest.body, name, new.name, from_corner(box))
    return replace(nest, body=(ir.Allocate(new), *before, *body, *after))


def bypass_copy(block: ir.Block, position: int, transient: str, context: RewriteContext) -> ir.Block:
    """Copy propagation, for a copy to or from all of a transient. Legal if the other end is left alone meanwhile.

    T = ...; B = T   ->   B = ...            T = A; S(T)   ->   S(A)
    """
    copy = block[position]
    if not isinstance(copy, ir.Region) or copy.kind != "copy":
        raise Refusal("it is not a copy")
    source, target = (statement for statement in copy.body if isinstance(statement, ir.Touch))
    own, other = (source, target) if source.container == transient else (target, source)
    spare, kept = context.containers[transient], context.containers[other.container]
    what = quoted(transient)
    may_move = is_movable(spare, context) and kept.kind != "stream" and kept is not spare
    require(may_move, f"the layout of {what} must stay")
    is_plain = own.box == spare.box and spare.dtype == kept.dtype and not target.reduces
    require(is_plain, f"it is not a plain copy of all of {what}")
    wide, other_wide = ([axis for axis, span in enumerate(end.box) if span.size != 1] for end in (own, other))
    alike = [own.box[axis].size for axis in wide] == [other.box[axis].size for axis in other_wide]
    require(alike and all(span.step == span.tile == ONE for span in other.box), "the copy changes the shape")
    users = [at for at, s in enumerate(block) if at != position and transient in containers_in((s,))]
    start, end = min([position, *users]), max([position, *users])
    rest = context.accesses((*block[start:position], *block[position + 1 : end + 1]))
    if own is source:
        require(end == position, f"{what} is used again after the copy")
        require(other.container not in rest.outside, f"{quoted(kept.name)} is in use before the copy")
        require_written_first(block[start : end + 1], transient, context)
    else:
        require(start == position and transient not in rest.shared, f"{what} does not only hold the copy")
        require(other.container not in rest.shared, f"{quoted(kept.name)} changes while the copy is in use")

    def place(index: tuple[Poly, ...]) -> tuple[Poly, ...]:
        moving = dict(zip(other_wide, (index[axis] for axis in wide), strict=True))
        return tuple(span.first + moving.get(axis, ZERO) for axis, span in enumerate(other.box))

    return relocated((*block[:position], *block[position + 1 :]), transient, kept.name, place)
