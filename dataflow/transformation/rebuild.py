"""Puts a lifted, transformed block back into a state."""

import copy
import itertools
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from dataflow import data
from dataflow.compiler.algebra import Poly, Span, var
from dataflow.compiler.algebra.poly import element
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import read_by, symbols_in, symbols_used, walk
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.dtypes import ScheduleType
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, Map, MapEntry, MapExit, NestedSDFG, Node
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.wiring import PRINTED, Scope
from dataflow.symbolic import to_sympy
from dataflow.transformation import nodes as remade
from dataflow.transformation.excerpt import reduced_outside
from dataflow.transformation.lift import Lifted, Viewed
from dataflow.transformation.steps import connector_of, corner, head_of, steps_by_container, touches_of, wcr_of

_LAYOUT = attrgetter("dtype", "shape", "strides", "offset", "lifetime")
_PARTED = "a value that is read from data would be parted from its map"


def rebuild_state(lifted: Lifted, block: ir.Block, state: SDFGState) -> None:
    """Make the block the content of a state. A refusal changes nothing, because copies are tried first."""
    reduced = reduced_outside(state.sdfg)
    for touch in (one for statement in block for one in touches_of(statement)) if reduced else ():
        name = lifted.names.get(touch.container)
        require(touch.reduces or name not in reduced, f"{name!r} is also reduced outside its graph. Inline that first.")
    if lifted.viewed:
        before, after = ([step for step in one if _viewed_in(lifted, step)] for one in (lifted.block, block))
        spelling = next(iter(lifted.viewed.values())).touch.origin.spelling
        require(before == after, f"{spelling} is part of a reshaped or transposed view")
    scratch = copy.copy(state.sdfg)
    scratch.arrays, scratch.symbols = dict(scratch.arrays), dict(scratch.symbols)
    _Builder(lifted, SDFGState(state.label, scratch), reuse=False).build(block)
    for old in {state, *lifted.states}:
        old.remove_nodes_from(old.nodes())
    _Builder(lifted, state, reuse=True).build(block)
    _restore_access_nodes(state, lifted.access_nodes)


def _viewed_in(lifted: Lifted, step: ir.Statement) -> list[Viewed]:
    keys = ((touch.origin.element, touch.writes) for touch in touches_of(step))
    return [lifted.viewed[key] for key in keys if key in lifted.viewed]


def _restore_access_nodes(state: SDFGState, spare: dict[tuple[str, bool], list[AccessNode]]) -> None:
    """Put the old access nodes in the places of the new ones, as far as they go."""
    old: dict[Node, Node] = {}
    for node in state.data_nodes():
        if waiting := spare.get((node.data, node.has_writes(state))):
            old[node] = twin = waiting.pop(0)
            twin.setzero, twin.in_connectors, twin.out_connectors = node.setzero, {}, {}
    nodes, edges = state.nodes(), state.edges()
    state.remove_nodes_from(nodes)
    state.add_nodes_from(old.get(node, node) for node in nodes)
    for edge in edges:
        source, target = old.get(edge.src, edge.src), old.get(edge.dst, edge.dst)
        state.add_edge(source, edge.src_conn, target, edge.dst_conn, edge.data)


class _Builder:
    def __init__(self, lifted: Lifted, state: SDFGState, reuse: bool) -> None:
        self.lifted, self.state, self.sdfg, self.reuse = lifted, state, state.sdfg, reuse
        self.labels = {entry.label for entry in lifted.exits}
        self.names = dict(lifted.names)
        self.values = {symbol: var(name) for symbol, name in lifted.names.items()}
        self.visible = set(lifted.symbols)
        self.containers = dict(lifted.context.containers)
        self.widened: dict[str, str] = {}
        """For each symbol that is a range's input in 64 bits, that input."""
        self.need_zeros: set[str] = set()
        self.originals: dict[Node, Node] = {}

    def build(self, block: ir.Block) -> None:
        for name in self.lifted.owned:
            del self.sdfg.arrays[name]
        self.block(block, Scope(self.state))
        for node in self.state.data_nodes():
            node.setzero = node.data in self.need_zeros

    def free_name(self, wish: str, also_taken: Iterable[str] = ()) -> str:
        base = ir.user_name(wish)
        names = (f"{base}_{n}" if n else base for n in itertools.count())
        taken = (self.sdfg.arrays, self.sdfg.constants, self.visible, set(also_taken))
        return next(name for name in names if not any(name in some for some in taken))

    def index(self, value: Poly) -> Poly:
        return value.subs(self.values)

    def subset(self, name: str, box: tuple[Span, ...]) -> list[Span]:
        offset = self.containers[name].offset
        return [span.shifted(-by).map(self.index) for span, by in zip(box, offset, strict=True)] or [Span.of_size(1)]

    def block(self, block: ir.Block, scope: Scope) -> None:
        loads: list[ir.Load] = []
        steps = steps_by_container(block)
        for position, statement in enumerate(block):
            if scope.entry is None and self.lifted.viewed:
                self.open_views(statement, scope)
            match statement:
                case ir.Allocate(container):
                    if container.name in steps:
                        self.declare(statement, steps[container.name], scope)
                case ir.Load():
                    loads.append(statement)
                case ir.Let(name, value):  # a range's input, widened to 64 bits
                    require(
                        loads and symbols_in(value) == {loads[-1].name},
                        f"the symbol {ir.user_name(name)!r} is given a value that is not a symbolic integer",
                    )
                    self.widened[name] = loads[-1].name
                case ir.Map():
                    used_later = (name for later in walk(block[position + 1 :]) for name in symbols_used(later))
                    inputs = {load.name for load in loads}
                    require(not loads or inputs.isdisjoint(self.widened.get(n, n) for n in used_later), _PARTED)
                    self.map(statement, loads, scope)
                    loads = []
                case ir.Region():
                    require(not loads, _PARTED)
                    self.read_indices(statement)
                    (self.copy if statement.kind == "copy" else self.node)(statement, scope)
                case _:
                    raise Refusal("the result cannot be drawn as one state")

    def open_views(self, step: ir.Statement, scope: Scope) -> None:
        """New access nodes for the views that stay, for one step to use."""
        views = {(self.names[view.container.name], one.writes): view for view, one in _viewed_in(self.lifted, step)}
        for (name, writes), view in views.items():
            base = view.target.container
            node = (scope.targets if writes else scope.latest)[name] = scope.access(name)
            memlet = Memlet(data=self.names[base], subset=self.subset(base, view.window))
            (scope.write if writes else scope.read)(self.names[base], node, "views", memlet)

    def memlets_of(self, region: ir.Region) -> list[ir.Touch]:
        """As they are drawn: on the view, where that stays."""
        touches, viewed = (s for s in region.body if isinstance(s, ir.Touch)), self.lifted.viewed
        return [one.touch if (one := viewed.get((t.origin.element, t.writes))) else t for t in touches]

    def declare(self, allocation: ir.Allocate, users: ir.Block, scope: Scope) -> None:
        container = self.containers[allocation.container.name] = allocation.container
        require(container.values is None, f"the constant {ir.user_name(container.name)!r} belongs to the graph inside")
        name = self.names[container.name] = self.free_name(container.name, self.sdfg.symbols)
        shape, strides, offset = (
            [to_sympy(self.index(v)) for v in part] for part in (container.shape, container.strides, container.offset)
        )
        descriptor: data.Data
        if container.kind == "stream":
            descriptor = data.Stream(container.dtype, 1, shape, True, offset=offset)
        elif container.kind == "array":
            descriptor = data.Array(container.dtype, shape, True, strides=strides, offset=offset)
        else:
            descriptor = data.Scalar(container.dtype, True)
        descriptor.debuginfo = allocation.origin.place
        if (old := self.lifted.owned.get(name)) is not None:
            descriptor.storage = old.storage
            if type(old) is type(descriptor) and _LAYOUT(old) == _LAYOUT(descriptor):
                descriptor = old
        self.sdfg.arrays[name] = descriptor
        scope.private.add(name)
        if scope.entry is None and (
            container.kind == "stream" or Flow(users, container, self.lifted.context.facts).reads_old_values
        ):
            self.need_zeros.add(name)

    def order(self, scope: Scope, head: Node, tail: Node, statement: ir.Statement) -> None:
        touches = [s for s in walk((statement,)) if isinstance(s, ir.Touch)]
        reads = {touch.container for touch in touches if not touch.writes}
        reads |= read_by((statement,)).intersection(self.names)
        writes = {t.container for t in touches if t.writes or self.containers[t.container].kind == "stream"}
        prints = [PRINTED] * any(s.has_outside_effects for s in walk((statement,)))
        scope.order(head, tail, sorted(self.names[n] for n in reads), [*sorted(self.names[n] for n in writes), *prints])

    def remade(self, node: Any) -> Any:
        """The node itself the first time, so that the user's references stay good; after that, copies."""
        if node not in self.originals:
            self.originals[node] = _clone(node)
            if self.reuse:
                return node
        else:
            remade.require_copyable(node)
        twin = _clone(self.originals[node])
        if isinstance(twin, NestedSDFG):
            twin.sdfg = copy.deepcopy(twin.sdfg)
        return twin

    def map(self, nest: ir.Map, loads: list[ir.Load], scope: Scope) -> None:
        outer_names = set(self.visible)
        for symbol in (*(load.name for load in loads), *(name for name, _ in nest.axes)):
            self.values[symbol] = var(name := self.free_name(symbol))
            self.visible.add(name)
        self.values |= {name: self.values[load] for name, load in self.widened.items() if load in self.values}
        params = [str(self.values[name]) for name, _ in nest.axes]
        entry, exit = self.ends(nest, params)
        inner = scope.enter(entry, exit)
        self.block(nest.body, inner)
        self.visible = outer_names
        for load in loads:
            name, connector = self.names[load.source.container], str(self.values[load.name])
            entry.add_in_connector(connector)
            subset = self.subset(load.source.container, tuple(map(Span.point, load.source.index)))
            scope.read(name, entry, connector, Memlet(data=name, subset=subset))
        scope.leave(inner)
        self.order(scope, entry, exit, ir.Labelled("", (*loads, nest)))

    def ends(self, nest: ir.Map, params: list[str]) -> tuple[MapEntry, MapExit]:
        """A map keeps its nodes and its hints. If it has become several, the others are copies with new labels."""
        old, spans = nest.origin.element, [span.map(self.index) for _, span in nest.axes]
        if not isinstance(old, MapEntry):
            old = MapEntry(Map(f"loop_{params[0]}", params, spans), nest.origin.place)
        if self.reuse and old not in self.originals:
            entry, exit = old, self.lifted.exits.get(old) or MapExit(old.map, old.debuginfo)
        else:
            entry = MapEntry(copy.copy(old.map), old.debuginfo)
            exit = MapExit(entry.map, old.debuginfo)
        if entry not in self.lifted.exits:
            labels = (f"{old.label}_{n}" if n else old.label for n in itertools.count())
            entry.label = next(label for label in labels if label not in self.labels)
        self.originals[old] = old
        self.labels.add(entry.label)
        if nest.schedule is not (ScheduleType.Unrolled if entry.unroll else entry.schedule.effective):
            entry.schedule, entry.unroll = nest.schedule, False
        entry.params, entry.range = params, spans
        for end in (entry, exit):
            end.in_connectors, end.out_connectors = {}, {}
        return entry, exit

    def read_indices(self, region: ir.Region) -> None:
        """What a node's memlets load is written in them as `k[i]`."""
        for statement in head_of(region):
            if isinstance(statement, ir.Load):
                name = statement.source.container
                at = corner(tuple(self.subset(name, tuple(map(Span.point, statement.source.index)))))
                self.values[statement.name] = element(self.names[name], *at)
            elif isinstance(statement, ir.Let) and not isinstance(statement.value, ir.Index):
                self.values[statement.name] = self.values[min(symbols_in(statement.value))]
        for name in (read_by(region.body[-1:]) - {touch.container for touch in touches_of(region)}) & self.names.keys():
            is_kept = self.names[name] == ir.user_name(name)
            require(is_kept, f"{region.origin.what} reads {ir.user_name(name)!r} by a name that would change")

    def symbols_of(self, region: ir.Region) -> dict[str, Poly]:
        named = (s for s in region.body if isinstance(s, ir.Let))
        return {ir.user_name(s.name): self.index(s.value.value) for s in named if isinstance(s.value, ir.Index)}

    def memlet(self, touch: ir.Touch, region: ir.Region) -> Memlet:
        wcr = wcr_of(touch)
        remade.require_same_reduction(wcr, self.symbols_of(region))
        volume = None if touch.volume is None else self.index(touch.volume)
        subset = self.subset(touch.container, touch.box)
        return Memlet(None, self.names[touch.container], subset, None, volume, touch.dynamic, wcr, touch.origin.place)

    def node(self, region: ir.Region, scope: Scope) -> None:
        node = self.remade(region.origin.element)
        remade.with_symbols(node, self.symbols_of(region), self.sdfg.arrays.keys())
        if not self.reuse and isinstance(node, NestedSDFG):
            node.sdfg = copy.copy(node.sdfg)  # adding it would take the real graph from its parent
        scope.add(node)
        for touch in self.memlets_of(region):
            connector, memlet = connector_of(touch), self.memlet(touch, region)
            remade.for_box(node, connector, touch.origin.element.data, touch.box, not touch.writes)
            join = scope.write if touch.writes else scope.read
            join(self.names[touch.container], node, connector, memlet)
        self.order(scope, node, node, region)

    def copy(self, region: ir.Region, scope: Scope) -> None:
        """A copy runs at the access node that it fills, or else at the one inside that it leaves the map from."""
        read, write = self.memlets_of(region)
        source, target, memlet = self.names[read.container], self.names[write.container], self.memlet(write, region)
        memlet.data, memlet.other_subset, memlet.subset = source, memlet.subset, self.subset(read.container, read.box)
        if scope.holds(target):
            node = scope.targets[target] = scope.targets.get(target) or scope.access(target)
            scope.read(source, node, None, memlet)
        else:
            node = scope.access(source)
            if not scope.holds(source):
                scope.read(source, node, None, Memlet(data=source, subset=memlet.subset))
            scope.write(target, node, None, memlet)
        self.order(scope, node, node, region)


def _clone(node: Node) -> Any:
    twin = copy.copy(node)
    twin.in_connectors, twin.out_connectors = node.in_connectors, node.out_connectors
    return twin
