"""Any front end's program as a graph that means the same."""

import ast
from collections.abc import Sequence

import numpy as np

from dataflow import data, dtypes
from dataflow.compiler.algebra import Poly, Span, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir import traversal
from dataflow.compiler.ir.results import result_name
from dataflow.compiler.ir.traversal import deep_recursion, symbols_used, walk
from dataflow.memlet import Memlet
from dataflow.nodes import Map, MapEntry, MapExit, NestedSDFG, Node, Tasklet
from dataflow.sdfg.from_ir.code import Code
from dataflow.sdfg.from_ir.connectors import Connector
from dataflow.sdfg.from_ir.naming import Names, identifier
from dataflow.sdfg.from_ir.pieces import in_pieces
from dataflow.sdfg.from_ir.preparation import prepared
from dataflow.sdfg.from_ir.spelling import Speller
from dataflow.sdfg.from_ir.states import End, States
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


def from_ir(program: ir.Program, positional: Sequence[str] = (), simplify: bool = True, regions: bool = False) -> SDFG:
    """The graph, with its memlets propagated. It takes every argument of the program as a plain array.

    A name that is no identifier is made one, and a container without dimensions becomes a scalar.
    """
    with deep_recursion():
        program = in_pieces(prepared(program))
        names = _names(program)
        shared = {name: one for name, one in traversal.containers_of(program).items() if one.kind != "cell"}
        graph = _Graph(identifier(program.name), program, names, shared)
        graph.sdfg.symbols |= {names[name]: dtypes.typeclass(dtype) for name, dtype in program.symbols}
        graph.sdfg.arg_names = [names[name] for name in positional]
        graph.build(program.arguments, program.body)
    propagate_memlets_sdfg(graph.sdfg)
    return graph.sdfg


def _names(program: ir.Program) -> Names:
    """For all that has a name outside tasklets. Arguments have the first choice."""
    names = Names()
    for name in (*(container.name for container in program.arguments), *dict(program.symbols)):
        names.add(name)
    names.taken |= {"np", "math"}

    for statement in _outside_tasklets(program.body):
        if isinstance(statement, ir.Allocate) and statement.container.role == "result":
            slot = result_name(statement.container.name)
            names.add(statement.container.name, f"{slot}_other" if slot in names.taken else slot)
        elif isinstance(statement, ir.Allocate):
            names.add(statement.container.name, statement.container.name.lstrip("_"))
        for name in [statement.name] if isinstance(statement, ir.Load | ir.Let) else dict(traversal.axes_of(statement)):
            names.add(name)
    return names


def _outside_tasklets(block: ir.Block) -> list[ir.Statement]:
    inner = {id(s) for region in walk(block) if isinstance(region, ir.Region) for s in walk(region.body)}
    return [statement for statement in walk(block) if id(statement) not in inner]


class _Graph:
    """One graph: the outermost, or that of a map's body with control flow."""

    def __init__(self, name: str, program: ir.Program, names: Names, containers: dict[str, ir.Container]) -> None:
        self.sdfg, self.program, self.names, self.containers = SDFG(name), program, names, containers
        self.states, self.spell = States(self.sdfg), Speller(names.__getitem__)
        self.leaving: dict[str, list[End]] = {}

    def build(self, arguments: Sequence[ir.Container], body: ir.Block) -> None:
        for container in arguments:
            self.declare(container, transient=False)
        self.control(body)
        if self.states.reachable:
            self.states.label = "end"
            self.states.scope()

    def declare(self, container: ir.Container, transient: bool, origin: ir.Origin | None = None) -> None:
        strides = ir.row_major(container.shape) if container.pages else container.strides
        sizes, steps = ([to_sympy(self.names.index(value)) for value in part] for part in (container.shape, strides))
        descriptor: data.Data
        if sizes and container.kind == "array":
            descriptor = data.Array(container.dtype, sizes, transient, strides=steps)
        else:
            descriptor = data.Scalar(container.dtype, transient)
        descriptor.debuginfo = (origin and origin.place) or descriptor.debuginfo
        self.sdfg.arrays[self.names[container.name]] = descriptor

    # States

    def control(self, block: ir.Block) -> None:
        states = self.states
        for statement in block:
            if not states.reachable:
                return
            match statement:
                case ir.Load(name, source):
                    states.assign(self.names[name], self.names[source.container], set())
                case ir.Let(name, ir.Index(value)):
                    self.assign(name, value)
                case ir.Loop():
                    self.loop(statement)
                case ir.Repeat(body):
                    head = states.start_cycle("repeat")
                    self.control(body)
                    states.lead_to(head)
                case ir.Branch():
                    self.branch(statement)
                case ir.Labelled(label, body):
                    self.control(body)
                    states.resume([*states.take_ends(), *self.leaving.pop(label, [])], identifier(label))
                case ir.Leave(label):
                    self.leaving.setdefault(label, []).extend(states.take_ends())
                case ir.Allocate():
                    self.allocate(statement)
                case _:
                    self.node(statement, states.scope())
                    if _checks(statement):
                        states.resume(states.take_ends(), "checked")

    def branch(self, branch: ir.Branch) -> None:
        holds, fails = self.states.fork(self.spell.typed(branch.condition))
        ends = []
        for end, arm, label in ((holds, branch.body, "if_true"), (fails, branch.otherwise, "if_false")):
            self.states.resume([end], label)
            self.control(arm)
            ends += self.states.take_ends()
        self.states.resume(ends, "after_if")

    def assign(self, name: str, value: Poly) -> None:
        reads = {self.names[symbol] for symbol in value.symbols}
        self.states.assign(self.names[name], ast.unparse(self.spell.index(value)), reads)

    def loop(self, loop: ir.Loop) -> None:
        name, span, states = loop.name, loop.span, self.states
        self.assign(name, span.first)
        guard = states.start_cycle(f"for_{self.names[name]}")
        before = ast.Lt() if span.direction > 0 else ast.Gt()
        stay, leave = states.fork(ast.Compare(ast.Name(self.names[name]), [before], [self.spell.index(span.stop)]))
        states.resume([stay], f"each_{self.names[name]}")
        self.control(loop.body)
        self.assign(name, var(name) + span.step)
        states.lead_to(guard)
        states.resume([leave], f"after_{self.names[name]}")

    # Nodes

    def allocate(self, allocation: ir.Allocate) -> None:
        if allocation.container.values is None:
            self.declare(allocation.container, True, allocation.origin)

    def node(self, statement: ir.Statement, scope: Scope) -> None:
        if isinstance(statement, ir.Map):
            self.map(statement, scope)
        elif isinstance(statement, ir.Region):
            self.tasklet(statement, scope)
        elif isinstance(statement, ir.Allocate):
            self.allocate(statement)
            scope.private.add(self.names[statement.container.name])

    def accessed(self, block: ir.Block) -> tuple[list[str], list[str]]:
        """The containers from outside a block that it reads, and those that it writes."""
        inner = list(walk(block))
        own = {s.container.name for s in inner if isinstance(s, ir.Allocate)}
        held = set().union(*map(symbols_used, inner)) - {s.name for s in inner if isinstance(s, ir.Let | ir.Load)}
        reads, writes = traversal.read_by(block) | held, traversal.written_by(block)
        found = [
            sorted(name for name in names - own if name in self.containers and self.containers[name].values is None)
            for names in (reads, writes)
        ]
        return found[0], found[1]

    def order(self, scope: Scope, head: Node, tail: Node, block: ir.Block) -> None:
        reads, writes = ([self.names[name] for name in names] for names in self.accessed(block))
        writes += [PRINTED] * any(isinstance(statement, ir.Print) for statement in walk(block))
        writes += [_CHECKED] * any(map(_checks, block))
        scope.order(head, tail, [*reads, _CHECKED], writes)

    def map(self, nest: ir.Map, scope: Scope) -> None:
        params = [self.names[name] for name, _ in nest.axes]
        label = f"for_{'_'.join(params)}"
        shared = Map(label, params, [span.map(self.names.index) for _, span in nest.axes], nest.schedule)
        entry, exit = MapEntry(shared, nest.origin.place), MapExit(shared, nest.origin.place)
        inner = scope.enter(entry, exit)
        if all(isinstance(statement, ir.Region | ir.Map | ir.Allocate) for statement in nest.body):
            for statement in nest.body:
                self.node(statement, inner)
        else:
            self.nested(f"each_{'_'.join(params)}", nest, inner)
        scope.leave(inner)
        self.order(scope, entry, exit, (nest,))

    def nested(self, name: str, nest: ir.Map, scope: Scope) -> None:
        """A map's body as a nested graph. It takes whole containers; propagation narrows the memlets."""
        reads, writes = self.accessed(nest.body)
        graph = _Graph(name, self.program, self.names, self.containers)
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
