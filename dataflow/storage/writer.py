"""A graph as the plain data of a file. What has its default value is left out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from dataflow import data, dtypes, nodes
from dataflow.compiler.ir.nodes import row_major
from dataflow.errors import Place
from dataflow.extension import Extension
from dataflow.memlet import Memlet
from dataflow.sdfg import regions
from dataflow.sdfg.graph import Edge, MultiConnectorEdge
from dataflow.sdfg.transition import python_text
from dataflow.storage import hints
from dataflow.storage.fields import FileFormatError
from dataflow.storage.values import (
    BLOCK_KINDS,
    C_PARTS,
    CONTAINER_KINDS,
    DECLARABLE_TYPES,
    index_text,
    number_record,
    option_text,
    subset_text,
)
from dataflow.symbolic import to_index

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

T = TypeVar("T")
Record = dict[str, Any]


def contents(root: SDFG) -> Record:
    """The graphs stand side by side, the outermost first, so the file is as shallow for 50 levels as for one.

    The lines of the user's script that made each part are kept apart from the parts, on one line of the file, because
    one new line in a script moves all that follow. So `_graph` and `_state` each give a record and its lines.
    """
    ids = _ids(root.all_sdfgs_recursive(), lambda sdfg: sdfg.name)
    written = {id: _graph(sdfg, ids) for sdfg, id in ids.items()}
    return {
        "graphs": [record for record, _ in written.values()],
        "sources": {id: lines for id, (_, lines) in written.items()},
    }


def _ids(elements: Iterable[T], label: Callable[[T], str]) -> dict[T, str]:
    """Labels, not positions, so that a new element leaves the others' ids alone. A repeat gets `#2`, `#3`..."""
    ids, repeats = {}, dict[str, int]()
    for element in elements:
        base = unique = str(label(element))
        while unique in repeats:
            repeats[base] += 1
            unique = f"{base}#{repeats[base]}"
        ids[element], repeats[unique] = unique, 1
    return ids


def _record(**values: Any) -> Record:
    return {key: value for key, value in values.items() if value is not None and value is not False and value != []}


def _named(id: str, key: str, name: object) -> Record:
    return {"id": id} if name == id else {"id": id, key: str(name)}


def _type(dtype: Any) -> str:
    if (name := repr(dtypes.dtype_to_typeclass(dtype))) not in DECLARABLE_TYPES:
        raise FileFormatError(f"the format has no place for the type {name}")
    return name


def _line(element: Any) -> str | None:
    place = element.debuginfo
    return f"{os.path.basename(place.file)}:{place.line}" if isinstance(place, Place) else None


def _graph(sdfg: SDFG, graphs: Mapping[SDFG, str]) -> tuple[Record, Record]:
    inner, lines = _region(sdfg, graphs)
    record = _record(
        **_named(graphs[sdfg], "name", sdfg.name),
        arg_names=[str(name) for name in sdfg.arg_names],
        start=inner.pop("start", None),
        symbols=[{"name": name, "type": _type(dtype)} for name, dtype in sdfg.symbols.items()],
        assumptions=[{"symbol": name, "is": sorted(kinds)} for name, kinds in sdfg.assumptions.items() if kinds],
        preconditions=[index_text(to_index(value)) for value in sdfg.preconditions],
        **{key: sdfg.c_code.get(key) or None for key in C_PARTS},
        constants=[{"name": name, **number_record(value)} for name, value in sdfg.constants.items()],
        containers=[_container(name, descriptor) for name, descriptor in sdfg.arrays.items()],
    )
    of_containers = {name: _line(descriptor) for name, descriptor in sdfg.arrays.items()}
    return record | inner, {"at": _line(sdfg), "containers": of_containers, **lines}


def _region(region: regions.AbstractControlFlowRegion, graphs: Mapping[SDFG, str]) -> tuple[Record, Record]:
    ids = _ids(region.nodes(), lambda block: block.label)
    written = {id: _block(block, id, graphs) for block, id in ids.items()}
    records, lines = [record for record, _ in written.values()], {id: lines for id, (_, lines) in written.items()}
    if isinstance(region, regions.ConditionalBlock):
        heads = [_record(id=ids[branch], when=_text(condition)) for condition, branch in region.branches]
        return _record(branches=[head | body for head, body in zip(heads, records, strict=True)]), {"states": lines}
    start = getattr(region, "marked_start", None)
    if start is not None and start not in ids:
        raise FileFormatError(f"the start state {start.label!r} is not in {region.describe()}")
    record = _record(start=ids.get(start), states=records, transitions=[_transition(e, ids) for e in region.edges()])
    return record, {"states": lines, "transitions": [_line(edge) for edge in region.edges()]}


def _block(block: Any, id: str, graphs: Mapping[SDFG, str]) -> tuple[Record, Record]:
    kind = _kind_of(block, BLOCK_KINDS, repr(id))
    counted = block.execution_count != 0 or not block.dynamic_executions
    record = _record(
        **_named(id, "label", block.label),
        kind=None if kind == "state" else kind,
        executions=index_text(block.execution_count) if counted else None,
        dynamic_executions=counted and bool(block.dynamic_executions),
        arguments=_bindings(block.arguments) if kind == "call_region" else None,
    )
    if kind == "loop":
        record |= _record(
            variable=block.loop_variable or None,
            init=_text(block.init_statement),
            condition=_text(block.loop_condition),
            update=_text(block.update_statement),
            inverted=bool(block.inverted),
            update_after_condition=not block.update_before_condition,
        )
    is_region = isinstance(block, regions.AbstractControlFlowRegion)
    inner, lines = _state(block, graphs) if kind == "state" else _region(block, graphs) if is_region else ({}, {})
    return record | inner, {"at": _line(block), **lines}


def _text(code: object) -> str | None:
    return None if code is None else str(code) or None


def _kind_of(part: object, kinds: Mapping[str, Any], name: str) -> str:
    for kind, cls in reversed(list(kinds.items())):
        if isinstance(part, cls):
            return kind
    raise FileFormatError(f"{name} is a {type(part).__name__}, which the format has no place for")


def _container(name: str, descriptor: data.Data) -> Record:
    dtype, shape = _type(descriptor.dtype), [index_text(size) for size in descriptor.sizes]
    if isinstance(descriptor, data.LibraryData) and descriptor.kind is not None:
        return _with_properties(_record(name=name, kind=descriptor.kind, type=dtype, shape=shape), descriptor)
    kind = _kind_of(descriptor, CONTAINER_KINDS, repr(name))
    strides, offset = tuple(map(to_index, descriptor.strides)), tuple(map(to_index, descriptor.offset))
    buffer_size = to_index(getattr(descriptor, "buffer_size", 1))
    return _record(
        name=name,
        kind=kind,
        type=dtype,
        shape=None if kind == "scalar" else shape,
        strides=None if strides == row_major(descriptor.sizes) else [index_text(stride) for stride in strides],
        offset=None if all(by == 0 for by in offset) else [index_text(by) for by in offset],
        buffer_size=None if buffer_size == 1 else index_text(buffer_size),
        transient=bool(descriptor.transient),
        storage=option_text(descriptor.storage),
        lifetime=option_text(descriptor.lifetime, "Scope"),
        **hints.record(descriptor),
    )


def _with_properties(record: Record, extension: Extension) -> Record:
    own = {key: value for key, value in extension.properties().items() if value is not None}
    if taken := sorted(own.keys() & {*record, "label", "inputs", "outputs"}):
        raise FileFormatError(f"{type(extension).__name__} has a property {taken[0]!r}, which is the format's own key")
    return record | own


def _bindings(values: Mapping[Any, Any]) -> list[Record]:
    return [{"symbol": str(name), "value": python_text(value)} for name, value in values.items()]


def _transition(edge: Edge, states: Mapping[Any, str]) -> Record:
    condition = edge.data.condition.as_string
    return _record(
        src=states[edge.src],
        dst=states[edge.dst],
        condition=None if condition == "1" else condition,
        assignments=_bindings(edge.data.assignments),
    )


def _node_label(node: nodes.Node) -> str:
    side = ":entry" if isinstance(node, nodes.MapEntry) else ":exit" if isinstance(node, nodes.MapExit) else ""
    return f"{getattr(node, 'label', '')}{side}"


def _state(state: SDFGState, graphs: Mapping[SDFG, str]) -> tuple[Record, Record]:
    ids = _ids(state.nodes(), _node_label)
    ends = (node for node in ids if isinstance(node, nodes.MapEntry | nodes.MapExit))
    maps = _ids(dict.fromkeys(node.map for node in ends), lambda shared: shared.label)
    record = _record(
        maps=[_map(shared, name) for shared, name in maps.items()],
        nodes=[_node(node, name, maps, graphs) for node, name in ids.items()],
        edges=[_edge(edge, ids) for edge in state.edges()],
    )
    of_nodes = {name: _line(node) for node, name in ids.items()}
    return record, {"nodes": of_nodes, "edges": [_line(edge) for edge in state.edges()]}


def _map(shared: nodes.Map, id: str) -> Record:
    return _record(
        **_named(id, "label", shared.label),
        params=[str(param) for param in shared.params],
        range=subset_text(shared.range),
        schedule=option_text(shared.schedule),
        unroll=bool(shared.unroll),
        **hints.record(shared),
    )


def _connectors(connectors: Mapping[str, Any]) -> list[Any]:
    return [name if dtype is None else {"name": name, "type": _type(dtype)} for name, dtype in connectors.items()]


def _node(node: nodes.Node, id: str, maps: Mapping[nodes.Map, str], graphs: Mapping[SDFG, str]) -> Record:
    own: Record
    connectors = _record(inputs=_connectors(node.in_connectors), outputs=_connectors(node.out_connectors))
    match node:
        case nodes.AccessNode():
            own = {"id": id, "kind": "access", "data": node.data, "setzero": bool(node.setzero)}
        case nodes.MapEntry() | nodes.MapExit():
            kind = "map_entry" if isinstance(node, nodes.MapEntry) else "map_exit"
            own = {"id": id, "kind": kind, "map": maps[node.map]}
        case nodes.Tasklet():
            return _named(id, "label", node.label) | _tasklet(node) | connectors
        case nodes.NestedSDFG():
            own = _named(id, "label", node.label) | {"kind": "nested", "graph": graphs[node.sdfg]}
            own |= {"symbol_mapping": _bindings(node.symbol_mapping), **hints.record(node)}
        case nodes.LibraryNode() if node.kind is not None:
            return _with_properties(_named(id, "label", node.label) | {"kind": node.kind}, node) | connectors
        case _:
            raise FileFormatError(f"the node {id!r} is a {type(node).__name__}, which the format has no place for")
    return _record(**own) | connectors


def _tasklet(node: nodes.Tasklet) -> Record:
    if node.environments:
        raise FileFormatError(f"{node.describe()} needs environments, which are classes and cannot be saved")
    return _record(
        kind="tasklet",
        code=node.code.as_string,
        language=option_text(node.language, "Python"),
        **{key: _text(getattr(node, key)) for key in C_PARTS},
        state_fields=list(node.state_fields),
        ignored_symbols=sorted(node.ignored_symbols),
    ) | ({} if node.side_effects is None else {"side_effects": bool(node.side_effects)})


def _edge(edge: MultiConnectorEdge, ids: Mapping[nodes.Node, str]) -> Record:
    memlet: Memlet = edge.data
    subset, window = subset_text(memlet.subset), subset_text(memlet.window)
    return _record(
        src=ids[edge.src],
        src_conn=edge.src_conn,
        dst=ids[edge.dst],
        dst_conn=edge.dst_conn,
        data=memlet.data,
        subset=subset,
        window=None if window == subset else window,
        other_subset=subset_text(memlet.other_subset),
        volume=None if memlet.count is None else index_text(memlet.count),
        dynamic=memlet.dynamic,
        wcr=memlet.wcr,
        propagated=memlet.movement is not None,
    )
