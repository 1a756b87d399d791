"""Loop fusion and fission, branch merging, and producer inlining."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from codegen.expr import cast
from dataflow.compiler.algebra import ZERO, Poly, maximum, symbols_among, var
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import Relocation, containers_in, relocated, with_values
from dataflow.compiler.ir.traversal import axes_of, bound_by, bound_in, replace_each, symbols_used, walk
from dataflow.compiler.rewrites import legality
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, quoted, require, require_commute
from dataflow.compiler.rewrites.loops import expand, interchange
from dataflow.dtypes import ScheduleType

_MOST_PASSED = 64
"""Statements that a map is moved up past. Each later one is compared with all of them."""


def common_depth(first: ir.Map, second: ir.Map) -> int:
    """How many outer axes of the two take the same number of steps."""
    return len(_alignment(first, second))


def _alignment(first: ir.Map, second: ir.Map) -> dict[str, Poly]:
    """The second map's parameters in terms of the first's, step for step."""
    values: dict[str, Poly] = {}
    for (name, span), (other, given) in zip(first.axes, second.axes, strict=False):
        theirs = given.map(lambda end: end.subs(values))
        if span.steps != theirs.steps or span.step != theirs.step:
            break
        values[other] = var(name) - span.first + theirs.first
    return values


def move_aside(
    first: ir.Map, between: ir.Block, second: ir.Statement, context: RewriteContext
) -> tuple[ir.Block, ir.Block]:
    """Code motion that makes two maps neighbours: split what stands between them into what goes before and after.

    first; A; B; second   ->   A; first; second; B
    """
    before: ir.Block = ()
    after: ir.Block = ()
    from_data = context.accesses(tuple(filter(bound_by, between))).from_data
    for statement in between:
        # A check on symbols alone may fail early, as it does wherever checks are placed.
        may_fail_early = isinstance(statement, ir.Check) and from_data.isdisjoint(symbols_used(statement))
        try:
            require_commute((first, *after), (statement,), context, may_fail_early)
            before += (statement,)
        except Refusal:
            after += (statement,)
            require(len(after) <= _MOST_PASSED, "too much stands between them")
    if after:
        require_commute(after, (second,), context)
    return before, after


def fuse_deepest(first: ir.Map, second: ir.Map, context: RewriteContext) -> ir.Map:
    """Fuse over as many axes as is legal, interchanging the second map if it walks shared arrays in another order."""
    if first.schedule is ScheduleType.Default and (order := _matching_order(first, second, context)):
        with suppress(Refusal):
            return fuse(first, interchange(second, order, context), len(order), context)
    for depth in range(common_depth(first, second), 1, -1):
        with suppress(Refusal):
            return fuse(first, second, depth, context)
    return fuse(first, second, 1, context)


def _matching_order(first: ir.Map, second: ir.Map, context: RewriteContext) -> list[int] | None:
    """Another order for the second map's axes, in which each indexes the same dimensions as the first's does."""
    if len(first.axes) != len(second.axes) or len(first.axes) < 2:
        return None
    a, b = context.accesses(first.body), context.accesses(second.body)
    pairs = {
        (ours, theirs)
        for name in (a.shared & b.outside) | (a.read & b.shared)
        for dimension in range(len(context.containers[name].shape))
        for ours in _axes_indexing(first, a, name, dimension)
        for theirs in _axes_indexing(second, b, name, dimension)
    }
    matched, axes = dict(pairs), list(range(len(first.axes)))
    if len(set(matched.values())) < len(pairs):  # some axis has two partners
        return None
    unmatched = (axis for axis in axes if axis not in matched.values())
    order = [matched[axis] if axis in matched else next(unmatched) for axis in axes]
    return None if order == axes else order


def _axes_indexing(nest: ir.Map, body: AccessSummary, container: str, dimension: int) -> set[int]:
    symbols = symbols_among(*(use.element.index[dimension] for use in body.uses[container]))
    return {axis for axis, (name, _) in enumerate(nest.axes) if name in symbols}


def fuse(first: ir.Map, second: ir.Map, depth: int, context: RewriteContext) -> ir.Map:
    """Loop fusion, over the first `depth` axes. Legal if every dependence between the bodies stays in one iteration.

    for i: A(i); for j: B(j)   ->   for i: A(i); B(i)
    """
    require(0 < depth <= common_depth(first, second), "their ranges differ")
    require(first.schedule is second.schedule, "they have different schedules")
    require(not first.disjoint and not second.disjoint, "one is only known to be parallel as it stands")
    legality.require_same_failure((first,), (second,), context)
    lists = legality.lists_walked(first, context)
    require(lists == legality.lists_walked(second, context), "they do not walk the same list of active blocks")
    is_whole = depth == len(first.axes) == len(second.axes)
    written = context.accesses(first.body).shared | context.accesses(second.body).shared
    require(not lists or (is_whole and lists.isdisjoint(written)), "one of them makes a list of active blocks")
    first = expand(first, depth)
    moved = aligned_body(first, second, context)
    legality.require_same_iteration(first.axes, first.body, moved, context)
    return replace(first, body=(*first.body, *moved), was_loop=first.was_loop or second.was_loop)


def aligned_body(first: ir.Map, second: ir.Map, context: RewriteContext) -> ir.Block:
    """The second map's body, with its outer counters replaced by those of the first."""
    second, names = expand(second, len(first.axes)), {name for name, _ in first.axes}
    statements = context.accesses(second.body).statements
    captures = any(name in names for statement in statements for name, _ in axes_of(statement))
    counters = {name for name, _ in second.axes}
    resizes = any(not counters.isdisjoint(symbols_used(s)) for s in statements if isinstance(s, ir.Allocate))
    body = with_values(context.copy_of(second.body) if captures or resizes else second.body, _alignment(first, second))
    context.declare(body)
    return body


def merge_branches(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Branch merging: one branch for neighbours on one condition. Legal if what stands between them can go first.

    if c: A; x = e; if c: B   ->   x = e; if c: A; B
    """
    result: list[ir.Statement] = []
    last: int | None = None
    for statement in block:
        if isinstance(statement, ir.Branch) and last is not None:
            first, between = result[last], tuple(result[last + 1 :])
            assert isinstance(first, ir.Branch)
            with suppress(Refusal):
                require(first.condition == statement.condition, "their conditions differ")
                if not all(isinstance(one, ir.Let) for one in between):
                    require_commute((first,), between, context)
                both = ir.Branch(first.condition, first.body + statement.body, first.otherwise + statement.otherwise)
                result[last:] = (*between, both)
                last = len(result) - 1
                continue
        last = len(result) if isinstance(statement, ir.Branch) else last
        result.append(statement)
    return tuple(result)


def fission(nest: ir.Map, position: int, context: RewriteContext) -> ir.Block:
    """Loop fission: cut the body at `position`. Legal if every dependence between the parts stays in one iteration.

    for i: t = A(i); B(t)   ->   for i: t[i] = A(i); for i: B(t[i])
    """
    allocations = [statement for statement in nest.body if isinstance(statement, ir.Allocate)]
    first, second = (
        tuple(s for s in part if not isinstance(s, ir.Allocate))
        for part in (nest.body[:position], nest.body[position:])
    )
    require(first and second, "its body has only one part")
    passing = legality.names_declared(first) & legality.names_used(context.accesses(second))
    require(not passing, "a value passes between the parts without a container")
    in_first, in_second = containers_in(first), containers_in(second)
    widened = []
    for allocation in allocations:
        if (name := allocation.container.name) in in_first and name in in_second:
            new, place = _expand_array(allocation.container, nest, context)
            first, second = (relocated(part, name, new.name, place) for part in (first, second))
            widened.append(ir.Allocate(new, allocation.origin))
    first, second = (
        (*(a for a in allocations if a.container.name in containers_in(part)), *part) for part in (first, second)
    )
    legality.require_same_iteration(nest.axes, first, second, context)
    return (*widened, replace(nest, body=first), replace(nest, body=second))


def _expand_array(old: ir.Container, nest: ir.Map, context: RewriteContext) -> tuple[ir.Container, Relocation]:
    """Array expansion: a container with room for each iteration's copy of `old`, and where the elements go in it."""
    each = () if all(size == 1 for size in old.shape) else old.shape
    shape, what = (*(context.facts.simplify(maximum(0, span.steps)) for _, span in nest.axes), *each), quoted(old.name)
    require(old.kind != "stream" and old.name not in context.pinned, f"{what} cannot be given more dimensions")
    require(symbols_among(*shape).isdisjoint(dict(nest.axes)), f"the size of {what} would depend on the iteration")
    new = context.new_array(old.name, old.dtype, shape, offset=(ZERO,) * len(shape))
    steps = tuple((var(axis) - span.first) // span.step for axis, span in nest.axes)
    return new, lambda index: (*steps, *index[: len(each)])


def recompute(
    producer: ir.Map, consumers: Sequence[ir.Block], is_written: Callable[[str], bool], context: RewriteContext
) -> list[ir.Block]:
    """Producer inlining: the consumers compute each element that they would load from the map. This fuses stencils.

    for i: T[i] = f(A[i]); for j: B[j] = T[j] + T[j + 1]   ->   for j: B[j] = f(A[j]) + f(A[j + 1])

    Legal if the map computes every element that they load, and neither `T` nor `A` changes meanwhile. `is_written`
    says whether anything after the map, up to and including the last consumer, writes a container.
    """
    *steps, store = producer.body or (None,)
    plain = all(isinstance(step, ir.Let | ir.Load) for step in steps)
    if not plain or not isinstance(store, ir.Store) or store.reduction is not None:
        raise Refusal("the first does more than compute one value")
    name, container = store.target.container, context.containers[store.target.container]
    require_recomputable(producer, name, is_written, context)
    solved = solved_axes(producer, store.target.index)
    require(len(solved) == len(producer.axes), "the first does not write one element for each iteration")
    legality.require_written_first((producer, *chain.from_iterable(consumers)), name, context)

    def inline(load: ir.Load) -> ir.Block:
        if load.source.container != name:
            return (load,)
        values = {axis: load.source.index[at] - shift for axis, (at, shift) in solved.items()}
        *copy, last = with_values(context.copy_of(producer.body), values)
        assert isinstance(last, ir.Store)
        return *copy, ir.Let(load.name, cast(last.value, container.dtype))

    return [replace_each(block, ir.Load, inline) for block in consumers]


def require_recomputable(
    producer: ir.Map, name: str, is_written: Callable[[str], bool], context: RewriteContext
) -> None:
    """The map would fill the container alike if it ran later."""
    container, inputs = context.containers[name], context.accesses(producer.body).read
    require(container.kind != "stream" and container.pages is None and not container.is_structure, "it is not an array")
    require(not any(map(is_written, (name, *inputs))) and name not in inputs, "the second changes what the first reads")


def solved_axes(nest: ir.Map, index: tuple[Poly, ...]) -> dict[str, tuple[int, Poly]]:
    """For each parameter that indexes a dimension by itself, that dimension, and with what shift."""
    inner = {name for statement in walk((nest,)) for name, _ in axes_of(statement)} | bound_in(nest.body)
    inner.update(map(ir.view_axis, range(len(index))))
    return {
        name: (at, value - var(name))
        for name, _ in nest.axes
        for at, value in enumerate(index)
        if name in value.symbols and (value - var(name)).symbols.isdisjoint(inner)
    }
