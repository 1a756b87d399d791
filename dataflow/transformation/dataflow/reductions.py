"""Transformations of reductions: of `Reduce` nodes, and of memlets with a `wcr`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from codegen.expr import Const, identity
from dataflow.compiler.algebra import Poly, Span, var
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.analysis.sites import Sites
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import container_of, containers_in
from dataflow.compiler.ir.traversal import element_of, replace_each, walk
from dataflow.compiler.rewrites import fusion, storage
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, quoted, require
from dataflow.nodes import AccessNode, LibraryNode, MapEntry, MapExit, NestedSDFG, Tasklet
from dataflow.sdfg.transition import python_text
from dataflow.subsets import wide_axes
from dataflow.transformation.base import Match
from dataflow.transformation.dataflow.tasklets import only_copies
from dataflow.transformation.queries import position_of, require_allocated, rewrite, rewrite_map, spliced, users_of
from dataflow.transformation.steps import (
    connector_of,
    is_point,
    joined,
    new_map,
    new_step,
    new_touch,
    touches_of,
    wcr_of,
)
from dataflow.transformation.transformation import PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

_COMBINING = {
    "add": "a + b", "multiply": "a * b", "minimum": "min(a, b)", "maximum": "max(a, b)", "bitwise_and": "a & b",
    "bitwise_or": "a | b", "bitwise_xor": "a ^ b",
}  # fmt: skip


def _is_reduce(node: Any) -> bool:
    return isinstance(node, LibraryNode) and getattr(node, "kind", None) == "reduce"


def _filled(name: str, box: Box, value: Any, context: RewriteContext, like: list[ir.Region]) -> ir.Statement:
    """A map that sets every element of a box."""
    counters = {axis: context.fresh(f"o{axis}") for axis in wide_axes(box)}
    point = tuple(Span.point(s.at(var(counters[at])) if at in counters else s.first) for at, s in enumerate(box))
    node = Tasklet("initialise", [], ["out"], f"out = {python_text(value)}")
    step = new_step(node, [new_touch(name, point, True, "out")], like)
    return new_map("initialise", [(one, Span.of_size(box[at].size)) for at, one in counters.items()], step)


def _sweep(statement: ir.Statement, name: str, context: RewriteContext) -> tuple[Box, dict[str, tuple[int, Poly]]]:
    """The box of a container whose every element a statement accesses once, and the dimension of each counter."""
    sites = [one for one in Sites(context.containers).of((statement,)) if one[0].accesses]
    match [(access, site) for access, site in sites if container_of(access) == name]:
        case [(ir.Load() | ir.Store(reduction=None) as access, site)] if site.certain:
            axes, index = {axis: span for axis, span in site.axes if span}, element_of(access).index
            solved = fusion.solved_axes(ir.Map(tuple(axes.items()), ()), index)
            if len(solved) == len(axes) and all(span.symbols.isdisjoint(axes) for span in axes.values()):
                moving = {dimension: axes[axis].shifted(by) for axis, (dimension, by) in solved.items()}
                return tuple(moving.get(dimension, Span.point(at)) for dimension, at in enumerate(index)), solved
    raise Refusal(f"each element of {quoted(name)} must be written once, and read once")


def _reduced_at_source(block: ir.Block, entry: Any, end: int, wcr: str | None, context: RewriteContext) -> ir.Block:
    """The map at `entry` reduces its values itself, as the statement at `end` did. That statement is left in front."""
    start, consumer = position_of(block, entry), block[end]
    require(len(touches_of(consumer)) == 2, "the reduction does more than combine the values of one array")
    name, target = (touch.container for touch in touches_of(consumer))
    require_allocated(name, block)
    require(users_of(name, block) == [start, end], f"{quoted(name)} is also used elsewhere")
    producer = block[start or 0]
    assert isinstance(producer, ir.Map)
    old, new = context.containers[name], context.containers[target]
    require(storage.is_movable(old, context) and old.dtype == new.dtype, f"{quoted(name)} is more than a way station")
    require(target not in containers_in((producer,)), f"the map also uses {quoted(target)}")
    (written, _), (read, solved) = _sweep(producer, name, context), _sweep(consumer, name, context)
    require(written == read, f"the map and the reduction do not cover the same part of {quoted(name)}")
    stores = [s for s in walk((consumer,)) if isinstance(s, ir.Store) and s.reduction and s.target.container == target]
    require(len(stores) == 1, "its result depends on the order of its values")

    def redirect(touch: ir.Touch) -> ir.Touch:
        if touch.container != name:
            return touch
        require(is_point(touch.box) and not touch.dynamic, f"the map does not write {quoted(name)} element by element")
        values = {axis: touch.box[dimension].first - by for axis, (dimension, by) in solved.items()}
        box = tuple(Span.point(at.subs(values)) for at in stores[0].target.index)
        return joined(replace(touch, container=target, box=box), connector_of(touch), wcr)

    def with_target(step: ir.Region) -> ir.Block:
        if step.kind == "graph" or all(touch.container != name for touch in touches_of(step)):
            return (step,)
        require(not isinstance(node := step.origin.element, NestedSDFG), f"a nested graph writes {quoted(name)}")
        touches = list(map(redirect, touches_of(step)))
        return (new_step(None if step.kind == "copy" else node, touches, [step]),)

    before, after = fusion.move_aside(producer, block[(start or 0) + 1 : end], consumer, context)
    return (
        *block[:start],
        *before,
        consumer,
        *replace_each((producer,), ir.Region, with_target),
        *after,
        *block[end + 1 :],
    )


def _producers(state: SDFGState, consumer: Any) -> Iterator[Match]:
    for array in (node for node in state.predecessors(consumer) if isinstance(node, AccessNode)):
        for edge in (edge for edge in state.in_edges(array) if isinstance(edge.src, MapExit) and edge.data.data):
            yield {"tasklet": state.memlet_path(edge)[0].src, "tmap_exit": edge.src, "in_array": array}


class MapReduceFusion(SingleStateTransformation):
    """A map combines its values as it makes them, instead of storing them for a `Reduce` node."""

    tasklet = PatternNode(Tasklet)
    tmap_exit = PatternNode(MapExit)
    in_array = PatternNode(AccessNode)
    reduce = PatternNode(LibraryNode)
    out_array = PatternNode(AccessNode)
    no_init = False
    """Whether the result is combined with what the output holds, whatever the node's identity."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state in sdfg.states():
            for edge in (edge for edge in state.edges() if _is_reduce(edge.src) and edge.data.data):
                ends = {"reduce": edge.src, "out_array": state.memlet_path(edge)[-1].dst}
                yield from (match | ends for match in _producers(state, edge.src))

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        node: Any = self.reduce

        def change(block: ir.Block, end: int, context: RewriteContext) -> ir.Block:
            step, result = block[end], touches_of(block[end])[-1]
            assert isinstance(step, ir.Region)
            require(node.accumulates or not result.reduces, "its result is combined once more")
            block = _reduced_at_source(block, graph.entry_node(self.tmap_exit), end, node.wcr, context)
            start: ir.Block = ()
            if not node.accumulates and not self.no_init:
                value = next(s.value for s in walk((step,)) if isinstance(s, ir.Store))
                value = value.value if isinstance(value, Const) else node.identity
                start = (_filled(result.container, result.box, value, context, [step]),)
            return spliced(block, next(at for at, one in enumerate(block) if one is step), start)

        rewrite(graph, node, change)


class MapWCRFusion(SingleStateTransformation):
    """`MapReduceFusion` for a reduction that is written as a map."""

    tasklet = PatternNode(Tasklet)
    tmap_exit = PatternNode(MapExit)
    in_array = PatternNode(AccessNode)
    rmap_out_entry = PatternNode(MapEntry)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state in sdfg.states():
            for node in (node for node in state.nodes() if isinstance(node, MapEntry)):
                yield from ({**match, "rmap_out_entry": node} for match in _producers(state, node))

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        def change(block: ir.Block, end: int, context: RewriteContext) -> ir.Block:
            nest = block[end]
            steps = [s for s in walk((nest,)) if isinstance(s, ir.Region) and s.kind != "graph"]
            dtype = context.containers[touches_of(nest)[0].container].dtype
            is_plain = len(steps) == 1 and (steps[0].kind == "copy" or only_copies(steps[0].origin.element, dtype))
            require(is_plain and touches_of(nest)[-1].reduces, "the second map does more than reduce")
            block = _reduced_at_source(
                block, graph.entry_node(self.tmap_exit), end, wcr_of(touches_of(nest)[-1]), context
            )
            return tuple(statement for statement in block if statement is not nest)

        rewrite(graph, self.rmap_out_entry, change)


class AccumulateTransient(SingleStateTransformation):
    """Each iteration of the outer map reduces into a buffer of its own, and combines that with `array` once."""

    repeats = False
    map_exit = PatternNode(MapExit)
    outer_map_exit = PatternNode(MapExit)
    array: str | None = None
    identity: Any = None
    """A hint: the buffer starts from the value that the reduction leaves any other unchanged by."""

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        rewrite_map(graph, graph.entry_node(self.outer_map_exit), self._change)

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        uses = context.accesses(nest.body)
        names = [name for name in sorted(uses.shared) if self.array in (None, ir.user_name(name))]
        found = [(name, how) for name in names if (how := uses.reduction_of(name))]
        require(found, f"the map does not only reduce into {self.array or 'any array'}, in an order that is free")
        name, reduction = found[0]
        allocation, _, *body, out = storage.local_buffer(nest, name, context, "trans_").body
        read, write = touches_of(out)
        start = identity(reduction, context.containers[name].dtype).value
        first = [_filled(read.container, read.box, start, context, [])] if start else []
        last = new_step(None, [read, joined(write, None, f"lambda a, b: {_COMBINING[reduction]}")])
        return replace(nest, body=(allocation, *first, *body, last))


class ReduceExpansion(SingleStateTransformation):
    """A map over the axes that a `Reduce` node keeps, around a node that reduces one line."""

    reduce = PatternNode(LibraryNode)
    create_in_transient = False
    create_out_transient = False
    """Whether the node works on buffers of the map."""
    reduce_implementation: str | None = None
    debug = False
    """These two are hints."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return ({"reduce": node} for state in sdfg.states() for node in state.nodes() if _is_reduce(node))

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        self.expand(sdfg, graph, self.reduce)

    def expand(self, sdfg: SDFG, graph: SDFGState, reduce_node: Any) -> None:
        rewrite(graph, reduce_node, self._change)

    def _change(self, block: ir.Block, position: int, context: RewriteContext) -> ir.Block:
        step, (read, write) = block[position], touches_of(block[position])
        assert isinstance(step, ir.Region)
        node, rank = step.origin.element, len(read.box)
        reduced = range(rank) if node.axes is None else [axis % rank for axis in node.axes]
        kept, results = [axis for axis in wide_axes(read.box) if axis not in reduced], wide_axes(write.box)
        require(kept, "it keeps no axis")
        is_alike = [read.box[axis].size for axis in kept] == [write.box[axis].size for axis in results]
        require(is_alike and read.container != write.container, "its output has another shape, or is its input")
        axes = [(context.fresh(f"o{axis}"), Span.of_size(read.box[axis].size)) for axis in kept]

        def one_line(touch: ir.Touch, moving: list[int]) -> ir.Touch:
            at = {axis: Span.point(touch.box[axis].at(var(name))) for axis, (name, _) in zip(moving, axes, strict=True)}
            return replace(touch, box=tuple(at.get(axis, span) for axis, span in enumerate(touch.box)), volume=None)

        inner = new_step(node, [one_line(read, kept), one_line(write, results)], [step], node.accumulates)
        nest = new_map("reduce", axes, inner)
        for touch, is_wanted in ((read, self.create_in_transient), (write, self.create_out_transient)):
            if is_wanted and isinstance(nest, ir.Map):
                nest = storage.local_buffer(nest, touch.container, context, "trans_")
        return spliced(block, position, nest)
