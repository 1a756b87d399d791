"""One state as IR: each map becomes a loop around its nodes, and each node gets the memlets that reach it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from dataflow import data
from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, multiplied, var
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import symbols_used
from dataflow.compiler.python import typed
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.typed import CodeError, Typed, converted
from dataflow.dtypes import Language, ScheduleType
from dataflow.nodes import AccessNode, LibraryNode, MapEntry, MapExit, NestedSDFG, Node, Tasklet
from dataflow.sdfg import paths
from dataflow.sdfg.graph import MultiConnectorEdge as Edge
from dataflow.sdfg.node_order import execution_order
from dataflow.sdfg.to_ir import copies
from dataflow.sdfg.to_ir.c_tasklets import CTasklet
from dataflow.sdfg.to_ir.free_symbols import range_inputs
from dataflow.sdfg.to_ir.graph_scope import GraphScope, Names, blaming, error_for, origin_of
from dataflow.sdfg.to_ir.ports import Port
from dataflow.sdfg.to_ir.site import Site
from dataflow.sdfg.to_ir.tasklets import TaskletCode
from dataflow.sdfg.to_ir.views import laid_over

if TYPE_CHECKING:
    from dataflow.sdfg.state import SDFGState

Nest = Callable[[NestedSDFG, "StateTranslator", Scope], None]


class StateTranslator:
    def __init__(self, state: SDFGState, graph: GraphScope, transients: dict[object, list[str]], nest: Nest) -> None:
        self.state, self.graph, self.emitter = state, graph, graph.emitter
        self.transients, self.nest = transients, nest
        self.enclosing = graph.job.outlines.scopes(state)
        self.order = execution_order(state, self.enclosing)
        self.scopes: dict[MapEntry | None, Scope] = {}
        self.carried: dict[tuple[Node, str | None], ir.Element] = {}
        """Where the values are that pass between tasklets without a container."""

    def translate(self, scope: Scope) -> None:
        with self.emitter.nested() as block:
            self.run(None, scope)
        self.emitter.emit(ir.Region("state", tuple(block), origin_of(f"state {self.state.label!r}", self.state)))

    def run(self, entry: MapEntry | None, scope: Scope) -> None:
        self.scopes[entry] = scope
        for node in self.order[entry]:
            if isinstance(node, AccessNode):
                self.copies_at(node, scope)
                continue
            origin = origin_of(node.describe(), node)
            self.graph.job.note_symbols(node, scope)
            outer_block: list[ir.Statement] = []
            with blaming(origin), self.emitter.nested(origin) as block:
                kind = self.node(node, scope, outer_block)
            self.emitter.block += [*outer_block, ir.Region(kind, tuple(block), origin)]
        if entry is not None:
            self.copies([edge for edge in self.state.data_edges(entry)[1] if isinstance(edge.dst, MapExit)], scope)

    def node(self, node: Node, scope: Scope, outer_block: list[ir.Statement]) -> ir.RegionKind:
        match node:
            case MapEntry():
                self.map(node, scope)
                return "map"
            case Tasklet():
                outer_block += self.tasklet(node, scope)
                return "tasklet"
            case NestedSDFG():
                self.nest(node, self, scope)
                return "nested"
            case LibraryNode():
                self.library_node(node, scope)
                return node.region
        raise CodeError(f"a {type(node).__name__} cannot be compiled")

    # Memlets

    def container_at(self, node: Node, name: str) -> ir.Container:
        """The container that a path ends in. A view is declared here and now."""
        if not isinstance(node, AccessNode) or not isinstance(self.graph.sdfg.arrays.get(node.data), data.View):
            return self.graph.container(name)
        edge = paths.view_edges(self.state, node)[0]
        path = self.state.memlet_path(edge)
        base_node = path[0].src if edge.dst is node else path[-1].dst
        base, scope = self.container_at(base_node, base_node.data), self.scopes[self.enclosing[node]]
        subset = edge.data.window if edge.data.data == base_node.data else edge.data.other_subset
        window = base.box if subset is None else Names(self.graph, scope).box(subset.spans, base)
        view = self.graph.describe(node.data, node.desc(self.state), scope)
        self.declare_view(
            self.graph, view, base, window, origin_of(node.describe(), edge, str(edge.data)), (path, path)
        )
        if edge.src is node and (wcr := paths.reduction_along(self.state, edge)) is not None:
            self.graph.reductions[view.name] = wcr
        return view

    def declare_view(
        self,
        inner: GraphScope,
        view: ir.Container,
        base: ir.Container,
        window: Box,
        origin: ir.Origin,
        routes: tuple[list[Edge], list[Edge]],
        meanings: dict[str, Poly] | None = None,
    ) -> None:
        name, under = ir.user_name(view.name), ir.user_name(base.name)
        if view.dtype != base.dtype or (view.kind == "stream") != (base.kind == "stream"):
            raise CodeError(
                f"{name!r} ({view.kind} of {view.dtype}) lies over {under!r} ({base.kind} of {base.dtype}). "
                "Give both one type, and convert with a copy or a tasklet."
            )
        shape, strides = (tuple(value.subs(meanings or {}) for value in part) for part in (view.shape, view.strides))
        target = ir.Element(base.name, laid_over(self.emitter, base, window, shape, strides), origin)
        self.emitter.emit(ir.View(view, target, window, (tuple(routes[0]), tuple(routes[1]))))
        if base.name in self.graph.read_only:
            inner.read_only[view.name] = self.graph.read_only[base.name]
        if base.name in self.graph.reductions:
            inner.reductions[view.name] = self.graph.reductions[base.name]

    def port(self, edge: Edge, scope: Scope, writes: bool, box: Box | None = None, touch: bool = True) -> Port:
        """The port of the leaf on this edge: for its source if it reads, for its destination if it writes."""
        memlet, path = edge.data, self.state.memlet_path(edge)
        end = path[-1].dst if writes else path[0].src
        name = end.data if isinstance(end, AccessNode) and box is not None else memlet.data
        container, names = self.container_at(end, name), Names(self.graph, scope)
        spans = box or (memlet.window.spans if memlet.window is not None else self.graph.sdfg.arrays[name].box)
        origin = origin_of(self.emitter.origin.what, edge, f"{name}[{', '.join(map(str, spans))}]")
        if len(spans) != len(container.shape):
            raise error_for(
                edge,
                f"the memlet {origin.spelling} has {len(spans)} dimensions, but {name!r} has {len(container.shape)}. "
                "Give an index or a range for each.",
            )
        if writes and container.name in self.graph.read_only and self.graph.job.with_code:
            raise error_for(edge, f"{origin.what} writes {name!r}, {self.graph.read_only[container.name]}")
        wcr = paths.reduction_along(self.state, edge) or self.graph.reductions.get(container.name) if writes else None
        port = Port(container, names.box(spans, container), memlet.dynamic, wcr, origin, scope)
        if touch:
            given = memlet.count if memlet.movement is None else None
            volume = None if given is None else names.index(given)
            self.emitter.emit(
                ir.Touch(container.name, port.box, writes, volume, port.dynamic, wcr is not None, tuple(path), origin)
            )
        return port

    # Nodes

    def map(self, entry: MapEntry, outer: Scope) -> None:
        if len(entry.params) != len(entry.range):  # propagation comes here without validating
            raise CodeError(f"it has {len(entry.params)} parameters and {len(entry.range)} ranges")
        scope = Scope(self.emitter, outer)
        hidden: dict[str, str | None] = {}
        for name in range_inputs(entry):
            for edge in self.state.in_edges_by_connector(entry, name):
                if edge.data.is_empty() or edge.data.num_elements() == 1 or name in self.graph.sdfg.arrays:
                    scope.bind(name, self.input_value(edge, outer))
                else:
                    hidden[name] = self.graph.containers.get(name)
                    self.graph.containers[name] = self.input_array(name, self.port(edge, outer, writes=False))
        axes: list[tuple[str, Span]] = []
        with self.emitter.counters(entry.params) as counters:
            for param, counter, given in zip(entry.params, counters, entry.range.spans, strict=True):
                before = len(self.emitter.block)
                span = given.map(Names(self.graph, scope).index)
                if any(not set(counters).isdisjoint(symbols_used(s)) for s in self.emitter.block[before:]):
                    raise CodeError(
                        f"the range of {param!r} reads data at another parameter of this map. Nest two maps."
                    )
                axes.append((counter, span if span.tile == 1 else Span.of_size(span.size)))
                scope.bind(param, typed.index(var(counter) if span.tile == 1 else span.at(var(counter))))
            with self.emitter.nested() as body:
                for param, given in zip(entry.params, entry.range.spans, strict=True):
                    if given.tile != 1:
                        scope.assign(param, scope.bindings[param].value)
                for name in self.transients.get(entry, ()):
                    self.graph.allocate(name, scope)
                self.run(entry, scope)
        for name, before_map in hidden.items():
            del self.graph.containers[name]
            self.graph.containers |= {name: before_map} if before_map else {}
        schedule = ScheduleType.Unrolled if entry.unroll else entry.schedule.effective
        self.emitter.emit(ir.Map(tuple(axes), tuple(body), schedule, self.emitter.origin))

    def input_array(self, name: str, port: Port) -> str:
        """A view for a connector that brings a range several elements. Returns its name in the IR."""
        shape = tuple(port.wide_sizes)
        view = ir.Container(self.emitter.fresh(name), port.container.dtype, shape, ir.row_major(shape))
        target = port.at([var(ir.view_axis(axis)) for axis in range(len(shape))])
        self.emitter.emit(ir.View(replace(view, offset=(ZERO,) * len(shape)), target, port.box, ((), ())))
        return view.name

    def input_value(self, edge: Edge, scope: Scope) -> Typed:
        if edge.data.is_empty():
            source = self.state.memlet_path(edge)[0]
            if (source.src, source.src_conn) in self.carried:
                return self.emitter.load(edge.dst_conn or "", self.carried[source.src, source.src_conn])
            raise CodeError(
                f"nothing arrives at the connector {edge.dst_conn!r}. "
                "Give its edge a memlet, or have a tasklet assign it."
            )
        port = self.port(edge, scope, writes=False)
        if port.wide_axes:
            raise CodeError(f"the connector {edge.dst_conn!r} needs one element, not {port.origin.spelling}")
        return self.emitter.load(edge.dst_conn or "", port.at())

    def tasklet(self, node: Tasklet, scope: Scope) -> list[ir.Statement]:
        """Returns the declarations that must outlive the tasklet."""
        ins, outs = self.state.data_edges(node)
        inputs = {edge.dst_conn or "": self.port(edge, scope, writes=False) for edge in ins}
        outputs: dict[str, list[Port]] = {}
        for edge in outs:
            outputs.setdefault(edge.src_conn or "", []).append(self.port(edge, scope, writes=True))
        bare = {e.src_conn: e for e in reversed(self.state.out_edges(node)) if e.src_conn and e.data.is_empty()}
        values = {name: typed.index(ZERO) for name in bare}
        if self.graph.job.with_code:
            code = (TaskletCode if node.language is Language.Python else CTasklet)(
                node, self.graph, scope, inputs, outputs
            )
            for edge in self.state.in_edges(node):
                if edge.dst_conn and edge.data.is_empty():
                    code.scope.bind(edge.dst_conn, self.input_value(edge, scope))
            values = code.translate()
        declarations: list[ir.Statement] = []
        for name in sorted(bare.keys() & values.keys()):
            holder = ir.Container(self.emitter.fresh(name), values[name].dtype, kind="cell")
            self.emitter.containers[holder.name], self.carried[node, name] = holder, ir.Element(holder.name)
            declarations.append(ir.Allocate(holder))
            target = ir.Element(holder.name, origin=ir.Origin(element=bare[name]))
            self.emitter.emit(ir.Store(target, converted(values[name], holder.dtype)))
        return declarations

    def library_node(self, node: LibraryNode, scope: Scope) -> None:
        ins, outs = self.state.data_edges(node)
        inputs = {edge.dst_conn or "": self.port(edge, scope, writes=False) for edge in ins}
        outputs = {edge.src_conn or "": self.port(edge, scope, writes=True) for edge in outs}
        if self.graph.job.with_code and node.needs_expansion:  # only its memlets tell what it does
            operands = [
                port.operand(self.emitter, writes)
                for writes in (False, True)
                for port in (inputs, outputs)[writes].values()
            ]
            self.emitter.emit(ir.Call(ir.Callee(""), tuple(operands), has_outside_effects=node.has_side_effects))
        elif self.graph.job.with_code:
            emit = node.emit_for_analysis if self.graph.job.for_analysis else node.emit
            emit(Site(node, self.graph, scope, inputs, outputs))

    def copies_at(self, node: AccessNode, scope: Scope) -> None:
        """A copy runs at its inner end, or at its destination if both are in one scope."""
        ins, outs = self.state.data_edges(node)
        arriving = [edge for edge in ins if not isinstance(edge.src, MapExit)]
        self.copies([*arriving, *(edge for edge in outs if isinstance(edge.dst, MapExit))], scope)

    def copies(self, edges: list[Edge], scope: Scope) -> None:
        """Those of the edges whose paths join two access nodes, and do not tie a view to its container."""
        for edge in edges:
            path = self.state.memlet_path(edge)
            source, target = path[0].src, path[-1].dst
            if not isinstance(source, AccessNode) or not isinstance(target, AccessNode):
                continue
            if path[0] in paths.view_edges(self.state, source) or path[-1] in paths.view_edges(self.state, target):
                continue
            origin = origin_of(f"the copy from {source.data!r} to {target.data!r}", edge)
            self.graph.job.note_symbols(edge, scope)
            with blaming(origin), self.emitter.nested(origin) as block:
                self.copy(edge, source, target, scope)
            self.emitter.emit(ir.Region("copy", tuple(block), origin))

    def copy(self, edge: Edge, source: AccessNode, target: AccessNode, scope: Scope) -> None:
        memlet, arrays = edge.data, self.graph.sdfg.arrays
        named, other = (source, target) if memlet.data == source.data else (target, source)
        own = arrays[named.data].box if memlet.window is None else memlet.window.spans
        if memlet.other_subset is None and source.data == target.data:
            return  # two nodes for one container: the edge only orders them
        streams = any(isinstance(arrays[end.data], data.Stream) for end in (source, target))
        whole = arrays[other.data].box
        far = memlet.other_subset.spans if memlet.other_subset is not None else whole if streams else _like(own, whole)
        boxes = (own, far) if named is source else (far, own)
        ports = [self.port(edge, scope, writes, box) for writes, box in zip((False, True), boxes, strict=True)]
        if self.graph.job.with_code:
            copies.copy(self.emitter, *ports)


def _like(subset: Box, whole: Box) -> Box:
    """The end of a copy that its memlet does not describe: all of it if that is as large, or else its start."""
    sizes = [span.size for span in subset]
    if multiplied(sizes) == multiplied(span.size for span in whole):
        return whole
    if len(sizes) != len(whole):
        wide = [size for size in sizes if size != 1]
        sizes = [multiplied(sizes)] if len(whole) == 1 else [ONE] * (len(whole) - len(wide)) + wide
    if len(sizes) != len(whole):
        return whole
    return tuple(Span.of_size(size).shifted(span.first) for size, span in zip(sizes, whole, strict=True))
