"""Builds a graph from the plain data of a file. It checks the file's form; `validate` judges the graph."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from dataflow import data, nodes
from dataflow.compiler.algebra import ONE
from dataflow.compiler.algebra.assumptions import MARGINS
from dataflow.dtypes import AllocationLifetime, Language, StorageType
from dataflow.errors import Place
from dataflow.memlet import Memlet
from dataflow.sdfg import regions
from dataflow.sdfg.graph import MultiConnectorEdge
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.transition import InterstateEdge
from dataflow.storage import hints, values
from dataflow.storage.fields import Fields, FileFormatError, shown
from dataflow.storage.recorded import Recorded, Replay
from dataflow.storage.values import (
    BLOCK_KINDS,
    CONTAINER_KINDS,
    DECLARABLE_TYPES,
    MAX_DIMENSIONS,
    MAX_NESTING,
    parse_expression,
    parse_indices,
    parse_subset,
)
from dataflow.symbolic import to_sympy

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

MAX_NODES = 5_000_000

_NODE_KINDS = dict.fromkeys(("access", "tasklet", "map_entry", "map_exit", "nested"))
_PLACE = re.compile(r"(.*):([0-9]{1,9})", re.DOTALL)
_KNOWN = "known to the format, or defined by a module that this program has imported"


class Reader:
    def __init__(self, graph_type: type[SDFG], replay: Replay) -> None:
        self.graph_type, self.replay = graph_type, replay
        self.graphs: dict[str, SDFG] = {}
        self.propagated_edges: list[MultiConnectorEdge] = []

    def read(self, document: Fields) -> SDFG:
        for position, record in enumerate(document.get("graphs", list)):  # a node may name a graph further down
            fields = Fields(record, f"graphs[{position}]")
            self.graphs[fields.get("id", str)] = self.graph_type(_name(fields, "name"))
        if not self.graphs:
            raise document.error('"graphs" is empty')
        lines = document.child("sources")
        for fields in document.children("graphs", "id"):
            id = fields.get("id", str)
            self._graph(fields, self.graphs[id], lines.child(id))
        _require_sound_nesting(self.graphs)
        return next(iter(self.graphs.values()))

    def _graph(self, fields: Fields, sdfg: SDFG, lines: Fields) -> None:
        sdfg.name = _name(fields, "name")
        sdfg.arg_names = list(fields.items("arg_names", str, ()))
        for item in fields.children("symbols", "name"):
            sdfg.symbols[item.get("name", str)] = item.choice("type", DECLARABLE_TYPES)
        for item in fields.children("assumptions", "symbol"):
            if not (kinds := frozenset(item.items("is", str))) <= MARGINS.keys():
                raise item.error(f'"is" has {shown(min(kinds - MARGINS.keys()))}. Use some of: {", ".join(MARGINS)}.')
            sdfg.assumptions[item.get("symbol", str)] = kinds
        sdfg.c_code = {key: code for key in values.C_PARTS if (code := fields.get(key, str, ""))}
        sdfg.preconditions = list(map(to_sympy, fields.parsed("preconditions", parse_indices, (), many=True)))
        for item in fields.children("constants", "name"):
            sdfg.constants[item.get("name", str)] = values.read_number(item)
        for item in fields.children("containers", "name"):
            sdfg.arrays[item.get("name", str)] = _container(item)
        _restore_lines(lines, "containers", sdfg.arrays)
        self._region(fields, sdfg, lines)

    def _region(self, fields: Fields, region: Any, lines: Fields, depth: int = 0) -> None:
        if depth > MAX_NESTING:
            raise FileFormatError(f"regions are nested deeper than the limit of {MAX_NESTING}")
        inner = {
            item.get("id", str): self._block(item, region, lines, depth) for item in fields.children("states", "id")
        }
        what = f"a state of this {region.kind}"
        region.marked_start = fields.choice("start", inner, None, what)
        for item in fields.children("transitions"):
            transition = InterstateEdge(item.get("condition", str, None), _bindings(item, "assignments"))
            region.add_edge(item.choice("src", inner, what=what), item.choice("dst", inner, what=what), transition)
        region.debuginfo = _place(lines, lines.get("at", str, None))
        _restore_edge_lines(lines, "transitions", region.edges())

    def _block(self, fields: Fields, parent: Any, outer_lines: Fields, depth: int) -> Any:
        block = fields.choice("kind", BLOCK_KINDS, SDFGState)(_name(fields, "label"))
        if not isinstance(parent, regions.ConditionalBlock):
            parent.add_node(block)
        else:
            with fields.blamed():
                parent.add_branch(fields.get("when", str, None), block)
        lines = outer_lines.child("states").child(fields.get("id", str))
        block.debuginfo = _place(lines, lines.get("at", str, None))
        executions, dynamic = fields.parsed("executions", parse_expression, None), fields.flag("dynamic_executions")
        if executions is not None:
            block.execution_count, block.dynamic_executions = executions, dynamic
        if isinstance(block, regions.LoopRegion):
            block.loop_variable, block.inverted = fields.get("variable", str, ""), fields.flag("inverted")
            block.init_statement, block.update_statement = (fields.get(key, str, None) for key in ("init", "update"))
            block.loop_condition = fields.get("condition", str, None)
            block.update_before_condition = not fields.flag("update_after_condition")
        elif isinstance(block, regions.FunctionCallRegion):
            block.arguments = _bindings(fields, "arguments")
        if isinstance(block, SDFGState):
            self._state(fields, block, lines)
        elif isinstance(block, regions.ConditionalBlock):
            for item in fields.children("branches", "id"):
                self._block(item, block, lines, depth + 1)
        elif isinstance(block, regions.ControlFlowRegion):
            self._region(fields, block, lines, depth + 1)
        return block

    def _state(self, fields: Fields, state: SDFGState, lines: Fields) -> None:
        maps = {item.get("id", str): _map(item) for item in fields.children("maps", "id")}
        by_id = {item.get("id", str): self._node(item, maps) for item in fields.children("nodes", "id")}
        state.add_nodes_from(by_id.values())
        for item in fields.children("edges"):
            src, dst = (item.choice(end, by_id, what="a node of this state") for end in ("src", "dst"))
            edge = state.add_edge(src, item.get("src_conn", str, None), dst, item.get("dst_conn", str, None), Memlet())
            self._fill_memlet(item, edge)
        _restore_lines(lines, "nodes", by_id)
        _restore_edge_lines(lines, "edges", state.edges())

    def _node(self, fields: Fields, maps: Mapping[str, nodes.Map]) -> nodes.Node:
        node: nodes.Node
        match kind := _kind(fields, _NODE_KINDS, nodes.LibraryNode.kinds):
            case "access":
                node = nodes.AccessNode(fields.get("data", str))
                node.setzero = fields.flag("setzero")
            case "tasklet":
                language = fields.choice("language", Language.__members__, Language.Python)
                node = nodes.Tasklet(_name(fields, "label"), code=fields.get("code", str), language=language)
                for key in values.C_PARTS:
                    setattr(node, key, fields.get(key, str, ""))
                node.state_fields = list(fields.items("state_fields", str, ()))
                node.side_effects = fields.get("side_effects", bool, None)
                node.ignored_symbols = set(fields.items("ignored_symbols", str, ()))
            case "map_entry" | "map_exit":
                shared = fields.choice("map", maps, what="a map of this state")
                node = nodes.MapEntry(shared) if kind == "map_entry" else nodes.MapExit(shared)
            case "nested":
                inner = fields.choice("graph", self.graphs, what="a graph of this file")
                node = nodes.NestedSDFG(_name(fields, "label"), inner, None, None)
                node.symbol_mapping = {
                    n: values.mapped_symbol(text) for n, text in _bindings(fields, "symbol_mapping").items()
                }
            case _:
                with fields.blamed():
                    node = nodes.LibraryNode.kinds[kind].from_properties(_name(fields, "label"), fields)
        hints.restore(node, fields)
        node.in_connectors, node.out_connectors = _connectors(fields, "inputs"), _connectors(fields, "outputs")
        return node

    def _fill_memlet(self, fields: Fields, edge: MultiConnectorEdge) -> None:
        memlet: Memlet = edge.data
        memlet.data, memlet.wcr = fields.get("data", str, None), fields.get("wcr", str, None)
        subset, window, other = (fields.parsed(key, parse_subset, None) for key in ("subset", "window", "other_subset"))
        volume, dynamic = fields.parsed("volume", parse_expression, None), fields.flag("dynamic")
        propagated = fields.flag("propagated")
        if subset is None and (propagated or window is not None):
            raise fields.error('the key "subset" is missing')
        memlet.subset, memlet.other_subset, memlet.dynamic = subset if window is None else window, other, dynamic
        if propagated:
            count = fields.parsed("volume", parse_expression)
            recorded = Recorded(subset.spans, count, dynamic, self.replay, len(self.propagated_edges))
            memlet.propagated(recorded, keep_window=window is not None)
            memlet.settle()
            self.propagated_edges.append(edge)
            return
        if window is not None:
            memlet.narrow(subset)
        if volume is not None:
            memlet.volume = volume


def _name(fields: Fields, key: str) -> str:
    return str(fields.get(key, str, fields.get("id", str)))


def _kind(fields: Fields, core: Mapping[str, Any], library: Mapping[str, Any]) -> str:
    name: str = fields.get("kind", str)
    if name not in core and name not in library:
        # The format's own kinds are defined when first used, and the sparse ones take long to import.
        _ = nodes.LibraryNode.of_kind(name) if core is _NODE_KINDS else data.SparseArray
        fields.choice("kind", {**core, **library}, what=_KNOWN)
    return name


def _container(fields: Fields) -> data.Data:
    kind = _kind(fields, CONTAINER_KINDS, data.LibraryData.kinds)
    options: dict[str, Any] = {"dtype": fields.choice("type", DECLARABLE_TYPES)}
    if kind != "scalar":
        if not 0 < len(fields.get("shape", list)) <= MAX_DIMENSIONS:
            raise fields.error(f'"shape" must have from 1 to {MAX_DIMENSIONS} sizes')
        options["shape"] = fields.parsed("shape", parse_indices, many=True)
    if kind not in CONTAINER_KINDS:
        with fields.blamed():
            return data.LibraryData.kinds[kind].from_properties(options["dtype"], options["shape"], fields)
    options["transient"] = fields.flag("transient")
    options["storage"] = fields.choice("storage", StorageType.__members__, StorageType.Default)
    options["lifetime"] = fields.choice("lifetime", AllocationLifetime.__members__, AllocationLifetime.Scope)
    if kind != "scalar":
        options["offset"] = fields.parsed("offset", parse_indices, None, many=True)
        if kind == "stream":
            options["buffer_size"] = fields.parsed("buffer_size", parse_expression, ONE)
        else:
            options["strides"] = fields.parsed("strides", parse_indices, None, many=True)
    with fields.blamed():
        descriptor: data.Data = CONTAINER_KINDS[kind](**options)
    hints.restore(descriptor, fields)
    return descriptor


def _map(fields: Fields) -> nodes.Map:
    params, ranges = fields.items("params", str, ()), fields.parsed("range", parse_subset)
    shared = nodes.Map(_name(fields, "label"), params, ranges, values.read_schedule(fields), fields.flag("unroll"))
    hints.restore(shared, fields)
    return shared


def _connectors(fields: Fields, key: str) -> dict[str, Any]:
    connectors: dict[str, Any] = {}
    for position, item in enumerate(fields.get(key, list, ())):
        if isinstance(item, str):
            connectors[item] = None
        else:
            with Fields(item, f"{fields.where}.{key}[{position}]") as typed:
                connectors[typed.get("name", str)] = typed.choice("type", DECLARABLE_TYPES)
        if len(connectors) <= position:
            raise fields.error(f'"{key}" names a connector twice')
    return connectors


def _bindings(fields: Fields, key: str) -> dict[str, str]:
    return {item.get("symbol", str): item.get("value", str) for item in fields.children(key, "symbol")}


def _restore_lines(lines: Fields, key: str, parts: Mapping[str, Any]) -> None:
    """What an edit by hand has unmatched gets no line."""
    by_name = lines.get(key, dict, {})
    for name, part in parts.items():
        part.debuginfo = _place(lines, by_name.get(name))


def _restore_edge_lines(lines: Fields, key: str, edges: Sequence[Any]) -> None:
    in_order = lines.get(key, list, ())
    for position, edge in enumerate(edges):
        edge.debuginfo = _place(lines, in_order[position]) if len(in_order) == len(edges) else None


def _place(lines: Fields, text: Any) -> Place | None:
    if text is None:
        return None
    if not isinstance(text, str) or not (match := _PLACE.fullmatch(text)):
        raise lines.error(f'{shown(text)} is not a source line, such as "heat.py:12"')
    return Place(match[1], int(match[2]))


def _require_sound_nesting(graphs: Mapping[str, SDFG]) -> None:
    ids = {sdfg: id for id, sdfg in graphs.items()}
    inner = {
        id: [ids[node.sdfg] for state in sdfg.states() for node in state.nodes() if isinstance(node, nodes.NestedSDFG)]
        for id, sdfg in graphs.items()
    }
    try:
        innermost_first = list(TopologicalSorter(inner).static_order())
    except CycleError as error:
        raise FileFormatError(f"graph {error.args[1][0]!r} is nested in itself") from None
    depth, size = dict[str, int](), dict[str, int]()
    for id in innermost_first:
        depth[id] = max((depth[other] + 1 for other in inner[id]), default=0)
        size[id] = sum(1 + state.number_of_nodes() for state in graphs[id].states()) + sum(size[i] for i in inner[id])
        if depth[id] > MAX_NESTING:
            raise FileFormatError(f"the graphs in {id!r} are nested deeper than the limit of {MAX_NESTING}")
        if size[id] > MAX_NODES:
            raise FileFormatError(
                f"graph {id!r} has more than the limit of {MAX_NODES:,} nodes, counting a nested graph at each use"
            )
    used = {other for others in inner.values() for other in others}
    for id in list(graphs)[1:]:
        if id not in used:
            raise FileFormatError(f'graph {id!r} is nested in no other. Only the first of "graphs" is the program.')
