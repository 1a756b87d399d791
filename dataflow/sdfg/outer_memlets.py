"""The memlet outside one map or one nested graph, from those just inside it."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import ONE, Facts, Span, multiplied, symbols_among, var
from dataflow.compiler.algebra.assumptions import Assumptions, joined, margins
from dataflow.compiler.algebra.counting import recentred
from dataflow.compiler.algebra.nest import Axis
from dataflow.compiler.algebra.regions import Pattern
from dataflow.compiler.analysis.movement import Count, Movement
from dataflow.data import Data
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, MapEntry, MapExit, Node
from dataflow.subsets import Range, wide_axes
from dataflow.symbolic import Symbolic, assumptions_in

if TYPE_CHECKING:
    from dataflow.sdfg.state import SDFGState


def propagate_memlet(
    dfg_state: SDFGState,
    memlet: Memlet,
    scope_node: MapEntry | MapExit,
    union_inner_edges: bool,
    arr: Data | None = None,
    connector: str | None = None,
) -> Memlet:
    """A new memlet for outside a map's entry or exit, from one inside it.

    With `union_inner_edges`, it also stands for the other inner edges with the same container, or for those at
    `connector`. `arr` is the container's descriptor, if the graph does not have it.
    """
    if not isinstance(scope_node, MapEntry | MapExit):
        raise TypeError(f"a memlet is propagated through a map's entry or exit, not through {scope_node!r}")
    if memlet.is_empty():
        return Memlet()
    if arr is None and memlet.data not in dfg_state.sdfg.arrays:
        raise KeyError(f"the memlet {memlet} names no container of the graph. Declare it, or pass its descriptor.")
    inner = [memlet]
    if union_inner_edges:
        reads = isinstance(scope_node, MapEntry)
        for edge in dfg_state.out_edges(scope_node) if reads else dfg_state.in_edges(scope_node):
            is_there = connector in (None, edge.src_conn if reads else edge.dst_conn)
            if is_there and edge.data.data == memlet.data:
                inner.append(edge.data)
        if memlet in inner[1:]:  # it is one of the edges, or a copy of one
            del inner[inner.index(memlet, 1)]
    return across(dfg_state, scope_node, inner, True, descriptor=arr)


def propagate_subset(
    memlets: Sequence[Memlet],
    arr: Data,
    params: Sequence[Any],
    rng: Range,
    defined_variables: Iterable[Any] | None = None,
    use_dst: bool = False,
) -> Memlet:
    """One memlet for all that the memlets access while the parameters go through a range.

    Other symbols are fixed. If `defined_variables` is given, only they are, with those of the shape and the range.
    """
    names, rng = [str(param) for param in params], Range(rng)
    if len(names) != len(rng):
        raise ValueError(f"the range [{rng}] has {len(rng)} dimensions, but the parameters are {names}")
    inner = [_side(memlet, arr, use_dst) for memlet in memlets if not memlet.is_empty()]
    if not inner:
        return Memlet()
    varying: set[str] = set()
    if defined_variables is not None:
        fixed = {*map(str, defined_variables), *names, *rng.free_symbols, *arr.symbol_types}
        varying = set().union(*(memlet.free_symbols for memlet in inner)) - fixed
    result, known = Memlet.from_memlet(inner[0]), joined(rng.assumptions, assumptions_in(arr.shape))
    _repeat(result, inner, arr, _axes(sorted(varying), names, rng), known, ())
    return result


def _side(memlet: Memlet, descriptor: Data, use_dst: bool) -> Memlet:
    """The memlet as it is at one of its ends."""
    side = Memlet.from_memlet(memlet)
    if memlet.other_subset is not None or memlet.subset is None:
        side.subset = (memlet.dst_subset if use_dst else memlet.src_subset) or Range.from_array(descriptor)
        side.other_subset = None
    if len(side.subset or ()) != len(descriptor.shape):
        raise ValueError(f"the memlet {side} does not have the {len(descriptor.shape)} dimensions of its container")
    return side


def across(
    state: SDFGState,
    scope: Node,
    inner: Sequence[Memlet],
    propagate: bool,
    outside: Node | None = None,
    descriptor: Data | None = None,
) -> Memlet:
    """The memlet outside a map for those inside it. It is worked out when it is first looked at."""
    assert isinstance(scope, MapEntry | MapExit)
    result, arrays = Memlet.from_memlet(inner[0]), state.sdfg.arrays
    if result.is_empty() or not propagate:
        return result
    if isinstance(outside, AccessNode) and outside.data != result.data and outside.data in arrays:
        result.data, result.subset = outside.data, result.other_subset or Range.from_array(arrays[outside.data])
        inner = [result]
    result.other_subset, result._names_source = None, isinstance(scope, MapEntry)
    descriptor = arrays.get(result.data or "") if descriptor is None else descriptor
    ranks = {len(one.subset or ()) for one in inner if one.movement is None}
    if descriptor is None or not ranks <= {len(descriptor.shape)}:
        return result  # validation will say what is wrong
    fed = [name for name in _entry_of(state, scope).in_connectors if not name.startswith("IN_")]
    known = joined(scope.range.assumptions, state.sdfg.assumptions)
    _repeat(result, inner, descriptor, _axes(fed, scope.params, scope.range), known, arrays.keys())
    return result


def _repeat(
    result: Memlet,
    inner: Sequence[Memlet],
    descriptor: Data,
    axes: tuple[Axis, ...],
    assumptions: Assumptions,
    containers: Container[str],
) -> None:
    """Make `result` stand for the accesses of the inner memlets, in each iteration of the axes."""
    patterns: list[Pattern] = []
    counts: list[Count] = []
    ranges = [span for _, span in axes if span is not None]
    for memlet in inner:
        if not _reads_data(ranges) and memlet.is_as_propagated and _can_repeat(movement := memlet.movement, axes):
            assert isinstance(movement, Movement)
            patterns += [replace(pattern, axes=(*axes, *pattern.axes)) for pattern in movement.patterns]
            counts += [replace(count, axes=(*axes, *count.axes)) for count in movement.counts]
            continue
        assert memlet.subset is not None
        spans, assumptions = memlet.subset.spans, joined(assumptions, memlet.subset.assumptions)
        own = Pattern.of_box(spans)
        if _reads_data((*spans, *ranges)) or any(name in containers for name in own.free_symbols):
            patterns.append(replace(Pattern.of_box(descriptor.box), certain=False))
            counts.append(Count((), None))
            continue
        uses_all = memlet.count is None or recentred(memlet.count) == recentred(multiplied(memlet.subset.sizes))
        patterns.append(Pattern((*axes, *own.axes), own.index, certain=uses_all and not memlet.dynamic))
        if memlet.count is None:
            counts.append(Count(patterns[-1].axes, ONE, memlet.dynamic))
        else:
            counts.append(Count(axes, None if memlet.dynamic and memlet.count == 0 else memlet.count, memlet.dynamic))
    bound = {name for pattern in patterns for name, _ in pattern.axes}
    assumptions = {name: kinds for name, kinds in assumptions.items() if name not in bound}
    facts = Facts().given(*margins(assumptions))
    result.propagated(Movement(tuple(patterns), tuple(counts), descriptor.box, facts), assumptions=assumptions)


def _can_repeat(movement: object, axes: tuple[Axis, ...]) -> bool:
    """Whether the accesses behind a propagated memlet can be put in more loops, which loses less than its subset."""
    if not isinstance(movement, Movement):
        return False
    inner_names = {name for pattern in movement.patterns for name, _ in pattern.axes}
    spans = [span for _, span in axes if span is not None]
    is_renamed = any("@" in name for name in movement.free_symbols)
    return not is_renamed and inner_names.isdisjoint({name for name, _ in axes} | symbols_among(*spans))


def _reads_data(spans: Sequence[Span]) -> bool:
    return any(atom.kind == "element" for span in spans for end in span if not end.is_plain for atom in end.atoms())


def _axes(unknowns: Iterable[str], params: Sequence[str], ranges: Range) -> tuple[Axis, ...]:
    axes: list[Axis] = [(name, None) for name in unknowns]
    for param, span in zip(params, ranges.spans, strict=False):
        if span.tile == 1:
            axes.append((param, span))
        else:
            position = f"{param}@position"
            axes += [(position, Span.of_size(span.size)), (param, Span.point(span.at(var(position))))]
    return tuple(axes)


def _entry_of(state: SDFGState, scope: MapEntry | MapExit) -> Node:
    if isinstance(scope, MapEntry):
        return scope
    return next((n for n in reversed(state._incoming) if isinstance(n, MapEntry) and n.map is scope.map), scope)


def unsqueeze_memlet(
    internal_memlet: Memlet,
    external_memlet: Memlet,
    preserve_minima: bool = False,
    use_src_subset: bool = False,
    use_dst_subset: bool = False,
    internal_offset: Sequence[Symbolic] | None = None,
    external_offset: Sequence[Symbolic] | None = None,
) -> Memlet:
    """A memlet of a nested graph in the coordinates of the container outside, whose window the other memlet gives.

    The inner array is taken to step as the window does, with or without its dimensions of size 1. With
    `preserve_minima`, the result starts where the window does. The window already allows for `external_offset`.
    """
    uses_other = internal_memlet.other_subset is not None and (use_src_subset or use_dst_subset)
    chosen = internal_memlet.src_subset if use_src_subset else internal_memlet.dst_subset
    given, window = chosen if uses_other else internal_memlet.subset, external_memlet.window
    if given is None or window is None:
        raise ValueError(f"both {internal_memlet!r} and {external_memlet!r} need a subset")
    part = given.offset_new(internal_offset)
    rest = internal_memlet.other_subset if given is internal_memlet.subset else internal_memlet.subset
    if len(part) not in (len(window), len(wide_axes(window.spans))):
        spare = [axis for axis, span in enumerate(part.spans) if span.size == 1 and span.first == 0]
        wide = len(wide_axes(window.spans))
        rank = wide if len(part) - len(spare) <= wide else len(window)
        part.pop(spare[: max(0, len(part) - rank)])
    try:
        subset = window.compose(part)
    except ValueError as error:
        raise NotImplementedError(f"cannot tell where {internal_memlet} lies in {external_memlet}: {error}") from None
    if preserve_minima:
        subset.spans = tuple(s._replace(first=w.first) for s, w in zip(subset.spans, window.spans, strict=True))
    result = Memlet.from_memlet(internal_memlet)
    result.data, result.subset, result.other_subset = external_memlet.data, subset, rest
    result._names_source ^= given is not internal_memlet.subset
    if internal_memlet.count is not None or preserve_minima:
        result.volume = internal_memlet.accesses
    return result
