"""The nodes that a front end has made itself (`ir.GraphNode`): wired into a graph, or expanded into plain IR."""

import ast
import copy
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from codegen.expr import INT64
from dataflow import data
from dataflow.compiler.algebra import ONE, ZERO, Span, symbols_among, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import symbols_used
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError
from dataflow.compiler.rewrites.flatten import Flattener
from dataflow.compiler.rewrites.legality import Refusal
from dataflow.dtypes import Language
from dataflow.errors import InvalidSDFGError
from dataflow.memlet import Memlet
from dataflow.nodes import Node, Tasklet
from dataflow.sdfg.expansion import with_expansions
from dataflow.sdfg.from_ir.naming import Names
from dataflow.sdfg.sdfg import SDFG
from dataflow.sdfg.to_ir.free_symbols import code_of
from dataflow.sdfg.to_ir.graph import emit_graph
from dataflow.sdfg.wiring import Scope
from dataflow.symbolic import to_sympy
from dataflow.transformation.nodes import with_symbols


def descriptor_of(container: ir.Container, names: Names, transient: bool) -> data.Data:
    strides = ir.row_major(container.shape) if container.pages else container.strides
    sizes, steps = ([to_sympy(names.index(value)) for value in part] for part in (container.shape, strides))
    if container.kind == "stream":
        return data.Stream(container.dtype, 1, sizes, transient=transient)
    if sizes and container.kind == "array":
        return data.Array(container.dtype, sizes, transient=transient, strides=steps)
    return data.Scalar(container.dtype, transient=transient)


def _memlet(wire: ir.Wire, names: Names) -> Memlet:
    touch = wire.touch
    subset = [span.map(names.index) for span in touch.box] or [Span.of_size(1)]
    volume = None if touch.volume is None else names.index(touch.volume)
    return Memlet(data=names[touch.container], subset=subset, volume=volume, wcr=wire.wcr, debuginfo=touch.origin.place)


def add_node(statement: ir.GraphNode, names: Names, scope: Scope) -> Node:
    """Returns the node at which the work is done. Its symbols get the graph's names."""
    if statement.node is None:
        read, write = (_memlet(wire, names) for wire in statement.wires)
        return _add_copy(read, write, scope)
    node, wires = copy.deepcopy(statement.node), statement.wires
    values = {name: names.index(value) for name, value in statement.symbols}
    if isinstance(node, Tasklet) and node.language is Language.Python:
        wires = _make_way(node, wires, symbols_among(*values.values()), names)
    try:
        with_symbols(node, values, ())
    except Refusal as refusal:
        raise NotImplementedError(f"{node.debuginfo}: {refusal}. Rename it.") from None
    return _joined(node, wires, names, scope)


def _make_way(node: Tasklet, wires: tuple[ir.Wire, ...], symbols: Set[str], names: Names) -> tuple[ir.Wire, ...]:
    """Renames the variables and connectors that would hide symbols, as those of an inlined program may."""
    code = code_of(node)
    own = code.assigns.union(node.in_connectors, node.out_connectors)
    spare = Names(names.taken | own | code.reads)
    if not (new := {name: spare.unused(name) for name in sorted(own & symbols)}):
        return wires
    tree = ast.parse(node.code.as_string)
    for name in (one for one in ast.walk(tree) if isinstance(one, ast.Name)):
        name.id = new.get(name.id, name.id)
    node.code = ast.unparse(tree)
    node.in_connectors = [new.get(name, name) for name in node.in_connectors]
    node.out_connectors = [new.get(name, name) for name in node.out_connectors]
    return tuple(
        wire._replace(connector=new.get(str(wire.connector))) if wire.connector in new else wire for wire in wires
    )


def _joined(node: Node, wires: Sequence[ir.Wire], names: Names, scope: Scope) -> Node:
    scope.add(node)
    for wire in wires:
        join = scope.write if wire.touch.writes else scope.read
        join(names[wire.touch.container], node, wire.connector, _memlet(wire, names))
    return node


def _add_copy(read: Memlet, write: Memlet, scope: Scope) -> Node:
    """A copy runs at the access node that it fills, or else at the one inside that it leaves the map from."""
    source, target = str(read.data), str(write.data)
    memlet = Memlet(data=source, subset=read.subset, other_subset=write.subset, wcr=write.wcr, debuginfo=read.debuginfo)
    if scope.holds(target):
        node = scope.targets[target] = scope.access(target)
        scope.read(source, node, None, memlet)
    else:
        node = scope.access(source)
        if not scope.holds(source):
            scope.read(source, node, None, read)
        scope.write(target, node, None, memlet)
    return node


def expansion(
    statement: ir.GraphNode, containers: Mapping[str, ir.Container], emitter: Emitter, axes: Sequence[tuple[str, Span]]
) -> ir.Block:
    """Flat IR, with its checks, that does what the node does in a graph. `axes` are the loops around it."""
    layouts = [size for one in containers.values() for size in (*one.shape, *one.strides)]
    values, names = dict(statement.symbols), Names(dict(statement.symbols))
    names.update((str(value), name) for name, value in statement.symbols if value.is_plain and value.single_factor)
    values |= {names.add(name): var(name) for name in sorted(symbols_used(statement) | symbols_among(*layouts))}
    sdfg = SDFG("node")
    sdfg.arrays |= {names.add(name): descriptor_of(one, names, transient=False) for name, one in containers.items()}
    scope = Scope(sdfg.add_state())
    if statement.node is None:
        add_node(statement, names, scope)
    else:
        _joined(statement.node, statement.wires, names, scope)
    try:
        emit_graph(
            emitter,
            with_expansions(sdfg),
            {names[n]: _as_graphs_have(c, emitter) for n, c in containers.items()},
            values,
        )
    except InvalidSDFGError as error:
        raise CodeError(str(error).removeprefix(f"{emitter.origin.place}: ")) from None
    sizes = tuple((name, INT64) for name in symbols_among(*layouts))
    flattener = Flattener(ir.Program(sdfg.name, tuple(containers.values()), sizes, ()))
    for name, span in axes:  # for the ranges of the counters; their own loops have the checks
        flattener.require_counter(name, span)
        flattener.counters.append(name)
    return flattener.block(tuple(emitter.block))


def _as_graphs_have(container: ir.Container, emitter: Emitter) -> str:
    """With an offset, and at least one dimension. Returns its name."""
    emitter.containers[container.name] = replace(container, offset=(ZERO,) * len(container.shape))
    if container.shape:
        return container.name
    view = replace(container, name=emitter.fresh(container.name), shape=(ONE,), strides=(ONE,), offset=(ZERO,))
    emitter.emit(ir.View(view, ir.Element(container.name), ()))
    return view.name
