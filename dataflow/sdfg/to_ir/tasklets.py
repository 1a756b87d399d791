"""A tasklet's code, with its connectors tied to their memlets."""

import ast
from dataclasses import replace
from functools import partial

import numpy as np

from codegen.c_operations import C_TYPES
from codegen.expr import TRUE, DType, Op, cast
from dataflow.compiler.algebra import Poly, multiplied, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python import typed
from dataflow.compiler.python.arithmetic import to_type
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.expressions import library_name
from dataflow.compiler.python.statements import Statements
from dataflow.compiler.python.typed import CodeError, Typed, converted
from dataflow.data import Scalar
from dataflow.dtypes import pointer
from dataflow.nodes import Tasklet
from dataflow.sdfg.to_ir.free_symbols import parsed_code
from dataflow.sdfg.to_ir.graph_scope import GraphScope, Names
from dataflow.sdfg.to_ir.ports import Port


def _viewed(value: Typed, dtype: DType) -> Typed:
    """The same bits as another type."""
    if value.dtype.itemsize != dtype.itemsize or not {value.dtype.kind, dtype.kind} <= set("iuf"):
        raise CodeError(f"{value.dtype} cannot be viewed as {dtype}. Both must be integers or floats of one size.")
    unsigned, number = np.dtype(f"u{dtype.itemsize}"), converted(value, value.dtype)
    bits = Op("bits", (number,), unsigned) if value.dtype.kind == "f" else cast(number, unsigned)
    return Typed(Op("from_bits", (bits,), dtype) if dtype.kind == "f" else cast(bits, dtype))


class TaskletCode(Statements):
    """Single elements are read before the code runs and written after it; arrays and dynamic inputs, where it says."""

    def __init__(
        self, node: Tasklet, graph: GraphScope, outer: Scope, inputs: dict[str, Port], outputs: dict[str, list[Port]]
    ) -> None:
        super().__init__(Scope(outer.emitter, outer))
        if node.code_global.as_string or node.code_init.as_string or node.code_exit.as_string or node.state_fields:
            raise CodeError(
                "only C can use code_global, code_init, code_exit and state_fields. Write the tasklet in C."
            )
        self.node, self.graph, self.inputs, self.outputs = node, graph, inputs, outputs
        self.code = parsed_code(node.code.as_string)
        self.written: dict[str, Port] = {}
        """The port behind each view that may be stored to."""

    def translate(self) -> dict[str, Typed]:
        """Returns the last value of each output, for the edges that have no memlet."""
        for name in sorted(self.code.assigns):
            if name not in self.node.out_connectors and (binding := self.scope.find(name)) is not None:
                self.scope.bindings[name] = binding
        for name, port in self.inputs.items():
            lazy = port.dynamic or name in self.code.indexed or port.wide_axes
            if name in self.code.assigns or port.container.kind == "stream" or not lazy:
                self.scope.bind(name, self.single(name, port))
        self.run(self.code.statements)
        carried = {}
        for name in self.node.out_connectors:
            if (binding := self.scope.bindings.get(name)) is None:
                continue
            carried[name] = self.typed_as(self.node.out_connectors[name], binding.value)
            if ports := [port for port in self.outputs.get(name, ()) if not self.is_immediate(name, port)]:
                self.scope.branch(binding.assigned, (), partial(self.write, ports, carried[name]), lambda: None)
        return carried

    def typed_as(self, connector_type: object, value: Typed) -> Typed:
        dtype = None if isinstance(connector_type, pointer) else getattr(connector_type, "dtype", None)
        return value if dtype is None else to_type(value, dtype)

    def is_immediate(self, name: str, port: Port) -> bool:
        """Whether each assignment counts, rather than the last one."""
        if port.container.kind == "stream" or name in self.code.indexed:
            return True
        return port.dynamic and (port.wcr is not None or name in self.code.reads)

    def is_in_memory(self, name: str) -> bool:
        """Whether reading an output reads its element, which may hold what was there before the tasklet ran."""
        match self.outputs.get(name, ()):
            case [port] if port.wcr is None and port.container.kind != "stream" and self.is_immediate(name, port):
                binding = self.scope.bindings.get(name)
                return name in self.code.indexed or binding is None or binding.assigned != TRUE
        return False

    def write(self, ports: list[Port], value: Typed) -> None:
        for port in ports:
            port.write(self.emitter, port.at(), value)

    def require_single(self, name: str, port: Port) -> None:
        if port.wide_axes:
            raise CodeError(
                f"the connector {name!r} holds {port.origin.spelling}, which is more than one element. "
                f"Index it, as in {name}[0], or narrow the memlet."
            )

    def single(self, name: str, port: Port) -> Typed:
        self.require_single(name, port)
        if port.container.kind != "stream":
            return self.typed_as(self.node.in_connectors.get(name), self.emitter.load(name, port.at()))
        message = f"takes from the empty stream {port.origin.spelling}"
        self.emitter.check(non_negative(port.length(self.emitter) - 1), IndexError, message)
        return port.pop(self.emitter, name)

    def lookup(self, name: str) -> Typed:
        if self.is_in_memory(name):
            return self.single(name, self.outputs[name][0])
        if name not in self.scope.bindings:
            if name in self.inputs:
                return self.single(name, self.inputs[name])
            if name in self.node.out_connectors:
                raise CodeError(
                    f"the output {name!r} is read before it is assigned. Add an input connector for the old value."
                )
            if name in self.code.assigns:
                raise CodeError(f"{name!r} is read before it is assigned")
            if name in self.graph.sdfg.arrays and self.scope.find(name) is None:
                return self.fixed_scalar(name)
        return super().lookup(name)

    def fixed_scalar(self, name: str) -> Typed:
        """A scalar argument that nothing writes needs no edge to say when it is read."""
        descriptor = self.graph.sdfg.arrays[name]
        if not isinstance(descriptor, Scalar) or not descriptor.is_argument or name in self.graph.written:
            raise CodeError(f"the container {name!r} is not a connector. Pass it in along an edge.")
        return Names(self.graph, self.scope).lookup(name)

    def assign(self, name: str, value: Typed) -> None:
        self.scope.assign(name, value)
        for port in self.outputs.get(name, ()):
            self.require_single(name, port)
            if self.is_immediate(name, port):
                self.write([port], self.typed_as(self.node.out_connectors[name], self.scope.bindings[name].value))

    def port(self, name: str) -> Port | None:
        return self.inputs.get(name) or next(iter(self.outputs.get(name, ())), None)

    def length(self, name: str) -> Typed:
        if (port := self.port(name)) is None:
            return typed.index(self.constant_array(name).shape[0])
        return typed.index(port.sizes[(port.wide_axes or [0])[0]])

    def constant_array(self, name: str) -> ir.Container:
        if name not in self.graph.tables:
            raise CodeError(f"{name!r} cannot be indexed: it is neither a connector with a memlet nor a constant array")
        return self.graph.container(name)

    def element(self, name: str, index: list[Poly], spelling: str) -> ir.Element:
        """Indices count within the memlet's subset: along all its dimensions, those longer than 1, or row by row."""
        if (port := self.port(name)) is None:
            self.constant_array(name)
            return Names(self.graph, self.scope).element(name, index, spelling)
        if port.container.kind == "stream" and name in self.inputs:
            raise CodeError(f"the input {name!r} is a stream, which gives one element each run and cannot be indexed")
        if name in self.inputs and name in self.code.assigns:
            raise CodeError(f"the input {name!r} is both indexed and assigned. Use another name for the new value.")
        if len(self.outputs.get(name, ())) > 1:
            raise CodeError(f"the output {name!r} is indexed, so it can feed only one edge")
        axes = [var(ir.view_axis(axis)) for axis in range(len(index))]
        if len(index) == len(port.wide_axes):
            shape, target = [port.sizes[axis] for axis in port.wide_axes], port.at(axes)
        elif len(index) == len(port.box):
            shape, target = port.sizes, port.at([axes[axis] for axis in port.wide_axes])
        elif len(index) == 1:
            shape, target = [multiplied(port.sizes)], port.at_flat(axes[0])
        else:
            raise CodeError(
                f"{spelling} has {len(index)} indices, but its memlet {port.origin.spelling} has {len(port.box)}. "
                "Give one for each dimension, or for each that is longer than 1."
            )
        view = ir.Container(self.emitter.fresh(name), port.container.dtype, tuple(shape), kind=port.container.kind)
        self.emitter.emit(ir.View(view, target, ()))
        if name in self.outputs:
            self.written[view.name] = port
        return ir.Element(view.name, tuple(index), replace(self.emitter.origin, spelling=spelling))

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(
                ast.Call(ast.Attribute(ast.Name(name) | ast.Subscript(ast.Name(name)), "push") as method, [item], [])
            ) if any(port.container.kind == "stream" for port in self.outputs.get(name, ())):
                self.assign_to(method.value, self.evaluate(item))
            case _:
                super().statement(node)

    def evaluate(self, node: ast.expr) -> Typed:
        match node:
            case ast.Subscript(ast.Name(name)) if any(p.container.kind == "stream" for p in self.outputs.get(name, ())):
                raise CodeError(f"the output {name!r} is a stream, so it cannot be read")
        return super().evaluate(node)

    def call(self, function: ast.expr, args: list[ast.expr]) -> Typed:
        match function, args:
            case ast.Attribute(base, "view"), [kind] if library_name(kind) in C_TYPES:
                return _viewed(self.evaluate(base), np.dtype(library_name(kind)))
        return super().call(function, args)

    def store(self, target: ir.Element, value: Typed) -> None:
        if target.container not in self.written:
            raise CodeError(f"{target.origin.spelling} cannot be assigned: it is not an output connector")
        self.written[target.container].write(self.emitter, target, value)

    def update(self, target: ir.Element, operation: str, source: ast.expr) -> None:
        port = self.written.get(target.container)
        if port is not None and (port.wcr is not None or port.container.kind == "stream"):
            raise CodeError(
                f"each assignment to {target.origin.spelling} is already combined with what is there. Write = here."
            )
        super().update(target, operation, source)
