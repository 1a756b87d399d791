"""States as flat IR in which each tasklet, copy, library node and nested graph is still one region.

Rewrites see a region's real accesses, and move it whole. It starts with what `rebuild` needs to make the node again:
a `Let` for each symbol that the node names, the loads that its memlets are indexed with, and a `Touch` for each memlet.
Views are dissolved: a memlet of one becomes a memlet of the container under it. That of a reshaped or transposed view
can only say which window it stays in, so its node, with the maps around it, must be left as it is.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from codegen.expr import Expr, Var
from dataflow.compiler.algebra import ZERO, Poly, Span, symbols_among, var
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts, facts_after, is_proved
from dataflow.compiler.ir.traversal import (
    allocated_in,
    bound_by,
    bound_in,
    containers_of,
    read_by,
    substituted,
    symbols_in,
    symbols_used,
    walk,
)
from dataflow.compiler.rewrites.flatten import Flattener
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, names_declared, require
from dataflow.data import Data
from dataflow.nodes import AccessNode, LibraryNode, MapExit, NestedSDFG, Node
from dataflow.sdfg import paths
from dataflow.sdfg.to_ir.free_symbols import Outlines
from dataflow.sdfg.to_ir.graph import to_ir
from dataflow.sdfg.to_ir.structure import cycles_in
from dataflow.transformation.excerpt import excerpt
from dataflow.transformation.steps import connector_of, is_point, joined, steps_by_container

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class Viewed(NamedTuple):
    """A view that cannot be dissolved, and a memlet of it."""

    view: ir.View
    touch: ir.Touch


@dataclass
class Lifted:
    states: Sequence[SDFGState]
    block: ir.Block
    context: RewriteContext
    names: dict[str, str]
    """The graph's name for each container that outlives the block, and for each scalar that was loaded up front."""
    owned: dict[str, Data]
    """The graph's transients that the block allocates, by their names in the graph."""
    symbols: frozenset[str]
    exits: dict[Node, MapExit]
    """Of each map entry. These and the next are used again, so that references to them stay good."""
    access_nodes: dict[tuple[str, bool], list[AccessNode]]
    """By container, and by whether they are written."""
    viewed: dict[tuple[Any, bool], Viewed]
    """By the edge of the memlet that stands for it in the block, and by whether that writes."""


def lift(states: Sequence[SDFGState], inline: NestedSDFG | None = None, keep_views: bool = False) -> Lifted:
    """The states one after the other; with the nodes of one nested graph in its place, if one is given.

    Without `keep_views`, a view that cannot be dissolved is refused.
    """
    sdfg = states[0].sdfg
    for name, descriptor in inline.sdfg.arrays.items() if inline else ():
        require(not descriptor.outlives_graph, f"the transient {name!r} inside outlives its graph")
    part = excerpt(sdfg, states)
    symbols_at: dict[Any, dict[str, Expr]] = {}
    program = to_ir(part, symbols_at=symbols_at)
    lifter = _Lifter(program, inline, symbols_at, states if keep_views else ())
    *preamble, graph = program.body
    outliving = names_declared(lifter.block(tuple(preamble))) | {container.name for container in program.arguments}
    names = {name: ir.user_name(name) for name in outliving}
    block = lifter.block((graph,))
    context = RewriteContext(lifter.facts, containers_of(program) | lifter.containers, set(lifter.pinned))
    lasting = _carried_between_runs(sdfg, part, states, block, context)
    names |= lasting
    block = tuple(s for s in block if not isinstance(s, ir.Allocate) or s.container.name not in lasting)
    names |= {view.container.name: ir.user_name(view.container.name) for view, _ in lifter.viewed.values()}
    staying = set(names.values())
    owned = {name: sdfg.arrays[name] for name, one in part.arrays.items() if one.transient and name not in staying}
    exits: dict[Node, MapExit] = {}
    access_nodes: dict[tuple[str, bool], list[AccessNode]] = {}
    for state in states:
        for node, entry in state.scope_dict().items():
            if isinstance(node, AccessNode):
                access_nodes.setdefault((node.data, node.has_writes(state)), []).append(node)
            elif isinstance(node, MapExit) and entry is not None:
                exits[entry] = node
    symbols = frozenset(dict(program.symbols))
    return Lifted(states, block, context, names, owned, symbols, exits, access_nodes, lifter.viewed)


def _carried_between_runs(
    sdfg: SDFG, part: SDFG, states: Sequence[SDFGState], block: ir.Block, context: RewriteContext
) -> dict[str, str]:
    """In a loop, a transient that only these states use may still hold what their last run left in it."""
    own = set(map(id, part.arrays.values()))
    allocations = [s for s in block if isinstance(s, ir.Allocate) and id(s.origin.element) in own]
    steps, lasting = steps_by_container(block), {}
    for container in (allocation.container for allocation in allocations):
        if container.kind != "stream" and not Flow(steps[container.name], container, context.facts).reads_old_values:
            continue
        name = ir.user_name(container.name)
        nodes = [[node for node in state.data_nodes() if node.data == name] for state in states]
        fresh = sum(map(bool, nodes)) == 1 and any(node.setzero for found in nodes for node in found)
        if not fresh:
            lasting[container.name] = name
    return lasting if lasting and cycles_in(Outlines().tree(sdfg)) else {}


class _Lifter(Flattener):
    def __init__(
        self,
        program: ir.Program,
        inline: NestedSDFG | None,
        symbols_at: dict[Any, dict[str, Expr]],
        keeping_views: Sequence[SDFGState],
    ) -> None:
        super().__init__(program)
        self.keeping_views, self.symbols = keeping_views, dict(program.symbols).keys()
        self.viewed: dict[tuple[Any, bool], Viewed] = {}
        self.inline, self.symbols_at, self.in_node = inline, symbols_at, False
        self.meanings: dict[str, Poly] = {}
        """The value of each symbol that the block binds, by its name in the IR."""
        self.state: Any = None
        self.facts = argument_facts(program)
        self.pinned: set[str] = set()
        self.cells: dict[tuple[Node, str], str] = {}

    def require(self, values: Iterable[Poly], *fault: Any) -> None:
        """The graph is checked again when it is compiled."""

    def require_defined(self, values: Iterable[Poly], origin: ir.Origin) -> None:
        pass

    def statement(self, given: ir.Statement) -> None:
        if self.in_node:
            super().statement(given)
            return
        match given:
            case ir.Region("tasklet" | "copy" | "library" | "nested" | "sparse") if (
                given.origin.element is not self.inline
            ):
                self.out += self.node(given)
            case ir.Region(kind, _, origin):
                outer, self.state = self.state, origin.element if kind == "state" else self.state
                super().statement(given)
                self.state = outer
            case ir.Check() if self.state is None:  # what the graph asks of its symbols, and checks for itself
                self.facts = facts_after(given, self.facts)
            case ir.Check():
                check = substituted(given, self.values)
                is_known = isinstance(check, ir.Check) and is_proved(check.condition, self.facts)
                require(is_known, "the graph inside checks its symbols or its strides, which a state cannot do")
            case ir.Map(axes):
                self.meanings.update((name, var(name)) for name, _ in axes)
                super().statement(given)
            case ir.Let(name, Var(other)):
                self.meanings[name] = self.meanings.get(other, var(other))
            case ir.Loop() | ir.Repeat() | ir.Branch() | ir.Labelled():
                raise Refusal("the graph inside has loops or branches")
            case _:
                super().statement(given)
                if (symbol := bound_by(given)) is not None:
                    self.meanings[symbol] = self.values.get(symbol, var(symbol))

    def node(self, region: ir.Region) -> list[ir.Statement]:
        node, self.in_node = region.origin.element, True
        code = self.block(region.body)
        self.in_node = False
        touches = [self.in_container(substituted(touch, self.values)) for touch in self.memlets(region, code)]
        if not touches and region.kind == "copy":
            return []
        loads, code = _index_loads(touches, code, region.origin.what)
        touches = [self.in_window(self.with_reduction(touch, region)) for touch in touches]
        # What is read by name, with no edge, can be neither renamed nor moved.
        self.pinned |= read_by(code) - {touch.container for touch in touches} - allocated_in(code)
        is_opaque = isinstance(node, NestedSDFG) or any(isinstance(s, ir.Call) for s in walk(code))
        if is_opaque and (not isinstance(node, LibraryNode) or node.needs_expansion):  # it relies on the strides
            self.pinned.update(touch.container for touch in touches if not _is_one_element(node, touch))
        names = [
            ir.Let(f"{name}@named", ir.Index(self.meanings[symbol]))
            for name, value in self.symbols_at[node].items()
            for symbol in symbols_in(value) & self.meanings.keys()
        ]
        body = (*names, *loads, *touches, ir.Region("graph", code, region.origin))
        return [ir.Region(region.kind, body, region.origin)]

    def with_reduction(self, touch: ir.Touch, region: ir.Region) -> ir.Touch:
        """A write with the `wcr` that applies to it, wherever on its path that stands."""
        if not touch.writes or (edge := touch.origin.element) is None:
            return touch
        wcr = paths.reduction_along(self.state, edge)
        require(touch.reduces == bool(wcr) or region.kind == "nested", "a reduction stands outside the graph")
        return joined(touch, edge.src_conn, wcr)

    def memlets(self, region: ir.Region, code: ir.Block) -> list[ir.Touch]:
        """Also for the edges of a nested graph, and for those between tasklets that carry a value without a memlet."""
        node, touches = region.origin.element, [s for s in region.body if isinstance(s, ir.Touch)]

        def add(container: str, box: tuple[Span, ...], writes: bool, edge: Any) -> None:
            touches.append(ir.Touch(container, box, writes, None, False, False, (), ir.Origin(element=edge)))

        for view in (s for s in region.body if isinstance(s, ir.View) and region.kind == "nested"):
            for writes, route in enumerate(view.routes):
                if route and node is (route[0].src if writes else route[-1].dst):
                    add(view.target.container, view.window, bool(writes), route[0 if writes else -1])
        if region.kind == "tasklet":
            stored = {s.target.origin.element: s.target.container for s in code if isinstance(s, ir.Store)}
            for edge in (edge for edge in self.state.all_edges(node) if edge.data.is_empty()):
                source = self.state.memlet_path(edge)[0]
                if edge.src is node and edge.src_conn and (node, edge.src_conn) not in self.cells:
                    require(edge in stored, f"{region.origin.what} passes on a value that nothing uses")
                    self.cells[node, edge.src_conn] = stored[edge]
                    add(stored[edge], (), True, edge)
                elif edge.dst is node and edge.dst_conn:
                    add(self.cells[source.src, source.src_conn], (), False, edge)
        return touches

    def in_container(self, touch: Any) -> ir.Touch:
        """A memlet of a view, or of the graph that is being inlined, as one of the container under it."""
        while (view := self.views.get(touch.container)) is not None:
            box = _through(touch.box, view.target.index)
            if box is None and self.can_stay(view):
                break
            require(box is not None, f"{touch.origin.spelling} is part of a reshaped or transposed view")
            touch = replace(touch, container=view.target.container, box=box)
        return touch

    def can_stay(self, view: ir.View) -> bool:
        """Whether it is an access node outside any map, straight on a container."""
        edge = view.target.origin.element
        if (
            self.state not in self.keeping_views
            or view.target.container in self.views
            or edge not in self.state.edges()
        ):
            return False
        is_outside = all(isinstance(end, AccessNode) and not self.state.entry_node(end) for end in (edge.src, edge.dst))
        return is_outside and not edge.data.wcr and symbols_among(*view.window) <= self.symbols

    def in_window(self, touch: ir.Touch) -> ir.Touch:
        """A memlet of a view that stays, as one that may use any element of the view's window."""
        if (view := self.views.get(touch.container)) is None:
            return touch
        self.viewed[touch.origin.element, touch.writes] = Viewed(view, touch)
        self.pinned.add(view.target.container)
        return replace(touch, container=view.target.container, box=view.window, dynamic=True)


def _index_loads(touches: list[ir.Touch], code: ir.Block, what: str) -> tuple[ir.Block, ir.Block]:
    """Parts the loads that the memlets are indexed with, as in `A[k[i]]`, from the rest of a node's code."""
    needed, loads = set[str]().union(*map(symbols_used, touches)), list[ir.Statement]()
    for statement in reversed(code):
        if bound_by(statement) in needed:
            is_widened = isinstance(statement, ir.Let) and getattr(statement.value, "name", "") == "cast"
            require(isinstance(statement, ir.Load) or is_widened, f"a memlet of {what} has an index that is computed")
            needed |= symbols_used(statement)
            loads.insert(0, statement)
    rest = tuple(statement for statement in code if statement not in loads) if loads else code
    require(needed.isdisjoint(bound_in(rest)), f"a memlet of {what} has an index that is computed")
    return tuple(loads), rest


def _is_one_element(node: Node, touch: ir.Touch) -> bool:
    inner = node.sdfg.arrays[connector_of(touch)].shape if isinstance(node, NestedSDFG) else ()
    return is_point(touch.box) and all(size == 1 for size in inner)


def _through(box: tuple[Span, ...], index: tuple[Poly, ...]) -> tuple[Span, ...] | None:
    """The box under a view, if it is one and holds the elements in the same order."""
    fixed = {ir.view_axis(axis): span.first for axis, span in enumerate(box) if span.size == 1}
    wide = [(ir.view_axis(axis), span) for axis, span in enumerate(box) if span.size != 1]
    result = []
    for at in (value.subs(fixed) for value in index):
        if at.symbols.isdisjoint(map(ir.view_axis, range(len(box)))):
            result.append(Span.point(at))
            continue
        name, span = wide.pop(0) if wide else ("", Span.point(ZERO))
        line = at.linear_in(name)
        if line is None or line[0] == 0 or span.tile != 1 or any(s.startswith("@view") for s in at.symbols - {name}):
            return None
        result.append(Span(at.subs({name: span.first}), at.subs({name: span.last}), span.step * line[0]))
    return None if wide else tuple(result)
