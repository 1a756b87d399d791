"""A whole graph as IR: its arguments, its constants, and the graphs nested in it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.expr import INT64
from dataflow import data
from dataflow.compiler.algebra import ZERO, Poly, Span, as_poly, maximum, minimum
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.python import typed
from dataflow.compiler.python.emitter import Emitter, Scope
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.dtypes import AllocationLifetime
from dataflow.nodes import NestedSDFG, Node
from dataflow.runtime.arguments import layout_symbols
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.to_ir.control_flow import ControlFlowTranslator, as_symbol, evaluated
from dataflow.sdfg.to_ir.free_symbols import mapped_value
from dataflow.sdfg.to_ir.graph_scope import GraphScope, Job, Names, blaming, error_for, origin_of
from dataflow.sdfg.to_ir.outer_reductions import Combining, combine_result, how_to_combine
from dataflow.sdfg.to_ir.ports import Port
from dataflow.sdfg.to_ir.state import StateTranslator
from dataflow.sdfg.to_ir.transients import size_must_be_known

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def to_ir(sdfg: SDFG, **options: Any) -> ir.Program:
    """The IR of a graph. The options are the fields of `Job`."""
    with deep_recursion():
        job = Job(**options)
        graph, scope = GraphScope(job, sdfg), Scope(job.emitter)
        symbols = _free_symbols(graph, scope)
        _constants(graph, scope)
        arguments = []
        for name, descriptor in sdfg.arrays.items():
            if descriptor.is_argument and name not in sdfg.constants:
                with blaming(origin_of(f"the array {name!r}", descriptor)):
                    arguments.append(graph.describe(name, descriptor, scope))
                job.emitter.containers[arguments[-1].name], graph.containers[name] = arguments[-1], arguments[-1].name
        parts, lengths = _lay_out_library_data(graph, scope)
        _load_fixed_scalars(graph, scope)
        ControlFlowTranslator(graph, scope, _nested).translate()
        body = eliminate_dead_values(tuple(job.emitter.block)) if job.with_code else tuple(job.emitter.block)
        lasting = list(_lasting(job, symbols))
        arguments += [*parts, *(container for container in lasting if container.role)]
        body = (*(ir.Allocate(container) for container in lasting if not container.role), *body)
        return ir.Program(sdfg.name, tuple(arguments), (*symbols, *lengths), body)


def _lasting(job: Job, symbols: tuple[tuple[str, np.dtype], ...]) -> Iterator[ir.Container]:
    """The transients that outlive their graphs. Those that outlive the call get the role of such an argument."""
    for container, descriptor in job.lasting:
        if not dict(symbols).keys() >= layout_symbols([container]):
            raise size_must_be_known(ir.user_name(container.name), descriptor)
        roles: dict[Any, Any] = {AllocationLifetime.Persistent: "persistent", AllocationLifetime.External: "external"}
        yield replace(container, role=roles.get(descriptor.lifetime, ""))


def emit_graph(emitter: Emitter, sdfg: SDFG, containers: dict[str, str], symbols: dict[str, Poly]) -> None:
    """A graph as part of another program, which has a container for each argument and a value for each symbol."""
    scope = Scope(emitter)
    for name, value in symbols.items():
        scope.bind(name, typed.index(value))
    ControlFlowTranslator(GraphScope(Job(emitter=emitter), sdfg, containers), scope, _nested).translate()


def _lay_out_library_data(graph: GraphScope, scope: Scope) -> tuple[list[ir.Container], list[tuple[str, np.dtype]]]:
    """The arrays that library containers are stored in, and a symbol for each length that only the call can tell."""
    parts: list[ir.Container] = []
    for name, descriptor in data.library_data(graph.sdfg).items():
        if name in graph.containers:
            logical = graph.container(name)
            graph.layouts[logical.name], arrays = descriptor.lay_out(logical, Names(graph, scope).index)
            parts += arrays
    graph.emitter.containers.update((part.name, part) for part in parts)
    return parts, [(length, INT64) for part in parts if (length := f"{part.name}.length") in part.shape[0].symbols]


def _free_symbols(graph: GraphScope, scope: Scope) -> tuple[tuple[str, np.dtype], ...]:
    sdfg, found = graph.sdfg, []
    for name, user in sorted(graph.job.outlines.free_symbols(sdfg).items()):
        if name not in sdfg.symbols and graph.job.with_code and sdfg.parent is None:
            what = user.describe() if isinstance(user, Node | Edge) else repr(user)
            raise error_for(
                user,
                f"{what} uses the symbol {name!r}, which is not defined. Declare it with "
                f"sdfg.add_symbol({name!r}, dataflow.int64), assign it on a transition, or correct the name.",
            )
        dtype = sdfg.symbols[name].dtype if name in sdfg.symbols else INT64
        is_integer = dtype.kind in "iu"
        value = ir.reference(graph.emitter.fresh(name), INT64 if is_integer else dtype)
        scope.bind(name, Typed(value, Nature.INDEX if is_integer else Nature.STRONG))
        found.append((name, dtype))
    return tuple(found)


def _constants(graph: GraphScope, scope: Scope) -> None:
    for name, value in graph.sdfg.constants.items():
        if not isinstance(value, np.ndarray):
            constant = typed.literal(value)
            scope.bind(name, as_symbol(graph, name, constant) if name in graph.sdfg.symbols else constant)
            continue
        shape, values = tuple(map(as_poly, value.shape)), tuple(value.ravel().tolist())
        table = ir.Container(graph.emitter.fresh(name), value.dtype, shape, ir.row_major(shape))
        graph.emitter.emit(ir.Allocate(replace(table, offset=(ZERO,) * value.ndim, values=values)))
        graph.add_table(name, table.name)


def _load_fixed_scalars(graph: GraphScope, scope: Scope) -> None:
    """A scalar argument that nothing writes is as good as a symbol, so checks that use it can be made up front."""
    arrays = graph.sdfg.arrays
    if any(isinstance(descriptor, data.View) for descriptor in arrays.values()):
        return
    for name, descriptor in arrays.items():
        is_integer = isinstance(descriptor, data.Scalar) and descriptor.dtype.dtype.kind in "iu"
        if is_integer and descriptor.is_argument and name not in graph.written and name not in graph.sdfg.constants:
            scope.bind(name, graph.emitter.let(name, as_symbol(graph, name, Names(graph, scope).lookup(name))))


def _nested(node: NestedSDFG, outer: StateTranslator, outer_scope: Scope) -> None:
    job = outer.graph.job
    graph, scope = GraphScope(job, node.sdfg), Scope(job.emitter)
    ins, outs = outer.state.data_edges(node)
    reads = {edge.dst_conn: outer.port(edge, outer_scope, False, touch=False) for edge in ins}
    writes = {edge.src_conn: outer.port(edge, outer_scope, True, touch=False) for edge in reversed(outs)}
    meanings = _map_symbols(node, graph, scope, Names(outer.graph, outer_scope))
    job.meanings |= {name: value.subs(job.meanings) for name, value in meanings.items()}
    _constants(graph, scope)
    results: list[tuple[ir.Container, Port]] = []
    for name, descriptor in node.sdfg.arrays.items():
        if not descriptor.is_argument:
            continue
        read, written = reads.get(name), writes.get(name)
        if not read and not written:
            if not job.with_code:
                graph.allocate(name, scope)
            continue
        port = _joined(name, [side for side in (read, written) if side], job.emitter.placement)
        view = graph.describe(name, descriptor, scope)
        read_route, write_route = (outer.state.memlet_path(p.origin.element) if p else [] for p in (read, written))
        outer.declare_view(graph, view, port.container, port.box, port.origin, (read_route, write_route), meanings)
        graph.containers[name] = view.name
        if written is None:
            graph.read_only[view.name] = (
                f"which is only an input of {node.describe()}. Make it an output connector too."
            )
            continue
        graph.reductions.pop(view.name, None)
        if (wcr := written.wcr) is None or not job.with_code:
            continue
        combining = how_to_combine(node.sdfg, name, wcr, job.outlines)
        if combining is Combining.EACH_WRITE:
            graph.reductions[view.name] = wcr
        elif combining is Combining.AT_THE_END:
            if read is not None:
                raise CodeError(
                    f"it updates {name!r} in place, so the wcr outside would count the old value twice. Remove it."
                )
            graph.allocate(name, scope)
            results.append((graph.container(name), replace(written, container=view, box=view.box)))
    start = len(job.emitter.block)
    ControlFlowTranslator(graph, scope, _nested).translate()
    body = tuple(job.emitter.block[start:])
    for result, target in results:
        with job.emitter.nested() as block:
            combine_result(job.emitter, body, result, target)
        job.emitter.emit(ir.Region("copy", tuple(block), job.emitter.origin))


def _map_symbols(node: NestedSDFG, graph: GraphScope, scope: Scope, outer: Names) -> dict[str, Poly]:
    """Bind the inner symbols. Returns what the integers among them are outside."""
    meanings = {}
    for name in graph.job.outlines.free_symbols(node.sdfg):
        source = mapped_value(node, name)
        if isinstance(source, ast.Name) and source.id in outer.graph.tables:
            graph.add_table(name, outer.graph.containers[source.id])
            continue
        value = evaluated(graph, partial(_mapped, graph, name, source, outer))
        index = as_index(value.expr)
        value = graph.emitter.let(name, value)
        if index is not None:
            meanings[str(as_index(value.expr))] = index
        scope.bind(name, value)
    return meanings


def _mapped(graph: GraphScope, name: str, source: ast.expr, outer: Names) -> Typed:
    """Sizes are what is mapped most: `/` divides integers as it does in a shape, and they stay symbolic."""
    declared = graph.sdfg.symbols.get(name)
    if declared is not None and declared.dtype.kind not in "iu":
        return as_symbol(graph, name, outer.evaluate(source))
    index = outer.as_size(source) if names_read(source) else None
    return as_symbol(graph, name, outer.evaluate(source)) if index is None else typed.index(index)


def _joined(name: str, ports: list[Port], placement: Callable[[str], object]) -> Port:
    """One window for a connector that is both read and written."""
    first, last = ports[0], ports[-1]
    if first is last or (first.box == last.box and first.container.name == last.container.name):
        return first
    same_array = placement(first.container.name) == placement(last.container.name)
    if not same_array or [span.first for span in first.box] != [span.first for span in last.box]:
        raise CodeError(
            f"the connector {name!r} reads {first.origin.spelling} but writes {last.origin.spelling}. One connector is "
            "one view: bind both sides to the same array from the same start, or use two connectors."
        )
    box = []
    for a, b in zip(first.box, last.box, strict=True):
        furthest = (maximum if a.direction > 0 else minimum)(a.last, b.last)
        box.append(Span(a.first, furthest, a.step if a.step == b.step else as_poly(a.direction)))
    return replace(first, box=tuple(box))
