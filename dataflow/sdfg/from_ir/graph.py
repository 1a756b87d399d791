"""Any front end's program as a graph that means the same."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dataflow import data, dtypes
from dataflow.compiler.algebra import Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir import traversal
from dataflow.compiler.ir.affine import argument_facts
from dataflow.compiler.ir.results import result_name
from dataflow.compiler.ir.traversal import deep_recursion, symbols_used, walk
from dataflow.memlet import Memlet
from dataflow.nodes import LibraryNode, Map, MapEntry, MapExit, NestedSDFG, Node, Tasklet
from dataflow.sdfg.from_ir.code import Code
from dataflow.sdfg.from_ir.connectors import Connector
from dataflow.sdfg.from_ir.control_flow import ControlFlow
from dataflow.sdfg.from_ir.naming import Names, identifier
from dataflow.sdfg.from_ir.nodes import add_node, descriptor_of
from dataflow.sdfg.from_ir.pieces import in_pieces
from dataflow.sdfg.from_ir.preparation import prepared
from dataflow.sdfg.from_ir.range_inputs import split_inputs, with_range_inputs
from dataflow.sdfg.from_ir.states import Layout, States
from dataflow.sdfg.from_ir.tidying import tidy
from dataflow.sdfg.from_ir.variables import with_counters_as_symbols, with_scalar_arguments
from dataflow.sdfg.propagation import propagate_memlets_sdfg
from dataflow.sdfg.sdfg import SDFG
from dataflow.sdfg.wiring import PRINTED, Scope
from dataflow.symbolic import to_sympy

_REDUCTIONS = {
    "add": "a + b", "multiply": "a * b", "minimum": "min(a, b)", "maximum": "max(a, b)",
    "bitwise_and": "a & b", "bitwise_or": "a | b", "bitwise_xor": "a ^ b",
}  # fmt: skip
_CHECKED = "@checked"
"""Checks are ordered as if they wrote a container of this name, which all that follows reads."""


def from_ir(
    program: ir.Program,
    positional: Sequence[str] = (),
    simplify: bool = True,
    regions: bool = False,
    scalars: bool = False,
) -> SDFG:
    """The graph, with its memlets propagated. It takes every argument of the program as a plain array.

    A name that is no identifier is made one, and a container without dimensions becomes a scalar. With `scalars`, so
    does a positional symbol that no index needs. See `Layout` for the other options.
    """
    with deep_recursion():
        given = argument_facts(replace(program, assumed=()))
        program = prepared(program, keep_dead_code=not simplify)
        program = with_scalar_arguments(program, positional if scalars else ())
        program = in_pieces(with_range_inputs(with_counters_as_symbols(program)), keep_branches=not simplify)
        names = _names(program)
        shared = {name: one for name, one in traversal.containers_of(program).items() if one.kind != "cell"}
        graph = _Graph(identifier(program.name), program, names, shared, Layout(simplify, regions))
        graph.sdfg.symbols |= {names[name]: dtypes.typeclass(dtype) for name, dtype in program.symbols}
        graph.sdfg.arg_names = [names[name] for name in positional]
        graph.sdfg.preconditions = [to_sympy(names.index(v)) for v in program.assumed if not given.implies(v)]
        graph.build(program.arguments, program.body)
        for state in (state for sdfg in graph.sdfg.all_sdfgs_recursive() for state in sdfg.states()):
            tidy(state, in_flow_order=not simplify)
    propagate_memlets_sdfg(graph.sdfg)
    return graph.sdfg


def _names(program: ir.Program) -> Names:
    """For all that has a name outside tasklets. Arguments have the first choice, then what the user has named."""
    names = Names()
    for name in (*(container.name for container in program.arguments), *dict(program.symbols)):
        names.add(name)
    names.taken |= {"np", "math"}

    for statement in sorted(_outside_tasklets(program.body), key=lambda one: not _is_users(one)):
        if isinstance(statement, ir.Allocate) and statement.container.role == "result":
            slot = result_name(statement.container.name)
            names.add(statement.container.name, f"{slot}_other" if slot in names.taken else slot)
        elif isinstance(statement, ir.Allocate):
            names.add(statement.container.name, statement.origin.label or statement.container.name.lstrip("_"))
        for name in [statement.name] if isinstance(statement, ir.Load | ir.Let) else dict(traversal.axes_of(statement)):
            names.add(name)
    return names


def _is_users(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Map | ir.Allocate) and bool(statement.origin.label)


def _outside_tasklets(block: ir.Block) -> list[ir.Statement]:
    inner = {
        id(s)
        for region in walk(block)
        if isinstance(region, ir.Region) and region.kind == "tasklet"
        for s in walk(region.body)
    }
    return [statement for statement in walk(block) if id(statement) not in inner]


class _Graph:
    """One graph: the outermost, or that of a map's body with control flow."""

    def __init__(
        self, name: str, program: ir.Program, names: Names, containers: dict[str, ir.Container], layout: Layout
    ) -> None:
        self.sdfg, self.program, self.names, self.containers = SDFG(name), program, names, containers
        self.layout = layout

    def build(self, arguments: Sequence[ir.Container], body: ir.Block) -> None:
        for container in arguments:
            self.declare(container, transient=False)
        ControlFlow(self.sdfg, self.names, self.layout, self.step).whole(body)

    def declare(self, container: ir.Container, transient: bool, origin: ir.Origin | None = None) -> None:
        descriptor = descriptor_of(container, self.names, transient)
        descriptor.debuginfo = (origin and origin.place) or descriptor.debuginfo
        self.sdfg.arrays[self.names[container.name]] = descriptor

    def step(self, statement: ir.Statement, states: States) -> None:
        """A statement that is no control flow, outside maps."""
        if isinstance(statement, ir.Allocate):
            self.allocate(statement)
            return
        states.spacer("statement")
        self.node(statement, states.scope())
        if _checks(statement):
            states.resume(states.take_ends(), "checked")

    def allocate(self, allocation: ir.Allocate) -> None:
        if allocation.container.values is None:
            self.declare(allocation.container, True, allocation.origin)

    def node(self, statement: ir.Statement, scope: Scope) -> None:
        if isinstance(statement, ir.Map):
            self.map(statement, scope)
        elif isinstance(statement, ir.Region):
            self.tasklet(statement, scope)
        elif isinstance(statement, ir.GraphNode) and (statement.node or statement.wires):
            node = add_node(statement, self.names, scope)
            self.order(scope, node, node, (statement,))
        elif isinstance(statement, ir.Allocate):
            self.allocate(statement)
            scope.private.add(self.names[statement.container.name])

    def accessed(self, block: ir.Block) -> tuple[list[str], list[str]]:
        """The containers from outside a block that it reads, and those that it writes."""
        inner = list(walk(block))
        own = {s.container.name for s in inner if isinstance(s, ir.Allocate)}
        held = set().union(*map(symbols_used, inner)) - {s.name for s in inner if isinstance(s, ir.Let | ir.Load)}
        wires = [wire.touch for s in inner if isinstance(s, ir.GraphNode) for wire in s.wires if not wire.touch.writes]
        reads = traversal.read_by(traversal.without(block, ir.GraphNode)).union(held, (t.container for t in wires))
        writes = traversal.written_by(block)
        found = [
            sorted(name for name in names - own if name in self.containers and self.containers[name].values is None)
            for names in (reads, writes)
        ]
        return found[0], found[1]

    def order(self, scope: Scope, head: Node, tail: Node, block: ir.Block) -> None:
        reads, writes = ([self.names[name] for name in names] for names in self.accessed(block))
        writes += [name for name in reads if isinstance(self.sdfg.arrays[name], data.Stream)]
        writes += [PRINTED] * any(map(_may_print, walk(block)))
        writes += [_CHECKED] * any(map(_checks, block))
        scope.order(head, tail, [*reads, _CHECKED], writes)

    def map(self, nest: ir.Map, scope: Scope) -> None:
        params = [self.names[name] for name, _ in nest.axes]
        label = nest.origin.label or f"for_{'_'.join(params)}"
        shared = Map(label, params, [span.map(self.names.index) for _, span in nest.axes], nest.schedule)
        entry, exit = MapEntry(shared, nest.origin.place), MapExit(shared, nest.origin.place)
        inner, (loads, body) = scope.enter(entry, exit), split_inputs(nest.body)
        if all(isinstance(statement, ir.Region | ir.GraphNode | ir.Map | ir.Allocate) for statement in body):
            for statement in body:
                self.node(statement, inner)
        else:
            self.nested(f"each_{'_'.join(params)}", replace(nest, body=body), inner)
        for load in loads:
            array, index = self.names[load.source.container], map(self.names.index, load.source.index)
            entry.add_in_connector(self.names[load.name])
            scope.read(array, entry, self.names[load.name], Memlet(data=array, subset=[*map(Span.point, index)] or "0"))
        scope.leave(inner)
        self.order(scope, entry, exit, (nest,))

    def nested(self, name: str, nest: ir.Map, scope: Scope) -> None:
        """A map's body as a nested graph. It takes whole containers; propagation narrows the memlets."""
        reads, writes = self.accessed(nest.body)
        graph = _Graph(name, self.program, self.names, self.containers, self.layout)
        graph.build([self.containers[name] for name in sorted({*reads, *writes})], nest.body)
        inputs, outputs = ([self.names[name] for name in names] for names in (reads, writes))
        symbols = sorted(graph.sdfg.free_symbols)
        graph.sdfg.symbols |= {symbol: self.symbol_type(symbol) for symbol in symbols}
        mapping = {symbol: symbol for symbol in symbols}
        node = scope.add(NestedSDFG(name, graph.sdfg, inputs, outputs, mapping, nest.origin.place))
        for array in inputs:
            scope.read(array, node, array, Memlet.from_array(array, self.sdfg.arrays[array]))
        for array in outputs:
            scope.write(array, node, array, Memlet.from_array(array, self.sdfg.arrays[array]))

    def symbol_type(self, symbol: str) -> dtypes.typeclass:
        declared = {self.names[name]: dtype for name, dtype in self.program.symbols if dtype.kind not in "iu"}
        return dtypes.typeclass(declared.get(symbol, np.int64))

    def tasklet(self, region: ir.Region, scope: Scope) -> None:
        code = Code(region.body, self.containers, self.names)
        for table in code.tables:
            shape = [size.value or 0 for size in table.shape] or [1]
            self.sdfg.add_constant(self.names[table.name], np.array(table.values, table.dtype).reshape(shape))
        inputs, outputs = ([n for c, n in code.connectors.items() if c.writes == writes] for writes in (False, True))
        written = [self.names[connector.container].lstrip("_") for connector in code.connectors if connector.writes]
        label = f"set_{written[-1]}" if written else "check" if _checks(region) else "show"
        node = scope.add(Tasklet(label, inputs, outputs, code.text, debuginfo=code.place))
        for connector, name in code.connectors.items():  # the code computes with these as it would with symbols
            if connector.container in code.indices and self.containers[connector.container].dtype != np.int64:
                node.in_connectors[name] = dtypes.int64
        for connector, name in code.connectors.items():
            join = scope.write if connector.writes else scope.read
            join(self.names[connector.container], node, name, self.memlet(connector))
        self.order(scope, node, node, (region,))

    def memlet(self, connector: Connector) -> Memlet:
        subset = [span.map(self.names.index) for span in connector.box] or [Span.of_size(1)]
        is_plain = connector.count == 1 and all(span.size == 1 for span in subset)
        volume = None if is_plain else -1 if connector.count is None else connector.count
        wcr = connector.reduction and f"lambda a, b: {_REDUCTIONS[connector.reduction]}"
        name = self.names[connector.container]
        return Memlet(None, name, subset, None, volume, connector.dynamic, wcr, connector.origin.place)


def _checks(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Region) and any(isinstance(inner, ir.Check) for inner in walk(statement.body))


def _may_print(statement: ir.Statement) -> bool:
    if not isinstance(statement, ir.GraphNode) or statement.node is None:
        return isinstance(statement, ir.Print)
    node = statement.node
    inner = [one for one, _ in node.sdfg.all_nodes_recursive()] if isinstance(node, NestedSDFG) else [node]
    tasklets = [one for one in inner if isinstance(one, Tasklet)]
    prints = any(one.language is not dtypes.Language.Python or "printf" in one.code.as_string for one in tasklets)
    return prints or any(isinstance(one, LibraryNode) and one.has_side_effects for one in inner)
