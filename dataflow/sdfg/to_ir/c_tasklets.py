"""A tasklet in C, as a call whose effects are what its memlets declare."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from codegen.c_operations import c_type
from codegen.expr import BOOL, DType, Expr
from codegen.inline_c import CFunction, Passage
from dataflow import dtypes
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.arithmetic import to_type
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.typed import CodeError, Typed, converted
from dataflow.data import Scalar
from dataflow.environments import field_of, get_environments_and_dependencies
from dataflow.nodes import Tasklet
from dataflow.sdfg.c_text import CText, names_defined
from dataflow.sdfg.to_ir.graph_scope import GraphScope, Names
from dataflow.sdfg.to_ir.ports import Port

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_BUILD_SETTINGS = ["packages", "variables", "includes", "libraries", "compile_flags", "link_flags", "files"]


class CTasklet:
    """A connector of one element is a variable, unless the code treats it as a pointer. Any other is a pointer."""

    def __init__(
        self, node: Tasklet, graph: GraphScope, outer: Scope, inputs: dict[str, Port], outputs: dict[str, list[Port]]
    ) -> None:
        if node.language is not dtypes.Language.CPP:
            raise CodeError(f"its language is {node.language.name}, but only Python and C can be compiled")
        self.node, self.graph, self.inputs, self.outputs = node, graph, inputs, outputs
        self.emitter, self.scope = outer.emitter, Scope(outer.emitter, outer)
        self.around = _graphs_around(graph.sdfg)
        shared = (node.code_global.as_string, *(sdfg.c_code.get("code_global", "") for sdfg in self.around))
        self.defined = names_defined("\n".join(shared))
        self.code = CText(node.code.as_string, self.defined)
        self.values: dict[str, Expr] = {}
        self.pointers: dict[str, tuple[DType, ir.Access]] = {}
        self.before: list[str] = []
        self.after: list[str] = []
        self.results: dict[str, ir.Element] = {}
        """Where the outputs that are variables end up."""
        self.flags: dict[str, ir.Element] = {}
        """Whether each of those that are dynamic has been assigned."""

    def translate(self) -> dict[str, Typed]:
        """Returns the value of each output that is a variable, for the edges that have no memlet."""
        node, code = self.node, self.code
        if code.problem:
            raise code.problem
        if "return" in code.names:
            raise CodeError("a tasklet is no function, so it cannot return. Use if and else.")
        opened, closed = code.tokens.count("{"), code.tokens.count("}")
        if opened != closed and "#" not in code.tokens:  # the compiler would blame the code around it
            raise CodeError(f"its code opens {opened} braces and closes {closed}")
        for name in node.in_connectors:
            self.input(name)
        for name in node.out_connectors:
            self.output(name)
        connectors = node.in_connectors.keys() | node.out_connectors.keys()
        for name in sorted(code.names - connectors - node.ignored_symbols):
            self.symbol(name)
        is_seen = node.side_effects
        if is_seen is None:
            is_seen = bool(code.outside_names - connectors - self.values.keys() - self.pointers.keys())
        operands = tuple(access for _, access in self.pointers.values())
        callee = ir.Callee(node.describe(), source=self.function())
        self.emitter.emit(ir.Call(callee, operands, has_outside_effects=is_seen, values=tuple(self.values.values())))
        return {name: self.deliver(name, place) for name, place in self.results.items()}

    def is_pointer(self, name: str, port: Port, declared: Any) -> bool:
        if port.container.kind == "stream":
            raise CodeError(f"its connector {name!r} is a stream, which C cannot use. Write the tasklet in Python.")
        if isinstance(declared, dtypes.pointer) and declared.base_type.dtype != port.container.dtype:
            raise CodeError(f"{name!r} is a {declared}, but {port.origin.spelling} holds {port.container.dtype}")
        return bool(port.wide_axes) or isinstance(declared, dtypes.pointer) or self.code.dereferences(name)

    def input(self, name: str) -> None:
        port, declared = self.inputs.get(name), self.node.in_connectors[name]
        if port is not None and self.is_pointer(name, port, declared):
            self.pointers[name] = port.container.dtype, port.operand(self.emitter, writes=False)
        elif (value := self.scope.read(name) if port is None else self.emitter.load(name, port.at())) is not None:
            self.value(name, value, declared)

    def value(self, name: str, value: Typed, declared: Any) -> None:
        value = value if declared is None else to_type(value, declared.dtype)
        self.values[name] = converted(value, value.dtype)

    def symbol(self, name: str) -> None:
        graph, descriptor = self.graph, self.graph.sdfg.arrays.get(name)
        if self.scope.find(name) is not None:
            self.value(name, self.scope.read(name), graph.sdfg.symbols.get(name))
        elif name in graph.tables:
            table = graph.container(name)
            whole = Port(table, table.box, False, None, self.emitter.origin, self.scope)
            self.pointers[name] = table.dtype, whole.operand(self.emitter, writes=False)
        elif isinstance(descriptor, Scalar) and descriptor.is_argument and name not in graph.written:
            self.value(name, Names(graph, self.scope).lookup(name), None)

    def output(self, name: str) -> None:
        ports, declared = self.outputs.get(name, []), self.node.out_connectors[name]
        port = ports[0] if ports else None
        if port is None and declared is None:
            raise CodeError(f"its output {name!r} has neither a memlet nor a type. Give the connector a type.")
        in_place = port is not None and port.dynamic and port.wcr is None
        if any(self.is_pointer(name, one, declared) for one in ports) or (in_place and not self.code.assigns(name)):
            assert port is not None
            if len(ports) > 1 or port.wcr is not None:
                raise CodeError(
                    f"the output {name!r} is a pointer, so it can feed only one edge, without a wcr. "
                    "Write a transient, and copy that."
                )
            self.pointers[name] = port.container.dtype, port.operand(self.emitter, writes=True)
            return
        dtype = port.container.dtype if port and declared is None else declared.dtype  # type: ignore[union-attr]
        start, holder = "0", f"df_{name}_result"
        if port is not None and in_place and len(ports) == 1:  # it keeps its old value unless it is assigned
            start, self.pointers[holder] = f"*{holder}", (port.container.dtype, port.operand(self.emitter, writes=True))
        else:
            self.results[name] = self.spare(holder, dtype)
        self.before.append(f"{c_type(dtype)} {name} = {start};")
        self.after.append(f"*{holder} = {name};")
        if name in self.results and any(one.dynamic for one in ports):
            self.flags[name] = self.spare(flag := f"df_{name}_is_set", BOOL)
            self.before.append(f"*{flag} = 0;\n#define {name} (*(*{flag} = 1, &{name}))\n")
            self.after.insert(0, f"\n#undef {name}\n")

    def spare(self, parameter: str, dtype: DType) -> ir.Element:
        container = ir.Container(self.emitter.fresh(parameter.removeprefix("df_")), dtype, kind="scalar")
        self.emitter.emit(ir.Allocate(container, self.emitter.origin))
        self.pointers[parameter] = dtype, ir.Access(place := ir.Element(container.name), False, True)
        return place

    def deliver(self, name: str, place: ir.Element) -> Typed:
        value = self.emitter.load(name, place)
        for port in self.outputs.get(name, ()):
            if port.dynamic:
                with self.emitter.when(self.emitter.load("is_set", self.flags[name]).expr):
                    port.write(self.emitter, port.at(), value)
            else:
                port.write(self.emitter, port.at(), value)
        return value

    def function(self) -> CFunction:
        node, owner = self.node, self.node.describe()
        parts: dict[str, list[tuple[str, str]]] = {"global": [], "state": [], "init": [], "exit": []}
        for env in get_environments_and_dependencies(node.environments):
            for part, text in zip(parts.values(), _texts_of(env), strict=True):
                part.append((f"the environment {env.__name__}", text))
        parts["state"] += [(f"the state_fields of {owner}", field) for field in node.state_fields]
        for name in ("global", "init", "exit"):
            key = f"code_{name}"
            parts[name] += [(f"the {name} code of graph {one.name!r}", one.c_code.get(key, "")) for one in self.around]
            parts[name].append((f"the {key} of {owner}", getattr(node, key).as_string))
        return CFunction(
            tuple((name, value.dtype) for name, value in self.values.items()),
            tuple((name, dtype, access.writes) for name, (dtype, access) in self.pointers.items()),
            Passage(owner, self.code.text),
            " ".join(self.before),
            " ".join(self.after),
            *(tuple(self.passage(title, text) for title, text in part if text) for part in parts.values()),
        )

    def passage(self, title: str, text: str) -> Passage:
        code = CText(text, self.defined)
        if code.problem:
            raise CodeError(f"in {title}, line {code.problem.line}: {code.problem}")
        return Passage(title, code.text)


def _graphs_around(sdfg: SDFG | None) -> list[SDFG]:
    """From the outermost to itself."""
    return [] if sdfg is None else [*_graphs_around(sdfg.parent_sdfg), sdfg]


def _texts_of(env: Any) -> tuple[str, ...]:
    """An environment's global code, state, and code for loading and unloading."""
    for setting in _BUILD_SETTINGS:
        if set(field_of(env, f"cmake_{setting}")) - {"m"}:
            raise CodeError(
                f"its environment {env.__name__} sets cmake_{setting}, but nothing is built with CMake. "
                "Leave that empty, and put the flags in DATAFLOW_CFLAGS."
            )
    headers = field_of(env, "headers")
    headers = headers.get("frame", ()) if isinstance(headers, Mapping) else headers
    includes = (f'#include "{header}"' if str(header).startswith("/") else f"#include <{header}>" for header in headers)
    return (
        "\n".join(includes),
        "\n".join(field_of(env, "state_fields")),
        field_of(env, "init_code") or "",
        field_of(env, "finalize_code") or "",
    )
