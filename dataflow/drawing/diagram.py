"""A graph in the DOT language: regions, states, maps and nested graphs are clusters, one inside the other."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import graphviz

from dataflow import data, nodes
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.drawing import amounts, labels
from dataflow.drawing.amounts import Sizes
from dataflow.drawing.labels import dot_text
from dataflow.errors import InvalidSDFGError
from dataflow.sdfg.blocks import JumpBlock
from dataflow.sdfg.graph import Edge, MultiConnectorEdge
from dataflow.sdfg.propagation import propagate_memlets_sdfg
from dataflow.sdfg.regions import ConditionalBlock, ControlFlowRegion

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

_SANS, _MONO = "Helvetica,Arial,sans-serif", "Courier,monospace"
_INK, _FAINT, _RED = "#1f2933", "#9aa5b1", "#c62828"
_READ, _REDUCING, _CONTROL = "#52606d", "#9c3fa0", "#2563b0"
_STATE = {"style": "rounded,filled", "fillcolor": "#eef4fc", "color": _CONTROL, "fontcolor": _CONTROL}
_REGION = _STATE | {"style": "rounded,filled,dashed", "fillcolor": "white"}
_JUMP = _STATE | {"fillcolor": _CONTROL, "fontcolor": "white"}
_MAP = {"style": "rounded,filled", "fillcolor": "#fff8e6", "color": "#e0bd6b", "label": ""}
_MAP_END = {"shape": "box", "fillcolor": "#fbe3a6", "color": "#b98a1d"}
_TASKLET = {"shape": "box", "fontname": _MONO, "fontsize": "10"}
_NESTED = {"style": "rounded,filled", "fillcolor": "#edf8f0", "color": "#3f9160", "label": ""}
_TRANSITION = {"color": _CONTROL, "fontcolor": _CONTROL, "penwidth": "1.4", "arrowhead": "vee", "arrowtail": "vee"}
_POINT = {"label": "", "shape": "point", "color": _CONTROL, "fillcolor": _CONTROL}
_HIDDEN = {"label": "", "shape": "point", "style": "invis", "width": "0", "height": "0"}
_LARGE = 1000
"""Above this many nodes, Graphviz is told to settle for its first layout."""


class _Ends(NamedTuple):
    """Graphviz joins only nodes, so a cluster has one where edges arrive and one where they leave."""

    top: str
    bottom: str
    cluster: str | None = None


def diagram(sdfg: SDFG, sizes: Sizes) -> str:
    with deep_recursion():
        known = amounts.outermost_sizes(sdfg, sizes)
        title = [", ".join([str(sdfg.name), *(f"{name} = {value}" for name, value in sizes.items())])]
        twin, propagated = copy.deepcopy(sdfg), True
        try:
            propagate_memlets_sdfg(twin)
        except Exception as error:  # a picture is most wanted when the graph is broken, in whatever way
            twin, propagated = copy.deepcopy(sdfg), False
            title.append(f"Memlets are not propagated: {error}")
        return _Diagram(propagated).source(twin, known, title)


class _Diagram:
    def __init__(self, propagated: bool) -> None:
        self.propagated = propagated
        self.root = graphviz.Digraph()
        self.numbers = itertools.count()
        self.open_graphs: set[SDFG] = set()
        self.edges: list[tuple[str, str, dict[str, str | None], int | None]] = []
        """Kept to the end, when the heaviest is known. The last item is the bytes that an edge moves."""

    def source(self, sdfg: SDFG, sizes: Sizes, title: list[str]) -> str:
        root = self.root
        root.attr(compound="true", nodesep="0.25", ranksep="0.22", pad="0.15", fontname=_SANS)
        root.attr("node", fontname=_SANS, fontsize="11", fontcolor=_INK, color=_INK, style="filled", fillcolor="white")
        root.attr("node", margin="0.12,0.05", height="0.25")
        root.attr("edge", fontname=_SANS, fontsize="10", fontcolor=_INK, arrowsize="0.7")
        self.graph(root, sdfg, sizes)
        most = max((moved or 0 for *_, moved in self.edges), default=0)
        for tail, head, style, moved in self.edges:
            if moved is not None:
                style["penwidth"] = f"{amounts.pen_width(moved, most):.2f}"
            root.edge(tail, head, **style)
        root.attr(label=dot_text(title), labelloc="t", fontsize="14", fontcolor=_INK if self.propagated else _RED)
        if next(self.numbers) > _LARGE:
            root.attr(nslimit="1", nslimit1="1", mclimit="0.1", splines="line")
        return str(root.source)

    def node(self, into: Any, **style: str) -> str:
        into.node(name := f"n{next(self.numbers)}", **style)
        return name

    @contextmanager
    def cluster(self, into: Any, **style: str) -> Iterator[Any]:
        with into.subgraph(name=f"cluster{next(self.numbers)}") as inner:
            inner.attr(**style)
            yield inner

    def join(self, tail: str, head: str, moved: int | None = None, /, **style: str | None) -> None:
        self.edges.append((tail, head, style, moved))

    def above(self, upper: str, lower: str) -> None:
        self.join(upper, lower, style="invis")

    def between(self, top: str, firsts: list[str], lasts: list[str], bottom: str) -> None:
        for first in firsts or [bottom]:
            self.above(top, first)
        for last in lasts:
            self.above(last, bottom)

    # Control flow

    def graph(self, into: Any, sdfg: SDFG, sizes: Sizes) -> tuple[list[str], list[str]]:
        """Returns the nodes that are at its top and those at its bottom."""
        self.open_graphs.add(sdfg)
        ends = self.blocks(into, sdfg, sizes)
        self.open_graphs.remove(sdfg)
        return ends

    def blocks(self, into: Any, region: ControlFlowRegion, sizes: Sizes) -> tuple[list[str], list[str]]:
        ends = {block: self.block(into, block, sizes) for block in region.nodes()}
        starts = [region.marked_start] if region.marked_start in ends else region.source_nodes()
        backward = _backward_edges(region, starts)
        for edge in region.edges():
            self.transition(into, edge, ends[edge.src], ends[edge.dst], edge in backward)
        forward = [edge for edge in region.edges() if edge not in backward]
        entered, left = {edge.dst for edge in forward}, {edge.src for edge in forward}
        tops = [end.top for block, end in ends.items() if block not in entered]
        if len(starts) == 1 and region.number_of_edges():
            start, first = self.node(into, width="0.11", **_POINT), ends[starts[0]]
            self.join(start, first.top, minlen="2", lhead=first.cluster, **_TRANSITION)
            tops.append(start)
        return tops, [end.bottom for block, end in ends.items() if block not in left]

    def block(self, into: Any, block: Any, sizes: Sizes, condition: str | None = None) -> _Ends:
        if block.kind == "state":
            return self.state(into, block, sizes)
        if isinstance(block, JumpBlock):
            name = self.node(into, label=dot_text([block.kind]), shape="box", **_JUMP)
            return _Ends(name, name)
        lines = [condition] if condition and block.kind == "region" else [condition, *labels.of_region(block)]
        title = {"label": dot_text(filter(None, lines), "l"), "labeljust": "l", "labelloc": "t", "fontsize": "11"}
        with self.cluster(into, margin="14", **title, **_REGION) as inner:
            top, bottom = self.node(inner, **_HIDDEN), self.node(inner, **_HIDDEN)
            if isinstance(block, ConditionalBlock):
                arms = [
                    self.block(inner, branch, sizes, "else" if test is None else f"{'elif' if at else 'if'} {test}")
                    for at, (test, branch) in enumerate(block.branches)
                ]
                firsts, lasts = [arm.top for arm in arms], [arm.bottom for arm in arms]
            else:
                firsts, lasts = self.blocks(inner, block, sizes)
        self.between(top, firsts, lasts, bottom)
        return _Ends(top, bottom, inner.name)

    def transition(self, into: Any, edge: Edge, src: _Ends, dst: _Ends, backward: bool) -> None:
        label = dot_text((f" {line} " for line in labels.of_transition(edge.data)), "l")
        if src == dst and src.cluster is not None:  # Graphviz cannot join a cluster to itself, so go by way of a point
            turn, style = self.node(into, width="0.04", **_POINT), _TRANSITION | {"ltail": src.cluster}
            self.join(src.bottom, turn, label=" ", dir="back", minlen="2", **style)
            self.join(src.bottom, turn, label=label, dir="none", minlen="2", **style)
            return
        upper, lower = (dst, src) if backward else (src, dst)
        style = _TRANSITION | ({"dir": "back"} if backward else {"weight": "4"})
        self.join(upper.bottom, lower.top, label=label, minlen="2", ltail=upper.cluster, lhead=lower.cluster, **style)

    def state(self, into: Any, state: SDFGState, sizes: Sizes) -> _Ends:
        runs = amounts.executions_text(state) if self.propagated else None
        lines = [state.label, *filter(None, [runs])]
        if state.is_empty():
            name = self.node(into, label=dot_text(lines), shape="box", **_STATE)
            return _Ends(name, name)
        title = {"label": dot_text([": ".join(map(str, lines))]), "labeljust": "l", "labelloc": "t", "fontsize": "11"}
        with self.cluster(into, margin="14", **title, **_STATE) as inner:
            top, bottom = self.node(inner, **_HIDDEN), self.node(inner, **_HIDDEN)
            drawn: dict[nodes.Node, tuple[_Ends, Sizes]] = {}
            self.scope(inner, state, _members(state), None, sizes, drawn)
        for node in state.source_nodes() or state.nodes()[:1]:
            self.above(top, drawn[node][0].top)
        for node in state.sink_nodes() or state.nodes()[-1:]:
            self.above(drawn[node][0].bottom, bottom)
        self.memlets(state, drawn)
        return _Ends(top, bottom, inner.name)

    # Data flow

    def scope(
        self,
        into: Any,
        state: SDFGState,
        members: Mapping[Any, list[nodes.Node]],
        entry: nodes.MapEntry | None,
        sizes: Sizes,
        drawn: dict[nodes.Node, tuple[_Ends, Sizes]],
    ) -> None:
        """Notes in `drawn` each node's place, and the sizes that hold on the edges into it."""
        for node in members.get(entry, ()):
            if isinstance(node, nodes.MapEntry) and node in members:
                hidden = {*node.params, *node.in_connectors}
                with self.cluster(into, **_MAP) as inner:
                    drawn[node] = self.leaf(inner, state, node), sizes
                    self.scope(inner, state, members, node, {n: v for n, v in sizes.items() if n not in hidden}, drawn)
            elif isinstance(node, nodes.NestedSDFG) and node.sdfg not in self.open_graphs:
                drawn[node] = self.nested(into, node, sizes), sizes
            else:
                drawn[node] = self.leaf(into, state, node), sizes

    def nested(self, into: Any, node: nodes.NestedSDFG, sizes: Sizes) -> _Ends:
        with self.cluster(into, **_NESTED) as inner:
            style = {"shape": "box", "fillcolor": "#c9ead4", "color": _NESTED["color"]}
            top = self.node(inner, label=dot_text(labels.of_nested(node)), **style, **_tooltip(node))
            bottom = self.node(inner, label=dot_text([f"end of {node.label}"]), fontsize="9", **style)
            firsts, lasts = self.graph(inner, node.sdfg, amounts.nested_sizes(node, sizes))
        self.between(top, firsts, lasts, bottom)
        return _Ends(top, bottom)

    def leaf(self, into: Any, state: SDFGState, node: nodes.Node) -> _Ends:
        name = self.node(into, **_look(node, state.sdfg), **_tooltip(node))
        return _Ends(name, name)

    def memlets(self, state: SDFGState, drawn: Mapping[nodes.Node, tuple[_Ends, Sizes]]) -> None:
        """Single elements between the same two nodes share an arrow, or a stencil would be as wide as the page."""
        bundles: dict[Any, list[tuple[MultiConnectorEdge, Poly | None]]] = {}
        for edge in state.edges():
            count = amounts.volume(edge.data, drawn[edge.dst][1])
            single = count == 1 and not edge.data.dynamic and edge.data.wcr is None
            bundle = bundles.setdefault((edge.src, edge.dst) if single else edge, [])
            (bundle if len(bundle) < labels.MOST_LINES else bundles.setdefault(edge, [])).append((edge, count))
        counters = [param for node in state.nodes() if isinstance(node, nodes.MapEntry) for param in node.params]
        arrays = state.sdfg.arrays
        for bundle in bundles.values():
            first = bundle[0][0]
            lines = [f"  {line} " for edge, count in bundle for line in labels.of_edge(edge, count)]
            moved = sum(amounts.bytes_moved(count, arrays.get(edge.data.data), counters) for edge, count in bundle)
            style = {"label": dot_text(lines, "l"), "color": _REDUCING if first.data.wcr else _READ, **_tooltip(first)}
            if first.data.is_empty() or first.data.dynamic:
                style["style"] = "dotted" if first.data.is_empty() else "dashed"
            self.join(drawn[first.src][0].bottom, drawn[first.dst][0].top, moved, weight="8", **style)


def _look(node: nodes.Node, sdfg: SDFG) -> dict[str, str]:
    match node:
        case nodes.AccessNode():
            descriptor = sdfg.arrays.get(node.data)
            look = {"label": dot_text(labels.of_container(node, descriptor)), "shape": "ellipse", "margin": "0.03,0.01"}
            if descriptor is None:
                return look | {"color": _RED, "fontcolor": _RED}
            if isinstance(descriptor, data.View | data.Stream):
                return look | {"style": "filled,dashed"}
            return look | ({"penwidth": "1.8"} if descriptor.is_argument else {"color": _FAINT, "fillcolor": "#f5f7fa"})
        case nodes.MapEntry():
            return {"label": dot_text(labels.of_map(node.map)), **_MAP_END}
        case nodes.MapExit():
            return {"label": dot_text([f"end of {node.label}"]), "fontsize": "9", **_MAP_END}
        case nodes.Tasklet():
            return {"label": dot_text(labels.of_tasklet(node), "l"), **_TASKLET}
        case nodes.LibraryNode():
            return {"label": dot_text(node.caption()), "shape": "box", "color": _REDUCING, "fillcolor": "#f6e6f7"}
    return {"label": dot_text([node]), "shape": "box", "color": _RED}


def _tooltip(element: Any) -> dict[str, str]:
    """Graphviz unescapes a tooltip twice and by rules that vary, so it gets only characters that need no escape."""
    if element.debuginfo is None:
        return {}
    return {"tooltip": "".join(c if c.isalnum() or c in " .:-_" else "_" for c in str(element.debuginfo)[-100:])}


def _members(state: SDFGState) -> Mapping[Any, list[nodes.Node]]:
    """The nodes in each map. Where scopes cross or edges form a cycle, the state is drawn flat."""
    try:
        return state.scope_children()
    except (InvalidSDFGError, KeyError):
        return {None: state.nodes()}


def _backward_edges(region: ControlFlowRegion, starts: list[Any]) -> set[Edge]:
    """The transitions that close a loop. They are laid out in reverse, so that control runs down the page."""
    backward, seen, on_path = set(), set(), set()

    def visit(state: SDFGState) -> None:
        seen.add(state)
        on_path.add(state)
        for edge in region.out_edges(state):
            if edge.dst in on_path:
                backward.add(edge)
            elif edge.dst not in seen:
                visit(edge.dst)
        on_path.remove(state)

    for state in (*starts, *region.nodes()):
        if state not in seen:
            visit(state)
    return backward
