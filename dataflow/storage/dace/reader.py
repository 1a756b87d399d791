"""Builds a graph from the plain data of a DaCe file. It checks the file's form; `validate` judges the graph.

DaCe leaves out what has its default value, and writes many keys for its editor and its code generator. Those are
passed over. The ones that change a result are read, or refused by name.
"""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dataflow import nodes
from dataflow.dtypes import Language, ScheduleType
from dataflow.errors import Place
from dataflow.memlet import Memlet
from dataflow.sdfg import blocks, regions
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.transition import InterstateEdge
from dataflow.storage import hints
from dataflow.storage.dace import containers, expressions
from dataflow.storage.dace.library import library_node
from dataflow.storage.dace.meaning import translate
from dataflow.storage.fields import Fields, shown
from dataflow.storage.values import C_PARTS, MAX_NESTING, mapped_symbol
from dataflow.subsets import Range

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_BLOCKS: dict[str, Any] = {
    "SDFGState": SDFGState, "LoopRegion": regions.LoopRegion, "ConditionalBlock": regions.ConditionalBlock,
    "ControlFlowRegion": regions.ControlFlowRegion, "NamedRegion": regions.NamedRegion,
    "FunctionCallRegion": regions.FunctionCallRegion, "BreakBlock": blocks.BreakBlock,
    "ContinueBlock": blocks.ContinueBlock, "ReturnBlock": blocks.ReturnBlock,
}  # fmt: skip
_NODES = dict.fromkeys(("AccessNode", "Tasklet", "MapEntry", "MapExit", "NestedSDFG", "LibraryNode"))


class DaceReader:
    def __init__(self, graph_type: type[SDFG]) -> None:
        self.graph_type, self.depth = graph_type, 0
        self.source_files: list[str] = []

    def read(self, document: Any) -> SDFG:
        record = Fields(document, "")
        version = record.get("dace_version", str, "1.0")
        if not version.startswith(("0.", "1.", "2.")):
            raise record.error(f"DaCe {version} wrote this file, and only files of DaCe 1 and 2 are read")
        self.source_files = record.items("source_files", str, [])
        sdfg = self._graph(record)
        with record.blamed():
            translate(sdfg, version, self.graph_type)
        return sdfg

    def _graph(self, record: Fields) -> SDFG:
        fields = record.child("attributes", inline=True)
        sdfg = self.graph_type(_label(fields.get("name", str)))
        record.where = fields.where = f"graph {sdfg.name!r}"
        sdfg.debuginfo = self._place(fields)
        sdfg.arg_names = list(fields.items("arg_names", str, ()))
        arrays, symbols, constants = map(fields.child, ("_arrays", "symbols", "constants_prop"))
        for name in symbols.names():
            sdfg.symbols[name] = containers.element_type(symbols.raw(name), Fields({}, f"{symbols.where}.{name}"))
        for name in arrays.names():
            sdfg.arrays[name] = containers.container(arrays.child(name))
            sdfg.symbols.pop(name, None)  # a scalar that was once a symbol
        for name in constants.names():
            sdfg.constants[name] = containers.constant(constants, name)
        self._region(record, sdfg)
        for key, own in zip(("global_code", "init_code", "exit_code"), C_PARTS, strict=True):
            if code := (_text(fields.child(key), "frame") or "").strip():  # the others are for other devices
                sdfg.c_code[own] = code
        return sdfg

    # Control flow

    def _region(self, record: Fields, region: Any) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise record.error(f"graphs and regions are nested deeper than the limit of {MAX_NESTING}")
        inner = [self._block(item, record.where) for item in record.records("nodes")]
        for block in inner:
            region.add_node(block)
        for item in record.records("edges"):
            fields = _carried(item)
            assigned = fields.child("assignments")
            values = {name: _value(assigned, name) for name in assigned.names()}
            ends = _at(item, "src", inner), _at(item, "dst", inner)
            region.add_edge(*ends, InterstateEdge(_text(fields, "condition"), values)).debuginfo = None
        key = "start_block" if record.raw("start_block") is not None else "start_state"
        # DaCe heeds the mark only if there is a choice, and its passes leave stale ones behind.
        if record.raw(key) is not None and len(region.source_nodes()) != 1 and inner:
            region.marked_start = _at(record, key, inner)
        self.depth -= 1

    def _block(self, record: Fields, where: str) -> Any:
        kind = record.choice("type", _BLOCKS, what="a kind of block that is supported")
        block = kind(_label(record.get("label", str, "block")))
        record.where = f"{where}, {block.describe()}"
        fields = record.child("attributes", inline=True)
        block.debuginfo = self._place(fields)
        if kind is SDFGState:
            self._state(record, block)
        elif kind is regions.ConditionalBlock:
            for pair in record.items("branches", list):
                branch = Fields(dict(zip(("condition", "region"), pair, strict=False)), record.where)
                with record.blamed():
                    block.add_branch(_text(branch, "condition"), self._block(branch.child("region"), record.where))
        elif isinstance(block, regions.ControlFlowRegion):
            self._region(record, block)
        if kind is regions.LoopRegion:
            block.loop_variable, block.inverted = fields.get("loop_variable", str, ""), fields.flag("inverted")
            block.update_before_condition = fields.get("update_before_condition", bool, True)
            for key in ("init_statement", "loop_condition", "update_statement"):
                setattr(block, key, _text(fields, key))
        return block

    # Dataflow

    def _state(self, record: Fields, state: SDFGState) -> None:
        items = list(record.records("nodes"))
        maps = {at: _map(item) for at, item in enumerate(items) if item.get("type", str) == "MapEntry"}
        found = [self._node(item, at, maps, record.where) for at, item in enumerate(items)]
        state.add_nodes_from(found)
        for item in record.records("edges"):
            src, dst = _at(item, "src", found), _at(item, "dst", found)
            connectors = item.get("src_connector", str, None), item.get("dst_connector", str, None)
            edge = state.add_edge(src, connectors[0], dst, connectors[1], _memlet(_carried(item), src, dst))
            edge.debuginfo = src.debuginfo if isinstance(src, nodes.CodeNode) else dst.debuginfo

    def _node(self, record: Fields, position: int, maps: dict[int, nodes.Map], where: str) -> nodes.Node:
        record.where = f"{where}, node {shown(record.get('label', str, str(position)))}"
        record.choice("type", _NODES, what="a kind of node that is supported")
        fields = record.child("attributes", inline=True)
        label = _label(fields.get("label", str, "node"))
        node: nodes.Node
        match record.get("type", str):
            case "AccessNode":
                node = nodes.AccessNode(fields.get("data", str))
                node.setzero = fields.flag("setzero")
            case "MapEntry":
                node = nodes.MapEntry(maps[position])
            case "MapExit":
                if (entry := _position(record, "scope_entry")) not in maps:
                    raise record.error('"scope_entry" is not the entry of a map')
                node = nodes.MapExit(maps[entry])
            case "Tasklet":
                node = self._tasklet(fields, label)
            case "NestedSDFG":
                if fields.raw("sdfg") is None:
                    raise fields.error("its graph is in another file. Load that in DaCe, and save the whole.")
                node = nodes.NestedSDFG(label, self._graph(fields.child("sdfg")), None, None)
                with fields.blamed():
                    for name, value in fields.get("symbol_mapping", dict, {}).items():
                        node.symbol_mapping[name] = mapped_symbol(expressions.symbolic_text(value))
            case _:
                node = library_node(record, fields, label)
        node.in_connectors = _connectors(fields.child("in_connectors"), node)
        node.out_connectors = _connectors(fields.child("out_connectors"), node)
        node.debuginfo = self._place(fields)
        hints.restore(node, fields)
        return node

    def _tasklet(self, fields: Fields, label: str) -> nodes.Tasklet:
        language = fields.child("code").choice("language", Language.__members__, Language.Python, "supported")
        node = nodes.Tasklet(label, code=_text(fields, "code") or "", language=language)
        for key in C_PARTS:
            setattr(node, key, _text(fields, key))
        node.state_fields = list(fields.items("state_fields", str, ()))
        node.side_effects = fields.get("side_effects", bool, None)
        node.ignored_symbols = set(fields.items("ignored_symbols", str, ()))
        return node

    def _place(self, fields: Fields) -> Place | None:
        """The line of the program that DaCe parsed."""
        info = fields.child("debuginfo")
        line, file = info.get("start_line", int, 0), info.get("filename", str, None)
        if (at := info.get("file_index", int, -1)) in range(len(self.source_files)):
            file = self.source_files[at]
        parts = re.split(r"[/\\]", file or "")
        return Place(parts[-1], line) if file and line > 0 and "dace" not in parts[:-1] else None


def _label(text: str) -> str:
    """DaCe lets some labels be any text."""
    return re.sub(r"\W|^(?=\d)|^$", "_", text)


def _text(fields: Fields, key: str) -> str | None:
    """A piece of code."""
    value = fields.raw(key)
    text: str | None = value if isinstance(value, str) else fields.child(key).get("string_data", str, None)
    return text


def _value(fields: Fields, key: str) -> str:
    value = fields.raw(key)
    return str(value) if isinstance(value, int | float) else fields.get(key, str)


def _position(fields: Fields, key: str) -> int:
    value = fields.raw(key)
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 10 else fields.get(key, int)


def _at(fields: Fields, key: str, items: list[Any]) -> Any:
    if (position := _position(fields, key)) not in range(len(items)):
        raise fields.error(f'"{key}" is {position}, but there are {len(items)} nodes')
    return items[position]


def _carried(edge: Fields) -> Fields:
    """The keys of an edge's memlet or transition."""
    return edge.child("attributes", inline=True).child("data", inline=True).child("attributes", inline=True)


def _connectors(fields: Fields, node: nodes.Node) -> dict[str, Any]:
    """Only a tasklet converts to a connector's type. A pointer says no more than the memlet does."""
    connectors: dict[str, Any] = dict.fromkeys(fields.names())
    for name in connectors if isinstance(node, nodes.Tasklet) else ():
        value = fields.raw(name)
        if value is not None and not (isinstance(value, dict) and value.get("type") == "pointer"):
            connectors[name] = containers.element_type(value, fields)
    return connectors


def _map(record: Fields) -> nodes.Map:
    fields = record.child("attributes", inline=True)
    shared = nodes.Map(
        _label(fields.get("label", str, "map")),
        fields.items("params", str, ()),
        expressions.subset(fields, "range") or Range([]),
        containers.hint(fields, "schedule", ScheduleType.Default),
        fields.flag("unroll"),
    )
    hints.restore(shared, fields)
    return shared


def _memlet(fields: Fields, src: nodes.Node, dst: nodes.Node) -> Memlet:
    if (name := fields.get("data", str, None)) is None:
        return Memlet()
    subset, other = expressions.subset(fields, "subset"), expressions.subset(fields, "other_subset")
    within_one = getattr(src, "data", None) == getattr(dst, "data", None) == name
    if within_one and other is not None and fields.get("is_data_src", bool, None) is False:
        subset, other = other, subset
    memlet = Memlet(None, name, subset, other, dynamic=fields.flag("dynamic"), wcr=fields.get("wcr", str, None))
    with suppress(ValueError, ArithmeticError):  # sympy prints sums and cases too; propagation can count again
        if (volume := expressions.index(fields.raw("num_accesses", fields.raw("volume")))) != memlet.accesses:
            memlet.volume = volume
    return memlet
